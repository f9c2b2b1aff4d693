// What the CUDA runtime and the libraries say about the card.
#include <cublasLt.h>
#include <cudnn_graph.h>

#include "base/format.h"
#include "kernels/cuda/runtime.h"
#include "tests/cuda/measure/measure.h"

namespace stretto::measure {

void describe_device() {
  using kernels::cuda::check;
  cudaDeviceProp card{};
  int driver = 0;
  int runtime = 0;
  check(cudaGetDeviceProperties(&card, kGpu.index), "cudaGetDeviceProperties");
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  check(cudaRuntimeGetVersion(&runtime), "cudaRuntimeGetVersion");
  cli::print_fields({{"name", std::string(card.name)},
                     {"capability", formatted("{}.{}", card.major, card.minor)},
                     {"multiprocessors", int64_t{card.multiProcessorCount}},
                     {"memory_mb", static_cast<int64_t>(card.totalGlobalMem >> 20)},
                     {"driver", int64_t{driver}},
                     {"runtime", int64_t{runtime}},
                     {"cublas", static_cast<int64_t>(cublasLtGetVersion())},
                     {"cudnn", static_cast<int64_t>(cudnnGetVersion())}},
                    true);
}

void serialize_cudnn_device() {
  const auto require_success = [](cudnnStatus_t status) {
    if (status != CUDNN_STATUS_SUCCESS)
      fail<DeviceError>("cuDNN can't describe the device: {}.", cudnnGetErrorString(status));
  };
  cudnnBackendDescriptor_t properties = nullptr;
  require_success(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &properties));
  const std::shared_ptr<void> owner(properties, cudnnBackendDestroyDescriptor);
  const std::int32_t index = kGpu.index;
  require_success(cudnnBackendSetAttribute(properties, CUDNN_ATTR_DEVICEPROP_DEVICE_ID,
                                           CUDNN_TYPE_INT32, 1, &index));
  require_success(cudnnBackendFinalize(properties));
  const auto read = [&](int64_t capacity, char* text) {
    int64_t size = 0;
    require_success(cudnnBackendGetAttribute(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                             CUDNN_TYPE_CHAR, capacity, &size, text));
    return size;
  };
  std::string json(read(0, nullptr), '\0');
  read(std::ssize(json), json.data());
  cli::print_fields({{"serialized", json.substr(0, json.find('\0'))}}, true);
}

}  // namespace stretto::measure
