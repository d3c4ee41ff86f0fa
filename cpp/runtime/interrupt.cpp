#include "runtime/interrupt.hpp"

#include <utility>

namespace gramian {
namespace {

thread_local Monitor* current_monitor = nullptr;
thread_local const std::atomic<bool>* current_cancellation = nullptr;

}  // namespace

Monitor::Monitor(std::function<void()> poll)
    : poll_(std::move(poll)),
      next_poll_(std::chrono::steady_clock::now() + interval),
      outer_(std::exchange(current_monitor, this)) {}

Monitor::~Monitor() { current_monitor = outer_; }

void Monitor::poll_if_due() {
  if (std::chrono::steady_clock::now() < next_poll_) return;
  poll_();
  next_poll_ = std::chrono::steady_clock::now() + interval;
}

CancellationScope::CancellationScope(const std::atomic<bool>& flag)
    : outer_(std::exchange(current_cancellation, &flag)) {}

CancellationScope::~CancellationScope() { current_cancellation = outer_; }

void checkpoint() {
  if (current_cancellation && current_cancellation->load(std::memory_order_relaxed)) {
    throw Cancelled{};
  }
  if (current_monitor) current_monitor->poll_if_due();
}

}  // namespace gramian
