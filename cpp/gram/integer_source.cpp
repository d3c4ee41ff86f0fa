#include "gram/integer_source.hpp"

#include <atomic>

#include "gram/feature_source.hpp"
#include "gram/packer.hpp"
#include "gram/tanimoto.hpp"
#include "runtime/threads.hpp"

namespace gramian {

// Two features to a word.
struct IntegerRows {
  Index depth, stride;  // in words
  double step;
  Buffer<std::int32_t> words, norms;
};

namespace {

using Word = std::int32_t;
constexpr Index width = panel_width<Word>;

// No distance or partial sum then leaves the range of a word.
constexpr double largest_norm = 1 << 28;

struct PairProduct {
  static GRAMIAN_INLINE simd::Vector<Word> add(simd::Vector<Word> sum, Word x,
                                               simd::Vector<Word> y) {
    return sum + simd::multiply_pairs(simd::broadcast(x), y);
  }
};

double cost_of(Index features) { return features / 2.0 + map_cost; }

// Writes the multiples of `step` and their squared norm, or returns false if the row has others.
// An entry may be off by what a division in float64 leaves.
template <class Row>
bool round_row(const Row& row, double step, std::int16_t* out, Word& norm) {
  constexpr double shifter = 0x1.8p52;  // adding it rounds to a whole number
  const double inverse = 1 / step, slack = step == 1 ? 0 : 4 * unit_roundoff<double>;
  double sum = 0, misfit = 0;
#pragma omp simd reduction(+ : sum) reduction(max : misfit)
  for (Index k = 0; k < row.size; ++k) {
    const double shifted = row.value(k) * inverse + shifter, whole = shifted - shifter;
    misfit =
        std::max(misfit, std::abs(row.value(k) - whole * step) - slack * std::abs(row.value(k)));
    sum += whole * whole;
    out[row.column(k)] = static_cast<std::int16_t>(simd::bit_cast<std::uint64_t>(shifted));
  }
  if (misfit > 0 || !(sum <= largest_norm)) return false;
  norm = static_cast<Word>(sum);
  return true;
}

// The step of a sample of the rows: 1, or else their least entry. It is 0 if neither fits.
double guess_step(const ColumnView& view, const Matrix& data) {
  const auto for_each_sampled = [&](auto visit) {
    for (Index i = 0; i < data.rows; i += 1 + data.rows / 16) {
      view.visit_row(Selection(data), i, visit);
    }
  };
  double least = HUGE_VAL;
  for_each_sampled([&](const auto& row) {
    for (Index k = 0; k < row.size; ++k) {
      least = std::min(least, row.value(k) != 0 ? std::abs(row.value(k)) : HUGE_VAL);
    }
  });
  std::vector<std::int16_t> rounded(view.size());
  for (const double step : {1.0, least}) {
    bool fits = std::isnormal(step);
    Word norm;
    for_each_sampled(
        [&](const auto& row) { fits = fits && round_row(row, step, &rounded[0], norm); });
    if (fits) return step;
  }
  return 0;
}

template <class T>
class IntegerSource final : public Source<T> {
 public:
  explicit IntegerSource(const Kernel& kernel)
      : rows_(kernel.integer_rows),
        function_(kernel_function<T>(kernel)),
        kernel_(kernel),
        unit_(kernel.gamma * rows_->step * rows_->step) {
    kernel_.gamma = 1;
    this->traits_ = {.cost = cost_of(2 * rows_->depth),
                     .packing_cost = 100.0 * rows_->depth + 500,
                     .positive_definite = function_.positive_definite,
                     .block_columns = width};
  }

  void pack(Side side, const Selection& rows, Packed<T>& packed) const override {
    const Index whole = round_up(rows.size(), width), stride = rows_->stride;
    packed.origin = rows;
    // The last vector of a tile can reach past its panel.
    Word* words = packed.words.reserve(whole * (stride + 1) + width);
    Word* norms = words + whole * stride;
    std::fill(norms + rows.size(), norms + whole + width, 0);
    const int threads = threads_for(this->traits_.packing_cost * rows.size());
    parallel_pieces(rows.size(), width, 32 * width, threads, [&](Range part, int) {
      for (Index i = part.begin; i < part.end; ++i) norms[i] = rows_->norms[rows[i]];
      for_each_piece(part, width, [&](Range panel) {
        Word* to = words + panel.begin * stride;
        Word* staged = side == Side::left ? to : scratch(width * stride);
        for (Index i = 0; i < panel.size(); ++i) {
          std::copy_n(&rows_->words[rows[panel.begin + i] * stride], stride, staged + i * stride);
        }
        if (side == Side::left) return;
        std::fill(staged + panel.size() * stride, staged + width * stride, 0);
        simd::transpose(staged, stride, width, stride, to, width);
      });
    });
  }

  void fill(const Packed<T>& left, Range rows, const Packed<T>& right, Range columns,
            T* block) const override {
    const Index stride = padded<T>(columns.size());
    Word* dots = scratch(rows.size() * width);
    const T unit = static_cast<T>(unit_);
    for_each_aligned_piece(columns, width, [&](Range part) {
      sum_products(left, rows, right, part, dots);
      const Word* right_norms = norms_of(right) + part.begin;
      const Index count = padded<T>(part.size());
      for (Index i = 0; i < rows.size(); ++i) {
        const Word *own = dots + i * width, norm = norms_of(left)[rows.begin + i];
        T* out = block + i * stride + (part.begin - columns.begin);
        for (Index j = 0; j < count; j += simd::lanes<T>) {
          typename simd::VectorOf<Word, simd::lanes<T> * sizeof(Word)>::type measure, norms;
          std::memcpy(&measure, own + j, sizeof measure);
          std::memcpy(&norms, right_norms + j, sizeof norms);
          if (is_distance(function_.measure)) measure = norm + norms - 2 * measure;
          const auto value = __builtin_convertvector(measure, simd::Vector<T>);
          simd::store(out + j,
                      function_.measure == Measure::tanimoto
                          ? tanimoto(value, __builtin_convertvector(norm + norms, simd::Vector<T>))
                          : unit * value);
        }
      }
    });
    function_.map(kernel_, block, rows.size() * stride);
  }

  void diagonal(const Packed<T>& packed, T* out) const override {
    function_.map_diagonal(kernel_, packed.size(), out, [&](Index i) {
      return static_cast<T>(unit_) * static_cast<T>(norms_of(packed)[i]);
    });
  }

  void bounds(const Packed<T>& packed, RowBound* out) const override {
    // The sums are exact, which leaves the roundings of the entries and of the unit.
    for (Index i = 0; i < packed.size(); ++i) {
      out[i] = function_.bound(kernel_, unit_ * norms_of(packed)[i], 12 * unit_roundoff<T>);
    }
  }

 private:
  static Word* scratch(Index size) {
    thread_local Buffer<Word> buffer;
    return buffer.reserve(size);
  }

  const Word* norms_of(const Packed<T>& packed) const {
    return &packed.words[round_up(packed.size(), width) * rows_->stride];
  }

  // For columns within one panel.
  void sum_products(const Packed<T>& left, Range rows, const Packed<T>& right, Range columns,
                    Word* dots) const {
    const Index stride = rows_->stride, depth = rows_->depth, offset = columns.begin % width;
    const Word* panel = &right.words[(columns.begin - offset) * stride + offset];
    for_each_piece({0, depth}, ceil_div(depth, ceil_div(depth, depth_step)), [&](Range part) {
      reduce_panel<PairProduct, true>(
          &left.words[rows.begin * stride + part.begin], stride, rows.size(),
          panel + part.begin * width, width, columns.size(), part.size(),
          [=](Index row, Index column, simd::Vector<Word> sum) {
            Word* to = dots + row * width + column;
            simd::store(to, part.begin == 0 ? sum : sum + simd::load(to));
          });
    });
  }

  std::shared_ptr<const IntegerRows> rows_;
  KernelFunction<T> function_;
  Kernel kernel_;  // its gamma is in the unit
  double unit_;    // of the integers' dot products and distances
};

// Returns null unless the kernel's columns have that form, and it is then faster.
std::shared_ptr<const IntegerRows> as_integer_rows(const Kernel& kernel, const Matrix& data) {
  if (!simd::has_pair_products || !kernel.column_gammas.empty()) return nullptr;
  const Measure measure = kernel_function<double>(kernel).measure;
  if (measure != Measure::dot && measure != Measure::squared_distance &&
      measure != Measure::tanimoto) {
    return nullptr;
  }
  const ColumnView view(kernel, data.columns);
  const double cost = cost_of(view.size());
  if (cost > 0.7 * (view.size() + map_cost)) return nullptr;
  // At the same cost in float32, integers still win in float64 and in packing.
  if (cost > 1.15 * make_feature_source<double>(kernel, data)->traits().cost) return nullptr;
  const double step = guess_step(view, data), unit = kernel.gamma * step * step;
  if (!(unit > 1e-20 && unit < 1e20)) return nullptr;

  const Index depth = ceil_div(view.size(), 2), stride = padded<Word>(depth);
  auto rows = std::make_shared<IntegerRows>(IntegerRows{depth, stride, step, {}, {}});
  rows->words.reserve(data.rows * stride);
  rows->norms.reserve(data.rows);
  std::atomic<bool> fits{true};
  parallel_pieces(data.rows, 1, 256, threads_for(32.0 * data.stored_count()), [&](Range part, int) {
    std::vector<std::int16_t> rounded(2 * stride);
    for (Index i = part.begin; i < part.end && fits; ++i) {
      if (data.is_sparse()) std::ranges::fill(rounded, 0);
      view.visit_row(Selection(data), i, [&](const auto& row) {
        if (!round_row(row, step, rounded.data(), rows->norms[i])) fits = false;
      });
      std::memcpy(&rows->words[i * stride], rounded.data(), stride * sizeof(Word));
    }
  });
  return fits ? rows : nullptr;
}

}  // namespace

Kernel with_integer_rows(Kernel kernel, const Matrix& data) {
  for (Kernel& part : kernel.parts) part = with_integer_rows(std::move(part), data);
  if (kernel.has_function()) kernel.integer_rows = as_integer_rows(kernel, data);
  return kernel;
}

template <class T>
std::unique_ptr<Source<T>> make_integer_source(const Kernel& kernel) {
  return std::make_unique<IntegerSource<T>>(kernel);
}

template std::unique_ptr<Source<float>> make_integer_source(const Kernel&);
template std::unique_ptr<Source<double>> make_integer_source(const Kernel&);

}  // namespace gramian
