// From Python objects to the views that the core takes, and the way every long call is made.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "gram/kernel.hpp"
#include "gram/matrix.hpp"
#include "runtime/interrupt.hpp"

namespace gramian::bindings {

namespace py = pybind11;

// NPY_ARRAY_ALIGNED, which pybind11 does not ask for. Arrays that Dask has sent can start anywhere.
constexpr int aligned = 0x0100;

// Made from any other array by a copy.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast | aligned>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// A view of a NumPy array or SciPy CSR matrix, which keeps the arrays behind it alive.
class HeldMatrix : public Matrix {
 public:
  explicit HeldMatrix(const py::handle& source) {
    if (py::isinstance<py::array>(source)) {
      const bool float32 = py::isinstance<py::array_t<float>>(source);
      storage = float32 ? Storage::float32 : Storage::float64;
      const py::array array =
          float32 ? py::array(hold<float>(source)) : py::array(hold<double>(source));
      require(array.ndim() == 2, "expected a matrix");
      rows = array.shape(0);
      columns = array.shape(1);
      values = array.data();
    } else {
      view_csr(source);
    }
  }

 private:
  template <class T>
  Array<T> hold(const py::handle& source) {
    held_.push_back(Array<T>(py::reinterpret_borrow<py::object>(source)));
    return py::reinterpret_borrow<Array<T>>(held_.back());
  }

  void view_csr(const py::handle& source) {
    storage = Storage::csr;
    std::tie(rows, columns) = source.attr("shape").cast<std::pair<Index, Index>>();
    require(columns <= INT32_MAX, "a sparse matrix can have at most 2147483647 columns");
    const auto data = hold<double>(source.attr("data"));
    const auto indices = hold<std::int32_t>(source.attr("indices"));
    const auto starts = hold<Index>(source.attr("indptr"));
    values = data.data();
    column_indices = indices.data();
    row_starts = starts.data();
    // SciPy does not check these when a matrix is built from its arrays.
    require(starts.size() == rows + 1 && row_starts[0] == 0 &&
                std::is_sorted(row_starts, row_starts + rows + 1) &&
                row_starts[rows] <= std::min(data.size(), indices.size()),
            "the sparse matrix is corrupt: indptr does not describe its rows");
    const auto in_range = [&](std::int32_t column) { return column >= 0 && column < columns; };
    require(std::all_of(column_indices, column_indices + row_starts[rows], in_range),
            "the sparse matrix is corrupt: a column index is out of range");
  }

  std::vector<py::object> held_;
};

// From a Specification, of python/gramian/_gram/specification.py. Its fields are read in their
// order, which saved models fix: looking them up by name takes a third of a small call.
inline Kernel to_kernel(const py::handle& specification) {
  const auto fields = specification.cast<py::tuple>();
  std::size_t next = 0;
  Kernel kernel;
  kernel.name = fields[next++].cast<std::string>();
  for (double* number : {&kernel.gamma, &kernel.coef0, &kernel.order, &kernel.weight}) {
    *number = fields[next++].cast<double>();
  }
  for (const py::handle part : fields[next++]) kernel.parts.push_back(to_kernel(part));
  for (const py::handle run : fields[next++]) {
    const auto [begin, end] = run.cast<std::pair<Index, Index>>();
    kernel.columns.push_back({begin, end});
  }
  for (const py::handle gamma : fields[next++])
    kernel.column_gammas.push_back(gamma.cast<double>());
  return kernel;
}

// Releases the GIL while it lives. Unlike pybind11's guards, it reads no state that Python frees as
// it shuts down. A daemon thread that wants the GIL back by then sleeps for good.
class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ~ReleasedGil() { PyEval_RestoreThread(thread_); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  // Takes the GIL back for `action`.
  template <class Action>
  void holding(Action action) const {
    struct Release {
      ~Release() { PyEval_SaveThread(); }
    } const afterwards;
    PyEval_RestoreThread(thread_);
    action();
  }

 private:
  PyThreadState* thread_;
};

// Runs `compute` without the GIL. A few times a second it takes the GIL to call `report` and to
// let Python handle signals; an exception from either stops the computation.
template <class Compute, class Report = void (*)()>
auto run_interruptibly(Compute compute, Report report = [] {}) {
  const ReleasedGil gil;
  Monitor monitor([&] {
    gil.holding([&] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      report();
    });
  });
  return compute();
}

void bind_cells(py::module_& module);
void bind_svm(py::module_& module);

}  // namespace gramian::bindings
