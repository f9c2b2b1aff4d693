// Norms whose statistics belong to one sample.
#include "autograd/ops/images.h"

namespace stretto {
namespace {

void check(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  detail::require_floating(op, x);
  if (x.dim() < 2)
    fail<ShapeError>("{}: the input must be [batch, channels, ...]; got shape {}.", op, x.shape());
  detail::require_shape(op, "weight", weight, {x.size(1)}, x);
  detail::require_shape(op, "bias", bias, {x.size(1)}, x);
}

// Each of [batch, 1, channels] becomes the mean of its group.
Tensor over_groups(const Tensor& values, int64_t groups) {
  const Tensor grouped = values.reshape({values.size(0), groups, values.size(2) / groups});
  return mean(grouped, 2, true).expand(grouped.shape()).reshape(values.shape());
}

// On [batch, pixels, channels], so that every pass over it runs along whole rows of channels.
Tensor normalise_groups(const Tensor& input, int64_t groups, const Tensor& weight,
                        const Tensor& bias, double eps) {
  const Tensor x = input.detach();
  const Tensor centre = over_groups(mean(x, 1, true), groups);
  const Tensor y = x - centre;
  const Tensor inverse = rsqrt(over_groups(square(norm(y, 2, 1, true)) / x.size(1), groups) + eps);
  const Tensor scale = weight.defined() ? inverse * weight.detach() : inverse;
  y.mul_(scale);
  if (bias.defined()) y.add_(bias.detach());
  return record("group_norm", y, {input, weight, bias}, save(input, centre, inverse, scale),
                [groups](const Tensor& dy, Saved saved, Needs /*needs*/) {
                  const Tensor dx = saved[0] - saved[1];
                  const Tensor dbias = sum(dy, 1, true);
                  const Tensor dweight = sum(dy * dx, 1, true) * saved[2];
                  const auto through_moments = [&](const Tensor& sums) {
                    return over_groups(sums * saved[3], groups) / -dy.size(1);
                  };
                  dx.mul_(through_moments(dweight) * saved[2])
                      .add_(through_moments(dbias))
                      .add_(dy * saved[3]);
                  return Grads{dx, dweight, dbias};
                });
}

}  // namespace

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  STRETTO_TRACE(group_norm(x, num_groups, weight, bias, eps), "group_norm", {x, weight, bias},
                {eps, static_cast<int>(Activation::none), num_groups});
  check("group_norm", x, weight, bias);
  if (num_groups < 1 || x.size(1) % num_groups != 0)
    fail<ValueError>("group_norm: num_groups must divide the {} channels; got {}.", x.size(1),
                     num_groups);
  const DType dtype = kernels::compute_type(x.dtype());
  const auto widened = [&](const Tensor& optional) {
    return optional.defined() ? optional.to(dtype) : optional;
  };
  const Tensor rows = x.contiguous(detail::kChannelsLast)
                          .reshape({x.size(0), x.size(1), x.shape().slice(2, x.dim()).numel()})
                          .transpose(1, 2);
  return normalise_groups(rows.to(dtype), num_groups, widened(weight), widened(bias), eps)
      .to(x.dtype())
      .transpose(1, 2)
      .reshape(x.shape());
}

// Batch norm with each sample as a ghost batch.
Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                     Activation activation) {
  STRETTO_TRACE(instance_norm(x, weight, bias, eps, activation), "group_norm", {x, weight, bias},
                {eps, static_cast<int>(activation), x.size(1)});
  check("instance_norm", x, weight, bias);
  if (x.shape().slice(2, x.dim()).numel() < 2)
    fail<ShapeError>(
        "instance_norm: each channel of a sample needs more than one value; got input {}. Use "
        "larger inputs, or fewer levels.",
        x.shape());
  return batch_norm(x, {.weight = weight,
                        .bias = bias,
                        .eps = eps,
                        .activation = activation,
                        .ghost_batch_size = 1});
}

}  // namespace stretto
