#include "svm/decision.hpp"

#include <numbers>

#include "runtime/interrupt.hpp"
#include "simd/math.hpp"

namespace gramian::svm {

Decision::Decision(const Model& model) : model_(model), sums_(model.pair_count()) {}

std::pair<Decision::Lanes, Decision::Lanes> Decision::first_largest(
    const std::vector<Lanes>& scores) {
  Lanes largest = scores[0], position{};
  for (Index c = 1; c < std::ssize(scores); ++c) {
    position = scores[c] > largest ? simd::broadcast(static_cast<double>(c)) : position;
    largest = simd::max(scores[c], largest);
  }
  // A score that is not finite makes the position NaN, for the caller to report.
  for (const Lanes score : scores) position += 0 * score;
  return {largest, position};
}

void Decision::count_votes(bool with_confidence) {
  std::vector<Lanes>& confidence = scratch_;
  scores_.assign(model_.class_count(), Lanes{});
  confidence.assign(model_.class_count(), Lanes{});
  // A value of exactly zero goes to the first class in scikit-learn, and to the second in LIBSVM.
  for_each_pair([&](Index, Index a, Index b, Lanes value) {
    const Lanes vote = with_confidence ? one_if(value >= 0) : one_if(value > 0);
    scores_[a] += vote;
    scores_[b] += 1 - vote;
    confidence[a] += value;
    confidence[b] -= value;
  });
  for (Index c = 0; c < model_.class_count(); ++c) {
    scores_[c] +=
        (with_confidence ? 1.0 : 0.0) * confidence[c] / (3 * (simd::abs(confidence[c]) + 1));
  }
}

// The second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by
// pairwise coupling", JMLR 5, 2004: p minimises p'Qp, the sum of (r_ba p_a - r_ab p_b)^2, with a
// sum of one. So p is proportional to the solution of (Q + 11') p = 1, which is positive definite.
void Decision::couple_probabilities() {
  constexpr double least_probability = 1e-7;
  const Index n = model_.class_count();
  const auto has_samples = [&](Index c) {
    return model_.class_starts[c + 1] > model_.class_starts[c];
  };
  std::vector<Lanes>& p = scores_;
  p.resize(n);
  scratch_.resize(n * (n + 1) / 2);
  const auto row = [&](Index i) { return &scratch_[i * (i + 1) / 2]; };
  for (Index c = 0; c < n; ++c) {
    row(c)[c] = simd::broadcast(1.0);
    p[c] = simd::broadcast(has_samples(c) ? 1.0 : 0.0);
  }
  for_each_pair([&](Index pair, Index a, Index b, Lanes value) {
    row(b)[a] = Lanes{};
    if (!has_samples(a) || !has_samples(b)) return;
    const Lanes z = model_.slopes[pair] * value + model_.offsets[pair];
    const Lanes tail = simd::exp2(simd::abs(z) * -std::numbers::log2e) + 0 * z;
    const Lanes smaller = simd::max(simd::broadcast(least_probability), tail / (1 + tail));
    const Lanes first = z > 0 ? smaller : 1 - smaller, second = z > 0 ? 1 - smaller : smaller;
    row(a)[a] += second * second;
    row(b)[b] += first * first;
    row(b)[a] = 1 - first * second;
  });
  // Cholesky, with the reciprocals of the diagonal in its place, and then the two substitutions.
  const auto less_dot = [](Lanes start, const Lanes* x, const Lanes* y, Index count) {
    Lanes even{}, odd{};
    for (Index k = 0; k + 1 < count; k += 2) {
      even += x[k] * y[k];
      odd += x[k + 1] * y[k + 1];
    }
    if (count % 2) even += x[count - 1] * y[count - 1];
    return start - (even + odd);
  };
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < i; ++j) row(i)[j] = less_dot(row(i)[j], row(i), row(j), j) * row(j)[j];
    row(i)[i] = 1 / simd::sqrt(less_dot(row(i)[i], row(i), row(i), i));
    p[i] = less_dot(p[i], row(i), p.data(), i) * row(i)[i];
    if (i % 64 == 63) checkpoint();
  }
  Lanes total{};
  for (Index i = n - 1; i >= 0; --i) {
    p[i] *= row(i)[i];
    for (Index j = 0; j < i; ++j) p[j] -= row(i)[j] * p[i];
    p[i] = simd::max(Lanes{}, p[i]);
    total += p[i];
  }
  for (Lanes& probability : p) probability /= total;
}

void Decision::write(Output output, Index count, double* out) {
  if (output == Output::pairwise) {
    scores_.resize(sums_.size());
    for (Index pair = 0; pair < model_.pair_count(); ++pair) {
      scores_[pair] = sums_[pair] + model_.intercepts[pair];
    }
  } else if (output == Output::probabilities) {
    couple_probabilities();
  } else {
    count_votes(output != Output::first_winner);
    if (output != Output::one_vs_rest) scores_.assign(1, first_largest(scores_).second);
  }
  const Index columns = std::ssize(scores_);
  simd::transpose(reinterpret_cast<const double*>(scores_.data()), width, columns, count, out,
                  columns);
}

}  // namespace gramian::svm
