#include "svm/variables.hpp"

#include <cmath>

namespace gramian::svm {

double Extremes::level(int group) const {
  if (std::isinf(top[group])) return std::isinf(bottom[group]) ? 0 : bottom[group];
  return std::isinf(bottom[group]) ? top[group] : (top[group] + bottom[group]) / 2;
}

void ViolatingPair::add_outlier(Outlier outlier, double rise, double fall,
                                const ViolatingPair& regular) {
  double low = std::min(regular.top, regular.bottom), high = std::max(regular.top, regular.bottom);
  if (std::isinf(low)) low = high;
  if (std::isinf(high)) high = low;
  if (std::isfinite(low)) {
    if (rise > high) rise = high + outlier.scale * (rise - high);
    if (fall < low) fall = low - outlier.scale * (low - fall);
  }
  add(outlier.index, rise, fall);
}

void Variables::resize(Index count) {
  const Index padded = count + simd::lanes<float>;
  rows.resize(count);
  lower.resize(count);
  upper.resize(count);
  values_.assign(count, 0);
  gradient.assign(padded, 0);
  rise_offsets_.assign(padded, -infinity);
  fall_offsets_.assign(padded, infinity);
  split = count;
}

Variables Variables::subset(std::span<const Index> members) const {
  Variables part;
  part.resize(std::ssize(members));
  part.epsilon = epsilon;
  part.split = std::ranges::lower_bound(members, split) - members.begin();
  for (Index k = 0; k < part.size(); ++k) {
    const Index i = members[k];
    part.rows[k] = rows[i];
    part.lower[k] = lower[i];
    part.upper[k] = upper[i];
    part.gradient[k] = gradient[i];
    part.values_[k] = values_[i];
    part.rise_offsets_[k] = rise_offsets_[i];
    part.fall_offsets_[k] = fall_offsets_[i];
  }
  for (const Outlier& outlier : outliers) {
    const auto found = std::ranges::lower_bound(members, outlier.index);
    if (found == members.end() || *found != outlier.index) continue;
    part.outliers.push_back({found - members.begin(), outlier.scale});
  }
  return part;
}

// Updates the extremes of `pair`, but not its indices.
void Variables::widen_to_range(Range range, ViolatingPair& pair) const {
  auto top = simd::broadcast(pair.top), negated_bottom = simd::broadcast(-pair.bottom);
  auto [i, end] = range;
  for (; i + simd::lanes<double> <= end; i += simd::lanes<double>) {
    const auto slope = simd::load(&gradient[i]);
    top = simd::max(slope + simd::load(&rise_offsets_[i]), top);
    negated_bottom = simd::max(-(slope + simd::load(&fall_offsets_[i])), negated_bottom);
  }
  pair.top = simd::horizontal_max(top);
  pair.bottom = -simd::horizontal_max(negated_bottom);
  for (; i < end; ++i) {
    pair.top = std::max(pair.top, rise(i));
    pair.bottom = std::min(pair.bottom, fall(i));
  }
}

Extremes Variables::extremes() const {
  Extremes result;
  for (int g = 0; g < group_count(); ++g) {
    ViolatingPair regular;
    for_each_regular_range(g, [&](Range range) { widen_to_range(range, regular); });
    ViolatingPair pair = regular;
    for (const Outlier& outlier : outliers) {
      const Index i = outlier.index;
      if (group_of(i) == g) pair.add_outlier(outlier, rise(i), fall(i), regular);
    }
    result.top[g] = pair.top;
    result.bottom[g] = pair.bottom;
  }
  return result;
}

double Variables::compute_unscaled_gap() const {
  std::array<ViolatingPair, 2> pairs;
  for (int g = 0; g < group_count(); ++g) widen_to_range(group(g), pairs[g]);
  return std::max(pairs[0].gap(), pairs[1].gap());
}

void Variables::restore_sum(int g, double sum) {
  const Range range = group(g);
  double scale = std::abs(sum), shortfall = sum;
  for (Index i = range.begin; i < range.end; ++i) {
    shortfall -= values_[i];
    scale += std::abs(values_[i]);
  }
  const auto adjust_range = [&](Range part, int pass) {
    for (Index i = part.begin; i < part.end && std::abs(shortfall) > 1e-13 * scale; ++i) {
      if ((pass == 0 && !is_free(i)) || (pass == 1 && values_[i] == 0)) continue;
      const double old = values_[i];
      set_value(i, std::clamp(old + shortfall, pass < 2 ? floor(i) : lower[i],
                              pass < 2 ? ceiling(i) : upper[i]));
      shortfall -= values_[i] - old;
    }
  };
  for (int pass = 0; pass < 3; ++pass) {
    for_each_regular_range(g, [&](Range part) { adjust_range(part, pass); });
  }
  if (!outliers.empty()) adjust_range(range, 2);
}

Changes Variables::changes_since(const std::vector<double>& earlier) const {
  const auto change = [&](Index i) {
    return earlier.empty() ? values_[i] : values_[i] - earlier[i];
  };
  const bool twins = 2 * split == size() && size() > 0 && rows[0] == rows[split];
  Changes changes;
  for (Index i = 0; i < (twins ? split : size()); ++i) {
    const double amount = twins ? change(i) + change(i + split) : change(i);
    if (amount != 0) changes.add(i, rows[i], amount);
  }
  return changes;
}

}  // namespace gramian::svm
