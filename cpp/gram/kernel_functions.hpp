// The map stage: what each kernel makes of the dot product or distance of two rows.
#pragma once

#include <string>

#include "gram/kernel.hpp"
#include "gram/source.hpp"

namespace gramian {

// What is computed from a pair of rows.
enum class Measure {
  dot,
  cosine,        // the dot product of the rows at unit length
  tanimoto,      // see tanimoto.hpp
  intersection,  // the sum of min(x, y), for entries >= 0
  squared_distance,
  manhattan,
  chi_squared,
};

constexpr bool is_distance(Measure measure) {
  return measure == Measure::squared_distance || measure == Measure::manhattan ||
         measure == Measure::chi_squared;
}

// The power of the rows' scale by which the measure grows, for those that take a gamma.
constexpr int degree_of(Measure measure) {
  return measure == Measure::dot || measure == Measure::squared_distance ? 2 : 1;
}

// A distance from norms loses digits when the norms are much larger than it. Where that ratio
// exceeds this, the distance is computed again from differences.
template <class T>
inline constexpr T cancellation_limit = sizeof(T) == 4 ? 32 : 256;

template <class T>
struct KernelFunction {
  Measure measure;
  // Replaces `count` measures, a whole number of vectors, with kernel values.
  void (*map)(const Kernel& kernel, T* values, Index count);
  // The bound for a row with this value of gamma * norm, given the relative error of a sum over its
  // features. See RowBound.
  RowBound (*bound)(const Kernel& kernel, double norm, double sum_error);
  bool positive_definite;
  // Whether an error in a distance changes the kernel by no more than gamma times as much.
  bool gentle = true;
  // The kernel is below the unit roundoff where gamma * distance exceeds this.
  double range = std::numeric_limits<double>::infinity();

  // The distance of two rows whose norms sum to less than this needs no repair.
  double harmless_norms(double gamma) const { return gentle ? cancellation_limit<T> / gamma : 0; }

  // Writes K(x, x) for `count` rows, given their norms.
  template <class Norm>
  void map_diagonal(const Kernel& kernel, Index count, T* out, Norm norm) const {
    for_each_piece({0, count}, simd::lanes<T>, [&](Range part) {
      T values[simd::lanes<T>] = {};
      for (Index i = 0; i < part.size() && !is_distance(measure); ++i) {
        values[i] = measure == Measure::tanimoto ? 1 : norm(part.begin + i);
      }
      map(kernel, values, simd::lanes<T>);
      std::copy_n(values, part.size(), out + part.begin);
    });
  }
};

// Of one value, in multiply-adds.
inline constexpr double map_cost = 20;

// Throws std::invalid_argument for an unknown name.
template <class T>
KernelFunction<T> kernel_function(const Kernel& kernel);

}  // namespace gramian
