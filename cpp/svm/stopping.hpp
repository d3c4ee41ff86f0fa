// The two reasons to stop short of the tolerance: rounding noise, and a lack of progress.
#pragma once

#include <cmath>

#include "gram/source.hpp"
#include "svm/variables.hpp"

namespace gramian::svm {

// The KKT gap that rounding in T would typically hide, if the gradient's terms have this 2-norm.
template <class T>
double noise_level(double size_of_terms) {
  return 8 * unit_roundoff<T> * size_of_terms;
}

// Follows the 2-norm of the terms b_j K(i, j) for a typical support vector i.
class TermNorm {
 public:
  // An outlier's terms count for the other rows, but its magnitude is not a typical one.
  void change(double from, double to, double magnitude, double outlier_scale) {
    const double difference = to * to - from * from;
    squared_values_ += difference / (outlier_scale * outlier_scale);
    squared_terms_ += difference * magnitude * magnitude;
  }

  double value() const {
    return squared_values_ > 0 ? squared_terms_ / std::sqrt(squared_values_) : 0;
  }

 private:
  double squared_values_ = 0, squared_terms_ = 0;
};

// Gives up on a gap that has not fallen by a tenth for very many steps.
class Patience {
 public:
  explicit Patience(Index variables) : allowance_(std::max<Index>(5'000'000, 1000 * variables)) {}

  bool is_exhausted(double gap, Index steps) {
    if (gap < 0.9 * best_gap_) {
      best_gap_ = gap;
      deadline_ = steps + allowance_;
    }
    return steps > deadline_;
  }

 private:
  Index allowance_, deadline_ = 0;
  double best_gap_ = infinity;
};

}  // namespace gramian::svm
