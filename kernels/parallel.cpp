// The thread loops of stretto/kernels/parallel.h.
//
// run_ranges gives each worker one equal range. run_chunks adds work stealing: each range is cut
// into chunks of a half, a quarter and so on, and an atomic counter for each range hands them out.
// A worker takes its own chunks first and then its neighbours'. The chunks' bounds depend only on
// the arguments, never on timing, which is what makes results repeat.
//
// Whichever threads run the ranges, and however many, they give the same results.
#include "stretto/kernels/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "kernels/denormals.h"
#include "kernels/thread_pool.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace stretto::kernels {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // flush to zero, and denormals are zero
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1U << 24U;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#elif defined(__arm__) || defined(__wasm__)
// 32-bit NEON always flushes them, and WebAssembly has no such mode.
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t /*mode*/) {}
#else
#error "Stretto runs on x86-64, Arm and WebAssembly."
#endif

}  // namespace

FlushDenormals::FlushDenormals() : previous_mode_(float_mode()) {
  set_float_mode(previous_mode_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() { set_float_mode(previous_mode_); }

int64_t worker_count(const Context& context, int64_t count, int64_t work) {
  context.require_host();
  const int64_t min_items = divide_up(kMinWorkPerThread, std::max<int64_t>(work, 1));
  return std::clamp<int64_t>(count / min_items, 1, context.threads);
}

int64_t chunk_count(const Context& context, int64_t count, int64_t work,
                    int64_t max_chunks_per_worker) {
  const int64_t workers = worker_count(context, count, work);
  const int64_t min_items = divide_up(2 * kMinWorkPerThread, std::max<int64_t>(work, 1));
  int64_t per_worker = 1;
  while (workers > 1 && per_worker < std::min(max_chunks_per_worker, kMaxChunksPerWorker) &&
         count / workers >> per_worker >= min_items)
    ++per_worker;
  return workers * per_worker;
}

}  // namespace stretto::kernels

namespace stretto::detail {

using kernels::Range;

namespace {

int64_t range_start(int64_t count, int64_t workers, int64_t worker) {
  return count / workers * worker + std::min(worker, count % workers);
}

}  // namespace

void run_ranges(int64_t workers, int64_t count, LoopBody body) {
  if (count <= 0) return;
  const auto run = [&](int64_t worker) {
    const kernels::FlushDenormals flush;
    body({range_start(count, workers, worker), range_start(count, workers, worker + 1), worker});
  };
  if (workers == 1) return run(0);

  std::exception_ptr error;
  int64_t failed_worker = workers;
  std::mutex mutex;
  const auto run_catching = [&](Range task) {
    try {
      run(task.worker);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (task.worker < failed_worker) error = std::current_exception();
      failed_worker = std::min(failed_worker, task.worker);
    }
  };
  run_on_threads(workers, LoopBody(run_catching));
  if (error) std::rethrow_exception(error);
}

void run_chunks(int64_t workers, int64_t chunks, int64_t count, LoopBody body) {
  if (chunks == workers) return run_ranges(workers, count, body);
  const int64_t per_worker = chunks / workers;
  // Updates in place use this loop too, and must not fail at the allocator's limit.
  std::vector<std::atomic<int64_t>> taken(workers);
  const auto take_chunks = [&](Range own) {
    for (int64_t turn = 0; turn < workers; ++turn) {
      const int64_t owner = (own.worker + turn) % workers;
      const int64_t end = range_start(count, workers, owner + 1);
      const int64_t size = end - range_start(count, workers, owner);
      // Each chunk is half of what is left of the range, and the last is all of it.
      for (int64_t i = taken[owner]++; i < per_worker; i = taken[owner]++) {
        body({end - (size >> i), i + 1 < per_worker ? end - (size >> (i + 1)) : end, own.worker,
              owner * per_worker + i});
      }
    }
  };
  run_ranges(workers, workers, LoopBody(take_chunks));
}

}  // namespace stretto::detail
