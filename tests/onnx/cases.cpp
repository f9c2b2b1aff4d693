// Exports each kind of model to ONNX, with inputs of other sizes and Stretto's outputs for them.
// tools/check-onnx runs this, and gives the files to ONNX Runtime.

#include <stretto/stretto.h>

#include <cstdio>

#include "base/format.h"

namespace stretto {
namespace {

using MakeInputs = std::function<NamedTensors(int64_t batch, int64_t growth)>;

MakeInputs arrays(const Shape& sample, bool grows = true) {
  return [=](int64_t batch, int64_t growth) {
    Shape shape = sample;
    for (int64_t dim = 1; grows && dim < shape.size(); ++dim) shape[dim] += growth * dim;
    shape.insert(0, batch);
    return NamedTensors{{"inputs", randn(shape)}};
  };
}

NamedTensors texts(int64_t batch, int64_t growth) {
  const int64_t length = 9 + growth;
  return {{"inputs", randint(2, 50, {batch, length})},
          {"token_type_ids", randint(0, 2, {batch, length})},
          {"lengths", clamp_min(length - 7 * arange(batch), 1)}};
}

// A fresh model's norms and adapters do nothing, which would hide a mistake in them.
void disturb(const nn::Module& model) {
  for (const auto& [name, values] : model.state_dict()) {
    if (is_floating(values.dtype()))
      values.add_(rand(values.shape()) * (values.dim() == 1 ? 0.2 : 0.01) -
                  (values.dim() == 1 ? 0.1 : 0.005));
  }
}

// A user's own layer, with tensor ops between its children.
struct OwnModel final : nn::Layer {
  nn::Module stem = nn::Sequential{nn::Conv2d(3, 8, 3, {.stride = 2, .padding = 1}),
                                   nn::GroupNorm(2, 8), nn::LeakyReLU(0.2)};
  nn::Module mixer = nn::TransformerBlock(
      {.width = 8,
       .norm = nn::RMSNorm(8),
       .norm_first = true,
       .attention = {.heads = 2, .causal = true, .kv_heads = 1, .sliding_window = 9},
       .mlp = {.activation = Activation::gelu_tanh, .gated = true},
       .rope_frequencies = {1, 0.1}});

  Tensor forward(const Tensor& x) override {
    const Tensor small =
        avg_pool2d(stem(pad(x, {1, 2, 0, 1}, PadMode::reflect)), 3, {.stride = 2, .padding = 1});
    const Tensor large = nn::Upsample(2, {.mode = Interpolation::nearest}).forward(small);
    const Tensor tokens = mixer(small.flatten(2).transpose(1, 2));
    const Tensor rest = logsumexp(tokens.slice(1, 1, INT64_MAX, 2), 1) +
                        tokens.select(1, -1) / sqrt(var(tokens, 1) + 1);
    const Tensor pooled = adaptive_avg_pool2d(
        interpolate(large, {x.size(2), x.size(3)}, {.align_corners = true}), {2, 3});
    return cat(
        {log_softmax(rest, 1), topk(rest, 3).values, cumsum(softplus(flip(rest, 1)), 1),
         where(rest > 2, rest, erf(rest)), pooled.flatten(1), max(large.flatten(2), 2).values},
        1);
  }

  void members(nn::Members& list) override {
    list.child("stem", stem);
    list.child("mixer", mixer);
  }
};

class Cases {
 public:
  explicit Cases(std::string folder) : folder_(std::move(folder)) {}

  void add(const std::string& name, const nn::Module& model, const MakeInputs& make_inputs) const {
    const auto guard = no_grad();
    export_onnx(model, make_inputs(4, 0), formatted("{}/{}.onnx", folder_, name));
    model.eval();
    for (const auto& [batch, growth] : {std::pair(1, 0), {7, 10}, {4, 23}}) {
      NamedTensors tensors = make_inputs(batch, growth);
      tensors["expected"] = model(tensors);
      save_safetensors(formatted("{}/{}.{}.safetensors", folder_, name, batch), tensors);
    }
  }

  void add_disturbed(const std::string& name, const nn::Module& model,
                     const MakeInputs& make_inputs) const {
    disturb(model);
    add(name, model, make_inputs);
  }

 private:
  std::string folder_;
};

void add_built_in_models(const Cases& cases) {
  const MakeInputs photos = arrays({3, 32, 32});
  const models::ResNetOptions narrow{.depth = 50, .width = 8, .num_classes = 5};
  cases.add_disturbed("mlp", models::mlp({.in_features = 48, .dropout = 0.5}),
                      arrays({3, 4, 4}, false));
  cases.add_disturbed("conv1d_net", models::conv1d_net({.in_channels = 2}), arrays({2, 40}));
  cases.add_disturbed("resnet9", models::resnet9({.width = 8}), photos);
  cases.add_disturbed("resnet20", models::resnet_cifar(), photos);
  cases.add_disturbed("airbench", models::airbench({.widths = {24, 32, 32}}), photos);
  cases.add_disturbed("resnet50", models::resnet(narrow), photos);
  cases.add_disturbed("efficientnet",
                      models::efficientnet({.num_classes = 5, .width_multiplier = 0.25}), photos);
  for (const auto norm :
       {models::UNetNorm::instance, models::UNetNorm::group, models::UNetNorm::batch})
    cases.add_disturbed(formatted("unet{}", static_cast<int>(norm)),
                        models::unet({.width = 4, .levels = 4, .norm = norm}), arrays({1, 32, 32}));
  for (const bool plus : {false, true})
    cases.add_disturbed(
        formatted("deeplab{}", int{plus}),
        models::deeplabv3({{.depth = 18, .width = 8, .output_stride = 16}, 3, plus, 8}), photos);
  cases.add_disturbed("factorization", models::MatrixFactorization(9, 9, 4, 3),
                      [](int64_t batch, int64_t /*growth*/) {
                        return NamedTensors{{"inputs", randint(0, 9, {batch, 2})}};
                      });
  cases.add_disturbed("own", OwnModel(), arrays({3, 16, 16}));
}

void add_signal_models(const Cases& cases) {
  const auto sounds = [](int64_t batch, int64_t growth) {
    return NamedTensors{{"inputs", randn({batch, 1, 2000 + 37 * growth})}};
  };
  cases.add("keyword_net", models::KeywordNet({8000, 2000, 3, 4}), sounds);
  const auto series = [](int64_t batch, int64_t growth) {
    return NamedTensors{{"inputs", randn({batch, 3, 9 + growth})},
                        {"lengths", clamp_min(9 + growth - 4 * arange(batch), 1)}};
  };
  cases.add_disturbed("fcn", models::SeriesNet({models::SeriesBody::fcn, 3, 2, {5, 6}}), series);
  cases.add_disturbed("gru", models::SeriesNet({models::SeriesBody::gru, 3, 2, {5, 6}}), series);
  const auto steps = [](int64_t batch, int64_t growth) {
    return NamedTensors{{"inputs", randn({batch, 9 + growth, 4})}};
  };
  cases.add_disturbed(
      "recurrent",
      nn::Sequential{nn::LSTM(4, 3, {.num_layers = 2, .batch_first = true, .bidirectional = true}),
                     nn::RNN(6, 8, {.bias = false, .batch_first = true}, nn::Nonlinearity::relu),
                     nn::TransformerEncoderLayer(
                         8, 2, {.dim_feedforward = 8, .batch_first = true, .causal = true})},
      steps);
  const nn::Lambda angles([](const Tensor& x) {
    return atan2(x - 0.3, asinh(x) - 0.2) + einsum("bchw,bchv->bch", {x, x}).unsqueeze(3) / 99;
  });
  cases.add_disturbed(
      "composed",
      nn::Sequential{nn::PReLU(8), nn::Hardswish(),
                     nn::MaxPool2d(3, {.stride = 2, .ceil_mode = true}), nn::PixelShuffle(2),
                     nn::ELU(), nn::AvgPool2d(3, {2, 1, 1, true, false}), angles, nn::GLU(1),
                     nn::Mish(), nn::AdaptiveMaxPool2d(1)},
      arrays({8, 12, 12}));
  const nn::Module scans =
      nn::Lambda([](const Tensor& x) { return adaptive_max_pool1d(cumprod(1 + x / 99, 2), 100); });
  cases.add("scans", scans, arrays({2, 200}, false));
  cases.add_disturbed("volumes",
                      nn::Sequential{nn::Conv3d(2, 3, 3, {.padding = 1}), nn::MaxPool3d(2),
                                     nn::AdaptiveAvgPool3d(1)},
                      arrays({2, 4, 4, 4}, false));
}

nn::Module tiny(const models::ModelFamily& family, models::HeadKind kind) {
  const Setting sizes = parse_json_setting(
      R"({"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 24,
          "hidden_dim": 24, "pad_token_id": 1, "local_attention": 6, "image_size": 32, "patch_size": 8, "initializer_range": 0.2})");
  return nn::initialize(family.build(kind, sizes, {kind == models::HeadKind::none ? 0 : 3}), 1);
}

void add_families(const Cases& cases) {
  for (const models::ModelFamily& family : models::builtin_families()) {
    if (family.has_head(models::HeadKind::causal_lm)) continue;
    const bool takes_images = family.has_head(models::HeadKind::image_classification);
    for (const models::TaskHead& head : family.heads)
      cases.add_disturbed(head.architecture, tiny(family, head.kind),
                          takes_images ? arrays({3, 32, 32}) : texts);
  }
  const models::ModelFamily bert = models::builtin_families()[0];
  for (const auto pooling : {models::Pooling::first, models::Pooling::mean, models::Pooling::max,
                             models::Pooling::mean_sqrt_length}) {
    const nn::Module embedder = tiny(bert, models::HeadKind::none);
    embedder.as<models::Encoder>()->pooling = pooling;
    embedder.as<models::Encoder>()->normalizes = pooling == models::Pooling::mean;
    cases.add(formatted("embedder{}", static_cast<int>(pooling)), embedder, texts);
  }
}

// Each surgery must change something, or its case would test nothing.
void add_surgeries(const Cases& cases) {
  using namespace functional;
  using Surgery = std::function<int64_t(const nn::Module&)>;
  const auto add = [&](const char* name, const nn::Module& model, const Surgery& surgery,
                       const MakeInputs& inputs) {
    if (surgery(model) == 0) fail<Error>("{} changed nothing.", name);
    cases.add_disturbed(name, model, inputs);
  };
  const std::map<std::string, Surgery> of_images = {
      {"blurpool", [](const nn::Module& m) { return apply_blurpool(m); }},
      {"squeeze_excite", [](const nn::Module& m) { return apply_squeeze_excite(m); }},
      {"weight_standardization",
       [](const nn::Module& m) { return apply_weight_standardization(m); }},
      {"ghost_batchnorm", [](const nn::Module& m) { return apply_ghost_batchnorm(m); }},
      {"stochastic_depth", [](const nn::Module& m) { return apply_stochastic_depth(m); }},
      {"factorize",
       [](const nn::Module& m) { return apply_factorization(m, {.min_channels = 64}); }}};
  for (const auto& [name, surgery] : of_images)
    add(name.c_str(), models::resnet({.depth = 18, .width = 32, .num_classes = 5}), surgery,
        arrays({3, 32, 32}));
  const std::map<std::string, Surgery> of_texts = {
      {"alibi", [](const nn::Module& m) { return apply_alibi(m); }},
      {"gated_linear_units", [](const nn::Module& m) { return apply_gated_linear_units(m); }},
      {"gyro_dropout", [](const nn::Module& m) { return apply_gyro_dropout(m); }},
      {"low_precision_layernorm",
       [](const nn::Module& m) { return apply_low_precision_layernorm(m); }},
      {"lora", [](const nn::Module& m) { return apply_lora(m); }},
      {"merged_lora", [](const nn::Module& m) {
         apply_lora(m);
         disturb(m);
         return merge_lora(m);
       }}};
  for (const auto& [name, surgery] : of_texts)
    add(name.c_str(), tiny(models::builtin_families()[0], models::HeadKind::classification),
        surgery, texts);
  const nn::Module quantized = models::mlp({.in_features = 64});
  models::quantize(quantized, Quantization::int4);
  cases.add("quantized", quantized, arrays({64}));
}

}  // namespace
}  // namespace stretto

int main(int argc, char** argv) try {
  if (argc != 2) throw stretto::ValueError("give the folder to write to.");
  stretto::scope().log = [](const std::string& line) { std::puts(line.c_str()); };
  const stretto::Cases cases(argv[1]);
  stretto::add_built_in_models(cases);
  stretto::add_signal_models(cases);
  stretto::add_families(cases);
  stretto::add_surgeries(cases);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
