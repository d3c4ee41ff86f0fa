#include "gram/sinks.hpp"

#include <atomic>
#include <vector>

#include "gram/tile.hpp"
#include "runtime/interrupt.hpp"
#include "runtime/threads.hpp"

namespace gramian {
namespace {

// Wide enough that each row of the output is written in long runs.
constexpr Index store_width = 192;

// Between checkpoints, in multiply-adds.
constexpr double checkpoint_work = 1e7;

template <class T>
T* scratch_block(Index size) {
  thread_local Buffer<T> block;
  return block.reserve(size);
}

template <class T>
const T* fill_scratch(const Source<T>& source, const Packed<T>& left, Range rows,
                      const Packed<T>& right, Range columns) {
  T* block = scratch_block<T>(rows.size() * padded<T>(columns.size()));
  source.fill(left, rows, right, columns, block);
  return block;
}

// Returns whether the values are finite, which costs nothing while they are in cache.
template <class T>
bool copy_block(const T* block, Range rows, Range columns, T* out, Index stride) {
  constexpr Index lanes = simd::lanes<T>;
  const Index count = columns.size(), whole = count / lanes * lanes;
  simd::Bits<T> residue{};  // of x - x, which is +0 unless x is infinite or NaN
  bool is_finite = true;
  for (Index i = rows.begin; i < rows.end; ++i, block += padded<T>(count)) {
    T* to = out + i * stride + columns.begin;
    for (Index j = 0; j < whole; j += lanes) {
      const simd::Vector<T> values = simd::load(block + j);
      simd::store(to + j, values);
      residue |= simd::bit_cast<simd::Bits<T>>(values - values);
    }
    for (Index j = whole; j < count; ++j) is_finite &= std::isfinite(to[j] = block[j]);
  }
  return is_finite && !simd::any(residue != 0);
}

// Stores the values of some rows, packed from position 0, in these columns. If `symmetric`, it
// stops at the diagonal and stores the mirror image too.
template <class T>
bool store_block(const Source<T>& source, const Packed<T>& left, Range strip,
                 const Packed<T>& right, Range columns, bool symmetric, T* out, Index stride) {
  const Range rows{strip.begin, symmetric ? std::min(strip.end, columns.end) : strip.end};
  const T* block = fill_scratch(source, left, {0, rows.size()}, right, columns);
  if (symmetric) {
    const Index above = std::min(rows.end, columns.begin) - rows.begin;
    simd::transpose(block, padded<T>(columns.size()), above, columns.size(),
                    out + columns.begin * stride + rows.begin, stride);
  }
  return copy_block(block, rows, columns, out, stride);
}

// A thread works along a strip of rows, which keeps it on pages of its own.
template <class T>
bool store_strips(const Source<T>& source, const Selection& left, const Packed<T>& right,
                  bool symmetric, T* out, Index stride) {
  const Index width = right.size();
  const Range all{0, left.size()};
  const SourceTraits& traits = source.traits();
  const int threads =
      threads_for((traits.cost * width / (symmetric ? 2 : 1) + traits.packing_cost) * all.size());
  const Index share = round_up(all.size() / (2 * threads) + 1, panel_width<T>);
  const Index height =
      threads > 1 && !traits.scatters ? std::min(share, traits.block_rows()) : traits.block_rows();
  const Index strips = all.piece_count(height);
  const Index cuts = threads > 1 ? ceil_div(4 * threads, std::max<Index>(strips, 1)) : 1;
  const Index length = round_up(ceil_div(width, cuts), store_width);
  std::vector<Packed<T>> packed(threads);
  std::atomic<bool> is_finite{true};
  parallel_for(strips * cuts, threads, [&](Index i, int thread) {
    const Range strip = all.piece(i / cuts, height);
    Range columns = Range{0, width}.piece(i % cuts, length);
    if (symmetric) columns.begin = std::max(columns.begin, strip.begin);
    if (columns.size() > 0) source.pack(Side::left, left.slice(strip), packed[thread]);
    for_each_piece(columns, store_width, [&](Range block) {
      checkpoint();
      // Where the diagonal crosses the block, each panel needs only the rows down to its own end.
      const bool is_crossed = symmetric && block.begin < strip.end;
      for_each_piece(block, is_crossed ? panel_width<T> : store_width, [&](Range part) {
        if (!store_block(source, packed[thread], strip, right, part, symmetric, out, stride)) {
          is_finite = false;
        }
      });
    });
  });
  return is_finite;
}

// Returns the block of some left rows against one box of right rows, without the far rows at either
// end. `rows` becomes what is left of them.
template <class T>
const T* fill_near_rows(const Source<T>& source, const Packed<T>& left, Range& rows,
                        std::span<const Range> candidates, const Packed<T>& right, Range columns) {
  const Index stride = padded<T>(columns.size());
  T* block = scratch_block<T>(sum_length * stride);
  Range run{rows.begin, rows.begin};
  rows.end = rows.begin;
  const auto fill_run = [&] {
    if (run.size() == 0) return;
    if (rows.size() == 0) rows = {run.begin, run.begin};
    T* place = block + (run.begin - rows.begin) * stride;
    std::fill(block + rows.size() * stride, place, T(0));
    source.fill(left, run, right, columns, place);
    rows.end = run.end;
  };
  for (const Range group : candidates) {
    if (source.is_zero(left.fine_boxes, group.begin, right.fine_boxes, columns.begin)) continue;
    if (group.begin != run.end) {
      fill_run();
      run.begin = group.begin;
    }
    run.end = group.end;
  }
  fill_run();
  return block;
}

// A block lies within one sum of `sum_length` terms, so the zeros that it omits change no bits.
template <class T>
void for_each_near_block(const Source<T>& source, const Packed<T>& left, const Packed<T>& right,
                         Range columns, const std::function<void(const T*, Range, Range)>& use) {
  std::vector<Range> candidates;
  for_each_aligned_piece(columns, right.coarse_boxes.group(), [&](Range piece) {
    for_each_piece({0, left.size()}, sum_length, [&](Range terms) {
      if (terms.begin % (256 * sum_length) == 0) checkpoint();
      if (source.is_zero(left.coarse_boxes, terms.begin, right.coarse_boxes, piece.begin)) return;
      candidates.clear();
      for_each_piece(terms, left.fine_boxes.group(), [&](Range group) {
        if (source.is_zero(left.fine_boxes, group.begin, right.coarse_boxes, piece.begin)) return;
        candidates.push_back(group);
      });
      for_each_aligned_piece(piece, right.fine_boxes.group(), [&](Range part) {
        Range rows = terms;
        const T* block = fill_near_rows(source, left, rows, candidates, right, part);
        if (rows.size() > 0) use(block, rows, part);
      });
    });
  });
}

// out[c][r] += a[r] . b[c]
template <int Rows, int Count, class T>
[[gnu::noinline]] void add_dot_products(const T* a, Index a_stride, const T* b, Index b_stride,
                                        Index length, double* out, Index out_stride) {
  simd::Vector<T> sums[Count][Rows] = {};
  const Index whole = length / simd::lanes<T> * simd::lanes<T>;
  for (Index k = 0; k < whole; k += simd::lanes<T>) {
    simd::Vector<T> rows[Rows];
    GRAMIAN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      __builtin_prefetch(a + (Rows + r) * a_stride + k);
      rows[r] = simd::load(a + r * a_stride + k);
    }
    GRAMIAN_UNROLL
    for (int c = 0; c < Count; ++c) {
      const simd::Vector<T> weights = simd::load(b + c * b_stride + k);
      GRAMIAN_UNROLL
      for (int r = 0; r < Rows; ++r) sums[c][r] = simd::multiply_add(rows[r], weights, sums[c][r]);
    }
  }
  GRAMIAN_UNROLL
  for (int c = 0; c < Count; ++c) {
    GRAMIAN_UNROLL
    for (int r = 0; r < Rows; ++r) out[c * out_stride + r] += simd::horizontal_sum(sums[c][r]);
  }
  for (Index k = whole; k < length; ++k) {
    for (int c = 0; c < Count; ++c) {
      for (int r = 0; r < Rows; ++r) {
        out[c * out_stride + r] += double{a[r * a_stride + k]} * b[c * b_stride + k];
      }
    }
  }
}

}  // namespace

template <class T>
bool store(const Source<T>& source, const Selection& left, const Packed<T>& right, T* out,
           Index stride) {
  return store_strips(source, left, right, false, out, stride);
}

template <class T>
bool store_symmetric(const Source<T>& source, const Packed<T>& right, T* out, Index stride) {
  return store_strips(source, right.origin, right, true, out, stride);
}

template <class T>
void multiply_block(const T* block, Index stride, Index rows, Index columns, Weights<T> weights,
                    Totals totals) {
  for_each_piece({0, columns}, panel_width<T>, [&](Range panel) {
    const auto add = [to = totals.from(panel.begin)](Index c, Index column, simd::Vector<T> sum) {
      simd::add_to(to.values + c * to.stride + column, sum);
    };
    for_each_piece({0, rows}, sum_length, [&](Range terms) {
      reduce_panel<Product>(weights.values + terms.begin, weights.stride, weights.count,
                            block + terms.begin * stride + panel.begin, stride, panel.size(),
                            terms.size(), add);
    });
  });
}

template <class T>
void multiply_block_rows(const T* block, Index stride, Index rows, Index columns,
                         Weights<T> weights, Totals totals) {
  constexpr int most_rows = simd::tile_rows / 2, most_weights = 4;
  // The sums within a lane, and those across lanes, stay within the length of the other products'.
  for_each_piece({0, columns}, sum_length * simd::lanes<T> / 2, [&](Range terms) {
    for_each_piece({0, rows}, most_rows, [&](Range few) {
      for_each_piece({0, weights.count}, most_weights, [&](Range some) {
        with_constant<most_rows>(few.size(), [&](auto height) {
          with_constant<most_weights>(some.size(), [&](auto count) {
            add_dot_products<height, count>(
                block + few.begin * stride + terms.begin, stride,
                weights.values + some.begin * weights.stride + terms.begin, weights.stride,
                terms.size(), totals.values + some.begin * totals.stride + few.begin,
                totals.stride);
          });
        });
      });
    });
  });
}

template <class T>
void for_each_block(const Source<T>& source, const Packed<T>& left, const Packed<T>& right,
                    Range columns, const std::function<void(const T*, Range, Range)>& use) {
  if (source.traits().density < 1) return for_each_near_block(source, left, right, columns, use);
  // A block stays in L1, but a few left rows are best scattered once for many panels.
  const bool few_scattered = source.traits().scatters && 2 * left.size() < columns.size();
  const Index panels = std::max<Index>(1, sum_length / std::max<Index>(left.size(), 1));
  const Index width = few_scattered
                          ? columns.size()
                          : std::max(panels * panel_width<T>, source.traits().block_columns);
  double work = 0;
  for_each_piece({0, left.size()}, source.traits().block_rows(), [&](Range rows) {
    for_each_piece(columns, width, [&](Range panel) {
      use(fill_scratch(source, left, rows, right, panel), rows, panel);
    });
    work += source.traits().cost * rows.size() * columns.size();
    if (work > checkpoint_work) {
      checkpoint();
      work = 0;
    }
  });
}

template <class T>
void multiply(const Source<T>& source, const Packed<T>& left, Weights<T> weights,
              const Packed<T>& right, Range columns, Totals totals) {
  for_each_block<T>(source, left, right, columns, [&](const T* block, Range rows, Range panel) {
    multiply_block(block, padded<T>(panel.size()), rows.size(), panel.size(),
                   weights.from(rows.begin), totals.from(panel.begin - columns.begin));
  });
}

template <class T>
void for_each_packed_part(const Source<T>& source, const Selection& rows, int threads,
                          const std::function<void(Range, const Packed<T>&, int)>& use,
                          Index most_rows) {
  std::vector<Packed<T>> parts(threads);
  parallel_pieces(rows.size(), panel_width<T>,
                  std::min(most_rows, source.traits().template task_columns<T>()), threads,
                  [&](Range part, int thread) {
                    source.pack(Side::right, rows.slice(part), parts[thread]);
                    use(part, parts[thread], thread);
                  });
}

template <class T>
std::vector<RowBound> row_bounds(const Source<T>& source, const Selection& rows) {
  std::vector<RowBound> bounds(rows.matrix().rows);
  for_each_packed_part<T>(source, rows, threads_for(32 * source.traits().cost * rows.size()),
                          [&](Range part, const Packed<T>& packed, int) {
                            std::vector<RowBound> own(part.size());
                            source.bounds(packed, own.data());
                            for (Index i = 0; i < part.size(); ++i) {
                              bounds[packed.origin[i]] = own[i];
                            }
                          });
  return bounds;
}

#define GRAMIAN_INSTANTIATE(T)                                                                    \
  template std::vector<RowBound> row_bounds(const Source<T>&, const Selection&);                  \
  template bool store(const Source<T>&, const Selection&, const Packed<T>&, T*, Index);           \
  template bool store_symmetric(const Source<T>&, const Packed<T>&, T*, Index);                   \
  template void multiply_block_rows(const T*, Index, Index, Index, Weights<T>, Totals);           \
  template void multiply_block(const T*, Index, Index, Index, Weights<T>, Totals);                \
  template void for_each_block(const Source<T>&, const Packed<T>&, const Packed<T>&, Range,       \
                               const std::function<void(const T*, Range, Range)>&);               \
  template void multiply(const Source<T>&, const Packed<T>&, Weights<T>, const Packed<T>&, Range, \
                         Totals);                                                                 \
  template void for_each_packed_part(const Source<T>&, const Selection&, int,                     \
                                     const std::function<void(Range, const Packed<T>&, int)>&,    \
                                     Index);
GRAMIAN_INSTANTIATE(float)
GRAMIAN_INSTANTIATE(double)

}  // namespace gramian
