// Each thread that runs kernels has a pool of helper threads. It offers each helper a task, runs
// its own, and then takes back any that hasn't been started. So it never waits for a helper that
// is asleep or has lost its processor, as an OpenMP barrier would.
//
// Unlike an OpenMP team, the pool also survives a fork, and a thread that can't be started.
#include "kernels/thread_pool.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "stretto/base/error.h"

namespace stretto::detail {
namespace {

using namespace std::chrono_literals;

// Waking a thread takes tens of microseconds, which is longer than many kernels.
constexpr auto kSpinTime = 50us;
constexpr auto kYieldTime = 1ms;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__arm__) || defined(__aarch64__)
  asm volatile("yield");
#endif
}

class alignas(64) Helper {
 public:
  explicit Helper(int64_t worker) : worker_(worker), thread_([this] { serve(); }) {}
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() {
    announce(State::closing);
    thread_.join();
  }

  void offer(const LoopBody& task) {
    task_ = &task;
    announce(State::offered);
  }
  // False if the helper has started the task.
  bool take_back() { return claim(State::idle); }
  void wait_until_done() {
    wait_while([](State state) { return state == State::running; });
  }

  static inline thread_local bool is_in_task = false;

 private:
  enum class State : std::uint8_t { idle, offered, running, closing };

  bool claim(State next) {
    State expected = State::offered;
    return state_.compare_exchange_strong(expected, next);
  }

  void serve() {
    is_in_task = true;
    while (state_ != State::closing) {
      wait_while([](State state) { return state == State::idle; });
      if (!claim(State::running)) continue;
      (*task_)({.worker = worker_});
      announce(State::idle);
    }
  }

  void announce(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  // Spins, then lets other threads have the processor, and at last sleeps.
  void wait_while(bool (*is_waiting)(State)) {
    if (!is_waiting(state_)) return;
    const auto start = std::chrono::steady_clock::now();
    while (is_waiting(state_)) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited < kSpinTime) {
        relax();
      } else if (waited < kYieldTime) {
        std::this_thread::yield();
      } else {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        changed_.wait(lock, [&] { return !is_waiting(state_); });
        --sleepers_;
      }
    }
  }

  std::atomic<State> state_ = State::idle;
  std::atomic<int> sleepers_ = 0;
  const LoopBody* task_ = nullptr;
  int64_t worker_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;  // last, so that it starts once the rest is ready
};

struct ThreadPool {
  std::vector<std::unique_ptr<Helper>> helpers;
  bool can_grow = true;
  bool shares_openmp_team = false;
  bool has_lost_openmp_team = false;

  void grow(int64_t count) {
    // Far more threads than processors would only cost stacks and switches.
    const int64_t most = int64_t{4} * std::max(std::thread::hardware_concurrency(), 1U);
    count = std::min(count, most);
    try {
      helpers.reserve(count);
      while (std::ssize(helpers) < count)
        helpers.push_back(std::make_unique<Helper>(std::ssize(helpers) + 1));
      can_grow = count < most;
    } catch (const std::exception&) {
      // The system has no more threads to give. Their stacks may be what has filled the address
      // space, so no more stay than can run at once.
      helpers.resize(std::min<std::size_t>(helpers.size() / 2, default_thread_count() - 1));
      can_grow = false;
    }
  }

  void run(int64_t workers, const LoopBody& task) {
    if (can_grow && std::ssize(helpers) < workers - 1) grow(workers - 1);
    const int64_t helped = std::min<int64_t>(workers - 1, std::ssize(helpers));
    for (int64_t i = 0; i < helped; ++i) helpers[i]->offer(task);
    Helper::is_in_task = true;
    task({.worker = 0});
    for (int64_t worker = workers - 1; worker > 0; --worker) {
      if (worker > helped || helpers[worker - 1]->take_back()) task({.worker = worker});
    }
    Helper::is_in_task = false;
    for (int64_t i = 0; i < helped; ++i) helpers[i]->wait_until_done();
  }
};

ThreadPool& own_pool() {
  // Only OpenMP knows where OMP_PROC_BIND and OMP_PLACES want each thread.
  thread_local ThreadPool pool{.shares_openmp_team = omp_get_proc_bind() != omp_proc_bind_false};
  // A forked child has none of the threads, so it must neither wait for them nor join them.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    ThreadPool& inherited = own_pool();
    for (std::unique_ptr<Helper>& helper : inherited.helpers) [[maybe_unused]]
      auto* gone = helper.release();
    inherited.helpers.clear();
    inherited.has_lost_openmp_team |= std::exchange(inherited.shares_openmp_team, false);
  });
  return pool;
}

}  // namespace

void run_on_threads(int64_t workers, LoopBody task) {
  if (Helper::is_in_task || omp_in_parallel() != 0) {
    for (int64_t worker = 0; worker < workers; ++worker) task({.worker = worker});
  } else if (ThreadPool& pool = own_pool(); pool.shares_openmp_team) {
#pragma omp parallel for num_threads(workers) schedule(static, 1)
    for (int64_t worker = 0; worker < workers; ++worker) task({.worker = worker});
  } else {
    pool.run(workers, task);
  }
}

void share_openmp_team() {
  if (own_pool().has_lost_openmp_team)
    throw Error("oneDNN's threads don't survive a fork. Use the native back end in the child.");
  own_pool().shares_openmp_team = true;
}

}  // namespace stretto::detail
#else

void stretto::detail::run_on_threads(int64_t workers, LoopBody task) {
  for (int64_t worker = 0; worker < workers; ++worker) task({.worker = worker});
}

#endif
