// Products with K(rows, rows) that evaluate each pair of rows once, or read it from a stored
// triangle.
#pragma once

#include <vector>

#include "gram/sinks.hpp"
#include "runtime/threads.hpp"

namespace gramian {

template <class T>
class SymmetricProduct {
 public:
  // Keeps up to `stored_bytes` of the triangle, if reading a value is faster than computing it.
  SymmetricProduct(const Source<T>& source, const Selection& rows, Index stored_bytes)
      : source_(source), all_{0, rows.size()}, strips_(all_.piece_count(side)) {
    source.pack(Side::left, rows, left_);
    source.pack(Side::right, rows, right_);
    const bool stays_in_cache = all_.size() * all_.size() / 2 * sizeof(T) < (20 << 20);
    if (source.traits().mean_cost() <= cost_worth_storing && !stays_in_cache) return;
    stored_count_ =
        std::min(block_number(0, strips_), stored_bytes / Index{side * side * sizeof(T)});
    if (stored_count_ == 0) return;
    stored_.reserve(stored_count_ * side * side);
    for_each_upper_block([&](Index row, Index column, int) {
      if (const Index number = block_number(row, column); number < stored_count_) {
        fill(row, column, &stored_[number * side * side]);
      }
    });
  }

  // totals[c][j] += sum over i of weights[c][i] * K(i, j).
  void multiply(Weights<T> weights, Totals totals) const {
    std::vector<Buffer<T>> scratch(available_threads());
    for_each_upper_block([&](Index row, Index column, int thread) {
      const Range rows = all_.piece(row, side), columns = all_.piece(column, side);
      const Index number = block_number(row, column), pitch = padded<T>(columns.size());
      T* computed = scratch[thread].reserve(side * side);
      if (number >= stored_count_) fill(row, column, computed);
      const T* block = number < stored_count_ ? &stored_[number * side * side] : computed;
      // This goes first, since it reads a stored block in order.
      if (row != column) {
        multiply_block_rows(block, pitch, rows.size(), columns.size(), weights.from(columns.begin),
                            totals.from(rows.begin));
      }
      multiply_block(block, pitch, rows.size(), columns.size(), weights.from(rows.begin),
                     totals.from(columns.begin));
    });
  }

 private:
  static constexpr Index side = 192;

  static Index block_number(Index row, Index column) { return column * (column + 1) / 2 + row; }

  void fill(Index row, Index column, T* block) const {
    source_.fill(left_, all_.piece(row, side), right_, all_.piece(column, side), block);
  }

  bool is_zero(Index row, Index column) const {
    if (source_.traits().density == 1) return false;
    const Range rows = all_.piece(row, side), columns = all_.piece(column, side);
    for (Index i = rows.begin; i < rows.end; i += left_.coarse_boxes.group()) {
      if (source_.is_zero(left_.coarse_boxes, i, right_.coarse_boxes, columns.begin)) continue;
      for (Index j = columns.begin; j < columns.end; j += right_.fine_boxes.group()) {
        if (!source_.is_zero(left_.coarse_boxes, i, right_.fine_boxes, j)) return false;
      }
    }
    return true;
  }

  // Visits each block with row <= column that may not be zero. Blocks whose row and column add up
  // to the same number share no strip, so they run together, and each total is summed in a fixed
  // order.
  template <class Visitor>
  void for_each_upper_block(Visitor visit) const {
    const double work = source_.traits().mean_cost() * all_.size() * all_.size() / 2;
    with_team(threads_for(work), [&] {
      const int threads = threads_for(work / strips_);
      for (Index sum = 0; sum < strips_; ++sum) {
        parallel_for(strips_, threads, [&](Index row, int thread) {
          const Index column = (sum + strips_ - row) % strips_;
          if (row <= column && !is_zero(row, column)) visit(row, column, thread);
        });
      }
    });
  }

  const Source<T>& source_;
  Range all_;
  Index strips_;
  Packed<T> left_, right_;
  Index stored_count_ = 0;
  Buffer<T> stored_;
};

}  // namespace gramian
