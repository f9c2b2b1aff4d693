// Asks the real cuDNN which engines every model's convolutions would get on an H100, which a file
// describes. Nothing runs, so this needs no GPU.
#include <set>

#include "base/files.h"
#include "kernels/cuda/cudnn_graph.h"
#include "tensor/tracing.h"
#include "tests/cuda/gpu.h"

namespace stretto::testing {
namespace {

class ConvShapes final : public detail::Tracer {
 public:
  std::vector<kernels::ConvShape> shapes;

  // The numbers are the strides, the paddings, the dilations and the groups.
  void add(const char* op, const std::vector<Tensor>& inputs, const std::vector<Scalar>& numbers,
           const Tensor& output) override {
    const bool is_transposed = std::string_view(op) == "conv_transpose";
    if (std::string_view(op) != "conv" && !is_transposed) return;
    const Tensor& x = is_transposed ? output : inputs[0];
    const auto side = [&](int64_t i) {
      return kernels::Window{x.size(2 + i), inputs[1].size(2 + i), numbers[i].integer(),
                             numbers[2 + i].integer(), numbers[4 + i].integer()};
    };
    shapes.push_back({1, x.size(1), inputs[1].size(0), numbers[6].integer(), side(0), side(1)});
  }
  void note_origin(const char* /*op*/, const Tensor& /*output*/) override {}
};

struct ConvModel {
  const char* name;
  nn::Module net;
  Shape sample;
  int64_t batch;
  double least_on_tensor_cores = 0.98;  // depthwise convolutions seldom get them
};

// With the sizes of their recipes.
std::vector<ConvModel> conv_models() {
  using namespace models;
  return {{"ResNet-50", resnet(), {3, 224, 224}, 256},
          {"ResNet-18", resnet({.depth = 18}), {3, 224, 224}, 16},
          {"EfficientNet-B0", efficientnet(), {3, 224, 224}, 128, 0.9},
          {"ResNet-56", resnet_cifar({56}), {3, 32, 32}, 1024},
          {"ResNet-9", resnet9({.in_channels = 1, .width = 16}), {1, 28, 28}, 64},
          {"airbench", airbench(), {3, 32, 32}, 1000},
          {"UNet", unet({.in_channels = 4}), {4, 192, 160}, 16},
          {"DeepLabv3+", deeplabv3({.num_classes = 150, .plus = true}), {3, 512, 512}, 8},
          {"ViT's patches", nn::Conv2d(3, 768, 16, {.stride = 16}), {3, 224, 224}, 64},
          {"keyword net", KeywordNet({}), {1, 16000}, 32, 0.5},
          {"FCN", SeriesNet({.in_channels = 12}), {12, 29}, 32}};
}

TEST_CASE("cuDNN plans every model's convolutions for an H100, in bf16 on tensor cores" *
          doctest::skip(cuda_device_count() > 0)) {
  namespace cudnn = kernels::cuda::cudnn;
  const std::string h100 = detail::read_file(fixture_path("described_h100.json"));
  alignas(256) float memory = 0;
  const auto guard = no_grad();
  for (const ConvModel& model : conv_models()) {
    ConvShapes traced;
    {
      const Override tracing(scope().tracer, &traced);
      model.net.eval();
      model.net(zeros(model.sample).unsqueeze(0));
    }
    std::map<std::vector<int64_t>, std::pair<kernels::ConvShape, int>> distinct;
    for (kernels::ConvShape s : traced.shapes) {
      s.batch = model.batch;
      auto& [shape, count] =
          distinct[{s.in_channels, s.out_channels, s.groups, s.rows.in, s.columns.in, s.taps(),
                    s.columns.stride, s.columns.dilation}];
      shape = s;
      ++count;
    }
    double flops = 0;
    double tensor_core_flops = 0;
    int64_t workspace = 0;
    for (const auto& [key, entry] : distinct) {
      const auto& [s, count] = entry;
      for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
        for (const auto pass :
             {cudnn::conv_forward, cudnn::conv_input_gradient, cudnn::conv_weight_gradient}) {
          const kernels::Target array{&memory, dtype};
          const std::optional<cudnn::Choice> choice =
              cudnn::choice_on(h100, {}, pass(s, array, array, array));
          CHECK_MESSAGE(choice.has_value(),
                        formatted("{}: {} in {}", model.name, Shape(key), dtype));
          if (!choice || dtype != DType::bf16) continue;
          workspace = std::max(workspace, choice->workspace_bytes);
          const auto own =
              static_cast<double>(count * s.out_pixels() * s.out_channels * s.filter_size());
          flops += own;
          tensor_core_flops += choice->uses_tensor_cores ? own : 0;
        }
      }
    }
    MESSAGE(formatted("{}: {} shapes, {:.1f}% of FLOPs on tensor cores, workspace up to {} MiB",
                      model.name, distinct.size(), 100 * tensor_core_flops / flops,
                      workspace >> 20));
    CHECK(tensor_core_flops >= model.least_on_tensor_cores * flops);
  }
}

}  // namespace
}  // namespace stretto::testing
