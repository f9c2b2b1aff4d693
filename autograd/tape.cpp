// Building the tape. `record` gives an op's output a node, which holds the op's inputs, what it
// saved and its gradient function. backward.cpp runs those nodes in reverse.
#include "autograd/node.h"
#include "base/format.h"
#include "stretto/autograd/parameter.h"
#include "tensor/tracing.h"

namespace stretto {
namespace detail {
namespace {

std::uint64_t version_of(const Tensor& tensor) { return tensor.impl().storage->version; }

bool can_rebuild(const Tensor& tensor) {
  const std::shared_ptr<TapeNode>& maker = tensor.impl().node;
  return maker && maker->rebuild && maker->output_version == version_of(tensor);
}

// Optimizers treat a parameter as one flat range, so its memory must have no gaps.
Tensor dense(const Tensor& values) {
  return conformed(values, memory_order(layout_of(values)), values.dtype());
}

TapeNode& leaf_node(const char* op, const Tensor& tensor) {
  std::shared_ptr<TapeNode>& node = tensor.impl().node;
  if (!node) {
    node = std::make_shared<TapeNode>(tensor);
    node->is_leaf = true;
    node->requires_grad = false;
  }
  if (!node->is_leaf)
    fail<AutogradError>(
        "{}: needs a leaf, but this tensor is the result of {}. Use detach() first, or grad() for "
        "its gradient.",
        op, node->name);
  return *node;
}

}  // namespace

SavedValue::SavedValue(const Tensor& tensor)
    : tensor_(tensor.detach()), version_(version_of(tensor)) {}

Tensor SavedValue::get(const char* op) const {
  if (make_) return make_();
  if (tensor_.defined() && version_of(tensor_) != version_) refuse_changed_value(op);
  return tensor_;
}

void refuse_changed_value(const char* op) {
  fail<AutogradError>(
      "{}: a tensor that its gradient needs was changed in place after the forward pass. Call "
      "backward() first, or change a clone().",
      op);
}

SavedValue save_value(const char* op, const Tensor& tensor, bool is_reused) {
  if (!tensor.defined()) return {};
  if (scope().save_hook != nullptr) return scope().save_hook->save(op, tensor);
  if (!can_rebuild(tensor)) return SavedValue(tensor);
  return SavedValue([maker = tensor.impl().node, is_reused] {
    if (maker->rebuilt.defined()) return maker->rebuilt;
    const std::vector<Tensor> saved = maker->saved_tensors();
    const Override as_forward(scope().product_precision, maker->product_precision);
    Tensor value = maker->rebuild(saved);
    if (is_reused) maker->rebuilt = value;
    return value;
  });
}

int passes_to_rebuild(const Tensor& tensor) {
  return can_rebuild(tensor) ? tensor.impl().node->rebuild_passes : 0;
}

// A long chain would overflow the stack if each node's destructor called the next one's.
TapeNode::~TapeNode() {
  saved.clear();
  rebuild = nullptr;
  while (!inputs.empty()) {
    const std::shared_ptr<TapeNode> input = std::move(inputs.back());
    inputs.pop_back();
    if (input.use_count() != 1) continue;
    for (std::shared_ptr<TapeNode>& next : input->inputs) inputs.push_back(std::move(next));
  }
}

void TapeNode::describe(const Tensor& tensor) {
  shape = tensor.shape();
  order = memory_order(layout_of(tensor));
  dtype = tensor.dtype();
  device = tensor.device();
}

std::vector<Tensor> TapeNode::saved_tensors() const {
  if (released)
    fail<AutogradError>(
        "{}: an earlier backward pass freed what it saved. Pass retain_graph to that pass, or run "
        "the forward pass again.",
        name);
  std::vector<Tensor> tensors;
  tensors.reserve(saved.size());
  for (const SavedValue& value : saved) tensors.push_back(value.get(name));
  return tensors;
}

void TapeNode::drop_saved() {
  released = !saved.empty();  // an op that saved nothing can run again
  saved.clear();
}

}  // namespace detail

bool is_tracked(const Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad() && scope().grad_enabled;
}

Tensor record(const char* name, const Tensor& output, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& saved, Backward backward, Rebuild rebuild) {
  detail::note_origin(name, output);
  bool any_tracked = false;
  for (const Tensor& input : inputs) any_tracked |= is_tracked(input);
  if (!any_tracked || !is_floating(output.dtype()))
    return output.impl().node ? output.detach() : output;

  auto node = std::make_shared<detail::TapeNode>(output);
  node->name = name;
  node->inputs.reserve(inputs.size());
  node->saved.reserve(saved.size());
  for (const Tensor& input : inputs)
    node->inputs.push_back(is_tracked(input) ? input.impl().node : nullptr);
  for (const Tensor& input : inputs) {
    if (scope().save_hook != nullptr && input.defined()) scope().save_hook->note_input(input);
  }
  for (const Tensor& tensor : saved) node->saved.push_back(detail::save_value(name, tensor));
  node->backward = std::move(backward);
  // A GPU's steps are bound by memory traffic, which rebuilding adds to.
  if (!detail::is_gpu(output.device())) node->rebuild = std::move(rebuild);
  node->output_version = detail::version_of(output);
  Tensor result = output.detach();
  result.impl().node = std::move(node);
  return result;
}

bool Tensor::requires_grad() const { return impl().node && impl().node->requires_grad; }

bool Tensor::is_leaf() const { return !impl().node || impl().node->is_leaf; }

Tensor Tensor::requires_grad_(bool enabled) const {
  if (enabled == requires_grad()) return *this;
  if (!is_floating(dtype()))
    fail<DTypeError>(
        "requires_grad_: only floating tensors have gradients; this one is {}. Convert it with "
        "to() first.",
        dtype());
  detail::leaf_node("requires_grad_", *this).requires_grad = enabled;
  return *this;
}

Tensor Tensor::grad() const {
  if (sparse_grad().defined())
    fail<AutogradError>(
        "Tensor::grad: this gradient is sparse. Use sparse_grad() or grad_values().");
  return grad_values();
}

RowGradient Tensor::sparse_grad() const {
  return impl().node ? impl().node->sparse_grad : RowGradient();
}

Tensor Tensor::grad_values() const {
  if (!impl().node) return {};
  const detail::TapeNode& leaf = detail::leaf_node("Tensor::grad", *this);
  return leaf.sparse_grad.defined() ? leaf.sparse_grad.rows : leaf.grad;
}

void Tensor::set_grad(const Tensor& gradient) const {
  detail::TapeNode& leaf = detail::leaf_node("set_grad", *this);
  if (gradient.defined() && gradient.shape() != shape())
    fail<ShapeError>("set_grad: the gradient's shape {} must equal the tensor's, {}.",
                     gradient.shape(), shape());
  leaf.sparse_grad = {};
  leaf.grad = gradient.defined()
                  ? detail::conformed(detail::moved_to(gradient.detach(), leaf.device), leaf.order,
                                      leaf.dtype)
                  : Tensor();
}

void Tensor::on_grad_ready(std::function<void(const Tensor&)> hook) const {
  detail::leaf_node("on_grad_ready", *this).hooks.push_back(std::move(hook));
}

Tensor Tensor::detach() const { return detail::view_of(*this, impl().layout); }

void Tensor::set_data(const Tensor& values) const {
  detail::TapeNode& leaf = detail::leaf_node("set_data", *this);
  if (leaf.requires_grad && !is_floating(values.dtype()))
    fail<DTypeError>("set_data: a tensor that requires a gradient must stay floating; got {}.",
                     values.dtype());
  const Tensor source = detail::dense(values);
  if (impl().storage != source.impl().storage) detail::note_write(*this);  // for tapes that read it
  impl().storage = source.impl().storage;
  impl().layout = source.impl().layout;
  impl().dtype = values.dtype();
  leaf.describe(*this);
  leaf.grad = {};
  leaf.sparse_grad = {};
}

Parameter::Parameter(const Tensor& values)
    : Tensor(detail::dense(values).detach().requires_grad_()) {}

Parameter Parameter::at_path(std::string path) const {
  Parameter result = *this;
  result.path_ = std::move(path);
  return result;
}

}  // namespace stretto
