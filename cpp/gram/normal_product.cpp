#include "gram/normal_product.hpp"

#include <vector>

#include "gram/sinks.hpp"
#include "runtime/interrupt.hpp"
#include "runtime/threads.hpp"

namespace gramian {
namespace {

constexpr Index block_width = 384;
// Stretches of rows have totals of their own, so that sums do not depend on the threads. There are
// as many as this, unless their totals would take more than so many values.
constexpr Index most_stretches = 64, most_totals = 1 << 22;

}  // namespace

void Curvature::apply(Index row, double* outputs, Index stride) const {
  double likeliest = 0, mean = 0;
  if (chances) {
    // Relative to the likeliest class, no digits cancel where its chance is near 1.
    const double* p = chances + row * width;
    likeliest = outputs[(std::max_element(p, p + width) - p) * stride];
    for (Index c = 0; c < width; ++c) mean += p[c] * (outputs[c * stride] - likeliest);
  }
  for (Index c = 0; c < width; ++c) {
    outputs[c * stride] = weights[row * width + c] * ((outputs[c * stride] - likeliest) - mean);
  }
}

template <class T>
void normal_product(const Kernel& kernel, const Matrix& x, const Matrix& y, const double* v,
                    const double* offsets, Curvature curvature, double* out) {
  const auto source = make_source<T>(kernel, y);
  Packed<T> right;
  source->pack(Side::right, Selection(y), right);
  const Range rows{0, x.rows}, columns{0, y.rows};
  const Index width = curvature.width, stride = padded<T>(y.rows) + simd::lanes<T>;
  std::vector<T> weights(width * stride);
  for (Index j = 0; j < y.rows; ++j) {
    for (Index c = 0; c < width; ++c) weights[c * stride + j] = static_cast<T>(v[j * width + c]);
  }

  // A strip of rows against all of Y stays in the cache between its two products.
  const Index height = source->traits().block_rows() / 2;
  const Index stretches = std::clamp<Index>(most_totals / (width * stride), 4, most_stretches);
  const Index length = round_up(ceil_div(x.rows, stretches), height);
  // The last total of each output is the column sum.
  std::vector<std::vector<double>> totals(rows.piece_count(length));
  const int threads = threads_for((source->traits().cost + 2 * width) * x.rows * y.rows);
  std::vector<Buffer<T>> strips(threads);
  parallel_for(std::ssize(totals), threads, [&](Index stretch, int thread) {
    std::vector<double> own(width * stride), outputs(width * height);
    std::vector<T> residuals(width * height);
    T* strip = strips[thread].reserve(height * stride);
    Packed<T> left;
    for_each_piece(rows.piece(stretch, length), height, [&](Range part) {
      checkpoint();
      source->pack(Side::left, Selection(x).slice(part), left);
      for (Index c = 0; c < width; ++c) std::fill_n(&outputs[c * height], height, offsets[c]);
      for_each_piece(columns, block_width, [&](Range some) {
        T* block = strip + some.begin * height;
        source->fill(left, {0, part.size()}, right, some, block);
        multiply_block_rows<T>(block, padded<T>(some.size()), part.size(), some.size(),
                               {&weights[some.begin], stride, width}, {outputs.data(), height});
      });
      for (Index i = 0; i < part.size(); ++i) {
        curvature.apply(part.begin + i, &outputs[i], height);
        for (Index c = 0; c < width; ++c) {
          own[(c + 1) * stride - 1] += outputs[c * height + i];
          residuals[c * height + i] = static_cast<T>(outputs[c * height + i]);
        }
      }
      for_each_piece(columns, block_width, [&](Range some) {
        multiply_block<T>(strip + some.begin * height, padded<T>(some.size()), part.size(),
                          some.size(), {residuals.data(), height, width},
                          {&own[some.begin], stride});
      });
    });
    totals[stretch] = std::move(own);
  });

  std::vector<double> sum(width * stride);
  for (const std::vector<double>& own : totals) {
    for (Index k = 0; k < width * stride; ++k) sum[k] += own[k];
  }
  for (Index j = 0; j <= y.rows; ++j) {
    const Index place = j < y.rows ? j : stride - 1;
    for (Index c = 0; c < width; ++c) out[j * width + c] = sum[c * stride + place];
  }
}

template void normal_product<float>(const Kernel&, const Matrix&, const Matrix&, const double*,
                                    const double*, Curvature, double*);
template void normal_product<double>(const Kernel&, const Matrix&, const Matrix&, const double*,
                                     const double*, Curvature, double*);

}  // namespace gramian
