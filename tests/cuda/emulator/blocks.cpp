// Runs one block at a time. Each warp goes all the way to a barrier before the next starts, which
// is the widest skew that a GPU allows.
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <chrono>

#include <utility>
#include "tests/cuda/emulator/counting.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/emulator/machine.h"
#include "tests/cuda/emulator/stream.h"
#include "tests/cuda/emulator/warps.h"

// Other fibers run inside such a function, so its callers may assume nothing about it.
#if __has_attribute(noipa)
#define STRETTO_OPAQUE gnu::noipa
#else
#define STRETTO_OPAQUE gnu::noinline
#endif

namespace stretto::emulator {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kUsualSharedBytes = 48 << 10;

// swapcontext asks the kernel for the signal mask each time, and is a hundred times as slow.
using Registers = std::array<void*, 5>;
[[STRETTO_OPAQUE, noreturn]] void jump_to(Registers& to) { __builtin_longjmp(to.data(), 1); }
[[STRETTO_OPAQUE]] void switch_to(Registers& from, Registers& to) {
  if (__builtin_setjmp(from.data()) == 0) jump_to(to);
}

enum class State : std::uint8_t { fresh, ready, at_barrier, at_warp_instruction, done };

struct AsyncCopy {
  void* to;
  std::size_t bytes;
  std::array<char, 16> values;
};

struct Fiber {
  GuardedPages stack{64 << 10};
  Registers start;
  Registers paused;
  State state;
  int line;  // of its barrier
  WarpInstruction instruction;
  void* operands;
  std::vector<AsyncCopy> copies;
};

std::vector<Fiber*>& fibers = *new std::vector<Fiber*>();
Registers scheduler;
const std::function<void()>* thread_body = nullptr;
std::span<unsigned char> shared_bytes;
const char* trapped = nullptr;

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
    unsigned waiting = 0;
    for (unsigned i = 0; i < lanes; ++i) {
      Fiber& fiber = *fibers[threadIdx.x = first + nth(i, lanes)];
      if (fiber.state <= State::ready)
        switch_to(scheduler, fiber.state == State::fresh ? fiber.start : fiber.paused);
      if (trapped != nullptr) require(false, std::exchange(trapped, nullptr));
      waiting += fiber.state == State::at_warp_instruction ? 1 : 0;
    }
    if (waiting == 0) return;
    require(waiting == kWarp && warp[0]->instruction != nullptr,
            "a warp's instruction waits for a lane that never comes");
    Lanes operands;
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      require(warp[lane]->instruction == warp[0]->instruction,
              "lanes are at different instructions");
      operands[lane] = warp[lane]->operands;
      warp[lane]->state = State::ready;
    }
    warp[0]->instruction(operands);
  }
}

void run_block(unsigned threads) {
  const std::span<Fiber*> block(fibers.data(), threads);
  const unsigned warps = (threads + kWarp - 1) / kWarp;
  std::ranges::fill(shared_bytes, kPoison);
  for (Fiber* fiber : block) {
    fiber->state = State::fresh;
    fiber->copies.clear();
  }
  for (;;) {
    for (unsigned i = 0; i < warps; ++i)
      run_warp(nth(i, warps) * kWarp, std::min(kWarp, threads - nth(i, warps) * kWarp));
    const State state = block[0]->state;
    for (Fiber* fiber : block) {
      require(fiber->state == state && (state == State::done || fiber->line == block[0]->line),
              "threads wait at different barriers");
      require(state != State::done || fiber->copies.empty(), "a thread ended before its cp.async");
      fiber->state = State::ready;
    }
    if (state == State::done) return;
  }
}

void run_grid(const Launch& launch, std::span<const std::uintptr_t> words,
              const std::function<void()>& thread) {
  ++machine().launches;
  const std::uint64_t start_ns = now_ns();
  while (std::ssize(fibers) < launch.threads) add_fiber();
  static const GuardedPages& shared = *new GuardedPages(128 << 10);
  shared.set_open(true);
  shared_bytes = {
      machine().reverse ? shared.begin : shared.end - (launch.shared_bytes + 15) / 16 * 16,
      static_cast<std::size_t>(launch.shared_bytes)};
  gridDim = launch.blocks;
  blockDim = launch.threads;
  thread_body = &thread;
  const auto run_one = [&](unsigned block) {
    blockIdx.x = block;
    run_block(launch.threads);
  };
  if (machine().only_counts) return count_launch(launch.name, launch.blocks, words, run_one);
  Access access(words);
  for (unsigned i = 0; i < launch.blocks; ++i) {
    run_one(nth(i, launch.blocks));
    if (launch.blocks > 1) access.note_stores();
  }
  access.check_margins();
  if (machine().is_tracing) machine().trace.push_back({launch.name, start_ns, now_ns()});
}

}  // namespace

void* shared_memory() { return shared_bytes.data(); }

bool is_shared(const void* data, std::size_t bytes) {
  const auto* first = static_cast<const unsigned char*>(data);
  return first >= shared_bytes.data() && first + bytes <= shared_bytes.data() + shared_bytes.size();
}

// An exception can't leave a fiber.
void trap(const char* what) {
  trapped = what;
  pause(State::done);
}

void barrier(int line) {
  fibers[threadIdx.x]->line = line;
  pause(State::at_barrier);
}

void join_warp(WarpInstruction instruction, void* operands) {
  fibers[threadIdx.x]->instruction = instruction;
  fibers[threadIdx.x]->operands = operands;
  pause(State::at_warp_instruction);
}

void cp_async(void* to, const void* from, std::size_t bytes, std::size_t source_bytes) {
  if (!is_shared(to, bytes) ||
      (reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % bytes != 0)
    trap("cp.async must be aligned to its size, and go to shared memory");
  AsyncCopy& copy = fibers[threadIdx.x]->copies.emplace_back(AsyncCopy{to, bytes, {}});
  std::memcpy(copy.values.data(), from, source_bytes);
  count_access(from, source_bytes, false);
  std::memset(to, kPoison, bytes);
}

void cp_async_wait_all() {
  std::vector<AsyncCopy>& copies = fibers[threadIdx.x]->copies;
  for (const AsyncCopy& copy : copies) std::memcpy(copy.to, copy.values.data(), copy.bytes);
  copies.clear();
}

void run(const Launch& launch, std::span<const std::uintptr_t> words,
         const std::function<void()>& thread) {
  const std::lock_guard lock(machine().mutex);
  require(launch.blocks > 0 && launch.threads > 0 && launch.threads <= kMostThreads,
          "a launch of a bad size");
  require(
      launch.shared_bytes <= std::max(kUsualSharedBytes, machine().shared_limits[launch.kernel]),
      "too much shared memory");
  enqueue(launch.stream, 'k', [launch, kept = std::vector(words.begin(), words.end()), thread] {
    run_grid(launch, kept, thread);
  });
}

}  // namespace stretto::emulator
