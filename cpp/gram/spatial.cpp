#include "gram/spatial.hpp"

#include <numeric>
#include <random>

#include "gram/kernel_functions.hpp"
#include "gram/sinks.hpp"
#include "runtime/interrupt.hpp"

namespace gramian {
namespace {

// With fewer rows, ordering them costs as much as it saves. With more features, boxes overlap.
constexpr Index fewest_rows = 4000, most_features = 256;
constexpr double highest_density = 0.5;

// The Euclidean distance beyond which the truncated kernel is zero, with room for rounding.
template <class T>
double radius_of(const Kernel& kernel) {
  if (!kernel.parts.empty()) {
    std::vector<double> radii;
    for (const Kernel& part : kernel.parts) radii.push_back(radius_of<T>(part));
    return kernel.name == "sum" ? std::ranges::max(radii) : std::ranges::min(radii);
  }
  // Boxes measure all columns in their own units. So rows that are far apart there can still agree
  // in a kernel's columns, and of several gammas only the least is sure to apply.
  if (!kernel.has_function() || !kernel.columns.empty()) return HUGE_VAL;
  const double least = kernel.column_gammas.empty() ? 1 : std::ranges::min(kernel.column_gammas);
  const KernelFunction<T> function = kernel_function<T>(kernel);
  const double distance = 1.01 * function.range / (kernel.gamma * least);
  if (function.measure == Measure::squared_distance) return std::sqrt(distance);
  // The Manhattan distance is no shorter than the Euclidean one.
  return function.measure == Measure::manhattan ? distance : HUGE_VAL;
}

void truncate(Kernel& kernel) {
  kernel.is_truncated = true;
  for (Kernel& part : kernel.parts) truncate(part);
}

// Estimates the share of pairs of `count` rows for which is_near holds. It returns 1 as soon as
// that looks too high.
template <class Predicate>
double share_near(Index count, Predicate is_near) {
  constexpr Index pairs = 512;
  std::minstd_rand random;
  Index near = 0;
  for (Index seen = 1; seen <= pairs; ++seen) {
    const Index first = random() % count;
    near += is_near(first, random() % count);
    if (near > highest_density * seen + 8) return 1;
  }
  return (near + 1.0) / pairs;
}

double value_at(const Selection& rows, Index i, Index column) {
  return rows.visit_row(i, [&]<class Row>(const Row& row) {
    if constexpr (Row::dense) {
      return row.value(column);
    } else {
      const Index k = std::lower_bound(row.columns, row.columns + row.size, column) - row.columns;
      return k < row.size && row.column(k) == column ? row.value(k) : 0.0;
    }
  });
}

template <class T>
class SkippingSource final : public Source<T> {
 public:
  SkippingSource(const Kernel& kernel, std::unique_ptr<Source<T>> source)
      : source_(std::move(source)), left_group_(kernel.has_ordered_left ? simd::tile_rows : 1) {
    this->traits_ = source_->traits();
    this->traits_.density = kernel.density;
    this->traits_.squared_radius = std::pow(radius_of<T>(kernel), 2);
  }

  void pack(Side side, const Selection& rows, Packed<T>& packed) const override {
    source_->pack(side, rows, packed);
    packed.fine_boxes.cover(rows, side == Side::left ? left_group_ : sum_length);
    packed.coarse_boxes.cover(packed.fine_boxes, side == Side::left ? sum_length : 8 * sum_length);
  }

  void prepare(const Matrix& data) override { source_->prepare(data); }

  void fill(const Packed<T>& left, Range rows, const Packed<T>& right, Range columns,
            T* block) const override {
    source_->fill(left, rows, right, columns, block);
  }

  void diagonal(const Packed<T>& packed, T* out) const override { source_->diagonal(packed, out); }

  void bounds(const Packed<T>& packed, RowBound* out) const override {
    source_->bounds(packed, out);
  }

 private:
  std::unique_ptr<Source<T>> source_;
  Index left_group_;
};

}  // namespace

template <class T>
Kernel truncated_where_narrow(const Kernel& kernel, const Selection& rows) {
  Kernel result = kernel;
  if (rows.size() < fewest_rows || rows.matrix().columns > most_features) return result;
  const double squared_radius = std::pow(radius_of<T>(kernel), 2);
  if (!std::isnormal(squared_radius)) return result;
  const auto is_near = [&](Index i, Index j) {
    double sum = 0;
    rows.visit_row(i, [&](const auto& x) {
      rows.visit_row(j, [&](const auto& y) {
        merge_rows(x, y, [&](Index, double a, double b) { sum += (a - b) * (a - b); });
      });
    });
    return sum <= squared_radius;
  };
  if (share_near(rows.size(), is_near) < highest_density) truncate(result);
  return result;
}

// Each node is cut through the middle of its widest feature, as a sample shows it. Unlike a cut at
// the median, that follows the gaps between clusters and between the values of a category.
std::vector<Index> spatial_order(const Selection& rows) {
  constexpr Index leaf_size = 16, sample_size = 32;
  std::vector<Index> order(rows.size()), upper(rows.size()), sample;
  std::iota(order.begin(), order.end(), Index{0});
  Boxes box;
  for (std::vector<Range> nodes{{0, rows.size()}}; !nodes.empty();) {
    const Range node = nodes.back();
    nodes.pop_back();
    if (node.size() <= leaf_size) continue;
    if (node.size() > 1000) checkpoint();
    const Index count = std::min(sample_size, node.size() / 2);
    sample.resize(count);
    for (Index k = 0; k < count; ++k) sample[k] = rows[order[node.begin + k * node.size() / count]];
    box.cover(Selection(rows.matrix(), sample), count);
    const auto [column, middle] = box.widest_feature();
    Index cut = node.begin, above = 0;
    for (Index k = node.begin; k < node.end; ++k) {
      const Index i = order[cut] = upper[above] = order[k];
      const bool is_above = value_at(rows, i, column) > middle;
      above += is_above;
      cut += !is_above;
    }
    std::copy_n(upper.begin(), above, order.begin() + cut);
    // The sample can consist of equal rows.
    if (32 * std::min(above, cut - node.begin) < node.size() / 32 + 1) {
      cut = node.begin + node.size() / 2;
    }
    nodes.push_back({cut, node.end});
    nodes.push_back({node.begin, cut});
  }
  return order;
}

std::vector<Index> sorted_within_classes(const std::vector<Index>& order,
                                         std::span<const Index> starts) {
  std::vector<Index> result(starts.back()), next(starts.begin(), starts.end());
  std::iota(result.begin(), result.end(), Index{0});
  for (const Index i : order) {
    result[next[std::ranges::upper_bound(starts, i) - starts.begin() - 1]++] = i;
  }
  return result;
}

std::vector<Index> rows_at(const Selection& rows, std::span<const Index> positions) {
  std::vector<Index> result(positions.size());
  std::ranges::transform(positions, result.begin(), [&](Index i) { return rows[i]; });
  return result;
}

template <class T>
std::vector<Index> plan_skipping(Kernel& kernel, const Selection& rows) {
  if (!kernel.is_truncated || rows.size() < 8 * sum_length) return {};
  std::vector<Index> order = spatial_order(rows);
  const double squared_radius = std::pow(radius_of<T>(kernel), 2);
  Boxes left, right;
  const auto cover = [&](Boxes& boxes, Index first, Index count) {
    const std::vector<Index> own = rows_at(rows, std::span(order).subspan(first, count));
    boxes.cover(Selection(rows.matrix(), own), count);
  };
  const double density = share_near(rows.size() - sum_length, [&](Index i, Index j) {
    cover(left, i, 8);
    cover(right, j, sum_length);
    return left.squared_distance(0, right, 0) <= squared_radius;
  });
  if (density >= highest_density) return {};
  kernel.density = density;
  return order;
}

template <class T>
std::unique_ptr<Source<T>> with_skipping(const Kernel& kernel, std::unique_ptr<Source<T>> source) {
  if (kernel.density == 1) return source;
  return std::make_unique<SkippingSource<T>>(kernel, std::move(source));
}

#define GRAMIAN_INSTANTIATE(T)                                                \
  template Kernel truncated_where_narrow<T>(const Kernel&, const Selection&); \
  template std::vector<Index> plan_skipping<T>(Kernel&, const Selection&);    \
  template std::unique_ptr<Source<T>> with_skipping(const Kernel&, std::unique_ptr<Source<T>>);
GRAMIAN_INSTANTIATE(float)
GRAMIAN_INSTANTIATE(double)

}  // namespace gramian
