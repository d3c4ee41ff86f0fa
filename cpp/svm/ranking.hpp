// Finds the variables with the highest scores, in a few vector passes.
#pragma once

#include <bit>
#include <span>
#include <vector>

#include "runtime/buffer.hpp"
#include "simd/vector.hpp"

namespace gramian::svm {

// The scores of some runs of variables. Only positive ones count.
class Scores {
 public:
  // Makes room for this many, in any number of runs.
  void reset(Index capacity) {
    keys_.reserve(capacity + lanes);
    runs_.clear();
    size_ = 0;
  }

  // Ties are broken by a hash of the position and `salt`, or the first class would win them all.
  template <class Score>
  GRAMIAN_INLINE void append(Range run, Index salt, Score score) {
    Key* keys = keys_.data() + size_;
    const auto hash = static_cast<std::uint32_t>(run.begin + 7919 * salt);
#pragma omp simd
    for (int k = 0; k < static_cast<int>(run.size()); ++k) {
      const Key key = std::bit_cast<Key>(static_cast<float>(score(run.begin + k)));
      keys[k] = key > 0 ? key ^ static_cast<Key>((hash + k) * 0x9e3779b1u >> 24) : 0;
    }
    runs_.push_back(run);
    size_ += run.size();
  }

  // Takes away a score from the first run, if it has that variable.
  void erase(Index position) {
    if (position >= runs_[0].begin && position < runs_[0].end) keys_[position - runs_[0].begin] = 0;
  }

  // Calls visit(position) in order for nearly `count` of the best in all the parts, and no more.
  template <class Visitor>
  static void for_each_best(std::span<const Scores> parts, Index count, Visitor visit) {
    Cut cut = cut_below_best(parts, count);
    for (const Scores& part : parts) {
      const Key* keys = part.keys_.data();
      for (const Range run : part.runs_) {
        for_each_piece({0, run.size()}, lanes, [&](Range piece) {
          const Key least = cut.ties > 0 ? cut.level : cut.level + 1;
          for (auto bits = simd::lane_bits(simd::load(keys + piece.begin) >= least); bits != 0;
               bits &= bits - 1) {
            const Index k = piece.begin + std::countr_zero(bits);
            if (k < piece.end && (keys[k] > cut.level || cut.ties-- > 0) && count-- > 0) {
              visit(run.begin + k);
            }
          }
        });
        keys += run.size();
      }
    }
  }

 private:
  // The bits of a float32 number. Positive ones are in the order of their values.
  using Key = std::int32_t;
  static constexpr Index lanes = simd::lanes<Key>;

  // The best are all above `level`, and the first `ties` at it.
  struct Cut {
    Key level;
    Index ties = 0;
  };

  static Cut cut_below_best(std::span<const Scores> parts, Index count) {
    const auto count_above = [&](Key level) {
      int above = 0;
      for (const Scores& part : parts) {
        const Key* keys = part.keys_.data();
#pragma omp simd reduction(+ : above)
        for (Index k = 0; k < part.size_; ++k) above += keys[k] > level;
      }
      return above;
    };
    // Scores are at most about 1, and the best are seldom far below that.
    Key low = 0, high = std::bit_cast<Key>(2.0f), level = std::bit_cast<Key>(1 / 32.0f);
    for (; high - low > 1; level = low + (high - low) / 2) {
      const Index above = count_above(level);
      if (above <= count && 8 * above >= 7 * count) return {level};
      if (above < count && low == 0 && count_above(0) <= count) return {0};
      (above > count ? low : high) = level;
    }
    return {high, count - count_above(high)};
  }

  Buffer<Key> keys_;
  std::vector<Range> runs_;
  Index size_ = 0;
};

}  // namespace gramian::svm
