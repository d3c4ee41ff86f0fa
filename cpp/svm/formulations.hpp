// Each SVM as a case of the dual problem in variables.hpp. The scaling of each follows Chang and
// Lin, "LIBSVM: a library for support vector machines", ACM TIST 2(3), 2011, so that coefficients
// agree.
#pragma once

#include <vector>

#include "svm/solver.hpp"
#include "svm/train.hpp"

namespace gramian::svm {

// The samples of one problem: for a pair of classes, those of the first class and then the second.
struct Problem {
  std::vector<Index> samples;
  Index first_class_size;
  std::vector<double> coefficients;    // the start, and then the solution
  double penalty = 1;                  // C
  std::vector<Outlier> outliers = {};  // among the samples; solve_problem sets them
};

Outcome solve_problem(const TrainingKernel& kernel, const Samples& samples,
                      const Settings& settings, DescentPlan plan, Workspace& workspace,
                      Problem& problem);

}  // namespace gramian::svm
