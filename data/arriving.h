#pragma once

#include "kernels/cuda/cuda.h"
#include "stretto/data/batch.h"
#include "tensor/raw.h"

namespace stretto::detail {

// A batch on its way to a device, beside whatever is running there. Kernels that are launched after
// this has been destroyed see its values.
struct Arriving {
  Batch batch;
  std::vector<std::shared_ptr<void>> copies;

  Arriving(const Batch& loaded, Device device) : batch(loaded) {
    for (const auto& [name, values] : loaded.tensors()) {
      if (values.device() == device ||
          (!is_floating(values.dtype()) && values.dtype() != DType::u8))
        continue;
      if (is_gpu(values.device())) batch.set(name, moved_to(values, device));
      else send(name, values, device);
    }
  }

 private:
  void send(const std::string& name, const Tensor& values, Device device) {
    const Shape order = memory_order(layout_of(values));
    const Tensor dense = conformed(values, order, values.dtype());
    batch.set(name, empty_in_order(values.shape(), order, {values.dtype(), device}));
    copies.push_back(kernels::cuda::upload_ahead(device.index, array_of(batch[name]).data,
                                                 array_of(dense).data,
                                                 values.numel() * size_of(values.dtype())));
  }
};

}  // namespace stretto::detail
