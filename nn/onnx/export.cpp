#include "nn/onnx/export.h"

#include <algorithm>

#include "base/format.h"
#include "nn/onnx/translate.h"
#include "stretto/autograd/ops.h"
#include "stretto/tensor/random.h"

namespace stretto {
namespace detail {
namespace {

// The model is traced three times. No size is a linear function of another, even after a few
// halvings, so that none is taken for another. Each side is both odd and even, so that no rounding
// passes for a constant.
constexpr int kTraces = 3;
using PerTrace = std::array<int64_t, kTraces>;
constexpr PerTrace kBatchSizes = {2, 3, 5};
constexpr PerTrace kTextLengths = {4, 7, 6};
constexpr std::array<PerTrace, 3> kSideGrowths = {{{1, 68, 35}, {70, 3, 133}, {5, 40, 11}}};
constexpr int64_t kLargestTracedSide = 128;
constexpr int64_t kShortestSound = 400;

class EvaluationMode {
 public:
  explicit EvaluationMode(const nn::Module& module) {
    for (const auto& [path, part] : module.named_modules())
      modes_.emplace_back(&part.layer(), part.is_training());
    module.eval();
  }
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;
  ~EvaluationMode() {
    for (const auto& [layer, was_training] : modes_) layer->set_training(was_training);
  }

 private:
  std::vector<std::pair<nn::Layer*, bool>> modes_;
};

// A padded series has lengths too.
bool holds_token_ids(const NamedTensors& example) {
  return example.contains("lengths") && !is_floating(nn::input_named(example, "inputs").dtype());
}

// Which sizes of a sample may change: an image's or a series' last ones, or for a batch of
// [time, features], the time.
enum class FreeSizes : std::uint8_t { sides, time, none };

class Exporter {
 public:
  Exporter(const nn::Module& module, const NamedTensors& example, FreeSizes free)
      : module_(module), example_(example), is_text_(holds_token_ids(example)), free_(free) {
    for (int trace = 0; trace < kTraces; ++trace) {
      NamedTensors inputs;
      for (const auto& [name, values] : example) inputs[name] = sample(name, trace);
      traces_.emplace_back(module, inputs);
    }
  }

  OnnxModel translate(const OnnxOptions& options, const OnnxPreprocessing& preprocess) const {
    OnnxModel model;
    OnnxGraph& graph = model.graph;
    Translation translation(graph, module_, traces_);
    std::map<std::string, OnnxValue> inputs;
    if (is_text_) {
      inputs["inputs"] = graph.input({"input_ids", DType::i64, {"batch", "sequence"}});
      const OnnxValue mask = graph.input({"attention_mask", DType::i64, {"batch", "sequence"}});
      inputs["lengths"] = graph.node("ReduceSum", {mask, graph.integers({1})}, {{"keepdims", 0}});
      translation.is_real_token = graph.cast(mask, DType::boolean);
      translation.text_sizes = {
          {{kBatchSizes.begin(), kBatchSizes.end()}, {kTextLengths.begin(), kTextLengths.end()}}};
    }
    for (int64_t step = 0; step < std::ssize(example_); ++step) {
      const std::string& name = traces_[0].steps[step].label;
      if (inputs.contains(name)) continue;
      const OnnxSignature own =
          signature(translation, step, name == "inputs" ? options.input_name : name);
      inputs[name] =
          preprocess && name == "inputs" ? preprocess(graph, own.sizes) : graph.input(own);
    }
    model.result = translation.run(inputs);
    model.output = signature(translation, traces_[0].result, options.output_name);
    graph.output(model.result, model.output);
    return model;
  }

 private:
  // Values of the example, which the model is known to take, in another order for each trace.
  Tensor sample(const std::string& name, int trace) const {
    const Tensor& given = example_.at(name);
    if (given.dim() == 0 || given.numel() == 0)
      fail<ShapeError>("export_onnx: each input must be a batch; '{}' is {}.", name, given.shape());
    const int64_t count = kBatchSizes.at(trace);
    if (is_text_ && name == "lengths") return full({count}, kTextLengths.at(trace));
    Tensor values = given.detach()[(arange(count) + trace) % given.size(0)];
    if (name == "lengths" && free_ != FreeSizes::none)
      return clamp_max(values, kLargestTracedSide - trace);
    const auto resize = [&](int64_t dim, int64_t size) {
      values = index_select(values, dim, (arange(size) + trace) % values.size(dim));
    };
    if (is_text_ && given.dim() > 1 && given.size(1) == example_.at("inputs").size(1))
      resize(1, kTextLengths.at(trace));
    if (free_ == FreeSizes::time && name == "inputs")
      resize(1, std::min(given.size(1), kLargestTracedSide) + kSideGrowths[0].at(trace));
    for (int64_t dim = 2; free_ == FreeSizes::sides && dim < std::min<int64_t>(given.dim(), 5);
         ++dim) {
      // Sound has hundreds of samples to a frame, and its frames must grow too.
      const bool is_sound = given.dim() == 3 && given.size(2) >= kShortestSound;
      const int64_t growth = kSideGrowths.at(dim - 2).at(trace);
      resize(dim, is_sound ? given.size(2) + growth * growth * 7
                           : std::min(given.size(dim), kLargestTracedSide) + growth);
    }
    // With equal values in every trace, what an untraced op gives would pass for a constant.
    const Override keyed(scope().random, {.step = trace});
    return is_floating(values.dtype()) ? values * (1 + 0.01 * rand_like(values)) : values.clone();
  }

  OnnxSignature signature(const Translation& translation, int64_t step,
                          const std::string& name) const {
    const TracedStep& traced = traces_[0].steps[step];
    OnnxSignature result{name, onnx_dtype(traced.dtype)};
    for (int64_t dim = 0; dim < traced.shape.size(); ++dim) {
      const Translation::Sizes sizes = translation.dimension(step, dim);
      result.sizes.push_back(
          std::ranges::count(sizes, sizes[0]) == kTraces ? std::to_string(sizes[0])
          : std::ranges::equal(sizes, kBatchSizes)       ? "batch"
          : std::ranges::equal(sizes, kTextLengths)      ? "sequence"
                                                         : formatted("{}_size_{}", name, dim));
    }
    return result;
  }

  const nn::Module& module_;
  const NamedTensors& example_;
  bool is_text_;
  FreeSizes free_;
  std::deque<Trace> traces_;
};

}  // namespace

OnnxModel to_onnx(const nn::Module& module, const NamedTensors& example, const OnnxOptions& options,
                  const OnnxPreprocessing& preprocess) {
  const auto guard = no_grad();
  const EvaluationMode mode(module);
  const Override exact(scope().precision, Precision::fp32);
  const Tensor& inputs = nn::input_named(example, "inputs");
  const auto translate = [&](FreeSizes free) {
    return Exporter(module, example, free).translate(options, preprocess);
  };
  if (inputs.dim() <= 2 || holds_token_ids(example)) return translate(FreeSizes::none);
  std::string obstacle;
  for (const FreeSizes free : {FreeSizes::sides, FreeSizes::time}) {
    try {
      if (free == FreeSizes::sides || (inputs.dim() == 3 && !preprocess)) return translate(free);
    } catch (const InputError& error) {
      if (obstacle.empty()) obstacle = error.what();
    }
  }
  OnnxModel model = translate(FreeSizes::none);
  notify(formatted("The exported model takes only samples of the shape {}. With others, {}",
                   inputs.shape().slice(1, inputs.dim()), obstacle));
  return model;
}

}  // namespace detail

void export_onnx(const nn::Module& module, const NamedTensors& example, const std::string& path,
                 const OnnxOptions& options) {
  detail::to_onnx(module, example, options).graph.write(path, options.metadata);
}

}  // namespace stretto
