// The interface through which sinks and solvers see a kernel.
//
// A block of kernel values has one row for each "left" row of data and one column for each "right"
// row. The register tile broadcasts left values against vectors of right values, so the two sides
// are packed differently. The value for a pair of rows depends neither on the block around it nor
// on which of them is on which side.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "gram/boxes.hpp"
#include "gram/kernel.hpp"
#include "gram/matrix.hpp"
#include "runtime/buffer.hpp"
#include "simd/vector.hpp"

namespace gramian {

enum class Side { left, right };

// Right rows are packed in panels as wide as the register tile.
template <class T>
inline constexpr Index panel_width = simd::tile_vectors * simd::lanes<T>;

// A block's rows are padded to whole vectors.
template <class T>
constexpr Index padded(Index columns) {
  return round_up(columns, simd::lanes<T>);
}

template <class T>
inline constexpr double unit_roundoff = std::numeric_limits<T>::epsilon() / 2;

template <class T>
struct SparseEntry {
  std::int32_t column;
  T value;
};

// Rows in the form that a source computes on. Packing into it again reuses its storage.
template <class T>
struct Packed {
  Selection origin;
  Buffer<T> values;                // dense rows (left) or panels (right)
  Buffer<SparseEntry<T>> entries;  // sparse rows: row i is entries[spans[i].begin, spans[i].end)
  Buffer<Range> spans;
  Buffer<std::int32_t> words;  // of the sources that work on integers
  Buffer<T> norms;
  T largest_norm = 0;
  Boxes fine_boxes, coarse_boxes;  // if products skip blocks
  std::vector<Packed> parts;       // for each part of a sum or product

  Index size() const { return origin.size(); }
};

// For any two rows, |K(i, j)| <= magnitude_i * magnitude_j, and the computed value is off by at
// most (error_i + error_j) * magnitude_i * magnitude_j.
struct RowBound {
  double magnitude;
  double error;
  // Between two such rows, K(i, j) itself can stand for the magnitudes, unless it underflows.
  bool is_relative = false;
};

struct SourceTraits {
  double cost = 1;          // of one kernel value, in multiply-adds
  double packing_cost = 0;  // of one row
  // Whether filling a block scatters one of its sides, at the cost of a hundred rows of the other.
  bool scatters = false;
  bool positive_definite = false;
  bool linear = false;  // K(x, y) = x . y

  // A block is best at least this wide, if that is more than a panel.
  Index block_columns = 0;
  // The share of a product's blocks that are computed. The others are known to be zero.
  double density = 1;
  double squared_radius = HUGE_VAL;  // if that is under 1: the distance beyond which they are

  double mean_cost() const { return cost * density; }

  // Good sizes: of the left rows to fill at a time, and of one task's right rows.
  Index block_rows() const { return scatters ? 1536 : 96; }
  template <class T>
  Index task_columns() const {
    return scatters ? 1536 : std::max(8 * panel_width<T>, block_columns);
  }
};

template <class T>
class Source {
 public:
  virtual ~Source() = default;

  const SourceTraits& traits() const { return traits_; }

  virtual void pack(Side side, const Selection& rows, Packed<T>& packed) const = 0;

  // Announces that rows of `data`, which must outlive the source, will be packed again and again.
  virtual void prepare(const Matrix& /*data*/) {}

  // Writes rows.size() x padded(columns.size()) values. `columns` starts at a panel's edge.
  virtual void fill(const Packed<T>& left, Range rows, const Packed<T>& right, Range columns,
                    T* block) const = 0;

  // K(x, x) for each packed row.
  virtual void diagonal(const Packed<T>& packed, T* out) const = 0;

  virtual void bounds(const Packed<T>& packed, RowBound* out) const = 0;

  // Whether the kernel is known to be zero between the boxes around a left and a right row.
  bool is_zero(const Boxes& left, Index row, const Boxes& right, Index column) const {
    return left.squared_distance(row, right, column) > traits_.squared_radius;
  }

 protected:
  SourceTraits traits_;
};

// `typical` rows decide how data is centred and stored. Any rows of that width can be packed.
// For a precomputed kernel, K(left i, right j) is entry (j, i) of the right matrix.
template <class T>
std::unique_ptr<Source<T>> make_source(const Kernel& kernel, const Matrix& typical);

}  // namespace gramian
