// The SVM part of the extension module. python/gramian/_core.pyi documents it.
#include <pybind11/stl.h>

#include <cmath>
#include <map>

#include "bindings/conversions.hpp"
#include "svm/predictor.hpp"
#include "svm/train.hpp"

namespace gramian::bindings {
namespace {

using svm::Formulation;
using svm::Output;

template <class T>
std::span<const T> view(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
std::vector<T> copy(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

bool all_below(std::span<const Index> values, Index limit) {
  return std::ranges::all_of(values, [=](Index i) { return i >= 0 && i < limit; });
}

// Returns the number of rows of coefficients that go with these classes.
Index check_classes(std::span<const Index> starts, Index count) {
  require(starts.size() >= 2 && starts.front() == 0 && starts.back() == count &&
              std::ranges::is_sorted(starts),
          "the classes do not divide the samples");
  return std::max<Index>(std::ssize(starts) - 2, 1);
}

Array<double> train_svm(const py::tuple& specification, const py::object& X,
                        const std::string& formulation, const Array<Index>& rows,
                        const Array<Index>& class_starts, const Array<double>& bounds,
                        const Array<double>& targets, const Array<Index>& folds,
                        const Array<double>& weights,
                        py::array_t<double, py::array::c_style> coefficients,
                        const std::vector<double>& penalties, double nu, double epsilon, double tol,
                        Index step_limit, Index cache_bytes, bool shrinking,
                        const py::function& report) {
  static const std::map<std::string, Formulation> formulations{
      {"c_svc", Formulation::c_svc},
      {"nu_svc", Formulation::nu_svc},
      {"epsilon_svr", Formulation::epsilon_svr},
      {"nu_svr", Formulation::nu_svr},
      {"one_class", Formulation::one_class}};
  const Kernel kernel = to_kernel(specification);
  const HeldMatrix x(X);
  const svm::Settings settings{formulations.at(formulation),
                               penalties,
                               nu,
                               epsilon,
                               tol,
                               step_limit,
                               cache_bytes,
                               shrinking};
  const svm::Samples samples{view(rows),    view(class_starts), view(bounds),
                             view(targets), view(folds),        view(weights)};
  const Index count = rows.size();
  require(count > 0 && all_below(samples.rows, x.rows) && bounds.size() == count &&
              targets.size() == (formulation.ends_with("svr") ? count : 0) &&
              (folds.size() == 0 || (folds.size() == count && weights.size() == count)) &&
              !penalties.empty() &&
              coefficients.size() ==
                  std::ssize(penalties) * count * check_classes(samples.class_starts, count),
          "the samples' arrays do not match");
  require(kernel.name != "precomputed" || (!x.is_sparse() && x.rows == x.columns),
          "a precomputed kernel must be dense and square");

  svm::Progress progress;
  const std::vector<svm::Outcome> outcomes = run_interruptibly(
      [&, to = coefficients.mutable_data()] {
        return svm::train(kernel, x, samples, settings, to, progress);
      },
      [&] { report(static_cast<int>(100 * progress.share_done.load()), progress.gap.load()); });
  constexpr Index fields = sizeof(svm::Outcome) / sizeof(double);
  return Array<double>({static_cast<Index>(outcomes.size()), fields}, &outcomes[0].intercept);
}

class HeldPredictor {
 public:
  HeldPredictor(const py::tuple& specification, const py::object& support_vectors,
                const Array<Index>& support, const Array<Index>& class_starts,
                const Array<double>& coefficients, const Array<double>& intercepts,
                const Array<double>& slopes, const Array<double>& offsets,
                std::optional<Array<double>> normals)
      : kernel_(to_kernel(specification)),
        vectors_(support_vectors),
        support_(copy(support)),
        normals_(std::move(normals)),
        model_{copy(class_starts), copy(coefficients), copy(intercepts), copy(slopes),
               copy(offsets)} {
    const Index count = support.size(), classes = model_.class_count();
    require(coefficients.size() == count * check_classes(model_.class_starts, count) &&
                intercepts.size() == std::max<Index>(classes * (classes - 1) / 2, 1) &&
                offsets.size() == slopes.size() && (is_precomputed() || vectors_.rows == count) &&
                (!normals_ || normals_->size() == intercepts.size() * vectors_.columns),
            "the fitted attributes of the model do not match each other");
    predictor_ = normals_ ? svm::make_linear_predictor(model_, normals_->data())
                          : svm::make_predictor(kernel_, model_,
                                                is_precomputed() ? Selection(vectors_, support_)
                                                                 : Selection(vectors_));
  }

  Array<double> predict(const py::object& X, const std::string& name) const {
    const HeldMatrix x(X);
    require(is_precomputed() ? !x.is_sparse() && all_below(support_, x.columns)
                             : x.columns == vectors_.columns,
            "X does not match the model");
    static const std::map<std::string, Output> outputs{{"pairwise", Output::pairwise},
                                                       {"one_vs_rest", Output::one_vs_rest},
                                                       {"probabilities", Output::probabilities},
                                                       {"winner", Output::winner},
                                                       {"first_winner", Output::first_winner}};
    const Output output = outputs.at(name);
    require(output == Output::pairwise || model_.class_count() > 1, "the model has no classes");
    require(output != Output::probabilities || std::ssize(model_.slopes) == model_.pair_count(),
            "the model has no probabilities");
    Array<double> out({x.rows, model_.width(output)});
    const bool finite = run_interruptibly([&, to = out.mutable_data(), size = out.size()] {
      predictor_->predict(x, output, to);
      return std::all_of(to, to + size, [](double value) { return std::isfinite(value); });
    });
    require(
        finite,
        "The decision values for X are not finite: its features are too large for this kernel.");
    return out;
  }

 private:
  bool is_precomputed() const { return kernel_.name == "precomputed"; }

  Kernel kernel_;
  HeldMatrix vectors_;
  std::vector<Index> support_;
  std::optional<Array<double>> normals_;
  svm::Model model_;
  std::unique_ptr<svm::Predictor> predictor_;
};

}  // namespace

void bind_svm(py::module_& module) {
  using py::arg;
  module.def("train_svm", &train_svm, arg("kernel"), arg("X"), arg("formulation"), arg("rows"),
             arg("class_starts"), arg("bounds"), arg("targets"), arg("folds"), arg("weights"),
             arg("coefficients").noconvert(), arg("penalties"), arg("nu"), arg("epsilon"),
             arg("tol"), arg("step_limit"), arg("cache_bytes"), arg("shrinking"), arg("report"));
  py::class_<HeldPredictor>(module, "SvmPredictor", py::module_local())
      .def(py::init<const py::tuple&, const py::object&, const Array<Index>&, const Array<Index>&,
                    const Array<double>&, const Array<double>&, const Array<double>&,
                    const Array<double>&, std::optional<Array<double>>>())
      .def("predict", &HeldPredictor::predict);
}

}  // namespace gramian::bindings
