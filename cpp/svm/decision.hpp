// From the decision values of all pairs of classes to votes and probabilities, for one vector of
// rows at a time.
#pragma once

#include <vector>

#include "simd/vector.hpp"
#include "svm/predictor.hpp"

namespace gramian::svm {

class Decision {
 public:
  using Lanes = simd::Vector<double>;
  static constexpr Index width = simd::lanes<double>;

  explicit Decision(const Model& model);

  // The caller sets one for each pair, without its intercept.
  Lanes* sums() { return sums_.data(); }

  // Writes the output for the first `count` lanes.
  void write(Output output, Index count, double* out);

  // Returns each lane's winner, or -1 where errors of up to error(pair) could change it.
  template <class Error>
  Lanes sure_winners(Error error) {
    const Index classes = model_.class_count();
    std::vector<Lanes>&sure = scores_, &possible = scratch_;
    sure.assign(classes, Lanes{});
    possible.assign(classes, Lanes{});
    for_each_pair([&](Index pair, Index a, Index b, Lanes value) {
      const Lanes margin = error(pair);
      const Lanes a_wins = one_if(value > margin), b_wins = one_if(value < -margin);
      sure[a] += a_wins;
      sure[b] += b_wins;
      possible[a] += 1 - b_wins;
      possible[b] += 1 - a_wins;
    });
    const auto [votes, winners] = first_largest(sure);
    Lanes rivals{};
    for (Index c = 0; c < classes; ++c) rivals += one_if(possible[c] >= votes);
    return rivals == 1 ? winners : Lanes{} - 1;
  }

 private:
  template <class Mask>
  static Lanes one_if(Mask mask) {
    return mask ? simd::broadcast(1.0) : Lanes{};
  }
  static std::pair<Lanes, Lanes> first_largest(const std::vector<Lanes>& scores);

  template <class Visitor>
  void for_each_pair(Visitor visit) const {
    for (Index a = 0, pair = 0; a < model_.class_count(); ++a) {
      for (Index b = a + 1; b < model_.class_count(); ++b, ++pair) {
        visit(pair, a, b, sums_[pair] + model_.intercepts[pair]);
      }
    }
  }

  void count_votes(bool with_confidence);
  void couple_probabilities();

  const Model& model_;
  std::vector<Lanes> sums_, scores_, scratch_;
};

}  // namespace gramian::svm
