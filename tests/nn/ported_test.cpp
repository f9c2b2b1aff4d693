// The models of tests/fixtures/make_ported_fixtures.py, ported line for line, follow PyTorch's
// losses.
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

NamedTensors ported_fixtures(const std::string& prefix) {
  NamedTensors found;
  for (const auto& [name, values] : load_safetensors(fixture_path("ported.safetensors"))) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = values;
  }
  return found;
}

using LossOf = std::function<Tensor(const NamedTensors& batch)>;

template <class Optimizer>
void check_follows_pytorch(const std::string& name, const nn::Module& model,
                           const LossOf& loss_of) {
  for (const auto& [dtype, tolerance] : {std::pair(DType::f64, 1e-6), {DType::f32, 1e-3}}) {
    INFO(name, " in ", to_string(dtype));
    model.to(dtype).load_state_dict(ported_fixtures(name + "/weights/"));
    NamedTensors batch = ported_fixtures(name + "/batch/");
    if (is_floating(batch["inputs"].dtype())) batch["inputs"] = batch["inputs"].to(dtype);
    const Optimizer optimizer(model.parameters(), {.lr = 0.01, .eps = 1e-4});
    std::vector<Tensor> losses;
    for (int step = 0; step < 12; ++step) {
      optimizer.zero_grad();
      losses.push_back(loss_of(batch));
      losses.back().backward();
      optimizer.step();
    }
    CHECK(relative_error(stack(losses), ported_fixtures(name + "/").at("losses")) < tolerance);
  }
}

nn::Module mobile_conv(int64_t inputs, int64_t outputs, int64_t size, int64_t stride = 1,
                       int64_t groups = 1) {
  const nn::Conv2d conv(inputs, outputs, size,
                        {.stride = stride, .padding = size / 2, .groups = groups, .bias = false});
  return nn::Sequential{conv, nn::BatchNorm2d(outputs, {.eps = 1e-3, .momentum = 0.01})};
}

struct InvertedResidual final : nn::Layer {
  nn::Module expand, gate, project;

  InvertedResidual(int64_t inputs, int64_t wide, int64_t outputs, int64_t stride,
                   const nn::Module& act)
      : expand(nn::Sequential{mobile_conv(inputs, wide, 1), act,
                              mobile_conv(wide, wide, 5, stride, wide), act}),
        gate(nn::Sequential{nn::AdaptiveAvgPool2d(1), nn::Conv2d(wide, 4, 1), nn::ReLU6(),
                            nn::Conv2d(4, wide, 1), nn::Hardsigmoid()}),
        project(mobile_conv(wide, outputs, 1)) {}

  Tensor forward(const Tensor& x) override {
    Tensor y = expand(x);
    y = project(y * gate(y));
    return x.shape() == y.shape() ? x + y : y;
  }
  void members(nn::Members& list) override {
    list.child("expand", expand);
    list.child("gate", gate);
    list.child("project", project);
  }
};

TEST_CASE("a ported MobileNetV3 follows PyTorch") {
  const nn::Module net = nn::Sequential{mobile_conv(3, 6, 3, 2),
                                        nn::Hardswish(),
                                        InvertedResidual(6, 12, 8, 2, nn::ReLU()),
                                        InvertedResidual(8, 16, 8, 1, nn::Hardswish()),
                                        nn::AdaptiveAvgPool2d(1),
                                        nn::Flatten(),
                                        nn::Linear(8, 12),
                                        nn::Hardswish(),
                                        nn::Linear(12, 3)};
  check_follows_pytorch<optim::RMSprop>("mobilenet", net, [&](const NamedTensors& b) {
    return cross_entropy(net(b.at("inputs")), b.at("labels"));
  });
}

nn::Module half_step() {
  return nn::Sequential{nn::LayerNorm(8), nn::Linear(8, 12), nn::SiLU(), nn::Linear(12, 8)};
}

struct Conformer final : nn::Layer {
  nn::Module front = nn::Sequential{nn::Conv1d(5, 8, 3, {2, 1}), nn::PReLU(8)};
  nn::Module first = half_step(), second = half_step();
  nn::Module attention_norm = nn::LayerNorm(8), conv_norm = nn::LayerNorm(8);
  nn::Module attention = nn::MultiheadAttention(8, 2);
  nn::Module conv = nn::Sequential{nn::Conv1d(8, 16, 1),
                                   nn::GLU(1),
                                   nn::Conv1d(8, 8, 5, {.padding = 2, .groups = 8, .bias = false}),
                                   nn::BatchNorm1d(8),
                                   nn::SiLU(),
                                   nn::Conv1d(8, 8, 1)};
  nn::Module lstm = nn::LSTM(8, 3, {.num_layers = 2, .bidirectional = true});
  nn::Module head = nn::Linear(6, 4);

  Tensor forward(const Tensor& x) override { return forward_inputs({{"inputs", x}}); }
  Tensor forward_inputs(const NamedTensors& batch) override {
    Tensor x = front(batch.at("inputs")).permute({2, 0, 1});
    const Tensor lengths = floor_divide(batch.at("lengths") + 1, 2);
    const Tensor padding = arange(x.size(0)) >= lengths.unsqueeze(1);
    x = x + 0.5 * first(x);
    const Tensor y = attention_norm(x);
    x = x + attention({{"query", y}, {"key", y}, {"value", y}, {"key_padding_mask", padding}});
    x = x + conv(conv_norm(x).permute({1, 2, 0})).permute({2, 0, 1});
    x = x + 0.5 * second(x);
    x = lstm({{"inputs", x}, {"lengths", lengths}});
    return ctc_loss(log_softmax(head(x), 2), batch.at("labels"), lengths,
                    batch.at("label_lengths"));
  }
  void members(nn::Members& list) override {
    list.children = {{"front", &front},
                     {"first", &first},
                     {"second", &second},
                     {"attention_norm", &attention_norm},
                     {"conv_norm", &conv_norm},
                     {"attention", &attention},
                     {"conv", &conv},
                     {"lstm", &lstm},
                     {"head", &head}};
  }
};

TEST_CASE("a ported Conformer with CTC follows PyTorch") {
  const nn::Module net = Conformer();
  check_follows_pytorch<optim::AdamW>("conformer", net, net);
}

struct Translator final : nn::Layer {
  nn::Module embedding = nn::Embedding(9, 8, {.padding_idx = 0});
  nn::Module transformer;
  nn::Module head = nn::Linear(8, 9);
  int64_t batch_dim;

  explicit Translator(bool norm_first)
      : transformer(nn::Transformer(8, 2, 1, 2,
                                    {.dim_feedforward = 12,
                                     .dropout = 0,
                                     .batch_first = norm_first,
                                     .norm_first = norm_first})),
        batch_dim(norm_first ? 0 : 1) {}

  Tensor embed(const Tensor& ids) const {
    const DType dtype = head.parameters()[0].dtype();
    const Tensor rates = exp(arange(0, 8, 2, dtype) * -std::log(1e4) / 8);
    const Tensor angles = einsum("p,r->pr", {arange(ids.size(1), dtype), rates});
    const Tensor places = stack({sin(angles), cos(angles)}, 2).flatten(1);
    return (embedding(ids) * std::sqrt(8) + places).transpose(0, batch_dim);
  }
  Tensor forward(const Tensor& x) override { return forward_inputs({{"inputs", x}}); }
  Tensor forward_inputs(const NamedTensors& batch) override {
    const Tensor& source = batch.at("inputs");
    const Tensor target = batch.at("labels").slice(1, 0, -1);
    const Tensor y =
        transformer({{"src", embed(source)},
                     {"tgt", embed(target)},
                     {"tgt_mask", nn::Transformer::generate_square_subsequent_mask(target.size(1))},
                     {"src_key_padding_mask", source == 0},
                     {"tgt_key_padding_mask", target == 0},
                     {"memory_key_padding_mask", source == 0}});
    const Tensor log_probs = log_softmax(head(y.transpose(0, batch_dim)), 2).transpose(1, 2);
    return nll_loss(log_probs, batch.at("labels").slice(1, 1, INT64_MAX), {.ignore_index = 0});
  }
  void members(nn::Members& list) override {
    list.children = {{"embedding", &embedding}, {"transformer", &transformer}, {"head", &head}};
  }
};

TEST_CASE("a ported sequence-to-sequence Transformer follows PyTorch") {
  for (const bool norm_first : {false, true}) {
    const nn::Module net = Translator(norm_first);
    check_follows_pytorch<optim::Adagrad>(norm_first ? "pre_norm" : "post_norm", net, net);
  }
}

TEST_CASE("a causal layer is one with that mask, and a misspelt mask is refused") {
  const nn::Module masked = nn::TransformerEncoderLayer(8, 2, {.dim_feedforward = 8, .dropout = 0});
  const nn::Module causal =
      nn::TransformerEncoderLayer(8, 2, {.dim_feedforward = 8, .dropout = 0, .causal = true});
  causal.load_state_dict(masked.state_dict());
  const Tensor x = randn({5, 3, 8});
  const Tensor later = triu(ones({5, 5}, DType::boolean), 1);
  for (const Tensor& mask : {later, later.expand({6, 5, 5})})
    CHECK(relative_error(causal(x), masked({{"src", x}, {"src_mask", mask}})) < 1e-5);
  CHECK_ERROR(masked({{"src", x}, {"attn_mask", later}}), ValueError, "attn_mask");
}

TEST_CASE("log-mel features are transformers', in any precision") {
  const NamedTensors given = ported_fixtures("log_mel/");
  const nn::Module features = nn::LogMel({8000, 64, 24, 10, 100, 3500, 0.01});
  const Override mixed(scope().precision, Precision::amp_bf16);
  CHECK(relative_error(features(given.at("sound")), given.at("expected")) < 1e-5);
}

}  // namespace
}  // namespace stretto::testing
