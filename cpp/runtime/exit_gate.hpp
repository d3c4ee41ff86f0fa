// Keeps helpers from taking the process down as Python exits.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace gramian {

// Encloses what must not overlap the shutdown, before which the gate is closed and left to empty.
class ExitGate {
 public:
  // Unless this returns false, some thread must call `leave`.
  [[nodiscard]] static bool enter() {
    ++inside_;
    if (!is_closed_) return true;
    leave();
    return false;
  }

  static void leave() { --inside_; }

  // Call this without the GIL. It gives up after a second, since a fork can spoil the count.
  static void close() {
    is_closed_ = true;
    for (int i = 0; i < 1000 && inside_ > 0; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

 private:
  static inline std::atomic<int> inside_{0};
  static inline std::atomic<bool> is_closed_{false};
};

}  // namespace gramian
