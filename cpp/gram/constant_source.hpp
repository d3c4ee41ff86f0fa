// The kernel that has the same value for every pair of rows.
#pragma once

#include <cmath>

#include "gram/source.hpp"

namespace gramian {

template <class T>
class ConstantSource final : public Source<T> {
 public:
  explicit ConstantSource(double value) : value_(value) {
    this->traits_.positive_definite = value >= 0;
  }

  void pack(Side, const Selection& rows, Packed<T>& packed) const override { packed.origin = rows; }

  void fill(const Packed<T>&, Range rows, const Packed<T>&, Range columns,
            T* block) const override {
    std::fill_n(block, rows.size() * padded<T>(columns.size()), static_cast<T>(value_));
  }

  void diagonal(const Packed<T>& packed, T* out) const override {
    std::fill_n(out, packed.size(), static_cast<T>(value_));
  }

  void bounds(const Packed<T>& packed, RowBound* out) const override {
    std::fill_n(out, packed.size(), RowBound{std::sqrt(std::abs(value_)), unit_roundoff<T>});
  }

 private:
  double value_;
};

}  // namespace gramian
