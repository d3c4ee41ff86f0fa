// The dual problem that all five SVMs reduce to:
//
//   maximise    t'b - b'Kb / 2 - epsilon |b|_1
//   subject to  lower <= b <= upper, and a fixed sum of b within each group.
//
// The nu models have two groups and the others one. With the gradient g = t - Kb, a variable's
// "rise" and "fall" scores are the slopes of the objective just above and just below its value. b
// is optimal when, in each group, no rise score exceeds a fall score; the largest excess is the KKT
// gap. See Fan, Chen and Lin, "Working set selection using second order information for training
// support vector machines", JMLR 6, 2005.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <vector>

#include "simd/vector.hpp"

namespace gramian::svm {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

// The largest rise score and the smallest fall score in each group.
struct Extremes {
  std::array<double, 2> top{-infinity, -infinity};
  std::array<double, 2> bottom{infinity, infinity};

  double gap(int group) const { return top[group] - bottom[group]; }
  double gap() const { return std::max(gap(0), gap(1)); }
  // The middle of the two, or the one that exists.
  double level(int group) const;
};

// A variable whose row has a far larger norm in feature space than most. Its gradient, and the
// roundoff error in it, are larger by that ratio, and a step that corrects it affects the other
// rows less by the same ratio. So its KKT violation is multiplied by `scale`, which is at most 1.
struct Outlier {
  Index index;
  double scale;
};

// The extremes of one group, with their variables. Add all regular variables before the outliers.
struct ViolatingPair {
  double top = -infinity, bottom = infinity;
  Index top_index = -1, bottom_index = -1;

  double gap() const { return top - bottom; }

  void add(Index i, double rise, double fall) {
    if (rise > top) top = rise, top_index = i;
    if (fall < bottom) bottom = fall, bottom_index = i;
  }

  // Scales the part of a score that exceeds the `regular` extremes. So no gap is overestimated.
  void add_outlier(Outlier outlier, double rise, double fall, const ViolatingPair& regular);
};

// Changes of b: the variables, their rows of the data, and the amounts.
struct Changes {
  std::vector<Index> variables, rows;
  std::vector<double> amounts;

  Index size() const { return std::ssize(rows); }
  void reserve(Index count) {
    variables.reserve(count);
    rows.reserve(count);
    amounts.reserve(count);
  }
  void add(Index variable, Index row, double amount) {
    variables.push_back(variable);
    rows.push_back(row);
    amounts.push_back(amount);
  }
};

class Variables {
 public:
  std::vector<Index> rows;  // of the data; nu-SVR has two variables for each
  std::vector<double> lower, upper;
  std::vector<double> gradient;  // padded to whole vectors, like the offsets
  double epsilon = 0;
  Index split = 0;                // the first variable of the second group
  std::vector<Outlier> outliers;  // in order of index

  // All values start at zero, and there is one group.
  void resize(Index count);
  Variables subset(std::span<const Index> members) const;

  Index size() const { return std::ssize(rows); }
  int group_count() const { return split < size() ? 2 : 1; }
  Range group(int g) const { return g == 0 ? Range{0, split} : Range{split, size()}; }
  int group_of(Index i) const { return i >= split; }

  const std::vector<double>& values() const { return values_; }
  double value(Index i) const { return values_[i]; }
  // Also call this after changing the bounds of i.
  void set_value(Index i, double value) {
    values_[i] = value;
    rise_offsets_[i] = value < upper[i] ? (value >= 0 ? -epsilon : epsilon) : -infinity;
    fall_offsets_[i] = value > lower[i] ? (value > 0 ? -epsilon : epsilon) : infinity;
  }

  // A score is the gradient plus an offset, which is infinite where a bound is in the way.
  const double* rise_offsets() const { return rise_offsets_.data(); }
  const double* fall_offsets() const { return fall_offsets_.data(); }
  double rise(Index i) const { return gradient[i] + rise_offsets_[i]; }
  double fall(Index i) const { return gradient[i] + fall_offsets_[i]; }
  // At neither a bound nor the kink of the epsilon term.
  bool is_free(Index i) const { return rise_offsets_[i] == fall_offsets_[i]; }

  template <class Visitor>
  void for_each_free(Visitor visit) const {
    for_each_piece({0, size()}, simd::lanes<double>, [&](Range part) {
      if (!simd::any(simd::load(&rise_offsets_[part.begin]) ==
                     simd::load(&fall_offsets_[part.begin])))
        return;
      for (Index i = part.begin; i < part.end; ++i) {
        if (is_free(i)) visit(i);
      }
    });
  }

  // How far i can go before it meets a bound or the kink.
  double ceiling(Index i) const { return epsilon > 0 && values_[i] < 0 ? 0 : upper[i]; }
  double floor(Index i) const { return epsilon > 0 && values_[i] > 0 ? 0 : lower[i]; }

  // With the violations of outliers scaled.
  Extremes extremes() const;

  // The KKT gap without that scaling.
  double compute_unscaled_gap() const;

  // The scale of an outlier, or 1.
  double get_scale(Index i) const {
    const auto found = std::ranges::lower_bound(outliers, i, {}, &Outlier::index);
    return found != outliers.end() && found->index == i ? found->scale : 1;
  }

  // Calls visit(range) for each run of variables of a group that are not outliers.
  template <class Visitor>
  void for_each_regular_range(int g, Visitor visit) const {
    auto [begin, end] = group(g);
    for (const Outlier& outlier : outliers) {
      if (group_of(outlier.index) != g) continue;
      visit(Range{begin, outlier.index});
      begin = outlier.index + 1;
    }
    visit(Range{begin, end});
  }

  // How far the gradient of i would have to move before i could take part in a violating pair or
  // decide an extreme. It is positive only for a variable that is held where it is.
  double clearance(Index i, const Extremes& extremes) const {
    const double top = extremes.top[group_of(i)], bottom = extremes.bottom[group_of(i)];
    return std::min(std::min(top, bottom) - rise(i), fall(i) - std::max(top, bottom));
  }

  // Moves values within their bounds until the group's sum is `sum`. Free ones go first, then other
  // non-zero ones, so that few rows of the kernel become involved. Outliers go last.
  void restore_sum(int group, double sum);

  // The differences from earlier values of all variables, or from zero if `earlier` is empty.
  Changes changes_since(const std::vector<double>& earlier) const;

 private:
  void widen_to_range(Range range, ViolatingPair& pair) const;

  std::vector<double> values_, rise_offsets_, fall_offsets_;
};

}  // namespace gramian::svm
