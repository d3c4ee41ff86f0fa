// Weighs shrinking and unshrinking against what they save. Costs are in multiply-adds.
#pragma once

#include "svm/gradient.hpp"

namespace gramian::svm {

// What one round of a descent did.
struct Round {
  Index active;
  Index set_size;
  Index steps;
  Index moved;
  Index moved_again = 0;  // of those, the ones that had moved in an earlier round
};

class ShrinkingCosts {
 public:
  // `cache_values` is how many kernel values the cache is taken to hold.
  ShrinkingCosts(const SourceTraits& traits, Index cache_values)
      : traits_(traits), cache_values_(cache_values) {}

  void record(const Round& round, bool any_shrunk) {
    const Index first_moves = round.moved - round.moved_again;
    moved_ += first_moves;
    is_cached_ = is_worth_caching(traits_) && moved_ * round.active <= cache_values_;
    const double repeats =
        round.moved_again * (is_cached_ ? cached_value_cost : traits_.mean_cost());
    upkeep_ += repeats + scan_cost;
    if (!any_shrunk) return;
    const double per_variable =
        traits_.linear ? unshrink_cost() : first_moves * traits_.mean_cost() + repeats;
    const double per_member = round.set_size * traits_.cost / 2 + step_cost * round.steps;
    work_since_shrinking_ += per_variable * round.active + per_member * round.set_size;
  }

  // It does once keeping a variable active has cost about as much as unshrinking it will. Cached
  // rows would have to be compacted as well.
  bool shrinking_pays() const { return (is_cached_ ? 1 : 2) * upkeep_ >= unshrink_cost(); }

  // Some variables are shrunk wrongly, and long work without them is work on the wrong problem.
  bool should_unshrink(Index shrunk) const {
    return work_since_shrinking_ > 3 * unshrink_cost() * shrunk;
  }

 private:
  static constexpr double scan_cost = 600;  // of one variable in one round's selection
  static constexpr double step_cost = 40;   // of one member in one SMO step

  // Of bringing one shrunk variable up to date, with its packing.
  double unshrink_cost() const {
    return traits_.linear ? 16 * traits_.cost : moved_ * traits_.mean_cost() + 32 * traits_.cost;
  }

  SourceTraits traits_;
  Index cache_values_;
  Index moved_ = 0;
  bool is_cached_ = false;
  double upkeep_ = 0;  // of one active variable, beyond what unshrinking it would have cost anyway
  double work_since_shrinking_ = 0;
};

}  // namespace gramian::svm
