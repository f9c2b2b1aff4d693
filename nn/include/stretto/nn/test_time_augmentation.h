// Scoring several views of each image, which trades inference time for accuracy.
#pragma once

#include "stretto/base/fields.h"
#include "stretto/nn/module.h"

namespace stretto::nn {

/// Which views are scored besides the image itself.
struct TestTimeAugmentation {
  bool flip = true;   ///< Each view's mirror image too.
  int64_t shift = 0;  ///< If positive, two views that are moved so many pixels along the diagonal.
};
void fields(TestTimeAugmentation& o, Fields& list);

/// The mean of the model's outputs for those views, of which the shifted ones together weigh half
/// (Jordan, 2024). Outputs for each pixel are mirrored back, and can't be shifted. For the Trainer,
/// call it in the Model's `eval_forward`.
Tensor forward_augmented(const Module& model, const Tensor& images,
                         const TestTimeAugmentation& options = {});

}  // namespace stretto::nn
