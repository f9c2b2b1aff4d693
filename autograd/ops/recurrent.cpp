#include "stretto/autograd/recurrent.h"

#include "autograd/ops/gemm.h"
#include "kernels/recurrent.h"

namespace stretto {
namespace {

using kernels::Cell;

// The steps of one layer, after its inputs have been multiplied. The tensors have one type.
struct RecurrentSteps {
  Cell cell;
  bool reverse;
  Tensor projected;  // [time, batch, gates * hidden]
  Tensor weight;
  Tensor bias;
  RecurrentState first;
  Tensor lengths;
  bool starts_at_zero;
};

// Both forms return the state at each time, which padding leaves as it is, and an LSTM's last
// cells.
RecurrentState composed_steps(const RecurrentSteps& s) {
  const int64_t steps = s.projected.size(0);
  const Override exact(scope().precision, Precision::fp32);
  std::vector<Tensor> outputs(steps);
  RecurrentState now = s.first;
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t time = s.reverse ? steps - 1 - step : step;
    const int64_t hidden = now.h.size(1);
    const std::vector<Tensor> x = split(s.projected[time], hidden, 1);
    const std::vector<Tensor> h = split(linear(now.h, s.weight, s.bias), hidden, 1);
    RecurrentState next;
    if (s.cell == Cell::lstm) {
      next.c = sigmoid(x[1] + h[1]) * now.c + sigmoid(x[0] + h[0]) * tanh(x[2] + h[2]);
      next.h = sigmoid(x[3] + h[3]) * tanh(next.c);
    } else if (s.cell == Cell::gru) {
      next.h = lerp(tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]), now.h, sigmoid(x[1] + h[1]));
    } else {
      next.h = s.cell == Cell::tanh ? tanh(x[0] + h[0]) : relu(x[0] + h[0]);
    }
    const auto unless_padding = [&](const Tensor& value, const Tensor& before) {
      return s.lengths.defined() && value.defined()
                 ? where(s.lengths.unsqueeze(1) > time, value, before)
                 : value;
    };
    now = {unless_padding(next.h, now.h), unless_padding(next.c, now.c)};
    outputs[time] = now.h;
  }
  return {stack(outputs), now.c};
}

float* floats_in(const Tensor& x) { return array_of(x).as<float>(); }

// `saved` is the weight, the first h and c, the lengths, the states, the gates and the cells.
kernels::Recurrence recurrence_of(Cell cell, bool reverse, int64_t steps, Saved saved) {
  return {cell,
          steps,
          saved[1].size(0),
          saved[1].size(1),
          reverse,
          array_of(saved[3]).as<int64_t>(),
          floats_in(saved[0]),
          floats_in(saved[1]),
          floats_in(saved[2]),
          floats_in(saved[4]),
          floats_in(saved[5]),
          floats_in(saved[6])};
}

// Each step's gates times the state before it. All but the first of those states are outputs.
Tensor recurrent_weight_gradient(const kernels::Recurrence& r, const Tensor& d_gates, Saved saved,
                                 const Needs& needs, bool starts_at_zero) {
  const detail::GradientTarget dweight(needs, 1, saved[0].shape(), d_gates,
                                       MemoryFormat::contiguous);
  const auto rows = [&](const Tensor& x, bool skips_first_time) {
    return x.narrow(0, skips_first_time ? 1 : 0, r.steps - 1).flatten(0, 1);
  };
  detail::gemm_into(dweight.tensor, rows(d_gates, !r.reverse).transpose(0, 1),
                    rows(saved[4], r.reverse), {.accumulate = dweight.accumulate});
  if (!starts_at_zero)
    detail::gemm_into(dweight.tensor, d_gates[r.time_of(0)].transpose(0, 1), saved[1],
                      {.accumulate = true});
  return dweight.tensor;
}

// It writes over `projected`, which nothing else has seen. The tape takes one output, so an LSTM's
// last cells follow its states, as one more time.
RecurrentState fused_steps(const RecurrentSteps& s) {
  const detail::InProduct product(s.projected.device());
  const auto dense = [](const Tensor& x) {
    return x.defined() ? detail::conformed(x, x.dtype()) : x;
  };
  const int64_t steps = s.projected.size(0);
  const Shape states{steps, s.first.h.size(0), s.first.h.size(1)};
  const bool is_lstm = s.cell == Cell::lstm;
  const bool has_cells = is_lstm || s.cell == Cell::gru;
  const std::vector<Tensor> inputs{s.projected, s.weight, s.bias, s.first.h, s.first.c};
  const Tensor y = empty(detail::with_size(states, 0, steps + int{is_lstm}), s.projected.device());
  const std::vector<Tensor> kept =
      save(dense(s.weight), dense(s.first.h), dense(s.first.c), s.lengths, y, s.projected.detach(),
           has_cells ? empty(states, y.device()) : Tensor());
  const kernels::Recurrence forward = recurrence_of(s.cell, s.reverse, steps, kept);
  kernels::recurrent_forward(KernelCall("recurrent", y.device()), forward,
                             floats_in(dense(s.bias)));
  if (is_lstm) y[steps].copy_(kept[6][forward.time_of(steps - 1)]);

  const auto backward = [=, cell = s.cell, reverse = s.reverse, starts_at_zero = s.starts_at_zero,
                         shape = s.projected.shape()](const Tensor& gradient, Saved saved,
                                                      Needs needs) {
    const kernels::Recurrence r = recurrence_of(cell, reverse, steps, saved);
    const Tensor dy = dense(gradient);
    const bool owns_gates = saved[5].is_sole_owner();  // unless the graph is retained
    const Tensor d_projected = owns_gates ? saved[5] : empty(shape, dy.device());
    const Tensor d_recurrent = cell == Cell::gru ? empty(shape, dy.device()) : d_projected;
    const RecurrentState d_first{zeros(saved[1].shape(), dy.device()),
                                 is_lstm ? dy[steps].clone() : Tensor()};
    kernels::recurrent_backward(KernelCall("recurrent", dy.device()), r,
                                {floats_in(dy), floats_in(d_projected), floats_in(d_recurrent),
                                 floats_in(d_first.h), floats_in(d_first.c)});
    return Grads{d_projected,
                 needs[1] ? recurrent_weight_gradient(r, d_recurrent, saved, needs, starts_at_zero)
                          : Tensor(),
                 needs[2] ? sum(d_recurrent, {0, 1}) : Tensor(), d_first.h, d_first.c};
  };
  const Tensor all = record("recurrent", y, inputs, kept, backward);
  return is_lstm ? RecurrentState{all.slice(0, 0, steps), all[steps]} : RecurrentState{all};
}

void check_recurrent(Cell cell, const Tensor& x, const RecurrentArguments& a) {
  constexpr const char* kOp = "recurrent";
  detail::require_floating(kOp, x);
  if (x.dim() != 3 || x.size(0) == 0 || a.weight_hh.dim() != 2 || a.weight_hh.numel() == 0)
    fail<ShapeError>(
        "{}: the input must be [time, batch, features] with at least one time, and weight_hh a "
        "matrix; got {} and {}.",
        kOp, x.shape(), a.weight_hh.shape());
  const int64_t hidden = a.weight_hh.size(1);
  const int64_t gates = kernels::gate_count(cell) * hidden;
  detail::require_shape(kOp, "weight_ih", a.weight_ih, {gates, x.size(2)}, x);
  detail::require_shape(kOp, "weight_hh", a.weight_hh, {gates, hidden}, x);
  for (const Tensor& bias : {a.bias_ih, a.bias_hh})
    detail::require_shape(kOp, "bias", bias, {gates}, x);
  for (const Tensor& state : {a.state.h, a.state.c})
    detail::require_shape(kOp, "state", state, {x.size(1), hidden}, x);
  detail::require_shape(kOp, "lengths", a.lengths, {x.size(1)}, x);
  if (cell != Cell::lstm && a.state.c.defined())
    fail<ValueError>("{}: only an LSTM's state has a c.", kOp);
}

RecurrentResult run_recurrent(Cell cell, const Tensor& x, const RecurrentArguments& a) {
  const DType wide = kernels::compute_type(x.dtype());
  const auto widened = [&](const Tensor& v) { return v.defined() ? v.to(wide) : v; };
  const auto or_zeros = [&](const Tensor& v) {
    return v.defined() ? v.to(wide) : zeros({x.size(1), a.weight_hh.size(1)}, {wide, x.device()});
  };
  const Tensor lengths =
      a.lengths.defined() ? detail::as_indices("recurrent", a.lengths, x.device()) : Tensor();
  // The input's too, since a NaN there would reach the weights' gradient.
  const auto without_padding = [&](const Tensor& v) {
    return lengths.defined()
               ? where(arange(x.size(0), x.device()).view({-1, 1, 1}) < lengths.unsqueeze(1), v, 0)
               : v;
  };
  // A GRU's reset gate scales its second bias. Any other cell's simply joins the first.
  Tensor bias = widened(a.bias_ih);
  if (cell != Cell::gru && a.bias_hh.defined())
    bias = bias.defined() ? bias + a.bias_hh : widened(a.bias_hh);
  const RecurrentSteps steps{
      cell,
      a.reverse,
      linear(without_padding(x.to(wide)), a.weight_ih.to(wide), bias).to(wide),
      a.weight_hh.to(wide),
      cell == Cell::gru ? widened(a.bias_hh) : Tensor(),
      {or_zeros(a.state.h), cell == Cell::lstm ? or_zeros(a.state.c) : Tensor()},
      lengths,
      !a.state.h.defined()};
  if (steps.lengths.defined() && !detail::is_gpu(x.device()) &&
      any((steps.lengths < 0) | (steps.lengths > x.size(0))).item<bool>())
    fail<ValueError>("recurrent: each length must be from 0 to the input's {} times.", x.size(0));
  const bool has_kernel =
      x.size(1) > 0 &&
      (detail::is_gpu(x.device())
           ? wide == DType::f32
           : kernels::Context(KernelCall("recurrent", x.device())).uses_simd(wide));
  const RecurrentState all = has_kernel ? fused_steps(steps) : composed_steps(steps);
  return {
      without_padding(all.h).to(x.dtype()),
      {all.h[a.reverse ? 0 : -1].to(x.dtype()), all.c.defined() ? all.c.to(x.dtype()) : Tensor()}};
}

}  // namespace

RecurrentResult recurrent(RecurrentCell cell, const Tensor& x,
                          const RecurrentArguments& arguments) {
  const auto kind = static_cast<Cell>(cell);
  const RecurrentArguments& a = arguments;
  check_recurrent(kind, x, a);
  if (!detail::is_tracing()) return run_recurrent(kind, x, a);
  // A step of a trace has one result, so the last state follows the outputs.
  const bool is_lstm = kind == Cell::lstm;
  const auto run = [&] {
    const auto [output, last] = run_recurrent(kind, x, a);
    return cat({output, is_lstm ? stack({last.h, last.c}) : last.h.unsqueeze(0)});
  };
  const Tensor all = detail::traced(
      run, "recurrent",
      {x, a.weight_ih, a.weight_hh, a.bias_ih, a.bias_hh, a.lengths, a.state.h, a.state.c},
      {static_cast<int>(cell), a.reverse});
  return {all.slice(0, 0, x.size(0)), {all[x.size(0)], is_lstm ? all[-1] : Tensor()}};
}

}  // namespace stretto
