#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using namespace models;

// As in make_vision_fixtures.py.
Tensor wave(const Shape& shape, int64_t phase) {
  const Tensor steps = arange(shape.numel());
  return (((steps * steps * 7 + steps * 31 + phase * 101) % 1009).to(DType::f64) / 504.5 - 1)
      .view(shape);
}

Tensor vision_oracle(const std::string& name) {
  return load_safetensors(fixture_path("vision.safetensors")).at(name);
}

TEST_CASE("each vision model has the published number of parameters" *
          doctest::test_suite("long")) {
  for (const auto& [depth, count] : {std::pair(18, 11'689'512),
                                     {34, 21'797'672},
                                     {50, 25'557'032},
                                     {101, 44'549'160},
                                     {152, 60'192'808}})
    CHECK(nn::Module(ResNet({.depth = depth})).num_parameters() == count);
  int64_t variant = 0;
  for (const int64_t count : {5'288'548, 7'794'184, 9'109'994, 12'233'232, 19'341'616, 30'389'784,
                              43'040'704, 66'347'960})
    CHECK(efficientnet({.variant = variant++}).num_parameters() == count);
  // The paper's own on RGB, and the one that Buda et al. published for brain scans.
  CHECK(unet({3, 2, 64, 5, UNetNorm::none}).num_parameters() == 31'031'810);
  CHECK(unet({3, 1, 32, 5, UNetNorm::batch}).num_parameters() == 7'763'041);
  // torchvision's figure has an auxiliary head too.
  CHECK(deeplabv3().num_parameters() == 42'004'074 - 2'365'205);
  CHECK(deeplabv3({.plus = true}).num_parameters() == 39'761'845);
}

TEST_CASE("a small form of each vision model has PyTorch's output and gradients" *
          doctest::test_suite("long")) {
  const std::map<std::string, nn::Module> nets = {
      {"resnet18", resnet({.depth = 18, .width = 4, .num_classes = 3})},
      {"resnet50", resnet({.width = 4, .num_classes = 3})},
      {"efficientnet", efficientnet({0, 3, 3, 0.2, 0.6, 0, 0})},
      {"unet", unet({3, 3, 4, 3})},
      {"unet_groups", unet({3, 3, 4, 3, UNetNorm::group})},
      {"deeplabv3", deeplabv3({{.width = 4, .output_stride = 8}, 3, false, 16, 0})},
      {"deeplabv3_plus", deeplabv3({{.width = 4, .output_stride = 16}, 3, true, 16, 0})}};
  for (const auto& entry : nets) {
    const nn::Module net = entry.second.to(DType::f64);
    int64_t phase = 0;
    for (const Parameter& p : net.parameters()) {
      const Tensor values = wave(p.shape(), phase++);
      p.detach().copy_(p.dim() > 1 ? values / std::sqrt(p[0].numel()) : 0.5 + values / 4);
    }
    const Tensor y = net(wave({3, 3, 34, 37}, 0));
    std::vector<Tensor> sums{sum(y * wave(y.shape(), 1))};
    sums[0].backward();
    for (const Parameter& p : net.parameters()) sums.push_back(sum(p.grad() * wave(p.shape(), 2)));
    CHECK_MESSAGE(relative_error(sums[0], vision_oracle(entry.first)[0]) < 1e-8, entry.first);
    CHECK_MESSAGE(relative_error(stack(sums), vision_oracle(entry.first)) < 1e-8, entry.first);
  }
}

TEST_CASE("pretrained ResNets give their own libraries' logits" * doctest::test_suite("long") *
          doctest::skip(cached_model("microsoft/resnet-50").empty())) {
  for (const std::string name :
       {"timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "microsoft/resnet-50"}) {
    const nn::Module net = ResNet({.depth = contains(name, "18") ? 18 : 50});
    const nn::UnmatchedKeys unmatched = load_pretrained(net, cached_model(name));
    CHECK(unmatched.missing.size() + unmatched.unexpected.size() == 0);
    net.eval();
    CHECK_MESSAGE(
        relative_error(net(wave({1, 3, 96, 96}, 0).to(DType::f32)), vision_oracle(name)) < 1e-4,
        name);
  }
}

TEST_CASE("a ResNet's weights fit a new head and a DeepLab, but not another depth") {
  const TemporaryFolder folder;
  const nn::Module source = resnet({.depth = 18, .width = 2, .seed = 1});
  save_safetensors(folder / "weights.safetensors", source.state_dict());
  CHECK(load_pretrained(resnet({.depth = 18, .width = 2, .num_classes = 3}),
                        folder / "weights.safetensors")
            .missing == std::vector<std::string>{"fc.bias", "fc.weight"});
  const nn::Module deeplab = deeplabv3({.backbone = {.depth = 18, .width = 2}, .channels = 4});
  load_pretrained(deeplab, folder / "weights.safetensors");
  CHECK(same_tensors(deeplab.submodule("backbone.layer4").state_dict(),
                     source.submodule("layer4").state_dict()));
  CHECK_ERROR(load_pretrained(resnet({.depth = 34, .width = 2}), folder / "weights.safetensors"),
              ValueError, "a ResNet-18's");
}

TEST_CASE("a frozen batch norm trains with its running statistics, and keeps them") {
  const nn::Module norm = nn::BatchNorm(2, {.eps = 0, .frozen = true});
  const Tensor x = randn({4, 2}) + 3;
  CHECK(equal(norm(x), x));
  CHECK(equal(norm.state_dict().at("running_mean"), zeros({2})));
}

TEST_CASE("Dice and mIoU count pixels, and ignored ones add nothing to them or to the Dice loss") {
  const Tensor labels = tensor({0, 0, 1, 1, 1, 2, -100, -100}).view({1, 2, 4});
  const Tensor logits =
      one_hot(tensor({0, 1, 1, 1, 2, 2, 3, 0}).view({1, 2, 4}), 4).permute({0, 3, 1, 2}) * 50.0;
  metrics::Dice dice;
  metrics::MeanIoU miou;
  dice.update(logits, {{"labels", labels}});
  miou.update(logits, {{"labels", labels}});
  CHECK(dice.compute() == doctest::Approx((4.0 / 6 + 2.0 / 3) / 2));
  CHECK(miou.compute() == doctest::Approx(0.5));
  CHECK(dice_loss(logits, labels, {false, true}).item() ==
        doctest::Approx(1 - dice.compute()).epsilon(1e-4));
  CHECK_ERROR(dice_loss(logits, labels + 3), IndexError, "");
}

TEST_CASE("dense targets are the mixed and then smoothed labels") {
  Targets targets(tensor({0, -100}));
  targets.partner_labels = tensor({1, -100});
  targets.partner_weight = tensor({0.25, 0.25});
  targets.smoothing = 0.3;
  CHECK(relative_error(dense_targets(zeros({2, 3}), targets), {0.625, 0.275, 0.1, 0, 0, 0}) < 1e-6);
}

}  // namespace
}  // namespace stretto::testing
