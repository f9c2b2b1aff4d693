// What a ResNet's files and a folder of masks say is followed, or refused.
#include "tests/cli/workplace.h"
#include "tests/support/pictures.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

struct TinyResNet : Workplace {
  TinyResNet() {
    write_classes(*this / "set", 3);
    save_safetensors(with_parents(*this / "source/model.safetensors"), weights);
    write("source/config.json", R"({"model_type": "resnet"})");
  }

  data::ImagePreprocessing preprocessing_from(const std::string& json) const {
    write("source/preprocessor_config.json", json);
    train(tune + "save_folder=run save_overwrite=true");
    return load_run(*this / "run").images.value_or(data::ImagePreprocessing());
  }

  NamedTensors weights = models::resnet({.depth = 18, .width = 2, .num_classes = 2}).state_dict();
  std::string tune =
      "finetune-images model.pretrained=source model.width=2 data.train=set max_duration=1ba ";
};

TEST_CASE("variants of ResNet are refused by name") {
  TinyResNet work;
  for (const auto& [config, cause] :
       {std::pair(R"({"architecture": "resnetblur50"})", "timm's resnetblur50"),
        {R"({"hidden_act": "gelu"})", "hidden_act"},
        {R"({"downsample_in_bottleneck": true})", "downsample_in_bottleneck"},
        {R"({"downsample_in_first_stage": true})", "downsample_in_first_stage"}}) {
    work.write("source/config.json", config);
    work.check_refused("train " + work.tune, cause);
  }
  work.write("source/config.json", "{}");
  std::erase_if(work.weights, [](const auto& entry) { return contains(entry.first, "running_"); });
  save_safetensors(work / "source/model.safetensors", work.weights);
  work.check_refused("train " + work.tune, "another norm than batch norm");
}

TEST_CASE("a preprocessor's keys are followed, with the defaults of its class") {
  const TinyResNet work;
  const data::ImagePreprocessing usual =
      work.preprocessing_from(R"({"size": {"shortest_edge": 32}})");
  CHECK(usual.crop_fraction == 0.875);
  CHECK(usual.interpolation == Interpolation::bicubic);
  CHECK(usual.normalize.mean == std::vector{0.5, 0.5, 0.5});
  const data::ImagePreprocessing large =
      work.preprocessing_from(R"({"size": 384, "crop_pct": 0.875, "do_normalize": false})");
  CHECK(!large.crop_fraction);
  CHECK(large.normalize.mean == data::Normalization().mean);
  CHECK(work.preprocessing_from(R"({"size": {"height": 24, "width": 40}})").size == Size2d(24, 40));
  work.write("source/preprocessor_config.json", R"({"do_rescale": false})");
  work.check_refused("train " + work.tune, "do_rescale");
}

TEST_CASE(
    "a ResNet's classes are matched by name, and predict counts the files that it passes over") {
  const TinyResNet work;
  work.write("source/config.json",
             R"({"architecture": "resnet18", "label_names": ["red", "blue"]})");
  work.train(work.tune + "optimizer.lr=0 optimizer.groups=[] data.image_size=16 save_folder=run");
  CHECK(equal(load_safetensors(work / "run/model.safetensors").at("fc.weight")[0],
              work.weights.at("fc.weight")[1]));
  work.write("set/red/photo.heic", "RIFF");
  check_says(work.run("predict run set/red").err,
             "1 file(s) not named as a JPEG, PNG or WebP, which get no prediction: photo.heic");
}

TEST_CASE("a fine-tuned ResNet is exported under its source's names" * doctest::test_suite("long") *
          doctest::skip(cached_model("timm/resnet18.a1_in1k").empty() ||
                        cached_model("microsoft/resnet-50").empty())) {
  const Workplace work;
  write_classes(work / "set", 3);
  for (const char* name : {"timm/resnet18.a1_in1k", "microsoft/resnet-50"}) {
    const std::string source = cached_model(name);
    work.shell("rm -rf run out");
    work.train(
        "finetune-images data.train=set data.image_size=32 optimizer.lr=0 max_duration=1ba "
        "save_interval=0ep save_folder=run model.pretrained=" +
        source);
    REQUIRE(work.run("export run out").status == 0);
    const NamedTensors exported = load_safetensors(work / "out/model.safetensors");
    const NamedTensors original = load_safetensors(source + "/model.safetensors");
    CHECK(exported.size() == original.size());
    for (const auto& [key, values] : original) {
      REQUIRE_MESSAGE(exported.contains(key), key);
      if (values.dim() == 4) CHECK_MESSAGE(equal(exported.at(key), values), key);
    }
    check_says(work.read("out/config.json"), "\"blue\"");
  }
}

TEST_CASE(
    "masks in grey levels are refused until the levels are named, and then predicted in them") {
  const Workplace work;
  const Tensor levels =
      tensor({0, 127, 255})[floor_divide(arange(24), 8)].view({1, 24, 1}).expand({1, 24, 16});
  for (const char* name : {"images/0", "images/1", "masks/0", "masks/1"})
    write_picture(work / formatted("set/{}.png", name), levels);
  const std::string small =
      "unet-brats model.width=8 model.levels=2 model.norm=none data.augment=false data.train=set "
      "data.image_size=[24,16] data.batch_size=2 optimizer.lr=0.03 max_duration=60ba "
      "save_interval=0ep eval_interval=1dur ";
  work.check_refused("train " + small, "set mask_values to [0, 127, 255]");
  work.train(small + "data.mask_values=[0,127,255] save_folder=run");
  work.run("predict run set/images/0.png");
  CHECK(mean((data::read_mask(work / "predictions/0.mask.png") == levels[0]) * 1.0).item() > 0.9);
}

}  // namespace
}  // namespace stretto::testing
