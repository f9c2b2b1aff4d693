#include "kernels/parallel.h"

#include <algorithm>
#include <exception>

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

void run_shares(int64_t workers, int64_t count, void (*call)(const void*, Share),
                const void* body) {
  if (count == 0) return;
  const auto run = [&](int64_t worker) {
    const auto start = [&](int64_t w) {
      return count / workers * w + std::min(w, count % workers);
    };
    const FlushDenormals flush;
    call(body, {start(worker), start(worker + 1), worker});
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

}  // namespace stretto::kernels
