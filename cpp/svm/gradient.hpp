// Keeps gradients up to date: g -= K(rows, changed rows) * changes.
#pragma once

#include "gram/sinks.hpp"
#include "svm/row_cache.hpp"
#include "svm/variables.hpp"

namespace gramian::svm {

inline bool is_worth_caching(const SourceTraits& traits) {
  // Many cached rows are never read again, so the limit is above that for storing.
  return !traits.linear && traits.mean_cost() > cost_worth_storing * 4 / 3;
}

// Reading a value from the cache takes about as long as this many multiply-adds.
inline constexpr double cached_value_cost = 24;

// For some variables, in rising order, whose rows are not packed.
template <class T>
void update_gradient(const Source<T>& source, const Matrix& data, Variables& variables,
                     const std::vector<Index>& members, const Changes& changes);

// For all of `count` variables, from kernel rows that are at hand. The sums have the same bits as
// with computed rows.
template <class T>
void subtract_rows(const std::function<const T*(Index)>& row_of_variable, const Changes& changes,
                   Index count, double* gradient);

// For the active variables, which are updated many times: they stay packed, and rows are cached.
template <class T>
class ActiveGradient {
 public:
  void reset(const Source<T>& source, const Matrix& data, Index active_count, CacheMemory& memory);

  void pack(const Variables& active);
  // Of each value of that row. A lone row uses the tile poorly.
  double row_cost(Index i) const {
    return cached_row(i) ? cached_value_cost : 4 * source_->traits().mean_cost();
  }
  // Calls use(values, some columns) for the kernel row of variable i, except where it is known to
  // be zero. Several threads may call it at once, after pack().
  void visit_row(const Variables& active, Index i, Range columns,
                 const std::function<void(const T*, Range)>& use) const;
  // The rows of variables that are likely to move only `once` are not worth a place in the cache.
  void update(Variables& active, const Changes& once, const Changes& others);
  // Follows a shrinking of the active variables to those at `kept`.
  void renumber(std::span<const Index> kept, const Variables& before);
  // The kernel values of an active variable against all of them, or null if they are not cached.
  const T* cached_row(Index i) const {
    return is_worth_caching(source_->traits()) ? cache_.find(i) : nullptr;
  }
  void release_packed_rows() { right_ = {}; }

 private:
  // One pass over the packed rows subtracts the changes that have an amount. The rows that follow
  // those are the `missing` ones, which it caches.
  void compute_rows(Variables& active, const Changes& changes, const std::vector<Index>& missing);

  const Source<T>* source_ = nullptr;
  const Matrix* data_ = nullptr;
  bool is_packed_ = false;
  Packed<T> left_, right_;
  RowCache<T> cache_;
};

}  // namespace gramian::svm
