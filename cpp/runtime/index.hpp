// The integer type of every size and position, and half-open ranges of it.
#pragma once

#include <algorithm>
#include <cstdint>

namespace gramian {

using Index = std::int64_t;

constexpr Index ceil_div(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return ceil_div(n, step) * step; }

struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  constexpr Index piece_count(Index step) const { return ceil_div(size(), step); }
  // Piece number `i` of this range cut into steps; the last one may be shorter.
  constexpr Range piece(Index i, Index step) const {
    return {begin + i * step, std::min(end, begin + (i + 1) * step)};
  }
};

template <class Visitor>
void for_each_piece(Range range, Index step, Visitor&& visit) {
  for (Index begin = range.begin; begin < range.end; begin += step) {
    visit(Range{begin, std::min(range.end, begin + step)});
  }
}

// The same, but with the cuts at multiples of `step`.
template <class Visitor>
void for_each_aligned_piece(Range range, Index step, Visitor&& visit) {
  for (Index begin = range.begin, end; begin < range.end; begin = end) {
    end = std::min(range.end, round_up(begin + 1, step));
    visit(Range{begin, end});
  }
}

}  // namespace gramian
