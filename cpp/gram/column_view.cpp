#include "gram/column_view.hpp"

#include <stdexcept>

#include "runtime/buffer.hpp"

namespace gramian {
namespace {

template <class T>
T* scratch(int slot, Index size) {
  thread_local Buffer<T> buffers[2];
  return buffers[slot].reserve(size);
}

}  // namespace

ColumnView::ColumnView(const Kernel& kernel, Index width) {
  Index count = kernel.columns.empty() ? width : 0, end = 0;
  for (const Range run : kernel.columns) {
    if (run.begin < end || run.end <= run.begin || run.end > width) {
      throw std::invalid_argument("the kernel's columns are not among those of X");
    }
    end = run.end;
    count += run.size();
  }
  const std::vector<double>& gammas = kernel.column_gammas;
  if (!gammas.empty() && std::ssize(gammas) != count) {
    throw std::invalid_argument("the kernel does not have one gamma for each of its columns");
  }
  const bool is_all_zero = std::ranges::count(gammas, 0.0) == std::ssize(gammas);
  const double* gamma = gammas.data();
  const auto add = [&](Range run) {
    if (gammas.empty()) return append(run);
    for (Index column = run.begin; column < run.end; ++column, ++gamma) {
      // A view needs a column, even if that adds nothing.
      if (*gamma == 0 && !(is_all_zero && size_ == 0)) continue;
      append({column, column + 1});
      gammas_.push_back(*gamma);
    }
  };
  if (kernel.columns.empty() && gammas.empty()) {
    size_ = width;
  } else if (kernel.columns.empty()) {
    add({0, width});
  }
  std::ranges::for_each(kernel.columns, add);
  if (size_ == width) runs_.clear();
  if (!runs_.empty()) index_runs();
}

// A search for each entry of a sparse row would take longer than its kernel values. The index grows
// with the number of runs, since the width can be billions.
void ColumnView::index_runs() {
  const Index end = runs_.back().columns.end;
  while (end >> shift_ > 16 * std::ssize(runs_)) ++shift_;
  std::int32_t run = 0;
  for (Index column = 0; column < end; column += Index{1} << shift_) {
    while (runs_[run].columns.end <= column) ++run;
    first_runs_.push_back(run);
  }
}

void ColumnView::append(Range columns) {
  if (runs_.empty() || runs_.back().columns.end != columns.begin) runs_.push_back({columns, size_});
  runs_.back().columns.end = columns.end;
  size_ += columns.size();
}

const ColumnView::Run* ColumnView::run_at(Index place) const {
  return &*std::prev(std::ranges::upper_bound(runs_, place, {}, &Run::place));
}

template <class T>
DenseRow<T> ColumnView::select(const DenseRow<T>& row, Range wanted, int slot) const {
  if (runs_.size() == 1) return {row.values + runs_[0].columns.begin, size_};
  T* values = scratch<T>(slot, size_);
  Index place = wanted.begin;
  for (const Run* run = run_at(place); place < wanted.end; ++run) {
    const Index end = std::min(wanted.end, run->place + run->columns.size());
    for (; place < end; ++place)
      values[place] = row.values[place - run->place + run->columns.begin];
  }
  return {values, size_};
}

template DenseRow<float> ColumnView::select(const DenseRow<float>&, Range, int) const;
template DenseRow<double> ColumnView::select(const DenseRow<double>&, Range, int) const;

SparseRow ColumnView::select(const SparseRow& row, Range wanted, int slot) const {
  double* values = scratch<double>(slot, row.size);
  std::int32_t* places = scratch<std::int32_t>(slot, row.size);
  const auto column_at = [&](Index place) {
    const Run* run = run_at(place);
    return run->columns.begin + (place - run->place);
  };
  const Index first = column_at(wanted.begin), last = column_at(wanted.end - 1);
  Index count = 0;
  Index k = std::lower_bound(row.columns, row.columns + row.size, first) - row.columns;
  for (; k < row.size && row.column(k) <= last; ++k) {
    const Run* run = &runs_[first_runs_[row.column(k) >> shift_]];
    while (run->columns.end <= row.column(k)) ++run;
    values[count] = row.values[k];
    places[count] = static_cast<std::int32_t>(run->place + (row.column(k) - run->columns.begin));
    count += row.column(k) >= run->columns.begin;
  }
  return {values, places, count};
}

}  // namespace gramian
