#include "stretto/algorithms/whitening.h"

#include <numeric>

#include "algorithms/common.h"
#include "algorithms/low_rank.h"
#include "stretto/nn/layers.h"

namespace stretto {
namespace {

constexpr const char* kWhitening = "patch_whitening";

const nn::Conv2d& first_conv(const nn::Module& model) {
  for (const auto& [path, part] : model.named_modules()) {
    if (const auto* conv = part.as<nn::Conv2d>()) return *conv;
  }
  fail<ValueError>("{}: the model has no Conv2d.", kWhitening);
}

}  // namespace

void fields(PatchWhiteningOptions& o, Fields& list) {
  list.add("samples", o.samples, "images to take the patches from").at_least(1);
  list.add("eps", o.eps, "added to each direction's variance").at_least(1e-12);
}

void functional::apply_patch_whitening(const nn::Module& model, const Tensor& images,
                                       const PatchWhiteningOptions& options) {
  check_fields(kWhitening, PatchWhiteningOptions{.eps = options.eps});
  const nn::Conv2d& conv = first_conv(model);
  Shape shape = conv.weight.shape();
  const int64_t filters = shape[0];
  const int64_t size = shape[0] = conv.weight.numel() / filters;
  if (conv.options.groups != 1 || (filters != size && filters != 2 * size))
    fail<ShapeError>(
        "{}: the first convolution sees {} values at once, so it needs one group of {} or {} "
        "filters; it has {}.",
        kWhitening, size, size, 2 * size, filters);

  const auto guard = no_grad();
  const Tensor patches =
      conv2d(images.to(DType::f32), eye(size, images.device()).view(shape), {}, conv.options)
          .permute({0, 2, 3, 1})
          .reshape({-1, size});
  const auto [variances, directions] =
      detail::eigenpairs(matmul(patches.t(), patches) / patches.size(0));
  const Tensor half = (directions / sqrt(variances + options.eps).unsqueeze(1)).reshape(shape);
  conv.weight.copy_(filters == size ? half : cat({half, -half}));
  conv.weight.requires_grad_(false);
}

algorithms::PatchWhitening::PatchWhitening(const PatchWhiteningOptions& options)
    : options_(check_fields(kWhitening, options)) {}

void algorithms::PatchWhitening::on(Event event, State& state) {
  if (event != Event::init) return;
  const data::Dataset& dataset = state.train.dataset();
  if (dataset.size() == 0)
    fail<ValueError>("{}: needs a `train` loader. Without one, use its function.", kWhitening);
  std::vector<int64_t> first(std::min(options_.samples, dataset.size()));
  std::iota(first.begin(), first.end(), 0);
  functional::apply_patch_whitening(state.model.module,
                                    detail::images_of(kWhitening, dataset.get(first)), options_);
}

}  // namespace stretto
