#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/images.h"

namespace stretto::data {

Tensor overlay_mask(const Tensor& image, const Tensor& mask) {
  if (image.dim() != 3 || mask.shape() != image.shape().slice(1, 3))
    fail<ShapeError>(
        "overlay_mask: the image must be [channels, height, width], and the mask of its size; got "
        "{} and {}.",
        image.shape(), mask.shape());
  // Hues a golden angle apart, so that neighbouring classes differ most.
  const Tensor hues =
      (arange(std::max<int64_t>(mask.max().item<int64_t>(), 0) + 1).unsqueeze(1) - 1) * 2.39996;
  const Tensor palette = clamp(128 + 200 * cos(hues - tensor({0.0, 2.094, 4.189})), 0, 255);
  const Tensor tint = palette[clamp_min(mask, 0).to(DType::i64)].permute({2, 0, 1});
  return where(mask > 0, (tint + image) / 2, image).to(DType::u8);
}

}  // namespace stretto::data
