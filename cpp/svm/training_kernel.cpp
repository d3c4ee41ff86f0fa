#include "svm/training_kernel.hpp"

#include <stdexcept>

#include "gram/integer_source.hpp"
#include "gram/sinks.hpp"

namespace gramian::svm {
namespace {

// NaN if any magnitude is.
double largest_magnitude(const std::vector<RowBound>& bounds) {
  double largest = 0;
  for (const RowBound& bound : bounds) {
    if (std::isnan(bound.magnitude)) return bound.magnitude;
    largest = std::max(largest, bound.magnitude);
  }
  return largest;
}

double measure_spread(const Source<double>& source, const Selection& rows) {
  constexpr Index most = 8;
  const Index count = std::min(most, rows.size());
  std::vector<Index> sample(count);
  for (Index i = 0; i < count; ++i) sample[i] = rows[i * rows.size() / count];
  Packed<double> right;
  source.pack(Side::right, Selection(rows.matrix(), sample), right);
  double values[most][most], largest = 0;
  store_symmetric(source, right, &values[0][0], most);
  for (Index i = 0; i < count; ++i) {
    largest = std::max(largest, 1e-8 * std::abs(values[i][i]));  // stays above rounding errors
    for (Index j = 0; j < i; ++j) {
      largest = std::max(largest, std::abs(values[i][i] + values[j][j] - 2 * values[i][j]));
    }
  }
  return largest > 0 ? std::min(largest, 1.0) : 1;
}

// A precomputed kernel has one bound for all rows, which one outlier would decide. If the diagonal
// shows outliers, each row gets its bound from there.
void bound_outliers_by_diagonal(const Source<double>& source, const Matrix& data,
                                std::span<const Index> row_indices, std::vector<RowBound>& bounds) {
  const Selection rows(data, row_indices);
  Packed<double> packed;
  source.pack(Side::right, rows, packed);
  std::vector<double> diagonal(rows.size());
  source.diagonal(packed, diagonal.data());
  std::vector<RowBound> by_row = bounds;
  for (Index i = 0; i < rows.size(); ++i)
    by_row[rows[i]].magnitude = std::sqrt(std::abs(diagonal[i]));
  const double largest = largest_magnitude(by_row);
  const double median = compute_median_magnitude(by_row, row_indices);
  if (largest > min_outlier_ratio * median) bounds = std::move(by_row);
}

}  // namespace

double compute_median_magnitude(std::span<const RowBound> bounds, std::span<const Index> rows) {
  std::vector<double> magnitudes;
  for (const Index row : rows) {
    if (bounds[row].magnitude > 0) magnitudes.push_back(bounds[row].magnitude);
  }
  if (magnitudes.empty()) return HUGE_VAL;
  const auto middle = magnitudes.begin() + magnitudes.size() / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

TrainingKernel::TrainingKernel(const Kernel& kernel, const Matrix& data,
                               std::span<const Index> rows)
    : data(data) {
  // The linear kernel's gradient does not go through its source.
  const bool tries_integers = std::ssize(rows) > small_problem && !kernel.is_dot_product();
  const Kernel fastest = tries_integers ? with_integer_rows(kernel, data) : kernel;
  float64 = make_source<double>(fastest, data);
  // Reading a matrix is no faster in float32.
  if (kernel.name != "precomputed") float32 = make_source<float>(fastest, data);
  if (float32 && std::ssize(rows) > small_problem) float32->prepare(data);
  spread = measure_spread(*float64, Selection(data, rows));
  if (float32) bounds = row_bounds(*float32, Selection(data, rows));
  if (float32 && suits_float32(largest_magnitude(bounds))) return;
  float32.reset();
  bounds = row_bounds(*float64, Selection(data, rows));
  if (kernel.name == "precomputed") bound_outliers_by_diagonal(*float64, data, rows, bounds);
  if (!(largest_magnitude(bounds) < 1e145)) {
    throw std::invalid_argument(
        "The kernel's values on X overflow float64. Scale the features, or use a smaller gamma or "
        "degree.");
  }
}

}  // namespace gramian::svm
