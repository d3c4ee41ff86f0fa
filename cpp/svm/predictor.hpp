// Predicts with a trained SVM, as the bindings call it.
#pragma once

#include <memory>
#include <vector>

#include "gram/kernel.hpp"
#include "gram/matrix.hpp"

namespace gramian::svm {

// What a row's pairwise decision values are turned into, and how many numbers that takes.
enum class Output {
  pairwise,       // one for each pair
  one_vs_rest,    // for each class, its votes plus a confidence of less than 1/3
  probabilities,  // one for each class
  winner,         // the class with the largest one_vs_rest value
  first_winner,   // the first class among those with the most votes
};

// Signs and orders are those of train.hpp.
struct Model {
  std::vector<Index> class_starts;  // among the support vectors; {0, count} if there are no classes
  std::vector<double> coefficients;  // a row for each other class, a column for each support vector
  std::vector<double> intercepts;
  std::vector<double> slopes, offsets;  // of the sigmoids, if there are any

  Index class_count() const { return std::ssize(class_starts) - 1; }
  Index pair_count() const { return std::ssize(intercepts); }
  Index width(Output output) const {
    if (output == Output::pairwise) return pair_count();
    return output == Output::one_vs_rest || output == Output::probabilities ? class_count() : 1;
  }
};

// It may be used from several threads at once.
class Predictor {
 public:
  virtual ~Predictor() = default;
  // Writes model.width(output) numbers for each row.
  virtual void predict(const Matrix& x, Output output, double* out) const = 0;
};

// `support` must outlive the predictor.
std::unique_ptr<Predictor> make_predictor(const Kernel& kernel, const Model& model,
                                          const Selection& support);

// For the linear kernel: `normals` has one dense row for each pair. Both must outlive the
// predictor.
std::unique_ptr<Predictor> make_linear_predictor(const Model& model, const double* normals);

}  // namespace gramian::svm
