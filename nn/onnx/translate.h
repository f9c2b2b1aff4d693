// From traces of one model at several sizes to ONNX nodes.
//
// A trace holds only numbers. Where one differs between the traces, it is a size, and the graph
// must find it at run time: it is matched with a dimension of an earlier tensor that differs in the
// same way, or with a whole multiple of one plus a constant.
#pragma once

#include <deque>
#include <exception>

#include "nn/onnx/graph.h"
#include "nn/onnx/trace.h"

namespace stretto::detail {

class Translation {
 public:
  using Op = OnnxValue (*)(Translation& t);
  using Sizes = std::vector<int64_t>;  // one for each trace

  OnnxGraph& graph;
  OnnxValue is_real_token;          // [batch, length], if the inputs are padded texts,
  std::array<Sizes, 2> text_sizes;  // and those two sizes

  Translation(OnnxGraph& target, const nn::Module& module, const std::deque<Trace>& traces);
  // Returns the model's output. Throws, naming the layer, if that needs a step which has no ONNX.
  OnnxValue run(const std::map<std::string, OnnxValue>& inputs);

  // The rest is for the ops, and concerns the step that is being translated.
  const TracedStep& step() const { return traces_[0].steps[current_]; }
  const TracedStep& source(std::size_t input) const {
    return traces_[0].steps[step().inputs[input]];
  }
  OnnxValue in(std::size_t input);  // empty if it is undefined
  OnnxValue in(std::size_t input, DType dtype);
  Scalar number(std::size_t index) const;  // it must be the same in all the traces
  int64_t integer(std::size_t index) const { return number(index).integer(); }
  Sizes number_sizes(std::size_t index) const;
  Sizes dimension(int64_t of_step, int64_t dim) const;
  Sizes output_dimension(int64_t dim) const { return dimension(current_, dim); }
  OnnxValue size(const Sizes& sizes);  // as a list of one
  OnnxValue scalar_size(const Sizes& sizes, DType dtype = DType::i64);
  OnnxValue output_shape(bool may_infer_one = false);
  OnnxValue node(const std::string& op, const std::vector<OnnxValue>& inputs,
                 const OnnxAttributes& attributes = {}) {
    return graph.node(op, inputs, attributes);
  }
  OnnxValue constant(Scalar value) { return graph.number(value, step().dtype); }
  OnnxValue activate(const OnnxValue& x, Activation activation);
  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  struct Result {
    OnnxValue value;
    std::exception_ptr failure;  // it matters only if the output needs this step
  };

  void require_same_steps();
  OnnxValue translate_constant();
  OnnxValue value_of(int64_t step) const;
  // It searches the model's inputs and the step's own, or else every earlier step.
  OnnxValue find_size(const Sizes& sizes, bool searches_all, bool is_exact);

  const std::deque<Trace>& traces_;
  std::map<std::uint64_t, std::string> layers_;  // by site
  std::vector<Result> results_;
  int64_t current_ = 0;
};

std::map<std::string, Translation::Op> tensor_ops();
std::map<std::string, Translation::Op> layer_ops();
OnnxValue translate_recurrent(Translation& t);

}  // namespace stretto::detail
