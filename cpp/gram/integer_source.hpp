// The source for rows whose entries are whole multiples of one step: pixels, counts, one-hot
// columns.
//
// A vector holds twice as many 16-bit integers as float32 numbers, and their sums are exact. So one
// tile serves both precisions, at up to twice the speed of float32 and four times that of float64.
#pragma once

#include <memory>

#include "gram/source.hpp"

namespace gramian {

// Gives the kernel, or each of its parts, the data as integers, if its columns have that form and
// it is then faster. Sources made from the result can pack only rows of that data.
Kernel with_integer_rows(Kernel kernel, const Matrix& data);

// For a kernel that has such rows.
template <class T>
std::unique_ptr<Source<T>> make_integer_source(const Kernel& kernel);

}  // namespace gramian
