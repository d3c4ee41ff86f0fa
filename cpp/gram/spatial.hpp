// Skipping the blocks of a product that are provably negligible.
//
// A narrow kernel is below the unit roundoff for most pairs of rows. Once truncated, it is exactly
// zero there, which its error bounds cover. So a product that leaves out such blocks has the same
// bits as one that computes them. With rows in a spatial order, bounding boxes find most of them.
#pragma once

#include <memory>
#include <vector>

#include "gram/source.hpp"

namespace gramian {

// Returns the kernel truncated, if that zeroes most values among these rows in precision T.
template <class T>
Kernel truncated_where_narrow(const Kernel& kernel, const Selection& rows);

// Returns the positions of `rows` in the order of a k-d tree's leaves.
std::vector<Index> spatial_order(const Selection& rows);

// Returns the same order and sets the density of a truncated kernel, if skipping pays on these
// rows. Otherwise it returns none.
template <class T>
std::vector<Index> plan_skipping(Kernel& kernel, const Selection& rows);

// Sorts an order of positions by their class, and keeps it within each. Positions from starts[c]
// up to starts[c + 1] are in class c. No order stands for the plain one.
std::vector<Index> sorted_within_classes(const std::vector<Index>& order,
                                         std::span<const Index> starts);

// The rows of the matrix at these positions of `rows`.
std::vector<Index> rows_at(const Selection& rows, std::span<const Index> positions);

// Adds the boxes and traits by which products skip blocks of a truncated kernel.
template <class T>
std::unique_ptr<Source<T>> with_skipping(const Kernel& kernel, std::unique_ptr<Source<T>> source);

}  // namespace gramian
