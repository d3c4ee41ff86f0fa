// The specification of a kernel that the Python layer hands to the core.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/index.hpp"

namespace gramian {

struct IntegerRows;

// Costs of a kernel value, in multiply-adds, above which it pays to store it for reading in long
// runs, and for reading one at a time.
inline constexpr double cost_worth_storing = 48, cost_worth_looking_up = 200;

struct Kernel {
  // "precomputed", "sum", "product", "constant", or a name from the table in kernel_functions.cpp.
  std::string name;
  double gamma = 1;
  double coef0 = 0;
  double order = 1;  // the polynomial's degree, or Matern's nu
  // Multiplies a sum or product. It is also a constant's value, and the size of large precomputed
  // values.
  double weight = 1;
  std::vector<Kernel> parts;

  // The columns that a kernel without parts reads, as rising runs. None stands for all.
  std::vector<Range> columns = {};
  // None, or for each of those columns a number that multiplies its term of a distance.
  std::vector<double> column_gammas = {};

  // The core sets the rest itself: see spatial.hpp and integer_source.hpp.
  bool is_truncated = false;
  double density = 1;            // the share of a product's blocks that cannot be skipped
  bool has_ordered_left = true;  // whether consecutive left rows lie close together
  std::shared_ptr<const IntegerRows> integer_rows = {};

  bool is_composite() const { return name == "sum" || name == "product"; }
  bool is_dot_product() const { return name == "linear" && columns.empty(); }
  // Whether it is a function of the features, from that table.
  bool has_function() const {
    return !is_composite() && name != "constant" && name != "precomputed";
  }
};

}  // namespace gramian
