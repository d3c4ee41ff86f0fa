#include "svm/working_set.hpp"

#include <numeric>

#include "runtime/threads.hpp"

namespace gramian::svm {
namespace {

// A variable whose cosine with the seed is below this is no better a member than any other.
constexpr double least_similarity = 1e-3;

}  // namespace

void WorkingSet::select_all(const Variables& active) {
  members_.resize(active.size());
  std::iota(members_.begin(), members_.end(), Index{0});
}

template <class T>
void WorkingSet::select(const TrainingKernel& kernel, const Variables& active,
                        const Extremes& extremes, Index free, Index size,
                        ActiveGradient<T>& kernel_rows) {
  members_.clear();
  is_member_.assign(active.size(), false);
  const auto room = [&] { return size - std::ssize(members_); };
  add_outliers(active, extremes, size / 4);
  if (5 * free > 2 * size) {
    for (Index i = std::ssize(inverse_magnitudes_); i < active.size(); ++i) {
      inverse_magnitudes_.push_back(1 / std::max(kernel.bounds[active.rows[i]].magnitude, 1e-150));
    }
    // A few violators from afar let the neighbourhood change its sum.
    const Index seed = add_violators(active, extremes, size / 12);
    add_neighbours(active, extremes, seed, room(), kernel_rows);
  } else {
    active.for_each_free([&](Index i) { add(i); });
  }
  if (4 * room() > size) add_violators(active, extremes, room());
}

void WorkingSet::add_outliers(const Variables& active, const Extremes& extremes, Index count) {
  std::vector<std::pair<double, Index>> ranking;
  for (const auto [i, scale] : active.outliers) {
    const double clearance = active.clearance(i, extremes);
    if (clearance <= 0) ranking.emplace_back(scale * clearance, i);
  }
  std::ranges::sort(ranking);
  for (Index k = 0; k < std::min(count, std::ssize(ranking)); ++k) add(ranking[k].second);
}

Index WorkingSet::add_violators(const Variables& active, const Extremes& extremes, Index count) {
  const Index sides = 2 * active.group_count();
  std::array<std::vector<Index>, 4> worst;
  // From 0 at the opposite extreme to 1 at the side's own, if its group has the larger gap.
  const auto violation_on = [&](Index side) {
    const bool rises = side % 2 == 0;
    return [gradient = active.gradient.data(),
            offsets = rises ? active.rise_offsets() : active.fall_offsets(),
            opposite = rises ? extremes.bottom[side / 2] : extremes.top[side / 2],
            factor = (rises ? 1 : -1) / extremes.gap()](Index i) {
      return (gradient[i] + offsets[i] - opposite) * factor;
    };
  };
  parallel_for(sides, threads_for(200.0 * active.size()), [&](Index side, int) {
    if (!(extremes.gap(side / 2) > 0)) return;
    Scores& scores = violations_[side];
    scores.reset(active.size());
    scores.append(active.group(side / 2), 0, violation_on(side));
    for (const Index i : members_) scores.erase(i);
    for (const Outlier& outlier : active.outliers) scores.erase(outlier.index);
    Scores::for_each_best({&scores, 1}, count / sides, [&](Index i) { worst[side].push_back(i); });
  });
  Index seed = 0;
  double largest_lead = -1;
  for (Index side = 0; side < sides; ++side) {
    if (worst[side].empty()) continue;
    const auto violation = violation_on(side);
    const auto [last, first] = std::ranges::minmax(worst[side], {}, violation);
    if (const double lead = 2 * violation(first) - violation(last); lead > largest_lead) {
      largest_lead = lead;
      seed = first;
    }
    for (const Index i : worst[side]) add(i);
  }
  return seed;
}

template <class T>
void WorkingSet::add_neighbours(const Variables& active, const Extremes& extremes, Index seed,
                                Index count, ActiveGradient<T>& kernel_rows) {
  const auto similarity_in = [&](const T* values, Range run) {
    return [=, gradient = active.gradient.data(), rise_offsets = active.rise_offsets(),
            fall_offsets = active.fall_offsets(), inverse_magnitudes = inverse_magnitudes_.data(),
            own = inverse_magnitudes_[seed], split = active.split, first = extremes.level(0),
            second = extremes.level(1), margin = extremes.gap() / 40](Index i) {
      // Only those that are free, or on the wrong side of the level, are likely to move.
      const double slope = gradient[i] - (i < split ? first : second);
      const double rise = slope + rise_offsets[i], fall = slope + fall_offsets[i];
      const bool may_move = (rise == fall) | (rise > margin) | (fall < -margin);
      const double cosine = std::abs(values[i - run.begin]) * own * inverse_magnitudes[i];
      return (may_move & (cosine > least_similarity)) ? cosine : 0;
    };
  };
  const Range all{0, active.size()};
  const int threads = threads_for((kernel_rows.row_cost(seed) + 100) * all.size());
  const Index length = round_up(ceil_div(all.size(), threads), panel_width<T>);
  similarities_.resize(all.piece_count(length));
  kernel_rows.pack(active);
  parallel_for(all.piece_count(length), threads, [&](Index k, int) {
    Scores& scores = similarities_[k];
    scores.reset(length);
    kernel_rows.visit_row(active, seed, all.piece(k, length), [&](const T* values, Range run) {
      scores.append(run, seed, similarity_in(values, run));
    });
  });
  Scores::for_each_best(similarities_, count, [&](Index i) { add(i); });
}

template void WorkingSet::select(const TrainingKernel&, const Variables&, const Extremes&, Index,
                                 Index, ActiveGradient<float>&);
template void WorkingSet::select(const TrainingKernel&, const Variables&, const Extremes&, Index,
                                 Index, ActiveGradient<double>&);

}  // namespace gramian::svm
