// Picks the variables that one round of SMO may move.
//
// While the free variables are few, the working set holds them all, with the worst violators. Once
// they are many, the worst violators lie scattered, and their neighbours would undo each
// correction. The set is then the neighbourhood of one of them, its seed, in the kernel's feature
// space.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "svm/gradient.hpp"
#include "svm/ranking.hpp"
#include "svm/training_kernel.hpp"

namespace gramian::svm {

class WorkingSet {
 public:
  // Call it whenever the active variables become others.
  void reset() { inverse_magnitudes_.clear(); }

  void select_all(const Variables& active);

  // Selects about `size` members, of which a pair has the largest violation or nearly so.
  template <class T>
  void select(const TrainingKernel& kernel, const Variables& active, const Extremes& extremes,
              Index free, Index size, ActiveGradient<T>& kernel_rows);

  // Positions among the active variables.
  const std::vector<Index>& members() const { return members_; }

 private:
  void add(Index i) {
    if (!std::exchange(is_member_[i], true)) members_.push_back(i);
  }

  // Adds up to `count` outliers that may move, by their scaled distance from the level.
  void add_outliers(const Variables& active, const Extremes& extremes, Index count);

  // Adds about `count` of the worst regular violators, in equal shares for each group and
  // direction. Returns the one that stands out most from the others of its share.
  Index add_violators(const Variables& active, const Extremes& extremes, Index count);

  template <class T>
  void add_neighbours(const Variables& active, const Extremes& extremes, Index seed, Index count,
                      ActiveGradient<T>& kernel_rows);

  std::vector<Index> members_;
  std::vector<char> is_member_;
  std::vector<double> inverse_magnitudes_;  // which turn kernel values into cosines
  std::array<Scores, 4> violations_;
  std::vector<Scores> similarities_;
};

}  // namespace gramian::svm
