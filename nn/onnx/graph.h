// Builds an ONNX graph of opset 18, and writes it as a ModelProto.
#pragma once

#include <optional>
#include <variant>

#include "stretto/tensor/safetensors.h"

namespace stretto::detail {

// The name of a value in the graph. An empty one is an optional input that is left out.
using OnnxValue = std::string;
using OnnxAttributes =
    std::map<std::string, std::variant<int64_t, float, std::string, std::vector<int64_t>,
                                       std::vector<float>, std::vector<std::string>>>;

// An input's or an output's. A size is a number, or a name if it is free.
struct OnnxSignature {
  std::string name;
  std::optional<DType> dtype;  // none for strings
  std::vector<std::string> sizes;
};

// The graph has no 16-bit values.
inline DType onnx_dtype(DType dtype) { return size_of(dtype) == 2 ? DType::f32 : dtype; }

// Whatever the outputs don't need is left out of the file.
class OnnxGraph {
 public:
  OnnxValue input(const OnnxSignature& signature);
  OnnxValue constant(const Tensor& values, const std::string& name = "");
  OnnxValue integers(const std::vector<int64_t>& values);
  OnnxValue number(Scalar value, DType dtype = DType::f32);
  // Of a node with several outputs, it returns the last.
  OnnxValue node(const std::string& op, const std::vector<OnnxValue>& inputs,
                 const OnnxAttributes& attributes = {}, int outputs = 1);
  std::vector<OnnxValue> last_outputs() const {
    return nodes_.back().outputs;
  }  // the latest node's
  OnnxValue cast(const OnnxValue& value, DType dtype);
  void output(const OnnxValue& value, const OnnxSignature& signature);

  void write(const std::string& path, const Metadata& metadata) const;

 private:
  struct Node {
    std::string op;
    std::vector<OnnxValue> inputs;
    std::vector<OnnxValue> outputs;
    OnnxAttributes attributes;
  };

  OnnxValue new_name(const std::string& stem);

  std::vector<OnnxSignature> inputs_, outputs_;
  std::map<OnnxValue, Tensor> constants_;
  std::map<std::vector<int64_t>, OnnxValue> integer_lists_;
  std::vector<Node> nodes_;
  int64_t names_ = 0;
};

}  // namespace stretto::detail
