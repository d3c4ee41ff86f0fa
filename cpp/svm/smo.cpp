#include "svm/smo.hpp"

#include <cmath>

#include "runtime/interrupt.hpp"
#include "svm/newton.hpp"

namespace gramian::svm {
namespace {

using simd::Bits;
using simd::Vector;
using simd::Word;

// Stands for an infinite offset, since infinity with a position in its low bits would be NaN.
template <class T>
constexpr double closed = sizeof(T) == 4 ? 1e30 : 1e300;

// Finds the largest of many scores and its position with one running maximum: the position replaces
// the lowest bits of the score. Scores that close are equally good choices.
template <class T>
class ArgMax {
 public:
  explicit ArgMax(Index first)
      : positions_(simd::lane_numbers<Word<T>>() + static_cast<Word<T>>(first)) {}

  GRAMIAN_INLINE void add_next(Vector<T> scores) {
    best_ = simd::max(
        simd::bit_cast<Vector<T>>((simd::bit_cast<Bits<T>>(scores) & ~mask) | positions_), best_);
    positions_ += simd::lanes<T>;
  }

  GRAMIAN_INLINE std::pair<T, Index> result() const {
    const auto bits = simd::bit_cast<Word<T>>(simd::horizontal_max(best_));
    return {simd::bit_cast<T>(bits & ~mask), bits & mask};
  }

 private:
  static constexpr Word<T> mask = (1 << position_bits) - 1;
  Bits<T> positions_;
  Vector<T> best_ = simd::broadcast(-std::numeric_limits<T>::infinity());
};

// x / sqrt(y) within 10%, for positive numbers, whose bit patterns are nearly their logarithms.
template <class T>
GRAMIAN_INLINE Vector<T> approximate_ratio_to_root(Vector<T> x, Vector<T> y) {
  const Word<T> half_bias = simd::bit_cast<Word<T>>(T(1)) >> 1;
  return simd::bit_cast<Vector<T>>(simd::bit_cast<Bits<T>>(x) - (simd::bit_cast<Bits<T>>(y) >> 1) +
                                   half_bias);
}

// Stands in for a curvature that rounding, or an indefinite kernel, has left at or below zero.
template <class T>
T least_curvature(T diagonal) {
  return std::abs(diagonal) * static_cast<T>(unit_roundoff<T>) + std::numeric_limits<T>::min();
}

}  // namespace

template <class T>
void Smo<T>::load(const Source<T>& source, const Matrix& data, const Variables& active,
                  std::vector<Index> members, const ActiveGradient<T>& cached) {
  members_ = std::move(members);
  member_count_ = std::ssize(members_);
  if (!std::ranges::is_sorted(members_)) std::ranges::sort(members_);
  // The second group starts on a vector's edge, after fixed copies of the first group's last
  // member.
  const Index first_count = std::ranges::lower_bound(members_, active.split) - members_.begin();
  const Index padding = first_count < member_count_ ? padded<T>(first_count) - first_count : 0;
  if (padding > 0) {
    members_.insert(members_.begin() + first_count, padding, members_[first_count - 1]);
  }
  variables_ = active.subset(members_);
  for (Index i = first_count; i < first_count + padding; ++i) {
    variables_.lower[i] = variables_.upper[i] = variables_.value(i);
    variables_.set_value(i, variables_.value(i));
  }
  KnownRows<T> known{std::vector<const T*>(members_.size()), members_};
  std::ranges::transform(members_, known.rows.begin(),
                         [&](Index i) { return cached.cached_row(i); });
  block_.load(source, data, variables_.rows, known);

  const Extremes extremes = variables_.extremes();
  const double levels[2] = {extremes.level(0), extremes.level(1)};
  unit_ = extremes.gap() > 0 ? extremes.gap() : 1;
  const Index width = padded<T>(variables_.size());
  for (Buffer<T>* buffer : {&gradient_, &rise_offsets_, &fall_offsets_}) buffer->reserve(width);
  shifts_.resize(width);
  is_outlier_.assign(width, false);
  for (const Outlier& outlier : variables_.outliers) is_outlier_[outlier.index] = true;
  for (Index i = 0; i < width; ++i) {
    const double slope = variables_.gradient[i] - levels[variables_.group_of(i)];
    shifts_[i] = std::copysign(variables_.epsilon, slope);
    gradient_[i] = i < variables_.size() ? static_cast<T>((slope - shifts_[i]) / unit_) : 0;
    copy_offsets(i);
  }
}

template <class T>
Range Smo<T>::vectors_of(int group) const {
  const Range range = variables_.group(group);
  return {range.begin, padded<T>(range.end)};
}

template <class T>
GRAMIAN_INLINE void Smo<T>::copy_offsets(Index i) {
  const double rise = is_outlier_[i] ? -infinity : variables_.rise_offsets()[i] + shifts_[i];
  const double fall = is_outlier_[i] ? infinity : variables_.fall_offsets()[i] + shifts_[i];
  rise_offsets_[i] = static_cast<T>(std::max(rise / unit_, -closed<T>));
  fall_offsets_[i] = static_cast<T>(std::min(fall / unit_, closed<T>));
}

template <class T>
GRAMIAN_INLINE void Smo<T>::update_and_find_risers(T amount, const T* row_i, const T* row_j) {
  T* gradient = gradient_.data();
  const T* offsets = rise_offsets_.data();
  for (int g = 0; g < variables_.group_count(); ++g) {
    const Range range = vectors_of(g);
    ArgMax<T> top(range.begin);
    for (Index k = range.begin; k < range.end; k += simd::lanes<T>) {
      const Vector<T> slope =
          simd::load(gradient + k) - amount * (simd::load(row_i + k) - simd::load(row_j + k));
      simd::store(gradient + k, slope);
      top.add_next(slope + simd::load(offsets + k));
    }
    const auto [score, position] = top.result();
    risers_[g] = score > -closed<T> / 2 ? position : -1;
  }
}

template <class T>
GRAMIAN_INLINE T Smo<T>::find_partner(int group, Pair& best) {
  const Index i = risers_[group];
  if (i < 0) return 0;
  const T *row = block_.row(i), *diagonal = block_.diagonal();
  const T *gradient = gradient_.data(), *offsets = fall_offsets_.data();
  const T top = gradient[i] + rise_offsets_[i], own = diagonal[i];
  const Vector<T> least = simd::broadcast(least_curvature(own));
  const Range range = vectors_of(group);
  ArgMax<T> partner(range.begin);
  Vector<T> gap{};
  for (Index k = range.begin; k < range.end; k += simd::lanes<T>) {
    // A step with k gains violation^2 / curvature, up to a factor.
    const Vector<T> violation = top - (simd::load(gradient + k) + simd::load(offsets + k));
    const Vector<T> curvature =
        simd::max((own + simd::load(diagonal + k)) - T(2) * simd::load(row + k), least);
    partner.add_next(violation > 0 ? approximate_ratio_to_root<T>(violation, curvature)
                                   : Vector<T>{});
    gap = simd::max(violation, gap);
  }
  if (const auto [gain, j] = partner.result(); gain > best.gain) best = {i, j, gain};
  return simd::horizontal_max(gap);
}

template <class T>
std::pair<double, double> Smo<T>::get_scores(Index i) const {
  return {gradient_[i] + (variables_.rise_offsets()[i] + shifts_[i]) / unit_,
          gradient_[i] + (variables_.fall_offsets()[i] + shifts_[i]) / unit_};
}

template <class T>
T Smo<T>::find_outlier_pair(T regular_gap, Pair& best) const {
  const Variables& v = variables_;
  ViolatingPair worst;
  for (int g = 0; g < v.group_count(); ++g) {
    ViolatingPair regular;
    v.for_each_regular_range(g, [&](Range range) {
      for (Index i = range.begin; i < range.end; ++i) {
        const auto [rise, fall] = get_scores(i);
        regular.add(i, rise, fall);
      }
    });
    ViolatingPair pair = regular;
    for (const Outlier& outlier : v.outliers) {
      if (v.group_of(outlier.index) != g) continue;
      const auto [rise, fall] = get_scores(outlier.index);
      pair.add_outlier(outlier, rise, fall, regular);
    }
    if (pair.gap() > worst.gap()) worst = pair;
  }
  if (worst.gap() > 2 * regular_gap) best = {worst.top_index, worst.bottom_index};
  return static_cast<T>(worst.gap());
}

template <class T>
GRAMIAN_INLINE void Smo<T>::step(Index i, Index j) {
  Variables& v = variables_;
  const T *row_i = block_.row(i), *row_j = block_.row(j), *diagonal = block_.diagonal();
  const T violation = is_outlier_[i] | is_outlier_[j]
                          ? static_cast<T>(get_scores(i).first - get_scores(j).second)
                          : (gradient_[i] + rise_offsets_[i]) - (gradient_[j] + fall_offsets_[j]);
  const T curvature =
      std::max((diagonal[i] + diagonal[j]) - 2 * row_i[j], least_curvature(diagonal[i]));
  const double ceiling = v.ceiling(i), floor = v.floor(j);
  const double room_i = ceiling - v.value(i), room_j = v.value(j) - floor;
  const double amount = std::min({unit_ * violation / curvature, room_i, room_j});
  // Room that is left over only by rounding is used up too.
  const double reach = amount * (1 + 16 * unit_roundoff<double>);
  v.set_value(i, reach >= room_i ? ceiling : v.value(i) + amount);
  v.set_value(j, reach >= room_j ? floor : v.value(j) - amount);
  copy_offsets(i);
  copy_offsets(j);
  update_and_find_risers(static_cast<T>(amount / unit_), row_i, row_j);
}

template <class T>
void Smo<T>::accelerate(double budget) {
  Variables& v = variables_;
  const Index width = padded<T>(v.size());
  for (Index i = 0; i < v.size(); ++i) v.gradient[i] = unit_ * gradient_[i] + shifts_[i];
  const std::vector<double> before = v.values();
  take_newton_steps(v, block_, budget, factor_);
  // The moves can be large and cancel, so they are summed in float64.
  std::vector<double> sums(gradient_.data(), gradient_.data() + width);
  for (Index i = 0; i < v.size(); ++i) {
    if (v.value(i) == before[i]) continue;
    const double amount = (v.value(i) - before[i]) / unit_;
    const T* row = block_.row(i);
    for (Index k = 0; k < width; ++k) sums[k] -= amount * row[k];
    copy_offsets(i);
  }
  for (Index k = 0; k < width; ++k) gradient_[k] = static_cast<T>(sums[k]);
  update_and_find_risers(0, block_.diagonal(), block_.diagonal());
}

template <class T>
Index Smo<T>::run(double goal, Index step_limit) {
  const Index size = variables_.size();
  const double step_cost = 150 + 8.0 * size / simd::lanes<T>;  // in clock cycles
  const Index review_interval = std::max<Index>(size, 64);
  const T scaled_goal = static_cast<T>(goal / unit_);
  update_and_find_risers(0, block_.diagonal(), block_.diagonal());
  double spent = 0;
  Index steps = 0;
  for (Index next_review = review_interval; steps < step_limit; ++steps) {
    if (steps == next_review) {
      // Newton steps get their turn once SMO has used a few times the time that they need.
      checkpoint();
      next_review += review_interval;
      spent += review_interval * step_cost;
      Index free = 0;
      for (Index i = 0; i < size; ++i) free += variables_.is_free(i);
      if (spent > 3 * newton_cost(free)) accelerate(4 * std::exchange(spent, 0));
    }
    Pair best;
    T gap = 0;
    for (int g = 0; g < variables_.group_count(); ++g) gap = std::max(gap, find_partner(g, best));
    if (!variables_.outliers.empty()) gap = std::max(gap, find_outlier_pair(gap, best));
    if (best.i < 0 || (gap <= scaled_goal && steps > 0)) break;
    step(best.i, best.j);
  }
  return steps;
}

template <class T>
std::vector<typename Smo<T>::Move> Smo<T>::moves(const Variables& active) const {
  std::vector<Move> result;
  result.reserve(members_.size());
  for (Index i = 0; i < variables_.size(); ++i) {
    const bool is_padding = i > 0 && members_[i] == members_[i - 1];
    if (!is_padding && variables_.value(i) != active.value(members_[i])) {
      result.push_back({members_[i], variables_.value(i)});
    }
  }
  return result;
}

template class Smo<float>;
template class Smo<double>;

}  // namespace gramian::svm
