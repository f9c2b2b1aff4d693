#include "kernels/conv.h"

#include "autograd/ops/images.h"

namespace stretto {
namespace {

using detail::channels_last;
using detail::kChannelsLast;

void check_operands(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    int64_t groups, int64_t sides) {
  detail::require_batch(op, x, sides);
  detail::require_same_type(op, x, "weight", weight);
  detail::require_same_type(op, x, "bias", bias);
  if (weight.dim() != x.dim() || weight.numel() == 0)
    fail<ShapeError>("{}: the weight must be [out, in / groups, {}], none of them 0; got {}.", op,
                     sides == 3   ? "depth, height, width"
                     : sides == 2 ? "height, width"
                                  : "taps",
                     weight.shape());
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
  STRETTO_TRACE(convolve(op, input, weight, bias, o), "conv", {input, weight, bias},
                {o.stride.height, o.stride.width, o.padding.height, o.padding.width,
                 o.dilation.height, o.dilation.width, o.groups});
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
  const Tensor b = detail::dense_bias(bias);
  const Tensor y = empty({s.batch, s.out_channels, s.rows.out(), s.columns.out()},
                         detail::product_options(x), kChannelsLast);
  kernels::conv_forward(KernelCall(op, x.device()), s,
                        {array_of(x), array_of(w), array_of(b), array_of(y)});

  return record(op, y, {input, weight, bias},
                save(detail::needed_by(weight, x), detail::needed_by(input, w)),
                [op, s, x_shape = x.shape(), w_shape = w.shape()](const Tensor& gradient,
                                                                  Saved saved, Needs needs) {
                  const Tensor dy = channels_last(gradient);
                  const detail::GradientTarget dx(needs, 0, x_shape, dy, kChannelsLast);
                  const detail::GradientTarget dweight(needs, 1, w_shape, dy, kChannelsLast);
                  if (needs[0] || needs[1]) {
                    kernels::conv_backward(
                        KernelCall(op, dy.device()), s,
                        {array_of(saved[0]), array_of(saved[1]), array_of(dy), array_of(dx.tensor),
                         array_of(dweight.tensor), dweight.accumulate, dx.accumulate});
                  }
                  return Grads{dx.tensor, dweight.tensor, needs[2] ? sum(dy, {0, 2, 3}) : Tensor()};
                });
}

// The window of the convolution that takes the output back to the input.
kernels::Window reversed_window(const char* op, kernels::Window w, int64_t output_padding) {
  const int64_t inputs = std::exchange(w.in, int64_t{1} << 61);
  detail::checked_window(op, w);
  if (output_padding < 0 || output_padding >= w.stride)
    fail<ValueError>("{}: output_padding must be from 0 to below the stride, {}; got {}.", op,
                     w.stride, output_padding);
  w.in = (inputs - 1) * w.stride - 2 * w.padding + w.span() + output_padding;
  if (inputs < 1 || w.in < 1)
    fail<ShapeError>("{}: a side of {} with padding {} leaves no output. Use less padding.", op,
                     inputs, w.padding);
  return w;
}

Tensor convolve_transposed(const char* op, const Tensor& input, const Tensor& weight,
                           const ConvTransposeOptions& o) {
  const kernels::ConvShape s{
      input.size(0),
      weight.size(1) * o.groups,
      weight.size(0),
      o.groups,
      reversed_window(
          op, {input.size(2), weight.size(2), o.stride.height, o.padding.height, o.dilation.height},
          o.output_padding.height),
      reversed_window(
          op, {input.size(3), weight.size(3), o.stride.width, o.padding.width, o.dilation.width},
          o.output_padding.width)};
  const Tensor x = channels_last(input);
  const Tensor w = channels_last(weight);
  const Tensor y = empty({s.batch, s.in_channels, s.rows.in, s.columns.in},
                         detail::product_options(x), kChannelsLast);
  kernels::conv_backward(KernelCall(op, x.device()), s,
                         {.weight = array_of(w), .dy = array_of(x), .dx = array_of(y)});

  return record(
      op, y, {input, weight}, save(detail::needed_by(weight, x), detail::needed_by(input, w)),
      [op, s, x_shape = x.shape(), w_shape = w.shape()](const Tensor& gradient, Saved saved,
                                                        Needs needs) {
        const Tensor dy = channels_last(gradient);
        const Tensor dx =
            needs[0] ? empty(x_shape, {needs.dtype(0), dy.device()}, kChannelsLast) : Tensor();
        const detail::GradientTarget dweight(needs, 1, w_shape, dy, kChannelsLast);
        const KernelCall context(op, dy.device());
        if (needs[0])
          kernels::conv_forward(context, s, {array_of(dy), array_of(saved[1]), {}, array_of(dx)});
        if (needs[1])
          kernels::conv_backward(context, s,
                                 {array_of(dy),
                                  {},
                                  array_of(saved[0]),
                                  {},
                                  array_of(dweight.tensor),
                                  dweight.accumulate});
        return Grads{dx, dweight.tensor};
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

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  STRETTO_TRACE(conv_transpose2d(x, weight, bias, options), "conv_transpose", {x, weight, bias},
                {options.stride.height, options.stride.width, options.padding.height,
                 options.padding.width, options.dilation.height, options.dilation.width,
                 options.groups, options.output_padding.height, options.output_padding.width});
  constexpr const char* kOp = "conv_transpose2d";
  const auto op = [&](const Tensor& input, const Tensor& filters, const Tensor& offsets) {
    detail::require_batch(kOp, input, 2);
    detail::require_same_type(kOp, input, "weight", filters);
    detail::require_same_type(kOp, input, "bias", offsets);
    if (filters.dim() != 4 || filters.numel() == 0 || filters.size(0) != input.size(1) ||
        options.groups < 1 || input.size(1) % options.groups != 0)
      fail<ShapeError>(
          "{}: the weight must be [in, out / groups, height, width], and groups must divide in; "
          "got input {}, weight {} and {} group(s).",
          kOp, input.shape(), filters.shape(), options.groups);
    detail::require_shape(kOp, "bias", offsets, {filters.size(1) * options.groups}, input);
    const Tensor y = convolve_transposed(kOp, input, filters, options);
    return offsets.defined() ? y + offsets.to(y.dtype()).view({-1, 1, 1}) : y;
  };
  return detail::with_autocast(op, x, weight, bias);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dOptions& options) {
  detail::require_batch("conv_transpose1d", x, 1);
  return conv_transpose2d(x.unsqueeze(2), weight.unsqueeze(-2), bias,
                          {{1, options.stride},
                           {0, options.padding},
                           {0, options.output_padding},
                           options.groups,
                           {1, options.dilation}})
      .squeeze(2);
}

// im2col along the depth alone: the slices under each window become channels of one image.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions<Size3d>& options) {
  const auto op = [&](const Tensor& input, const Tensor& filters, const Tensor& offsets) {
    check_operands("conv3d", input, filters, offsets, options.groups, 3);
    const kernels::Window depth =
        detail::checked_window("conv3d", {input.size(2), filters.size(2), options.stride.depth,
                                          options.padding.depth, options.dilation.depth});
    const Tensor windows = unfold(pad(input, {0, 0, 0, 0, depth.padding, depth.padding}), 2,
                                  depth.span(), depth.stride)
                               .slice(-1, 0, depth.span(), depth.dilation);
    const Tensor images =
        windows.permute({0, 2, 3, 4, 1, 5}).flatten(4).flatten(0, 1).permute({0, 3, 1, 2});
    const Tensor y = convolve("conv3d", images, filters.flatten(1, 2), offsets,
                              {options.stride.plane(), options.padding.plane(),
                               options.dilation.plane(), options.groups});
    return y.reshape({input.size(0), depth.out(), y.size(1), y.size(2), y.size(3)}).transpose(1, 2);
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
