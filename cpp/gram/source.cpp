#include "gram/source.hpp"

#include <stdexcept>

#include "gram/composite_source.hpp"
#include "gram/constant_source.hpp"
#include "gram/feature_source.hpp"
#include "gram/integer_source.hpp"
#include "gram/precomputed_source.hpp"
#include "gram/spatial.hpp"

namespace gramian {

template <class T>
std::unique_ptr<Source<T>> make_source(const Kernel& kernel, const Matrix& typical) {
  if (kernel.name == "precomputed") {
    return std::make_unique<PrecomputedSource<T>>(kernel.weight, typical.rows > 0);
  }
  if (kernel.name == "constant") return std::make_unique<ConstantSource<T>>(kernel.weight);
  if (kernel.integer_rows) return with_skipping<T>(kernel, make_integer_source<T>(kernel));
  if (kernel.has_function())
    return with_skipping<T>(kernel, make_feature_source<T>(kernel, typical));
  if (kernel.parts.empty()) throw std::invalid_argument("a " + kernel.name + " of no kernels");
  return with_skipping<T>(kernel, std::make_unique<CompositeSource<T>>(kernel, typical));
}

template std::unique_ptr<Source<float>> make_source(const Kernel&, const Matrix&);
template std::unique_ptr<Source<double>> make_source(const Kernel&, const Matrix&);

}  // namespace gramian
