#include "svm/train.hpp"

#include <numeric>

#include "gram/spatial.hpp"
#include "gram/stored_source.hpp"
#include "runtime/threads.hpp"
#include "svm/formulations.hpp"

namespace gramian::svm {
namespace {

// Some samples, and the row of the coefficients that they use in one problem.
struct Part {
  Range samples;
  Index row = 0;
};

using Pair = std::array<Part, 2>;

Index size_of(const Pair& pair) { return pair[0].samples.size() + pair[1].samples.size(); }

std::vector<Pair> list_pairs(std::span<const Index> starts) {
  const Index classes = std::ssize(starts) - 1;
  const auto samples = [&](Index c) { return Range{starts[c], starts[c + 1]}; };
  if (classes == 1) return {Pair{Part{samples(0)}, Part{}}};
  std::vector<Pair> pairs;
  for (Index a = 0; a < classes; ++a) {
    for (Index b = a + 1; b < classes; ++b) {
      pairs.push_back({Part{samples(a), b - 1}, Part{samples(b), a}});
    }
  }
  return pairs;
}

// Turns one problem's gap into its share of the progress. The gap tends to fall from its peak by a
// constant factor in each second.
class ProblemProgress {
 public:
  ProblemProgress(Progress& whole, double share, double tolerance)
      : whole_(whole), share_(share), tolerance_(tolerance) {}

  void report(double gap) {
    whole_.gap.store(gap, std::memory_order_relaxed);
    peak_ = std::max(peak_, gap);
    // The last tenth is for the check in float64.
    if (gap > tolerance_) advance(0.9 * std::log(peak_ / gap) / std::log(peak_ / tolerance_));
  }

  void finish() { advance(1); }

 private:
  void advance(double done) {
    if (done > done_) whole_.share_done += share_ * (done - done_);
    done_ = std::max(done_, done);
  }

  Progress& whole_;
  double share_, tolerance_, peak_ = 0, done_ = 0;
};

// How many of the largest problems should share all threads, because running one per thread would
// leave threads idle for longer than sharing does.
Index count_shared(const std::vector<Pair>& pairs, const std::vector<Index>& order, int threads) {
  const auto work = [&](Index k) { return std::pow(size_of(pairs[order[k]]), 2); };
  double rest = 0;
  for (Index k = 0; k < std::ssize(order); ++k) rest += work(k);
  Index shared = 0;
  for (; shared < std::ssize(order); rest -= work(shared++)) {
    const double useful_threads =
        std::clamp(size_of(pairs[order[shared]]) / 2000.0, 1.0, 0.75 * threads + 0.25);
    if (rest / threads + work(shared) / useful_threads >= work(shared) * (1 + 1.0 / threads)) break;
  }
  return shared;
}

// Small pairs need most of their values, and the pairs of a class have those within it in common.
bool should_store_kernel(const TrainingKernel& kernel, const Samples& samples,
                         const Settings& settings) {
  const Index classes = std::ssize(samples.class_starts) - 1, count = std::ssize(samples.rows);
  return classes > 2 && 2 * count / classes <= small_problem &&
         kernel.float64->traits().mean_cost() > cost_worth_looking_up &&
         StoredSource::bytes_for(count) <= settings.cache_bytes;
}

}  // namespace

std::vector<Outcome> train(const Kernel& description, const Matrix& data, const Samples& samples,
                           const Settings& settings, double* coefficients, Progress& progress) {
  const Selection rows(data, samples.rows);
  Kernel planned = truncated_where_narrow<float>(description, rows);
  const std::vector<Index> sequence =
      sorted_within_classes(plan_skipping<float>(planned, rows), samples.class_starts);
  TrainingKernel kernel(planned, data, samples.rows);
  if (should_store_kernel(kernel, samples, settings)) {
    kernel.float64 =
        std::make_unique<StoredSource>(std::move(kernel.float64), Selection(data, samples.rows));
    kernel.float32.reset();
  }
  // With few pairs, few rows are packed in float64 more than once.
  if (samples.class_starts.size() > 4 || !kernel.float32) kernel.float64->prepare(data);
  const std::vector<Pair> pairs = list_pairs(samples.class_starts);
  const Index pair_count = std::ssize(pairs), sample_count = std::ssize(samples.rows);
  const Index penalty_count = std::ssize(settings.penalties);
  const Index matrix_size = std::max<Index>(std::ssize(samples.class_starts) - 2, 1) * sample_count;
  std::vector<Outcome> outcomes(penalty_count * pair_count);
  const auto solve = [&](Index p, Workspace& workspace) {
    const Part first = pairs[p][0], second = pairs[p][1];
    const Index split = first.samples.size();
    ProblemProgress own(progress, 1.0 / pair_count, settings.tolerance);
    const DescentPlan plan{
        .tolerance = {},
        .report = [&](double gap) { own.report(gap); },
        .step_limit = settings.step_limit,
        .shrinking = settings.shrinking,
        .nominal_cache_bytes = settings.cache_bytes / std::min<Index>(pair_count, 2)};
    Problem problem{std::vector<Index>(size_of(pairs[p])), split,
                    std::vector<double>(size_of(pairs[p]))};
    std::copy_n(sequence.begin() + first.samples.begin, split, problem.samples.begin());
    std::copy_n(sequence.begin() + second.samples.begin, second.samples.size(),
                problem.samples.begin() + split);
    const auto coefficient = [&](Index c, Index i) -> double& {
      const Index row = i < split ? first.row : second.row;
      return coefficients[c * matrix_size + row * sample_count + problem.samples[i]];
    };
    const bool lacks_class =
        samples.class_starts.size() > 2 && (split == 0 || second.samples.size() == 0);
    for (Index i = 0; i < size_of(pairs[p]) && !lacks_class; ++i) {
      problem.coefficients[i] = coefficient(0, i);
    }
    for (Index c = 0; c < penalty_count; ++c) {
      problem.penalty = settings.penalties[c];
      // A class without samples loses to every class that has some.
      outcomes[c * pair_count + p] =
          lacks_class ? Outcome{.intercept = 1.0 * (split > 0) - (second.samples.size() > 0)}
                      : solve_problem(kernel, samples, settings, plan, workspace, problem);
      for (Index i = 0; i < size_of(pairs[p]); ++i) coefficient(c, i) = problem.coefficients[i];
    }
    own.finish();
  };

  std::vector<Index> order(pair_count);
  std::iota(order.begin(), order.end(), Index{0});
  std::ranges::stable_sort(order, std::greater{}, [&](Index p) { return size_of(pairs[p]); });
  double work = 0;
  for (const Pair& pair : pairs) {
    work += size_of(pair) * (size_of(pair) * kernel.float64->traits().cost / 16 + 2e3);
  }
  const int threads = threads_for(work);
  const Index shared = count_shared(pairs, order, threads);
  const auto solve_range = [&](Range part, int concurrency) {
    std::vector<Workspace> workspaces(std::min<Index>(part.size(), concurrency));
    for (Workspace& workspace : workspaces) {
      workspace.cache.limit = settings.cache_bytes / std::ssize(workspaces);
    }
    parallel_for(part.size(), static_cast<int>(workspaces.size()),
                 [&](Index k, int thread) { solve(order[part.begin + k], workspaces[thread]); });
  };
  with_team(threads, [&] {
    solve_range({0, shared}, 1);
    solve_range({shared, pair_count}, threads);
  });
  return outcomes;
}

}  // namespace gramian::svm
