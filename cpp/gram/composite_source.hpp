// A weighted sum or product of kernels. Each part packs the rows in its own way.
#pragma once

#include <cmath>

#include "gram/source.hpp"

namespace gramian {

template <class T>
class CompositeSource final : public Source<T> {
 public:
  CompositeSource(const Kernel& kernel, const Matrix& typical)
      : is_sum_(kernel.name == "sum"), weight_(kernel.weight) {
    SourceTraits& traits = this->traits_;
    traits.positive_definite = weight_ >= 0;
    for (const Kernel& part : kernel.parts) {
      const SourceTraits& its = parts_.emplace_back(make_source<T>(part, typical))->traits();
      traits.cost += its.cost;
      traits.packing_cost += its.packing_cost;
      traits.block_columns = std::max(traits.block_columns, its.block_columns);
      traits.scatters |= its.scatters;
      traits.positive_definite &= its.positive_definite;
    }
  }

  void pack(Side side, const Selection& rows, Packed<T>& packed) const override {
    packed.origin = rows;
    packed.parts.resize(parts_.size());
    for (std::size_t p = 0; p < parts_.size(); ++p) parts_[p]->pack(side, rows, packed.parts[p]);
  }

  void prepare(const Matrix& data) override {
    for (const auto& part : parts_) part->prepare(data);
  }

  void fill(const Packed<T>& left, Range rows, const Packed<T>& right, Range columns,
            T* block) const override {
    combine(block, rows.size() * padded<T>(columns.size()), [&](std::size_t p, T* out) {
      parts_[p]->fill(left.parts[p], rows, right.parts[p], columns, out);
    });
  }

  void diagonal(const Packed<T>& packed, T* out) const override {
    combine(out, packed.size(),
            [&](std::size_t p, T* to) { parts_[p]->diagonal(packed.parts[p], to); });
  }

  void bounds(const Packed<T>& packed, RowBound* out) const override {
    std::fill_n(out, packed.size(), RowBound{is_sum_ ? 0.0 : 1.0, 0});
    std::vector<RowBound> its(packed.size());
    // A result of modest size can come from factors that overflow float32, or underflow it.
    const double root_weight = std::sqrt(std::abs(weight_));
    const auto is_in_range = [](double magnitude) {
      return sizeof(T) == 8 || magnitude == 0 || (magnitude > 1e-15 && magnitude < 1e6);
    };
    std::vector<char> in_range(packed.size(), is_in_range(root_weight));
    for (std::size_t p = 0; p < parts_.size(); ++p) {
      parts_[p]->bounds(packed.parts[p], its.data());
      for (Index i = 0; i < packed.size(); ++i) {
        const double magnitude = out[i].magnitude, error = out[i].error;
        out[i] = is_sum_ ? RowBound{std::hypot(magnitude, its[i].magnitude),
                                    std::max(error, its[i].error)}
                         : RowBound{magnitude * its[i].magnitude, error + its[i].error};
        out[i].error += 2 * unit_roundoff<T>;
        in_range[i] &= is_in_range(its[i].magnitude) && is_in_range(out[i].magnitude);
      }
    }
    for (Index i = 0; i < packed.size(); ++i) {
      out[i].magnitude = in_range[i] ? out[i].magnitude * root_weight : HUGE_VAL;
    }
  }

 private:
  template <class Compute>
  void combine(T* out, Index count, Compute compute) const {
    compute(0, out);
    Buffer<T> storage;
    for (std::size_t p = 1; p < parts_.size(); ++p) {
      T* other = storage.reserve(count);
      compute(p, other);
      for (Index i = 0; i < count; ++i) out[i] = is_sum_ ? out[i] + other[i] : out[i] * other[i];
    }
    if (weight_ == 1) return;
    const T weight = static_cast<T>(weight_);
    for (Index i = 0; i < count; ++i) out[i] *= weight;
  }

  bool is_sum_;
  double weight_;
  std::vector<std::unique_ptr<Source<T>>> parts_;
};

}  // namespace gramian
