// The numbers of the fields are those of onnx.proto.

#include "nn/onnx/graph.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/format.h"
#include "build_config.h"
#include "tensor/quantized.h"
#include "tensor/raw.h"

#if STRETTO_HAS_PROTOZERO
#include <protozero/pbf_writer.hpp>
#endif

namespace stretto::detail {
namespace {

int64_t element_type(std::optional<DType> dtype) {
  constexpr int64_t kString = 8;
  constexpr std::array kByDType = {9, 2, 6, 7, 1, 1, 1, 11};
  return dtype ? kByDType.at(static_cast<std::size_t>(*dtype)) : kString;
}

}  // namespace

OnnxValue OnnxGraph::new_name(const std::string& stem) {
  return formatted("/{}_{}", stem, names_++);
}

OnnxValue OnnxGraph::input(const OnnxSignature& signature) {
  return inputs_.emplace_back(signature).name;
}

OnnxValue OnnxGraph::constant(const Tensor& values, const std::string& name) {
  return constants_.emplace(name.empty() ? new_name("constant") : "/" + name, values).first->first;
}

OnnxValue OnnxGraph::integers(const std::vector<int64_t>& values) {
  OnnxValue& known = integer_lists_[values];
  if (known.empty()) known = constant(tensor(values));
  return known;
}

OnnxValue OnnxGraph::number(Scalar value, DType dtype) {
  return constant(scalar_tensor(value, onnx_dtype(dtype)));
}

OnnxValue OnnxGraph::node(const std::string& op, const std::vector<OnnxValue>& inputs,
                          const OnnxAttributes& attributes, int outputs) {
  Node& added = nodes_.emplace_back(Node{op, inputs, {}, attributes});
  while (!added.inputs.empty() && added.inputs.back().empty()) added.inputs.pop_back();
  while (std::ssize(added.outputs) < outputs) added.outputs.push_back(new_name(op));
  return added.outputs.back();
}

OnnxValue OnnxGraph::cast(const OnnxValue& value, DType dtype) {
  return node("Cast", {value}, {{"to", element_type(dtype)}});
}

void OnnxGraph::output(const OnnxValue& value, const OnnxSignature& signature) {
  if (std::ranges::count(inputs_, signature.name, &OnnxSignature::name) > 0)
    fail<ValueError>(
        "an input and an output of the ONNX graph would both be named '{}'. Rename one.",
        signature.name);
  nodes_.push_back({"Identity", {value}, {outputs_.emplace_back(signature).name}});
}

#if STRETTO_HAS_PROTOZERO

namespace {

using Writer = protozero::pbf_writer;

// The one op that is used from the domain for classical machine learning.
bool is_classical(const std::string& op) { return op == "LabelEncoder"; }

void add_signature(Writer&& info, const OnnxSignature& signature) {
  info.add_string(1, signature.name);
  Writer type(info, 2);
  Writer tensor_type(type, 1);
  tensor_type.add_int64(1, element_type(signature.dtype));
  std::string shape;
  for (const std::string& size : signature.sizes) {
    Writer sizes(shape);
    Writer dimension(sizes, 1);
    if (size.find_first_not_of("0123456789") == std::string::npos)
      dimension.add_int64(1, std::stoll(size));
    else dimension.add_string(2, size);
  }
  tensor_type.add_message(2, shape);
}

void add_attribute(Writer&& attribute, const std::string& name,
                   const OnnxAttributes::mapped_type& value) {
  constexpr std::array kTypeOfAlternative = {2, 1, 3, 7, 6, 8};
  attribute.add_string(1, name);
  attribute.add_enum(20, kTypeOfAlternative.at(value.index()));
  if (const auto* one = std::get_if<int64_t>(&value)) attribute.add_int64(3, *one);
  if (const auto* one = std::get_if<float>(&value)) attribute.add_float(2, *one);
  if (const auto* one = std::get_if<std::string>(&value)) attribute.add_bytes(4, *one);
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value))
    attribute.add_packed_int64(8, list->begin(), list->end());
  if (const auto* list = std::get_if<std::vector<float>>(&value))
    attribute.add_packed_float(7, list->begin(), list->end());
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
    for (const std::string& text : *list) attribute.add_bytes(9, text);
  }
}

// What precedes a field's bytes. With it the weights go to the file one at a time.
std::string field_start(unsigned field, int64_t bytes) {
  constexpr unsigned kLengthDelimited = 2;
  std::string start;
  protozero::add_varint_to_buffer(&start, field << 3U | kLengthDelimited);
  protozero::add_varint_to_buffer(&start, bytes);
  return start;
}

DType stored_type(const Tensor& values) {
  return is_quantized(values) ? DType::f32 : onnx_dtype(values.dtype());
}

int64_t stored_bytes(const Tensor& values) {
  return logical_shape(values).numel() * size_of(stored_type(values));
}

// All of a graph's initializer but its values.
std::string initializer_start(const std::string& name, const Tensor& values) {
  std::string head;
  Writer fields(head);
  for (const int64_t size : logical_shape(values)) fields.add_int64(1, size);
  fields.add_int64(2, element_type(stored_type(values)));
  fields.add_string(8, name);
  head += field_start(9, stored_bytes(values));
  return field_start(5, std::ssize(head) + stored_bytes(values)) + head;
}

std::string model_start(const Metadata& metadata, bool has_classical_ops) {
  std::string bytes;
  Writer model(bytes);
  model.add_int64(1, 8);  // the version of the format that goes with opset 18
  model.add_string(2, "stretto");
  model.add_string(3, STRETTO_VERSION);
  for (const auto& [domain, version] : {std::pair("", 18), {"ai.onnx.ml", 3}}) {
    if (*domain != 0 && !has_classical_ops) continue;
    Writer opset(model, 8);
    opset.add_string(1, domain);
    opset.add_int64(2, version);
  }
  for (const auto& [key, value] : metadata) {
    Writer entry(model, 14);
    entry.add_string(1, key);
    entry.add_string(2, value);
  }
  return bytes;
}

}  // namespace

void OnnxGraph::write(const std::string& path, const Metadata& metadata) const {
  std::set<OnnxValue> needed;
  for (const OnnxSignature& signature : outputs_) needed.insert(signature.name);
  for (std::size_t i = nodes_.size(); i-- > 0;) {
    const Node& node = nodes_[i];
    if (needed.contains(node.outputs.back())) needed.insert(node.inputs.begin(), node.inputs.end());
  }

  std::string structure;
  Writer graph(structure);
  bool has_classical_ops = false;
  for (const Node& node : nodes_) {
    if (!needed.contains(node.outputs.back())) continue;
    Writer fields(graph, 1);
    for (const OnnxValue& value : node.inputs) fields.add_string(1, value);
    for (const OnnxValue& value : node.outputs) fields.add_string(2, value);
    fields.add_string(4, node.op);
    for (const auto& [name, value] : node.attributes) add_attribute({fields, 5}, name, value);
    if (is_classical(node.op)) fields.add_string(7, "ai.onnx.ml");
    has_classical_ops |= is_classical(node.op);
  }
  graph.add_string(2, "model");
  for (const OnnxSignature& signature : inputs_) {
    if (needed.contains(signature.name)) add_signature({graph, 11}, signature);
  }
  for (const OnnxSignature& signature : outputs_) add_signature({graph, 12}, signature);

  const std::string start = model_start(metadata, has_classical_ops);
  int64_t graph_bytes = std::ssize(structure);
  for (const auto& [name, values] : constants_) {
    if (needed.contains(name))
      graph_bytes += std::ssize(initializer_start(name, values)) + stored_bytes(values);
  }
  if (graph_bytes + std::ssize(start) + 16 >= int64_t{1} << 31)
    fail<ValueError>("this model takes {:.0f} MiB in f32, and an ONNX file holds under 2048.",
                     mebibytes(graph_bytes));

  const AtomicFile file(path);
  file.write(start + field_start(7, graph_bytes) + structure);
  for (const auto& [name, values] : constants_) {
    if (!needed.contains(name)) continue;
    const Tensor dense = conformed(moved_to(widened(values), Device::cpu()), stored_type(values));
    file.write(initializer_start(name, values));
    if (dense.numel() > 0)
      file.write({static_cast<const char*>(array_of(dense).data),
                  static_cast<std::size_t>(stored_bytes(values))});
  }
  file.commit();
}

#else

void OnnxGraph::write(const std::string& /*path*/, const Metadata& /*metadata*/) const {
  fail<ValueError>("this build can't write ONNX. Install protozero, and build it again.");
}

#endif

}  // namespace stretto::detail
