// Kernel rows of recently moved variables, against all active variables.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gram/source.hpp"
#include "runtime/threads.hpp"
#include "svm/variables.hpp"

namespace gramian::svm {

// The memory behind a cache, kept from one problem to the next to spare the page faults.
struct CacheMemory {
  Index limit = 0;  // in bytes
  Buffer<std::byte> bytes;
};

template <class T>
class RowCache {
 public:
  void reset(CacheMemory& memory, Index active_count) {
    const double whole = static_cast<double>(active_count) * padded<T>(active_count);
    size_ = static_cast<Index>(std::min<double>(memory.limit / sizeof(T), whole));
    values_ = reinterpret_cast<T*>(memory.bytes.reserve(size_ * sizeof(T)));
    owners_.clear();
    arrange(active_count);
  }

  Index capacity() const { return size_ / stride_; }
  T* row(Index variable) const { return values_ + slots_[variable] * stride_; }

  const T* find(Index variable) const { return slots_[variable] < 0 ? nullptr : row(variable); }

  // Makes room for these variables, at most capacity() of them, and returns those whose rows have
  // yet to be filled. Rows of variables that are not free are dropped first, since few of those
  // move again. That comes before touching new memory, which costs as much as computing cheap
  // values.
  std::vector<Index> admit(std::span<const Index> variables, const Variables& active) {
    for (const Index i : variables) wanted_[i] = true;
    std::vector<Index> missing;
    Index unseen = std::ssize(owners_);  // in the search for a row that is not free
    const auto advance = [&] { hand_ = (hand_ + 1) % std::ssize(owners_); };
    for (const Index i : variables) {
      if (slots_[i] >= 0) continue;
      missing.push_back(i);
      for (; unseen > 0 && (wanted_[owners_[hand_]] || active.is_free(owners_[hand_])); --unseen) {
        advance();
      }
      if (unseen == 0 && std::ssize(owners_) < capacity()) {
        slots_[i] = std::ssize(owners_);
        owners_.push_back(i);
        continue;
      }
      while (wanted_[owners_[hand_]]) advance();
      slots_[std::exchange(owners_[hand_], i)] = -1;
      slots_[i] = hand_;
    }
    for (const Index i : variables) wanted_[i] = false;
    return missing;
  }

  // Follows a shrinking of the active variables to those at `kept`. Only free ones keep their rows.
  void renumber(std::span<const Index> kept, const Variables& before) {
    const Index count = std::ssize(kept), stride = padded<T>(count);
    std::vector<std::pair<Index, Index>> staying;  // the old slot and the new owner
    for (Index k = 0; k < count; ++k) {
      if (slots_[kept[k]] >= 0 && before.is_free(kept[k])) staying.emplace_back(slots_[kept[k]], k);
    }
    std::ranges::sort(staying);
    owners_.resize(staying.size());
    // Rows move towards the front, in waves that end before the first row that has yet to move.
    for (Range wave; wave.end < std::ssize(staying);) {
      wave.begin = wave.end;
      wave.end = std::clamp<Index>(staying[wave.begin].first * stride_ / stride, wave.begin + 1,
                                   std::ssize(staying));
      parallel_for(wave.size(), threads_for(32.0 * count * wave.size()), [&](Index i, int) {
        const Index slot = wave.begin + i;
        const T* from = values_ + staying[slot].first * stride_;
        T* to = values_ + slot * stride;
        for (Index k = 0; k < count; ++k) to[k] = from[kept[k]];
        std::fill(to + count, to + stride, T(0));
        owners_[slot] = staying[slot].second;
      });
    }
    arrange(count);
  }

 private:
  void arrange(Index active_count) {
    stride_ = padded<T>(active_count);
    hand_ = 0;
    wanted_.assign(active_count, false);
    slots_.assign(active_count, -1);
    for (Index slot = 0; slot < std::ssize(owners_); ++slot) slots_[owners_[slot]] = slot;
  }

  T* values_ = nullptr;
  Index size_ = 0, stride_ = 1, hand_ = 0;
  std::vector<Index> slots_;   // of each variable, or -1
  std::vector<Index> owners_;  // of each slot in use
  std::vector<char> wanted_;
};

}  // namespace gramian::svm
