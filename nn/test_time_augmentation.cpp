#include "stretto/nn/test_time_augmentation.h"

#include "base/format.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {
namespace {

// Down and to the right by so many pixels, with the edge reflected.
Tensor shifted(const Tensor& images, int64_t pixels) {
  const int64_t border = std::abs(pixels);
  return pad(images, {border, border, border, border}, PadMode::reflect)
      .narrow(2, border - pixels, images.size(2))
      .narrow(3, border - pixels, images.size(3));
}

}  // namespace

void fields(TestTimeAugmentation& o, Fields& list) {
  list.add("flip", o.flip, "whether the mirror image is scored too");
  list.add("shift", o.shift, "pixels by which two more copies move along the diagonal").at_least(0);
}

Tensor forward_augmented(const Module& model, const Tensor& images,
                         const TestTimeAugmentation& options) {
  constexpr const char* kName = "test_time_augmentation";
  check_fields(kName, options);
  if (images.dim() != 4 || options.shift >= std::min(images.size(2), images.size(3)))
    fail<ShapeError>(
        "{}: needs images [batch, channels, height, width] that are larger than the shift of {}; "
        "got {}.",
        kName, options.shift, images.shape());
  const auto scored = [&](const Tensor& x) {
    const Tensor y = model(x.contiguous(MemoryFormat::channels_last));
    return size_of(y.dtype()) == 2 ? y.to(DType::f32) : y;
  };
  const auto both_ways = [&](const Tensor& x) {
    if (!options.flip) return scored(x);
    const Tensor mirrored = scored(flip(x, {3}));
    return (scored(x) + (mirrored.dim() == 4 ? flip(mirrored, {3}) : mirrored)) / 2;
  };
  Tensor central = both_ways(images);
  if (options.shift == 0) return central;
  if (central.dim() == 4)
    fail<ValueError>("{}: a model that labels each pixel takes only flips. Set shift to 0.", kName);
  return central / 2 +
         (both_ways(shifted(images, options.shift)) + both_ways(shifted(images, -options.shift))) /
             4;
}

}  // namespace stretto::nn
