// Shares tensors with other libraries without a copy. Include <dlpack/dlpack.h> for the struct.
#pragma once

#include "stretto/tensor/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace stretto {

/// Takes the capsule over, even if it throws, and calls its deleter once the last view is gone.
Tensor from_dlpack(DLManagedTensor* capsule);
/// A capsule that keeps the tensor's memory alive until its deleter is called. For a GPU's tensor
/// it first waits for the device.
DLManagedTensor* to_dlpack(const Tensor& tensor);

/// The same for the capsules of DLPack 1, if Stretto was built with such a header. A tensor can
/// always be written to, so a read-only capsule is copied.
Tensor from_dlpack_versioned(DLManagedTensorVersioned* capsule);
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor);  ///< Likewise.

}  // namespace stretto
