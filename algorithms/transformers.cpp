#include "stretto/algorithms/transformers.h"

#include <bit>
#include <cmath>

#include "algorithms/common.h"
#include "autograd/ops/common.h"
#include "stretto/algorithms/procedure.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/nn/encoder.h"
#include "stretto/nn/gpt2.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/stateless.h"

namespace stretto {
namespace {

using algorithms::Procedure;
using algorithms::Surgeon;
using algorithms::Turn;

// A table of zeros would do the same, but would limit the length.
struct NoPositions final : nn::Layer {
  Tensor forward(const Tensor& /*x*/) override { return zeros({}); }
};

void bias_attention(Surgeon& surgeon, const NoOptions& /*options*/) {
  for (nn::Attention* attention : surgeon.all<nn::Attention>()) {
    attention->options.alibi_slopes = functional::alibi_slopes(attention->options.heads);
    ++surgeon.changed;
  }
  for (auto* block : surgeon.all<nn::TransformerBlock>()) block->rope_frequencies.clear();
  for (auto* model : surgeon.all<models::Encoder>()) model->position_embeddings = NoPositions();
  for (auto* model : surgeon.all<models::CausalLM>()) model->position_embeddings = NoPositions();
}

Procedure<NoOptions> alibi() { return {"alibi", Turn::swapping, bias_attention}; }

struct GatedUnit final : nn::Layer {
  nn::Module gate, activation, up, dropout;

  Tensor forward(const Tensor& x) override { return dropout(activation(gate(x)) * up(x)); }
  void members(nn::Members& list) override {
    list.child("gate", gate);
    list.child("activation", activation);
    list.child("up", up);
    list.child("dropout", dropout);
  }
};

// The old first layer becomes the gate, and the dropout moves in front of the last.
void add_gates(Surgeon& surgeon, const NoOptions& /*options*/) {
  surgeon.replace_each<nn::TransformerBlock>(
      [](nn::TransformerBlock& layer, const nn::Module& module) -> nn::Module {
        auto* gate = layer.intermediate.as<nn::Linear>();
        // Checkpoints of GPT-2 runs that name this method have no gates, and must still resume.
        if (gate == nullptr || module.as<models::Gpt2Block>() != nullptr) return {};
        if (layer.gate.defined()) return {};
        detail::require_plain("gated_linear_units", gate->weight);
        gate->bias = {};
        GatedUnit unit;
        unit.gate = layer.intermediate;
        unit.up = detail::like(
            gate->weight, nn::Linear(gate->weight.size(1), gate->weight.size(0), {.bias = false}));
        unit.activation = std::exchange(layer.activation, nn::Identity());
        unit.dropout = std::exchange(layer.output_dropout, nn::Dropout(0));
        layer.intermediate = unit;
        return module;
      });
}

Procedure<NoOptions> gated_linear_units() {
  return {"gated_linear_units", Turn::gating, add_gates};
}

struct NarrowLayerNorm final : nn::WeightedLayer {
  Shape normalized_shape;
  double eps;

  explicit NarrowLayerNorm(const nn::LayerNorm& norm)
      : WeightedLayer(norm), normalized_shape(norm.normalized_shape), eps(norm.eps) {}
  Tensor forward(const Tensor& x) override {
    return layer_norm(detail::autocast(x), normalized_shape, detail::autocast(weight),
                      detail::autocast(bias), eps);
  }
  void reset_parameters() override {}
};

void narrow_norms(Surgeon& surgeon, const NoOptions& /*options*/) {
  surgeon.replace_each<nn::LayerNorm>([](const nn::LayerNorm& norm, const nn::Module& /*module*/) {
    return nn::Module(NarrowLayerNorm(norm));
  });
}

Procedure<NoOptions> low_precision_layernorm() {
  return {"low_precision_layernorm", Turn::swapping, narrow_norms};
}

}  // namespace

void fields(AlibiOptions& o, Fields& list) {
  list.add("train_sequence_length_scaling", o.train_sequence_length_scaling,
           "a language model trains on this share of each row at a time")
      .within(1e-6, 1);
}

std::vector<double> functional::alibi_slopes(int64_t heads) {
  const auto power =
      static_cast<double>(std::bit_floor(static_cast<std::uint64_t>(std::max<int64_t>(heads, 1))));
  std::vector<double> slopes;
  while (std::ssize(slopes) < heads) {
    const auto head = static_cast<double>(slopes.size() + 1);
    slopes.push_back(std::exp2(-8 * (head <= power ? head : head - power - 0.5) / power));
  }
  return slopes;
}

int64_t functional::apply_alibi(const nn::Module& model, const optim::Optimizer& optimizer) {
  return alibi()(model, {}, optimizer);
}

algorithms::Alibi::Alibi(const AlibiOptions& options)
    : SurgeryAlgorithm(alibi().algorithm({})), options_(check_fields("alibi", options)) {}

void algorithms::Alibi::on(Event event, State& state) {
  SurgeryAlgorithm::on(event, state);
  if (event != Event::after_dataloader ||
      state.model.module.as<models::LanguageModel>() == nullptr ||
      state.batch.contains("next_sentence_label"))
    return;
  const double length = std::ceil(options_.train_sequence_length_scaling *
                                  static_cast<double>(state.batch["inputs"].size(1)));
  state.batch = functional::set_batch_sequence_length(
      state.batch, std::max<int64_t>(static_cast<int64_t>(length), 2), false);
}

int64_t functional::apply_gated_linear_units(const nn::Module& model,
                                             const optim::Optimizer& optimizer) {
  return gated_linear_units()(model, {}, optimizer);
}

algorithms::GatedLinearUnits::GatedLinearUnits()
    : SurgeryAlgorithm(gated_linear_units().algorithm({})) {}

int64_t functional::apply_low_precision_layernorm(const nn::Module& model,
                                                  const optim::Optimizer& optimizer) {
  return low_precision_layernorm()(model, {}, optimizer);
}

algorithms::LowPrecisionLayerNorm::LowPrecisionLayerNorm()
    : SurgeryAlgorithm(low_precision_layernorm().algorithm({})) {}

void algorithms::LowPrecisionLayerNorm::on(Event event, State& state) {
  if (event == Event::init && state.precision == Precision::fp32)
    notify("low_precision_layernorm does nothing in fp32. Set precision to amp_bf16.");
  SurgeryAlgorithm::on(event, state);
}

}  // namespace stretto
