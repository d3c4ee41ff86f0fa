#include "gram/boxes.hpp"

#include "runtime/threads.hpp"

namespace gramian {
namespace {

template <class T>
void widen(double* least, double* largest, const T* low, const T* high, Index count) {
#pragma omp simd
  for (Index k = 0; k < count; ++k) {
    least[k] = low[k] < least[k] ? low[k] : least[k];
    largest[k] = high[k] > largest[k] ? high[k] : largest[k];
  }
}

}  // namespace

void Boxes::reset(Index rows, Index width, Index group) {
  rows_ = rows;
  width_ = width;
  group_ = group;
  corners_.assign(2 * ceil_div(rows, group) * width, 0);
}

void Boxes::cover(const Selection& rows, Index group) {
  const Index features = rows.matrix().columns;
  reset(rows.size(), round_up(features, simd::lanes<double>), group);
  const int threads = threads_for(32.0 * features * rows.size());
  parallel_pieces(rows.size(), group, 4096, threads, [&](Range part, int) {
    std::vector<double> dense;
    for (Index i = part.begin; i < part.end; ++i) {
      double *least = corners(i / group), *largest = least + width_;
      if (i % group == 0) {
        std::fill_n(least, features, HUGE_VAL);
        std::fill_n(largest, features, -HUGE_VAL);
      }
      rows.visit_row(i, [&](const auto& row) {
        if (row.dense) return widen(least, largest, row.values, row.values, features);
        dense.assign(features, 0);
        for (Index k = 0; k < row.size; ++k) dense[row.column(k)] = row.value(k);
        widen(least, largest, dense.data(), dense.data(), features);
      });
    }
  });
}

void Boxes::cover(const Boxes& finer, Index group) {
  reset(finer.rows_, finer.width_, group);
  for (Index row = 0; row < rows_; row += finer.group_) {
    const double* part = finer.corners(row / finer.group_);
    double* whole = corners(row / group);
    if (row % group == 0) std::copy_n(part, 2 * width_, whole);
    widen(whole, whole + width_, part, part + width_, width_);
  }
}

std::pair<Index, double> Boxes::widest_feature() const {
  const double *least = corners(0), *largest = least + width_;
  Index widest = 0;
  for (Index k = 1; k < width_; ++k) {
    if (largest[k] - least[k] > largest[widest] - least[widest]) widest = k;
  }
  return {widest, least[widest] / 2 + largest[widest] / 2};
}

}  // namespace gramian
