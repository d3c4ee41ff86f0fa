#include "svm/solver.hpp"

#include <numeric>

#include "svm/stopping.hpp"

namespace gramian::svm {
namespace {

void operator+=(TermSizes& total, const TermSizes& more) {
  total.magnitude += more.magnitude;
  total.error += more.error;
}

}  // namespace

Solver::Solver(const TrainingKernel& kernel, DescentPlan plan, Workspace& workspace,
               Variables variables, std::vector<double> targets)
    : kernel_(kernel),
      plan_(std::move(plan)),
      workspace_(workspace),
      variables_(std::move(variables)),
      targets_(std::move(targets)),
      uses_float32_(can_use_float32()) {}

void Solver::solve() {
  const Variables& v = variables_;
  std::copy(targets_.begin(), targets_.end(), variables_.gradient.begin());
  forget_gradient();
  if (uses_float32_) {
    converge(*kernel_.float32, workspace_.float32);
    doubt_float32_gradient();
  }
  converge(*kernel_.float64, workspace_.float64);
  verify_gradient();
  if (!v.outliers.empty()) unscale_resolvable_outliers();
  settle_objective();
}

// Updates round in float64 too. After a long way, the gradient is computed afresh and checked.
void Solver::verify_gradient() {
  const Variables& v = variables_;
  double largest = 0;
  for (Index i = 0; i < v.size(); ++i) {
    largest = std::max(largest, v.get_scale(i) * bound(i).magnitude);
  }
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (product_error<double> * travel_.magnitude * largest <
        0.01 * plan_.tolerance(v.extremes(), steps())) {
      break;
    }
    forget_gradient();
    converge(*kernel_.float64, workspace_.float64);
  }
}

// Continues to the unscaled tolerance for the outliers whose gradient float64 may resolve that
// well. If it does not within a budget of steps, the scaled solution stands.
void Solver::unscale_resolvable_outliers() {
  Variables& v = variables_;
  const auto get_tolerance = [&] { return plan_.tolerance(v.extremes(), steps()); };
  const double tolerance = get_tolerance(), term_norm = std::sqrt(sum_squared_terms());
  if (v.extremes().gap() > tolerance) return;
  Variables scaled = v;
  bool has_changed = false;
  for (Outlier& outlier : v.outliers) {
    const double noise = noise_level<double>(term_norm * bound(outlier.index).magnitude);
    if (noise > 100 * tolerance) continue;
    outlier.scale = 1;
    has_changed = true;
  }
  if (!has_changed) return;
  const Index step_limit = plan_.step_limit;
  plan_.step_limit = std::min(step_limit, 10 * steps() + 20'000);
  converge(*kernel_.float64, workspace_.float64);
  verify_gradient();
  plan_.step_limit = step_limit;
  if (v.extremes().gap() <= get_tolerance()) return;
  v = std::move(scaled);
  forget_gradient();
  converge(*kernel_.float64, workspace_.float64);
}

double Solver::sum_squared_terms() const {
  double sum = 0;
  for (Index i = 0; i < variables_.size(); ++i) {
    sum += std::pow(variables_.value(i) * bound(i).magnitude, 2);
  }
  return sum;
}

void Solver::solve_in_one_precision(std::vector<double> earlier_values,
                                    const std::vector<Index>& likely_active) {
  forget_gradient();
  shrunk_[0].values_then = std::move(earlier_values);
  uses_float32_ ? converge(*kernel_.float32, workspace_.float32, likely_active)
                : converge(*kernel_.float64, workspace_.float64, likely_active);
}

Variables Solver::widen_bounds(double factor) {
  for (Shrunk& group : shrunk_) unshrink_from(*kernel_.float64, group, [](Index) { return true; });
  Variables wider = variables_;
  for (Index i = 0; i < wider.size(); ++i) {
    wider.lower[i] *= std::min(factor, 1e100);
    wider.upper[i] *= std::min(factor, 1e100);
    wider.set_value(i, wider.value(i));
  }
  return wider;
}

std::vector<Index> Solver::nearly_active() const {
  const Variables& v = variables_;
  if (v.size() <= small_problem || !plan_.shrinking) return {};
  const Extremes extremes = v.extremes();
  std::vector<double> clearances(v.size());
  for (Index i = 0; i < v.size(); ++i) clearances[i] = v.clearance(i, extremes);
  const Index active =
      std::ranges::count_if(clearances, [](double clearance) { return clearance <= 0; });
  const Index count = 2 * active + v.size() / 7;
  if (count > 0.7 * v.size()) return {};
  std::vector<double> sorted = clearances;
  std::ranges::nth_element(sorted, sorted.begin() + count);
  std::vector<Index> nearest;
  for (Index i = 0; i < v.size(); ++i) {
    if (clearances[i] < sorted[count]) nearest.push_back(i);
  }
  return nearest;
}

// Shrinks all variables, each with a bound on the error of its float32 gradient.
void Solver::doubt_float32_gradient() {
  // The linear kernel's gradient mixes two ways of computing it, and is cheap to compute again.
  if (kernel_.float64->traits().linear) return forget_gradient();
  const Variables& v = variables_;
  // A pair of rows has the same error each time, so only the net terms carry the kernel's errors.
  TermSizes terms;
  for (Index i = 0; i < v.size(); ++i) terms.add(v.value(i), bound(i));
  std::vector<double> missed(v.size());
  for (const Shrunk& group : shrunk_) {
    for (const Index i : group.members) missed[i] = group.reach;
    for (Index i = 0; i < v.size(); ++i) terms.add(v.value(i) - group.values_then[i], bound(i));
  }
  const double rounding = product_error<float> * (start_size_ + travel_.magnitude);
  forget_gradient();
  for (Index i = 0; i < v.size(); ++i) {
    doubt_[i] = terms.worst_error(bound(i)) + (rounding + missed[i]) * bound(i).magnitude;
  }
}

// Float32 is no use if a single coefficient at its bound would drown the gradient in rounding.
bool Solver::can_use_float32() const {
  const Variables& v = variables_;
  if (!kernel_.float32 || v.size() <= small_problem || !v.outliers.empty()) return false;
  double largest_term = 0, least_room = infinity;
  for (Index i = 0; i < v.size(); ++i) {
    const double room = v.upper[i] - v.lower[i];
    largest_term = std::max(largest_term, room * bound(i).magnitude * bound(i).magnitude);
    if (room > 0) least_room = std::min(least_room, room);
  }
  const auto [least, most] = std::ranges::minmax(targets_);
  const double scale = most > least ? most - least : largest_term;
  return least_room > 1e-12 && largest_term < 1e12 &&
         noise_level<float>(largest_term) < 0.01 * scale;
}

// Shrinks all variables, so that unshrinking computes the gradient from its definition.
void Solver::forget_gradient() {
  Shrunk everything;
  everything.members.resize(variables_.size());
  std::iota(everything.members.begin(), everything.members.end(), Index{0});
  shrunk_.assign(1, std::move(everything));
  doubt_.assign(variables_.size(), infinity);
  travel_ = {};
  start_size_ = 0;
  for (Index i = 0; i < variables_.size(); ++i) {
    start_size_ += std::abs(variables_.value(i)) * bound(i).magnitude;
  }
}

template <class T>
void Solver::converge(const Source<T>& source, Descent<T>& descent,
                      const std::vector<Index>& likely_active) {
  if (!likely_active.empty()) {
    std::vector<char> is_likely(variables_.size());
    for (const Index i : likely_active) is_likely[i] = true;
    unshrink_from(source, shrunk_[0], [&](Index i) { return is_likely[i]; });
    descend(source, descent, likely_active);
  }
  // Descents have their own patience. This one ends a cycle of descents that undo each other.
  Patience patience(variables_.size());
  double refined_gap = infinity;
  for (bool can_progress = true;;) {
    const Extremes extremes = variables_.extremes();
    if (unshrink_doubtful(source, extremes)) continue;
    if (shrunk_.empty()) objective_ = objective_from_gradient();
    const bool is_solved = !(extremes.gap() > aim<T> * plan_.tolerance(extremes, steps()));
    if (is_solved || !can_progress || patience.is_exhausted(extremes.gap(), steps() / 4)) return;
    // Float32 errs in proportion to the moves, so it can make most of a long correction.
    const double gap = extremes.gap();
    const bool refines = sizeof(T) == 8 && gap < refined_gap / 2 && uses_float32_ &&
                         gap > 2 * plan_.tolerance(extremes, steps()) &&
                         effort_.moves > 2 * variables_.size();
    refined_gap = refines ? gap : 0;
    const std::vector<Index> active = shrink_settled(extremes);
    if (refines) {
      descend(*kernel_.float32, workspace_.float32, active, true);
    } else {
      can_progress = descend(source, descent, active);
    }
  }
}

// Returns whether another descent could do more. If it `refines`, only its moves are kept, and the
// gradient follows them in float64.
template <class T>
bool Solver::descend(const Source<T>& source, Descent<T>& descent, const std::vector<Index>& active,
                     bool refines) {
  Variables& v = variables_;
  const std::vector<double> values_before = v.values(), gradient_before = v.gradient;
  const Index steps_before = steps();
  DescentPlan plan = plan_;
  plan.refines = refines;
  DescentResult result = descent.run(source, kernel_, plan, workspace_.cache, v, active, effort_);
  travel_ += result.travel;

  const auto all = [](Index) { return true; };
  if (refines) {
    Shrunk group{active, values_before};
    v.gradient = gradient_before;
    unshrink_from(*kernel_.float64, group, all);
  } else {
    for (Shrunk& group : result.shrunk) unshrink_from(source, group, all);
  }

  // If K is positive definite, the move m changes gradient i by at most magnitude_i * sqrt(m'Km),
  // by Cauchy-Schwarz, and by at most magnitude_i * sum of |m_j| magnitude_j.
  TermSizes net;
  double energy = 0;
  RowBound worst{1, 0};
  for (const Index i : active) {
    const double move = v.value(i) - values_before[i];
    if (move == 0) continue;
    net.add(move, bound(i));
    objective_ += move * (gradient_before[i] + v.gradient[i]) / 2 -
                  v.epsilon * (std::abs(v.value(i)) - std::abs(values_before[i]));
    energy += move * (gradient_before[i] - v.gradient[i]);
    worst.error = std::max(worst.error, bound(i).error);
  }
  const double precision =
      (refines ? unit_roundoff<double> : unit_roundoff<T>) / unit_roundoff<float>;
  energy += net.magnitude * result.travel.worst_error(worst, product_error<float>) * precision;
  const double reach = source.traits().positive_definite
                           ? std::min(net.magnitude, std::sqrt(std::abs(energy)))
                           : infinity;
  for (Shrunk& group : shrunk_) group.reach += reach;
  return steps() > steps_before && !result.stalled;
}

// Returns the variables that stay active.
std::vector<Index> Solver::shrink_settled(const Extremes& extremes) {
  std::vector<char> is_shrunk(variables_.size());
  for (const Shrunk& group : shrunk_) {
    for (const Index i : group.members) is_shrunk[i] = true;
  }
  const bool may_shrink = plan_.shrinking && variables_.size() > small_problem;
  const double margin = extremes.gap() / 2;
  Shrunk settled;
  std::vector<Index> active;
  active.reserve(variables_.size());
  for (Index i = 0; i < variables_.size(); ++i) {
    if (is_shrunk[i]) continue;
    const bool is_settled = may_shrink && variables_.clearance(i, extremes) > margin;
    (is_settled ? settled.members : active).push_back(i);
  }
  if (!settled.members.empty()) {
    settled.values_then = variables_.values();
    shrunk_.push_back(std::move(settled));
  }
  return active;
}

template <class T>
bool Solver::unshrink_doubtful(const Source<T>& source, const Extremes& extremes) {
  bool any = false;
  for (Shrunk& group : shrunk_) {
    any |= unshrink_from(source, group, [&](Index i) {
      return !(variables_.clearance(i, extremes) > doubt_[i] + group.reach * bound(i).magnitude);
    });
  }
  std::erase_if(shrunk_, [](const Shrunk& group) { return group.members.empty(); });
  return any;
}

template <class T, class Predicate>
bool Solver::unshrink_from(const Source<T>& source, Shrunk& group, Predicate is_wanted) {
  Variables& v = variables_;
  std::vector<Index> returning;
  returning.reserve(group.members.size());
  std::erase_if(group.members,
                [&](Index i) { return is_wanted(i) && (returning.push_back(i), true); });
  const Index count = std::ssize(returning);
  if (count == 0) return false;
  for (const Index i : returning) {
    if (group.values_then.empty()) v.gradient[i] = targets_[i];
    doubt_[i] = 0;
  }
  const Changes changes = v.changes_since(group.values_then);
  if (count == v.size() && count <= small_problem && v.group_count() == 1) {
    // The descent will use the same block, and so will the next problem on these rows.
    KernelBlock<double>& block = workspace_.float64.block();
    block.load(*kernel_.float64, kernel_.data, v.rows);
    subtract_rows<double>([&](Index i) { return block.row(i); }, changes, count, v.gradient.data());
  } else {
    update_gradient(source, kernel_.data, v, returning, changes);
  }
  return true;
}

void Solver::unshrink(const std::function<bool(Index)>& is_wanted) {
  for (Shrunk& group : shrunk_) {
    uses_float32_ ? unshrink_from(*kernel_.float32, group, is_wanted)
                  : unshrink_from(*kernel_.float64, group, is_wanted);
  }
}

// The objective that followed the moves has float32's errors. It is replaced by the float64 one if
// that takes no more work, or if its terms cancel and leave it with few digits.
void Solver::settle_objective() {
  const Variables& v = variables_;
  const auto is_used = [&](Index i) { return v.value(i) != 0; };
  const bool is_precise = noise_level<float>(sum_squared_terms()) < 1e-5 * std::abs(objective_);
  for (Shrunk& group : shrunk_) {
    if (is_precise && std::ranges::any_of(group.members, is_used)) return;
    unshrink_from(*kernel_.float64, group, is_used);
  }
  objective_ = objective_from_gradient();
}

double Solver::objective_from_gradient() const {
  const Variables& v = variables_;
  double sum = 0;
  for (Index i = 0; i < v.size(); ++i) {
    sum += v.value(i) * (targets_[i] + v.gradient[i]) / 2 - v.epsilon * std::abs(v.value(i));
  }
  return sum;
}

double Solver::level(int group) const {
  const Range range = variables_.group(group);
  const double middle = variables_.extremes().level(group);
  double offset = 0, count = 0;
  for (Index i = range.begin; i < range.end; ++i) {
    if (!variables_.is_free(i) || variables_.get_scale(i) < 1) continue;
    offset += variables_.rise(i) - middle;
    count += 1;
  }
  return count > 0 ? middle + offset / count : middle;
}

}  // namespace gramian::svm
