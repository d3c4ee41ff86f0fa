// The kernel on the training data in both precisions, with bounds on its values and errors.
#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "gram/source.hpp"

namespace gramian::svm {

// Sums over terms amount_j * K(i, j) that bound the terms' size and error for any row i.
struct TermSizes {
  double magnitude = 0;
  double error = 0;

  void add(double amount, RowBound row) {
    magnitude += std::abs(amount) * row.magnitude;
    error += std::abs(amount) * row.magnitude * row.error;
  }

  // The most that the kernel's errors, and a relative error of `extra` in each term, add up to.
  double worst_error(RowBound row, double extra = 0) const {
    return row.magnitude * ((row.error + extra) * magnitude + error);
  }
};

// Whether kernel values of this size leave float32 room for products with coefficients.
inline bool suits_float32(double magnitude) { return magnitude > 1e-6 && magnitude < 1e6; }

// A row can be an outlier if its magnitude is this many times the median.
inline constexpr double min_outlier_ratio = 1e3;

// Returns the median of the positive magnitudes of some rows, or infinity if there are none.
double compute_median_magnitude(std::span<const RowBound> bounds, std::span<const Index> rows);

// Up to this many variables are solved as one working set, in float64 alone.
inline constexpr Index small_problem = 384;

class TrainingKernel {
 public:
  // For training on these rows. Throws std::invalid_argument if the kernel overflows float64.
  TrainingKernel(const Kernel& kernel, const Matrix& data, std::span<const Index> rows);

  const Matrix& data;
  std::unique_ptr<Source<double>> float64;
  std::unique_ptr<Source<float>> float32;  // null if float32 cannot hold the kernel's range
  std::vector<RowBound> bounds;            // for each row of the data, with the errors of `float32`
  // A typical squared distance between rows in the kernel's feature space, capped at 1. Tolerances
  // that have no other unit shrink with it.
  double spread;
};

}  // namespace gramian::svm
