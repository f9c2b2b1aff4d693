#include "nn/onnx/translate.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/ops.h"

namespace stretto::detail {
namespace {

bool is_fixed(const Translation::Sizes& sizes) {
  return std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
}

// The whole numbers for which sizes = scale * known + shift, if there are any.
std::optional<std::pair<int64_t, int64_t>> linear_fit(const Translation::Sizes& sizes,
                                                      const Translation::Sizes& known) {
  if (known[1] == known[0])
    return sizes == known ? std::optional(std::pair<int64_t, int64_t>(1, 0)) : std::nullopt;
  const int64_t scale = (sizes[1] - sizes[0]) / (known[1] - known[0]);
  const int64_t shift = sizes[0] - scale * known[0];
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] != scale * known[i] + shift) return std::nullopt;
  }
  return std::pair(scale, shift);
}

}  // namespace

Translation::Translation(OnnxGraph& target, const nn::Module& module,
                         const std::deque<Trace>& traces)
    : graph(target), traces_(traces) {
  for (const auto& [path, part] : module.named_modules()) {
    const auto site = part.layer().keyed();
    layers_[scope().random.site] =
        path.empty() ? formatted("the model's own forward ({})", part.layer().describe())
                     : formatted("the layer '{}' ({})", path, part.layer().describe());
  }
}

void Translation::refuse(const std::string& reason) const {
  const auto layer = layers_.find(step().site);
  fail<ValueError>("{} can't be exported to ONNX: {}.",
                   layer != layers_.end() ? layer->second : "the model", reason);
}

void Translation::require_same_steps() {
  const int64_t count = std::ssize(traces_[0].steps);
  for (const Trace& other : traces_) {
    for (current_ = 0; current_ < count; ++current_) {
      const TracedStep* theirs =
          current_ < std::ssize(other.steps) ? &other.steps[current_] : nullptr;
      if (theirs == nullptr || theirs->op != step().op || theirs->inputs != step().inputs ||
          theirs->shape.size() != step().shape.size() ||
          (current_ + 1 == count && other.result != traces_[0].result))
        refuse("which ops it runs depends on its input");
    }
  }
}

OnnxValue Translation::run(const std::map<std::string, OnnxValue>& inputs) {
  require_same_steps();
  std::map<std::string, Op> ops = tensor_ops();
  ops.merge(layer_ops());
  results_.resize(traces_[0].steps.size());
  for (current_ = 0; current_ < std::ssize(results_); ++current_) {
    try {
      results_[current_].value = step().op == "input"      ? inputs.at(step().label)
                                 : step().op == "constant" ? translate_constant()
                                                           : ops.at(step().op)(*this);
    } catch (const ValueError&) {
      results_[current_].failure = std::current_exception();
    }
  }
  return value_of(traces_[0].result);
}

OnnxValue Translation::translate_constant() {
  const Tensor& values = step().values;
  if (step().is_weight) return graph.constant(values, step().label);
  const auto is_same = [&](const Trace& trace) {
    const Tensor& other = trace.steps[current_].values;
    return other.shape() == values.shape() &&
           all((other == values) | (isnan(other) & isnan(values))).item<bool>();
  };
  if (std::ranges::all_of(traces_, is_same)) return graph.constant(values);
  const std::string& origin = step().label;
  if (!origin.empty())
    refuse(formatted("it uses {}",
                     origin.find(' ') == std::string::npos ? "the op " + origin : origin));
  Sizes sizes;
  for (const Trace& trace : traces_) {
    const Tensor& number = trace.steps[current_].values;
    if (number.dim() > 0 || number.item() != std::floor(number.item()))
      refuse("it uses values that were not computed by exportable ops");
    sizes.push_back(number.item<int64_t>());
  }
  return scalar_size(sizes, values.dtype());
}

OnnxValue Translation::value_of(int64_t step) const {
  if (step == TracedStep::kNone) return "";
  if (results_[step].failure) std::rethrow_exception(results_[step].failure);
  return results_[step].value;
}

OnnxValue Translation::in(std::size_t input) { return value_of(step().inputs[input]); }

OnnxValue Translation::in(std::size_t input, DType dtype) {
  OnnxValue value = in(input);
  if (value.empty() || onnx_dtype(source(input).dtype) == onnx_dtype(dtype)) return value;
  return graph.cast(value, dtype);
}

Scalar Translation::number(std::size_t index) const {
  const Scalar first = step().numbers[index];
  for (const Trace& trace : traces_) {
    const double own = trace.steps[current_].numbers[index].real();
    if (own != first.real() && !std::isnan(own))
      refuse(formatted("an argument of {} depends on its input", step().op));
  }
  return first;
}

Translation::Sizes Translation::number_sizes(std::size_t index) const {
  Sizes sizes;
  for (const Trace& trace : traces_)
    sizes.push_back(trace.steps[current_].numbers[index].integer());
  return sizes;
}

Translation::Sizes Translation::dimension(int64_t of_step, int64_t dim) const {
  Sizes sizes;
  for (const Trace& trace : traces_) sizes.push_back(trace.steps[of_step].shape[dim]);
  return sizes;
}

OnnxValue Translation::find_size(const Sizes& sizes, bool searches_all, bool is_exact) {
  if (is_fixed(sizes)) return graph.integers({sizes[0]});
  std::vector<int64_t> candidates;
  while (traces_[0].steps[candidates.size()].op == "input")
    candidates.push_back(std::ssize(candidates));
  candidates.insert(candidates.end(), step().inputs.begin(), step().inputs.end());
  for (int64_t earlier = current_ - 1; searches_all && earlier >= 0; --earlier)
    candidates.push_back(earlier);
  for (const int64_t candidate : candidates) {
    if (candidate == TracedStep::kNone || results_[candidate].failure) continue;
    for (int64_t dim = 0; dim < traces_[0].steps[candidate].shape.size(); ++dim) {
      const Sizes known = dimension(candidate, dim);
      const auto fit = linear_fit(sizes, known);
      if (!fit || (is_exact && known != sizes)) continue;
      OnnxValue found = node("Shape", {value_of(candidate)}, {{"start", dim}, {"end", dim + 1}});
      if (fit->first != 1) found = node("Mul", {found, graph.integers({fit->first})});
      return fit->second != 0 ? node("Add", {found, graph.integers({fit->second})}) : found;
    }
  }
  return "";
}

OnnxValue Translation::size(const Sizes& sizes) {
  for (const bool is_exact : {true, false}) {
    if (OnnxValue found = find_size(sizes, true, is_exact); !found.empty()) return found;
  }
  refuse("it computes a number from its input in a way that tracing can't follow");
}

OnnxValue Translation::scalar_size(const Sizes& sizes, DType dtype) {
  return is_fixed(sizes) ? graph.number(sizes[0], dtype)
                         : graph.cast(node("Squeeze", {size(sizes)}), dtype);
}

OnnxValue Translation::output_shape(bool may_infer_one) {
  const int64_t rank = step().shape.size();
  std::vector<int64_t> free;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (!is_fixed(output_dimension(dim))) free.push_back(dim);
  }
  std::vector<int64_t> listed(step().shape.begin(), step().shape.end());
  if (may_infer_one && free.size() == 1) listed[free[0]] = -1;
  if (free.size() <= (may_infer_one ? 1 : 0)) return graph.integers(listed);
  std::vector<OnnxValue> parts;
  for (int64_t dim = 0; dim < rank; ++dim) {
    parts.push_back(find_size(output_dimension(dim), false, true));
    if (parts.back().empty())
      parts.back() =
          std::exchange(may_infer_one, false) ? graph.integers({-1}) : size(output_dimension(dim));
  }
  return node("Concat", parts, {{"axis", 0}});
}

}  // namespace stretto::detail
