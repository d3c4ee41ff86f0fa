#include "svm/gradient.hpp"

#include "gram/symmetric_product.hpp"
#include "gram/tile.hpp"
#include "runtime/threads.hpp"

namespace gramian::svm {
namespace {

template <class T>
std::vector<T> negated_amounts(const Changes& changes) {
  std::vector<T> weights(changes.amounts.size());
  std::ranges::transform(changes.amounts, weights.begin(),
                         [](double x) { return static_cast<T>(-x); });
  return weights;
}

// For the linear kernel, the product is X (X' changes): one pass over each side, in float64.
void subtract_linear_product(const Selection& rows, const Changes& changes, double* gradient) {
  const Matrix& data = rows.matrix();
  thread_local std::vector<double> storage;  // all zero between calls
  storage.resize(std::max<std::size_t>(storage.size(), data.columns));
  double* normal = storage.data();
  const auto for_each_entry = [&](auto visit) {
    for (Index c = 0; c < changes.size(); ++c) {
      data.visit_row(changes.rows[c], [&](const auto& row) {
        const double amount = changes.amounts[c];
        for (Index k = 0; k < row.size; ++k) visit(normal[row.column(k)], amount * row.value(k));
      });
    }
  };
  const auto clear = [&] {
    if (data.is_sparse()) return for_each_entry([](double& entry, double) { entry = 0; });
    std::fill_n(normal, data.columns, 0.0);
  };
  for_each_entry([](double& entry, double term) { entry += term; });
  const int threads = threads_for((16.0 * data.stored_count() / data.rows + 200) * rows.size());
  try {
    parallel_pieces(rows.size(), 64, 4096, threads, [&](Range part, int) {
      for (Index i = part.begin; i < part.end; ++i) {
        gradient[i] -= rows.visit_row(i, [&](const auto& row) { return dot(row, normal); });
      }
    });
  } catch (...) {
    clear();
    throw;
  }
  clear();
}

// `gradient` has room for whole vectors.
template <class T>
void subtract_product(const Source<T>& source, const Selection& rows, const Changes& changes,
                      double* gradient) {
  if (source.traits().linear) return subtract_linear_product(rows, changes, gradient);
  const std::vector<T> weights = negated_amounts<T>(changes);
  const Selection changed(rows.matrix(), changes.rows);
  // Batches keep the packed copy of the changed rows to a few megabytes.
  const Index batch =
      round_up(static_cast<Index>(2e6 / source.traits().cost) + 1, source.traits().block_rows());
  Packed<T> left;
  for_each_piece({0, changes.size()}, batch, [&](Range part) {
    source.pack(Side::left, changed.slice(part), left);
    const int threads = threads_for(source.traits().cost * (part.size() + 32) * rows.size());
    for_each_packed_part<T>(source, rows, threads, [&](Range columns, const Packed<T>& right, int) {
      multiply<T>(source, left, {&weights[part.begin], 0, 1}, right, {0, columns.size()},
                  {gradient + columns.begin, 0});
    });
  });
}

// Runs update(selection of their rows, their gradient) on a compact copy for some variables.
template <class Update>
void update_gradient_of(const Matrix& data, Variables& v, const std::vector<Index>& members,
                        Update update) {
  const Index count = std::ssize(members);
  std::vector<Index> rows(count);
  std::vector<double> gradient(padded<float>(count));
  for (Index k = 0; k < count; ++k) {
    rows[k] = v.rows[members[k]];
    gradient[k] = v.gradient[members[k]];
  }
  if (count > 0) update(Selection(data, rows), gradient.data());
  for (Index k = 0; k < count; ++k) v.gradient[members[k]] = gradient[k];
}

}  // namespace

template <class T>
void update_gradient(const Source<T>& source, const Matrix& data, Variables& v,
                     const std::vector<Index>& members, const Changes& changes) {
  const auto subtract = [&](const Changes& some) {
    return [&](const Selection& rows, double* gradient) {
      subtract_product(source, rows, some, gradient);
    };
  };
  // Between members that have changed, one triangle of the kernel will do. That packs them twice,
  // which limits their number.
  const SourceTraits& traits = source.traits();
  Changes inside, outside;
  for (Index c = 0; c < changes.size() && changes.size() > 500; ++c) {
    const Index i = changes.variables[c];
    const bool has_room = inside.size() * traits.cost < 8e6;
    (has_room && std::ranges::binary_search(members, i) ? inside : outside)
        .add(i, changes.rows[c], changes.amounts[c]);
  }
  if (traits.linear || traits.scatters || traits.density < 1 || inside.size() < 500) {
    return update_gradient_of(data, v, members, subtract(changes));
  }
  std::vector<Index> others;
  std::ranges::set_difference(members, inside.variables, std::back_inserter(others));
  update_gradient_of(data, v, others, subtract(changes));
  update_gradient_of(data, v, inside.variables, [&](const Selection& rows, double* gradient) {
    subtract_product(source, rows, outside, gradient);
    SymmetricProduct<T>(source, rows, 0)
        .multiply({negated_amounts<T>(inside).data(), 0, 1}, {gradient, 0});
  });
}

template <class T>
void subtract_rows(const std::function<const T*(Index)>& row_of_variable, const Changes& changes,
                   Index count, double* gradient) {
  constexpr Index lanes = simd::lanes<T>, longest = 4096 / sizeof(T);
  const std::vector<T> weights = negated_amounts<T>(changes);
  std::vector<const T*> kernel_rows(changes.size());
  std::ranges::transform(changes.variables, kernel_rows.begin(), row_of_variable);
  const int threads = threads_for(cached_value_cost * changes.size() * count);
  parallel_pieces(count, lanes, longest, threads, [&](Range columns, int) {
    alignas(64) T sums[longest];
    for_each_piece({0, changes.size()}, sum_length, [&](Range terms) {
      std::fill_n(sums, padded<T>(columns.size()), T(0));
      // A few rows at a time make long streams that the CPU prefetches.
      for_each_piece(terms, 4, [&](Range few) {
        with_constant<4>(few.size(), [&](auto height) {
          const T* rows[height];
          T factors[height];
          for (int r = 0; r < height; ++r) {
            rows[r] = kernel_rows[few.begin + r] + columns.begin;
            factors[r] = weights[few.begin + r];
          }
          for (Index k = 0; k < columns.size(); k += lanes) {
            auto sum = simd::load(sums + k);
            for (int r = 0; r < height; ++r) {
              sum = Product::add(sum, factors[r], simd::load(rows[r] + k));
            }
            simd::store(sums + k, sum);
          }
        });
      });
      for (Index k = 0; k < columns.size(); k += lanes) {
        simd::add_to(gradient + columns.begin + k, simd::load(sums + k));
      }
    });
  });
}

template <class T>
void ActiveGradient<T>::reset(const Source<T>& source, const Matrix& data, Index active_count,
                              CacheMemory& memory) {
  source_ = &source;
  data_ = &data;
  is_packed_ = false;
  if (is_worth_caching(source.traits())) cache_.reset(memory, active_count);
}

template <class T>
void ActiveGradient<T>::renumber(std::span<const Index> kept, const Variables& before) {
  is_packed_ = false;
  if (is_worth_caching(source_->traits())) cache_.renumber(kept, before);
}

template <class T>
void ActiveGradient<T>::pack(const Variables& active) {
  if (std::exchange(is_packed_, true)) return;
  source_->pack(Side::right, Selection(*data_, active.rows), right_);
}

template <class T>
void ActiveGradient<T>::visit_row(const Variables& active, Index i, Range columns,
                                  const std::function<void(const T*, Range)>& use) const {
  if (const T* row = cached_row(i)) return use(row + columns.begin, columns);
  Packed<T> left;
  source_->pack(Side::left, Selection(*data_, {&active.rows[i], 1}), left);
  for_each_block<T>(*source_, left, right_, columns,
                    [&](const T* block, Range, Range part) { use(block, part); });
}

template <class T>
void ActiveGradient<T>::update(Variables& active, const Changes& once, const Changes& others) {
  const SourceTraits& traits = source_->traits();
  double* gradient = active.gradient.data();
  Changes computed = once;
  const bool caches = is_worth_caching(traits) && cache_.capacity() >= others.size();
  std::vector<Index> missing;
  if (caches) {
    missing = cache_.admit(others.variables, active);
    for (const Index i : missing) computed.rows.push_back(active.rows[i]);
  } else {
    // Their sums start where those of cached rows would, so that both have the same bits.
    while (is_worth_caching(traits) && computed.size() % sum_length != 0) {
      computed.add(once.variables[0], once.rows[0], 0);
    }
    for (Index k = 0; k < others.size(); ++k) {
      computed.add(others.variables[k], others.rows[k], others.amounts[k]);
    }
  }
  if (traits.linear)
    return subtract_linear_product(Selection(*data_, active.rows), computed, gradient);
  if (computed.size() > 0) compute_rows(active, computed, missing);
  if (caches)
    subtract_rows<T>([&](Index i) { return cache_.row(i); }, others, active.size(), gradient);
}

template <class T>
void ActiveGradient<T>::compute_rows(Variables& active, const Changes& changes,
                                     const std::vector<Index>& missing) {
  const SourceTraits& traits = source_->traits();
  const std::vector<T> weights = negated_amounts<T>(changes);
  const Index summed = std::ssize(weights);
  pack(active);
  source_->pack(Side::left, Selection(*data_, changes.rows), left_);
  const auto use = [&](const T* block, Range rows, Range panel) {
    const Index width = padded<T>(panel.size());
    if (rows.begin < summed) {
      multiply_block<T>(block, width, std::min(rows.end, summed) - rows.begin, panel.size(),
                        {&weights[rows.begin], 0, 1}, {&active.gradient[panel.begin], 0});
    }
    for (Index r = std::max(rows.begin, summed); r < rows.end; ++r) {
      T* row = cache_.row(missing[r - summed]) + panel.begin;
      const T* values = block + (r - rows.begin) * width;
      for (Index k = 0; k < width; k += simd::lanes<T>)
        simd::store(row + k, simd::load(values + k));
    }
  };
  const int threads = threads_for(traits.mean_cost() * (changes.size() + 8) * active.size());
  parallel_pieces(active.size(), std::max(panel_width<T>, traits.block_columns),
                  traits.template task_columns<T>(), threads, [&](Range columns, int) {
                    for (Index k = 0; k < std::ssize(missing) && traits.density < 1; ++k) {
                      std::fill_n(cache_.row(missing[k]) + columns.begin, padded<T>(columns.size()),
                                  T(0));
                    }
                    for_each_block<T>(*source_, left_, right_, columns, use);
                  });
}

#define GRAMIAN_INSTANTIATE(T)                                                              \
  template void update_gradient(const Source<T>&, const Matrix&, Variables&,                \
                                const std::vector<Index>&, const Changes&);                 \
  template void subtract_rows(const std::function<const T*(Index)>&, const Changes&, Index, \
                              double*);                                                     \
  template class ActiveGradient<T>;
GRAMIAN_INSTANTIATE(float)
GRAMIAN_INSTANTIATE(double)

}  // namespace gramian::svm
