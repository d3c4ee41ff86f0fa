// The kernel matrix of a working set.
#pragma once

#include <vector>

#include "gram/sinks.hpp"
#include "runtime/threads.hpp"

namespace gramian::svm {

// The cost of a kernel value from which a block is better gathered from cached rows.
inline constexpr double cost_worth_gathering = 80;

// Kernel values that are at hand: K(member i, member j) is rows[i][positions[j]], unless rows[i] is
// null.
template <class T>
struct KnownRows {
  std::vector<const T*> rows;
  std::span<const Index> positions;
};

template <class T>
class KernelBlock {
 public:
  // Does nothing if it holds these rows of the data already. `known` changes only the time taken.
  void load(const Source<T>& source, const Matrix& data, const std::vector<Index>& rows,
            const KnownRows<T>& known = {}) {
    if (source_ == &source && rows == rows_) return;
    source_ = &source;
    rows_ = rows;
    const Index count = size();
    stride_ = padded<T>(count);
    values_.reserve(count * stride_);
    const Index known_count =
        std::ranges::count_if(known.rows, [](const T* row) { return row != nullptr; });
    if (source.traits().cost * known_count > cost_worth_gathering * count) {
      assemble(data, known);
    } else {
      compute(Selection(data, rows_), values_.data(), stride_);
    }
    std::fill_n(diagonal_.reserve(stride_), stride_, T(0));
    for (Index i = 0; i < count; ++i) {
      diagonal_[i] = row(i)[i];
      for (Index j = count; j < stride_; ++j) values_[i * stride_ + j] = 0;
    }
  }

  Index size() const { return std::ssize(rows_); }
  const T* diagonal() const { return diagonal_.data(); }
  const T* row(Index i) const { return &values_[i * stride_]; }

 private:
  void compute(const Selection& rows, T* out, Index stride) {
    source_->pack(Side::right, rows, right_);
    store_symmetric(*source_, right_, out, stride);
  }

  // Computes only the values between members whose rows are both unknown.
  void assemble(const Matrix& data, const KnownRows<T>& known) {
    std::vector<Index> places(size()), unknown;
    for (Index i = 0; i < size(); ++i) {
      places[i] = std::ssize(unknown);
      if (!known.rows[i]) unknown.push_back(rows_[i]);
    }
    const Index count = std::ssize(unknown);
    if (count > 0) compute(Selection(data, unknown), fresh_.reserve(count * count), count);
    const auto for_each_row = [&](auto visit) {
      parallel_pieces(size(), 16, 128, threads_for(50.0 * size() * size()), [&](Range part, int) {
        for (Index i = part.begin; i < part.end; ++i) visit(i, &values_[i * stride_]);
      });
    };
    for_each_row([&](Index i, T* out) {
      if (!known.rows[i]) return;
      for (Index j = 0; j < size(); ++j) out[j] = known.rows[i][known.positions[j]];
    });
    for_each_row([&](Index i, T* out) {
      if (known.rows[i]) return;
      for (Index j = 0; j < size(); ++j) {
        out[j] = known.rows[j] ? row(j)[i] : fresh_[places[i] * count + places[j]];
      }
    });
  }

  const Source<T>* source_ = nullptr;
  std::vector<Index> rows_;
  Index stride_ = 0;
  Packed<T> right_;
  Buffer<T> values_, diagonal_, fresh_;
};

}  // namespace gramian::svm
