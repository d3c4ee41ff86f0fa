// Computes one triangle of a Gram matrix once, and then serves any of its rows from memory.
#pragma once

#include <vector>

#include "gram/source.hpp"
#include "runtime/interrupt.hpp"
#include "runtime/threads.hpp"

namespace gramian {

class StoredSource final : public Source<double> {
 public:
  static double bytes_for(double rows) { return sizeof(double) * rows * (rows + 1) / 2; }

  // Only `rows` can be packed afterwards. Reads are fastest for runs of them, in their order.
  StoredSource(std::unique_ptr<Source<double>> source, const Selection& rows)
      : source_(std::move(source)), count_(rows.size()), positions_(rows.matrix().rows) {
    traits_ = {.cost = 8, .positive_definite = source_->traits().positive_definite};
    for (Index i = 0; i < count_; ++i) positions_[rows[i]] = i;
    values_.reserve(count_ * (count_ + 1) / 2);
    Packed<double> left, right;
    source_->pack(Side::left, rows, left);
    source_->pack(Side::right, rows, right);
    const int threads = threads_for(source_->traits().cost * count_ * count_ / 2);
    std::vector<Buffer<double>> blocks(threads);
    parallel_pieces(count_, panel_width<double>, 4 * panel_width<double>, threads,
                    [&](Range columns, int thread) {
                      const Index width = padded<double>(columns.size()),
                                  height = source_->traits().block_rows();
                      double* block = blocks[thread].reserve(height * width);
                      for_each_piece({0, columns.end}, height, [&](Range strip) {
                        checkpoint();
                        source_->fill(left, strip, right, columns, block);
                        for (Index i = strip.begin; i < strip.end; ++i) {
                          const Index first = std::max(i, columns.begin);
                          std::copy_n(block + (i - strip.begin) * width + (first - columns.begin),
                                      columns.end - first, &values_[offset(i, first)]);
                        }
                      });
                    });
  }

  void pack(Side, const Selection& rows, Packed<double>& packed) const override {
    packed.origin = rows;
  }

  void fill(const Packed<double>& left, Range rows, const Packed<double>& right, Range columns,
            double* block) const override {
    const Index width = padded<double>(columns.size());
    thread_local std::vector<Range> runs;  // of consecutive positions
    runs.clear();
    for (Index j = columns.begin; j < columns.end; ++j) {
      const Index position = positions_[right.origin[j]];
      if (runs.empty() || runs.back().end != position) runs.push_back({position, position});
      ++runs.back().end;
    }
    for (Index i = rows.begin; i < rows.end; ++i, block += width) {
      const Index own = positions_[left.origin[i]];
      const Index later = positions_[left.origin[std::min(i + 8, rows.end - 1)]];
      double* out = block;
      for (const Range run : runs) {
        Index j = run.begin;
        for (Index k = std::max(j, later); k < run.end; k += 8) {
          __builtin_prefetch(&values_[offset(later, k)]);
        }
        for (; j < std::min(own, run.end); ++j) *out++ = values_[offset(j, own)];
        for (const double* row = &values_[offset(own, own)] - own; j < run.end; ++j)
          *out++ = row[j];
      }
      std::fill(out, block + width, 0.0);
    }
  }

  void diagonal(const Packed<double>& packed, double* out) const override {
    for (Index i = 0; i < packed.size(); ++i) {
      const Index own = positions_[packed.origin[i]];
      out[i] = values_[offset(own, own)];
    }
  }

  void bounds(const Packed<double>& packed, RowBound* out) const override {
    Packed<double> features;
    source_->pack(Side::left, packed.origin, features);
    source_->bounds(features, out);
  }

 private:
  // Row i of the triangle holds the columns from i on.
  Index offset(Index a, Index b) const {
    const auto [i, j] = std::minmax(a, b);
    return i * (2 * count_ - i - 1) / 2 + j;
  }

  std::unique_ptr<Source<double>> source_;
  Index count_;
  std::vector<Index> positions_;  // of each row of the data
  Buffer<double> values_;
};

}  // namespace gramian
