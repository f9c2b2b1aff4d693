// What this build and this machine offer: back ends, instruction sets, threads and GPUs, and their
// names. These are the functions that stretto/base/device.h declares.
#include "stretto/base/device.h"

#include <sched.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <thread>

#include "base/format.h"
#include "build_config.h"
#include "kernels/cpu_quota.h"
#include "kernels/cuda/cuda.h"
#include "kernels/onednn/onednn.h"

namespace stretto {

std::vector<Backend> available_backends() {
  if (kernels::onednn::available()) return {Backend::native, Backend::onednn, Backend::reference};
  return {Backend::native, Backend::reference};
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // Every processor with AVX2, FMA and BMI2 has F16C too, which not all compilers can ask for.
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (avx2 && avx512 && STRETTO_HAS_AVX512 != 0) isas.push_back(Isa::avx512);
  if (avx2) isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("sse4.2")) isas.push_back(Isa::sse4);
#elif defined(__ARM_NEON)
  isas.push_back(Isa::neon);
#elif defined(__wasm_simd128__)
  isas.push_back(Isa::wasm);
#endif
  if (isas.empty()) isas.push_back(Isa::none);
  return isas;
}

int default_thread_count() {
  int64_t count = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#ifdef _OPENMP
  // With OMP_PROC_BIND or OMP_PLACES, OpenMP has already narrowed this thread's affinity.
  if (omp_get_proc_bind() != omp_proc_bind_false) count = omp_get_num_procs();
#endif
  if (const int64_t quota = kernels::cpu_quota(); quota > 0) count = std::min(count, quota);
#endif
  return static_cast<int>(std::max<int64_t>(count, 1));
}

Device parse_device(std::string_view name) {
  if (name == "cpu") return Device::cpu();
  Device device = Device::cuda();
  const std::string_view number = name.substr(std::min(name.size(), std::strlen("cuda:")));
  const bool has_number =
      name.starts_with("cuda:") && !number.empty() &&
      std::from_chars(number.data(), number.data() + number.size(), device.index).ptr ==
          number.data() + number.size();
  if (name != "gpu" && name != "cuda" && !has_number)
    fail<ValueError>("unknown device '{}'. Use cpu, cuda, or cuda:N.", name);
  kernels::cuda::activate(device.index);
  return device;
}

int cuda_device_count() { return kernels::cuda::device_count(); }

void synchronize(Device device) {
  if (device.kind == Device::Kind::cuda) kernels::cuda::download(device.index, nullptr, nullptr, 0);
}

Backend parse_backend(std::string_view name) {
  if (name == "auto") return available_backends().front();
  std::vector<std::string> names;
  for (const Backend backend : available_backends()) {
    names.push_back(to_string(backend));
    if (names.back() == name) return backend;
  }
  if (name == "onednn") kernels::onednn::require();
  fail<ValueError>("unknown back end '{}'. Use auto, {}.", name, join(names));
}

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : formatted("cuda:{}", device.index);
}

std::string to_string(Backend backend) {
  constexpr std::array kNames = {"native", "onednn", "reference"};
  return kNames.at(static_cast<std::size_t>(backend));
}

std::string to_string(Isa isa) {
  constexpr std::array kNames = {"none", "sse4", "avx2", "avx512", "neon", "wasm"};
  return kNames.at(static_cast<std::size_t>(isa));
}

}  // namespace stretto
