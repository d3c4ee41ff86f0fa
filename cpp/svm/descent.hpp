// Rounds of SMO on working sets, over active variables that shrink as they settle at their bounds.
#pragma once

#include <functional>
#include <vector>

#include "svm/gradient.hpp"
#include "svm/smo.hpp"
#include "svm/training_kernel.hpp"
#include "svm/working_set.hpp"

namespace gramian::svm {

// Variables that have left the active ones, so that their gradient is no longer updated.
struct Shrunk {
  std::vector<Index> members;
  std::vector<double> values_then;  // of all variables, when the members' gradient was last right
  // Since then, the gradient of member i has changed by at most reach * magnitude_i.
  double reach = 0;
};

struct DescentPlan {
  std::function<double(const Extremes&, Index steps)> tolerance;
  std::function<void(double gap)> report;
  Index step_limit;
  bool shrinking;
  // What shrinking assumes of the cache. The true size depends on the thread count; results must
  // not.
  Index nominal_cache_bytes;
  // Whether a float32 descent starts from a float64 gradient, so that only its own moves add noise.
  bool refines = false;
};

// What the descents on one problem have done so far.
struct Effort {
  Index steps = 0;
  Index moves = 0;  // each is one variable's change in one round
};

struct DescentResult {
  bool stalled = false;
  std::vector<Shrunk> shrunk;
  TermSizes travel;  // every move that went into the gradient
};

// The share of the tolerance to aim for. Float32 leaves some for its errors.
template <class T>
inline constexpr double aim = sizeof(T) == 4 ? 0.9 : 1;

// The object only holds buffers, for reuse from one run to the next.
template <class T>
class Descent {
 public:
  // Optimises `members`, whose gradient must be right. Afterwards it is right again, except for
  // those in the result's `shrunk`. It may return early, to have those looked at.
  DescentResult run(const Source<T>& source, const TrainingKernel& kernel, const DescentPlan& plan,
                    CacheMemory& memory, Variables& all, std::vector<Index> members,
                    Effort& effort);

  KernelBlock<T>& block() { return smo_.block(); }

 private:
  class Run;

  WorkingSet working_set_;
  Smo<T> smo_;
  ActiveGradient<T> gradient_;
};

}  // namespace gramian::svm
