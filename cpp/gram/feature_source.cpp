#include "gram/feature_source.hpp"

#include <cmath>

#include "gram/distance_repair.hpp"
#include "gram/kernel_functions.hpp"
#include "gram/packer.hpp"
#include "gram/sparse_tile.hpp"
#include "gram/tanimoto.hpp"

namespace gramian {
namespace {

using simd::Vector;

// Gamma moves into the data as far as a power of two takes it. That rounds nothing, and it keeps
// float32 in range whatever the unit of the features.
struct Scaling {
  double rows = 1;
  double measure = 1;  // what scaling the rows does to their measure
  double gamma = 1;    // the part that is left

  Scaling(Measure kind, double whole_gamma) {
    const bool quadratic = degree_of(kind) == 2;
    rows = whole_gamma > 0 ? std::ldexp(1.0, std::ilogb(whole_gamma) / (quadratic ? 2 : 1)) : 0;
    measure = quadratic ? rows * rows : rows;
    if (whole_gamma > 0) gamma = whole_gamma / measure;
  }
};

template <class T>
class FeatureSource final : public Source<T> {
 public:
  FeatureSource(const Kernel& kernel, const Matrix& typical)
      : function_(kernel_function<T>(kernel)),
        scaling_(function_.measure, kernel.gamma),
        kernel_(kernel),
        packer_(typical, ColumnView(kernel, typical.columns), function_.measure, scaling_.rows,
                function_.harmless_norms(scaling_.gamma)),
        repair_(function_, packer_, scaling_.measure, scaling_.gamma),
        tanimoto_repair_(packer_.view()) {
    kernel_.gamma = scaling_.gamma;
    const double term_cost = function_.measure == Measure::chi_squared    ? 10
                             : function_.measure == Measure::manhattan    ? 3
                             : function_.measure == Measure::intersection ? 2
                                                                          : 1;
    this->traits_ = {
        .cost = term_cost * packer_.terms() + map_cost,
        .packing_cost = packer_.packing_cost(),
        .scatters = packer_.layout() == Layout::sparse,
        .positive_definite = function_.positive_definite,
        .linear = kernel.is_dot_product(),
    };
  }

  void pack(Side side, const Selection& rows, Packed<T>& packed) const override {
    packer_.pack(side, rows, packed);
    if (function_.measure == Measure::tanimoto) tanimoto_repair_.mark_tiny_rows(packed);
  }

  void prepare(const Matrix& data) override {
    packer_.prepare(data);
    this->traits_.packing_cost = packer_.packing_cost();
  }

  void fill(const Packed<T>& left, Range rows, const Packed<T>& right, Range columns,
            T* block) const override {
    const Index stride = padded<T>(columns.size());
    with_overlap(function_.measure, [&]<class Overlap>(Overlap) {
      // Scattering is expensive, so it falls to the smaller side.
      const bool summed = packer_.layout() == Layout::sparse && 2 * rows.size() < columns.size();
      if (summed) sum_with_left_scattered<Overlap>({left, rows, right, columns, block, stride});
      for_each_piece(columns, panel_width<T>, [&](Range panel) {
        const Tile<T> tile{left, rows, right, panel, block + (panel.begin - columns.begin), stride};
        measure<Overlap>(tile, summed);
      });
    });
    function_.map(kernel_, block, rows.size() * stride);
  }

  void diagonal(const Packed<T>& packed, T* out) const override {
    function_.map_diagonal(kernel_, packed.size(), out, [&](Index i) { return packed.norms[i]; });
  }

  void bounds(const Packed<T>& packed, RowBound* out) const override {
    // Beyond the sum itself, a few roundings go to the inputs, the norms and gamma. A gamma
    // for each feature adds a root and a product to each input, in float64.
    const double other_roundings = sizeof(T) == 8 && !packer_.view().gammas().empty() ? 16 : 12;
    const Index features = packer_.features();
    const double dense_terms = std::min(features, depth_step) + features / depth_step;
    const double norm_terms = sizeof(T) == 8 ? features : 0;  // norms are summed in float64
    for (Index i = 0; i < packed.size(); ++i) {
      // A zero term adds no error, so a sparse pair has no more terms than either of its rows.
      const double terms = packer_.layout() == Layout::dense    ? dense_terms + norm_terms
                           : packer_.layout() == Layout::sparse ? 2 * packed.spans[i].size()
                                                                : features + norm_terms;
      const double norm = kernel_.gamma * packed.norms[i];
      out[i] = function_.bound(kernel_, norm, (terms + other_roundings) * unit_roundoff<T>);
    }
  }

 private:
  static ScatteredPanel<T>& scattered_panel() {
    thread_local ScatteredPanel<T> panel;
    return panel;
  }

  template <class Overlap>
  void sum_with_left_scattered(const Tile<T>& tile) const {
    constexpr Index width = panel_width<T>;
    for_each_piece(tile.rows, width, [&](Range rows) {
      scattered_panel().scatter(tile.left, rows, packer_.features(), [&](auto feature) {
        for_each_piece(tile.panel, simd::lanes<T>, [&](Range columns) {
          alignas(64) T sums[simd::lanes<T> * width];
          std::fill(sums + columns.size() * width, std::end(sums), T(0));
          reduce_sparse_panel<Overlap>(
              tile.right, columns, feature, rows.size(),
              [&](Index i, Index j, Vector<T> sum) { simd::store(sums + i * width + j, sum); });
          T* out = tile.out + (rows.begin - tile.rows.begin) * tile.stride +
                   (columns.begin - tile.panel.begin);
          simd::transpose(sums, width, simd::lanes<T>, rows.size(), out, tile.stride);
        });
      });
    });
  }

  // Stores finish(row, column, sum of overlaps) for the whole tile. If `summed`, it holds those
  // sums already.
  template <class Overlap, class Finish>
  void reduce(const Tile<T>& tile, bool summed, Finish finish) const {
    constexpr Index width = panel_width<T>;
    const Index features = packer_.features(), columns = tile.panel.size();
    const auto at = [out = tile.out, stride = tile.stride](Index row, Index column) {
      return out + row * stride + column;
    };
    const auto store_finished = [=](Index row, Index column, Vector<T> sum) {
      simd::store(at(row, column), finish(row, column, sum));
    };
    const auto finish_in_place = [&] {
      for (Index row = 0; row < tile.rows.size(); ++row) {
        for (Index column = 0; column < columns; column += simd::lanes<T>) {
          store_finished(row, column, simd::load(at(row, column)));
        }
      }
    };
    if (summed) return finish_in_place();
    if (packer_.layout() == Layout::sparse) {
      return scattered_panel().scatter(tile.right, tile.panel, features, [&](auto feature) {
        reduce_sparse_panel<Overlap>(tile.left, tile.rows, feature, columns, store_finished);
      });
    }
    const T* panel = tile.right.values.data() + tile.panel.begin * features;
    if (packer_.layout() == Layout::sparse_left) {
      const auto feature = [=](std::int32_t column) { return panel + column * width; };
      return reduce_sparse_panel<Overlap>(tile.left, tile.rows, feature, columns, store_finished);
    }
    const Index row_stride = packer_.row_stride();
    const T* rows = tile.left.values.data() + tile.rows.begin * row_stride;
    if (features <= depth_step) {
      return reduce_panel<Overlap>(rows, row_stride, tile.rows.size(), panel, width, columns,
                                   features, store_finished);
    }
    for (Index row = 0; row < tile.rows.size(); ++row) {
      std::fill_n(at(row, 0), padded<T>(columns), T(0));
    }
    for_each_piece(
        {0, features}, ceil_div(features, ceil_div(features, depth_step)), [&](Range depth) {
          reduce_panel<Overlap, true>(
              rows + depth.begin, row_stride, tile.rows.size(), panel + depth.begin * width, width,
              columns, depth.size(), [=](Index row, Index column, Vector<T> sum) {
                simd::store(at(row, column), simd::load(at(row, column)) + sum);
              });
        });
    finish_in_place();
  }

  template <class Overlap>
  void measure(const Tile<T>& tile, bool summed) const {
    if constexpr (std::is_same_v<Overlap, Minimum>) {
      measure_sums<Minimum>(tile, summed);
    } else if (is_distance(function_.measure)) {
      measure_distances<Overlap>(tile, summed);
    } else if (function_.measure == Measure::tanimoto) {
      measure_tanimoto(tile, summed);
    } else {
      measure_sums<Product>(tile, summed);
    }
  }

  template <class Overlap>
  void measure_sums(const Tile<T>& tile, bool summed) const {
    reduce<Overlap>(tile, summed, [](Index, Index, Vector<T> sum) { return sum; });
  }

  void measure_tanimoto(const Tile<T>& tile, bool summed) const {
    const T* left_norms = &tile.left.norms[tile.rows.begin];
    const T* right_norms = &tile.right.norms[tile.panel.begin];
    reduce<Product>(tile, summed, [=](Index row, Index column, Vector<T> dot) {
      return tanimoto(dot, left_norms[row] + simd::load(right_norms + column));
    });
    tanimoto_repair_.apply(tile);
  }

  template <class Overlap>
  void measure_distances(const Tile<T>& tile, bool summed) const {
    if (std::is_same_v<Overlap, Product> && packer_.sums_differences()) {
      reduce_panel<SquaredDifference>(
          &tile.left.values[tile.rows.begin * packer_.row_stride()], packer_.row_stride(),
          tile.rows.size(), &tile.right.values[tile.panel.begin * packer_.features()],
          panel_width<T>, tile.panel.size(), packer_.features(),
          [out = tile.out, stride = tile.stride](Index row, Index column, Vector<T> sum) {
            simd::store(out + row * stride + column, sum);
          });
      return repair_.template apply<Product>(tile);
    }
    const T* left_norms = &tile.left.norms[tile.rows.begin];
    const T* right_norms = &tile.right.norms[tile.panel.begin];
    reduce<Overlap>(tile, summed, [=](Index row, Index column, Vector<T> sum) {
      // The order of arguments keeps a NaN, for the repair to find.
      return simd::max(Vector<T>{},
                       (left_norms[row] + simd::load(right_norms + column)) - T(2) * sum);
    });
    repair_.template apply<Overlap>(tile);
  }

  KernelFunction<T> function_;
  Scaling scaling_;
  Kernel kernel_;  // with the part of gamma that is not in the data
  Packer<T> packer_;
  DistanceRepair<T> repair_;
  TanimotoRepair<T> tanimoto_repair_;
};

}  // namespace

template <class T>
std::unique_ptr<Source<T>> make_feature_source(const Kernel& kernel, const Matrix& typical) {
  return std::make_unique<FeatureSource<T>>(kernel, typical);
}

template std::unique_ptr<Source<float>> make_feature_source(const Kernel&, const Matrix&);
template std::unique_ptr<Source<double>> make_feature_source(const Kernel&, const Matrix&);

}  // namespace gramian
