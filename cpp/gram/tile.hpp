// The register tile: sums overlap(a[r][k], b[k][c]) over k, for a few rows r and vectors of c.
// With the product as its overlap, this is the micro-kernel of a matrix multiplication.
//
// Each distance that a kernel needs is norm(x) + norm(y) - 2 * sum of overlap(x[k], y[k]), with
// overlap(0, y) = 0. One formula so serves dense rows and the non-zeros of sparse ones.
#pragma once

#include <limits>
#include <type_traits>

#include "simd/vector.hpp"

namespace gramian {

// Each overlap also has the terms of its norm, for packing, and of its distance, for repairs.
struct Product {
  template <class T, class V>
  static GRAMIAN_INLINE V add(V sum, T x, V y) {
    return simd::multiply_add(simd::broadcast(x), y, sum);
  }
  template <class V>
  static GRAMIAN_INLINE V add_norm(V sum, V x) {
    return simd::multiply_add(x, x, sum);
  }
  static double distance(double x, double y) { return (x - y) * (x - y); }
};

// In place of an overlap, this sums the squared distance itself.
struct SquaredDifference {
  template <class T, class V>
  static GRAMIAN_INLINE V add(V sum, T x, V y) {
    return Product::add_norm(sum, simd::broadcast(x) - y);
  }
};

struct Manhattan {
  // The length that the intervals from 0 to x and from 0 to y have in common.
  template <class T, class V>
  static GRAMIAN_INLINE V add(V sum, T x, V y) {
    const V wide = simd::broadcast(x);
    return sum + simd::abs(simd::min(simd::max(y, simd::min(wide, V{})), simd::max(wide, V{})));
  }
  template <class V>
  static GRAMIAN_INLINE V add_norm(V sum, V x) {
    return sum + (x < 0 ? -x : x);
  }
  static double distance(double x, double y) { return std::abs(x - y); }
};

// For entries >= 0. It makes no distance.
struct Minimum {
  template <class T, class V>
  static GRAMIAN_INLINE V add(V sum, T x, V y) {
    return sum + simd::min(simd::broadcast(x), y);
  }
  template <class V>
  static GRAMIAN_INLINE V add_norm(V sum, V x) {
    return sum + x;
  }
};

struct ChiSquared {
  template <class T, class V>
  static GRAMIAN_INLINE V add(V sum, T x, V y) {
    return sum + T(2) * ((x * y) / ((x + y) + std::numeric_limits<T>::min()));
  }
  template <class V>
  static GRAMIAN_INLINE V add_norm(V sum, V x) {
    return sum + x;
  }
  static double distance(double x, double y) {
    return x + y > 0 ? (x - y) * ((x - y) / (x + y)) : 0;
  }
};

// Calls visit(std::integral_constant<int, count>) for a count in [1, Most].
template <int Most, class Visitor>
GRAMIAN_INLINE void with_constant(Index count, Visitor&& visit) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, visit);
  }
  visit(std::integral_constant<int, Most>{});
}

template <class Overlap, bool Prefetch, int Rows, int Vectors, class T, class Finish>
GRAMIAN_INLINE void register_tile(const T* a, Index a_stride, const T* b, Index b_stride,
                                  Index depth, Index first_row, Finish& finish) {
  simd::Vector<T> sums[Rows][Vectors] = {};
  // Successive tiles take turns with the vectors of a line of the panel.
  const Index ahead = depth * b_stride + first_row / Rows % Vectors * simd::lanes<T>;
  for (Index k = 0; k < depth; ++k) {
    if constexpr (Prefetch) __builtin_prefetch(b + k * b_stride + ahead, 0, 2);
    simd::Vector<T> right[Vectors];
    GRAMIAN_UNROLL
    for (int v = 0; v < Vectors; ++v) right[v] = simd::load(b + k * b_stride + v * simd::lanes<T>);
    GRAMIAN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const T left = a[r * a_stride + k];
      GRAMIAN_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = Overlap::add(sums[r][v], left, right[v]);
    }
  }
  GRAMIAN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    GRAMIAN_UNROLL
    for (int v = 0; v < Vectors; ++v) finish(first_row + r, v * simd::lanes<T>, sums[r][v]);
  }
}

// Covers `rows` rows of a and one panel of b, up to `columns` wide, with register tiles. Each
// vector of sums goes to finish(row, column, sums). `Prefetch` brings in the stretch of b that
// follows this one, which otherwise keeps the first tile waiting on memory.
// Inlined, it would have to share the registers with its caller.
template <class Overlap, bool Prefetch = false, class T, class Finish>
[[gnu::noinline]] void reduce_panel(const T* a, Index a_stride, Index rows, const T* b,
                                    Index b_stride, Index columns, Index depth, Finish finish) {
  with_constant<simd::tile_vectors>(ceil_div(columns, simd::lanes<T>), [&](auto vectors) {
    Index row = 0;
    const auto cover = [&](auto height) {
      for (; row + height <= rows; row += height) {
        register_tile<Overlap, Prefetch, height, vectors>(a + row * a_stride, a_stride, b, b_stride,
                                                          depth, row, finish);
      }
    };
    cover(std::integral_constant<int, simd::tile_rows>{});
    cover(std::integral_constant<int, 4>{});
    cover(std::integral_constant<int, 2>{});
    cover(std::integral_constant<int, 1>{});
  });
}

}  // namespace gramian
