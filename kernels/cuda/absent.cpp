// The CUDA back end in a build without CUDA. Every function exists, so callers need no #if, and
// those that would use a GPU throw. No tensor can be on one, so only `activate` is ever reached.
#define STRETTO_CUDA_KERNEL(name, ...) \
  void name(const Context& context, __VA_ARGS__) { activate(context.device.index); }

namespace stretto::kernels::cuda {
void* activate(int device);
}

#include "base/format.h"
#include "kernels/cuda/cuda.h"

namespace stretto::kernels::cuda {

int device_count() { return 0; }
int64_t fallback_count(int /*device*/) { return 0; }

void* activate(int device) {
  fail<ValueError>(
      "cuda:{} needs the CUDA back end, which this build lacks. Use cpu, or build with "
      "-Dcuda=enabled.",
      device);
}

bool run_as_graph(int device, std::shared_ptr<void>& /*graphs*/,
                  const std::function<void()>& /*step*/) {
  return activate(device) != nullptr;
}

void* allocate(int device, int64_t /*bytes*/) { return activate(device); }
void release(int /*device*/, void* /*memory*/) noexcept {}
void wait_for_capture(int /*device*/) noexcept {}
void wait(Device /*device*/) noexcept {}
void upload(int device, void* /*to*/, const void* /*from*/, int64_t /*bytes*/) { activate(device); }
void download(int device, void* /*to*/, const void* /*from*/, int64_t /*bytes*/) {
  activate(device);
}

std::shared_ptr<void> upload_ahead(int device, void* /*to*/, const void* /*from*/,
                                   int64_t /*bytes*/) {
  activate(device);
  return nullptr;
}

}  // namespace stretto::kernels::cuda
