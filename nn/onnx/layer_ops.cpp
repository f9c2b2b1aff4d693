// ONNX for the ops of stretto/autograd/nn_ops.h. Each op's STRETTO_TRACE line lists its arguments.

#include <numeric>

#include "nn/onnx/translate.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/tensor/factories.h"

namespace stretto::detail {
namespace {

std::vector<int64_t> two_integers(const Translation& t, std::size_t first) {
  return {t.integer(first), t.integer(first + 1)};
}

// The first four numbers of a convolution or a pool are its strides and its padding.
OnnxAttributes window_attributes(const Translation& t) {
  return {{"strides", two_integers(t, 0)},
          {"pads", std::vector{t.integer(2), t.integer(3), t.integer(2), t.integer(3)}}};
}

OnnxValue translate_conv(Translation& t) {
  OnnxAttributes attributes = window_attributes(t);
  attributes.insert({{"dilations", two_integers(t, 4)}, {"group", t.integer(6)}});
  if (t.step().op != "conv") attributes["output_padding"] = two_integers(t, 7);
  return t.node(t.step().op == "conv" ? "Conv" : "ConvTranspose", {t.in(0), t.in(1), t.in(2)},
                attributes);
}

OnnxValue translate_pool(Translation& t) {
  const auto spans = [&](int64_t side) {
    return t.number_sizes(4 + side) == t.dimension(t.step().inputs[0], 2 + side) &&
           t.integer(2 + side) == 0;
  };
  if (spans(0) && spans(1))
    return t.node(t.step().op == "avg_pool" ? "GlobalAveragePool" : "GlobalMaxPool", {t.in(0)});
  OnnxAttributes attributes = window_attributes(t);
  attributes["kernel_shape"] = two_integers(t, 4);
  if (t.step().op == "avg_pool") attributes["count_include_pad"] = 1;
  return t.node(t.step().op == "avg_pool" ? "AveragePool" : "MaxPool", {t.in(0)}, attributes);
}

// A matrix [inputs, outputs] of each input's share of each window. Window i covers every input that
// overlaps the stretch from i to i + 1 times inputs / outputs.
OnnxValue window_means(Translation& t, int64_t dim) {
  OnnxGraph& g = t.graph;
  const OnnxValue inputs = t.scalar_size(t.dimension(t.step().inputs[0], dim));
  const OnnxValue outputs = t.scalar_size(t.output_dimension(dim));
  const auto starts = [&](const OnnxValue& count, const OnnxValue& width) {
    return t.node("Range", {g.number(0, DType::i64), t.node("Mul", {count, width}), width});
  };
  const OnnxValue input_starts = t.node("Unsqueeze", {starts(inputs, outputs), g.integers({1})});
  const OnnxValue window_starts = starts(outputs, inputs);
  const OnnxValue overlaps = g.cast(
      t.node("And", {t.node("Less", {input_starts, t.node("Add", {window_starts, inputs})}),
                     t.node("Less", {window_starts, t.node("Add", {input_starts, outputs})})}),
      t.step().dtype);
  return t.node("Div", {overlaps, t.node("ReduceSum", {overlaps, g.integers({0})})});
}

OnnxValue translate_adaptive_pool(Translation& t) {
  if (t.step().shape[2] * t.step().shape[3] == 1) return t.node("GlobalAveragePool", {t.in(0)});
  const OnnxValue across = t.node("MatMul", {t.in(0), window_means(t, 3)});
  return t.node("MatMul", {t.node("Transpose", {window_means(t, 2)}), across});
}

OnnxValue translate_interpolate(Translation& t) {
  constexpr std::array kByInterpolation = {"nearest", "linear", "cubic"};
  const bool is_nearest = static_cast<Interpolation>(t.integer(0)) == Interpolation::nearest;
  OnnxAttributes attributes{
      {"mode", std::string(kByInterpolation.at(t.integer(0)))},
      {"nearest_mode", std::string("floor")},
      {"coordinate_transformation_mode", std::string(is_nearest          ? "asymmetric"
                                                     : t.integer(1) != 0 ? "align_corners"
                                                                         : "half_pixel")}};
  if (t.integer(2) != 0)
    attributes.insert({{"antialias", 1}, {"exclude_outside", 1}, {"cubic_coeff_a", -0.5F}});
  return t.node("Resize", {t.in(0), "", "", t.output_shape()}, attributes);
}

OnnxValue translate_linear(Translation& t) {
  OnnxValue y;
  if (t.step().shape.size() == 2) {
    y = t.node("Gemm", {t.in(0), t.in(1), t.in(2)}, {{"transB", 1}});
  } else {
    y = t.node("MatMul", {t.in(0), t.node("Transpose", {t.in(1)})});
    if (!t.in(2).empty()) y = t.node("Add", {y, t.in(2)});
  }
  return t.activate(y, static_cast<Activation>(t.integer(0)));
}

// An optional weight or bias, where ONNX needs one.
OnnxValue in_or_full(Translation& t, std::size_t input, const Shape& shape, double value) {
  return t.in(input).empty() ? t.graph.constant(full(shape, value, t.step().dtype)) : t.in(input);
}

OnnxAttributes epsilon_of(const Translation& t) {
  return {{"epsilon", static_cast<float>(t.number(0).real())}};
}

OnnxValue translate_batch_norm(Translation& t) {
  const Shape channels{t.step().shape[1]};
  OnnxValue y = t.node(
      "BatchNormalization",
      {t.in(0), in_or_full(t, 1, channels, 1), in_or_full(t, 2, channels, 0), t.in(3), t.in(4)},
      epsilon_of(t));
  if (!t.in(5).empty()) y = t.node("Add", {y, t.in(5)});
  return t.activate(y, static_cast<Activation>(t.integer(1)));
}

OnnxValue translate_group_norm(Translation& t) {
  OnnxGraph& g = t.graph;
  const int64_t groups = t.integer(2);
  const OnnxValue grouped = t.node("Reshape", {t.in(0), g.integers({0, groups, -1})});
  OnnxValue y =
      t.node("InstanceNormalization",
             {grouped, g.constant(ones({groups})), g.constant(zeros({groups}))}, epsilon_of(t));
  y = t.node("Reshape", {y, t.node("Shape", {t.in(0)})});
  std::vector<int64_t> by_channel(t.step().shape.size() - 1, 1);
  by_channel[0] = -1;
  for (const auto& [input, op] : {std::pair(1, "Mul"), {2, "Add"}}) {
    if (!t.in(input).empty())
      y = t.node(op, {y, t.node("Reshape", {t.in(input), g.integers(by_channel)})});
  }
  return t.activate(y, static_cast<Activation>(t.integer(1)));
}

OnnxValue translate_layer_norm(Translation& t) {
  const Shape& shape = t.step().shape;
  const int64_t first = shape.size() - t.integer(1);
  OnnxAttributes attributes = epsilon_of(t);
  attributes["axis"] = first;
  const OnnxValue weight =
      t.in(1).empty()
          ? t.node("Expand", {t.constant(1), t.node("Shape", {t.in(0)}, {{"start", first}})})
          : t.in(1);
  return t.node("LayerNormalization", {t.in(0), weight, t.in(2)}, attributes);
}

OnnxValue translate_rms_norm(Translation& t) {
  std::vector<int64_t> axes(t.integer(1));
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  const OnnxValue mean_square =
      t.node("ReduceMean", {t.node("Mul", {t.in(0), t.in(0)}), t.graph.integers(axes)});
  const OnnxValue y = t.node(
      "Div", {t.in(0), t.node("Sqrt", {t.node("Add", {mean_square, t.constant(t.number(0))})})});
  return t.in(1).empty() ? y : t.node("Mul", {y, t.in(1)});
}

// Each value is mixed with its partner, half a head away.
OnnxValue translate_rotary(Translation& t) {
  OnnxGraph& g = t.graph;
  const int64_t half = std::ssize(t.step().numbers);
  std::vector<float> frequencies;  // negative for the first half, whose sine is subtracted
  std::vector<int64_t> partners;
  for (int64_t i = 0; i < t.step().shape[t.step().shape.size() - 1]; ++i) {
    const bool is_first = i / half % 2 == 0;
    frequencies.push_back(static_cast<float>(t.number(i % half).real() * (is_first ? -1 : 1)));
    partners.push_back(is_first ? i + half : i - half);
  }
  const OnnxValue angles =
      t.node("Mul", {t.node("Unsqueeze", {t.in(1, DType::f32), g.integers({-1})}),
                     g.constant(tensor(frequencies))});
  const OnnxValue partner = t.node("Gather", {t.in(0), g.integers(partners)}, {{"axis", -1}});
  return t.node("Add", {t.node("Mul", {t.in(0), t.node("Cos", {angles})}),
                        t.node("Mul", {partner, t.node("Sin", {angles})})});
}

// Only what has the shape of the padded texts has their padding.
OnnxValue padding_mask(Translation& t) {
  const bool is_of_texts = !t.is_real_token.empty() && t.output_dimension(0) == t.text_sizes[0] &&
                           t.output_dimension(1) == t.text_sizes[1];
  if (!is_of_texts && !t.is_real_token.empty())
    t.refuse("it packs its tokens otherwise than by their lengths");
  return t.is_real_token;
}

// In the graph, packed tokens include the padding.
OnnxValue translate_unpack(Translation& t) {
  OnnxValue padded = t.node("Reshape", {t.in(0), t.output_shape(true)});
  OnnxValue mask = padding_mask(t);
  if (mask.empty()) return padded;
  for (int64_t dim = 2; dim < t.step().shape.size(); ++dim)
    mask = t.node("Unsqueeze", {mask, t.graph.integers({-1})});
  return t.node("Where", {mask, padded, t.constant(0)});
}

OnnxValue translate_real_tokens(Translation& t) {
  const OnnxValue mask = padding_mask(t);
  return mask.empty() ? t.node("Expand", {t.constant(true), t.output_shape()}) : mask;
}

}  // namespace

std::map<std::string, Translation::Op> layer_ops() {
  using T = Translation;
  return {
      {"conv", translate_conv},
      {"conv_transpose", translate_conv},
      {"max_pool", translate_pool},
      {"avg_pool", translate_pool},
      {"adaptive_avg_pool", translate_adaptive_pool},
      {"interpolate", translate_interpolate},
      {"linear", translate_linear},
      {"batch_norm", translate_batch_norm},
      {"group_norm", translate_group_norm},
      {"layer_norm", translate_layer_norm},
      {"rms_norm", translate_rms_norm},
      {"recurrent", translate_recurrent},
      {"rotary", translate_rotary},
      {"unpack", translate_unpack},
      {"real_tokens", translate_real_tokens},
      {"embedding", [](T& t) { return t.node("Gather", {t.in(0), t.in(1)}); }},
      {"softmax",
       [](T& t) {
         return t.node(t.integer(1) != 0 ? "LogSoftmax" : "Softmax", {t.in(0)},
                       {{"axis", t.integer(0)}});
       }},
  };
}

}  // namespace stretto::detail
