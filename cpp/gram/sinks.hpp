// The sink stage: stores blocks of kernel values, or multiplies them by weights and drops them.
#pragma once

#include <functional>

#include "gram/source.hpp"

namespace gramian {

// out[i * stride + j] = K(left i, right j). Returns whether all values are finite.
template <class T>
bool store(const Source<T>& source, const Selection& left, const Packed<T>& right, T* out,
           Index stride);

// The same with the right rows on both sides. Computes one triangle; the result is symmetric.
template <class T>
bool store_symmetric(const Source<T>& source, const Packed<T>& right, T* out, Index stride);

// Products sum this many terms in T, in order, before adding them to a float64 total.
inline constexpr Index sum_length = 48;

// The relative error that a product adds to its terms.
template <class T>
inline constexpr double product_error = (sum_length + 2) * unit_roundoff<T>;

// Weight c of left row i is values[c * stride + i].
template <class T>
struct Weights {
  const T* values;
  Index stride;
  Index count;

  Weights from(Index row) const { return {values + row, stride, count}; }
};

// Total c of column j is values[c * stride + j]. Each row has room for padded<T>(columns).
struct Totals {
  double* values;
  Index stride;

  Totals from(Index column) const { return {values + column, stride}; }
};

// totals[c][j] += sum over i of weights[c][i] * block[i][j].
template <class T>
void multiply_block(const T* block, Index stride, Index rows, Index columns, Weights<T> weights,
                    Totals totals);

// totals[c][i] += sum over j of block[i][j] * weights[c][j].
template <class T>
void multiply_block_rows(const T* block, Index stride, Index rows, Index columns,
                         Weights<T> weights, Totals totals);

// Computes K(left, some of right) a block at a time on the calling thread, and calls
// use(block, rows, columns) while each block is in cache. It may leave out blocks of zeros.
template <class T>
void for_each_block(const Source<T>& source, const Packed<T>& left, const Packed<T>& right,
                    Range columns, const std::function<void(const T*, Range, Range)>& use);

// totals[c][j - columns.begin] += sum over i of weights[c][i] * K(left i, right j).
template <class T>
void multiply(const Source<T>& source, const Packed<T>& left, Weights<T> weights,
              const Packed<T>& right, Range columns, Totals totals);

// Packs `rows` a few panels at a time and calls use(part, packed part, thread) from
// `threads` threads, so that a product never holds a copy of all of them.
template <class T>
void for_each_packed_part(const Source<T>& source, const Selection& rows, int threads,
                          const std::function<void(Range, const Packed<T>&, int)>& use,
                          Index most_rows = std::numeric_limits<Index>::max());

// One for each row of the matrix, of which only those in `rows` are set.
template <class T>
std::vector<RowBound> row_bounds(const Source<T>& source, const Selection& rows);

}  // namespace gramian
