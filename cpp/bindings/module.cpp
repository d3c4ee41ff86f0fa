// The extension module: Gram matrices and runtime controls. python/gramian/_core.pyi documents it.
#include <pybind11/stl.h>

#include "bindings/conversions.hpp"
#include "gram/gram.hpp"
#include "gram/normal_product.hpp"
#include "gram/statistics.hpp"
#include "runtime/exit_gate.hpp"
#include "runtime/resource_limits.hpp"
#include "runtime/threads.hpp"

namespace gramian::bindings {
namespace {

// Calls visit(float{}) or visit(double{}).
template <class Visitor>
auto with_precision(bool float32, Visitor visit) {
  return float32 ? visit(float{}) : visit(double{});
}

Kernel to_computed_kernel(const py::handle& specification) {
  Kernel kernel = to_kernel(specification);
  require(kernel.name != "precomputed", "a precomputed kernel cannot be evaluated");
  return kernel;
}

py::tuple gram(const py::tuple& specification, const py::object& X, const py::object& Y,
               bool float32) {
  const Kernel kernel = to_computed_kernel(specification);
  const HeldMatrix x(X);
  const std::optional<HeldMatrix> y =
      Y.is_none() ? std::nullopt : std::optional<HeldMatrix>(std::in_place, Y);
  require(!y || y->columns == x.columns, "X and Y differ in width");
  return with_precision(float32, [&]<class T>(T) -> py::tuple {
    Array<T> out({x.rows, y ? y->rows : x.rows});
    const bool is_finite = run_interruptibly(
        [&, to = out.mutable_data()] { return gram_matrix(kernel, x, y ? &*y : nullptr, to); });
    return py::make_tuple(out, is_finite);
  });
}

py::array diagonal(const py::tuple& specification, const py::object& X, bool float32) {
  const Kernel kernel = to_computed_kernel(specification);
  const HeldMatrix x(X);
  return with_precision(float32, [&]<class T>(T) -> py::array {
    Array<T> out(x.rows);
    run_interruptibly([&, to = out.mutable_data()] { gram_diagonal(kernel, x, to); });
    return out;
  });
}

Array<double> matmul(const py::tuple& specification, const py::object& X, const py::object& Y,
                     const Array<double>& V, bool float32) {
  const Kernel kernel = to_computed_kernel(specification);
  const HeldMatrix x(X), y(Y);
  require(x.columns == y.columns && V.ndim() == 2 && V.shape(0) == y.rows,
          "X, Y and V do not match");
  const Index width = V.shape(1);
  Array<double> out({x.rows, width});
  const auto product = float32 ? gram_product<float> : gram_product<double>;
  run_interruptibly(
      [&, v = V.data(), to = out.mutable_data()] { product(kernel, x, y, v, width, to); });
  return out;
}

Array<double> symmetric_matmul(const py::tuple& specification, const py::object& X,
                               const Array<double>& V, bool float32) {
  const Kernel kernel = to_computed_kernel(specification);
  const HeldMatrix x(X);
  require(V.ndim() == 2 && V.shape(0) == x.rows, "V does not match X");
  const Index width = V.shape(1);
  Array<double> out({x.rows, width});
  const auto product = float32 ? symmetric_gram_product<float> : symmetric_gram_product<double>;
  run_interruptibly(
      [&, v = V.data(), to = out.mutable_data()] { product(kernel, x, v, width, to); });
  return out;
}

Curvature to_curvature(const Array<double>& weights, const std::optional<Array<double>>& chances,
                       Index rows, Index width) {
  require(weights.size() == rows * width && (!chances || chances->size() == rows * width),
          "the curvature does not match the outputs");
  return {weights.data(), chances ? chances->data() : nullptr, width};
}

void apply_curvature(py::array_t<double, py::array::c_style> outputs, const Array<double>& weights,
                     const std::optional<Array<double>>& chances) {
  require(outputs.ndim() == 2, "expected a matrix");
  const Index rows = outputs.shape(0), width = outputs.shape(1);
  const Curvature curvature = to_curvature(weights, chances, rows, width);
  double* values = outputs.mutable_data();
  for (Index i = 0; i < rows; ++i) curvature.apply(i, values + i * width, 1);
}

Array<double> normal(const py::tuple& specification, const py::object& X, const py::object& Y,
                     const Array<double>& f, const Array<double>& weights,
                     const std::optional<Array<double>>& chances, bool float32) {
  const Kernel kernel = to_computed_kernel(specification);
  const HeldMatrix x(X), y(Y);
  require(x.columns == y.columns && x.rows > 0 && f.ndim() == 2 && f.shape(0) == y.rows + 1 &&
              f.shape(1) > 0,
          "X, Y and f do not match");
  const Index width = f.shape(1);
  const Curvature curvature = to_curvature(weights, chances, x.rows, width);
  Array<double> out({y.rows + 1, width});
  const auto product = float32 ? normal_product<float> : normal_product<double>;
  run_interruptibly([&, v = f.data(), to = out.mutable_data()] {
    product(kernel, x, y, v, v + y.rows * width, curvature, to);
  });
  return out;
}

class HeldGramOperator {
 public:
  HeldGramOperator(const py::tuple& specification, const py::object& X, bool float32,
                   Index stored_bytes)
      : x_(X) {
    const Kernel kernel = to_computed_kernel(specification);
    const auto make = float32 ? make_gram_operator<float> : make_gram_operator<double>;
    operator_ =
        run_interruptibly([&] { return make(kernel, x_, std::max<Index>(stored_bytes, 0)); });
  }

  Array<double> matmul(const Array<double>& V) const {
    require(V.ndim() == 2 && V.shape(0) == x_.rows, "V does not match X");
    const Index width = V.shape(1);
    Array<double> out({x_.rows, width});
    run_interruptibly(
        [&, v = V.data(), to = out.mutable_data()] { operator_->multiply(v, width, to); });
    return out;
  }

 private:
  HeldMatrix x_;
  std::unique_ptr<GramOperator> operator_;
};

bool is_definite(const py::tuple& specification) {
  return is_positive_definite(to_computed_kernel(specification));
}

double cost(const py::tuple& specification, const py::object& X) {
  const Kernel kernel = to_computed_kernel(specification);
  const HeldMatrix x(X);
  return run_interruptibly([&] { return value_cost(kernel, x); });
}

bool fits_float32(const py::tuple& specification, const py::object& X) {
  const Kernel kernel = to_computed_kernel(specification);
  const HeldMatrix x(X);
  return run_interruptibly([&] { return parts_fit_float32(kernel, x); });
}

bool is_finite(const py::object& X) {
  const HeldMatrix x(X);
  return run_interruptibly([&] { return all_finite(x); });
}

double variance(const py::object& X, const std::optional<Array<double>>& weights) {
  const HeldMatrix x(X);
  require(!weights || weights->size() == x.rows, "the weights do not match X");
  return run_interruptibly(
      [&, w = weights ? weights->data() : nullptr] { return entry_variance(x, w); });
}

}  // namespace
}  // namespace gramian::bindings

PYBIND11_MODULE(_core, module) {
  using namespace gramian;
  using namespace gramian::bindings;
  module.def("gram", &gram);
  module.def("diagonal", &diagonal);
  module.def("matmul", &matmul);
  module.def("symmetric_matmul", &symmetric_matmul);
  module.def("apply_curvature", &apply_curvature, py::arg().noconvert(), py::arg(), py::arg());
  module.def("normal_product", &normal);
  py::class_<HeldGramOperator>(module, "GramOperator", py::module_local())
      .def(py::init<const py::tuple&, const py::object&, bool, Index>())
      .def("matmul", &HeldGramOperator::matmul);
  module.def("is_positive_definite", &is_definite);
  module.def("value_cost", &cost);
  module.attr("cost_worth_storing") = cost_worth_storing;
  module.attr("cost_worth_looking_up") = cost_worth_looking_up;
  module.def("parts_fit_float32", &fits_float32);
  module.def("all_finite", &is_finite);
  module.def("entry_variance", &variance);
  module.def("available_threads", &available_threads);
  module.def("measure_allocatable_bytes",
             [] { return measure_memory_headroom().allocatable_bytes(); });
  module.def("cap_thread_count", [](int requested_count, double buffer_bytes) {
    return measure_memory_headroom().cap_thread_count(requested_count, buffer_bytes);
  });
  module.def("limit_threads", &limit_threads);
  module.def("fix_threads", &fix_threads);
  module.def("allow_all_places", &allow_all_places);
  module.def("pause_openmp_before_forks", &pause_openmp_before_forks);
  bind_cells(module);
  module.def("prepare_for_exit", [] {
    const ReleasedGil gil;
    ExitGate::close();
  });
  bind_svm(module);
}
