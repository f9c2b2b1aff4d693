#include "stretto/tensor/dlpack.h"

#include "base/format.h"
#include "build_config.h"
#include "tensor/raw.h"

#if STRETTO_HAS_DLPACK
#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>

namespace stretto {
namespace {

constexpr std::uint8_t kBoolCode = 6;  // older headers have no name for it
// In DType's order.
constexpr std::array<DLDataType, 8> kTypes = {{{kBoolCode, 8, 1},
                                               {kDLUInt, 8, 1},
                                               {kDLInt, 32, 1},
                                               {kDLInt, 64, 1},
                                               {kDLFloat, 16, 1},
                                               {kDLBfloat, 16, 1},
                                               {kDLFloat, 32, 1},
                                               {kDLFloat, 64, 1}}};

DType dtype_from(DLDataType type) {
  const auto* const known = std::find_if(kTypes.begin(), kTypes.end(), [&](DLDataType own) {
    return own.code == type.code && own.bits == type.bits && own.lanes == type.lanes;
  });
  if (known == kTypes.end())
    fail<DTypeError>("from_dlpack: Stretto has no type of code {}, {} bits and {} lane(s).",
                     int{type.code}, int{type.bits}, int{type.lanes});
  return static_cast<DType>(known - kTypes.begin());
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type != kDLCUDA)
    fail<ValueError>("from_dlpack: device type {} is neither a CPU nor a CUDA GPU.",
                     static_cast<int>(device.device_type));
  return parse_device(formatted("cuda:{}", device.device_id));
}

detail::Layout layout_from(const DLTensor& given) {
  detail::Layout layout;
  for (int dim = 0; dim < given.ndim; ++dim) {
    const int64_t stride = given.strides != nullptr ? given.strides[dim] : 0;
    if (given.shape[dim] < 0 || stride < 0)
      fail<ShapeError>("from_dlpack: dimension {} has a negative size or stride. Copy it first.",
                       dim);
    layout.shape.push_back(given.shape[dim]);
    layout.strides.push_back(stride);
  }
  if (given.strides == nullptr)
    layout.strides =
        detail::dense_strides(layout.shape, detail::order_of(MemoryFormat::contiguous, given.ndim));
  return layout;
}

template <class Capsule>
Tensor imported(Capsule* capsule, void (*check)(const Capsule&) = nullptr) {
  if (capsule == nullptr) fail<ValueError>("from_dlpack: the capsule is null.");
  const std::shared_ptr<Capsule> lender(capsule, [](Capsule* done) {
    if (done->deleter != nullptr) done->deleter(done);
  });
  if (check != nullptr) check(*capsule);
  const DLTensor& given = capsule->dl_tensor;
  return detail::borrowed(static_cast<std::byte*>(given.data) + given.byte_offset,
                          layout_from(given), {dtype_from(given.dtype), device_from(given.device)},
                          lender);
}

template <class Capsule>
Capsule* exported(const Tensor& tensor) {
  struct Owner {
    Tensor values;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
    Capsule capsule{};
  };
  synchronize(tensor.device());
  tensor.impl().storage->is_lent = true;
  const detail::Layout& layout = detail::layout_of(tensor);
  auto own = std::make_unique<Owner>(Owner{detail::view_of(tensor, layout),
                                           {layout.shape.begin(), layout.shape.end()},
                                           {layout.strides.begin(), layout.strides.end()}});
  const bool is_gpu = detail::is_gpu(tensor.device());
  own->capsule.dl_tensor = {array_of(tensor).data,
                            {is_gpu ? kDLCUDA : kDLCPU, is_gpu ? tensor.device().index : 0},
                            static_cast<int>(tensor.dim()),
                            kTypes.at(static_cast<std::size_t>(tensor.dtype())),
                            own->shape.data(),
                            own->strides.data(),
                            0};
  own->capsule.manager_ctx = own.get();
  own->capsule.deleter = [](Capsule* done) { delete static_cast<Owner*>(done->manager_ctx); };
  return &own.release()->capsule;
}

}  // namespace

Tensor from_dlpack(DLManagedTensor* capsule) { return imported(capsule); }
DLManagedTensor* to_dlpack(const Tensor& tensor) { return exported<DLManagedTensor>(tensor); }

#ifdef DLPACK_MAJOR_VERSION
Tensor from_dlpack_versioned(DLManagedTensorVersioned* capsule) {
  const Tensor view =
      imported<DLManagedTensorVersioned>(capsule, [](const DLManagedTensorVersioned& given) {
        if (given.version.major != DLPACK_MAJOR_VERSION)
          fail<ValueError>("from_dlpack: the capsule has version {}, and this build reads {}.",
                           given.version.major, DLPACK_MAJOR_VERSION);
      });
  return (capsule->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 ? view.clone() : view;
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor) {
  auto* capsule = exported<DLManagedTensorVersioned>(tensor);
  capsule->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  return capsule;
}
#endif

}  // namespace stretto
#else
namespace stretto {

constexpr const char* kAbsent = "this build has no DLPack. Build with -Ddlpack=enabled.";

Tensor from_dlpack(DLManagedTensor* /*capsule*/) { throw Error(kAbsent); }
DLManagedTensor* to_dlpack(const Tensor& /*tensor*/) { throw Error(kAbsent); }

}  // namespace stretto
#endif

#ifndef DLPACK_MAJOR_VERSION
namespace stretto {

constexpr const char* kUnversioned = "versioned capsules need a build with dlpack.h 1.0 or later.";

Tensor from_dlpack_versioned(DLManagedTensorVersioned* /*capsule*/) { throw Error(kUnversioned); }
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& /*tensor*/) {
  throw Error(kUnversioned);
}

}  // namespace stretto
#endif
