#include "kernels/pool.h"

#include "autograd/ops/images.h"

namespace stretto {
namespace {

using detail::channels_last;
using detail::kChannelsLast;

std::pair<kernels::Window, kernels::Window> windows(const char* op, const Tensor& x, Size2d kernel,
                                                    const PoolOptions<Size2d>& options) {
  const Size2d stride = options.stride.value_or(kernel);
  const kernels::Window rows =
      detail::checked_window(op, {x.size(2), kernel.height, stride.height, options.padding.height});
  const kernels::Window columns =
      detail::checked_window(op, {x.size(3), kernel.width, stride.width, options.padding.width});
  return {rows, columns};
}

std::vector<Scalar> window_numbers(Size2d kernel, const PoolOptions<Size2d>& options) {
  const Size2d stride = options.stride.value_or(kernel);
  return {stride.height,         stride.width,  options.padding.height,
          options.padding.width, kernel.height, kernel.width};
}

// How much further `ceil_mode` lets a window reach. It must still start before the input ends.
Size2d overhang(Size2d kernel, const PoolOptions<Size2d>& o) {
  const auto along = [&](int64_t Size2d::* side) {
    const int64_t span = (kernel.*side - 1) * o.dilation.*side + 1;
    return o.ceil_mode ? std::min(o.stride.value_or(kernel).*side, span - o.padding.*side) - 1 : 0;
  };
  return {along(&Size2d::height), along(&Size2d::width)};
}

Tensor padded_by(const Tensor& x, Size2d both_ends, Size2d extra, double value) {
  return pad(x,
             {both_ends.width, both_ends.width + extra.width, both_ends.height,
              both_ends.height + extra.height},
             PadMode::constant, value);
}

// The kernels have only the plain options, so the others are checked on a side that is long enough.
void check_options(const char* op, Size2d kernel, const PoolOptions<Size2d>& o, bool is_mean) {
  constexpr int64_t kLongSide = int64_t{1} << 61;
  const Size2d stride = o.stride.value_or(kernel);
  for (const auto side : {&Size2d::height, &Size2d::width}) {
    detail::checked_window(
        op, {kLongSide, kernel.*side, stride.*side, o.padding.*side, o.dilation.*side});
    if (2 * o.padding.*side > kernel.*side)
      fail<ValueError>("{}: padding must be at most half the kernel's size; got {} and {}.", op,
                       o.padding, kernel);
  }
  if (is_mean ? o.dilation != 1 || o.divisor_override == 0
              : !o.count_include_pad || o.divisor_override)
    fail<ValueError>("{}: it takes {}.", op,
                     is_mean ? "no dilation, and no divisor of 0"
                             : "neither count_include_pad nor divisor_override");
}

Tensor plain_max_pool(const char* op, const Tensor& input, Size2d kernel,
                      const PoolOptions<Size2d>& options) {
  STRETTO_TRACE(plain_max_pool(op, input, kernel, options), "max_pool", {input},
                window_numbers(kernel, options));
  const auto [rows, columns] = windows(op, input, kernel, options);
  const kernels::MaxPool pool{input.size(0), input.size(1), rows, columns};
  const Tensor x = channels_last(input);
  const Tensor y =
      empty({pool.batch, pool.channels, rows.out(), columns.out()}, options_of(x), kChannelsLast);
  const Tensor argmax = is_tracked(input) ? empty_like(y, pool.argmax_type()) : Tensor();
  kernels::max_pool_forward(KernelCall(op, x.device()), pool, array_of(x), array_of(y),
                            array_of(argmax));
  return record(
      op, y, {input}, save(argmax),
      [op, pool, shape = x.shape()](const Tensor& gradient, Saved saved, Needs /*needs*/) {
        const Tensor dy = channels_last(gradient);
        const Tensor dx = empty(shape, options_of(dy), kChannelsLast);
        kernels::max_pool_backward(KernelCall(op, dy.device()), pool, array_of(dy),
                                   array_of(saved[0]), array_of(dx));
        return Grads{dx};
      });
}

Tensor max_pool(const char* op, const Tensor& x, Size2d kernel, const PoolOptions<Size2d>& o) {
  check_options(op, kernel, o, /*is_mean=*/false);
  if (!o.ceil_mode && o.dilation == 1) return plain_max_pool(op, x, kernel, o);
  const Size2d stride = o.stride.value_or(kernel);
  Tensor y = padded_by(x, o.padding, overhang(kernel, o), -INFINITY);
  if (o.dilation == 1) return plain_max_pool(op, y, kernel, {stride});
  for (const auto& [dim, side] : {std::pair(3, &Size2d::width), {2, &Size2d::height}}) {
    const int64_t span = (kernel.*side - 1) * o.dilation.*side + 1;
    y = max(unfold(y, dim, span, stride.*side).slice(-1, 0, span, o.dilation.*side), -1).values;
  }
  return y;
}

Tensor average(const char* op, const Tensor& input, const kernels::AverageWindow& rows,
               const kernels::AverageWindow& columns) {
  const kernels::AveragePool pool{input.size(0), input.size(1), rows, columns};
  const Tensor x = channels_last(input);
  const Tensor y =
      empty({pool.batch, pool.channels, rows.out(), columns.out()}, options_of(x), kChannelsLast);
  kernels::average_pool_forward(KernelCall(op, x.device()), pool, array_of(x), array_of(y));
  return record(
      op, y, {input}, {},
      [op, pool, shape = x.shape()](const Tensor& gradient, Saved /*saved*/, Needs /*needs*/) {
        const Tensor dy = channels_last(gradient);
        const Tensor dx = empty(shape, options_of(dy), kChannelsLast);
        kernels::average_pool_backward(KernelCall(op, dy.device()), pool, array_of(dy),
                                       array_of(dx));
        return Grads{dx};
      });
}

Tensor plain_avg_pool(const char* op, const Tensor& x, Size2d kernel,
                      const PoolOptions<Size2d>& options) {
  STRETTO_TRACE(plain_avg_pool(op, x, kernel, options), "avg_pool", {x},
                window_numbers(kernel, options));
  const auto [rows, columns] = windows(op, x, kernel, options);
  return average(op, x, {rows}, {columns});
}

Tensor avg_pool(const char* op, const Tensor& x, Size2d kernel, const PoolOptions<Size2d>& o) {
  check_options(op, kernel, o, /*is_mean=*/true);
  if (!o.ceil_mode && o.count_include_pad && !o.divisor_override)
    return plain_avg_pool(op, x, kernel, o);
  const auto means = [&](const Tensor& values, double border) {
    const Tensor wide =
        padded_by(padded_by(values, o.padding, 0, border), 0, overhang(kernel, o), 0);
    return plain_avg_pool(op, wide, kernel, {o.stride});
  };
  return detail::composed(
      [&](const Tensor& v) {
        if (o.divisor_override)
          return means(v, 0) * (kernel.height * kernel.width) / *o.divisor_override;
        // The mean of ones is the share of a window that counts.
        return means(v, 0) / means(ones({1, 1, v.size(2), v.size(3)}, options_of(v)),
                                   o.count_include_pad ? 1 : 0);
      },
      x);
}

// Windows may differ in length by one, so the shorter ones repeat their last entry.
Tensor adaptive_max_along(const char* op, const Tensor& x, int64_t dim, int64_t outputs) {
  const int64_t inputs = x.size(dim);
  if (outputs < 1 || inputs < 1)
    fail<ValueError>("{}: sizes must be positive; got {} from {}.", op, outputs, x.shape());
  if (outputs == 1) return max(x, dim, true).values;
  const Tensor window = arange(outputs, x.device()).unsqueeze(1);
  const Tensor places =
      minimum(floor_divide(window * inputs, outputs) + arange(inputs / outputs + 2, x.device()),
              floor_divide((window + 1) * inputs - 1, outputs));
  std::vector<Tensor> indices(dim);
  indices.push_back(places);
  return max(detail::with_fixed_size(x, dim)[indices], dim + 1).values;
}

Tensor adaptive_avg_pool(const char* op, const Tensor& x, Size2d size) {
  STRETTO_TRACE(adaptive_avg_pool(op, x, size), "adaptive_avg_pool", {x});
  if (size.height < 1 || size.width < 1)
    fail<ValueError>("{}: the output's size must be positive; got {}.", op, size);
  return average(op, x, {detail::checked_window(op, {x.size(2), 1}), size.height},
                 {detail::checked_window(op, {x.size(3), 1}), size.width});
}

Tensor images(const char* op, const Tensor& x) {
  detail::require_batch(op, x, 2);
  return x;
}

// A sequence is an image of one row.
Tensor sequences(const char* op, const Tensor& x) {
  detail::require_batch(op, x, 1);
  return x.unsqueeze(2);
}

PoolOptions<Size2d> one_row(int64_t kernel, const PoolOptions<int64_t>& options) {
  return {Size2d{1, options.stride.value_or(kernel)},
          {0, options.padding},
          {1, options.dilation},
          options.ceil_mode,
          options.count_include_pad,
          options.divisor_override};
}

// A volume is pooled slice by slice, and then along its depth, as an image with a row for each
// slice.
template <class PoolSlices, class PoolDepth>
Tensor pool_volumes(const char* op, const Tensor& x, PoolSlices pool_slices, PoolDepth pool_depth) {
  detail::require_batch(op, x, 3);
  return detail::composed(
      [&](const Tensor& v) {
        const Tensor slices = pool_slices(v.flatten(1, 2));
        const Tensor y = pool_depth(
            slices.reshape({v.size(0), v.size(1), v.size(2), slices.size(2) * slices.size(3)}));
        return y.reshape({v.size(0), v.size(1), y.size(2), slices.size(2), slices.size(3)});
      },
      x);
}

template <auto kPool>
Tensor slide_over_volumes(const char* op, const Tensor& x, Size3d kernel,
                          const PoolOptions<Size3d>& o) {
  const Size3d stride = o.stride.value_or(kernel);
  const PoolOptions<Size2d> across{stride.plane(), o.padding.plane(),   o.dilation.plane(),
                                   o.ceil_mode,    o.count_include_pad, o.divisor_override};
  const PoolOptions<Size2d> down{
      Size2d{stride.depth, 1}, {o.padding.depth, 0},
      {o.dilation.depth, 1},   o.ceil_mode,
      o.count_include_pad,     o.divisor_override ? std::optional<int64_t>(1) : std::nullopt};
  return pool_volumes(
      op, x, [&](const Tensor& v) { return kPool(op, v, kernel.plane(), across); },
      [&](const Tensor& v) { return kPool(op, v, {kernel.depth, 1}, down); });
}

}  // namespace

Tensor max_pool3d(const Tensor& x, Size3d kernel_size, const PoolOptions<Size3d>& options) {
  return slide_over_volumes<max_pool>("max_pool3d", x, kernel_size, options);
}

Tensor avg_pool3d(const Tensor& x, Size3d kernel_size, const PoolOptions<Size3d>& options) {
  return slide_over_volumes<avg_pool>("avg_pool3d", x, kernel_size, options);
}

Tensor adaptive_avg_pool3d(const Tensor& x, Size3d output_size) {
  constexpr const char* kOp = "adaptive_avg_pool3d";
  return pool_volumes(
      kOp, x, [&](const Tensor& v) { return adaptive_avg_pool(kOp, v, output_size.plane()); },
      [&](const Tensor& v) { return adaptive_avg_pool(kOp, v, {output_size.depth, v.size(3)}); });
}

Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size) {
  detail::require_batch("adaptive_max_pool1d", x, 1);
  return adaptive_max_along("adaptive_max_pool1d", x, 2, output_size);
}

Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size) {
  constexpr const char* kOp = "adaptive_max_pool2d";
  return adaptive_max_along(kOp, adaptive_max_along(kOp, images(kOp, x), 3, output_size.width), 2,
                            output_size.height);
}

Tensor adaptive_max_pool3d(const Tensor& x, Size3d output_size) {
  constexpr const char* kOp = "adaptive_max_pool3d";
  return pool_volumes(
      kOp, x, [&](const Tensor& v) { return adaptive_max_pool2d(v, output_size.plane()); },
      [&](const Tensor& v) { return adaptive_max_along(kOp, v, 2, output_size.depth); });
}

Tensor max_pool2d(const Tensor& x, Size2d kernel_size, const PoolOptions<Size2d>& options) {
  return max_pool("max_pool2d", images("max_pool2d", x), kernel_size, options);
}

Tensor avg_pool2d(const Tensor& x, Size2d kernel_size, const PoolOptions<Size2d>& options) {
  return avg_pool("avg_pool2d", images("avg_pool2d", x), kernel_size, options);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  return adaptive_avg_pool("adaptive_avg_pool2d", images("adaptive_avg_pool2d", x), output_size);
}

Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const PoolOptions<int64_t>& options) {
  return max_pool("max_pool1d", sequences("max_pool1d", x), {1, kernel_size},
                  one_row(kernel_size, options))
      .squeeze(2);
}

Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const PoolOptions<int64_t>& options) {
  return avg_pool("avg_pool1d", sequences("avg_pool1d", x), {1, kernel_size},
                  one_row(kernel_size, options))
      .squeeze(2);
}

Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size) {
  return adaptive_avg_pool("adaptive_avg_pool1d", sequences("adaptive_avg_pool1d", x),
                           {1, output_size})
      .squeeze(2);
}

}  // namespace stretto
