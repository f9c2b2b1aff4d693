// GEMM on tensors, without recording, for the ops that are built from it.
#pragma once

#include "autograd/ops/common.h"

namespace stretto::detail {

// What GEMM does to its result before storing it.
struct Epilogue {
  Tensor bias;
  Activation activation = Activation::none;
  bool accumulate = false;
  Tensor activated;      // if given, it gets the activated values and the output the raw ones
  bool is_thin = false;  // whether to take the GEMV kernel if a has only a few rows
  Tensor low_rank_a;     // if these two are given, their product is added
  Tensor low_rank_b;
};

// out = a b, for two matrices, or two batches of them. `out` must be contiguous.
void gemm_into(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue = {});

// These two take a linear layer's weight [out, in], which may be compact (tensor/quantized.h).
// out = x weight^T
void linear_into(const Tensor& out, const Tensor& x, const Tensor& weight,
                 const Epilogue& epilogue = {});
// dx = dy weight
void input_gradient_into(const Tensor& dx, const Tensor& dy, const Tensor& weight,
                         const Epilogue& epilogue = {});

// For y = activation(z), with z [rows, out]: the gradient of z, and if it is needed, of z's bias.
std::pair<Tensor, Tensor> gradients_before(Activation activation, const Tensor& dy, const Tensor& z,
                                           bool needs_bias);

// Whether a layer may take the GEMV kernel, whose sums are in another order. Training keeps to one
// order, however few rows a microbatch has.
inline bool is_inference(const Tensor& weight) {
  return !scope().grad_enabled && !weight.requires_grad();
}

// Throws unless `linear` can take these.
void check_linear(const Tensor& x, const Tensor& weight, const Tensor& bias);
// In the type that the running precision stores.
Tensor empty_linear_output(const Tensor& x, const Tensor& weight);
// Every dimension but the last becomes rows.
Tensor as_rows(const Tensor& x);

}  // namespace stretto::detail
