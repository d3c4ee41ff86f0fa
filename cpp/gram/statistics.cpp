#include "gram/statistics.hpp"

#include <numeric>
#include <vector>

#include "runtime/threads.hpp"

namespace gramian {
namespace {

constexpr double work_per_entry = 16;  // these passes wait for memory

template <class Row, class Term>
double sum_over(const Row& row, Term term) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index k = 0; k < row.size; ++k) sum += term(row.value(k));
  return sum;
}

// The sum of term(entry) over the matrix, implicit zeros included, in a fixed order.
template <class Term>
double weighted_sum(const Matrix& matrix, const double* weights, Term term) {
  const Range all{0, matrix.rows};
  const Index step = 256;
  std::vector<double> sums(all.piece_count(step));
  const int threads = threads_for(work_per_entry * matrix.stored_count());
  parallel_for(std::ssize(sums), threads, [&](Index piece, int) {
    const Range rows = all.piece(piece, step);
    double sum = 0;
    for (Index i = rows.begin; i < rows.end; ++i) {
      const double weight = weights ? weights[i] : 1;
      if (weight == 0) continue;
      sum += weight * matrix.visit_row(i, [&](const auto& row) {
        return sum_over(row, term) + (row.dense ? 0 : (matrix.columns - row.size) * term(0.0));
      });
    }
    sums[piece] = sum;
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace

bool all_finite(const Matrix& matrix) {
  // Zero times a finite number is zero; times infinity or NaN it is NaN.
  return weighted_sum(matrix, nullptr, [](double x) { return 0 * x; }) == 0;
}

double entry_variance(const Matrix& matrix, const double* weights) {
  const double rows = weights ? std::accumulate(weights, weights + matrix.rows, 0.0) : matrix.rows;
  const double count = rows * matrix.columns;
  const double mean = weighted_sum(matrix, weights, [](double x) { return x; }) / count;
  return weighted_sum(matrix, weights, [=](double x) { return (x - mean) * (x - mean); }) / count;
}

}  // namespace gramian
