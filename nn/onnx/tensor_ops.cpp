// ONNX for the ops of stretto/autograd/ops.h. Each op's STRETTO_TRACE line lists its arguments.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/elementwise.h"
#include "kernels/reduce.h"
#include "nn/onnx/translate.h"
#include "stretto/autograd/ops.h"
#include "tensor/layout.h"

namespace stretto::detail {

OnnxValue Translation::activate(const OnnxValue& x, Activation activation) {
  const auto times = [&](const OnnxValue& a, double b) { return node("Mul", {a, constant(b)}); };
  const auto gate = [&](const OnnxValue& odd) {
    return times(node("Mul", {x, node("Add", {odd, constant(1)})}), 0.5);
  };
  switch (activation) {
    case Activation::relu: return node("Relu", {x});
    case Activation::silu: return node("Mul", {x, node("Sigmoid", {x})});
    case Activation::gelu:
      return gate(node("Erf", {node("Div", {x, constant(std::numbers::sqrt2)})}));
    case Activation::gelu_tanh: {
      const OnnxValue cubic = node("Add", {x, times(node("Pow", {x, constant(3)}), 0.044715)});
      return gate(node("Tanh", {times(cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)}));
    }
    case Activation::none: break;
  }
  return x;
}

namespace {

using kernels::MapOp;

OnnxValue floor_quotient(Translation& t, const std::vector<OnnxValue>& x, DType dtype) {
  if (is_floating(dtype)) return t.node("Floor", {t.node("Div", x)});
  return t.node("Div", {t.node("Sub", {x[0], t.node("Mod", x)}), x[1]});
}

// Atan covers the right half of the plane. The left mirrors it, and the origin is 0.
OnnxValue angle_of(Translation& t, const OnnxValue& y, const OnnxValue& x) {
  const OnnxValue zero = t.constant(0);
  const OnnxValue turn = t.node("Where", {t.node("Less", {y, zero}), t.constant(-std::numbers::pi),
                                          t.constant(std::numbers::pi)});
  const OnnxValue slope = t.node("Div", {y, t.node("Abs", {x})});
  const OnnxValue angle =
      t.node("Where", {t.node("Equal", {y, zero}), zero, t.node("Atan", {slope})});
  return t.node("Where", {t.node("Less", {x, zero}), t.node("Sub", {turn, angle}), angle});
}

OnnxValue composed_map(Translation& t, MapOp op, const std::vector<OnnxValue>& x, DType dtype) {
  using enum MapOp;
  switch (op) {
    case copy: return x[0];
    case ne: return t.node("Not", {t.node("Equal", x)});
    case clamp: return t.node("Min", {t.node("Max", {x[0], x[1]}), x[2]});
    case floor_divide: return floor_quotient(t, x, dtype);
    case remainder:
      return t.node("Sub", {x[0], t.node("Mul", {floor_quotient(t, x, dtype), x[1]})});
    case rsqrt: return t.node("Reciprocal", {t.node("Sqrt", x)});
    case expm1: return t.node("Sub", {t.node("Exp", x), t.constant(1)});
    case log1p: return t.node("Log", {t.node("Add", {x[0], t.constant(1)})});
    case trunc: return t.node("Mul", {t.node("Sign", x), t.node("Floor", {t.node("Abs", x)})});
    case leaky_relu:
      return t.node("LeakyRelu", {x[0]}, {{"alpha", t.source(1).values.item<float>()}});
    case atan2: return angle_of(t, x[0], x[1]);
    case gelu: return t.activate(x[0], Activation::gelu);
    case gelu_tanh: return t.activate(x[0], Activation::gelu_tanh);
    case silu: return t.activate(x[0], Activation::silu);
    default: t.refuse("it uses an element-wise op that has no ONNX form");
  }
}

OnnxValue translate_map(Translation& t) {
  using enum MapOp;
  const std::map<MapOp, const char*> direct = {
      {neg, "Neg"},        {abs, "Abs"},          {sign, "Sign"},     {add, "Add"},
      {sub, "Sub"},        {mul, "Mul"},          {div, "Div"},       {pow, "Pow"},
      {maximum, "Max"},    {minimum, "Min"},      {eq, "Equal"},      {lt, "Less"},
      {le, "LessOrEqual"}, {logical_and, "And"},  {logical_or, "Or"}, {logical_xor, "Xor"},
      {where, "Where"},    {sqrt, "Sqrt"},        {exp, "Exp"},       {log, "Log"},
      {sin, "Sin"},        {cos, "Cos"},          {tanh, "Tanh"},     {erf, "Erf"},
      {floor, "Floor"},    {ceil, "Ceil"},        {round, "Round"},   {sigmoid, "Sigmoid"},
      {relu, "Relu"},      {softplus, "Softplus"}};
  const auto op = static_cast<MapOp>(t.integer(0));
  const bool is_logical = op == logical_and || op == logical_or || op == logical_xor;
  auto dtype = static_cast<DType>(t.integer(1));
  const bool is_narrow = size_of(dtype) == 1;  // ONNX has little arithmetic on bytes and bools
  if (is_narrow) dtype = DType::i32;
  std::vector<OnnxValue> x;
  for (std::size_t i = 0; i < t.step().inputs.size(); ++i)
    x.push_back(t.in(i, is_logical || (op == where && i == 0) ? DType::boolean : dtype));
  const OnnxValue y =
      direct.contains(op) ? t.node(direct.at(op), x) : composed_map(t, op, x, dtype);
  return is_narrow ? t.graph.cast(y, t.step().dtype) : y;
}

OnnxValue translate_reduce(Translation& t) {
  constexpr std::array kByReduceOp = {"ReduceSum", "ReduceSumSquare", "ReduceProd", "ReduceMax",
                                      "ReduceMin"};
  const int64_t rank = t.source(0).shape.size();
  std::vector<int64_t> axes;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (has_dim(t.integer(1), dim)) axes.push_back(dim);
  }
  const bool is_narrow = size_of(t.step().dtype) == 1;
  const OnnxValue y =
      t.node(t.integer(2) != 0 ? "ReduceMean" : kByReduceOp.at(t.integer(0)),
             {t.in(0, is_narrow ? DType::i32 : t.step().dtype), t.graph.integers(axes)},
             {{"keepdims", int{t.step().shape.size() == rank}}});
  return is_narrow ? t.graph.cast(y, t.step().dtype) : y;
}

OnnxValue translate_slice(Translation& t) {
  const int64_t dim = t.integer(0);
  const int64_t step = t.integer(3);
  const Translation::Sizes ends = t.number_sizes(2);
  const bool reaches_end =
      std::ranges::equal(ends, t.dimension(t.step().inputs[0], dim),
                         [&](int64_t end, int64_t size) { return end + step > size; });
  return t.node("Slice", {t.in(0), t.size(t.number_sizes(1)),
                          reaches_end ? t.graph.integers({INT64_MAX}) : t.size(ends),
                          t.graph.integers({dim}), t.graph.integers({step})});
}

OnnxValue translate_permute(Translation& t) {
  std::vector<int64_t> order;
  for (const Scalar dim : t.step().numbers)
    order.push_back(wrap_dim("permute", dim.integer(), t.step().shape.size()));
  return t.node("Transpose", {t.in(0)}, {{"perm", order}});
}

OnnxValue translate_cat(Translation& t) {
  std::vector<OnnxValue> parts(t.step().inputs.size());
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = t.in(i, t.step().dtype);
  return t.node("Concat", parts, {{"axis", t.integer(0)}});
}

OnnxValue translate_pad(Translation& t) {
  constexpr std::array kByPadMode = {"constant", "reflect", "edge"};
  const OnnxValue amounts =
      t.node("Concat", {t.size(t.number_sizes(1)), t.size(t.number_sizes(2))}, {{"axis", 0}});
  return t.node("Pad",
                {t.in(0), amounts, t.constant(t.number(4)), t.graph.integers({t.integer(0)})},
                {{"mode", std::string(kByPadMode.at(t.integer(3)))}});
}

OnnxValue translate_pad_to_multiple(Translation& t) {
  const OnnxValue sides = t.node("Shape", {t.in(0)}, {{"start", 2}});
  const OnnxValue after = t.node("Mod", {t.node("Neg", {sides}), t.graph.integers({t.integer(0)})});
  return t.node("Pad", {t.in(0), t.node("Concat", {t.graph.integers({0, 0, 0, 0, 0, 0}), after},
                                        {{"axis", 0}})});
}

OnnxValue translate_arange(Translation& t) {
  const bool is_real = std::ranges::any_of(
      t.step().numbers, [](Scalar bound) { return bound.real() != std::floor(bound.real()); });
  const auto bound = [&](std::size_t i) {
    return is_real ? t.graph.number(t.number(i), DType::f64) : t.scalar_size(t.number_sizes(i));
  };
  return t.graph.cast(t.node("Range", {bound(0), bound(1), bound(2)}), t.step().dtype);
}

OnnxValue translate_topk(Translation& t) {
  const int64_t dim = wrap_dim("topk", t.integer(0), t.step().shape.size());
  return t.graph.node("TopK", {t.in(0), t.size(t.output_dimension(dim))},
                      {{"axis", dim}, {"largest", t.integer(1)}}, 2);
}

}  // namespace

std::map<std::string, Translation::Op> tensor_ops() {
  using T = Translation;
  return {
      {"map", translate_map},
      {"reduce", translate_reduce},
      {"slice", translate_slice},
      {"permute", translate_permute},
      {"cat", translate_cat},
      {"pad", translate_pad},
      {"pad_to_multiple", translate_pad_to_multiple},
      {"arange", translate_arange},
      {"topk", translate_topk},
      {"fixed_size",
       [](T& t) {
         t.number(0);
         return t.in(0);
       }},
      {"copy", [](T& t) { return t.in(0, t.step().dtype); }},
      {"reshape", [](T& t) { return t.node("Reshape", {t.in(0), t.output_shape(true)}); }},
      {"expand", [](T& t) { return t.node("Expand", {t.in(0), t.output_shape()}); }},
      {"full", [](T& t) { return t.node("Expand", {t.constant(t.number(0)), t.output_shape()}); }},
      {"matmul", [](T& t) { return t.node("MatMul", {t.in(0), t.in(1)}); }},
      {"cumsum",
       [](T& t) {
         return t.node("CumSum",
                       {t.in(0, t.step().dtype), t.graph.number(t.integer(0), DType::i64)});
       }},
      {"index_select",
       [](T& t) {
         return t.node("Gather", {t.in(0), t.node("Reshape", {t.in(1), t.graph.integers({-1})})},
                       {{"axis", t.integer(0)}});
       }},
      {"gather",
       [](T& t) { return t.node("GatherElements", {t.in(0), t.in(1)}, {{"axis", t.integer(0)}}); }},
      {"nonzero", [](T& t) { return t.node("Transpose", {t.node("NonZero", {t.in(0)})}); }},
      {"marked_positions",
       [](T& t) {
         const OnnxValue flat = t.graph.integers({-1});
         return t.node("Reshape", {t.node("NonZero", {t.node("Reshape", {t.in(0), flat})}), flat});
       }},
  };
}

}  // namespace stretto::detail
