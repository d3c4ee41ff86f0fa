#include "runtime/threads.hpp"

#include <omp.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "runtime/exit_gate.hpp"
#include "runtime/interrupt.hpp"
#include "runtime/platform.hpp"
#include "runtime/resource_limits.hpp"

namespace gramian {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::atomic<int> thread_limit{INT_MAX};
thread_local int fixed_threads = 0;

// One parallel loop. Threads take its tasks in order until none is left or one has thrown.
class Loop {
 public:
  Loop(Index count, int threads, const std::function<void(Index, int)>& task)
      : count_(count), threads_(threads), task_(task) {}

  void work(int thread) {
    if (thread >= threads_) return;
    const CancellationScope scope(failed_);
    guarded([&] {
      for (Index i = next_++; i < count_; i = next_++) {
        checkpoint();
        task_(i, thread);
      }
    });
  }

  template <class Action>
  void guarded(Action action) {
    try {
      action();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  Index count_;
  int threads_;
  const std::function<void(Index, int)>& task_;
  std::atomic<Index> next_{0};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

// A leader, which runs the computation and posts loops, and its helpers. The leader waits only for
// helpers that have joined a loop. A barrier would wait for all of them, a whole time slice per
// loop whenever another program has one of the cores.
class Team {
 public:
  explicit Team(int size) : size_(size) {}

  int size() const { return size_; }
  int available() const { return loop_.load() ? 1 : size_; }

  // Whether more loops are about to follow.
  void stand_by(bool is_wanted) { stands_by_ = is_wanted; }

  void lead(Loop& loop) {
    loop_ = &loop;
    open_ = true;
    announce();
    loop.work(0);
    open_ = false;
    // Only the leader can see Ctrl-C, so it keeps looking while a helper is in a long task.
    for (const auto start = Clock::now(); joined_ > 0;) {
      if (Clock::now() - start < patience) continue;
      loop.guarded(checkpoint);
      std::this_thread::sleep_for(50us);
    }
    loop_ = nullptr;
  }

  void help(int thread) {
    for (int seen = 0; !dismissed_;) {
      for (const auto start = Clock::now(); announcements_ == seen;) {
        // Between computations the cores soon go back to the caller, whose BLAS may want them.
        const auto spin = stands_by_ ? 4 * patience : patience / 10;
        Clock::now() - start < spin ? std::this_thread::yield() : announcements_.wait(seen);
      }
      seen = announcements_;
      ++joined_;
      if (open_) loop_.load()->work(thread);
      --joined_;
    }
  }

  void dismiss() {
    dismissed_ = true;
    announce();
  }

 private:
  static constexpr auto patience = 500us;

  void announce() {
    ++announcements_;
    announcements_.notify_all();
  }

  int size_;
  std::atomic<Loop*> loop_{nullptr};
  std::atomic<bool> open_{false}, stands_by_{false}, dismissed_{false};
  std::atomic<int> announcements_{0};
  alignas(64) std::atomic<int> joined_{0};
};

// The helpers of a team: an OpenMP team that lasts until they are dismissed. A new thread opens its
// region. In a forked child, GNU OpenMP hangs on any thread that had a team in the parent.
//
// At exit LLVM's OpenMP frees its state, even under a region that is just opening or closing. So
// both happen inside the ExitGate. Once that is closed, no helpers start and the others stay.
//
// OpenMP terminates the process if it cannot create a thread. So under a memory rlimit the helpers
// are std::threads, whose failure is recoverable. A Team works with any number of them.
class Helpers {
 public:
  explicit Helpers(int team_size) : team_(std::make_shared<Team>(team_size)) {
    const MemoryHeadroom headroom = measure_memory_headroom();
    if (headroom.is_limited()) {
      start_standard_threads(headroom.cap_thread_count(team_size - 1, helper_buffer_bytes));
    } else {
      start_openmp_team();
    }
  }
  ~Helpers() {
    if (!has_openmp_team_ || ExitGate::enter()) team_->dismiss();
  }
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;

  Team& team() { return *team_; }

 private:
  // An estimate of one helper's packed rows and tiles.
  static constexpr double helper_buffer_bytes = 8 << 20;

  // Returns false if the system cannot create a thread. The leader can do all the work.
  template <class Function>
  static bool try_start_thread(Function function) {
    try {
      std::thread thread(std::move(function));
      // It has inherited the caller's binding, on whose CPU it would have to wait for its turn.
      platform::allow_all_places(thread.native_handle());
      thread.detach();
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  void start_standard_threads(int count) {
    for (int thread = 1; thread <= count; ++thread) {
      const bool has_started = try_start_thread([team = team_, thread] {
        fixed_threads = 1;
        team->help(thread);
      });
      if (!has_started) return;
    }
  }

  void start_openmp_team() {
    if (!ExitGate::enter()) return;
    has_openmp_team_ = try_start_thread([team = team_] {
      std::atomic<int> arrivals{0};
#pragma omp parallel num_threads(team->size() - 1)
      {
        allow_all_places();
        fixed_threads = 1;
        const int count = omp_get_num_threads(), thread = 1 + omp_get_thread_num();
        if (++arrivals == count) ExitGate::leave();
        team->help(thread);
      }
      ExitGate::leave();  // which ~Helpers has entered
    });
    if (!has_openmp_team_) ExitGate::leave();
  }

  std::shared_ptr<Team> team_;
  bool has_openmp_team_ = false;
};

thread_local std::unique_ptr<Helpers> own_helpers;
thread_local Team* led_team = nullptr;

Team& own_team(int size) {
  if (!own_helpers || own_helpers->team().size() != size) {
    own_helpers = std::make_unique<Helpers>(size);
  }
  return own_helpers->team();
}

// A forked child has only the thread that forked, which must start new helpers.
[[maybe_unused]] const bool forks_are_handled =
    (platform::in_forked_child([] { static_cast<void>(own_helpers.release()); }), true);

}  // namespace

int available_threads() {
  if (led_team) return led_team->available();
  if (fixed_threads) return fixed_threads;
  if (omp_in_parallel()) return 1;
  return std::min({omp_get_max_threads(), omp_get_thread_limit(), thread_limit.load()});
}

void limit_threads(int limit) { thread_limit = std::max(limit, 1); }

void fix_threads(int count) { fixed_threads = std::max(count, 0); }

void allow_all_places() { platform::allow_all_places(); }

void pause_openmp_before_forks() {
  platform::before_fork([] { omp_pause_resource_all(omp_pause_soft); });
}

int threads_for(double work) {
  // About ten times the cost of joining a loop, and of waking a thread that is asleep.
  const double work_per_thread = led_team ? 5e5 : 4e6;
  if (work < 2 * work_per_thread) return 1;
  return static_cast<int>(std::min<double>(available_threads(), work / work_per_thread));
}

void with_team(int threads, const std::function<void()>& computation) {
  if (threads <= 1 || led_team) return computation();
  struct Leadership {
    explicit Leadership(Team& team) { (led_team = &team)->stand_by(true); }
    ~Leadership() { std::exchange(led_team, nullptr)->stand_by(false); }
  } const leadership(own_team(available_threads()));
  computation();
}

void parallel_for(Index count, int threads, const std::function<void(Index, int)>& task) {
  if (threads <= 1 || count <= 1 || available_threads() == 1) {
    for (Index i = 0; i < count; ++i) {
      checkpoint();
      task(i, 0);
    }
    return;
  }
  Loop loop(count, threads, task);
  with_team(threads, [&] { led_team->lead(loop); });
  loop.rethrow_failure();
}

void parallel_pieces(Index size, Index granule, Index longest, int threads,
                     const std::function<void(Range, int)>& task) {
  const Index share = threads > 1 ? ceil_div(size, 6 * threads) : size;
  const Index step =
      std::max(granule, std::min(round_up(share, granule), longest / granule * granule));
  const Range all{0, size};
  parallel_for(all.piece_count(step), threads,
               [&](Index i, int thread) { task(all.piece(i, step), thread); });
}

}  // namespace gramian
