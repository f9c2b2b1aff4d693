// The backward pass: reverse-mode automatic differentiation over the tape that tape.cpp builds.
//
// BackwardPass sorts the nodes that the output depends on, and runs them in reverse. Each node maps
// its output's gradient to its inputs', and then frees what it saved. Gradients that reach the same
// tensor are summed, in place where that is safe. Read BackwardPass::run first.
#include <memory_resource>
#include <unordered_map>

#include "autograd/node.h"
#include "base/format.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

using detail::TapeNode;
using kernels::MapOp;

bool can_overwrite(const Tensor& tensor) {
  return tensor.is_sole_owner() && detail::is_dense(detail::layout_of(tensor));
}

// sum += term, reusing the memory of either where nothing else can see it.
void accumulate(Tensor& sum, Tensor term) {
  if (!sum.defined()) {
    sum = std::move(term);
    return;
  }
  if (!can_overwrite(sum)) std::swap(sum, term);
  if (can_overwrite(sum))
    detail::map_into("add gradients", sum, MapOp::add, sum.dtype(), {sum, term});
  else sum = detail::map("add gradients", MapOp::add, sum.dtype(), {sum, term});
}

class BackwardPass {
 public:
  // With `wanted` the pass collects those nodes' gradients; without, it adds to every leaf's.
  BackwardPass(const Tensor& output, const std::vector<Tensor>* wanted)
      : root_(output.impl().node), fills_leaves_(wanted == nullptr) {
    if (!output.requires_grad()) {
      fail<AutogradError>(
          "backward: this tensor depends on nothing that requires a gradient. Call "
          "requires_grad_() on the inputs, and compute it outside no_grad.");
    }
    for (std::size_t i = 0; wanted != nullptr && i < wanted->size(); ++i) {
      if (!(*wanted)[i].requires_grad())
        fail<AutogradError>(
            "grad: input {} doesn't require a gradient. Call requires_grad_() on it first.", i);
      states_[(*wanted)[i].impl().node.get()].wanted = true;
    }
    sort_nodes();
  }

  void run(const Tensor& gradient, bool retain_graph) {
    const auto guard = no_grad();
    const Override types_as_recorded(scope().precision, Precision::fp32);
    if (!gradient.defined() && root_->shape.numel() != 1) {
      fail<AutogradError>(
          "backward: the output has shape {}, not one element. Reduce it with sum() or mean(), or "
          "pass its gradient.",
          root_->shape);
    }
    if (gradient.defined() && gradient.shape() != root_->shape)
      fail<ShapeError>("backward: the gradient's shape {} must equal the output's, {}.",
                       gradient.shape(), root_->shape);
    ++states_[root_.get()].waiting_for;
    send(*root_,
         gradient.defined() ? gradient.detach() : ones(root_->shape, {root_->dtype, root_->device}),
         "backward");
    for (; !order_.empty(); order_.pop_back()) {
      run_node(*order_.back(), retain_graph);
      if (order_.back()->released) order_.back()->backward = nullptr;
    }
  }

  Tensor gradient_of(const Tensor& input) {
    const Tensor& gradient = states_[input.impl().node.get()].gradient;
    return gradient.defined() ? gradient : zeros_like(input);
  }

 private:
  struct State {
    bool visited = false;
    bool wanted = false;
    bool needed = false;  // wanted, or on the way to a node that is
    int64_t waiting_for = 0;
    Tensor gradient;
    std::vector<RowGradient> rows;
  };

  // Sorts the ops topologically, each after its inputs. It uses an explicit stack and not
  // recursion, so a tape may be of any length.
  void sort_nodes() {
    std::pmr::vector<std::pair<TapeNode*, std::size_t>> path({{root_.get(), 0}}, &memory_);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next < node->inputs.size()) {
        TapeNode* input = node->inputs[next++].get();
        if (input != nullptr && !std::exchange(states_[input].visited, true))
          path.emplace_back(input, 0);
        continue;
      }
      bool runs = false;
      for (const auto& input : node->inputs) {
        if (!input || !states_[input.get()].needed) continue;
        ++states_[input.get()].waiting_for;
        runs = true;
      }
      State& state = states_[node];
      state.needed =
          runs || state.wanted || (fills_leaves_ && node->is_leaf && node->requires_grad);
      if (runs) order_.push_back(node);
      path.pop_back();
    }
  }

  void run_node(TapeNode& node, bool retain_graph) {
    node.rebuilt = {};  // every op that used it has run
    std::pmr::vector<Needs::Input> needs(node.inputs.size(), &memory_);
    std::pmr::vector<std::vector<RowGradient>> rows(needs.size(), &memory_);
    for (std::size_t i = 0; i < needs.size(); ++i) {
      const TapeNode* input = node.inputs[i].get();
      needs[i].needed = input != nullptr && states_[input].needed;
      if (!needs[i].needed) continue;
      needs[i].dtype = input->dtype;
      if (fills_leaves_ && input->is_leaf) {
        needs[i].accumulator = input->grad;
        needs[i].rows = &rows[i];
      } else if (const Tensor& sum = states_[input].gradient; sum.defined() && can_overwrite(sum)) {
        needs[i].accumulator = sum;
      }
    }
    Grads grads;
    {
      const detail::OpSpan span(node.name, true);
      State& state = states_[&node];
      const Tensor dy = state.wanted ? state.gradient : std::exchange(state.gradient, {});
      const std::vector<Tensor> saved = node.saved_tensors();
      if (!retain_graph) node.drop_saved();  // so the op may write over what only it holds
      const Override as_forward(scope().product_precision, node.product_precision);
      grads = node.backward(dy, saved, Needs(needs));
    }
    if (grads.size() != needs.size())
      fail<AutogradError>("{}: its backward function returned {} gradients for {} inputs.",
                          node.name, grads.size(), needs.size());
    for (std::size_t i = 0; i < needs.size(); ++i) {
      if (!needs[i].needed) continue;
      for (const RowGradient& part : rows[i]) states_[node.inputs[i].get()].rows.push_back(part);
      if (!grads[i].defined() && rows[i].empty())
        fail<AutogradError>(
            "{}: input {} needs a gradient, but none is defined for it. Detach that input, or "
            "return zeros.",
            node.name, i);
      if (grads[i].defined() && grads[i].is_same(needs[i].accumulator)) {
        detail::note_write(grads[i]);
        grads[i] = {};
      }
      needs[i].accumulator = {};  // so that the sum has one owner again
      send(*node.inputs[i], std::move(grads[i]), node.name);
    }
  }

  // An undefined gradient is one that the op has already added to the sum.
  void send(TapeNode& to, Tensor gradient, const char* op) {
    State& state = states_[&to];
    if (gradient.defined()) {
      if (!detail::broadcasts_to(to.shape, gradient.shape())) {
        fail<AutogradError>("{}: it returned a gradient of shape {} for an input of shape {}.", op,
                            gradient.shape(), to.shape);
      }
      if (gradient.shape() != to.shape) gradient = detail::sum_to_shape(gradient, to.shape);
      gradient = gradient.to(to.dtype).to(to.device);
      if (to.is_leaf && fills_leaves_) add_to_leaf(to, std::move(gradient));
      else accumulate(state.gradient, std::move(gradient));
    }
    if (--state.waiting_for == 0 && to.is_leaf && fills_leaves_)
      finish_leaf(to, std::exchange(state.rows, {}));
  }

  // A leaf's gradient has the strides of the leaf, and shares its memory with no other tensor.
  static void add_to_leaf(TapeNode& leaf, Tensor gradient) {
    if (leaf.grad.defined()) {
      leaf.grad.add_(gradient);
      return;
    }
    gradient = detail::conformed(gradient, leaf.order, leaf.dtype);
    leaf.grad = gradient.is_sole_owner() ? std::move(gradient) : gradient.clone();
  }

  static void finish_leaf(TapeNode& leaf, std::vector<RowGradient> rows) {
    if (leaf.sparse_grad.defined()) rows.insert(rows.begin(), leaf.sparse_grad);
    if (!rows.empty()) add_rows(leaf, rows);
    for (const auto& hook : leaf.hooks)
      hook(leaf.grad.defined() ? leaf.grad : leaf.sparse_grad.rows);
  }

  // A table that also has a dense gradient, as a tied one does, ends with a dense sum.
  static void add_rows(TapeNode& leaf, const std::vector<RowGradient>& parts) {
    std::vector<Tensor> indices;
    std::vector<Tensor> rows;
    for (const RowGradient& part : parts) {
      indices.push_back(part.indices.to(DType::i64));
      rows.push_back(part.rows.to(leaf.dtype));
    }
    const RowGradient merged = detail::merge_rows(cat(indices), cat(rows));
    if (leaf.grad.defined()) leaf.grad.copy_(index_add(leaf.grad, 0, merged.indices, merged.rows));
    leaf.sparse_grad = leaf.grad.defined() ? RowGradient() : merged;
  }

  std::shared_ptr<TapeNode> root_;
  bool fills_leaves_;
  // A small model's step would otherwise spend a heap allocation on every node, several times.
  std::pmr::monotonic_buffer_resource memory_{std::size_t{1} << 14};
  std::pmr::unordered_map<const TapeNode*, State> states_{&memory_};
  std::pmr::vector<TapeNode*> order_{&memory_};
};

}  // namespace

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  BackwardPass(*this, nullptr).run(gradient, retain_graph);
}

Grads grad(const Tensor& output, const std::vector<Tensor>& inputs, const Tensor& gradient,
           bool retain_graph) {
  BackwardPass pass(output, &inputs);
  pass.run(gradient, retain_graph);
  Grads grads;
  for (const Tensor& input : inputs) grads.push_back(pass.gradient_of(input));
  return grads;
}

}  // namespace stretto
