// The part of the CUDA runtime that Stretto calls. Kernels run at once. A copy on a stream that
// runs no kernels is put off until something waits for it, so a missing wait shows.
#include <cuda_runtime_api.h>

#include <cstring>
#include <deque>

#include "tests/cuda/emulator/machine.h"

using stretto::emulator::Access;
using stretto::emulator::machine;
using stretto::emulator::require;

struct CUstream_st {
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;

    void run() const {
      const Access access(to, bytes);
      std::memcpy(to, from, bytes);
      access.mark_as_table();
    }
  };

  bool is_lazy;
  std::deque<Copy> pending;
  std::size_t done = 0;

  void run_until(std::size_t count) {
    for (; done < count; ++done, pending.pop_front()) pending.front().run();
  }
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  std::size_t place = 0;
};

namespace {

thread_local int current_device = 0;
std::map<int, std::vector<cudaStream_t>>& streams = *new std::map<int, std::vector<cudaStream_t>>();
std::map<const char*, std::size_t>& pinned = *new std::map<const char*, std::size_t>();

bool is_pinned(const void* data, std::size_t bytes) {
  const auto found = pinned.find(static_cast<const char*>(data));
  return found != pinned.end() && bytes <= found->second;
}

template <class Action>
cudaError_t locked(Action action) {
  const std::lock_guard lock(machine().mutex);
  action();
  return cudaSuccess;
}

void finish_copies() {
  for (cudaStream_t stream : streams[current_device])
    stream->run_until(stream->done + stream->pending.size());
}

}  // namespace

stretto::emulator::Support stretto::emulator::current_support() {
  return machine().support[current_device];
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an emulated error"; }

cudaError_t cudaGetDeviceCount(int* count) {
  if (!machine().has_driver) return cudaErrorInsufficientDriver;
  *count = machine().devices;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  *value =
      which == cudaDevAttrComputeCapabilityMajor ? 8 : 1;  // one processor, so that blocks loop
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::strcpy(properties->name, "emulator");
  properties->totalGlobalMem = machine().free_bytes;
  cudaDeviceGetAttribute(&properties->major, cudaDevAttrComputeCapabilityMajor, device);
  return cudaDeviceGetAttribute(&properties->multiProcessorCount, cudaDevAttrMultiProcessorCount,
                                device);
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute which, int value) {
  constexpr int kLeastLimitSinceAmpere = 99 << 10;
  if (which != cudaFuncAttributeMaxDynamicSharedMemorySize || value > kLeastLimitSinceAmpere)
    return cudaErrorInvalidValue;
  return locked([&] { machine().shared_limits[kernel] = value; });
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  locked([&] { *memory = stretto::emulator::allocate_on_device(bytes); });
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* memory) {
  return locked([&] {
    for (cudaStream_t stream : streams[current_device]) {
      for (const CUstream_st::Copy& copy : stream->pending)
        require(copy.to != memory, "memory was freed before its copy was waited for");
    }
    stretto::emulator::free_on_device(memory);
  });
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return locked([&] { pinned[static_cast<char*>(*memory = std::malloc(bytes))] = bytes; });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return locked([&] {
    streams[current_device].push_back(*stream = new CUstream_st{!streams[current_device].empty()});
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return locked([&] {
    for (auto& [device, own] : streams) std::erase(own, stream);
    delete stream;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return locked([&] {
    if (kind == cudaMemcpyDeviceToHost) {
      const Access access(from, bytes);
      std::memcpy(to, from, bytes);
      return;
    }
    require(is_pinned(from, bytes),
            "a copy from memory that isn't pinned would make the host wait");
    stream->pending.push_back({to, from, bytes});
    if (!stream->is_lazy) stream->run_until(stream->done + 1);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t /*stream*/) {
  return locked([&] {
    const Access access(to, bytes);
    std::memset(to, value, bytes);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return locked([&] { *event = {stream, stream->done + stream->pending.size()}; });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::lock_guard lock(machine().mutex);
  return event->stream == nullptr || event->stream->done >= event->place ? cudaSuccess
                                                                         : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t /*stream*/, cudaEvent_t event, unsigned /*flags*/) {
  return locked([&] { event->stream->run_until(event->place); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return locked([&] {
    ++machine().host_waits;
    event->stream->run_until(event->place);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  return locked([] { ++machine().host_waits; });
}

cudaError_t cudaDeviceSynchronize() {
  return locked([] {
    ++machine().host_waits;
    finish_copies();
  });
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
