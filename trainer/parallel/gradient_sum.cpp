#include "trainer/parallel/gradient_sum.h"

#include <algorithm>

#include "autograd/node.h"
#include "base/format.h"
#include "stretto/autograd/ops.h"

namespace stretto::detail {
namespace {

constexpr int64_t kAlignment = 64;  // values, so that a GPU can read each gradient in vectors

// In about the order in which the backward pass finishes them: the model's, reversed.
std::vector<Parameter> trained_parameters(const State& state, bool sparse) {
  std::map<const void*, int64_t> places;
  for (const Parameter& parameter : state.model.module.parameters())
    places.emplace(&parameter.impl(), std::ssize(places));
  std::vector<Parameter> trained;
  for (const optim::ParameterGroup& group : state.optimizer.groups()) {
    for (const optim::ParameterState& part : group.states) {
      if (part.parameter.requires_grad() && group.rule->sparse == sparse)
        trained.push_back(part.parameter);
    }
  }
  std::stable_sort(trained.begin(), trained.end(), [&](const Parameter& a, const Parameter& b) {
    return places[&a.impl()] > places[&b.impl()];
  });
  return trained;
}

}  // namespace

void set_row_gradient(const Parameter& parameter, const std::vector<RowGradient>& parts) {
  std::vector<Tensor> indices;
  std::vector<Tensor> rows;
  for (const RowGradient& part : parts) {
    indices.push_back(part.indices);
    rows.push_back(part.rows);
  }
  parameter.set_grad({});
  if (!parts.empty())
    parameter.impl().node->sparse_grad = merge_rows(cat(indices), cat(rows).to(parameter.device()));
}

void GradientSum::begin(const State& state) {
  peers_ = state.peers;
  sparse_ = trained_parameters(state, true);
  const std::vector<Parameter> dense = trained_parameters(state, false);
  if (!std::equal(dense.begin(), dense.end(), slots_.begin(), slots_.end(),
                  [](const Parameter& a, const Slot& b) { return a.is_same(b.parameter); }))
    lay_out(dense, state.parallel);
  for (Bucket& bucket : buckets_) bucket.unready = bucket.slots.size();
  started_.clear();
}

void GradientSum::lay_out(const std::vector<Parameter>& dense, const parallel::Options& options) {
  slots_.clear();
  buckets_.clear();
  slot_of_.clear();
  for (std::size_t next = 0; next < dense.size();) {
    const Parameter& first = dense[next];
    Bucket& bucket = buckets_.emplace_back();
    int64_t size = 0;
    for (; next < dense.size() && dense[next].dtype() == first.dtype() &&
           size * size_of(first.dtype()) < options.bucket_bytes;
         ++next) {
      const void* key = &dense[next].impl();
      bucket.slots.push_back(slot_of_[key] = next);
      slots_.push_back({dense[next], buckets_.size() - 1, size});
      size += kernels::round_up(dense[next].numel(), kAlignment);
      if (!hooked_.emplace(key, dense[next]).second) continue;
      dense[next].on_grad_ready([key, self = weak_from_this()](const Tensor& /*gradient*/) {
        if (const auto sum = self.lock()) sum->note_ready(key);
      });
    }
    bucket.values =
        zeros({size}, {options.bf16_gradients ? DType::bf16 : first.dtype(), first.device()});
  }
}

// It has the strides of the parameter, so it can be the gradient without a copy.
Tensor GradientSum::view_of(const Slot& slot) const {
  const Shape order = memory_order(layout_of(slot.parameter));
  return buckets_[slot.bucket]
      .values.narrow(0, slot.offset, slot.parameter.numel())
      .view(permuted_view(slot.parameter, order).shape())
      .permute(inverse_order(order));
}

void GradientSum::note_ready(const void* parameter) {
  const auto found = slot_of_.find(parameter);
  if (!is_last_pass_ || found == slot_of_.end()) return;
  --buckets_[slots_[found->second].bucket].unready;
  while (started_.size() < buckets_.size() && buckets_[started_.size()].unready == 0) start_next();
  for (const Pending& has_ended : started_) {
    if (!has_ended()) break;  // MPI moves data only when it is asked
  }
}

void GradientSum::start_next() {
  const Bucket& bucket = buckets_[started_.size()];
  for (const std::size_t index : bucket.slots) {
    const Slot& slot = slots_[index];
    if (slot.parameter.sparse_grad().defined())
      fail<ValueError>("parameter '{}' has a sparse gradient. Give it to a sparse optimizer.",
                       slot.parameter.path());
    const Tensor gradient = slot.parameter.grad();
    if (gradient.defined()) view_of(slot).copy_(gradient);
    else view_of(slot).zero_();
    // This frees the rank's own at once.
    if (gradient.defined() && bucket.values.dtype() == gradient.dtype())
      slot.parameter.set_grad(view_of(slot));
  }
  started_.push_back(peers_.ranks()->start_bucket_sum(bucket.values));
}

void GradientSum::finish() {
  while (started_.size() < buckets_.size()) start_next();
  std::vector<double> holders;
  for (const Slot& slot : slots_) holders.push_back(slot.parameter.grad().defined() ? 1 : 0);
  holders = summed(peers_, holders);
  sum_rows();
  peers_.ranks()->wait_for_all(std::exchange(started_, {}));
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (holders[i] > 0) slots_[i].parameter.set_grad(view_of(slots_[i]));
  }
}

void GradientSum::sum_rows() {
  if (sparse_.empty()) return;
  NamedTensors own;
  for (std::size_t i = 0; i < sparse_.size(); ++i) {
    if (const RowGradient gradient = sparse_[i].sparse_grad(); gradient.defined())
      own.insert({{formatted("indices {}", i), gradient.indices},
                  {formatted("rows {}", i), gradient.rows}});
    else if (sparse_[i].grad().defined())
      fail<ValueError>("parameter '{}' has a dense gradient. Give it to a dense optimizer.",
                       sparse_[i].path());
  }
  const std::vector<NamedTensors> all = peers_.all_gather(own);
  for (std::size_t i = 0; i < sparse_.size(); ++i) {
    std::vector<RowGradient> parts;
    for (const NamedTensors& part : all) {
      if (part.contains(formatted("rows {}", i)))
        parts.push_back({part.at(formatted("indices {}", i)), part.at(formatted("rows {}", i))});
    }
    set_row_gradient(sparse_[i], parts);
  }
}

}  // namespace stretto::detail
