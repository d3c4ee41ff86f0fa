// Read-only views of the caller's data, and selections of its rows.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "runtime/index.hpp"

namespace gramian {

// Dense and sparse rows share one interface: entry k < size has column(k) and value(k).
template <class T>
struct DenseRow {
  static constexpr bool dense = true;
  const T* values;
  Index size;

  Index column(Index k) const { return k; }
  double value(Index k) const { return values[k]; }
};

struct SparseRow {
  static constexpr bool dense = false;
  const double* values;
  const std::int32_t* columns;
  Index size;

  Index column(Index k) const { return columns[k]; }
  double value(Index k) const { return values[k]; }
};

// Row-major float32 or float64 values, or CSR with sorted and distinct columns in each row.
struct Matrix {
  enum class Storage { float32, float64, csr };

  Storage storage = Storage::float64;
  Index rows = 0;
  Index columns = 0;
  const void* values = nullptr;
  const std::int32_t* column_indices = nullptr;
  const Index* row_starts = nullptr;

  bool is_sparse() const { return storage == Storage::csr; }
  Index stored_count() const { return is_sparse() ? row_starts[rows] : rows * columns; }

  template <class Visitor>
  decltype(auto) visit_row(Index i, Visitor&& visit) const {
    if (storage == Storage::float32) {
      return visit(DenseRow<float>{static_cast<const float*>(values) + i * columns, columns});
    }
    const auto* doubles = static_cast<const double*>(values);
    if (storage == Storage::float64) return visit(DenseRow<double>{doubles + i * columns, columns});
    const Index start = row_starts[i];
    return visit(SparseRow{doubles + start, column_indices + start, row_starts[i + 1] - start});
  }
};

template <class Row>
double dot(const Row& row, const double* dense) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index k = 0; k < row.size; ++k) sum += row.value(k) * dense[row.column(k)];
  return sum;
}

// The largest absolute value.
template <class Row>
double largest_value(const Row& row) {
  double largest = 0;
#pragma omp simd reduction(max : largest)
  for (Index k = 0; k < row.size; ++k) largest = std::max(largest, std::abs(row.value(k)));
  return largest;
}

// Calls visit(column, x, y) for each column that either row stores, in order.
template <class RowX, class RowY, class Visitor>
void merge_rows(const RowX& x, const RowY& y, Visitor&& visit) {
  Index i = 0, j = 0;
  while (i < x.size || j < y.size) {
    const bool take_x = j == y.size || (i < x.size && x.column(i) <= y.column(j));
    const bool take_y = i == x.size || (j < y.size && y.column(j) <= x.column(i));
    visit(take_x ? x.column(i) : y.column(j), take_x ? x.value(i) : 0.0, take_y ? y.value(j) : 0.0);
    i += take_x;
    j += take_y;
  }
}

// Some rows of a matrix: all of them in order, or those in a list. Both must outlive it.
class Selection {
 public:
  Selection() = default;
  explicit Selection(const Matrix& matrix) : matrix_(&matrix), range_{0, matrix.rows} {}
  Selection(const Matrix& matrix, std::span<const Index> rows)
      : matrix_(&matrix), list_(rows.data()), range_{0, std::ssize(rows)} {}

  const Matrix& matrix() const { return *matrix_; }
  Index size() const { return range_.size(); }
  Index operator[](Index i) const { return list_ ? list_[range_.begin + i] : range_.begin + i; }

  Selection slice(Range part) const {
    Selection result = *this;
    result.range_ = {range_.begin + part.begin, range_.begin + part.end};
    return result;
  }

  template <class Visitor>
  decltype(auto) visit_row(Index i, Visitor&& visit) const {
    return matrix_->visit_row((*this)[i], visit);
  }

 private:
  const Matrix* matrix_ = nullptr;
  const Index* list_ = nullptr;
  Range range_;
};

}  // namespace gramian
