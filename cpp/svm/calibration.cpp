#include "svm/calibration.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "simd/math.hpp"

namespace gramian::svm {
namespace {

// The folds feed a fit of two numbers, so their tolerance is looser than the model's by this
// factor, up to a quarter of the margin. Tighter folds gave no better log loss on held-out data.
constexpr double fold_slack = 250, loosest_fold_tolerance = 0.25;

// The slope when cross-validation finds no skill: it keeps the order of the decision values.
constexpr double flattest_slope = 1e-3;

// Decision values count as constant if their range is under both of these: an absolute one, and a
// fraction of the sum of |alpha|, to which their float32 roundoff is proportional.
constexpr double max_constant_range = 1e-3, relative_roundoff = 1e-6;

// A class with fewer samples is too small to cross-validate: some folds hold none of it.
constexpr Index few_samples = 5;

// The probability of the first class is 1 / (1 + exp(-(slope * value + offset))).
struct Sigmoid {
  double slope, offset;
};

// Weighted logistic regression on one input, by Newton's method with backtracking. The targets are
// smoothed as in Lin, Lin and Weng, "A note on Platt's probabilistic outputs for support vector
// machines", Machine Learning 68, 2007, as if each class had `doubt` more rows with either label.
class SigmoidFit {
 public:
  SigmoidFit(std::vector<double> weights, Index first_class_size, double doubt)
      : weights_(std::move(weights)), split_(first_class_size) {
    // A weight counts copies of a row, but weights that sum to little still stand for whole rows.
    const Index count = std::ssize(weights_);
    const double first = std::accumulate(weights_.begin(), weights_.begin() + split_, 0.0);
    const double second = std::accumulate(weights_.begin() + split_, weights_.end(), 0.0);
    total_ = first + second;
    const double unit = std::max(1.0, count / total_) / doubt;
    targets_ = {(unit * first + 1) / (unit * first + 2), 1 / (unit * second + 2)};
    const double share = (first * targets_[0] + second * targets_[1]) / total_;
    prior_ = {0, std::log(share / (1 - share))};
    weights_.resize(padded<double>(count));
  }

  Sigmoid flattest() const { return {flattest_slope, prior_.offset}; }

  Sigmoid operator()(std::vector<double> values) const {
    values.resize(weights_.size());
    Sigmoid best = prior_;
    Model model = evaluate(values, best);
    for (int iteration = 0; iteration < 100; ++iteration) {
      const auto [loss, ds, db, hss, hsb, hbb] = model;
      const double determinant = hss * hbb - hsb * hsb;
      const Sigmoid step{(hsb * db - hbb * ds) / determinant, (hsb * ds - hss * db) / determinant};
      const double descent = ds * step.slope + db * step.offset;
      if (!(descent < -1e-10 * total_)) break;
      for (double length = 1;; length /= 2) {
        if (length < 1e-10) return best;
        const Sigmoid trial{best.slope + length * step.slope, best.offset + length * step.offset};
        model = evaluate(values, trial);
        if (model.loss > loss + 1e-4 * length * descent) continue;
        best = trial;
        break;
      }
    }
    return best;
  }

 private:
  // The loss with its first and second derivatives by slope (s) and offset (b).
  struct Model {
    double loss, ds, db, hss, hsb, hbb;
  };

  Model evaluate(const std::vector<double>& values, Sigmoid sigmoid) const {
    using Lanes = simd::Vector<double>;
    Lanes loss{}, ds{}, db{}, hss{}, hsb{}, hbb{};
    for (Index i = 0; i < std::ssize(values); i += simd::lanes<double>) {
      const Lanes value = simd::load(&values[i]), weight = simd::load(&weights_[i]);
      const auto is_first = simd::lane_numbers<double>() < static_cast<double>(split_ - i);
      const Lanes target = is_first ? simd::broadcast(targets_[0]) : simd::broadcast(targets_[1]);
      const Lanes z = sigmoid.slope * value + sigmoid.offset;
      const Lanes tail = simd::exp2(simd::abs(z) * -std::numbers::log2e), larger = 1 / (1 + tail);
      const Lanes residual = weight * ((z > 0 ? larger : tail * larger) - target);
      const Lanes curvature = weight * tail * larger * larger;
      loss += weight * (simd::max(z, Lanes{}) - target * z + simd::log1p(tail));
      ds += residual * value;
      db += residual;
      hss += curvature * value * value;
      hsb += curvature * value;
      hbb += curvature;
    }
    const auto sum = [](Lanes x) { return simd::horizontal_sum(x); };
    const double ridge = 1e-12 * total_;
    return {sum(loss), sum(ds), sum(db), sum(hss) + ridge, sum(hsb), sum(hbb) + ridge};
  }

  std::vector<double> weights_;
  Index split_;
  double total_;
  std::array<double, 2> targets_;
  Sigmoid prior_;
};

}  // namespace

void calibrate(const TrainingKernel& kernel, const Samples& samples, const Problem& problem,
               DescentPlan plan, Workspace& workspace, const Solver& solved, double scale,
               Outcome& outcome) {
  // The gradient of shrunk variables is off by less than their distance from the margin, which is
  // good enough here. Scaled, a nu-SVC's solution is that of a C-SVC, whose folds are always
  // feasible.
  const std::vector<Index> likely_active = solved.nearly_active();
  Variables full = solved.variables();
  const Index count = full.size(), split = problem.first_class_size;
  full.split = count;
  std::vector<double> labels(count), weights(count), fitted(count);
  Index fold_count = 0;
  double alpha_sum = 0;
  for (Index i = 0; i < count; ++i) {
    labels[i] = i < split ? 1 : -1;
    weights[i] = samples.weights[problem.samples[i]];
    fold_count = std::max(fold_count, samples.folds[problem.samples[i]] + 1);
    const double kernel_sum = scale * (solved.targets()[i] - full.gradient[i]);
    fitted[i] = kernel_sum + outcome.intercept;
    full.gradient[i] = labels[i] - kernel_sum;
    full.lower[i] *= scale;
    full.upper[i] *= scale;
    full.set_value(i, scale * full.value(i));
    alpha_sum += std::abs(full.value(i));
  }

  // Each fold starts from the full solution, less the samples that it holds out.
  const Index smaller_class = std::min(split, count - split);
  std::vector<double> held_out = fitted;
  const auto [lowest, highest] = std::ranges::minmax(fitted);
  const double margin = std::min(1.0, (highest - lowest) / 4);  // small at a small C
  const double slack = std::min(fold_slack * std::abs(outcome.tolerance), loosest_fold_tolerance);
  const double tolerance = std::max(outcome.tolerance, slack * margin);
  plan.tolerance = [=](const Extremes&, Index) { return tolerance; };
  // No C-SVC has the solution of a nu-SVC with a negative margin, so its fitted values must serve.
  const bool has_folds = smaller_class > 1 && scale > 0;
  for (Index fold = 0; fold < fold_count && has_folds; ++fold) {
    const auto is_held_out = [&](Index i) { return samples.folds[problem.samples[i]] == fold; };
    Variables rest = full;
    for (Index i = 0; i < count; ++i) {
      if (!is_held_out(i)) continue;
      rest.lower[i] = rest.upper[i] = 0;
      rest.set_value(i, 0);
    }
    rest.restore_sum(0, 0);
    Solver solver(kernel, plan, workspace, std::move(rest), labels);
    solver.solve_in_one_precision(full.values(), likely_active);
    const double intercept = solver.level(0);
    solver.unshrink(is_held_out);
    for (Index i = 0; i < count; ++i) {
      if (is_held_out(i)) held_out[i] = labels[i] - solver.variables().gradient[i] + intercept;
    }
  }

  // A whole row of doubt in each of its pairs would keep a tiny class from ever being the most
  // probable one, so its pairs share that row.
  const Index pairs_of_a_class = std::ssize(samples.class_starts) - 2;
  const bool is_tiny = smaller_class < few_samples;
  const SigmoidFit fit(std::move(weights), split, is_tiny ? 1.0 / pairs_of_a_class : 1);
  Sigmoid sigmoid = fit(held_out);
  if (!(sigmoid.slope > flattest_slope) && is_tiny) sigmoid = fit(fitted);
  // On equal rows the values differ only by roundoff, which a steep sigmoid would fit.
  const bool is_constant =
      highest - lowest < std::min(max_constant_range, relative_roundoff * alpha_sum);
  if (!(sigmoid.slope > flattest_slope) || is_constant) sigmoid = fit.flattest();
  outcome.slope = -sigmoid.slope;
  outcome.offset = -sigmoid.offset;
}

}  // namespace gramian::svm
