// All-reduce and broadcast between GPUs, over NCCL, which chooses the algorithms.
//
// They run on a stream of their own, so they overlap the kernels. Each first waits, through a CUDA
// event, for the kernels launched so far, and records another event that the caller polls. The
// communicator is non-blocking and nothing here synchronises, so a rank that has died causes a
// timeout and not a hang. cudaFree would synchronise, so it is put off while any is unfinished.
//
// Read Nccl::start first.
#include <nccl.h>

#include <cstring>

#include "base/format.h"
#include "kernels/collectives/collectives.h"
#include "kernels/cuda/runtime.h"

namespace stretto::kernels {
namespace {

using Event = std::shared_ptr<CUevent_st>;

// False while it is in progress.
bool has_succeeded(ncclResult_t status) {
  if (status != ncclSuccess && status != ncclInProgress)
    fail<DeviceError>("NCCL failed: {}. Set NCCL_DEBUG=WARN for its reasons.",
                      ncclGetErrorString(status));
  return status == ncclSuccess;
}

Event recorded_on(cudaStream_t stream) {
  cudaEvent_t raw = nullptr;
  cuda::check(cudaEventCreateWithFlags(&raw, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  Event event(raw, cudaEventDestroy);
  cuda::check(cudaEventRecord(raw, stream), "cudaEventRecord");
  return event;
}

ncclDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return ncclFloat32;
    case DType::f64: return ncclFloat64;
    case DType::bf16: return ncclBfloat16;
    case DType::f16: return ncclFloat16;
    case DType::i32: return ncclInt32;
    case DType::i64: return ncclInt64;
    default: return ncclUint8;
  }
}

class Nccl final : public Collectives {
 public:
  Nccl(int device, std::function<void(const Pending&)> wait)
      : device_(device), wait_(std::move(wait)) {}
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  // Every successful operation has been waited for, so aborting loses nothing. Unlike
  // ncclCommDestroy, it doesn't depend on the other ranks.
  ~Nccl() override {
    if (comm_ != nullptr) ncclCommAbort(comm_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  void connect(int rank, int size, const ncclUniqueId& id) {
    cuda::activate(device_);
    cuda::check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking),
                "cudaStreamCreateWithFlags");
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    has_succeeded(ncclCommInitRankConfig(&comm_, size, id, rank, &config));
    wait_([this] { return is_ready(); });
  }

  Pending start_sum(Target values, int64_t count) override {
    return start([&] {
      return ncclAllReduce(values.data, values.data, count, type_of(values.dtype), ncclSum, comm_,
                           stream_);
    });
  }

  Pending start_broadcast(Target values, int64_t count, int root) override {
    return start([&] {
      return ncclBroadcast(values.data, values.data, count, type_of(values.dtype), root, comm_,
                           stream_);
    });
  }

 private:
  bool is_ready() const {
    ncclResult_t state = ncclSuccess;
    has_succeeded(ncclCommGetAsyncError(comm_, &state));
    return has_succeeded(state);
  }

  // A call that is still in progress isn't on the stream yet, so its end can't be recorded.
  template <class Call>
  Pending start(Call call) {
    if (unfinished_++ == 0) deferred_frees_ = cuda::defer_frees(device_);
    const Event computed = recorded_on(static_cast<cudaStream_t>(cuda::activate(device_)));
    cuda::check(cudaStreamWaitEvent(stream_, computed.get(), 0), "cudaStreamWaitEvent");
    if (!has_succeeded(call())) wait_([this] { return is_ready(); });
    return [this, end = recorded_on(stream_), has_ended = std::make_shared<bool>()] {
      if (*has_ended) return true;
      const cudaError_t status = cudaEventQuery(end.get());
      if (status != cudaErrorNotReady) cuda::check(status, "an NCCL operation");
      *has_ended = is_ready() && status == cudaSuccess;
      if (*has_ended && --unfinished_ == 0) deferred_frees_.reset();
      return *has_ended;
    };
  }

  int device_;
  std::function<void(const Pending&)> wait_;
  cudaStream_t stream_ = nullptr;
  ncclComm_t comm_ = nullptr;
  int unfinished_ = 0;
  std::shared_ptr<void> deferred_frees_;
};

}  // namespace

std::unique_ptr<Collectives> join_nccl(int device, int rank, int size,
                                       const std::function<void(std::string&)>& broadcast,
                                       const std::function<void(const Pending&)>& wait) {
  ncclUniqueId id{};
  if (rank == 0) has_succeeded(ncclGetUniqueId(&id));
  std::string bytes(id.internal, sizeof id.internal);
  broadcast(bytes);
  std::memcpy(id.internal, bytes.data(), sizeof id.internal);
  auto nccl = std::make_unique<Nccl>(device, wait);
  nccl->connect(rank, size, id);
  return nccl;
}

}  // namespace stretto::kernels
