#include "nn/compact_weights.h"

#include "base/format.h"
#include "kernels/quantized.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/nn/pretrained.h"
#include "stretto/tensor/kernel_call.h"
#include "tensor/impl.h"
#include "tensor/pages.h"

namespace stretto {
namespace {

// From the file's start, since the system maps the neighbours of each page that is read.
void drop_pages_through(const Tensor& mapped) {
  auto* const file = static_cast<std::byte*>(mapped.impl().storage->lender.get());
  if (file != nullptr)
    detail::drop_mapped_pages(file, (array_of(mapped) + mapped.numel()).as<std::byte>() - file);
}

}  // namespace

nn::WeightedLayer* nn::detail::matrix_layer(const Module& module) {
  if (auto* adapted = module.as<AdaptedLinear>()) return &adapted->base;
  if (auto* table = module.as<Embedding>()) return table;
  return module.as<Linear>();
}

std::map<const void*, Quantization> nn::detail::weight_formats(const Module& module,
                                                               Quantization wanted) {
  const auto* model = module.as<models::CausalLM>();
  const Layer* head = model != nullptr ? model->lm_head.as<Layer>() : nullptr;
  std::map<const void*, Quantization> formats;
  std::vector<std::string> ragged;
  for (const auto& [path, part] : module.named_modules()) {
    const WeightedLayer* layer = matrix_layer(part);
    if (layer == nullptr) continue;
    Quantization& format = formats.try_emplace(&layer->weight.impl(), wanted).first->second;
    if (format == Quantization::none) continue;
    if (part.as<Embedding>() != nullptr || &part.layer() == head) format = Quantization::int8;
    if (stretto::detail::logical_shape(layer->weight)[1] % kernels::kBlockValues == 0) continue;
    format = Quantization::none;
    ragged.push_back(path);
  }
  if (!ragged.empty())
    notify(formatted(
        "{} layers stay unquantised, since {} doesn't divide their widths. The first is {}.",
        ragged.size(), kernels::kBlockValues, ragged[0]));
  return formats;
}

Tensor nn::detail::quantized(const std::string& name, const Tensor& values, Quantization format,
                             bool is_mapped) {
  constexpr int64_t kValuesAtOnce = 1 << 18;
  Tensor blocks = stretto::detail::empty_quantized(values.shape(), format);
  if (scope().skips_initialisers) return blocks;
  const int64_t step = kernels::divide_up(kValuesAtOnce, values.size(1));
  for (int64_t row = 0; row < values.size(0); row += step) {
    try {
      stretto::detail::quantize_into(blocks.slice(0, row, row + step),
                                     values.slice(0, row, row + step));
    } catch (const ValueError& error) {
      fail<ValueError>("cannot quantise '{}': {}", name, error.what());
    }
    // A transposed matrix needs all of its pages until its last rows are done.
    if (is_mapped && (values.is_contiguous() || row + step >= values.size(0)))
      drop_pages_through(values);
  }
  return blocks;
}

void models::quantize(const nn::Module& module, Quantization format) {
  const auto formats = nn::detail::weight_formats(module, format);
  for (const auto& [path, part] : module.named_modules()) {
    const nn::WeightedLayer* layer = nn::detail::matrix_layer(part);
    if (layer == nullptr) continue;
    const Parameter& weight = layer->weight;
    const Quantization own = formats.at(&weight.impl());
    if (own == Quantization::none) continue;
    if (own != stretto::detail::quantization_of(weight)) {
      const Tensor values = stretto::detail::is_quantized(weight) ? stretto::detail::widened(weight)
                                                                  : weight.detach();
      const Tensor blocks = nn::detail::quantized(path, values, own).to(weight.device());
      weight.requires_grad_(false).set_data(blocks);
    }
    if (layer->bias.defined()) layer->bias.requires_grad_(false);
  }
}

}  // namespace stretto
