// Newton steps on the free variables of a working set.
//
// SMO crawls when the kernel is ill-conditioned on them: at large C, with a kernel of low rank, or
// with unscaled features. A Newton step goes straight to their optimum, or to the first bound on
// the way; that variable then leaves, and the others go on, as in an active-set method (Nocedal and
// Wright, "Numerical Optimization", chapter 16).
#pragma once

#include "svm/cholesky.hpp"
#include "svm/kernel_block.hpp"
#include "svm/variables.hpp"

namespace gramian::svm {

// An estimate of the clock cycles for the first step on this many free variables.
inline double newton_cost(double free) { return free * free * (free / 60 + 6); }

// Improves the values of `variables`, whose kernel matrix is `block`, for about `budget` cycles.
// It reads their gradient but does not update it.
template <class T>
void take_newton_steps(Variables& variables, const KernelBlock<T>& block, double budget,
                       Cholesky& factor);

}  // namespace gramian::svm
