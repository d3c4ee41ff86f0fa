#include "svm/descent.hpp"

#include "runtime/interrupt.hpp"
#include "svm/shrinking.hpp"
#include "svm/stopping.hpp"

namespace gramian::svm {
namespace {

constexpr Index smallest_working_set = 128;
// Its block stays in the L2 cache.
constexpr Index usual_working_set = 384;

}  // namespace

template <class T>
class Descent<T>::Run {
 public:
  Run(Descent& owner, const Source<T>& source, const TrainingKernel& kernel,
      const DescentPlan& plan, Variables& all, std::vector<Index> members, Effort& effort)
      : owner_(owner),
        source_(source),
        kernel_(kernel),
        plan_(plan),
        all_(all),
        members_(std::move(members)),
        active_(all.subset(members_)),
        origin_(plan.refines ? all.values() : std::vector<double>(all.size())),
        has_moved_(all.size()),
        costs_(source.traits(), plan.nominal_cache_bytes / Index{sizeof(T)}),
        effort_(effort) {
    for (Index i = 0; i < all.size(); ++i) {
      terms_.change(0, all.value(i) - origin_[i], kernel.bounds[all.rows[i]].magnitude,
                    all.get_scale(i));
    }
    active_.for_each_free([&](Index) { ++free_; });
    owner_.working_set_.reset();
  }

  DescentResult operator()() {
    constexpr Index steps_per_round = 50;  // the time that a round takes beyond its steps
    Patience patience(all_.size());
    for (Index round = 0; effort_.steps < plan_.step_limit && !result_.stalled; ++round) {
      checkpoint();
      const Extremes extremes = active_.extremes();
      const double gap = extremes.gap();
      const double noise = std::max(noise_level<T>(terms_.value()),
                                    noise_level<double>(std::abs(extremes.level(0))));
      const double goal = std::max(aim<T> * plan_.tolerance(extremes, effort_.steps), noise);
      plan_.report(gap);
      if (gap <= goal || costs_.should_unshrink(all_.size() - active_.size())) break;
      if (plan_.shrinking && !is_whole() && costs_.shrinking_pays()) shrink(extremes);
      result_.stalled = patience.is_exhausted(gap, effort_.steps + steps_per_round * round) ||
                        !take_round(extremes, goal);
    }
    write_back();
    return std::move(result_);
  }

 private:
  // How often a free variable has moved, about.
  double sweeps() const { return (effort_.moves + 1.0) / (free_ + usual_working_set); }

  // A set has room for the free variables, and for more than moved in the last one. It outgrows the
  // usual size only as the same variables move again and again, which is the sign of an
  // ill-conditioned kernel, and sooner where long rows dwarf the cost of its block.
  Index set_size() const {
    const double row_length = active_.size() * source_.traits().density;
    const double grown = sweeps() * (16 + std::min(row_length / 500, 64.0));
    const auto most =
        static_cast<Index>(std::clamp<double>(grown, usual_working_set, largest_working_set));
    return std::clamp(std::max(5 * free_ / 2, 3 * last_moved_ / 2), smallest_working_set, most);
  }

  // Whether all active variables go into the working set. Its block then serves every round.
  bool is_whole() const {
    return active_.size() <= std::clamp(5 * set_size() / 2, small_problem, largest_working_set);
  }

  // The share of the gap that a round leaves within its set. Solving a set much further than the
  // rest would be wasted, but less so the more often its rows have been computed.
  double reduction() const {
    if (is_whole()) return sizeof(T) == 4 ? 1e-2 : 1e-6;
    return std::clamp(0.4 / sweeps(), 0.03, 0.1);
  }

  // Returns whether anything moved.
  bool take_round(const Extremes& extremes, double goal) {
    WorkingSet& working_set = owner_.working_set_;
    Smo<T>& smo = owner_.smo_;
    const bool whole = is_whole();
    whole ? working_set.select_all(active_)
          : working_set.select(kernel_, active_, extremes, free_, set_size(), owner_.gradient_);
    smo.load(source_, kernel_.data, active_, working_set.members(), owner_.gradient_);
    const Index count = std::ssize(working_set.members());
    const Index step_limit = std::min(plan_.step_limit - effort_.steps, 40 * count + 1000);
    const Index steps = smo.run(std::max(0.9 * goal, reduction() * extremes.gap()), step_limit);

    const auto moves = smo.moves(active_);
    Round round{
        .active = active_.size(), .set_size = count, .steps = steps, .moved = std::ssize(moves)};
    const bool block_has_rows = whole && smo.is_unpadded();
    // Few variables move again that go straight to a bound.
    Changes once, others;
    others.reserve(round.moved);
    for (const auto [i, value] : moves) {
      const double amount = move(i, value);
      const bool has_moved = std::exchange(has_moved_[members_[i]], true);
      round.moved_again += has_moved;
      (has_moved || active_.is_free(i) || block_has_rows ? others : once)
          .add(i, active_.rows[i], amount);
    }
    if (block_has_rows) {
      subtract_rows<T>([&](Index i) { return smo.block().row(i); }, others, active_.size(),
                       active_.gradient.data());
    } else {
      owner_.gradient_.update(active_, once, others);
    }
    costs_.record(round, !result_.shrunk.empty());
    effort_.steps += steps;
    effort_.moves += last_moved_ = round.moved;
    return round.moved > 0;
  }

  // Returns the change of the value.
  double move(Index i, double value) {
    const RowBound bound = kernel_.bounds[active_.rows[i]];
    const double before = active_.value(i), origin = origin_[members_[i]];
    result_.travel.add(value - before, bound);
    terms_.change(before - origin, value - origin, bound.magnitude, active_.get_scale(i));
    free_ -= active_.is_free(i);
    active_.set_value(i, value);
    free_ += active_.is_free(i);
    return value - before;
  }

  void shrink(const Extremes& extremes) {
    const auto is_held = [&](Index i) { return active_.clearance(i, extremes) > 0; };
    Index held = 0;
    for (Index i = 0; i < active_.size(); ++i) held += is_held(i);
    if (4 * held < active_.size()) return;  // too few to pay for packing the others again

    write_back();
    Shrunk& shrunk = result_.shrunk.emplace_back(Shrunk{{}, all_.values()});
    std::vector<Index> kept;
    for (Index i = 0; i < active_.size(); ++i) {
      if (is_held(i)) {
        shrunk.members.push_back(members_[i]);
      } else {
        members_[kept.size()] = members_[i];
        kept.push_back(i);
      }
    }
    members_.resize(kept.size());
    owner_.gradient_.renumber(kept, active_);
    active_ = active_.subset(kept);
    owner_.working_set_.reset();
  }

  void write_back() {
    for (Index i = 0; i < active_.size(); ++i) {
      all_.set_value(members_[i], active_.value(i));
      all_.gradient[members_[i]] = active_.gradient[i];
    }
  }

  Descent& owner_;
  const Source<T>& source_;
  const TrainingKernel& kernel_;
  const DescentPlan& plan_;
  Variables& all_;
  std::vector<Index> members_;  // the active variables' positions in all_
  Variables active_;
  std::vector<double> origin_;  // the values whose gradient has no rounding errors of T
  std::vector<char> has_moved_;
  ShrinkingCosts costs_;
  Effort& effort_;
  TermNorm terms_;
  Index free_ = 0, last_moved_ = 0;
  DescentResult result_;
};

template <class T>
DescentResult Descent<T>::run(const Source<T>& source, const TrainingKernel& kernel,
                              const DescentPlan& plan, CacheMemory& memory, Variables& all,
                              std::vector<Index> members, Effort& effort) {
  const Index count = std::ssize(members);
  gradient_.reset(source, kernel.data, count, memory);
  DescentResult result = Run(*this, source, kernel, plan, all, std::move(members), effort)();
  // Small buffers are worth keeping, but two precisions must not each hold a copy of large data.
  if (count * source.traits().cost > 4e6) gradient_.release_packed_rows();
  return result;
}

template class Descent<float>;
template class Descent<double>;

}  // namespace gramian::svm
