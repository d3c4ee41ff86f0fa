// Distances from norms cancel when the norms dwarf them: far-apart clusters, outliers, a large
// gamma. This finds the ones that lost too many digits, or overflowed, and computes them by
// differences.
#pragma once

#include "gram/kernel_functions.hpp"
#include "gram/packer.hpp"

namespace gramian {

// Some left rows against one panel of right rows, and where their values go.
template <class T>
struct Tile {
  const Packed<T>& left;
  Range rows;
  const Packed<T>& right;
  Range panel;
  T* out;
  Index stride;
};

template <class T>
class DistanceRepair {
 public:
  // Packed distances are `scale` times the true ones, and the kernel multiplies them by `gamma`.
  DistanceRepair(const KernelFunction<T>& function, const Packer<T>& packer, double scale,
                 double gamma)
      : packer_(packer),
        has_plain_rows_(packer.view().has_all_columns() && packer.view().gammas().empty()),
        scale_(scale),
        // Differences suffer only from the rounding of the rows, by the square root of their norms.
        harmless_norms_(static_cast<T>(packer.sums_differences() ? 4 * limit * limit / gamma
                                                                 : function.harmless_norms(gamma))),
        range_(static_cast<T>(function.range / gamma)) {}

  template <class Overlap>
  GRAMIAN_INLINE void apply(const Tile<T>& tile) const {
    if (!(tile.left.largest_norm + tile.right.largest_norm < harmless_norms_)) {
      search<Overlap>(tile);
    }
  }

 private:
  using Vector = simd::Vector<T>;
  static constexpr Index lanes = simd::lanes<T>;
  static constexpr T limit = cancellation_limit<T>;

  template <class Overlap>
  void search(const Tile<T>& tile) const {
    const T harmless = harmless_norms_, range = range_;
    const T worst_error = static_cast<T>((packer_.terms() + 16) * 4 * unit_roundoff<T>);
    const T* right_norms = &tile.right.norms[tile.panel.begin];
    const Index columns = tile.panel.size();
    Vector largest{};
    for (Index c = 0; c < columns; c += lanes) {
      largest = simd::max(largest, simd::load(right_norms + c));
    }
    const T largest_right = simd::horizontal_max(largest);
    for (Index row = 0; row < tile.rows.size(); ++row) {
      const T left_norm = tile.left.norms[tile.rows.begin + row];
      if (left_norm + largest_right < harmless) continue;
      T* distances = tile.out + row * tile.stride;
      for (Index c = 0; c < columns; c += lanes) {
        const Vector norms = left_norm + simd::load(right_norms + c);
        const Vector distance = simd::load(distances + c);
        // A distance is safe above the lower of two levels: where few digits cancelled, and where
        // the kernel is negligible whatever the error.
        const Vector safe = simd::min(norms * (1 / limit), norms * worst_error + range);
        const auto suspect = !(distance > safe || norms < harmless);
        if (!simd::any(suspect)) continue;
        for (Index lane = 0; lane < std::min(lanes, columns - c); ++lane) {
          if (suspect[lane]) distances[c + lane] = from_original_rows<Overlap>(tile, row, c + lane);
        }
      }
    }
  }

  template <class Overlap>
  T from_original_rows(const Tile<T>& tile, Index row, Index column) const {
    const Index i = tile.rows.begin + row, j = tile.panel.begin + column;
    if (!has_plain_rows_) return static_cast<T>(through_view<Overlap>(tile, i, j) * scale_);
    const double sum = tile.left.origin.visit_row(i, [&](const auto& x) {
      return tile.right.origin.visit_row(
          j, [&](const auto& y) { return sum_terms<Overlap>(x, y, [](Index) { return 1.0; }); });
    });
    return static_cast<T>(sum * scale_);
  }

  // Inlined, it would slow the search for all kernels.
  template <class Overlap>
  [[gnu::noinline]] double through_view(const Tile<T>& tile, Index i, Index j) const {
    const std::vector<double>& gammas = packer_.view().gammas();
    return packer_.view().visit_pair(
        tile.left.origin, i, tile.right.origin, j, [&](auto x, auto y) {
          return gammas.empty() ? sum_terms<Overlap>(x, y, [](Index) { return 1.0; })
                                : sum_terms<Overlap>(x, y, [&](Index k) { return gammas[k]; });
        });
  }

  template <class Overlap, class X, class Y, class Gamma>
  static double sum_terms(const X& x, const Y& y, Gamma gamma) {
    double sum = 0;
    if constexpr (X::dense && Y::dense) {
#pragma omp simd reduction(+ : sum)
      for (Index k = 0; k < x.size; ++k)
        sum += gamma(k) * Overlap::distance(x.value(k), y.value(k));
    } else {
      merge_rows(x, y,
                 [&](Index k, double a, double b) { sum += gamma(k) * Overlap::distance(a, b); });
    }
    return sum;
  }

  const Packer<T>& packer_;
  bool has_plain_rows_;
  double scale_;
  T harmless_norms_;  // a pair whose norms sum to less needs no repair
  T range_;           // of KernelFunction
};

}  // namespace gramian
