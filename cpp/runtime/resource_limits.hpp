// What `ulimit -v` (RLIMIT_AS) and `ulimit -d` (RLIMIT_DATA) leave to the process. Unlike RAM and
// cgroup limits, they count memory that is mapped but never written, such as thread stacks.
#pragma once

#ifdef __linux__
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cstdio>
#include <limits>

namespace gramian {

// The bytes that can still be mapped under each limit. Infinite if that limit is not set.
struct MemoryHeadroom {
  static constexpr double unlimited = std::numeric_limits<double>::infinity();

  double address_space = unlimited, data = unlimited;
  double thread_stack_bytes = 0;

  double allocatable_bytes() const { return std::min(address_space, data); }
  bool is_limited() const { return allocatable_bytes() < unlimited; }

  // How many of `requested_count` new threads fit in a quarter of the headroom, if each allocates
  // `buffer_bytes`. The remainder is for the computation itself.
  int cap_thread_count(int requested_count, double buffer_bytes) const {
    constexpr double malloc_arena_bytes = 64 << 20;  // glibc reserves this for each thread
    const double writable_bytes = thread_stack_bytes + buffer_bytes;
    const double max_count =
        std::min(address_space / (writable_bytes + malloc_arena_bytes), data / writable_bytes) / 4;
    return static_cast<int>(std::min<double>(requested_count, max_count));
  }
};

// Not cached: the usage changes with every allocation. Without limits it costs two system calls.
inline MemoryHeadroom measure_memory_headroom() {
  MemoryHeadroom headroom;
#ifdef __linux__
  const auto get_limit = [](auto resource) {
    rlimit limit;
    const bool is_set = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return is_set ? static_cast<double>(limit.rlim_cur) : MemoryHeadroom::unlimited;
  };
  headroom = {.address_space = get_limit(RLIMIT_AS), .data = get_limit(RLIMIT_DATA)};
  if (!headroom.is_limited()) return headroom;

  // This avoids streams, which allocate. Without /proc, the usage counts as 0.
  unsigned long mapped_pages = 0, data_pages = 0;
  if (const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC); file >= 0) {
    char text[256] = {};
    if (read(file, text, sizeof text - 1) > 0) {
      std::sscanf(text, "%lu %*u %*u %*u %*u %lu", &mapped_pages, &data_pages);
    }
    close(file);
  }
  const auto page_bytes = static_cast<double>(sysconf(_SC_PAGESIZE));
  headroom.address_space = std::max(0.0, headroom.address_space - page_bytes * mapped_pages);
  headroom.data = std::max(0.0, headroom.data - page_bytes * data_pages);

  pthread_attr_t defaults;
  std::size_t stack_bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &stack_bytes);
  pthread_attr_destroy(&defaults);
  headroom.thread_stack_bytes = static_cast<double>(stack_bytes);
#endif
  return headroom;
}

}  // namespace gramian
