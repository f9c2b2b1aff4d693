// A mock of NCCL, written from its header, with MPI between the processes. It checks that the
// ranks agree on each call, and answers that it is in progress before it succeeds.
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>
#include <nccl.h>

#include <array>

#include "tests/cuda/emulator/mock.h"
#include "tests/cuda/emulator/stream.h"

using namespace stretto;
using namespace stretto::emulator;

struct ncclComm {
  int rank;
  int size;
  bool blocks;
  MPI_Comm others = MPI_COMM_NULL;
  int polls_left = 0;
  cudaStream_t stream = nullptr;

  ncclResult_t begin_work() {
    return (polls_left = blocks ? 0 : 2) > 0 ? ncclInProgress : ncclSuccess;
  }

  void check_call(std::array<long, 4> call) const {
    require(polls_left == 0, "NCCL was called while its last call was still in progress");
    std::array<long, 4> first = call;
    if (size > 1) MPI_Bcast(first.data(), 4, MPI_LONG, 0, others);
    require(first == call, "the ranks' NCCL calls differ in their order, count, type or root");
  }
};

namespace {

constexpr const char* kId = "rank 0's id";

DType dtype_for(ncclDataType_t type) {
  const std::map<ncclDataType_t, DType> types = {
      {ncclUint8, DType::u8},    {ncclInt32, DType::i32},     {ncclInt64, DType::i64},
      {ncclFloat16, DType::f16}, {ncclBfloat16, DType::bf16}, {ncclFloat32, DType::f32},
      {ncclFloat64, DType::f64}};
  return types.at(type);
}

// `root` is -1 for a sum.
ncclResult_t exchange(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                      ncclComm_t comm, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  require(stream->is_lazy, "a collective on the kernels' stream overlaps nothing");
  comm->stream = stream;
  stream->is_stuck |= machine().has_silent_peer;
  if (stream->is_stuck) return comm->begin_work();
  machine().collectives.push_back(
      {machine().launches, static_cast<std::size_t>(size_of(dtype_for(type)))});
  const auto size = static_cast<int>(count);
  comm->check_call({root, size, type});
  std::vector<double> values = Numbers(from, dtype_for(type), size).read(size, false);
  if (comm->size > 1 && root < 0)
    MPI_Allreduce(MPI_IN_PLACE, values.data(), size, MPI_DOUBLE, MPI_SUM, comm->others);
  if (comm->size > 1 && root >= 0) MPI_Bcast(values.data(), size, MPI_DOUBLE, root, comm->others);
  const Numbers results(to, dtype_for(type), size);
  for (int i = 0; i < size; ++i) results.set(i, values[i]);

  return comm->begin_work();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an emulated error"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::strcpy(id->internal, kId);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (std::strcmp(id.internal, kId) != 0 || rank >= size || config->size != sizeof *config)
    return ncclInvalidArgument;
  *comm = new ncclComm{rank, size, config->blocking != 0};
  if (size > 1) MPI_Comm_dup(MPI_COMM_WORLD, &(*comm)->others);
  return (*comm)->begin_work();
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  comm->polls_left = std::max(comm->polls_left - 1, 0);
  *state = machine().has_lost_a_peer ? ncclRemoteError
           : comm->polls_left > 0    ? ncclInProgress
                                     : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm->stream != nullptr) comm->stream->is_stuck = false;
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return op == ncclSum ? exchange(from, to, count, type, -1, comm, stream) : ncclInvalidArgument;
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return root >= 0 && root < comm->size ? exchange(from, to, count, type, root, comm, stream)
                                        : ncclInvalidArgument;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
