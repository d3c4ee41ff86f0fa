#include "svm/formulations.hpp"

#include <cmath>

#include "svm/calibration.hpp"

namespace gramian::svm {
namespace {

using enum Formulation;

// Nu-SVC's coefficients are divided by its margin, which nears zero as nu gets too small for the
// data. The solver follows the margin down to this, in units of the mean weight and of the
// kernel's spread.
constexpr double least_margin = 1e-5;

// A coefficient times a kernel value. Sums of such terms are right to about a thousandth.
constexpr double largest_safe_term = 1e10;

bool is_nu_model(Formulation formulation) {
  return formulation != c_svc && formulation != epsilon_svr;
}

bool has_penalty(Formulation formulation) {
  return formulation != nu_svc && formulation != one_class;
}

struct Dual {
  Variables variables;
  std::vector<double> targets;
  double mean_bound = 0;
  double nu_sum = 0;  // nu times the sum of the bounds
};

// Adapts a solution for other parameters, or zeros, until it meets the bounds and sums.
void set_start(Dual& dual, Formulation formulation, const std::vector<double>& start) {
  Variables& v = dual.variables;
  const Index count = std::ssize(start);
  const auto bound = [&](Index i) { return std::max(v.upper[i], -v.lower[i]); };
  double size = 0, fullest = 0;
  for (Index i = 0; i < count; ++i) {
    size += std::abs(start[i]);
    // An outlier's bound may be capped, and says nothing about the others.
    if (v.get_scale(i) == 1) fullest = std::max(fullest, std::abs(start[i]) / bound(i));
  }
  const auto was_at_bound = [&](Index i) {
    return std::abs(start[i]) >= (1 - 1e-9) * fullest * bound(i);
  };
  Index used = 0, bounded = 0;
  for (Index i = 0; i < count; ++i) {
    used += start[i] != 0;
    bounded += start[i] != 0 && was_at_bound(i);
  }
  // Where many coefficients were at their bounds, they mostly stay there as C changes.
  const bool has_nu = is_nu_model(formulation);
  const bool follows_bounds = !has_nu && 3 * bounded > used;
  const double scale = has_nu && size > 0 ? std::min(dual.nu_sum / size, 1 / fullest) : 1;
  for (Index i = 0; i < v.size(); ++i) {
    const Index sample = i < count ? i : i - count;
    const double value = scale * start[sample];
    const bool is_bounded =
        std::abs(value) > (1 - 1e-9) * bound(i) || (follows_bounds && was_at_bound(sample));
    v.set_value(
        i, std::clamp(is_bounded ? std::copysign(bound(i), value) : value, v.lower[i], v.upper[i]));
  }
  if (v.group_count() == 1) return v.restore_sum(0, has_nu ? dual.nu_sum : 0);
  v.restore_sum(0, dual.nu_sum / 2);
  v.restore_sum(1, -dual.nu_sum / 2);
}

// Returns the samples of a problem whose kernel values are both far above the median and too large
// for float64 at their bounds.
std::vector<Outlier> find_outliers(const TrainingKernel& kernel, const Samples& samples,
                                   const Problem& problem) {
  // A scaled violation is that of a row with this many times the median magnitude.
  constexpr double scaled_ratio = 10;
  const auto get_magnitude = [&](Index sample) {
    return kernel.bounds[samples.rows[sample]].magnitude;
  };
  const auto is_unsafe = [&](Index sample) {
    return problem.penalty * samples.bounds[sample] * std::pow(get_magnitude(sample), 2) >
           largest_safe_term;
  };
  if (std::ranges::none_of(problem.samples, is_unsafe)) return {};
  std::vector<Index> rows;
  for (const Index sample : problem.samples) rows.push_back(samples.rows[sample]);
  const double median = compute_median_magnitude(kernel.bounds, rows);
  std::vector<Outlier> outliers;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    const double ratio = get_magnitude(problem.samples[i]) / median;
    if (ratio > min_outlier_ratio && is_unsafe(problem.samples[i])) {
      outliers.push_back({i, scaled_ratio / ratio});
    }
  }
  return outliers;
}

// Outliers that conflict with each other would go to their bounds, where their terms cancel and
// leave only roundoff error in the other rows. At `max_term` they still outweigh those rows by far.
void cap_outlier_bounds(Dual& dual, const TrainingKernel& kernel, double max_term, bool has_nu) {
  Variables& v = dual.variables;
  for (int g = 0; g < v.group_count(); ++g) {
    double capacity = 0;
    v.for_each_regular_range(g, [&](Range range) {
      for (Index i = range.begin; i < range.end; ++i) capacity += v.upper[i] - v.lower[i];
    });
    if (has_nu && capacity < dual.nu_sum / v.group_count()) continue;  // it would be infeasible
    for (const auto [i, scale] : v.outliers) {
      if (v.group_of(i) != g) continue;
      const double cap = max_term / (scale * std::pow(kernel.bounds[v.rows[i]].magnitude, 2));
      v.upper[i] = std::min(v.upper[i], cap);
      v.lower[i] = std::max(v.lower[i], -cap);
    }
  }
}

// The KKT gap of `solution` in the problem as stated: with the bounds of `stated`, and unscaled.
double compute_stated_gap(Variables solution, const Dual& stated) {
  solution.lower = stated.variables.lower;
  solution.upper = stated.variables.upper;
  for (Index i = 0; i < solution.size(); ++i) solution.set_value(i, solution.value(i));
  return std::max(solution.compute_unscaled_gap(), 0.0);
}

Dual make_dual(const Samples& samples, const Settings& settings, const Problem& problem,
               double penalty) {
  const Formulation formulation = settings.formulation;
  const Index count = std::ssize(problem.samples);
  Dual dual;
  Variables& v = dual.variables;
  // Nu-SVR fixes the sums of the positive and negative parts, so each part is a variable.
  v.resize(formulation == nu_svr ? 2 * count : count);
  dual.targets.resize(v.size());
  if (formulation == epsilon_svr) v.epsilon = settings.epsilon;
  if (formulation == nu_svc || formulation == nu_svr) v.split = problem.first_class_size;
  for (Index i = 0; i < v.size(); ++i) {
    const Index sample = problem.samples[i < count ? i : i - count];
    const double bound = penalty * samples.bounds[sample];
    const bool positive = i < problem.first_class_size;
    v.rows[i] = samples.rows[sample];
    v.upper[i] = positive ? bound : 0;
    v.lower[i] = positive && formulation != epsilon_svr ? 0 : -bound;
    if (formulation == c_svc) dual.targets[i] = positive ? 1 : -1;
    if (formulation == epsilon_svr || formulation == nu_svr) {
      dual.targets[i] = samples.targets[sample];
    }
    if (i < count) dual.nu_sum += bound;
  }
  for (Index first = 0; first < v.size(); first += count) {
    for (const auto [i, scale] : problem.outliers) v.outliers.push_back({first + i, scale});
  }
  dual.mean_bound = dual.nu_sum / count;
  dual.nu_sum *= settings.nu;
  return dual;
}

// The solution at one value of C.
struct Solution {
  std::unique_ptr<Solver> solver;
  double scale;  // from the solver's values to the coefficients
  Outcome outcome;
  std::vector<double> coefficients;
};

Solution solve_at(double penalty, double max_term, const TrainingKernel& kernel,
                  const Samples& samples, const Settings& settings, DescentPlan plan,
                  Workspace& workspace, const Problem& problem) {
  const Formulation formulation = settings.formulation;
  Dual dual = make_dual(samples, settings, problem, penalty);
  if (!problem.outliers.empty())
    cap_outlier_bounds(dual, kernel, max_term, is_nu_model(formulation));
  set_start(dual, formulation, problem.coefficients);
  // A one-class model's decision values vary no more than the sum of its coefficients allows.
  const double tolerance =
      settings.tolerance *
      (formulation == one_class ? std::min(1.0, dual.nu_sum * kernel.spread) : 1);
  const double margin_floor = least_margin * std::min(1.0, dual.mean_bound) * kernel.spread;
  const Index steps_without_margin = std::max<Index>(1'000'000, 50 * dual.variables.size());
  plan.tolerance = [=](const Extremes& extremes, Index steps) {
    if (formulation != nu_svc) return tolerance;
    const double margin = (std::abs(extremes.level(1) - extremes.level(0)) - extremes.gap()) / 2;
    // Below the floor the fit ends with a warning in any case, and each digit takes ever longer.
    const bool has_collapsed = margin + extremes.gap() < margin_floor / 2;
    if (has_collapsed && steps > steps_without_margin) return margin_floor;
    return tolerance * std::clamp(margin, margin_floor, 1.0);
  };
  auto owned = std::make_unique<Solver>(kernel, plan, workspace, std::move(dual.variables),
                                        std::move(dual.targets));
  Solver& solver = *owned;
  solver.solve();

  const Variables& v = solver.variables();
  const double first_level = solver.level(0), last_level = solver.level(v.group_count() - 1);
  const double margin = (last_level - first_level) / 2, no_margin = 1e-3 * tolerance * margin_floor;
  const double gap = std::max(v.extremes().gap(), 0.0);
  // An indefinite kernel can make the margin truly negative. Dividing by it, as LIBSVM does, still
  // puts the free support vectors on their own sides.
  const bool has_margin = margin >= no_margin || -margin > std::max(margin_floor, gap);
  const double scale = formulation == nu_svc ? 1 / (has_margin ? margin : no_margin) : 1;
  const Index count = std::ssize(problem.samples);
  std::vector<double> coefficients(count);
  for (Index i = 0; i < count; ++i) {
    coefficients[i] = scale * (v.value(i) + (formulation == nu_svr ? v.value(i + count) : 0));
  }
  const double stated_gap =
      problem.outliers.empty()
          ? gap
          : compute_stated_gap(v, make_dual(samples, settings, problem, penalty));
  Outcome outcome{.intercept = scale * (first_level + last_level) / 2,
                  .gap = std::abs(scale) * stated_gap,
                  .tolerance = formulation == nu_svc && !has_margin ? -1 : tolerance,
                  .objective = scale * scale * solver.objective(),
                  .steps = static_cast<double>(solver.steps()),
                  .penalty = penalty,
                  .scaled_gap = std::abs(scale) * gap};
  // Points on the boundary are known only to within the tolerance, and count as inliers.
  if (formulation == one_class) outcome.intercept += tolerance;
  return {std::move(owned), scale, outcome, std::move(coefficients)};
}

// The largest C that float64 is sure to resolve, or the problem's own if that is less. Outliers do
// not limit it, because their bounds are capped separately.
double safe_penalty(const TrainingKernel& kernel, const Samples& samples, const Problem& problem) {
  double largest_term = 0;
  for (Index i = 0; i < std::ssize(problem.samples); ++i) {
    if (std::ranges::binary_search(problem.outliers, i, {}, &Outlier::index)) continue;
    const Index sample = problem.samples[i];
    const double magnitude = kernel.bounds[samples.rows[sample]].magnitude;
    largest_term = std::max(largest_term, samples.bounds[sample] * magnitude * magnitude);
  }
  const double safe = largest_safe_term / largest_term;
  return std::isnormal(safe) ? std::min(safe, problem.penalty) : problem.penalty;
}

// Whether a solution makes a good model, although rounding may keep it from the tolerance.
bool is_usable(const Solution& solution) {
  const auto [least, most] = std::ranges::minmax(solution.solver->targets());
  return solution.outcome.scaled_gap <= std::max(solution.outcome.tolerance, (most - least) / 50);
}

// Where coefficients at their bounds would drown the gradient in rounding, C rises in steps from a
// safe value. The last usable solution stands, which is the one for any larger C if none of its
// coefficients is at a bound.
Solution solve_in_stages(const TrainingKernel& kernel, const Samples& samples,
                         const Settings& settings, const DescentPlan& plan, Workspace& workspace,
                         Problem problem) {
  double penalty =
      has_penalty(settings.formulation) ? safe_penalty(kernel, samples, problem) : problem.penalty;
  double max_term = largest_safe_term;
  Solution best = solve_at(penalty, max_term, kernel, samples, settings, plan, workspace, problem);
  double steps = best.outcome.steps;
  while (penalty < problem.penalty) {
    const bool may_go_on = is_usable(best) && steps < plan.step_limit;
    const double reached = std::max(best.outcome.scaled_gap, best.outcome.tolerance);
    const Variables wider = best.solver->widen_bounds(problem.penalty / penalty);
    best.outcome.gap = best.outcome.scaled_gap = std::max(wider.extremes().gap(), 0.0);
    if (!problem.outliers.empty()) {
      best.outcome.gap =
          compute_stated_gap(wider, make_dual(samples, settings, problem, problem.penalty));
    }
    // Nu-SVR's sums grow with C, so its solutions do not carry over.
    if (best.outcome.scaled_gap <= reached && settings.formulation != nu_svr) {
      best.outcome.penalty = problem.penalty;
      break;
    }
    if (!may_go_on) break;
    penalty = std::min(100 * penalty, problem.penalty);
    max_term *= 100;
    problem.coefficients = best.coefficients;
    DescentPlan rest = plan;
    rest.step_limit -= static_cast<Index>(steps);
    Solution next =
        solve_at(penalty, max_term, kernel, samples, settings, rest, workspace, problem);
    steps += next.outcome.steps;
    if (!is_usable(next)) break;
    best = std::move(next);
  }
  best.outcome.steps = steps;
  if (best.outcome.penalty < problem.penalty) best.outcome.tolerance = -best.outcome.tolerance;
  return best;
}

// The weighted mean training loss. Each row's is clipped to the range of the targets, so that no
// single row decides it.
double compute_clipped_loss(Solution& solution, const Samples& samples, const Problem& problem,
                            Formulation formulation) {
  const std::vector<double>& targets = solution.solver->targets();
  const auto [least, most] = std::ranges::minmax(targets);
  const Variables v = solution.solver->widen_bounds(1);
  double loss = 0, total_weight = 0;
  for (Index i = 0; i < std::ssize(problem.samples); ++i) {
    const double residual = v.gradient[i] - solution.outcome.intercept;
    const double error = formulation == c_svc ? targets[i] * residual : std::abs(residual);
    const double weight = samples.bounds[problem.samples[i]];
    loss += weight * std::clamp(error, 0.0, most - least);
    total_weight += weight;
  }
  return loss / total_weight;
}

// Whether a solution is unresolved on so many rows that one for a lower C may be the better model.
bool has_many_unresolved_rows(const Solution& solution, const Problem& problem) {
  const Outcome& outcome = solution.outcome;
  if (problem.outliers.empty() || outcome.gap <= outcome.tolerance) return false;
  return outcome.scaled_gap > outcome.tolerance ||
         100 * problem.outliers.size() > problem.samples.size();
}

}  // namespace

Outcome solve_problem(const TrainingKernel& kernel, const Samples& samples,
                      const Settings& settings, DescentPlan plan, Workspace& workspace,
                      Problem& problem) {
  problem.outliers = find_outliers(kernel, samples, problem);
  Solution best = solve_in_stages(kernel, samples, settings, plan, workspace, problem);
  if (has_penalty(settings.formulation) && has_many_unresolved_rows(best, problem) &&
      best.outcome.steps < plan.step_limit) {
    problem.outliers.clear();
    DescentPlan remaining = plan;
    // Without the scaling the solver can stall for millions of steps, so it gets a budget.
    const auto steps = static_cast<Index>(best.outcome.steps);
    remaining.step_limit = std::min(plan.step_limit - steps, 2 * steps + 20'000);
    Solution fallback = solve_in_stages(kernel, samples, settings, remaining, workspace, problem);
    fallback.outcome.steps = best.outcome.steps += fallback.outcome.steps;
    if (compute_clipped_loss(fallback, samples, problem, settings.formulation) <
        compute_clipped_loss(best, samples, problem, settings.formulation)) {
      best = std::move(fallback);
    }
  }
  problem.coefficients = std::move(best.coefficients);
  if (!samples.folds.empty()) {
    calibrate(kernel, samples, problem, plan, workspace, *best.solver, best.scale, best.outcome);
  }
  return best.outcome;
}

}  // namespace gramian::svm
