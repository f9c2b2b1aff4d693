#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stretto {

/// Where a tensor's memory lives.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };
  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }  ///< The host.
  /// A GPU, by number.
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  bool operator==(const Device&) const = default;
};

/// Whose kernels do the arithmetic on a CPU.
enum class Backend : std::uint8_t {
  native,     ///< Stretto's SIMD kernels: the fastest, and the default.
  onednn,     ///< oneDNN for convolution and matrix products in f32 and bf16, native for the rest.
  reference,  ///< Plain loops in double precision, for checking the others.
};

/// The instruction set that the native kernels use. With `none` the reference loops run.
enum class Isa : std::uint8_t { none, sse4, avx2, avx512, neon, wasm };

/// An activation that a kernel can apply to its own result.
enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh, silu };

/// The back ends in this build, the default first.
std::vector<Backend> available_backends();
/// The instruction sets that this processor runs, the best first.
std::vector<Isa> available_isas();
/// The processors that this process may use, by its affinity and its cgroup's quota.
int default_thread_count();

/// Reads "cpu", "cuda", "cuda:1" or "gpu", and refuses a device that can't be used, with the cause.
Device parse_device(std::string_view name);
/// The GPUs that this process can see: none without a driver, or in a build without CUDA.
int cuda_device_count();
/// Waits for a device's kernels, and throws what they have flagged. Reading a tensor does so too.
void synchronize(Device device);
/// Reads a back end's name or "auto", and refuses one that this build lacks.
Backend parse_backend(std::string_view name);

std::string to_string(Device device);  ///< The name that a recipe uses.
std::string to_string(Backend backend);
std::string to_string(Isa isa);

}  // namespace stretto
