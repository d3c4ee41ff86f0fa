#include "gram/kernel_functions.hpp"

#include <cmath>
#include <numbers>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "simd/math.hpp"

namespace gramian {
namespace {

using simd::Vector;
using std::numbers::log2e;

template <class T, class Function>
GRAMIAN_INLINE void transform(T* values, Index count, Function function) {
  // The steps of a polynomial wait for each other, so several vectors are kept in flight.
#pragma GCC unroll 4
  for (Index i = 0; i < count; i += simd::lanes<T>) {
    simd::store(values + i, function(simd::load(values + i)));
  }
}

// The error of a dot product is at most sum_error * |x| |y|.
RowBound dot_bound(const Kernel&, double norm, double sum_error) {
  return {std::sqrt(norm), sum_error / 2};
}

// Rounding can take a similarity just past 1. min and max pass on a NaN in second place.
template <class T>
void clamp(const Kernel&, T* values, Index count) {
  const Vector<T> one = simd::broadcast(T(1));
  transform(values, count, [=](Vector<T> x) { return simd::max(-one, simd::min(one, x)); });
}

// The power of two below which exp2 gives 0. A truncated kernel ends at this power of the unit
// roundoff.
template <class T>
T least_exponent(const Kernel& kernel, int power) {
  return kernel.is_truncated ? -power * std::numeric_limits<T>::digits : simd::exp2_floor<T>;
}

// The x at which exp(-x) is the unit roundoff.
template <class T>
constexpr double exponent_range = std::numeric_limits<T>::digits * std::numbers::ln2;

bool is_whole(double degree) { return degree == std::floor(degree) && degree < 1e9; }

// The kernels follow, each as one function.

// The measure itself. Like a dot product, a sum of minima is at most the root of the two norms.
template <class T, Measure measure>
KernelFunction<T> plain(const Kernel&) {
  return {.measure = measure,
          .map = [](const Kernel&, T*, Index) {},
          .bound = dot_bound,
          .positive_definite = true};
}

template <class T>
KernelFunction<T> cosine(const Kernel&) {
  return {
      .measure = Measure::cosine, .map = clamp<T>, .bound = dot_bound, .positive_definite = true};
}

template <class T>
KernelFunction<T> tanimoto(const Kernel&) {
  // With n for the sum of the norms, the dot product is at most n / 2 and the denominator at least
  // that. So the relative errors of the dot product and of n are each doubled at most.
  const auto bound = [](const Kernel&, double, double sum_error) { return RowBound{1, sum_error}; };
  return {.measure = Measure::tanimoto, .map = clamp<T>, .bound = bound, .positive_definite = true};
}

template <class T, Measure measure>
KernelFunction<T> exponential(const Kernel&) {
  const auto map = [](const Kernel& kernel, T* values, Index count) {
    const T rate = static_cast<T>(-kernel.gamma * log2e);
    const T floor = least_exponent<T>(kernel, 1);
    transform(values, count,
              [=](Vector<T> distance) { return simd::exp2(rate * distance, floor); });
  };
  // The error of a distance is at most sum_error * (norm(x) + norm(y)). Where the norms are large,
  // either the pair is repaired, or it is so far apart that the kernel hides the error.
  const auto bound = [](const Kernel& kernel, double norm, double sum_error) {
    return RowBound{
        1, std::min<double>(norm, cancellation_limit<T>) * sum_error + 4 * unit_roundoff<T>,
        norm < cancellation_limit<T> && !kernel.is_truncated};
  };
  return {.measure = measure,
          .map = map,
          .bound = bound,
          .positive_definite = true,
          .range = exponent_range<T>};
}

// With r = sqrt(4 nu gamma distance): exp(-r) times 1, 1 + r or 1 + r + r^2 / 3.
template <class T>
KernelFunction<T> matern(const Kernel& parameters) {
  const auto map = [](const Kernel& kernel, T* values, Index count) {
    const T factor = static_cast<T>(4 * kernel.order * kernel.gamma);
    const T linear = kernel.order > 1 ? 1 : 0, quadratic = kernel.order > 2 ? T(1) / 3 : 0;
    const T floor = least_exponent<T>(kernel, 2);
    transform(values, count, [=](Vector<T> distance) {
      const Vector<T> r = simd::min(simd::sqrt(factor * distance), simd::broadcast(T(1e4)));
      return ((quadratic * r + linear) * r + T(1)) * simd::exp2(r * T(-log2e), floor);
    });
  };
  const auto bound = [](const Kernel&, double, double sum_error) {
    return RowBound{1, cancellation_limit<T> * sum_error / 4 + 8 * unit_roundoff<T>};
  };
  return {.measure = Measure::squared_distance,
          .map = map,
          .bound = bound,
          .positive_definite = true,
          .gentle = false,
          .range = exponent_range<T> * exponent_range<T> / parameters.order};
}

template <class T>
KernelFunction<T> additive_chi2(const Kernel&) {
  const auto map = [](const Kernel&, T* values, Index count) {
    transform(values, count, [](Vector<T> distance) { return Vector<T>{} - distance; });
  };
  // The distance is at most norm(x) + norm(y), which is at most (1 + norm(x)) (1 + norm(y)).
  const auto bound = [](const Kernel&, double norm, double sum_error) {
    return RowBound{1 + norm, sum_error / 2};
  };
  return {.measure = Measure::chi_squared,
          .map = map,
          .bound = bound,
          .positive_definite = false,
          .gentle = false};
}

template <class T>
KernelFunction<T> sigmoid(const Kernel&) {
  const auto map = [](const Kernel& kernel, T* values, Index count) __attribute__((flatten)) {
    const T gamma = static_cast<T>(kernel.gamma), coef0 = static_cast<T>(kernel.coef0);
    transform(values, count, [=](Vector<T> dot) { return simd::tanh(gamma * dot + coef0); });
  };
  const auto bound = [](const Kernel& kernel, double norm, double sum_error) {
    return RowBound{1, (norm + std::abs(kernel.coef0)) * sum_error / 2 + 4 * unit_roundoff<T>};
  };
  return {.measure = Measure::dot, .map = map, .bound = bound, .positive_definite = false};
}

template <class T>
KernelFunction<T> polynomial(const Kernel& parameters) {
  const auto map = [](const Kernel& kernel, T* values, Index count) {
    const T gamma = static_cast<T>(kernel.gamma), coef0 = static_cast<T>(kernel.coef0);
    if (!is_whole(kernel.order)) {
      const T degree = static_cast<T>(kernel.order);
      for (Index i = 0; i < count; ++i) values[i] = std::pow(gamma * values[i] + coef0, degree);
      return;
    }
    const auto degree = static_cast<unsigned>(kernel.order);
    transform(values, count, [=](Vector<T> dot) {
      Vector<T> square = gamma * dot + coef0;
      Vector<T> power = degree & 1 ? square : simd::broadcast(T(1));
      for (unsigned bits = degree >> 1; bits != 0; bits >>= 1) {
        square *= square;
        if (bits & 1) power *= square;
      }
      return power;
    });
  };
  // Below degree 1 the slope has no bound, and so neither has the error.
  const auto bound = [](const Kernel& kernel, double norm, double sum_error) {
    return RowBound{std::pow(norm + std::abs(kernel.coef0), kernel.order / 2),
                    kernel.order < 1 ? 1 : kernel.order * sum_error / 2};
  };
  return {.measure = Measure::dot,
          .map = map,
          .bound = bound,
          .positive_definite = is_whole(parameters.order) && parameters.coef0 >= 0};
}

}  // namespace

template <class T>
KernelFunction<T> kernel_function(const Kernel& kernel) {
  static constexpr std::pair<std::string_view, KernelFunction<T> (*)(const Kernel&)> table[] = {
      {"rbf", exponential<T, Measure::squared_distance>},
      {"laplacian", exponential<T, Measure::manhattan>},
      {"chi2", exponential<T, Measure::chi_squared>},
      {"additive_chi2", additive_chi2<T>},
      {"matern", matern<T>},
      {"linear", plain<T, Measure::dot>},
      {"intersection", plain<T, Measure::intersection>},
      {"cosine", cosine<T>},
      {"tanimoto", tanimoto<T>},
      {"poly", polynomial<T>},
      {"sigmoid", sigmoid<T>},
  };
  for (const auto& [name, function] : table) {
    if (name == kernel.name) return function(kernel);
  }
  throw std::invalid_argument("unknown kernel: " + kernel.name);
}

template KernelFunction<float> kernel_function(const Kernel&);
template KernelFunction<double> kernel_function(const Kernel&);

}  // namespace gramian
