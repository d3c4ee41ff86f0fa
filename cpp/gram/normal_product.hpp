// K' H K V in one pass over the kernel values: the step of an iterative solver on landmarks.
#pragma once

#include "gram/kernel.hpp"
#include "gram/matrix.hpp"

namespace gramian {

// The Hessian H of a loss in each row's `width` outputs. Both arrays are row-major. Without
// chances, it is diag(weights). With them, it is that of a softmax: diag(weights) (I - 1 chances').
struct Curvature {
  const double* weights;
  const double* chances;
  Index width;

  // Replaces one row's outputs, which are `stride` apart, by H times them.
  void apply(Index row, double* outputs, Index stride) const;
};

// With R = H (K(X, Y) V + offsets), writes K(Y, X) R to `out`, and R's column sums as one more row.
// T is the precision of the kernel values.
template <class T>
void normal_product(const Kernel& kernel, const Matrix& x, const Matrix& y, const double* v,
                    const double* offsets, Curvature curvature, double* out);

}  // namespace gramian
