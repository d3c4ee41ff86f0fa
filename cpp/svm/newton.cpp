#include "svm/newton.hpp"

#include <cmath>

#include "runtime/interrupt.hpp"

namespace gramian::svm {
namespace {

// The sums stay fixed because one free variable of each group, its pivot, takes up what the others
// move. The unknowns are the moves of those others.
struct Face {
  std::vector<Index> movers;
  std::array<Index, 2> pivots{-1, -1};

  explicit Face(const Variables& v) {
    const auto room = [&](Index i) {
      return std::min(v.ceiling(i) - v.value(i), v.value(i) - v.floor(i));
    };
    for (Index i = 0; i < v.size(); ++i) {
      if (!v.is_free(i)) continue;
      Index& pivot = pivots[v.group_of(i)];
      const Index other = pivot < 0 || room(i) > room(pivot) ? std::exchange(pivot, i) : i;
      if (other >= 0) movers.push_back(other);
    }
  }
};

// The ridge covers the rounding errors in the kernel. Along directions with less curvature than
// that, the step is long and ends at a bound.
template <class T>
bool factor_hessian(const Variables& v, const Face& face, const KernelBlock<T>& block, double ridge,
                    Cholesky& factor) {
  const Index count = std::ssize(face.movers);
  std::vector<Index> pivots(count);
  for (Index a = 0; a < count; ++a) pivots[a] = face.pivots[v.group_of(face.movers[a])];
  factor.reset(count);
  for (Index a = 0; a < count; ++a) {
    const T* mover = block.row(face.movers[a]);
    const T* pivot = block.row(pivots[a]);
    const auto difference = [&](Index j) { return double{mover[j]} - double{pivot[j]}; };
    double* row = factor.row(a);
    for (Index b = a; b < count; ++b) row[b] = difference(face.movers[b]) - difference(pivots[b]);
    row[a] += ridge * (std::abs(mover[face.movers[a]]) + std::abs(pivot[pivots[a]]));
  }
  return factor.factor();
}

}  // namespace

template <class T>
void take_newton_steps(Variables& v, const KernelBlock<T>& block, double budget, Cholesky& factor) {
  Face face(v);
  std::vector<Index>& movers = face.movers;
  if (movers.size() < 2) return;
  const double ridge = 8 * unit_roundoff<T> * std::sqrt(movers.size());
  if (!factor_hessian(v, face, block, ridge, factor) &&
      !factor_hessian(v, face, block, 100 * ridge, factor)) {
    return;
  }

  std::vector<double> slopes, direction;
  for (const Index i : movers) slopes.push_back(v.rise(i) - v.rise(face.pivots[v.group_of(i)]));
  while (!movers.empty()) {
    const Index count = std::ssize(movers);
    direction = slopes;
    factor.solve(direction.data());
    std::array<double, 2> pivot_direction{};
    for (Index a = 0; a < count; ++a) pivot_direction[v.group_of(movers[a])] -= direction[a];
    const auto for_each_move = [&](auto visit) {
      for (Index a = 0; a < count; ++a) visit(movers[a], direction[a]);
      for (const int g : {0, 1}) {
        if (pivot_direction[g] != 0) visit(face.pivots[g], pivot_direction[g]);
      }
    };
    if (!std::isfinite(pivot_direction[0] + pivot_direction[1])) return;

    double length = 1;
    Index blocker = -1;
    for_each_move([&](Index i, double move) {
      // One that met a bound or the kink together with the last blocker must stop there too.
      const double room = v.is_free(i) ? (move > 0 ? v.ceiling(i) : v.floor(i)) - v.value(i) : 0;
      if (std::abs(room) >= length * std::abs(move)) return;
      length = std::abs(room / move);
      blocker = i;
    });
    if (length > 0) {
      for_each_move([&](Index i, double move) {
        const double limit = move > 0 ? v.ceiling(i) : v.floor(i);
        v.set_value(i, i == blocker
                           ? limit
                           : std::clamp(v.value(i) + length * move, v.floor(i), v.ceiling(i)));
      });
    }
    const Index position = std::ranges::find(movers, blocker) - movers.begin();
    budget -= count * (count / 4.0 + 80);
    if (position == count || budget < 0) return;  // at the optimum, or a pivot is stuck
    checkpoint();
    factor.remove(position);
    movers.erase(movers.begin() + position);
    slopes.erase(slopes.begin() + position);
    for (double& slope : slopes) slope *= 1 - length;
  }
}

template void take_newton_steps(Variables&, const KernelBlock<float>&, double, Cholesky&);
template void take_newton_steps(Variables&, const KernelBlock<double>&, double, Cholesky&);

}  // namespace gramian::svm
