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
  if (2 * rows.padding > rows.taps || 2 * columns.padding > columns.taps)
    fail<ValueError>("{}: padding must be at most half the kernel's size; got {} and {}.", op,
                     options.padding, kernel);
  return {rows, columns};
}

std::vector<Scalar> window_numbers(Size2d kernel, const PoolOptions<Size2d>& options) {
  const Size2d stride = options.stride.value_or(kernel);
  return {stride.height,         stride.width,  options.padding.height,
          options.padding.width, kernel.height, kernel.width};
}

Tensor max_pool(const char* op, const Tensor& input, Size2d kernel,
                const PoolOptions<Size2d>& options) {
  STRETTO_TRACE(max_pool(op, input, kernel, options), "max_pool", {input},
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

Tensor avg_pool(const char* op, const Tensor& x, Size2d kernel,
                const PoolOptions<Size2d>& options) {
  STRETTO_TRACE(avg_pool(op, x, kernel, options), "avg_pool", {x}, window_numbers(kernel, options));
  const auto [rows, columns] = windows(op, x, kernel, options);
  return average(op, x, {rows}, {columns});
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
  return {Size2d{1, options.stride.value_or(kernel)}, {0, options.padding}};
}

}  // namespace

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
