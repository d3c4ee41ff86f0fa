// Vector exp2, tanh, log1p and sqrt, accurate to a few units in the last place.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "simd/vector.hpp"

namespace gramian::simd {

// exp2 returns 0 below this, well before its result, or that times a coefficient, is a denormal
// number: those are about 30 times slower on some CPUs.
template <class T>
inline constexpr T exp2_floor = sizeof(T) == 4 ? -100 : -960;

namespace detail {

// Chebyshev fits of (2^r - 1) / r on [-1/2, 1/2], highest power first. Errors: 8e-9 and 1e-17.
template <class T>
constexpr auto exp2_coefficients() {
  if constexpr (sizeof(T) == 4) {
    return std::array{1.5453162945e-4f, 1.3390863365e-3f, 9.6180825573e-3f,
                      5.5503571142e-2f, 2.4022650761e-1f, 6.9314718803e-1f};
  } else {
    return std::array{4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07,
                      1.321544258792169e-06,  1.525273382983612e-05, 1.540353044173605e-04,
                      1.3333558146416936e-03, 9.618129107606888e-03, 5.55041086648216e-02,
                      2.4022650695910097e-01, 6.931471805599453e-01};
  }
}

// 2^x = power * (1 + fraction * slope), where power = 2^round(x) and fraction = x - round(x).
template <class V>
struct Exp2Parts {
  V power, fraction, slope;

  GRAMIAN_INLINE explicit Exp2Parts(V x) {
    using T = Element<V>;
    constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
    constexpr T bias = std::numeric_limits<T>::max_exponent - 1;
    // Adding this rounds x to an integer and leaves its biased exponent in the lowest bits.
    constexpr T shifter = T(1.5) * T(Word<T>{1} << mantissa_bits) + bias;
    const V shifted = x + shifter;
    power = bit_cast<V>(bit_cast<Bits<T>>(shifted) << mantissa_bits);
    fraction = x - (shifted - shifter);
    constexpr auto coefficients = exp2_coefficients<T>();
    constexpr std::size_t count = coefficients.size();  // GCC 11 will not unroll up to a call
    slope = broadcast(coefficients[0]);
    GRAMIAN_UNROLL
    for (std::size_t i = 1; i < count; ++i) slope = slope * fraction + coefficients[i];
  }
};

}  // namespace detail

// 2^x for x <= 0, or 0 below the floor.
template <class V>
GRAMIAN_INLINE V exp2(V x, Element<V> floor = exp2_floor<Element<V>>) {
  using T = Element<V>;
  const detail::Exp2Parts parts(x);
  return x >= floor ? (parts.fraction * parts.slope + T(1)) * parts.power : V{};
}

template <class V>
GRAMIAN_INLINE V tanh(V x) {
  using T = Element<V>;
  // With m = exp(-2|x|) - 1, tanh|x| = -m / (m + 2), which keeps its relative accuracy near zero.
  const V exponent = abs(x) * (-2 * std::numbers::log2e_v<T>);
  const detail::Exp2Parts parts(max(broadcast(T(-64)), exponent));
  const V m = parts.power * (parts.fraction * parts.slope) + (parts.power - T(1));
  const V magnitude = abs(m / (m + T(2)));
  return x < 0 ? -magnitude : magnitude;
}

// log(1 + x) for x in [0, 1], as the series of 2 atanh(x / (2 + x)).
GRAMIAN_INLINE Vector<double> log1p(Vector<double> x) {
  const Vector<double> s = x / (2 + x);
  Vector<double> sum{};
  GRAMIAN_UNROLL
  for (int k = 15; k >= 0; --k) sum = sum * (s * s) + 2.0 / (2 * k + 1);
  return sum * s;
}

template <class V>
GRAMIAN_INLINE V sqrt(V x) {
  for (int i = 0; i < lanes<Element<V>>; ++i) x[i] = std::sqrt(x[i]);  // one instruction
  return x;
}

}  // namespace gramian::simd
