// What the threads need from the operating system.
#pragma once

#include <omp.h>
#ifndef _WIN32
#include <pthread.h>
#endif

#include <thread>
#include <vector>

namespace gramian::platform {

#ifdef __linux__
// With OMP_PROC_BIND or OMP_PLACES, OpenMP binds the main thread to one place, and new threads
// inherit that. This lets `thread` run on all the places.
inline void allow_all_places(pthread_t thread = pthread_self()) {
  if (omp_get_proc_bind() == omp_proc_bind_false) return;
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &allowed);
  }
  pthread_setaffinity_np(thread, sizeof allowed, &allowed);  // a refusal costs only speed
}
#else
// Elsewhere a new thread does not inherit its parent's binding.
inline void allow_all_places(std::thread::native_handle_type = {}) {}
#endif

#ifdef _WIN32
inline void before_fork(void (*)()) {}
inline void in_forked_child(void (*)()) {}
#else
inline void before_fork(void (*action)()) { pthread_atfork(action, nullptr, nullptr); }
inline void in_forked_child(void (*action)()) { pthread_atfork(nullptr, nullptr, action); }
#endif

}  // namespace gramian::platform
