// Lets the caller of a long computation look in, to show progress or to stop it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

namespace gramian {

// While a Monitor lives, `checkpoint()` on the thread that made it calls `poll` a few times a
// second. `poll` stops the computation by throwing.
class Monitor {
 public:
  explicit Monitor(std::function<void()> poll);
  ~Monitor();
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  static constexpr std::chrono::milliseconds interval{50};

  void poll_if_due();

 private:
  std::function<void()> poll_;
  std::chrono::steady_clock::time_point next_poll_;
  Monitor* outer_;
};

// Unwinds a task because another task of the same parallel loop has thrown.
struct Cancelled {};

// While it lives, `checkpoint()` on this thread throws Cancelled once `flag` is set.
class CancellationScope {
 public:
  explicit CancellationScope(const std::atomic<bool>& flag);
  ~CancellationScope();
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;

 private:
  const std::atomic<bool>* outer_;
};

// Every loop that can run for long calls this, at least every few milliseconds. It may throw.
void checkpoint();

}  // namespace gramian
