#include "stretto/algorithms/factorize.h"

#include "algorithms/common.h"
#include "algorithms/low_rank.h"
#include "stretto/algorithms/procedure.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"

namespace stretto {
namespace {

using algorithms::Procedure;
using algorithms::Surgeon;
using algorithms::Turn;

// 0 if the layer should stay whole.
int64_t rank_for(const Tensor& weight, int64_t least_side, double latent) {
  const int64_t outputs = weight.size(0);
  const int64_t side = std::min(outputs, weight.size(1));
  const int64_t fan_in = weight.numel() / outputs;
  const auto rank = std::max<int64_t>(
      static_cast<int64_t>(latent * static_cast<double>(latent < 1 ? side : 1)), 1);
  return side >= least_side && rank * (fan_in + outputs) < fan_in * outputs ? rank : 0;
}

template <class Layer>
nn::Module in_place_of(const Layer& whole, Layer first, Layer second, bool keep_weights) {
  const auto guard = no_grad();
  if (keep_weights) {
    const auto [left, right] =
        detail::low_rank_factors(whole.weight.flatten(1), first.weight.size(0));
    first.weight.copy_(right.reshape(first.weight.shape()));
    second.weight.copy_(left.reshape(second.weight.shape()));
  }
  for (const Parameter& factor : {first.weight, second.weight})
    factor.requires_grad_(whole.weight.requires_grad());
  second.bias = whole.bias;
  return detail::like(whole.weight, nn::Sequential{first, second});
}

void split_layers(Surgeon& surgeon, const FactorizeOptions& o) {
  surgeon.replace_each<nn::Conv2d>([&](const nn::Conv2d& conv,
                                       const nn::Module& /*module*/) -> nn::Module {
    const Shape sizes = conv.weight.shape();
    const int64_t rank = rank_for(conv.weight, o.min_channels, o.latent_channels);
    if (!o.factorize_convs || conv.options.groups > 1 || rank == 0) return {};
    nn::Conv2d first(sizes[1], rank, {sizes[2], sizes[3]}, {.bias = false});
    first.options = conv.options;
    return in_place_of(conv, first, nn::Conv2d(rank, sizes[0], 1, {.bias = false}), o.keep_weights);
  });
  surgeon.replace_each<nn::Linear>(
      [&](const nn::Linear& dense, const nn::Module& /*module*/) -> nn::Module {
        if (o.factorize_linears) detail::require_plain("factorize", dense.weight);
        const int64_t rank = rank_for(dense.weight, o.min_features, o.latent_features);
        if (!o.factorize_linears || rank == 0) return {};
        return in_place_of(dense, nn::Linear(dense.weight.size(1), rank, {.bias = false}),
                           nn::Linear(rank, dense.weight.size(0), {.bias = false}), o.keep_weights);
      });
}

// A replay needs no SVD, since the checkpoint's weights follow.
constexpr Procedure<FactorizeOptions> kFactorize{
    "factorize", Turn::factorizing, split_layers, {.keep_weights = false}};

}  // namespace

void fields(FactorizeOptions& o, Fields& list) {
  list.add("factorize_convs", o.factorize_convs, "ungrouped ones");
  list.add("factorize_linears", o.factorize_linears, "all of them");
  list.add("min_channels", o.min_channels, "on both sides of a convolution").at_least(0);
  list.add("latent_channels", o.latent_channels, "between its factors; below 1 a share")
      .within(1e-6, 1e6);
  list.add("min_features", o.min_features, "on both sides of a linear layer").at_least(0);
  list.add("latent_features", o.latent_features, "between its factors; below 1 a share")
      .within(1e-6, 1e6);
  list.add("keep_weights", o.keep_weights, "whether the factors start as the truncated SVD")
      .recorded_as("");
}

int64_t functional::apply_factorization(const nn::Module& model, const FactorizeOptions& options,
                                        const optim::Optimizer& optimizer) {
  return kFactorize(model, options, optimizer);
}

algorithms::Factorize::Factorize(const FactorizeOptions& options)
    : SurgeryAlgorithm(kFactorize.algorithm(options)) {}

}  // namespace stretto
