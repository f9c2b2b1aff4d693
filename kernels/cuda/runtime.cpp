// Devices, streams, memory and copies, on the CUDA runtime API. It launches no kernel.
//
// All of a GPU's kernels run on one stream, in order, so memory can be reused as soon
// as the host has freed it. A second carries the loader's uploads, which overlap with the
// kernels; events order the two. An upload goes through a pinned staging buffer, so the host need
// not wait for it. A download does wait, and then throws any Fault that a kernel has flagged.
#include "kernels/cuda/runtime.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/format.h"
#include "kernels/cuda/gpu.h"

namespace stretto::kernels::cuda {
namespace {

constexpr int kOldestArchitecture = 8;
constexpr int kBlocksPerProcessor = 16;

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "cudaDeviceGetAttribute");
  return value;
}

void require_device(int device) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary)
    fail<ValueError>(
        "cuda:{} needs an NVIDIA driver for CUDA {}, and this machine has none or an older one. "
        "Install one, or use cpu.",
        device, CUDART_VERSION / 1000);
  if (status != cudaErrorNoDevice) check(status, "cudaGetDeviceCount");
  if (device < 0 || device >= count)
    fail<ValueError>(
        "there is no cuda:{}: this process sees {} GPU(s). Check CUDA_VISIBLE_DEVICES, or use cpu.",
        device, count);
}

void clear_fault(const Gpu& gpu) {
  check(cudaMemsetAsync(gpu.fault, 0, sizeof(Fault), gpu.stream), "cudaMemsetAsync");
}

// The caller holds the mutex, so that no collective starts meanwhile.
void free_unless_deferred(Gpu& gpu) {
  if (gpu.frees_deferred > 0) return;
  for (void* memory : std::exchange(gpu.to_free, {})) {
    if (cudaSetDevice(gpu.index) != cudaSuccess || cudaFree(memory) != cudaSuccess)
      cudaGetLastError();
  }
}

// For the functions that must not throw. What is wrong with a device shows again at its next use.
template <class Action>
void try_with_gpu(int device, Action action) noexcept {
  try {
    action(current_gpu(device));
  } catch (const std::exception&) {
    cudaGetLastError();
  }
}

[[noreturn]] void report(const Fault& fault, const std::string& op) {
  constexpr const char* kLate = "A GPU reports this only when a result is next read.";
  if (fault.kind == Fault::index)
    fail<IndexError>("{}: index {} is out of range for a dimension of size {}. {}", op, fault.value,
                     fault.limit, kLate);
  if (fault.kind == Fault::label)
    fail<IndexError>(
        "{}: label {} is not one of the {} classes. Number labels from 0, or give the model more "
        "outputs. {}",
        op, fault.value, fault.limit, kLate);
  fail<ValueError>("{}. Convert to f32 first. {}",
                   fault.kind == Fault::division ? "integer division by zero"
                                                 : "pow: integers take no negative power",
                   kLate);
}

}  // namespace

Gpu::Gpu(int device)
    : index(device),
      most_blocks(int64_t{kBlocksPerProcessor} *
                  attribute(cudaDevAttrMultiProcessorCount, device)) {
  if (const int major = attribute(cudaDevAttrComputeCapabilityMajor, device);
      major < kOldestArchitecture)
    fail<ValueError>(
        "cuda:{} has compute capability {}.{}, and Stretto needs {}.0 (Ampere) or later. Use cpu.",
        device, major, attribute(cudaDevAttrComputeCapabilityMinor, device), kOldestArchitecture);
  check(cudaSetDevice(device), "cudaSetDevice");
  for (cudaStream_t* each : {&stream, &copy_stream, &capture_stream})
    check(cudaStreamCreateWithFlags(each, cudaStreamNonBlocking), "cudaStreamCreate");
  check(cudaMalloc(reinterpret_cast<void**>(&fault), sizeof(Fault)), "cudaMalloc");
  clear_fault(*this);
}

Gpu& current_gpu(int device) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu>();
  const std::lock_guard lock(mutex);
  if (!gpus.contains(device)) require_device(device);
  Gpu& gpu = gpus.try_emplace(device, device).first->second;
  check(cudaSetDevice(device), "cudaSetDevice");
  return gpu;
}

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  fail<DeviceError>("CUDA failed in {}: {}.", call, cudaGetErrorString(status));
}

int device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

void* activate(int device) {
  const Gpu& gpu = current_gpu(device);
  return is_capturing(gpu) ? gpu.capture_stream : gpu.stream;
}

int64_t most_blocks(const Context& context) {
  return current_gpu(context.device.index).most_blocks;
}

FaultFlag fault_flag(const Context& context, const char* op) {
  Gpu& gpu = current_gpu(context.device.index);
  const std::lock_guard lock(gpu.mutex);
  const auto number = std::find(gpu.ops.begin(), gpu.ops.end(), op) - gpu.ops.begin();
  if (number == std::ssize(gpu.ops)) gpu.ops.emplace_back(op);
  return {gpu.fault, static_cast<int>(number)};
}

void note_fallback(const Context& context, const std::string& work, const std::string& reason) {
  Gpu& gpu = current_gpu(context.device.index);
  std::unique_lock lock(gpu.mutex);
  ++gpu.fallbacks;
  if (!gpu.logged_reasons.insert(reason).second) return;
  lock.unlock();
  context.workspace->log(
      formatted("{} takes a slow path on {}: {}.", work, context.device, reason));
}

int64_t fallback_count(int device) {
  Gpu& gpu = current_gpu(device);
  const std::lock_guard lock(gpu.mutex);
  return gpu.fallbacks;
}

void* allocate(int device, int64_t bytes) {
  const Gpu& gpu = current_gpu(device);
  void* memory = nullptr;
  cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation && is_capturing(gpu)) {
    cudaGetLastError();
    launch_captured(gpu);  // which lets go of what was freed meanwhile
    status = cudaMalloc(&memory, bytes);
  }
  if (status != cudaErrorMemoryAllocation) check(status, "cudaMalloc");
  cudaGetLastError();
  return status == cudaSuccess ? memory : nullptr;
}

// cudaFree waits for the kernels that may still use the memory.
void release(int device, void* memory) noexcept {
  try_with_gpu(device, [&](Gpu& gpu) {
    const std::lock_guard lock(gpu.mutex);
    gpu.to_free.push_back(memory);
    free_unless_deferred(gpu);
  });
}

std::shared_ptr<void> defer_frees(int device) {
  Gpu& gpu = current_gpu(device);
  const auto count = [](Gpu* own, int change) {
    const std::lock_guard lock(own->mutex);
    own->frees_deferred += change;
    free_unless_deferred(*own);
  };
  count(&gpu, 1);
  return {&gpu, [count](Gpu* own) { count(own, -1); }};
}

void wait_for_capture(int device) noexcept {
  try_with_gpu(device, [](Gpu& gpu) {
    if (!is_capturing(gpu)) const std::lock_guard until_launched(gpu.capture_mutex);
  });
}

void upload(int device, void* to, const void* from, int64_t bytes) {
  Gpu& gpu = current_gpu(device);
  if (is_capturing(gpu)) return gpu.capture_staging.send(gpu.capture_stream, to, from, bytes, true);
  const std::lock_guard lock(gpu.mutex);
  gpu.staging.send(gpu.stream, to, from, bytes);
}

std::shared_ptr<void> upload_ahead(int device, void* to, const void* from, int64_t bytes) {
  Gpu& gpu = current_gpu(device);
  std::shared_ptr<CUevent_st> event(new_event(), [stream = gpu.stream](cudaEvent_t arrived) {
    cudaStreamWaitEvent(stream, arrived, 0);
    cudaEventDestroy(arrived);
  });
  launch_captured(gpu);
  // Kernels that are already queued may still use this memory as another tensor's.
  check(cudaEventRecord(event.get(), gpu.stream), "cudaEventRecord");
  check(cudaStreamWaitEvent(gpu.copy_stream, event.get(), 0), "cudaStreamWaitEvent");
  const std::lock_guard lock(gpu.copy_mutex);
  gpu.copy_staging.send(gpu.copy_stream, to, from, bytes);
  check(cudaEventRecord(event.get(), gpu.copy_stream), "cudaEventRecord");
  return event;
}

void wait(Device device) noexcept {
  if (device.kind != Device::Kind::cuda) return;
  try_with_gpu(device.index, [](const Gpu& gpu) {
    launch_captured(gpu);
    cudaStreamSynchronize(gpu.stream);
  });
}

void download(int device, void* to, const void* from, int64_t bytes) {
  Gpu& gpu = current_gpu(device);
  wait_for_capture(device);
  launch_captured(gpu);
  Fault fault{};
  if (bytes > 0)
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, gpu.stream), "cudaMemcpyAsync");
  check(cudaMemcpyAsync(&fault, gpu.fault, sizeof fault, cudaMemcpyDeviceToHost, gpu.stream),
        "cudaMemcpyAsync");
  check(cudaStreamSynchronize(gpu.stream), "a kernel");
  if (fault.kind == Fault::none) return;
  clear_fault(gpu);
  const std::lock_guard lock(gpu.mutex);
  report(fault, gpu.ops.at(fault.op));
}

}  // namespace stretto::kernels::cuda
