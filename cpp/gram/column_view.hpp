// The columns that one kernel reads, with a gamma for each if it has them.
//
// A row comes out with those columns alone, numbered from 0, and in its own units: scaling it
// before it is centred would round away the differences between rows far from the origin.
#pragma once

#include <vector>

#include "gram/kernel.hpp"
#include "gram/matrix.hpp"
#include "simd/vector.hpp"

namespace gramian {

class ColumnView {
 public:
  // Throws std::invalid_argument unless the kernel suits data of this width.
  ColumnView(const Kernel& kernel, Index width);

  Index size() const { return size_; }
  bool has_all_columns() const { return runs_.empty(); }
  // Empty if the kernel has one gamma for all. Columns whose gamma is 0 are left out of the view.
  const std::vector<double>& gammas() const { return gammas_; }

  // Like Selection::visit_row. The row may be a copy, which lasts until the next visit in this
  // thread with the same Slot, and in which only the columns in `wanted` need be right.
  template <int Slot = 0, class Visitor>
  GRAMIAN_INLINE decltype(auto) visit_row(const Selection& rows, Index i, Range wanted,
                                          Visitor&& visit) const {
    if (has_all_columns()) [[likely]]
      return rows.visit_row(i, visit);
    return rows.visit_row(i, [&](auto row) { return visit(select(row, wanted, Slot)); });
  }

  template <int Slot = 0, class Visitor>
  GRAMIAN_INLINE decltype(auto) visit_row(const Selection& rows, Index i, Visitor&& visit) const {
    return visit_row<Slot>(rows, i, {0, size_}, visit);
  }

  // Calls visit(x, y) with one row of each side.
  template <class Visitor>
  decltype(auto) visit_pair(const Selection& left, Index i, const Selection& right, Index j,
                            Visitor&& visit) const {
    return visit_row<0>(left, i, [&](const auto& x) {
      return visit_row<1>(right, j, [&](const auto& y) { return visit(x, y); });
    });
  }

 private:
  struct Run {
    Range columns;  // of the data
    Index place;    // of the first of them in the view
  };

  void append(Range columns);
  void index_runs();
  const Run* run_at(Index place) const;
  template <class T>
  DenseRow<T> select(const DenseRow<T>& row, Range wanted, int slot) const;
  SparseRow select(const SparseRow& row, Range wanted, int slot) const;

  Index size_ = 0;
  std::vector<Run> runs_;
  // For each 2^shift_ columns, the first run that ends after their start.
  std::vector<std::int32_t> first_runs_;
  int shift_ = 0;
  std::vector<double> gammas_;
};

}  // namespace gramian
