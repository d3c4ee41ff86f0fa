// Reads kernel values from a dense matrix that the caller computed.
#pragma once

#include <cmath>

#include "gram/source.hpp"

namespace gramian {

template <class T>
class PrecomputedSource final : public Source<T> {
 public:
  // The bounds are only typical ones. The solver trusts none of a kernel that may be indefinite, as
  // long as it stays in float64.
  PrecomputedSource(double typical_size, bool is_training_matrix)
      : magnitude_(std::sqrt(typical_size)) {
    this->traits_.cost = 40;  // scattered reads
    // Long runs along the rows of a training matrix keep the reads near each other.
    if (is_training_matrix) this->traits_.block_columns = 16 * panel_width<T>;
  }

  void pack(Side, const Selection& rows, Packed<T>& packed) const override { packed.origin = rows; }

  void fill(const Packed<T>& left, Range rows, const Packed<T>& right, Range columns,
            T* block) const override {
    const Index stride = padded<T>(columns.size());
    const Selection picked = right.origin.slice(columns);
    if (&left.origin.matrix() == &picked.matrix()) {
      // A matrix against itself is symmetric, so reads can run along the left rows.
      for (Index i = 0; i < rows.size(); ++i) {
        left.origin.visit_row(rows.begin + i, [&](const auto& row) {
          for (Index j = 0; j < picked.size(); ++j) {
            block[i * stride + j] = static_cast<T>(row.value(picked[j]));
          }
        });
      }
    } else {
      for (Index j = 0; j < picked.size(); ++j) {
        picked.visit_row(j, [&](const auto& row) {
          for (Index i = 0; i < rows.size(); ++i) {
            block[i * stride + j] = static_cast<T>(row.value(left.origin[rows.begin + i]));
          }
        });
      }
    }
    for (Index i = 0; i < rows.size(); ++i) {
      std::fill(block + i * stride + picked.size(), block + (i + 1) * stride, T(0));
    }
  }

  void diagonal(const Packed<T>& packed, T* out) const override {
    for (Index i = 0; i < packed.size(); ++i) {
      out[i] = packed.origin.visit_row(
          i, [&](const auto& row) { return static_cast<T>(row.value(packed.origin[i])); });
    }
  }

  void bounds(const Packed<T>& packed, RowBound* out) const override {
    std::fill_n(out, packed.size(), RowBound{magnitude_, unit_roundoff<T>});
  }

 private:
  double magnitude_;
};

}  // namespace gramian
