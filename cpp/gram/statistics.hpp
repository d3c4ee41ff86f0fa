// Passes over a whole matrix that NumPy would make with large temporaries.
#pragma once

#include "gram/matrix.hpp"

namespace gramian {

bool all_finite(const Matrix& matrix);

// The variance of all entries taken together, with row i counted weights[i] times (once if null).
double entry_variance(const Matrix& matrix, const double* weights);

}  // namespace gramian
