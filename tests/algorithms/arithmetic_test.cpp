// The deterministic methods against Composer and Pillow, by way of make_method_fixtures.py.
#include "data/images/image_ops.h"
#include "tests/algorithms/method_runs.h"

namespace stretto::testing {
namespace {

using namespace functional;

const Tensor& oracle(const std::string& name) {
  static const NamedTensors all = load_safetensors(fixture_path("methods.safetensors"));
  return nn::input_named(all, name);
}

nn::Module convnet() {
  return nn::Sequential{nn::Conv2d(3, 4, 3, {.padding = 1}), nn::BatchNorm(4), nn::ReLU(),
                        nn::MaxPool2d(3, {.stride = 2, .padding = 1}),
                        nn::Conv2d(4, 5, 3, {.stride = 2, .padding = 1})};
}

TEST_SUITE_BEGIN("methods");

TEST_CASE("a convolutional net after each surgery is Composer's") {
  using Net = const nn::Module&;
  const std::map<std::string, std::function<int64_t(Net)>> surgeries = {
      {"blurpool", [](Net m) { return apply_blurpool(m, {.min_channels = 4}); }},
      {"blurpool_after",
       [](Net m) { return apply_blurpool(m, {.blur_first = false, .min_channels = 4}); }},
      {"squeeze_excite", [](Net m) { return apply_squeeze_excite(m, {0.5, 4}); }},
      {"weight_standardization", [](Net m) { return apply_weight_standardization(m, {1}); }},
      {"ghost_batchnorm", [](Net m) { return apply_ghost_batchnorm(m, {4}); }}};
  for (const auto& entry : surgeries) {
    const std::string& name = entry.first;
    CAPTURE(name);
    const nn::Module model = convnet();
    CHECK(entry.second(model) == (name.starts_with("blurpool") ? 2 : 1));
    fill(model.parameters(), oracle(name + "/weights"));
    const Tensor x = oracle("inputs").clone().requires_grad_();
    const Tensor y = model(x);
    y.square().sum().backward();
    CHECK(relative_error(y, oracle(name + "/outputs")) < 1e-5);
    CHECK(relative_error(x.grad().narrow(0, 0, 2), oracle(name + "/gradient")) < 1e-5);
    CHECK(relative_error(model.state_dict().at("1.running_var"), oracle(name + "/running_var")) <
          1e-5);
  }
}

TEST_CASE("each kind of gradient clipping is Composer's") {
  for (const auto& [name, kind, threshold] : {std::tuple("norm", Clipping::norm, 3.0),
                                              {"value", Clipping::value, 0.5},
                                              {"adaptive", Clipping::adaptive, 2.0}}) {
    const nn::Module model = convnet();
    fill(model.parameters(), oracle("clipping/weights"));
    model(oracle("inputs")).square().sum().backward();
    apply_gradient_clipping(model.parameters(), kind, threshold);
    std::vector<Tensor> gradients;
    for (const Parameter& parameter : model.parameters())
      gradients.push_back(parameter.grad().flatten());
    CHECK(relative_error(cat(gradients), oracle(std::string("clipping/") + name)) < 1e-4);
  }
}

TEST_CASE("the moving average is Composer's, buffers included") {
  const nn::Module model = convnet();
  fill(model.parameters(), oracle("blurpool/weights"));
  NamedTensors average;
  compute_ema(model, average);
  for (int step = 0; step < 3; ++step) {
    model.zero_grad();
    model(oracle("inputs")).square().mean().backward();
    optim::SGD(model.parameters(), {.lr = 0.5}).step();
    compute_ema(model, average, 0.7);
  }
  std::vector<Tensor> parts;
  for (const Parameter& parameter : model.parameters())
    parts.push_back(average.at(parameter.path()).flatten());
  parts.push_back(average.at("1.running_mean"));
  CHECK(relative_error(cat(parts), oracle("ema")) < 1e-5);
}

TEST_CASE("freezing and selective backprop act when Composer's do") {
  std::vector<int64_t> frozen;
  for (const double fraction : {0.2, 0.4, 0.6, 0.75, 1.0}) {
    nn::Sequential chain;
    while (chain.layers.size() < 12) chain.layers.emplace_back(nn::Linear(1, 1));
    frozen.push_back(freeze_layers(chain, fraction, {0.25, 0.9}));
    for (int64_t i = 0; i < 12; ++i)
      CHECK(chain.layers[i].parameters()[0].requires_grad() == (i >= frozen.back()));
  }
  CHECK(equal(tensor(frozen), oracle("frozen")));
  for (int64_t i = 0; i < 20; ++i)
    CHECK(should_selective_backprop(static_cast<double>(i) / 20, i,
                                    {.start = 0.3, .end = 0.8, .interrupt = 3}) ==
          oracle("selective")[i].item<bool>());
}

TEST_CASE("smoothed labels and resized images are Composer's") {
  const Tensor logits = randn({10, 3});
  const Tensor labels = arange(10) % 3;
  CHECK(relative_error(cross_entropy(logits, smooth_labels(labels, 0.2)),
                       -sum(oracle("smoothed") * log_softmax(logits, 1)) / 10) < 1e-6);
  for (const double scale : {0.5, 0.7})
    CHECK(equal(resize_batch({{"inputs", oracle("inputs").narrow(0, 0, 2)}}, scale)["inputs"],
                oracle(formatted("resized/{}", scale))));
}

TEST_CASE("halving images bilinearly takes the mean of each four pixels") {
  const Tensor images = randn({2, 3, 6, 8});
  const Batch half = resize_batch({{"inputs", images}}, 0.5, Interpolation::bilinear);
  CHECK(relative_error(half["inputs"], images.view({2, 3, 3, 2, 4, 2}).sum(5).sum(3) / 4) < 1e-6);
  CHECK_ERROR(make_method("progressive_resizing", "mode: crop, interpolation: bilinear"),
              ValueError, "leave interpolation out");
}

TEST_CASE("slopes, shortened texts and gated units are Composer's") {
  for (const int64_t heads : {1, 4, 6, 12})
    CHECK(relative_error(oracle(formatted("alibi/{}", heads)), alibi_slopes(heads)) < 1e-6);

  const Tensor lengths = tensor({8, 3, 6});
  const Batch texts{{"inputs", arange(1, 25).view({3, 8}) * (arange(8) < lengths.unsqueeze(1))},
                    {"lengths", lengths}};
  for (const auto& [name, truncate, keep_end] :
       {std::tuple("cut", true, false), {"end", true, true}, {"rows", false, false}}) {
    const Batch cut = set_batch_sequence_length(texts, 4, truncate, keep_end);
    CHECK(equal(cut["inputs"], oracle(std::string("length/") + name)));
    CHECK(equal(cut["lengths"], sum(cut["inputs"] > 0, 1)));
  }

  const nn::Module bert = nn::Sequential{models::BertLayer({9, 4, 1, 2, 6})};
  CHECK(apply_gated_linear_units(bert) == 1);
  CHECK(apply_gated_linear_units(
            models::Gpt2({.vocab_size = 9, .n_embd = 8, .n_layer = 1, .n_head = 2})) == 0);
  bert.eval();
  const auto* layer = bert.submodule("0").as<models::BertLayer>();
  const nn::Module net = nn::Sequential{layer->intermediate, layer->output};
  fill(nn::Module(nn::Sequential{net, layer->output_norm}).parameters(), oracle("gated/weights"));
  const Tensor& x = oracle("gated/inputs");
  CHECK(relative_error(layer->output_norm(x + net(x)), oracle("gated/outputs")) < 1e-5);
}

TEST_CASE("alibi makes attention the plain formula with a penalty on distance") {
  const nn::Module layer = nn::Attention({.heads = 2});
  apply_alibi(layer);
  const Tensor qkv = randn({1, 5, 12});
  const Tensor heads = qkv.view({5, 3, 2, 2}).permute({1, 2, 0, 3});
  const Tensor penalty =
      tensor({0x1p-4, 0x1p-8}).view({2, 1, 1}) * abs(arange(5) - arange(5).unsqueeze(1));
  const Tensor expected =
      matmul(softmax(matmul(heads[0], heads[1].t()) / std::sqrt(2.0) - penalty, -1), heads[2]);
  CHECK(relative_error(layer(qkv), expected.transpose(0, 1).reshape({1, 5, 4})) < 1e-5);

  const nn::Module gpt2 = models::Gpt2({20, 4, 8, 1, 2});
  const int64_t before = gpt2.num_parameters();
  apply_alibi(gpt2);
  CHECK(gpt2.num_parameters() == before - int64_t{4} * 8);
  CHECK(gpt2(randint(0, 20, {1, 9})).size(1) == 9);  // longer than its table of positions was
}

TEST_CASE("a low-precision LayerNorm is narrow only under mixed precision") {
  const nn::Module model = nn::Sequential{nn::LayerNorm(8)};
  const Tensor x = randn({4, 8});
  const Tensor expected = model(x);
  apply_low_precision_layernorm(model);
  CHECK(equal(model(x), expected));
  const Override mixed(scope().precision, Precision::amp_bf16);
  CHECK(model(x).dtype() == DType::bf16);
  CHECK(relative_error(model(x), expected) < 1e-2);
}

TEST_CASE("channels_last changes strides and no value") {
  const nn::Module conv = nn::Conv2d(3, 4, 3);
  const Tensor values = randn({4, 3, 3, 3});
  conv.parameters()[0].set_data(values);
  apply_channels_last(conv);
  CHECK(conv.parameters()[0].is_contiguous(MemoryFormat::channels_last));
  CHECK(equal(conv.parameters()[0], values));
}

TEST_CASE("each image operation is Pillow's, to within one level") {
  using detail::Image;
  const std::map<std::string, std::function<void(Image&)>> operations = {
      {"autocontrast", detail::autocontrast},
      {"equalize", detail::equalize},
      {"posterize", [](Image& i) { posterize(i, 3); }},
      {"solarize", [](Image& i) { solarize(i, 100); }},
      {"rotate", [](Image& i) { rotate(i, 17); }},
      {"shear", [](Image& i) { transform(i, {1, -0.21, 0, 0, 1, 0}); }},
      {"translate", [](Image& i) { transform(i, {1, 0, 0, 0, 1, 3}); }},
      {"color", [](Image& i) { enhance_color(i, 2.5); }},
      {"contrast", [](Image& i) { enhance_contrast(i, 0.4); }},
      {"brightness", [](Image& i) { enhance_brightness(i, 1.3); }},
      {"sharpness", [](Image& i) { enhance_sharpness(i, 1.8); }}};
  for (const std::string mode : {"RGB/", "L/"}) {
    for (const auto& entry : operations) {
      const Tensor& pixels = oracle(mode + "original");
      Image image{pixels.size(0), pixels.size(1), pixels.size(2), pixels.to_vector<std::uint8_t>()};
      entry.second(image);
      const Tensor error =
          abs(tensor(image.values, DType::f32) - oracle(mode + entry.first).flatten());
      INFO(mode, entry.first);
      CHECK(error.max().item() <= 1);
      CHECK(error.mean().item() < 0.01);
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
