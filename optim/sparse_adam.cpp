#include "optim/checks.h"
#include "optim/fused.h"
#include "stretto/optim/optimizers.h"

namespace stretto::optim {
namespace {

kernels::RowAdamStep describe(kernels::RowAdamStep step, const char* name, const Update& update,
                              const Tensor& indices) {
  ParameterState& state = update.state;
  const Parameter& table = state.parameter;
  if (update.weight_decay != 0)
    fail<ValueError>(
        "{} has no weight decay, which would touch every row of '{}'. Add a penalty on the rows "
        "used to the loss.",
        name, table.path());
  if (!table.is_contiguous())
    fail<ShapeError>(
        "{}: the rows of '{}' must be contiguous. Use set_data with a contiguous() copy.", name,
        table.path());
  const RowGradient gradient = table.sparse_grad();
  step.rows = gradient.indices.numel();
  step.width = table.shape().slice(1, table.dim()).numel();
  step.indices = array_of(indices).as<int64_t>();
  step.gradients = array_of(gradient.rows);
  step.weights = array_of(table);
  step.first_moment =
      array_of(step.first_per_row ? state.row_buffer("row_exp_avg") : state.buffer("exp_avg"));
  step.second_moment = array_of(step.second_per_row ? state.row_buffer("row_exp_avg_sq")
                                                    : state.buffer("exp_avg_sq"));
  step.step_size = update.lr * std::sqrt(1 - std::pow(step.beta2, state.step)) /
                   (1 - std::pow(step.beta1, state.step));
  return step;
}

Rule row_rule(const char* name, std::array<double, 2> betas, double eps, Moment first,
              Moment second) {
  check_fields(name, SparseAdamOptions{.betas = betas, .eps = eps});
  const kernels::RowAdamStep settings{.first_per_row = first == Moment::row,
                                      .second_per_row = second == Moment::row,
                                      .beta1 = betas[0],
                                      .beta2 = betas[1],
                                      .eps = eps};
  const auto prepare = [=](const std::vector<Update>& updates) -> detail::StagedUpdate::Commit {
    std::vector<kernels::RowAdamStep> steps;
    steps.reserve(updates.size());
    std::vector<Tensor> indices;
    for (const Update& update : updates) {
      const Parameter& table = update.state.parameter;
      indices.push_back(table.sparse_grad().indices.to(table.device()));
      steps.push_back(describe(settings, name, update, indices.back()));
    }
    return [name, &updates, steps = std::move(steps), indices = std::move(indices)] {
      for (std::size_t i = 0; i < steps.size(); ++i) {
        kernels::row_adam_step(KernelCall(name, indices[i].device()), steps[i]);
        stretto::detail::note_write(updates[i].state.parameter);
      }
    };
  };
  return {name, detail::StagedUpdate{prepare}, true};
}

}  // namespace

void fields(SparseAdamOptions& o, Fields& list) { detail::add_adam_fields(o, list); }

void fields(RowwiseSparseAdamOptions& o, Fields& list) {
  detail::add_adam_fields(o, list);
  list.add("first_moment", o.first_moment,
           "row, where all of a row moves by one amount, or element",
           {{"row", Moment::row}, {"element", Moment::element}});
}

SparseAdam::SparseAdam(const std::vector<Parameter>& parameters, const SparseAdamOptions& options)
    : Optimizer(
          parameters, options.lr, 0,
          row_rule("sparse_adam", options.betas, options.eps, Moment::element, Moment::element)) {}

RowwiseSparseAdam::RowwiseSparseAdam(const std::vector<Parameter>& parameters,
                                     const RowwiseSparseAdamOptions& options)
    : Optimizer(parameters, options.lr, 0,
                row_rule(options.first_moment == Moment::row
                             ? "rowwise_sparse_adam"
                             : "rowwise_sparse_adam (first_moment: element)",
                         options.betas, options.eps, options.first_moment, Moment::row)) {}

}  // namespace stretto::optim
