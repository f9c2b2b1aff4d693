// What the CUDA kernels and the vendor libraries' wrappers need of the runtime.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/cuda.h"

namespace stretto::kernels::cuda {

// Throws DeviceError, naming `call`, unless it succeeded.
void check(cudaError_t status, const char* call);

inline cudaStream_t stream_of(const Context& context) {
  return static_cast<cudaStream_t>(context.stream);
}
// Enough blocks to fill the device. Kernels loop over their tasks, so they need no more.
int64_t most_blocks(const Context& context);

// cudaFree waits for everything on the device. While the result lives, `release` puts it off.
std::shared_ptr<void> defer_frees(int device);

// A kernel can't throw. It notes the first bad value, and the next `download` throws.
struct Fault {
  enum Kind : int { none, index, label, division, power };
  int kind;
  int op;
  int64_t value;
  int64_t limit;
};

struct FaultFlag {
  Fault* fault;  // on the device
  int op;
};

FaultFlag fault_flag(const Context& context, const char* op);

// A copy of a host array on the device, for the length of a kernel.
template <class T>
class Uploaded : public Scratch<T> {
 public:
  Uploaded(const Context& context, const T* values, int64_t count) : Scratch<T>(context, count) {
    upload(context.device.index, this->data(), values, count * sizeof(T));
  }
};

}  // namespace stretto::kernels::cuda
