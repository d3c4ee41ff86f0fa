// Fits the sigmoid that turns a pair's decision values into probabilities (Platt, 1999), on
// cross-validated values.
#pragma once

#include "svm/formulations.hpp"

namespace gramian::svm {

// Sets the outcome's slope and offset. `solved` holds the pair's solution, divided by `scale`.
void calibrate(const TrainingKernel& kernel, const Samples& samples, const Problem& problem,
               DescentPlan plan, Workspace& workspace, const Solver& solved, double scale,
               Outcome& outcome);

}  // namespace gramian::svm
