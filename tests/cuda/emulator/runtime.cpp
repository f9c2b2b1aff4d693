// The part of the CUDA runtime that Stretto calls.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>

#include "tests/cuda/emulator/machine.h"
#include "tests/cuda/emulator/stream.h"

using stretto::emulator::Access;
using stretto::emulator::machine;
using stretto::emulator::require;

struct CUevent_st {
  cudaStream_t stream = nullptr;
  std::size_t place = 0;
  bool is_stuck = false;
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

// cudaFree and cudaDeviceSynchronize wait for every stream.
void wait_for_collectives() {
  for (cudaStream_t stream : streams[current_device])
    machine().endless_waits += stream->is_stuck ? 1 : 0;
}

void require_no_capture(cudaStream_t stream) {
  require(!stream->capture, "a stream that is being captured was waited for, or joined to another");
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
  // With one processor blocks loop over their tasks. Counting needs a block for each.
  const int processors = machine().only_counts ? 1 << 20 : 1;
  *value = which == cudaDevAttrComputeCapabilityMajor ? machine().architecture
           : which == cudaDevAttrMultiProcessorCount  ? processors
                                                      : 0;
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
    wait_for_collectives();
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
      require_no_capture(stream);
      const Access access(from, bytes);
      if (machine().only_counts) std::memset(to, 0, bytes);
      else std::memcpy(to, from, bytes);
      return;
    }
    require(is_pinned(from, bytes),
            "a copy from memory that isn't pinned would make the host wait");
    machine().uploaded_bytes += static_cast<double>(bytes);
    if (machine().only_counts && bytes > 1 << 20)
      return;  // only tables of indices and pointers matter
    const auto copy = [=] {
      const Access access(to, bytes);
      std::memcpy(to, from, bytes);
      access.mark_as_table();
    };
    if (stream->capture) return stretto::emulator::enqueue(stream, 'c', copy);
    stream->pending.push_back({to, copy});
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
  return locked([&] {
    require_no_capture(stream);
    *event = {stream, stream->done + stream->pending.size(), stream->is_stuck};
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::lock_guard lock(machine().mutex);
  if (event->is_stuck) return cudaErrorNotReady;
  return event->stream == nullptr || event->stream->done >= event->place ? cudaSuccess
                                                                         : cudaErrorNotReady;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  require_no_capture(stream);
  stream->is_stuck |= event->is_stuck;
  return locked([&] { event->stream->run_until(event->place); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return locked([&] {
    ++machine().host_waits;
    event->stream->run_until(event->place);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return locked([&] {
    require_no_capture(stream);
    ++machine().host_waits;
    machine().endless_waits += stream->is_stuck ? 1 : 0;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return locked([] {
    ++machine().host_waits;
    wait_for_collectives();
    finish_copies();
  });
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
