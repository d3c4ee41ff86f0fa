#include "svm/cholesky.hpp"

#include <cmath>

#include "gram/tile.hpp"
#include "runtime/interrupt.hpp"

namespace gramian::svm {
namespace {

void subtract_multiple(double* to, double factor, const double* from, Range range) {
#pragma omp simd
  for (Index j = range.begin; j < range.end; ++j) to[j] -= factor * from[j];
}

Index stride_for(Index size) { return round_up(size, simd::lanes<double>) + simd::lanes<double>; }

}  // namespace

void Cholesky::reset(Index size) {
  const Index stride = stride_for(size);
  std::fill_n(storage_.reserve(size * stride), size * stride, 0.0);
  rows_.resize(size);
  for (Index i = 0; i < size; ++i) rows_[i] = &storage_[i * stride];
}

bool Cholesky::factor() {
  constexpr Index band_height = 8, width = simd::tile_vectors * simd::lanes<double>;
  const Index n = size(), stride = stride_for(n);
  std::vector<double> columns(band_height * n);
  for (Index first = 0; first < n; first += band_height) {
    checkpoint();
    // All earlier rows are taken from a band at once, with the register tile.
    const Range band{first, std::min(n, first + band_height)};
    simd::transpose(storage_.data() + first, stride, first, band.size(), columns.data(), n);
    for_each_piece({first, n}, width, [&](Range panel) {
      reduce_panel<Product>(columns.data(), n, band.size(), storage_.data() + panel.begin, stride,
                            panel.size(), first, [&](Index r, Index c, simd::Vector<double> sum) {
                              double* entry = rows_[first + r] + panel.begin + c;
                              simd::store(entry, simd::load(entry) - sum);
                            });
    });
    for (Index i = first; i < band.end; ++i) {
      for (Index k = first; k < i; ++k) subtract_multiple(rows_[i], rows_[k][i], rows_[k], {i, n});
      if (!(rows_[i][i] > 0)) return false;
      const double scale = 1 / std::sqrt(rows_[i][i]);
      for (Index j = i; j < n; ++j) rows_[i][j] *= scale;
    }
  }
  return true;
}

void Cholesky::solve(double* values) const {
  const Index n = size();
  for (Index i = 0; i < n; ++i) {
    values[i] /= rows_[i][i];
    subtract_multiple(values, values[i], rows_[i], {i + 1, n});
  }
  for (Index i = n - 1; i >= 0; --i) {
    const double* row = rows_[i];
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index j = i + 1; j < n; ++j) sum += row[j] * values[j];
    values[i] = (values[i] - sum) / row[i];
  }
}

void Cholesky::remove(Index k) {
  const Index n = size();
  // Givens rotations fold row k into the rows below it; then its column is closed up.
  double* spare = rows_[k];
  for (Index i = k + 1; i < n; ++i) {
    double* row = rows_[i];
    const double inverse = 1 / std::sqrt(row[i] * row[i] + spare[i] * spare[i]);
    const double cosine = row[i] * inverse, sine = spare[i] * inverse;
#pragma omp simd
    for (Index j = i; j < n; ++j) {
      const double kept = row[j];
      row[j] = cosine * kept + sine * spare[j];
      spare[j] = cosine * spare[j] - sine * kept;
    }
    rows_[i - 1] = row + 1;
  }
  for (Index i = 0; i < k; ++i) std::copy(rows_[i] + k + 1, rows_[i] + n, rows_[i] + k);
  rows_.pop_back();
}

}  // namespace gramian::svm
