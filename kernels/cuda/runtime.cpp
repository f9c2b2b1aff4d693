// Devices, streams, memory and copies, on the CUDA runtime API. It launches no kernel.
//
// Each GPU has two streams. All kernels run on the first, in order, so memory can be reused as soon
// as the host has freed it. The second carries the loader's uploads, which overlap with the
// kernels; events order the two. An upload goes through a pinned staging buffer, so the host need
// not wait for it. A download does wait, and then throws any Fault that a kernel has flagged.
#include "kernels/cuda/runtime.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

#include "base/format.h"

namespace stretto::kernels::cuda {
namespace {

constexpr int kOldestArchitecture = 8;
constexpr int kBlocksPerProcessor = 16;

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "cudaDeviceGetAttribute");
  return value;
}

cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
  return event;
}

// Pinned buffers, each of which is free again once the copy from it has run.
class Staging {
 public:
  void send(cudaStream_t stream, void* to, const void* from, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += kLargest) {
      const int64_t count = std::min(kLargest, bytes - done);
      const Buffer buffer = take(count);
      std::memcpy(buffer.data, static_cast<const char*>(from) + done, count);
      check(cudaMemcpyAsync(static_cast<char*>(to) + done, buffer.data, count,
                            cudaMemcpyHostToDevice, stream),
            "cudaMemcpyAsync");
      check(cudaEventRecord(buffer.copied, stream), "cudaEventRecord");
    }
  }

 private:
  static constexpr int64_t kSmallest = 1 << 12;
  static constexpr int64_t kLargest = 1 << 23;
  static constexpr int64_t kBytesOfEachSize = 1 << 26;

  struct Buffer {
    void* data;
    cudaEvent_t copied;
  };

  // Buffers of one size are used in turn, so the first is the likeliest to be free.
  Buffer take(int64_t bytes) {
    const auto size =
        static_cast<int64_t>(std::bit_ceil<std::uint64_t>(std::max(bytes, kSmallest)));
    std::vector<Buffer>& buffers = by_size_[size];
    const bool may_grow = std::ssize(buffers) * size < kBytesOfEachSize;
    if (buffers.empty() || (may_grow && cudaEventQuery(buffers[0].copied) != cudaSuccess)) {
      cudaGetLastError();  // "not ready" is no fault of the next launch
      void* data = nullptr;
      check(cudaHostAlloc(&data, size, cudaHostAllocDefault), "cudaHostAlloc");
      return buffers.emplace_back(Buffer{data, new_event()});
    }
    if (!may_grow) check(cudaEventSynchronize(buffers[0].copied), "cudaEventSynchronize");
    std::rotate(buffers.begin(), buffers.begin() + 1, buffers.end());
    return buffers.back();
  }

  std::map<int64_t, std::vector<Buffer>> by_size_;
};

// It lasts as long as the process, since the runtime may shut down before any destructor.
struct Gpu {
  cudaStream_t stream = nullptr;
  cudaStream_t copy_stream = nullptr;
  int64_t most_blocks;
  Fault* fault = nullptr;

  std::mutex mutex;  // guards the next two
  Staging staging;
  std::vector<std::string> ops;
  std::mutex copy_mutex;  // a loader's long copies must not hold up the launches
  Staging copy_staging;

  explicit Gpu(int device)
      : most_blocks(int64_t{kBlocksPerProcessor} *
                    attribute(cudaDevAttrMultiProcessorCount, device)) {
    if (const int major = attribute(cudaDevAttrComputeCapabilityMajor, device);
        major < kOldestArchitecture)
      fail<ValueError>("cuda:{} has compute capability {}, and Stretto needs {} or later. Use cpu.",
                       device, major, kOldestArchitecture);
    check(cudaSetDevice(device), "cudaSetDevice");
    for (cudaStream_t* each : {&stream, &copy_stream})
      check(cudaStreamCreateWithFlags(each, cudaStreamNonBlocking), "cudaStreamCreate");
    check(cudaMalloc(reinterpret_cast<void**>(&fault), sizeof(Fault)), "cudaMalloc");
    clear_fault();
  }

  void clear_fault() const {
    check(cudaMemsetAsync(fault, 0, sizeof(Fault), stream), "cudaMemsetAsync");
  }
};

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

Gpu& current(int device) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu>();
  const std::lock_guard lock(mutex);
  if (!gpus.contains(device)) require_device(device);
  Gpu& gpu = gpus.try_emplace(device, device).first->second;
  check(cudaSetDevice(device), "cudaSetDevice");
  return gpu;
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

void* activate(int device) { return current(device).stream; }

int64_t most_blocks(const Context& context) { return current(context.device.index).most_blocks; }

FaultFlag fault_flag(const Context& context, const char* op) {
  Gpu& gpu = current(context.device.index);
  const std::lock_guard lock(gpu.mutex);
  const auto number = std::find(gpu.ops.begin(), gpu.ops.end(), op) - gpu.ops.begin();
  if (number == std::ssize(gpu.ops)) gpu.ops.emplace_back(op);
  return {gpu.fault, static_cast<int>(number)};
}

void* allocate(int device, int64_t bytes) {
  current(device);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status != cudaErrorMemoryAllocation) check(status, "cudaMalloc");
  cudaGetLastError();
  return status == cudaSuccess ? memory : nullptr;
}

// cudaFree waits for the kernels that may still use the memory.
void release(int device, void* memory) noexcept {
  if (cudaSetDevice(device) != cudaSuccess || cudaFree(memory) != cudaSuccess) cudaGetLastError();
}

void upload(int device, void* to, const void* from, int64_t bytes) {
  Gpu& gpu = current(device);
  const std::lock_guard lock(gpu.mutex);
  gpu.staging.send(gpu.stream, to, from, bytes);
}

std::shared_ptr<void> upload_ahead(int device, void* to, const void* from, int64_t bytes) {
  Gpu& gpu = current(device);
  std::shared_ptr<CUevent_st> event(new_event(), [stream = gpu.stream](cudaEvent_t arrived) {
    cudaStreamWaitEvent(stream, arrived, 0);
    cudaEventDestroy(arrived);
  });
  // Kernels that are already queued may still use this memory as another tensor's.
  check(cudaEventRecord(event.get(), gpu.stream), "cudaEventRecord");
  check(cudaStreamWaitEvent(gpu.copy_stream, event.get(), 0), "cudaStreamWaitEvent");
  const std::lock_guard lock(gpu.copy_mutex);
  gpu.copy_staging.send(gpu.copy_stream, to, from, bytes);
  check(cudaEventRecord(event.get(), gpu.copy_stream), "cudaEventRecord");
  return event;
}

void wait(Device device) noexcept {
  if (device.kind == Device::Kind::cuda && cudaSetDevice(device.index) == cudaSuccess)
    cudaDeviceSynchronize();
}

void download(int device, void* to, const void* from, int64_t bytes) {
  Gpu& gpu = current(device);
  Fault fault{};
  if (bytes > 0)
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, gpu.stream), "cudaMemcpyAsync");
  check(cudaMemcpyAsync(&fault, gpu.fault, sizeof fault, cudaMemcpyDeviceToHost, gpu.stream),
        "cudaMemcpyAsync");
  check(cudaStreamSynchronize(gpu.stream), "a kernel");
  if (fault.kind == Fault::none) return;
  gpu.clear_fault();
  const std::lock_guard lock(gpu.mutex);
  report(fault, gpu.ops.at(fault.op));
}

}  // namespace stretto::kernels::cuda
