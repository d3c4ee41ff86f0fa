// Finds the cells of a local model that a row lies in or near.
#pragma once

#include <array>
#include <vector>

#include "gram/matrix.hpp"

namespace gramian {

// A hyperplane, whose unit normal is a row of the tree's matrix.
struct Cut {
  double threshold;
  // Below and above the hyperplane: a later cut or, if negative, the cell ~child.
  std::array<Index, 2> children;
  // The largest reach of the cells on each side.
  std::array<double, 2> reaches;
};

// The cells of row i, and their shares of it, are those from starts[i] to starts[i + 1].
struct Memberships {
  std::vector<Index> starts{0};
  std::vector<Index> cells;
  std::vector<double> shares;
};

// Multiplies X by a normal, with the bits that `locate` gets.
void project_rows(const Matrix& X, const double* normal, double* heights);

// A row's distance from a cell is the norm of the amounts by which it is on the wrong side of the
// cuts that lead there. Its weight falls smoothly from 1 inside the cell to 0 at the cell's reach,
// and its shares are those weights over their sum. `normals` is sparse.
Memberships locate(const Matrix& normals, const std::vector<Cut>& cuts, const Matrix& X);

}  // namespace gramian
