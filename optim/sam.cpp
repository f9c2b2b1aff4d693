#include "kernels/indexing.h"
#include "optim/checks.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/optimizers.h"
#include "tensor/raw.h"

namespace stretto::optim {
namespace {

// The values of one parameter that its gradient covers: all of them, or some rows.
class Covered {
 public:
  explicit Covered(const Parameter& parameter)
      : weights_(parameter.detach()),
        rows_(stretto::detail::moved_to(parameter.sparse_grad().indices, parameter.device())),
        original_(rows_.defined() ? weights_[rows_].contiguous() : weights_.clone()) {
    if (rows_.defined() && !weights_.is_contiguous())
      fail<ShapeError>("SAM: the rows of '{}' must be contiguous.", parameter.path());
  }

  void move_by(const Tensor& offset) const { write(original_ + offset); }
  // From a copy, since subtracting the offset again would not give the same bits.
  void restore() const { write(original_); }

 private:
  void write(const Tensor& values) const {
    if (!rows_.defined()) {
      weights_.copy_(values);
      return;
    }
    const kernels::Axis table{1, weights_.size(0),
                              weights_.shape().slice(1, weights_.dim()).numel()};
    kernels::scatter(KernelCall("sam", weights_.device()), array_of(values), table,
                     {array_of(rows_).as<int64_t>(), rows_.numel(), false, "sam"},
                     array_of(weights_));
    stretto::detail::note_write(weights_);
  }

  Tensor weights_;
  Tensor rows_;
  Tensor original_;
};

void recompute_uphill(const Optimizer& base, const SamOptions& options,
                      const Optimizer::Recompute& recompute) {
  const Tensor scale = options.rho / (gradient_norm(base) + options.eps);
  std::vector<Covered> moved;
  const auto restore = [&] {
    for (const Covered& part : moved) part.restore();
  };
  try {
    for (const ParameterState* state : base.active_states())
      moved.emplace_back(state->parameter)
          .move_by(state->parameter.grad_values() * scale.to(state->parameter.dtype()));
    base.zero_grad();
    recompute();
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

Optimizer::Wrapper sam_step(const SamOptions& options) {
  check_fields("sam", options);
  return [options](const Optimizer& base, const Optimizer::Recompute& recompute) {
    if (!recompute)
      fail<ValueError>(
          "SAM needs a second gradient. Call step() with a function that computes the loss and "
          "calls backward().");
    if ((base.step_count() + 1) % options.interval == 0) recompute_uphill(base, options, recompute);
    base.step(recompute);
  };
}

}  // namespace

void fields(SamOptions& o, Fields& list) {
  list.add("rho", o.rho, "how far uphill the second gradient is taken").at_least(0);
  list.add("eps", o.eps, "added to the gradient's norm").at_least(0);
  list.add("interval", o.interval, "only every so many steps").at_least(1);
}

SAM::SAM(const Optimizer& base, const SamOptions& options) : Optimizer(base, sam_step(options)) {}

}  // namespace stretto::optim
