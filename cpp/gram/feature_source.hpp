// The source that computes one kernel function from rows of features, dense or sparse.
#pragma once

#include "gram/source.hpp"

namespace gramian {

template <class T>
std::unique_ptr<Source<T>> make_feature_source(const Kernel& kernel, const Matrix& typical);

}  // namespace gramian
