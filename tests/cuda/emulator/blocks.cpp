// Runs one block at a time. Each warp goes all the way to a barrier before the next starts, which
// is the widest skew that a GPU allows.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/emulator/machine.h"

// Other fibers run inside such a function, so its callers may assume nothing about it.
#if __has_attribute(noipa)
#define STRETTO_OPAQUE gnu::noipa
#else
#define STRETTO_OPAQUE gnu::noinline
#endif

namespace stretto::emulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr int kMostThreads = 1024;
constexpr int kUsualSharedBytes = 48 << 10;

// swapcontext asks the kernel for the signal mask each time, and is a hundred times as slow.
using Registers = std::array<void*, 5>;
[[STRETTO_OPAQUE, noreturn]] void jump_to(Registers& to) { __builtin_longjmp(to.data(), 1); }
[[STRETTO_OPAQUE]] void switch_to(Registers& from, Registers& to) {
  if (__builtin_setjmp(from.data()) == 0) jump_to(to);
}

enum class State : std::uint8_t { fresh, ready, at_barrier, at_shuffle, done };

struct Fiber {
  GuardedPages stack{64 << 10};
  Registers start;
  Registers paused;
  State state;
  int line;       // of its barrier
  unsigned lane;  // that it shuffles from
  std::uint64_t sent;
  std::uint64_t received;
};

std::vector<Fiber*>& fibers = *new std::vector<Fiber*>();
Registers scheduler;
const std::function<void()>* thread_body = nullptr;
unsigned char* shared_bytes = nullptr;

void pause(State state) {
  Fiber& fiber = *fibers[threadIdx.x];
  fiber.state = state;
  switch_to(fiber.paused, scheduler);
}

// Each thread starts from the same registers, so one that was abandoned leaves nothing to undo.
void fiber_main() {
  if (__builtin_setjmp(fibers.back()->start.data()) == 0) jump_to(scheduler);
  (*thread_body)();
  pause(State::done);
}

[[STRETTO_OPAQUE]] void add_fiber() {
  const Fiber& fiber = *fibers.emplace_back(new Fiber());
  fiber.stack.set_open(true);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack.begin, 0,
                      static_cast<std::size_t>(fiber.stack.end - fiber.stack.begin)};
  makecontext(&context, fiber_main, 0);
  if (__builtin_setjmp(scheduler.data()) == 0) setcontext(&context);
}

std::uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

unsigned nth(unsigned i, unsigned count) { return machine().reverse ? count - 1 - i : i; }

void run_warp(unsigned first, unsigned lanes) {
  const std::span<Fiber*> warp(&fibers[first], lanes);
  for (;;) {
    unsigned shuffling = 0;
    for (unsigned i = 0; i < lanes; ++i) {
      Fiber& fiber = *fibers[threadIdx.x = first + nth(i, lanes)];
      if (fiber.state <= State::ready)
        switch_to(scheduler, fiber.state == State::fresh ? fiber.start : fiber.paused);
      shuffling += fiber.state == State::at_shuffle ? 1 : 0;
    }
    if (shuffling == 0) return;
    require(shuffling == kWarp, "a shuffle waits for a lane that never comes");
    for (Fiber* fiber : warp) {
      fiber->received = warp[fiber->lane]->sent;
      fiber->state = State::ready;
    }
  }
}

void run_block(unsigned threads) {
  const std::span<Fiber*> block(fibers.data(), threads);
  const unsigned warps = (threads + kWarp - 1) / kWarp;
  for (Fiber* fiber : block) fiber->state = State::fresh;
  for (;;) {
    for (unsigned i = 0; i < warps; ++i)
      run_warp(nth(i, warps) * kWarp, std::min(kWarp, threads - nth(i, warps) * kWarp));
    const State state = block[0]->state;
    for (Fiber* fiber : block) {
      require(fiber->state == state && (state == State::done || fiber->line == block[0]->line),
              "threads wait at different barriers");
      fiber->state = State::ready;
    }
    if (state == State::done) return;
  }
}

}  // namespace

void* shared_memory() { return shared_bytes; }

void barrier(int line) {
  fibers[threadIdx.x]->line = line;
  pause(State::at_barrier);
}

// Our kernels shuffle only whole warps, so any other mask is taken as a lane that never comes.
std::uint64_t shuffle_bits(unsigned mask, std::uint64_t bits, unsigned lane) {
  Fiber& fiber = *fibers[threadIdx.x];
  fiber.sent = bits;
  fiber.lane = lane;
  pause(mask == ~0U ? State::at_shuffle : State::at_barrier);
  return fiber.received;
}

void run(const Launch& launch, std::span<const std::uintptr_t> words,
         const std::function<void()>& thread) {
  const std::lock_guard lock(machine().mutex);
  require(launch.blocks > 0 && launch.threads > 0 && launch.threads <= kMostThreads,
          "a launch of a bad size");
  require(
      launch.shared_bytes <= std::max(kUsualSharedBytes, machine().shared_limits[launch.kernel]),
      "too much shared memory");
  require(launch.stream != nullptr, "a launch on the default stream, which ours don't wait for");
  ++machine().launches;
  const std::uint64_t start_ns = now_ns();
  while (std::ssize(fibers) < launch.threads) add_fiber();
  static const GuardedPages& shared = *new GuardedPages(128 << 10);
  shared.set_open(true);
  shared_bytes =
      machine().reverse ? shared.begin : shared.end - (launch.shared_bytes + 15) / 16 * 16;
  gridDim = launch.blocks;
  blockDim = launch.threads;
  thread_body = &thread;
  Access access(words);
  for (unsigned i = 0; i < launch.blocks; ++i) {
    blockIdx.x = nth(i, launch.blocks);
    std::fill_n(shared_bytes, launch.shared_bytes, kPoison);
    run_block(launch.threads);
    if (launch.blocks > 1) access.note_stores();
  }
  access.check_margins();
  if (machine().is_tracing) machine().trace.push_back({launch.name, start_ns, now_ns()});
}

}  // namespace stretto::emulator
