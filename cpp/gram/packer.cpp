#include "gram/packer.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/threads.hpp"

namespace gramian {
namespace {

// The centre is the median of the means of a few groups of rows, so that outliers cannot drag it.
constexpr Index sample_groups = 5;
constexpr Index sample_size = 12 * sample_groups;

// A term of a sparse row costs about this many terms of a dense one, and more if it is scattered.
constexpr double sparse_term_cost = 2.5, scattered_term_cost = 4;

// Up to this many, differences cost no more than norms and the search for what they cancel.
constexpr Index few_features = 10;

std::vector<Index> evenly_spaced_rows(Index rows) {
  std::vector<Index> sample(std::min(rows, sample_size));
  for (Index i = 0; i < std::ssize(sample); ++i) sample[i] = i * rows / std::ssize(sample);
  return sample;
}

double mean_nonzeros(const ColumnView& view, const Selection& sample) {
  const Matrix& matrix = sample.matrix();
  if (matrix.is_sparse() && view.has_all_columns()) {
    return static_cast<double>(matrix.stored_count()) / std::max<Index>(matrix.rows, 1);
  }
  Index count = 0;
  for (Index i = 0; i < sample.size(); ++i) {
    view.visit_row(sample, i, [&](const auto& row) {
      for (Index k = 0; k < row.size; ++k) count += row.value(k) != 0;
    });
  }
  return static_cast<double>(count) / std::max<Index>(sample.size(), 1);
}

// The columns that are non-zero in two of the first three rows: a superset, nearly always, of those
// worth centring, found without an array as wide as the data.
std::vector<std::int32_t> often_used_columns(const ColumnView& view, const Selection& sample) {
  std::vector<std::int32_t> used, often;
  for (Index i = 0; i < std::min<Index>(sample.size(), 3); ++i) {
    view.visit_row(sample, i, [&](const auto& row) {
      for (Index k = 0; k < row.size; ++k) {
        if (row.value(k) != 0) used.push_back(static_cast<std::int32_t>(row.column(k)));
      }
    });
  }
  std::sort(used.begin(), used.end());
  for (std::size_t k = 1; k < used.size(); ++k) {
    if (used[k] == used[k - 1] && (often.empty() || often.back() != used[k])) {
      often.push_back(used[k]);
    }
  }
  return often;
}

// The norms of a vector's worth of rows. Both sides, dense or sparse, sum them in float64 in the
// order of the features, so that K(i, j) and K(j, i) have the same bits.
template <class T, class Overlap>
class Norms {
 public:
  static constexpr Index lanes = simd::lanes<T>;

  // Adds `count` features of the rows, whose padding must be readable, and shows each to `visit`.
  template <class Visitor>
  GRAMIAN_INLINE void add(const T* rows, Index stride, Index count, Visitor visit) {
    for_each_piece({0, count}, lanes, [&](Range square) {
      alignas(64) T turned[lanes * lanes];
      simd::transpose_square(rows + square.begin, stride, turned, lanes);
      for (Index k = 0; k < square.size(); ++k) {
        const simd::Vector<T> feature = simd::load(turned + k * lanes);
        visit(square.begin + k, feature);
        simd::for_each_as_double(feature, [&](int offset, auto x) {
          auto& sum = sums_[offset / simd::lanes<double>];
          sum = Overlap::add_norm(sum, x);
        });
      }
    });
  }

  void write(T* out) const {
    for (Index r = 0; r < lanes; ++r) {
      out[r] = static_cast<T>(sums_[r / simd::lanes<double>][r % simd::lanes<double>]);
    }
  }

 private:
  simd::Vector<double> sums_[lanes / simd::lanes<double>] = {};
};

}  // namespace

template <class T>
Packer<T>::Packer(const Matrix& typical, ColumnView view, Measure measure, double scale,
                  double harmless_norms)
    : view_(std::move(view)), measure_(measure), scale_(scale), features_(view_.size()) {
  for (const double gamma : view_.gammas()) {
    factors_.push_back(scale * (degree_of(measure) == 2 ? std::sqrt(gamma) : gamma));
  }
  const std::vector<Index> sampled_rows = evenly_spaced_rows(typical.rows);
  const Selection sample(typical, sampled_rows);
  const double nonzeros = mean_nonzeros(view_, sample);
  const bool too_wide = typical.is_sparse() && features_ > std::max(256.0, 12 * nonzeros);
  const double sparse_terms = (too_wide ? scattered_term_cost : sparse_term_cost) * nonzeros + 8;
  layout_ = too_wide                   ? Layout::sparse
            : sparse_terms < features_ ? Layout::sparse_left
                                       : Layout::dense;
  choose_centre(sample);
  sums_differences_ = measure == Measure::squared_distance && features_ <= depth_step &&
                      (features_ <= few_features || 2 * large_norm(sample) >= harmless_norms);
  if (sums_differences_ && std::exchange(layout_, Layout::dense) != Layout::dense) {
    choose_centre(sample);
  }
  terms_ = layout_ == Layout::dense ? features_ : sparse_terms;
}

// The squared length of a packed row, which about one row in twenty exceeds.
template <class T>
double Packer<T>::large_norm(const Selection& sample) const {
  std::array<double, sample_size> norms{};
  for (Index i = 0; i < sample.size(); ++i) {
    T row[depth_step];
    read_dense(sample, i, {0, features_}, scale_, row);
    double norm = 0;
#pragma omp simd reduction(+ : norm)
    for (Index k = 0; k < features_; ++k) norm += double{row[k]} * row[k];
    norms[i] = norm;
  }
  const auto large = norms.begin() + sample.size() / 20;
  std::ranges::nth_element(norms, large, std::greater{});
  return *large;
}

template <class T>
void Packer<T>::choose_centre(const Selection& sample) {
  if (layout_ != Layout::sparse) centre_.assign(features_, 0);
  centre_columns_.clear();
  centre_values_.clear();
  if (measure_ != Measure::squared_distance && measure_ != Measure::manhattan) return;
  std::vector<std::int32_t> columns;
  if (layout_ == Layout::dense) {
    for (Index k = 0; k < features_; ++k) columns.push_back(static_cast<std::int32_t>(k));
  } else {
    columns = often_used_columns(view_, sample);
  }
  const Index count = std::ssize(columns), groups = std::min(sample_groups, sample.size());
  std::vector<std::array<double, sample_groups>> means(count);
  std::vector<Index> uses(count);
  for (Index i = 0; i < sample.size(); ++i) {
    const double share = 1.0 / ceil_div(sample.size() - i % groups, groups);
    view_.visit_row(sample, i, [&](const auto& row) {
      for (Index c = 0, k = 0; c < count; ++c) {
        if (row.dense) k = columns[c];
        while (k < row.size && row.column(k) < columns[c]) ++k;
        if (k == row.size || row.column(k) != columns[c]) continue;
        means[c][i % groups] += share * row.value(k);
        uses[c] += row.value(k) != 0;
      }
    });
  }
  double squared_length = 0;
  for (Index c = 0; c < count; ++c) {
    // Centring a column that is often zero would fill in a sparse layout.
    if (layout_ != Layout::dense && 10 * uses[c] < 9 * sample.size()) continue;
    std::nth_element(means[c].begin(), means[c].begin() + groups / 2, means[c].begin() + groups);
    centre_columns_.push_back(columns[c]);
    centre_values_.push_back(means[c][groups / 2]);
    const double factor = factors_.empty() ? scale_ : factors_[columns[c]];
    squared_length = Product::add_norm(squared_length, centre_values_.back() * factor);
  }
  if (layout_ != Layout::dense && squared_length < 0.1) {
    // Too small to cost any digits, and merging it into each sparse row takes time.
    centre_columns_.clear();
    centre_values_.clear();
  }
  for (std::size_t c = 0; c < centre_columns_.size() && !centre_.empty(); ++c) {
    centre_[centre_columns_[c]] = centre_values_[c];
  }
}

template <class T>
[[gnu::flatten]] double Packer<T>::scale_of(const Selection& rows, Index i) const {
  if (measure_ != Measure::cosine) return scale_;
  return view_.visit_row(rows, i, [](const auto row) {
    const double largest = largest_value(row);
    double sum = 0;
    if (largest < std::numeric_limits<double>::min()) return 0.0;
    const double unit = 1 / largest;  // keeps the squares in range
#pragma omp simd reduction(+ : sum)
    for (Index k = 0; k < row.size; ++k) sum += (row.value(k) * unit) * (row.value(k) * unit);
    return unit / std::sqrt(sum);
  });
}

// Calls visit(factor), where factor(k) multiplies feature k.
template <class T>
template <class Visitor>
GRAMIAN_INLINE void Packer<T>::with_factors(double scale, Visitor&& visit) const {
  if (factors_.empty()) return visit([scale](Index) { return scale; });
  visit([factors = factors_.data()](Index k) { return factors[k]; });
}

template <class T>
GRAMIAN_INLINE void Packer<T>::read_dense(const Selection& rows, Index i, Range columns,
                                          double scale, T* out) const {
  const Index first = columns.begin, count = columns.size();
  const double* centre = centre_.data() + first;
  with_factors(scale, [&](auto factor) {
    const auto packed = [=](double value, Index k) {
      return static_cast<T>((value - centre[k]) * factor(first + k));
    };
    view_.visit_row(rows, i, columns, [&]<class Row>(const Row& row) {
      if constexpr (Row::dense) {
        const auto* values = row.values + first;
#pragma omp simd
        for (Index k = 0; k < count; ++k) out[k] = packed(values[k], k);
      } else {
        for (Index k = 0; k < count; ++k) out[k] = packed(0, k);
        Index k = std::lower_bound(row.columns, row.columns + row.size, first) - row.columns;
        for (; k < row.size && row.column(k) < columns.end; ++k) {
          out[row.column(k) - first] = packed(row.value(k), row.column(k) - first);
        }
      }
    });
  });
}

// Writes the non-zeros and returns their count. It may write one entry past them.
template <class T>
[[gnu::flatten]] Index Packer<T>::read_sparse(const Selection& rows, Index i,
                                              SparseEntry<T>* out) const {
  Index written = 0;
  with_factors(scale_of(rows, i), [&](auto factor) {
    view_.visit_row(rows, i, [&](const auto& row) {
      Index count = 0;
      const auto append = [&](Index column, double value, double centre) {
        out[count] = {static_cast<std::int32_t>(column),
                      static_cast<T>((value - centre) * factor(column))};
        count += value != centre;
      };
      if (centre_columns_.empty()) {
        for (Index k = 0; k < row.size; ++k) append(row.column(k), row.value(k), 0);
      } else {
        const SparseRow centre{centre_values_.data(), centre_columns_.data(),
                               std::ssize(centre_values_)};
        merge_rows(row, centre, append);
      }
      written = count;
    });
  });
  return written;
}

template <class T>
template <class Overlap>
[[gnu::flatten]] void Packer<T>::pack_dense_rows(Range part, Packed<T>& packed) const {
  const Index stride = row_stride();
  for_each_piece(part, simd::lanes<T>, [&](Range rows) {
    T* first = &packed.values[rows.begin * stride];
    for (Index r = 0; r < rows.size(); ++r) {
      read_dense(packed.origin, rows.begin + r, {0, features_},
                 scale_of(packed.origin, rows.begin + r), first + r * stride);
    }
    std::fill(first + rows.size() * stride, first + simd::lanes<T> * stride, T(0));
    Norms<T, Overlap> norms;
    norms.add(first, stride, features_, [](Index, auto) {});
    norms.write(&packed.norms[rows.begin]);
  });
}

template <class T>
template <class Overlap>
void Packer<T>::pack_sparse_rows(Range part, Packed<T>& packed) const {
  for (Index i = part.begin; i < part.end; ++i) {
    Range& span = packed.spans[i];
    span.end = span.begin + read_sparse(packed.origin, i, packed.entries.data() + span.begin);
    double norm = 0;
    for (Index k = span.begin; k < span.end; ++k) {
      norm = Overlap::add_norm(norm, double{packed.entries[k].value});
    }
    packed.norms[i] = static_cast<T>(norm);
  }
}

// A panel holds feature k of its rows at [k * width, (k + 1) * width).
template <class T>
template <class Overlap>
[[gnu::flatten]] void Packer<T>::pack_panel(Range part, Packed<T>& packed) const {
  constexpr Index lanes = simd::lanes<T>, width = panel_width<T>, stretch = 256;
  T* panel = packed.values.data() + part.begin * features_;
  for_each_piece(part, lanes, [&](Range rows) {
    alignas(64) T staged[lanes * stretch];
    double scales[lanes];
    for (Index r = 0; r < rows.size(); ++r) scales[r] = scale_of(packed.origin, rows.begin + r);
    Norms<T, Overlap> norms;
    for_each_piece({0, features_}, stretch, [&](Range columns) {
      const Index stride = padded<T>(columns.size());
      for (Index r = 0; r < rows.size(); ++r) {
        read_dense(packed.origin, rows.begin + r, columns, scales[r], staged + r * stride);
      }
      std::fill(staged + rows.size() * stride, staged + lanes * stride, T(0));
      T* to = panel + columns.begin * width + (rows.begin - part.begin);
      norms.add(staged, stride, columns.size(),
                [=](Index k, simd::Vector<T> feature) { simd::store(to + k * width, feature); });
    });
    norms.write(&packed.norms[rows.begin]);
  });
}

template <class T>
void Packer<T>::prepare(const Matrix& data) {
  constexpr double most_bytes = 32 << 20;
  const bool is_smaller = layout_ != Layout::dense || sizeof(T) == 4;
  if (!is_smaller || sizeof(T) * std::max(terms_, 16.0) * data.rows > most_bytes) return;
  Packed<T> all;
  pack(Side::left, Selection(data), all);
  prepared_ = std::move(all);
}

// Copies whole vectors of dense rows, and adds rows of zeros up to `height`.
template <class T>
GRAMIAN_INLINE void Packer<T>::gather_prepared(const Selection& rows, Range columns, Index height,
                                               T* out) const {
  const Index stride = row_stride(), count = columns.size();
  const T* values = prepared_.values.data() + columns.begin;
  for (Index i = 0; i < rows.size(); ++i) {
    const T* row = values + rows[i] * stride;
    for (Index k = 0; k < count; k += simd::lanes<T>) {
      simd::store(out + i * count + k, simd::load(row + k));
    }
  }
  std::fill(out + rows.size() * count, out + height * count, T(0));
}

template <class T>
void Packer<T>::copy_prepared_rows(Range part, Packed<T>& packed) const {
  for (Index i = part.begin; i < part.end; ++i) packed.norms[i] = prepared_.norms[packed.origin[i]];
  if (layout_ == Layout::dense) {
    const Index stride = row_stride();
    return gather_prepared(packed.origin.slice(part), {0, stride}, padded<T>(part.size()),
                           &packed.values[part.begin * stride]);
  }
  for (Index i = part.begin; i < part.end; ++i) {
    const Range from = prepared_.spans[packed.origin[i]];
    Range& to = packed.spans[i];
    to.end = to.begin + from.size();
    std::copy_n(&prepared_.entries[from.begin], from.size(), &packed.entries[to.begin]);
  }
}

template <class T>
void Packer<T>::copy_prepared_panel(Range part, Packed<T>& packed) const {
  constexpr Index lanes = simd::lanes<T>, width = panel_width<T>;
  T* panel = packed.values.data() + part.begin * features_;
  for (Index i = part.begin; i < part.end; ++i) packed.norms[i] = prepared_.norms[packed.origin[i]];
  if (layout_ == Layout::dense) {
    return for_each_piece({0, features_}, lanes, [&](Range columns) {
      alignas(64) T rows[width * lanes], turned[lanes * width];
      gather_prepared(packed.origin.slice(part), {columns.begin, columns.begin + lanes}, width,
                      rows);
      T* to = columns.size() == lanes ? panel + columns.begin * width : turned;
      for (Index r = 0; r < width; r += lanes) {
        simd::transpose_square(rows + r * lanes, lanes, to + r, width);
      }
      if (to == turned) std::copy_n(turned, columns.size() * width, panel + columns.begin * width);
    });
  }
  std::fill_n(panel, width * features_, T(0));
  for (Index i = part.begin; i < part.end; ++i) {
    const Range span = prepared_.spans[packed.origin[i]];
    for (Index k = span.begin; k < span.end; ++k) {
      const auto [column, value] = prepared_.entries[k];
      panel[column * width + (i - part.begin)] = value;
    }
  }
}

template <class T>
void Packer<T>::pack(Side side, const Selection& rows, Packed<T>& packed) const {
  constexpr Index width = panel_width<T>;
  const Index count = rows.size(), whole = round_up(count, width);
  const bool sparse =
      layout_ == Layout::sparse || (layout_ == Layout::sparse_left && side == Side::left);
  const bool is_prepared = prepared_.size() > 0 && &rows.matrix() == &prepared_.origin.matrix();
  packed.origin = rows;
  T* norms = packed.norms.reserve(whole);
  std::fill(norms + count, norms + whole, T(0));
  Index size = side == Side::left ? padded<T>(count) * row_stride() : whole * features_;
  if (sparse) {
    Range* spans = packed.spans.reserve(count);
    size = 0;
    for (Index i = 0; i < count; ++i) {
      spans[i].begin = size;
      if (is_prepared) {
        size += prepared_.spans[rows[i]].size() + 1;
        continue;
      }
      size += std::ssize(centre_columns_) + 1 + view_.visit_row(rows, i, [](const auto& row) {
        if (!row.dense) return row.size;
        Index nonzeros = 0;
        for (Index k = 0; k < row.size; ++k) nonzeros += row.value(k) != 0;
        return nonzeros;
      });
    }
    packed.entries.reserve(size);
  } else {
    packed.values.reserve(size);
  }
  const int threads = threads_for(packing_cost() * count);
  with_overlap(measure_, [&]<class Overlap>(Overlap) {
    parallel_pieces(count, side == Side::left ? simd::lanes<T> : width, 32 * width, threads,
                    [&](Range part, int) {
                      if (is_prepared && (sparse || side == Side::left))
                        return copy_prepared_rows(part, packed);
                      if (sparse) return pack_sparse_rows<Overlap>(part, packed);
                      if (side == Side::left) return pack_dense_rows<Overlap>(part, packed);
                      for_each_piece(part, width, [&](Range panel) {
                        is_prepared ? copy_prepared_panel(panel, packed)
                                    : pack_panel<Overlap>(panel, packed);
                      });
                    });
  });
  simd::Vector<T> largest{};
  for (Index i = 0; i < whole; i += simd::lanes<T>) {
    largest = simd::max(largest, simd::load(norms + i));
  }
  packed.largest_norm = simd::horizontal_max(largest);
}

template class Packer<float>;
template class Packer<double>;

}  // namespace gramian
