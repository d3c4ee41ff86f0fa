// Bounding boxes of consecutive groups of rows, which tell where a kernel cannot reach.
#pragma once

#include <vector>

#include "gram/matrix.hpp"
#include "simd/vector.hpp"

namespace gramian {

class Boxes {
 public:
  // One box for each `group` rows.
  void cover(const Selection& rows, Index group);
  // One box for each `group` rows, which must be whole boxes of `finer`.
  void cover(const Boxes& finer, Index group);

  Index group() const { return group_; }

  // Of the first box: the feature in which it is widest, and its middle there.
  std::pair<Index, double> widest_feature() const;

  // Between the boxes around this row and around `other_row`.
  double squared_distance(Index row, const Boxes& other, Index other_row) const {
    const double *a = corners(row / group_), *b = other.corners(other_row / other.group_);
    simd::Vector<double> sum{};
    for (Index k = 0; k < width_; k += simd::lanes<double>) {
      const auto below = simd::load(b + k) - simd::load(a + width_ + k);
      const auto above = simd::load(a + k) - simd::load(b + width_ + k);
      const auto gap = simd::max(simd::max(below, above), simd::Vector<double>{});
      sum += gap * gap;
    }
    return simd::horizontal_sum(sum);
  }

 private:
  void reset(Index rows, Index width, Index group);
  // The least value of each feature, and then the largest.
  const double* corners(Index box) const { return &corners_[2 * box * width_]; }
  double* corners(Index box) { return &corners_[2 * box * width_]; }

  Index rows_ = 0, width_ = 0, group_ = 1;
  std::vector<double> corners_;
};

}  // namespace gramian
