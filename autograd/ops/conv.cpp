#include "kernels/conv.h"

#include "autograd/ops/images.h"

namespace stretto {
namespace {

using detail::channels_last;
using detail::kChannelsLast;
using detail::memory;

void check_operands(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    int64_t groups, int64_t sides) {
  detail::require_batch(op, x, sides);
  detail::require_same_type(op, x, "weight", weight);
  detail::require_same_type(op, x, "bias", bias);
  if (weight.dim() != x.dim() || weight.numel() == 0)
    fail<ShapeError>("{}: the weight must be [out, in / groups, {}], none of them 0; got {}.", op,
                     sides == 2 ? "height, width" : "taps", weight.shape());
  if (groups < 1 || weight.size(0) % groups != 0)
    fail<ValueError>("{}: groups must divide the {} output channels; got {}.", op, weight.size(0),
                     groups);
  if (x.size(1) != weight.size(1) * groups) {
    fail<ShapeError>(
        "{}: the input {} has {} channels, but the weight {} in {} group(s) takes {}. Set "
        "in_channels to {}.",
        op, x.shape(), x.size(1), weight.shape(), groups, weight.size(1) * groups, x.size(1));
  }
  detail::require_shape(op, "bias", bias, {weight.size(0)}, x);
}

Tensor convolve(const char* op, const Tensor& input, const Tensor& weight, const Tensor& bias,
                const ConvOptions<Size2d>& o) {
  const kernels::ConvShape s{
      input.size(0),
      input.size(1),
      weight.size(0),
      o.groups,
      detail::checked_window(op, {input.size(2), weight.size(2), o.stride.height, o.padding.height,
                                  o.dilation.height}),
      detail::checked_window(
          op, {input.size(3), weight.size(3), o.stride.width, o.padding.width, o.dilation.width})};
  const Tensor x = channels_last(input);
  const Tensor w = channels_last(weight);
  const Tensor b = detail::conformed(bias, x.dtype());
  const Tensor y =
      empty({s.batch, s.out_channels, s.rows.out(), s.columns.out()}, options_of(x), kChannelsLast);
  kernels::conv_forward(detail::context(op, x.device()), s,
                        {memory(x), memory(w), memory(b), memory(y)});

  return record(
      op, y, {input, weight, bias}, save(detail::needed_by(weight, x), detail::needed_by(input, w)),
      [op, s, x_shape = x.shape(), w_shape = w.shape()](const Tensor& gradient, Saved saved,
                                                        Needs needs) {
        const Tensor dy = channels_last(gradient);
        const Tensor dx = needs[0] ? empty(x_shape, options_of(dy), kChannelsLast) : Tensor();
        const detail::GradientTarget dweight(needs, 1, w_shape, dy, kChannelsLast);
        if (needs[0] || needs[1]) {
          kernels::conv_backward(detail::context(op, dy.device()), s,
                                 {memory(saved[0]), memory(saved[1]), memory(dy), memory(dx),
                                  memory(dweight.tensor), dweight.accumulate});
        }
        return Grads{dx, dweight.tensor, needs[2] ? sum(dy, {0, 2, 3}) : Tensor()};
      });
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions<Size2d>& options) {
  const auto op = [&](const auto&... cast) {
    check_operands("conv2d", cast..., options.groups, 2);
    return convolve("conv2d", cast..., options);
  };
  return detail::with_autocast(op, x, weight, bias);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions<int64_t>& options) {
  const ConvOptions<Size2d> one_row{
      {1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
  const auto op = [&](const Tensor& input, const Tensor& filters, const Tensor& offsets) {
    check_operands("conv1d", input, filters, offsets, options.groups, 1);
    return convolve("conv1d", input.unsqueeze(2), filters.unsqueeze(2), offsets, one_row)
        .squeeze(2);
  };
  return detail::with_autocast(op, x, weight, bias);
}

}  // namespace stretto
