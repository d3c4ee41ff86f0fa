// Gram matrices and their products, as the bindings call them. T is the precision of the kernel
// values. Arrays are row-major.
#pragma once

#include <memory>

#include "gram/kernel.hpp"
#include "gram/matrix.hpp"

namespace gramian {

// out = K(X, Y), or the symmetric K(X, X) if y is null. Returns whether it is finite.
template <class T>
bool gram_matrix(const Kernel& kernel, const Matrix& x, const Matrix* y, T* out);

template <class T>
void gram_diagonal(const Kernel& kernel, const Matrix& x, T* out);

// Whether the kernel has no negative eigenvalue on any data.
bool is_positive_definite(const Kernel& kernel);

// Of one float64 value on rows like these, in multiply-adds.
double value_cost(const Kernel& kernel, const Matrix& x);

// Whether the parts of a sum or product keep within the range of float32 on these rows.
bool parts_fit_float32(const Kernel& kernel, const Matrix& x);

// out = K(X, Y) V, where V has `width` columns.
template <class T>
void gram_product(const Kernel& kernel, const Matrix& x, const Matrix& y, const double* v,
                  Index width, double* out);

// out = K(X, X) V from one triangle, with the same accuracy in each entry as gram_product.
template <class T>
void symmetric_gram_product(const Kernel& kernel, const Matrix& x, const double* v, Index width,
                            double* out);

// K(X, X) for iterative solvers. Each product evaluates one triangle, or reads a stored one. It is
// one fixed matrix for all V, so its error is relative to the norm of each column of V.
class GramOperator {
 public:
  virtual ~GramOperator() = default;
  virtual void multiply(const double* v, Index width, double* out) const = 0;
};

// Keeps up to `stored_bytes` of the triangle, if reading a value is faster than computing it.
// X must outlive the operator.
template <class T>
std::unique_ptr<GramOperator> make_gram_operator(const Kernel& kernel, const Matrix& x,
                                                 Index stored_bytes);

}  // namespace gramian
