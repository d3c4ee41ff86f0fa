// Solves the dual problem of variables.hpp: fast in float32, then right in float64.
//
// In each precision, descents alternate with looks at the shrunk variables. One is unshrunk, and
// its gradient computed, only if its clearance is less than a sound bound on how wrong that
// gradient can be, from rounding and from the moves it has missed. The float64 stage starts with
// every variable shrunk. So the final gap is the float64 gap over all variables, although most of
// those far from the margin are never evaluated in float64. Where that stage has far to go, float32
// descents on the float64 gradient make most of the way, as in iterative refinement.
#pragma once

#include <functional>
#include <vector>

#include "svm/descent.hpp"

namespace gramian::svm {

// What one thread needs to solve one problem after another.
struct Workspace {
  Descent<float> float32;
  Descent<double> float64;
  CacheMemory cache;
};

class Solver {
 public:
  // The values of `variables` must be feasible.
  Solver(const TrainingKernel& kernel, DescentPlan plan, Workspace& workspace, Variables variables,
         std::vector<double> targets);

  // Ends within the tolerance, at the step limit, or where float64 allows no more progress.
  void solve();

  // Solves in the cheaper precision alone. The gradient that the variables came with is taken to be
  // right for `earlier_values`. The `likely_active` ones, if any, are optimised alone first.
  void solve_in_one_precision(std::vector<double> earlier_values,
                              const std::vector<Index>& likely_active);

  // Returns the solution with its float64 gradient, and its bounds multiplied by `factor`.
  Variables widen_bounds(double factor);

  // The variables that a similar problem is likely to move: none, unless they are a small share.
  std::vector<Index> nearly_active() const;

  // Brings the gradient of some variables up to date, in the cheaper precision.
  void unshrink(const std::function<bool(Index)>& is_wanted);

  const Variables& variables() const { return variables_; }
  Index steps() const { return effort_.steps; }
  const std::vector<double>& targets() const { return targets_; }
  double objective() const { return objective_; }
  // The score that the group's free variables share at the optimum.
  double level(int group) const;

 private:
  template <class T>
  void converge(const Source<T>& source, Descent<T>& descent,
                const std::vector<Index>& likely_active = {});
  template <class T>
  bool descend(const Source<T>& source, Descent<T>& descent, const std::vector<Index>& active,
               bool refines = false);
  template <class T, class Predicate>
  bool unshrink_from(const Source<T>& source, Shrunk& group, Predicate is_wanted);
  template <class T>
  bool unshrink_doubtful(const Source<T>& source, const Extremes& extremes);
  std::vector<Index> shrink_settled(const Extremes& extremes);
  void verify_gradient();
  void unscale_resolvable_outliers();
  void forget_gradient();
  void doubt_float32_gradient();
  bool can_use_float32() const;
  double sum_squared_terms() const;
  double objective_from_gradient() const;
  void settle_objective();
  RowBound bound(Index i) const { return kernel_.bounds[variables_.rows[i]]; }

  const TrainingKernel& kernel_;
  DescentPlan plan_;
  Workspace& workspace_;
  Variables variables_;
  std::vector<double> targets_;
  bool uses_float32_;
  std::vector<Shrunk> shrunk_;
  std::vector<double> doubt_;  // a bound on each gradient's error, apart from its group's reach
  // Since the gradient was last forgotten: the sum of |b| magnitude then, and the moves after.
  double start_size_ = 0;
  TermSizes travel_;
  Effort effort_;
  double objective_ = 0;  // follows the moves, so it needs no shrunk gradient
};

}  // namespace gramian::svm
