// Aligned, uninitialised storage that only grows, for arrays that are refilled many times.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "runtime/index.hpp"

namespace gramian {

// Aligned to a cache line; large blocks ask for huge pages. Throws std::bad_alloc.
void* allocate_aligned(std::size_t bytes);

struct FreeAligned {
#ifdef _WIN32
  void operator()(void* block) const { _aligned_free(block); }
#else
  void operator()(void* block) const { std::free(block); }
#endif
};

template <class T>
class Buffer {
 public:
  // Returns room for `count` values. The contents are lost if the buffer has to grow.
  T* reserve(Index count) {
    if (count > capacity_) {
      release();
      data_.reset(static_cast<T*>(allocate_aligned(static_cast<std::size_t>(count) * sizeof(T))));
      capacity_ = count;
    }
    return data();
  }

  void release() {
    data_.reset();
    capacity_ = 0;
  }

  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  T& operator[](Index i) { return data()[i]; }
  const T& operator[](Index i) const { return data()[i]; }

 private:
  std::unique_ptr<T, FreeAligned> data_;
  Index capacity_ = 0;
};

}  // namespace gramian
