// The vector type of the instruction set that this file is compiled for, built on the vector
// extensions of GCC and Clang. No code outside this folder names an instruction set.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "runtime/index.hpp"

// CMakeLists.txt refuses such flags by name. This sees those of a compiler's wrapper or defaults.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
#error "gramian would compute wrong values with -ffast-math or -ffinite-math-only."
#endif

#define GRAMIAN_INLINE inline __attribute__((always_inline))
#define GRAMIAN_UNROLL _Pragma("GCC unroll 16")

namespace gramian::simd {

// A register tile of tile_rows x tile_vectors accumulators, plus its operands, fills the registers.
#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64, tile_rows = 8, tile_vectors = 3;
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32, tile_rows = 6, tile_vectors = 2;
#elif defined(__aarch64__)
inline constexpr int vector_bytes = 16, tile_rows = 8, tile_vectors = 3;
#else
inline constexpr int vector_bytes = 16, tile_rows = 6, tile_vectors = 2;
#endif

template <class T>
inline constexpr int lanes = vector_bytes / static_cast<int>(sizeof(T));

template <class T, int Bytes = vector_bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T>
using Vector = typename VectorOf<T>::type;

// The unsigned integer with the width of T, for work on bit patterns.
template <class T>
using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
template <class T>
using Bits = Vector<Word<T>>;

template <class V>
using Element = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

template <class To, class From>
GRAMIAN_INLINE To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
GRAMIAN_INLINE Vector<T> load(const T* from) {
  Vector<T> value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
GRAMIAN_INLINE void store(T* to, Vector<T> value) {
  // Unlike memcpy, a store through this type is known not to alias pointers and sizes.
  typedef T Unaligned __attribute__((vector_size(vector_bytes), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = value;
}

// Subtracting zero is free, whereas adding it must turn -0 into +0.
template <class T>
GRAMIAN_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};
}

template <class T>
GRAMIAN_INLINE Vector<T> lane_numbers() {
  Vector<T> numbers{};
  GRAMIAN_UNROLL
  for (int i = 0; i < lanes<T>; ++i) numbers[i] = static_cast<T>(i);
  return numbers;
}

// Both return b when either is NaN. GCC does not always find the single instruction by itself.
#if defined(__AVX512F__)
GRAMIAN_INLINE Vector<float> max(Vector<float> a, Vector<float> b) {
  return _mm512_maskz_max_ps(0xffff, a, b);
}
GRAMIAN_INLINE Vector<float> min(Vector<float> a, Vector<float> b) {
  return _mm512_maskz_min_ps(0xffff, a, b);
}
GRAMIAN_INLINE Vector<double> max(Vector<double> a, Vector<double> b) {
  return _mm512_maskz_max_pd(0xff, a, b);
}
GRAMIAN_INLINE Vector<double> min(Vector<double> a, Vector<double> b) {
  return _mm512_maskz_min_pd(0xff, a, b);
}
#elif defined(__AVX2__)
GRAMIAN_INLINE Vector<float> max(Vector<float> a, Vector<float> b) { return _mm256_max_ps(a, b); }
GRAMIAN_INLINE Vector<float> min(Vector<float> a, Vector<float> b) { return _mm256_min_ps(a, b); }
GRAMIAN_INLINE Vector<double> max(Vector<double> a, Vector<double> b) {
  return _mm256_max_pd(a, b);
}
GRAMIAN_INLINE Vector<double> min(Vector<double> a, Vector<double> b) {
  return _mm256_min_pd(a, b);
}
#else
template <class V>
GRAMIAN_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
GRAMIAN_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
#endif

// a * b + c, for vectors or single numbers. Compilers fuse such an expression in some loops and not
// in others, so sums that must have the same bits everywhere are written with this.
template <class V>
GRAMIAN_INLINE V multiply_add(V a, V b, V c) {
#if defined(__AVX2__) || defined(__aarch64__)
  if constexpr (std::is_floating_point_v<V>) {
    return std::fma(a, b, c);
  } else if constexpr (std::is_same_v<V, Vector<float>>) {
#if defined(__AVX512F__)
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
    return _mm256_fmadd_ps(a, b, c);
  } else {
    return _mm256_fmadd_pd(a, b, c);
#else
    return vfmaq_f32(c, a, b);
  } else {
    return vfmaq_f64(c, a, b);
#endif
  }
#else
  return a * b + c;
#endif
}

// Each lane of a and b holds two 16-bit integers. Returns the dot product of each lane's pairs.
GRAMIAN_INLINE Vector<std::int32_t> multiply_pairs(Vector<std::int32_t> a, Vector<std::int32_t> b) {
#if defined(__AVX512F__)
  const auto sums = _mm512_madd_epi16(bit_cast<__m512i>(a), bit_cast<__m512i>(b));
#elif defined(__AVX2__)
  const auto sums = _mm256_madd_epi16(bit_cast<__m256i>(a), bit_cast<__m256i>(b));
#elif defined(__SSE2__)
  const auto sums = _mm_madd_epi16(bit_cast<__m128i>(a), bit_cast<__m128i>(b));
#else
  const auto sums = (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
#endif
  return bit_cast<Vector<std::int32_t>>(sums);
}

// Whether multiply_pairs is one instruction.
#if defined(__SSE2__)
inline constexpr bool has_pair_products = true;
#else
inline constexpr bool has_pair_products = false;
#endif

template <class V>
GRAMIAN_INLINE V abs(V x) {
  using T = Element<V>;
  return bit_cast<V>(bit_cast<Bits<T>>(x) & (~Word<T>{0} >> 1));
}

namespace detail {

// The lanes of a and then b with these numbers, as a vector of any length.
#if __has_builtin(__builtin_shufflevector)
#define GRAMIAN_SHUFFLE __builtin_shufflevector
#else  // GCC 11
#define GRAMIAN_SHUFFLE(a, b, ...) shuffle<__VA_ARGS__>(a, b)
template <int... Lane, class V>
GRAMIAN_INLINE auto shuffle(V a, V b) {
  using T = Element<V>;
  const V whole = __builtin_shuffle(a, b, Bits<T>{Lane...});
  typename VectorOf<T, sizeof...(Lane) * sizeof(T)>::type part;
  std::memcpy(&part, &whole, sizeof part);
  return part;
}
#endif

template <int Distance, class V, int... Lane>
GRAMIAN_INLINE V swap_lanes(V x, std::integer_sequence<int, Lane...>) {
  return GRAMIAN_SHUFFLE(x, x, (Lane ^ Distance)...);
}

template <int Distance, class V, class Operation>
GRAMIAN_INLINE V fold_lanes(V x, Operation operation) {
  if constexpr (Distance == 0) {
    return x;
  } else {
    const V other = swap_lanes<Distance>(x, std::make_integer_sequence<int, lanes<Element<V>>>{});
    return fold_lanes<Distance / 2>(operation(x, other), operation);
  }
}

// Takes lanes from the lower (Half = 0) or upper (Half = 1) halves of a and b in turn.
template <int Half, class V, int... Lane>
GRAMIAN_INLINE V interleave(V a, V b, std::integer_sequence<int, Lane...>) {
  constexpr int n = sizeof...(Lane);
  return GRAMIAN_SHUFFLE(a, b, (Half * n / 2 + Lane / 2 + Lane % 2 * n)...);
}

template <int Half, int... Lane>
GRAMIAN_INLINE Vector<double> widen(Vector<float> x, std::integer_sequence<int, Lane...>) {
  constexpr int n = sizeof...(Lane);
  const auto half = GRAMIAN_SHUFFLE(x, x, (Half * n + Lane)...);
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xff, half);  // GCC 12 would convert in two steps
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(half);
#else
  return __builtin_convertvector(half, Vector<double>);
#endif
}

}  // namespace detail

template <class V>
GRAMIAN_INLINE Element<V> horizontal_max(V x) {
  return detail::fold_lanes<lanes<Element<V>> / 2>(x, [](V a, V b) { return max(a, b); })[0];
}

template <class V>
GRAMIAN_INLINE Element<V> horizontal_sum(V x) {
  return detail::fold_lanes<lanes<Element<V>> / 2>(x, [](V a, V b) { return a + b; })[0];
}

// Whether any lane of a comparison is true.
template <class Mask>
GRAMIAN_INLINE bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(bit_cast<__m512i>(mask), bit_cast<__m512i>(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(bit_cast<__m256i>(mask)) != 0;
#else
  const auto words = bit_cast<Bits<double>>(mask);
  return (words[0] | words[1]) != 0;
#endif
}

// Bit i is set if lane i of a comparison of 32-bit lanes is true.
GRAMIAN_INLINE std::uint32_t lane_bits(Vector<std::int32_t> mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(bit_cast<__m512i>(mask));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(bit_cast<__m256>(mask));
#else
  return horizontal_sum(mask & Vector<std::int32_t>{1, 2, 4, 8});
#endif
}

// Calls visit(offset, part) for the one or two float64 vectors that hold the lanes of x.
template <class V, class Visitor>
GRAMIAN_INLINE void for_each_as_double(V x, Visitor&& visit) {
  if constexpr (std::is_same_v<Element<V>, double>) {
    visit(0, x);
  } else {
    constexpr auto half = std::make_integer_sequence<int, lanes<double>>{};
    visit(0, detail::widen<0>(x, half));
    visit(lanes<double>, detail::widen<1>(x, half));
  }
}

// totals[i] += x[i], in float64.
template <class V>
GRAMIAN_INLINE void add_to(double* totals, V x) {
  for_each_as_double(x, [&](int offset, Vector<double> part) {
    store(totals + offset, load(totals + offset) + part);
  });
}

// Transposes one square of lanes x lanes values.
template <class T>
GRAMIAN_INLINE void transpose_square(const T* from, Index from_stride, T* to, Index to_stride) {
  constexpr int n = lanes<T>;
  constexpr auto all = std::make_integer_sequence<int, n>{};
  Vector<T> rows[n], next[n];
  GRAMIAN_UNROLL
  for (int i = 0; i < n; ++i) rows[i] = load(from + i * from_stride);
  GRAMIAN_UNROLL
  for (int stage = 0; stage < __builtin_ctz(n); ++stage) {
    GRAMIAN_UNROLL
    for (int i = 0; i < n / 2; ++i) {
      next[2 * i] = detail::interleave<0>(rows[i], rows[i + n / 2], all);
      next[2 * i + 1] = detail::interleave<1>(rows[i], rows[i + n / 2], all);
    }
    GRAMIAN_UNROLL
    for (int i = 0; i < n; ++i) rows[i] = next[i];
  }
  GRAMIAN_UNROLL
  for (int i = 0; i < n; ++i) store(to + i * to_stride, rows[i]);
}

// to[j][i] = from[i][j] for a matrix of any shape.
template <class T>
void transpose(const T* from, Index from_stride, Index rows, Index columns, T* to,
               Index to_stride) {
  constexpr Index n = lanes<T>;
  const Index whole_rows = rows / n * n, whole_columns = columns / n * n;
  for (Index j = 0; j < whole_columns; j += n) {
    for (Index i = 0; i < whole_rows; i += n) {
      transpose_square(from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
    }
  }
  for (Index i = 0; i < rows; ++i) {
    for (Index j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      to[j * to_stride + i] = from[i * from_stride + j];
    }
  }
}

}  // namespace gramian::simd
