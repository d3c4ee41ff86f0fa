// Second-order SMO on one working set, with the other variables held fixed.
#pragma once

#include <vector>

#include "svm/cholesky.hpp"
#include "svm/gradient.hpp"
#include "svm/kernel_block.hpp"
#include "svm/variables.hpp"

namespace gramian::svm {

// Positions within a working set are kept in the low bits of scores, which limits its size.
inline constexpr int position_bits = 11;
inline constexpr Index largest_working_set = (1 << position_bits) - 32;

template <class T>
class Smo {
 public:
  struct Move {
    Index position;  // among the active variables
    double value;
  };

  void load(const Source<T>& source, const Matrix& data, const Variables& active,
            std::vector<Index> members, const ActiveGradient<T>& cached);

  // Takes steps, at least one if any pair violates, until the gap is at most `goal`. Returns their
  // number.
  Index run(double goal, Index step_limit);

  std::vector<Move> moves(const Variables& active) const;

  KernelBlock<T>& block() { return block_; }

  // Whether the block lines up with the members. Two groups need padding between.
  bool is_unpadded() const { return std::ssize(members_) == member_count_; }

 private:
  struct Pair {
    Index i = -1, j = -1;
    T gain = 0;
  };

  Range vectors_of(int group) const;
  void copy_offsets(Index i);
  // Subtracts amount * (row_i - row_j) from the gradient and finds each group's top rise score.
  void update_and_find_risers(T amount, const T* row_i, const T* row_j);
  // Finds the faller that gains most with the group's riser, and returns the group's gap.
  T find_partner(int group, Pair& best);
  // The rise and fall scores of any variable, in the units of gradient_.
  std::pair<double, double> get_scores(Index i) const;
  // Returns the gap with outliers. If they dominate it, their worst pair replaces `best`.
  T find_outlier_pair(T regular_gap, Pair& best) const;
  void step(Index i, Index j);
  void accelerate(double budget);

  std::vector<Index> members_;
  Index member_count_ = 0;
  Variables variables_;
  KernelBlock<T> block_;
  Cholesky factor_;
  // The gradient in T, taken from the middle of each group's gap and in units of the larger gap.
  double unit_ = 1;
  Buffer<T> gradient_, rise_offsets_, fall_offsets_;
  // The nearer of +-epsilon moves from each gradient to its offsets. Otherwise a gap far below
  // epsilon would be lost when they are rounded to T.
  std::vector<double> shifts_;
  std::array<Index, 2> risers_{};
  std::vector<char> is_outlier_;  // the vector loops skip these
};

}  // namespace gramian::svm
