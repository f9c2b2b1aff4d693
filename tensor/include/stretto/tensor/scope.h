#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "stretto/base/device.h"
#include "stretto/tensor/allocator.h"
#include "stretto/tensor/packing.h"

namespace stretto {

namespace detail {
class SaveHook;
class DeferredUpdates;
class OpObserver;
class Tracer;
struct SharedStatistics;
}  // namespace detail

/// The coordinates of random numbers. Each depends on these alone, and not on what other modules
/// generated before it, so computing a step again, or in parts, gives the same numbers.
struct RandomState {
  std::uint64_t seed = 0;
  int64_t step = 0;
  int64_t first_sample = 0;  ///< Where this microbatch starts in the whole batch.
  std::uint64_t site = 0;    ///< A hash of the running module's path.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> calls;  ///< Keys taken at each site.

  /// The key for the next random op at the current site.
  std::uint64_t next_key();
};

/// With the mixed precisions, convolutions, matrix products and attention may round their operands,
/// and store their results in 16 bits. Weights stay f32, and so do sums and losses.
enum class Precision : std::uint8_t {
  fp32,
  amp_bf16,
  amp_fp16,
  amp_int12,  ///< Multiplies 12-bit integers with block scales, and stores bf16.
  automatic,  ///< The fastest that keeps quality on this processor or GPU. Recipes call it auto.
};

std::string to_string(Precision precision);  ///< The name that a recipe uses.

/// The settings that ops follow. Each thread has its own.
struct Scope {
  bool grad_enabled = true;
  Precision precision = Precision::fp32;
  Backend backend = Backend::native;
  Isa isa = available_isas().front();
  int threads = default_thread_count();
  bool tf32 = false;  ///< Whether a GPU may multiply f32 on tensor cores, with 10 bits of each.
  bool deterministic = true;  ///< If false, cuDNN may use engines whose sums vary from run to run.
  /// Whether models keep only their blocks' inputs, and compute the rest again in the backward
  /// pass.
  bool recompute_activations = false;
  Allocator allocator;
  RandomState random;
  Packing packing;  ///< Set by a model for as long as its tokens are packed.
  /// Gets warnings and notes, such as a download's progress, a line at a time. None by default.
  std::function<void(const std::string& line)> log;

  bool skips_initialisers = false;  ///< Set while a model is built whose weights a file will give.
  detail::SaveHook* save_hook = nullptr;
  detail::DeferredUpdates* deferred_updates = nullptr;
  detail::OpObserver* op_observer = nullptr;
  const detail::SharedStatistics* shared_statistics = nullptr;

  /// Whether kernels may use VNNI and bf16 instructions. Switch it off to see what a processor
  /// without them would do.
  bool dot_instructions = true;
  Precision product_precision =
      Precision::fp32;  ///< Set by a product while it or its gradient runs.
  detail::Tracer* tracer = nullptr;
};

/// This thread's settings, to read or change.
Scope& scope();

/// Hands a line to `scope().log`, if there is one.
inline void notify(const std::string& line) {
  if (scope().log) scope().log(line);
}

/// Sets a variable for as long as it lives, then puts the old value back:
/// `const Override one_thread(scope().threads, 1);`
template <class T>
class [[nodiscard]] Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(previous_); }

 private:
  T& variable_;
  T previous_;
};

/// Stops ops from being recorded while the result lives: `const auto guard = no_grad();`
inline Override<bool> no_grad() { return {scope().grad_enabled, false}; }

/// Restarts this thread's random numbers from a seed.
inline void manual_seed(std::uint64_t seed) { scope().random = {seed, 0, 0, 0, {}}; }

}  // namespace stretto
