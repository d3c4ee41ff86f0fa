#include "gram/gram.hpp"

#include <optional>
#include <vector>

#include "gram/sinks.hpp"
#include "gram/spatial.hpp"
#include "gram/symmetric_product.hpp"
#include "runtime/threads.hpp"

namespace gramian {
namespace {

// V, with `width` columns, and the result of a product with it. Both are row-major.
struct Operands {
  const double* v;
  Index width;
  double* out;
};

// Some rows of V as weights, one column after another.
template <class T>
std::vector<T> transposed_weights(Operands operands, const Selection& rows) {
  std::vector<T> weights(rows.size() * operands.width);
  for_each_piece({0, rows.size()}, 64, [&](Range part) {
    for (Index c = 0; c < operands.width; ++c) {
      for (Index i = part.begin; i < part.end; ++i) {
        weights[c * rows.size() + i] = static_cast<T>(operands.v[rows[i] * operands.width + c]);
      }
    }
  });
  return weights;
}

// Writes the totals of `rows` to their rows of the result.
void write_totals(Totals totals, const Selection& rows, Operands operands) {
  const Index width = operands.width;
  std::vector<double> turned(48 * width);
  for_each_piece({0, rows.size()}, 48, [&](Range part) {
    simd::transpose(totals.values + part.begin, totals.stride, width, part.size(), turned.data(),
                    width);
    for (Index i = 0; i < part.size(); ++i) {
      std::copy_n(turned.data() + i * width, width, operands.out + rows[part.begin + i] * width);
    }
  });
}

Selection in_order(const Matrix& x, const std::vector<Index>& order) {
  return order.empty() ? Selection(x) : Selection(x, order);
}

// Truncation drops terms K(i, j) V(j, c) of up to the unit roundoff times the largest possible one.
// That is negligible only if the sum of |K(i, j) V(j, c)| over j is large enough. This class holds
// the threshold for that sum, which depends on Y and V alone.
template <class T>
class TruncationCheck {
 public:
  TruncationCheck(std::span<const RowBound> y_bounds, Operands operands)
      : reference_weights_(operands.width) {
    // The largest weight counts less than the mean, because few dropped terms are that large.
    constexpr double max_weight_ratio = sizeof(T) == 4 ? 8 : 128;
    const Index row_count = std::ssize(y_bounds);
    std::vector<double> sums(operands.width);
    for (Index j = 0; j < row_count; ++j) {
      for (Index c = 0; c < operands.width; ++c) {
        const double size = std::abs(operands.v[j * operands.width + c]) * y_bounds[j].magnitude;
        sums[c] += size;
        reference_weights_[c] = std::max(reference_weights_[c], size / max_weight_ratio);
      }
    }
    for (Index c = 0; c < operands.width; ++c) {
      reference_weights_[c] = std::max(reference_weights_[c], sums[c] / row_count);
    }
  }

  // Appends weights q with q(j) <= |V(j, c)| / reference weight of c. One product with q bounds the
  // sums of all columns from below.
  void append_min_relative_weights(std::vector<T>& weights, Index row_count) const {
    weights.resize(weights.size() + row_count, std::numeric_limits<T>::max());
    T* minima = &weights[weights.size() - row_count];
    for (Index c = 0; c < std::ssize(reference_weights_); ++c) {
      if (reference_weights_[c] == 0) continue;
      const double factor = 1 / reference_weights_[c];
      for (Index j = 0; j < row_count; ++j) {
        minima[j] =
            std::min(minima[j], static_cast<T>(std::abs(weights[c * row_count + j]) * factor));
      }
    }
  }

  // Whether a row's result is accurate, given its product with q and a lower bound on each sum.
  template <class LowerBound>
  bool is_accurate(RowBound row, double relative_sum, LowerBound get_lower_bound) const {
    constexpr double min_relative_sum = 0.01;
    const double threshold = min_relative_sum * row.magnitude;
    if (std::abs(relative_sum) >= threshold) return true;
    for (Index c = 0; c < std::ssize(reference_weights_); ++c) {
      if (!(get_lower_bound(c) >= threshold * reference_weights_[c])) return false;
    }
    return true;
  }

 private:
  std::vector<double> reference_weights_;
};

template <class T>
class SymmetricOperator final : public GramOperator {
 public:
  SymmetricOperator(const Kernel& kernel, const Matrix& x, Index stored_bytes)
      : kernel_(truncated_where_narrow<T>(kernel, Selection(x))),
        order_(plan_skipping<T>(kernel_, Selection(x))),
        rows_(in_order(x, order_)),
        source_(make_source<T>(kernel_, x)),
        product_(*source_, rows_, stored_bytes) {}

  void multiply(const double* v, Index width, double* out) const override {
    const Index stride = padded<T>(rows_.size()) + simd::lanes<T>;
    const std::vector<T> weights = transposed_weights<T>({v, width, out}, rows_);
    std::vector<double> sums(width * stride);
    product_.multiply({weights.data(), rows_.size(), width}, {sums.data(), stride});
    write_totals({sums.data(), stride}, rows_, {v, width, out});
  }

  // Returns the rows of a result of `multiply` for which truncation may not be negligible.
  std::vector<Index> find_unverified_rows(Operands operands) const {
    if (!kernel_.is_truncated) return {};
    const Matrix& x = rows_.matrix();
    const std::vector<RowBound> bounds = row_bounds(*source_, Selection(x));
    std::vector<T> diagonal(x.rows);
    gram_diagonal(kernel_, x, diagonal.data());
    const TruncationCheck<T> check(bounds, operands);
    std::vector<Index> unverified;
    for (Index i = 0; i < x.rows; ++i) {
      const auto get_lower_bound = [&](Index c) {
        const Index entry = i * operands.width + c;
        return std::max(std::abs(operands.out[entry]), std::abs(diagonal[i] * operands.v[entry]));
      };
      if (!check.is_accurate(bounds[i], 0, get_lower_bound)) unverified.push_back(i);
    }
    return unverified;
  }

 private:
  Kernel kernel_;
  std::vector<Index> order_;
  Selection rows_;
  std::unique_ptr<Source<T>> source_;
  SymmetricProduct<T> product_;
};

// Writes the product for some rows of X. Returns those for which truncation may not be negligible.
template <class T>
std::vector<Index> multiply_rows(const Kernel& kernel, const Selection& rows, const Matrix& y,
                                 Operands operands) {
  const auto source = make_source<T>(kernel, y);
  Packed<T> left;
  source->pack(Side::left, Selection(y), left);
  std::vector<T> weights = transposed_weights<T>(operands, Selection(y));
  std::optional<TruncationCheck<T>> check;
  if (kernel.is_truncated) {
    std::vector<RowBound> y_bounds(y.rows);
    source->bounds(left, y_bounds.data());
    check.emplace(y_bounds, operands).append_min_relative_weights(weights, y.rows);
  }
  const Index width = operands.width + kernel.is_truncated;
  const int threads = threads_for((source->traits().cost + width) * rows.size() * y.rows);
  std::vector<std::vector<double>> sums(threads);
  std::vector<std::vector<Index>> unverified(threads);
  const auto multiply_part = [&](Range part, const Packed<T>& right, int thread) {
    const Index stride = padded<T>(part.size());
    sums[thread].assign(width * stride, 0);
    const Totals totals{sums[thread].data(), stride};
    multiply<T>(*source, left, {weights.data(), y.rows, width}, right, {0, part.size()}, totals);
    write_totals(totals, right.origin, operands);
    if (!check) return;
    std::vector<RowBound> bounds(part.size());
    source->bounds(right, bounds.data());
    for (Index i = 0; i < part.size(); ++i) {
      const auto get_total = [&](Index c) { return std::abs(totals.values[c * stride + i]); };
      if (!check->is_accurate(bounds[i], get_total(operands.width), get_total)) {
        unverified[thread].push_back(right.origin[i]);
      }
    }
  };
  for_each_packed_part<T>(*source, rows, threads, multiply_part);
  for (int thread = 1; thread < threads; ++thread) {
    unverified[0].insert(unverified[0].end(), unverified[thread].begin(), unverified[thread].end());
  }
  return std::move(unverified[0]);
}

// Writes the product for some rows of X, and repeats it without truncation where that matters.
template <class T>
void multiply_with_check(const Kernel& kernel, const Selection& rows, const Matrix& y,
                         Operands operands) {
  // Y alone decides the values and the order of their sums, so that a row of X has the same result
  // in any batch. Ordering Y would cost a small batch more than it saves.
  Kernel truncated = truncated_where_narrow<T>(kernel, Selection(y));
  truncated.has_ordered_left = false;
  const std::vector<Index> ordered = rows_at(rows, plan_skipping<T>(truncated, rows));
  const std::vector<Index> unverified = multiply_rows<T>(
      truncated, ordered.empty() ? rows : Selection(rows.matrix(), ordered), y, operands);
  if (unverified.empty()) return;
  multiply_rows<T>(kernel, Selection(rows.matrix(), unverified), y, operands);
}

// The same kernel for data of any width.
Kernel without_columns(Kernel kernel) {
  kernel.columns.clear();
  kernel.column_gammas.clear();
  for (Kernel& part : kernel.parts) part = without_columns(std::move(part));
  return kernel;
}

}  // namespace

template <class T>
bool gram_matrix(const Kernel& kernel, const Matrix& x, const Matrix* y, T* out) {
  // As in a product, Y decides the centre, so that a row of X gives the same values in any batch.
  const Matrix& other = y ? *y : x;
  const auto source = make_source<T>(kernel, other);
  Packed<T> right;
  bool is_finite;
  with_team(threads_for(source->traits().cost * (x.rows + 32) * (other.rows + 32)), [&] {
    source->pack(Side::right, Selection(other), right);
    is_finite = y ? store(*source, Selection(x), right, out, y->rows)
                  : store_symmetric(*source, right, out, x.rows);
  });
  if (y) return is_finite;
  // A row's distance from itself is known to be zero, without rounding.
  std::vector<T> diagonal(x.rows);
  source->diagonal(right, diagonal.data());
  for (Index i = 0; i < x.rows; ++i) out[i * x.rows + i] = diagonal[i];
  return is_finite;
}

template <class T>
void gram_diagonal(const Kernel& kernel, const Matrix& x, T* out) {
  const auto source = make_source<T>(kernel, x);
  for_each_packed_part<T>(*source, Selection(x), threads_for(64.0 * x.stored_count()),
                          [&](Range part, const Packed<T>& packed, int) {
                            source->diagonal(packed, out + part.begin);
                          });
}

bool is_positive_definite(const Kernel& kernel) {
  return make_source<double>(without_columns(kernel), Matrix{})->traits().positive_definite;
}

double value_cost(const Kernel& kernel, const Matrix& x) {
  return make_source<double>(kernel, x)->traits().cost;
}

bool parts_fit_float32(const Kernel& kernel, const Matrix& x) {
  return std::ranges::all_of(row_bounds(*make_source<float>(kernel, x), Selection(x)),
                             [](RowBound bound) { return std::isfinite(bound.magnitude); });
}

template <class T>
void gram_product(const Kernel& kernel, const Matrix& x, const Matrix& y, const double* v,
                  Index width, double* out) {
  multiply_with_check<T>(kernel, Selection(x), y, {v, width, out});
}

template <class T>
void symmetric_gram_product(const Kernel& kernel, const Matrix& x, const double* v, Index width,
                            double* out) {
  std::vector<Index> unverified;
  {
    const SymmetricOperator<T> symmetric(kernel, x, 0);
    symmetric.multiply(v, width, out);
    unverified = symmetric.find_unverified_rows({v, width, out});
  }
  if (!unverified.empty()) {
    multiply_with_check<T>(kernel, Selection(x, unverified), x, {v, width, out});
  }
}

template <class T>
std::unique_ptr<GramOperator> make_gram_operator(const Kernel& kernel, const Matrix& x,
                                                 Index stored_bytes) {
  return std::make_unique<SymmetricOperator<T>>(kernel, x, stored_bytes);
}

#define GRAMIAN_INSTANTIATE(T)                                                                     \
  template bool gram_matrix(const Kernel&, const Matrix&, const Matrix*, T*);                      \
  template void gram_diagonal(const Kernel&, const Matrix&, T*);                                   \
  template void gram_product<T>(const Kernel&, const Matrix&, const Matrix&, const double*, Index, \
                                double*);                                                          \
  template void symmetric_gram_product<T>(const Kernel&, const Matrix&, const double*, Index,      \
                                          double*);                                                \
  template std::unique_ptr<GramOperator> make_gram_operator<T>(const Kernel&, const Matrix&, Index);
GRAMIAN_INSTANTIATE(float)
GRAMIAN_INSTANTIATE(double)

}  // namespace gramian
