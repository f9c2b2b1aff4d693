#include "kernels/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>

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
#else
#error "Stretto runs on x86-64 and AArch64."
#endif

int64_t share_start(int64_t count, int64_t workers, int64_t worker) {
  return count / workers * worker + std::min(worker, count % workers);
}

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

int64_t piece_count(const Context& context, int64_t count, int64_t work, int64_t most_each) {
  const int64_t workers = worker_count(context, count, work);
  const int64_t least_items = divide_up(2 * kMinWorkPerThread, std::max<int64_t>(work, 1));
  int64_t each = 1;
  while (workers > 1 && each < std::min(most_each, kMostPiecesEach) &&
         count / workers >> each >= least_items)
    ++each;
  return workers * each;
}

void run_shares(int64_t workers, int64_t count, LoopBody body) {
  if (count == 0) return;
  const auto run = [&](int64_t worker) {
    const FlushDenormals flush;
    body({share_start(count, workers, worker), share_start(count, workers, worker + 1), worker});
  };
  if (workers == 1) return run(0);

  std::exception_ptr error;
  int64_t failed_worker = workers;
#pragma omp parallel for num_threads(workers) schedule(static, 1)
  for (int64_t worker = 0; worker < workers; ++worker) {
    try {
      run(worker);
    } catch (...) {
#pragma omp critical(stretto_parallel_error)
      if (worker < failed_worker) {
        failed_worker = worker;
        error = std::current_exception();
      }
    }
  }
  if (error) std::rethrow_exception(error);
}

void run_pieces(const Context& context, int64_t workers, int64_t pieces, int64_t count,
                LoopBody body) {
  if (pieces == workers) return run_shares(workers, count, body);
  const int64_t each = pieces / workers;
  const Scratch<std::atomic<int64_t>> taken(context, workers);
  std::uninitialized_value_construct_n(taken.data(), workers);
  const auto take_pieces = [&](Share own) {
    for (int64_t turn = 0; turn < workers; ++turn) {
      const int64_t owner = (own.worker + turn) % workers;
      const int64_t end = share_start(count, workers, owner + 1);
      const int64_t size = end - share_start(count, workers, owner);
      // Each piece is half of what is left, and the last is all of it.
      for (int64_t i = taken[owner]++; i < each; i = taken[owner]++) {
        body({end - (size >> i), i + 1 < each ? end - (size >> (i + 1)) : end, own.worker,
              owner * each + i});
      }
    }
  };
  run_shares(workers, workers, LoopBody(take_pieces));
}

}  // namespace stretto::kernels
