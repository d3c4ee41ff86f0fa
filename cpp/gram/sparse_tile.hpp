// The register tile for sparse left rows: each non-zero meets one row of a dense panel.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "gram/source.hpp"
#include "gram/tile.hpp"

namespace gramian {

// Each term waits for the last one of its row, so a few rows go in step for as long as all last.
template <class Overlap, int Rows, int Vectors, class T, class Feature, class Finish>
GRAMIAN_INLINE void sparse_register_tile(const Packed<T>& left, Index first, Feature& feature,
                                         Index first_output, Finish& finish) {
  simd::Vector<T> sums[Rows][Vectors] = {};
  const SparseEntry<T>* entries[Rows];
  Index shortest = left.spans[first].size();
  GRAMIAN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    entries[r] = left.entries.data() + left.spans[first + r].begin;
    shortest = std::min(shortest, left.spans[first + r].size());
  }
  const auto add = [&](int r, Index k) __attribute__((always_inline)) {
    const T* right = feature(entries[r][k].column);
    GRAMIAN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] =
          Overlap::add(sums[r][v], entries[r][k].value, simd::load(right + v * simd::lanes<T>));
    }
  };
  for (Index k = 0; k < shortest; ++k) {
    GRAMIAN_UNROLL
    for (int r = 0; r < Rows; ++r) add(r, k);
  }
  GRAMIAN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    for (Index k = shortest, count = left.spans[first + r].size(); k < count; ++k) add(r, k);
    GRAMIAN_UNROLL
    for (int v = 0; v < Vectors; ++v) finish(first_output + r, v * simd::lanes<T>, sums[r][v]);
  }
}

// Like reduce_panel. `feature(column)` points at the panel's values for that column.
// Terms are added in the order of their columns, so a pair has the same sum either way round.
template <class Overlap, class T, class Feature, class Finish>
[[gnu::noinline]] void reduce_sparse_panel(const Packed<T>& left, Range rows, Feature feature,
                                           Index columns, Finish finish) {
  with_constant<simd::tile_vectors>(ceil_div(columns, simd::lanes<T>), [&](auto count) {
    constexpr int vectors = count;
    Index first = rows.begin;
    const auto cover = [&](auto height) {
      for (; first + height <= rows.end; first += height) {
        sparse_register_tile<Overlap, height, vectors>(left, first, feature, first - rows.begin,
                                                       finish);
      }
    };
    cover(std::integral_constant<int, 4>{});
    cover(std::integral_constant<int, 1>{});
  });
}

// A dense panel of wide sparse rows that stores only the features they use. The others share one
// row of zeros, so the panel stays in cache however wide the data is.
template <class T>
class ScatteredPanel {
 public:
  // Calls use(feature) with `rows`, at most a panel's width of them, scattered.
  template <class Use>
  void scatter(const Packed<T>& packed, Range rows, Index features, Use&& use) {
    constexpr Index width = panel_width<T>;
    if (features > features_) {
      // calloc leaves the pages of unused features unmapped.
      slots_.reset(static_cast<std::uint32_t*>(std::calloc(features, sizeof(std::uint32_t))));
      features_ = slots_ ? features : 0;
      if (!slots_) throw std::bad_alloc();
    }
    std::uint32_t* slots = slots_.get();
    const Index most_used = packed.spans[rows.end - 1].end - packed.spans[rows.begin].begin;
    values_.resize(std::max<Index>(std::ssize(values_),
                                   (std::min(most_used, features) + 1) * simd::tile_vectors));
    T* values = reinterpret_cast<T*>(values_.data());
    std::uint32_t used = 0;
    for_each_entry(packed, rows, [&](Index lane, SparseEntry<T> entry) {
      std::uint32_t slot = slots[entry.column];
      used += slot == 0;
      slot = slots[entry.column] = slot == 0 ? used : slot;
      values[slot * width + lane] = entry.value;
    });
    use([=](std::int32_t column) -> const T* { return values + slots[column] * width; });
    for_each_entry(packed, rows, [&](Index lane, SparseEntry<T> entry) {
      values[slots[entry.column] * width + lane] = 0;
    });
    for_each_entry(packed, rows, [&](Index, SparseEntry<T> entry) { slots[entry.column] = 0; });
  }

 private:
  template <class Visitor>
  static void for_each_entry(const Packed<T>& packed, Range rows, Visitor visit) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Range span = packed.spans[i];
      for (Index k = span.begin; k < span.end; ++k) visit(i - rows.begin, packed.entries[k]);
    }
  }

  struct Free {
    void operator()(std::uint32_t* pointer) const { std::free(pointer); }
  };
  // Both are all zero between calls.
  std::unique_ptr<std::uint32_t, Free> slots_;
  std::vector<simd::Vector<T>> values_;
  Index features_ = 0;
};

}  // namespace gramian
