// A Cholesky factor R'R = A from which rows and columns of A can be removed.
#pragma once

#include <vector>

#include "runtime/buffer.hpp"

namespace gramian::svm {

class Cholesky {
 public:
  // Makes room for a matrix, whose upper triangle the caller then writes through row().
  void reset(Index size);
  double* row(Index i) { return rows_[i]; }

  // Returns false if the matrix is not positive definite.
  bool factor();
  void solve(double* values) const;
  void remove(Index k);

 private:
  Index size() const { return std::ssize(rows_); }

  Buffer<double> storage_;
  std::vector<double*> rows_;
};

}  // namespace gramian::svm
