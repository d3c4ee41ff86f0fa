// The Tanimoto coefficient, x . y / (|x|^2 + |y|^2 - x . y). It is 1 for two rows of zeros.
//
// Its denominator is at least half the sum of the norms, so nothing cancels. But rows of any size
// have a coefficient of modest size, so pairs whose norms leave the range of T are computed again.
#pragma once

#include "gram/column_view.hpp"
#include "gram/distance_repair.hpp"

namespace gramian {

template <class V>
GRAMIAN_INLINE V tanimoto(V dot, V norms) {
  return norms > 0 ? dot / (norms - dot) : simd::broadcast(simd::Element<V>(1));
}

template <class T>
class TanimotoRepair {
 public:
  explicit TanimotoRepair(const ColumnView& view) : view_(view) {}

  // Rows that are tiny but not zero get an infinite norm, so that one test finds both kinds.
  void mark_tiny_rows(Packed<T>& packed) const {
    for (Index i = 0; i < packed.size(); ++i) {
      if (packed.norms[i] > 1 / largest_norm) continue;
      if (view_.visit_row(packed.origin, i, [](const auto& row) { return largest_value(row); }) >
          0) {
        packed.norms[i] = packed.largest_norm = std::numeric_limits<T>::infinity();
      }
    }
  }

  void apply(const Tile<T>& tile) const {
    if (std::max(tile.left.largest_norm, tile.right.largest_norm) < largest_norm) return;
    for (Index i = tile.rows.begin; i < tile.rows.end; ++i) {
      T* out = tile.out + (i - tile.rows.begin) * tile.stride;
      for (Index j = tile.panel.begin; j < tile.panel.end; ++j) {
        if (std::max(tile.left.norms[i], tile.right.norms[j]) < largest_norm) continue;
        out[j - tile.panel.begin] = static_cast<T>(from_original_rows(tile, i, j));
      }
    }
  }

 private:
  static constexpr T largest_norm = static_cast<T>(sizeof(T) == 4 ? 1e24 : 1e280);

  double from_original_rows(const Tile<T>& tile, Index i, Index j) const {
    return view_.visit_pair(tile.left.origin, i, tile.right.origin, j,
                            [](const auto& x, const auto& y) {
                              const double largest = std::max(largest_value(x), largest_value(y));
                              double dot = 0, distance = 0;
                              merge_rows(x, y, [&](Index, double a, double b) {
                                a /= largest, b /= largest;
                                dot = simd::multiply_add(a, b, dot);
                                distance = Product::add_norm(distance, a - b);
                              });
                              return dot / (distance + dot);
                            });
  }

  const ColumnView& view_;
};

}  // namespace gramian
