#include "svm/predictor.hpp"

#include <mutex>
#include <optional>

#include "gram/sinks.hpp"
#include "gram/spatial.hpp"
#include "runtime/interrupt.hpp"
#include "runtime/threads.hpp"
#include "svm/decision.hpp"
#include "svm/training_kernel.hpp"

namespace gramian::svm {
namespace {

// The support vectors and their coefficients, ready for products in one precision. Each support
// vector is evaluated once for all the pairs that it takes part in.
template <class T>
class Expansion {
 public:
  Expansion(const Kernel& kernel, const Model& model, const Selection& support)
      : source_(make_source<T>(kernel, support.matrix())),
        model_(model),
        others_(std::max<Index>(model.class_count() - 1, 1)),
        weight_count_(others_),
        weights_(model.coefficients.begin(), model.coefficients.end()) {
    source_->pack(Side::left, support, left_);
  }

  const Source<T>& source() const { return *source_; }
  const Packed<T>& support() const { return left_; }

  // From now on, also sums the sizes of the terms, each times its support vector's factor.
  void track_sizes(const std::function<double(Index)>& factor) {
    for (Index k = 0; k < std::ssize(model_.coefficients); ++k) {
      weights_.push_back(
          static_cast<T>(std::abs(model_.coefficients[k]) * factor(k % left_.size())));
    }
    weight_count_ = 2 * others_;
  }

  // Calls use(rows, decision, their bounds, each pair's sum of sizes if they are tracked) for each
  // vector of rows, with the decision's sums set.
  template <class Use>
  void evaluate(const Selection& rows, bool with_bounds, Use use) const {
    const Index classes = model_.class_count(), sum_count = classes * weight_count_;
    const double work_per_row =
        (source_->traits().cost + weight_count_) * left_.size() + 100.0 * model_.pair_count();
    const int threads = threads_for(work_per_row * std::max<Index>(rows.size(), 4));
    std::vector<std::vector<double>> sums(threads);
    const Index most_rows = 32768 / sum_count;  // keeps the sums in cache
    for_each_packed_part<T>(
        *source_, rows, threads,
        [&](Range part, const Packed<T>& right, int thread) {
          const Index stride = padded<T>(part.size());
          sums[thread].assign(sum_count * stride, 0);
          const auto totals = [&](Index c) {
            return Totals{&sums[thread][c * weight_count_ * stride], stride};
          };
          add_products(right, totals);
          std::vector<RowBound> bounds(with_bounds ? stride : 0);
          if (with_bounds) source_->bounds(right, bounds.data());
          Decision decision(model_);
          std::vector<Decision::Lanes> sizes(weight_count_ > others_ ? model_.pair_count() : 0);
          for_each_piece({0, part.size()}, Decision::width, [&](Range lanes) {
            const auto add_up_pairs = [&](Index first_row, Decision::Lanes* pair) {
              const auto share = [&](Index c, Index row) {
                return simd::load(totals(c).values + (first_row + row) * stride + lanes.begin);
              };
              if (classes == 1) *pair = share(0, 0);
              for (Index a = 0; a < classes; ++a) {
                for (Index b = a + 1; b < classes; ++b) *pair++ = share(a, b - 1) + share(b, a);
              }
            };
            add_up_pairs(0, decision.sums());
            if (!sizes.empty()) add_up_pairs(others_, sizes.data());
            use(Range{part.begin + lanes.begin, part.begin + lanes.end}, decision,
                with_bounds ? &bounds[lanes.begin] : nullptr, sizes);
          });
        },
        most_rows);
  }

 private:
  template <class TotalsOf>
  void add_products(const Packed<T>& right, TotalsOf totals) const {
    const std::vector<Index>& starts = model_.class_starts;
    const Weights<T> weights{weights_.data(), left_.size(), weight_count_};
    for_each_block<T>(
        *source_, left_, right, {0, right.size()}, [&](const T* block, Range rows, Range panel) {
          const Index stride = padded<T>(panel.size());
          for (Index c = std::ranges::upper_bound(starts, rows.begin) - starts.begin() - 1;
               starts[c] < rows.end; ++c) {
            const Range own{std::max(rows.begin, starts[c]), std::min(rows.end, starts[c + 1])};
            multiply_block(block + (own.begin - rows.begin) * stride, stride, own.size(),
                           panel.size(), weights.from(own.begin), totals(c).from(panel.begin));
          }
        });
  }

  std::unique_ptr<Source<T>> source_;
  const Model& model_;
  Index others_, weight_count_;
  std::vector<T> weights_;
  Packed<T> left_;
};

// Finds winners in float32 where a sound bound on its errors shows that float64 would agree.
class Float32Voter {
 public:
  Float32Voter(const Kernel& kernel, const Model& model, const Selection& support)
      : expansion_(kernel, model, support), terms_(model.pair_count()) {
    std::vector<RowBound> bounds(support.size());
    expansion_.source().bounds(expansion_.support(), bounds.data());
    const auto add_class = [&](TermSizes& terms, Index c, Index row) {
      for (Index i = model.class_starts[c]; i < model.class_starts[c + 1]; ++i) {
        terms.add(model.coefficients[row * support.size() + i], bounds[i]);
      }
      // Out of float32's range, nothing is sure.
      if (terms.magnitude > 1e15) terms.magnitude = std::numeric_limits<double>::infinity();
    };
    for (Index a = 0, pair = 0; a < model.class_count(); ++a) {
      for (Index b = a + 1; b < model.class_count(); ++b, ++pair) {
        add_class(terms_[pair], a, b - 1);
        add_class(terms_[pair], b, a);
      }
    }
    double largest = 0;
    for (const RowBound& bound : bounds) {
      largest = std::max(largest, bound.magnitude);
      typical_error_ += relative_error(bound) / support.size();
    }
    is_usable_ = suits_float32(largest);
    // Kernel values are mostly far below their bound, and so then are their errors.
    const bool is_cheap = 24 * (model.class_count() - 1) < expansion_.source().traits().cost;
    if (!is_cheap || !std::isfinite(typical_error_)) return;
    expansion_.track_sizes([&](Index j) { return 1 + bounds[j].error / typical_error_; });
  }

  // Writes each row's winner, or -1.
  void vote(const Selection& rows, double* out) const {
    if (!is_usable_) return std::fill(out, out + rows.size(), -1);
    expansion_.evaluate(
        rows, true,
        [&](Range part, Decision& decision, const RowBound* bounds,
            const std::vector<Decision::Lanes>& sizes) {
          Decision::Lanes magnitude{}, error{}, relative{};
          for (Index lane = 0; lane < part.size(); ++lane) {
            magnitude[lane] = suits_float32(bounds[lane].magnitude)
                                  ? bounds[lane].magnitude
                                  : std::numeric_limits<double>::infinity();
            error[lane] = bounds[lane].error + product_error<float>;
            // With t for the typical error, e_i + e_j <= max(e_i, t) (1 + e_j / t). A tenth more
            // covers the errors in the sizes.
            relative[lane] =
                1.1 * std::max(relative_error(bounds[lane]) + product_error<float>, typical_error_);
          }
          // The constants cover terms that underflow.
          const Decision::Lanes winners = decision.sure_winners([&](Index pair) {
            const TermSizes& terms = terms_[pair];
            const auto worst = magnitude * (error * terms.magnitude + (terms.error + 1e-25));
            if (sizes.empty()) return worst;
            return simd::min(relative * (sizes[pair] + 1e-20 * (1 + terms.magnitude)), worst);
          });
          for (Index lane = 0; lane < part.size(); ++lane) out[part.begin + lane] = winners[lane];
        });
  }

 private:
  static double relative_error(RowBound bound) {
    return bound.is_relative && bound.error < 0.01 ? bound.error : HUGE_VAL;
  }

  Expansion<float> expansion_;
  std::vector<TermSizes> terms_;
  double typical_error_ = product_error<float>;  // of a row, with that of the product
  bool is_usable_;
};

class KernelPredictor final : public Predictor {
 public:
  KernelPredictor(const Kernel& kernel, const Model& model, const Selection& support)
      : kernel_(truncated_where_narrow<float>(kernel, support)), model_(model), support_(support) {
    const std::vector<Index> order = plan_skipping<float>(kernel_, support);
    if (order.empty()) return;
    const std::vector<Index> sequence = sorted_within_classes(order, model.class_starts);
    for (Index k = 0, count = support.size(); k < std::ssize(model.coefficients); ++k) {
      model_.coefficients[k] = model.coefficients[k - k % count + sequence[k % count]];
    }
    ordered_support_ = rows_at(support, sequence);
    support_ = Selection(support.matrix(), ordered_support_);
  }

  void predict(const Matrix& x, Output output, double* out) const override {
    if (kernel_.density == 1) return predict_in_order(Selection(x), output, out);
    const std::vector<Index> order = spatial_order(Selection(x));
    predict_scattered(order, output, out,
                      [&](double* to) { predict_in_order(Selection(x, order), output, to); });
  }

 private:
  void predict_in_order(const Selection& rows, Output output, double* out) const {
    // A few rows leave most lanes empty in either precision, and reading a matrix is not
    // arithmetic.
    const bool votes = output == Output::winner || output == Output::first_winner;
    const Index count = rows.size();
    if (!votes || count < 32 || kernel_.name == "precomputed") {
      return predict_exactly(rows, output, out);
    }
    // Where float32 settles too few of the first rows, it is not tried on the others.
    const Index trial = count < 768 ? count : 192;
    const Float32Voter& voter = built(voter_);
    voter.vote(rows.slice({0, trial}), out);
    if (5 * std::count(out, out + trial, -1) < 2 * trial) {
      voter.vote(rows.slice({trial, count}), out + trial);
    } else {
      std::fill(out + trial, out + count, -1);
    }
    std::vector<Index> unsure;
    for (Index i = 0; i < count; ++i) {
      if (out[i] < 0) unsure.push_back(i);
    }
    if (unsure.empty()) return;
    predict_scattered(unsure, output, out, [&](double* to) {
      predict_exactly(Selection(rows.matrix(), rows_at(rows, unsure)), output, to);
    });
  }

  // Lets `predict` write consecutive outputs, and moves them to these places of `out`.
  template <class Predict>
  void predict_scattered(const std::vector<Index>& places, Output output, double* out,
                         Predict predict) const {
    const Index width = model_.width(output);
    std::vector<double> results(places.size() * width);
    predict(results.data());
    for (Index k = 0; k < std::ssize(places); ++k) {
      std::copy_n(&results[k * width], width, out + places[k] * width);
    }
  }

  template <class Part>
  const Part& built(std::optional<Part>& part) const {
    const std::lock_guard lock(mutex_);
    return part ? *part : part.emplace(kernel_, model_, support_);
  }

  void predict_exactly(const Selection& rows, Output output, double* out) const {
    built(exact_).evaluate(rows, false, [&](Range part, Decision& decision, auto&&...) {
      decision.write(output, part.size(), out + part.begin * model_.width(output));
    });
  }

  Kernel kernel_;
  Model model_;  // in the order of support_
  std::vector<Index> ordered_support_;
  Selection support_;
  mutable std::mutex mutex_;
  mutable std::optional<Expansion<double>> exact_;
  mutable std::optional<Float32Voter> voter_;
};

class LinearPredictor final : public Predictor {
 public:
  LinearPredictor(const Model& model, const double* normals) : model_(model), normals_(normals) {}

  void predict(const Matrix& x, Output output, double* out) const override {
    const Index pairs = model_.pair_count();
    const int threads = threads_for((pairs + 4) * (4.0 * x.stored_count() + 100.0 * x.rows));
    parallel_pieces(x.rows, Decision::width, 1024, threads, [&](Range part, int) {
      Decision decision(model_);
      for_each_piece(part, Decision::width, [&](Range rows) {
        if (pairs > 1000) checkpoint();
        for (Index pair = 0; pair < pairs; ++pair) {
          const double* normal = normals_ + pair * x.columns;
          for (Index i = rows.begin; i < rows.end; ++i) {
            decision.sums()[pair][i - rows.begin] =
                x.visit_row(i, [=](const auto& row) { return dot(row, normal); });
          }
        }
        decision.write(output, rows.size(), out + rows.begin * model_.width(output));
      });
    });
  }

 private:
  const Model& model_;
  const double* normals_;
};

}  // namespace

std::unique_ptr<Predictor> make_predictor(const Kernel& kernel, const Model& model,
                                          const Selection& support) {
  return std::make_unique<KernelPredictor>(kernel, model, support);
}

std::unique_ptr<Predictor> make_linear_predictor(const Model& model, const double* normals) {
  return std::make_unique<LinearPredictor>(model, normals);
}

}  // namespace gramian::svm
