// The packing stage: centres and scales rows in float64, rounds them to T and lays them out for the
// register tile.
#pragma once

#include <vector>

#include "gram/column_view.hpp"
#include "gram/kernel_functions.hpp"
#include "gram/source.hpp"
#include "gram/tile.hpp"

namespace gramian {

// Dense sums restart every this many features. The stretch of a panel then stays in L1, and the
// bound on rounding errors grows with this number and not with the width of the data.
inline constexpr Index depth_step = 128;

// Chosen by the density of the data, whatever storage it came in.
enum class Layout {
  dense,        // dense left rows against dense panels
  sparse_left,  // the non-zeros of left rows against dense panels
  sparse,       // too wide for panels: right rows stay sparse until a block needs them
};

template <class Visitor>
decltype(auto) with_overlap(Measure measure, Visitor&& visit) {
  if (measure == Measure::manhattan) return visit(Manhattan{});
  if (measure == Measure::chi_squared) return visit(ChiSquared{});
  if (measure == Measure::intersection) return visit(Minimum{});
  return visit(Product{});
}

template <class T>
class Packer {
 public:
  // Rows are multiplied by `scale`, a power of two, and take in the gammas of the view. A distance
  // between two whose norms sum to less than `harmless_norms` loses too few digits to matter.
  Packer(const Matrix& typical, ColumnView view, Measure measure, double scale,
         double harmless_norms);

  const ColumnView& view() const { return view_; }
  Layout layout() const { return layout_; }
  Index features() const { return features_; }
  // The number of terms in a typical pair's sum.
  double terms() const { return terms_; }
  // Whether so many distances would cancel that the tile should sum squared differences instead.
  bool sums_differences() const { return sums_differences_; }
  // Of one row, in multiply-adds. Most of it is the wait for memory.
  double packing_cost() const {
    if (prepared_.size() > 0) return (layout_ == Layout::dense ? 10 : 20) * terms_ + 200;
    return 100 * (layout_ == Layout::sparse ? terms_ / 2 : features_) + 1000;
  }
  // The distance between dense left rows.
  Index row_stride() const { return padded<T>(features_); }

  void pack(Side side, const Selection& rows, Packed<T>& packed) const;
  // Keeps the non-zeros of sparse rows, or dense ones in float32, unless they are very many.
  // Packing them is then only a copy, from less memory.
  void prepare(const Matrix& data);

 private:
  void choose_centre(const Selection& sample);
  double large_norm(const Selection& sample) const;
  double scale_of(const Selection& rows, Index i) const;
  template <class Visitor>
  void with_factors(double scale, Visitor&& visit) const;
  void read_dense(const Selection& rows, Index i, Range columns, double scale, T* out) const;
  Index read_sparse(const Selection& rows, Index i, SparseEntry<T>* out) const;

  template <class Overlap>
  void pack_dense_rows(Range part, Packed<T>& packed) const;
  template <class Overlap>
  void pack_sparse_rows(Range part, Packed<T>& packed) const;
  template <class Overlap>
  void pack_panel(Range part, Packed<T>& packed) const;
  void gather_prepared(const Selection& rows, Range columns, Index height, T* out) const;
  void copy_prepared_rows(Range part, Packed<T>& packed) const;
  void copy_prepared_panel(Range part, Packed<T>& packed) const;

  ColumnView view_;
  Measure measure_;
  double scale_;
  std::vector<double> factors_;  // for each feature, in place of the scale, if it has a gamma
  Index features_;
  Layout layout_;
  double terms_;
  bool sums_differences_;
  // The centre, in full unless the layout is sparse, and as its non-zeros.
  std::vector<double> centre_;
  std::vector<double> centre_values_;
  std::vector<std::int32_t> centre_columns_;
  Packed<T> prepared_;  // as left rows
};

}  // namespace gramian
