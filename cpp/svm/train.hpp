// Trains an SVM of any of the five kinds, as the bindings call it.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "gram/kernel.hpp"
#include "gram/matrix.hpp"

namespace gramian::svm {

enum class Formulation { c_svc, nu_svc, epsilon_svr, nu_svr, one_class };

struct Settings {
  Formulation formulation;
  // The values of C, or one 1. Each pair is solved for all in turn, each starting from the last.
  std::vector<double> penalties;
  double nu;
  double epsilon;
  double tolerance;
  Index step_limit;
  Index cache_bytes;
  bool shrinking;
};

// The spans other than class_starts have one entry for each sample.
struct Samples {
  std::span<const Index> rows;          // of the data, sorted by class
  std::span<const Index> class_starts;  // and the end; {0, count} if there are no classes
  std::span<const double> bounds;       // on the size of each coefficient at C = 1, above zero
  std::span<const double> targets;      // for regression
  // For probabilities: the cross-validation fold of each sample, and its weight in the sigmoid.
  std::span<const Index> folds;
  std::span<const double> weights;
};

// The result for one pair of classes, or for the whole of another model. As in LIBSVM, a positive
// decision value f favours the pair's first class, with probability 1 / (1 + exp(slope f +
// offset)).
struct Outcome {
  double intercept = 0;
  double gap = 0;
  double tolerance = 0;  // that the gap had to meet; negative if no solution was found
  double objective = 0;
  double steps = 0;
  double penalty = 0;  // the C of the solution, which is lower than asked if float64 fails there
  double slope = 0;
  double offset = 0;
  double scaled_gap = 0;  // the gap with the outliers' violations scaled and their bounds capped
};

// Safe to read from another thread during training.
struct Progress {
  std::atomic<double> share_done{0};  // an estimate, which only rises
  std::atomic<double> gap{0};
};

// `coefficients` has a matrix for each penalty, with a column for each sample and, as in LIBSVM, a
// row for each of the other classes in order (one row if there are no classes). On entry the first
// holds the start, which need not be feasible. The outcomes run through the penalties and, for
// each, the pairs (0, 1), (0, 2), ..., (1, 2), ...
std::vector<Outcome> train(const Kernel& kernel, const Matrix& data, const Samples& samples,
                           const Settings& settings, double* coefficients, Progress& progress);

}  // namespace gramian::svm
