// The one parallel loop of the core. Callers make each task's result independent of how the work
// is divided, so that results do not depend on the thread count.
#pragma once

#include <functional>

#include "runtime/index.hpp"

namespace gramian {

// The threads that a parallel loop started here would use: 1 inside another parallel loop.
int available_threads();

// Caps available_threads() for the whole process, below what OpenMP would choose.
void limit_threads(int limit);

// Makes `count` the available_threads() of this thread, whatever OpenMP says. 0 undoes that.
void fix_threads(int count);

// Lets this thread run on all of OpenMP's places, if it has inherited a binding to one of them.
void allow_all_places();

// A BLAS on GNU OpenMP hangs in a forked child once the parent has used it. After this call,
// OpenMP's threads are shut down before each fork.
void pause_openmp_before_forks();

// The threads worth starting for `work` multiply-adds, or their equivalent in time.
int threads_for(double work);

// Runs `computation` on this thread. If threads > 1, the others stand by for its parallel loops,
// which then start faster and hold up better on a busy machine than loops on their own.
void with_team(int threads, const std::function<void()>& computation);

// Runs task(i, thread) for i in [0, count), handing them out in order, with thread < threads.
// The first exception cancels the other tasks and is rethrown here.
void parallel_for(Index count, int threads, const std::function<void(Index, int)>& task);

// Runs task(piece, thread) over pieces of [0, size). Their length is a multiple of `granule`, at
// most `longest`, and short enough to give each thread several.
void parallel_pieces(Index size, Index granule, Index longest, int threads,
                     const std::function<void(Range, int)>& task);

}  // namespace gramian
