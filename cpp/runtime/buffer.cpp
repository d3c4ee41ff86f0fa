#include "runtime/buffer.hpp"

#ifndef _WIN32
#include <sys/mman.h>
#endif

#include <new>

namespace gramian {

void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t cache_line = 64;
#ifdef _WIN32
  void* block = _aligned_malloc(bytes, cache_line);
  if (!block) throw std::bad_alloc();
#else
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const bool large = bytes >= 2 * huge_page;
  void* block = nullptr;
  if (posix_memalign(&block, large ? huge_page : cache_line, bytes) != 0) throw std::bad_alloc();
#endif
#ifdef MADV_HUGEPAGE
  // Faulting a buffer in by 4 KiB pages costs more than computing its contents.
  if (large) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace gramian
