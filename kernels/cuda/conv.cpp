// Convolution and its two gradients, through cuDNN. If cuDNN has no engine that we allow, the
// direct kernels of own_conv.cu run instead.
//
// This file only describes the tensors; cuDNN chooses the algorithm and divides the work. It takes
// sizes in PyTorch's order (N, C, H, W), and the strides tell it that the memory is channels-last.
// The bias, and adding to an earlier gradient, are element-wise passes afterwards.
#include "base/format.h"
#include "kernels/cuda/cudnn_graph.h"
#include "kernels/cuda/own.h"

namespace stretto::kernels::cuda {
namespace {

using cudnn::Argument;
using Role = cudnnBackendAttributeName_t;

Argument channels_last(Role role, Source values, const cudnn::Four& sizes) {
  const auto [count, channels, height, width] = sizes;
  return {role, values, sizes, {height * width * channels, 1, width * channels, channels}};
}

Argument inputs(Role role, const ConvShape& s, Source x) {
  return channels_last(role, x, {s.batch, s.in_channels, s.rows.in, s.columns.in});
}

Argument outputs(Role role, const ConvShape& s, Source y) {
  return channels_last(role, y, {s.batch, s.out_channels, s.rows.out(), s.columns.out()});
}

// cuDNN tells the number of groups from the filters' channels.
Argument filters(Role role, const ConvShape& s, Source weight) {
  return channels_last(role, weight,
                       {s.out_channels, s.group_inputs(), s.rows.taps, s.columns.taps});
}

// False, after saying so, if our own kernel must run instead.
bool through_cudnn(const Context& context, const ConvShape& s, const cudnn::Operation& operation) {
  if (s.in_pixels() == 0 || s.out_pixels() == 0) return false;
  const DType dtype = operation.arguments[0].values.dtype;
  if (dtype != DType::f64 && cudnn::run(context, operation)) return true;
  note_fallback(
      context,
      formatted("A {} x {} convolution of [{}, {}, {}, {}] to {} channels", s.rows.taps,
                s.columns.taps, s.batch, s.in_channels, s.rows.in, s.columns.in, s.out_channels),
      dtype == DType::f64 ? "only our own direct kernel takes f64"
                          : formatted("cuDNN has no engine for it in {} that sums in f32{}", dtype,
                                      context.deterministic ? " and is deterministic" : ""));
  return false;
}

// to[rows][columns] += row[columns]
void add_to_rows(const Context& context, Source row, Target to, int64_t rows, int64_t columns) {
  const std::array terms{MapInput{to, {columns, 1}}, MapInput{row, {0, 1}}};
  if (rows > 0) cuda::map(context, MapOp::add, to.dtype, {rows, columns}, terms, to, {columns, 1});
}

}  // namespace

cudnn::Operation cudnn::conv_forward(const ConvShape& shape, Source x, Source weight, Target y) {
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
          {inputs(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, shape, x),
           filters(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, shape, weight),
           outputs(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, shape, y)},
          Convolution{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, shape.rows, shape.columns}};
}

cudnn::Operation cudnn::conv_input_gradient(const ConvShape& shape, Source dy, Source weight,
                                            Target dx) {
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          {inputs(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, shape, dx),
           filters(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, shape, weight),
           outputs(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, shape, dy)},
          Convolution{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, shape.rows, shape.columns}};
}

cudnn::Operation cudnn::conv_weight_gradient(const ConvShape& shape, Source dy, Source x,
                                             Target dweight) {
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          {inputs(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, shape, x),
           filters(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, shape, dweight),
           outputs(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, shape, dy)},
          Convolution{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, shape.rows, shape.columns}};
}

void conv_forward(const Context& context, const ConvShape& s, const ConvForward& a) {
  if (!through_cudnn(context, s, cudnn::conv_forward(s, a.x, a.weight, a.y)))
    own::conv_forward(context, s, a.x, a.weight, a.y);
  if (a.bias) add_to_rows(context, a.bias, a.y, s.out_pixels(), s.out_channels);
}

void conv_backward(const Context& context, const ConvShape& s, const ConvBackward& a) {
  // Not every engine can add to its result, so that is a pass of our own.
  const auto write = [&](Target to, int64_t count, bool accumulate, const auto& compute) {
    if (!to) return;
    const Scratch<std::byte> apart(context, accumulate ? count * size_of(to.dtype) : 0);
    const Target result = accumulate ? Target{apart.data(), to.dtype} : to;
    compute(result);
    if (accumulate) add_to_rows(context, result, to, 1, count);
  };
  write(a.dx, s.in_pixels() * s.in_channels, a.accumulate_dx, [&](Target dx) {
    if (!through_cudnn(context, s, cudnn::conv_input_gradient(s, a.dy, a.weight, dx)))
      own::conv_input_gradient(context, s, a.dy, a.weight, dx);
  });
  write(a.dweight, s.out_channels * s.filter_size(), a.accumulate_dweight, [&](Target dweight) {
    if (!through_cudnn(context, s, cudnn::conv_weight_gradient(s, a.dy, a.x, dweight)))
      own::conv_weight_gradient(context, s, a.dy, a.x, dweight);
  });
}

}  // namespace stretto::kernels::cuda
