// The encoders and image models beside transformers' outputs, and what exports them to ONNX.

#include "base/files.h"
#include "base/json.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using models::HeadKind;

nn::Module fixture_encoder(const std::string& name, HeadKind kind) {
  const std::string folder = fixture_path("encoders/" + name);
  const std::string json = detail::read_file(folder + "/config.json");
  const models::ModelFamily family = models::find_family(models::builtin_families(), json);
  const nn::Module model =
      models::from_pretrained([&] { return family.build(kind, family.read_config(json), {3}); },
                              folder, {.needs_all_weights = true});
  model.eval();
  return model;
}

TEST_CASE("each encoder and image model gives transformers' logits") {
  const NamedTensors expected = load_safetensors(fixture_path("encoders/expected.safetensors"));
  const NamedTensors texts{{"inputs", expected.at("ids")}, {"lengths", expected.at("lengths")}};
  for (const auto& [name, kind] :
       std::map<std::string, HeadKind>{{"roberta", HeadKind::classification},
                                       {"xlm-roberta", HeadKind::token_classification},
                                       {"mpnet", HeadKind::classification},
                                       {"modernbert", HeadKind::classification},
                                       {"vit", HeadKind::image_classification},
                                       {"dinov2", HeadKind::image_classification}}) {
    INFO(std::string(name));
    const nn::Module model = fixture_encoder(name, kind);
    CHECK(relative_error(kind == HeadKind::image_classification ? model(expected.at("pictures"))
                                                                : model(texts),
                         expected.at(name)) < 1e-5);
  }
}

TEST_CASE("MPNet's bias trains in a clone, and when activations are computed again") {
  const NamedTensors expected = load_safetensors(fixture_path("encoders/expected.safetensors"));
  const NamedTensors texts{{"inputs", expected.at("ids")}, {"lengths", expected.at("lengths")}};
  const nn::Module original = fixture_encoder("mpnet", HeadKind::classification);
  original(texts);
  for (const bool recomputes : {false, true}) {
    const Override saving(scope().recompute_activations, recomputes);
    const nn::Module model = original.clone();
    sum(square(model(texts))).backward();
    const Tensor table = model.submodule("mpnet.encoder.relative_attention_bias").parameters()[0];
    CHECK(relative_error(table.grad(), expected.at("mpnet_bias_grad")) < 1e-4);
  }
}

TEST_CASE("each pooling is its formula over a text's own tokens") {
  const nn::Module model = fixture_encoder("roberta", HeadKind::none);
  const NamedTensors texts{{"inputs", arange(3, 13).view({2, 5})}, {"lengths", tensor({5, 3})}};
  const Tensor states = model(texts)[1].narrow(0, 0, 3);
  auto& encoder = *model.as<models::Encoder>();
  using enum models::Pooling;
  for (const auto& [pooling, formula] : {std::pair(first, states[0]),
                                         {mean, states.mean(0)},
                                         {max, amax(states, 0)},
                                         {mean_sqrt_length, states.sum(0) / std::sqrt(3)}}) {
    encoder.pooling = pooling;
    CHECK(relative_error(model(texts)[1], formula) < 1e-5);
  }
  encoder.normalizes = true;
  CHECK(relative_error(norm(model(texts), 2, 1), {1, 1}) < 1e-6);
}

TEST_CASE("a Unigram tokenizer gives the ids of Hugging Face's") {
  const auto tokenizer = data::Tokenizer::load(fixture_path("encoders/unigram"));
  for (const detail::Json& line :
       detail::parse_json(detail::read_file(fixture_path("encoders/unigram/expected.json"))))
    CHECK(tokenizer.encode({line["text"].get<std::string>()}).ids ==
          line["ids"].get<std::vector<int64_t>>());
  CHECK(tokenizer.decode(tokenizer.encode({"the  Work"}, {.add_special_tokens = false}).ids) ==
        "the Work");
}

TEST_CASE("WebP files give Pillow's pixels, and a cut one is named") {
  for (const std::string name : {"encoders/lossless", "encoders/lossy"})
    CHECK(equal(data::read_image(fixture_path(name + ".webp")),
                data::read_image(fixture_path(name + ".png"))));
  const TemporaryFolder folder;
  CHECK_ERROR(
      data::read_image(folder.write(
          "cut.webp", detail::read_file(fixture_path("encoders/lossy.webp")).substr(0, 50))),
      FileError, "cut.webp' is a WebP");
}

TEST_CASE("a layer that ONNX can't express is named, and no file is left") {
  const TemporaryFolder folder;
  const auto export_with = [&](const std::function<Tensor(const Tensor&)>& step) {
    const nn::Module model =
        nn::Sequential{nn::Linear(4, 4), nn::Sequential{nn::Lambda(step)}, nn::Linear(4, 2)};
    export_onnx(model, {{"inputs", rand({1, 4})}}, folder / "model.onnx");
  };
  CHECK_ERROR(export_with([](const Tensor& x) {
                return scatter(x, 1, zeros({x.size(0), 1}, DType::i64), 1);
              }),
              ValueError,
              "the layer '1.0' (Lambda) can't be exported to ONNX: it uses the op scatter");
  CHECK_ERROR(export_with([](const Tensor& x) { return tensor(x.to_vector()).view(x.shape()); }),
              ValueError, "'1.0' (Lambda) can't be exported to ONNX: it uses values from the host");
  CHECK_ERROR(export_with([](const Tensor& x) { return x.clone().mul_(2); }), ValueError,
              "a write in place");
  CHECK_ERROR(export_with([](const Tensor& x) { return x / max(x).item(); }), ValueError,
              "'1.0' (Lambda) can't be exported");
  CHECK_ERROR(export_with([](const Tensor& x) { return x.size(0) > 2 ? relu(x) : x; }), ValueError,
              "depends on its input");
  CHECK_FALSE(exists(folder / "model.onnx"));
}

TEST_CASE("exporting leaves a model in its mode") {
  const TemporaryFolder folder;
  const nn::Module model = nn::Sequential{nn::Linear(4, 4), nn::BatchNorm(4)};
  const NamedTensors before = model.clone().state_dict();
  export_onnx(model, {{"inputs", rand({1, 4})}}, folder / "model.onnx",
              {.metadata = {{"owner", "me"}}});
  CHECK(model.is_training());
  CHECK(same_tensors(model.state_dict(), before));
  check_says(detail::read_file(folder / "model.onnx"), "BatchNormalization");
}

}  // namespace
}  // namespace stretto::testing
