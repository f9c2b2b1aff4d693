// Graphs of one operation, through cuDNN's backend API.
#pragma once

#include <cudnn_graph.h>

#include <array>
#include <optional>
#include <vector>

#include "kernels/cuda/cuda.h"

namespace stretto::kernels::cuda::cudnn {

using Four = std::array<int64_t, 4>;

struct Argument {
  cudnnBackendAttributeName_t role;
  Source values;
  Four sizes;
  Four strides;
  bool is_on_host = false;  // a single number, passed by value
};

struct Convolution {
  cudnnBackendAttributeName_t role;
  cudnnBackendAttributeName_t alpha_role;
  cudnnBackendAttributeName_t beta_role;
  Window rows;
  Window columns;
};

struct Operation {
  cudnnBackendDescriptorType_t kind;
  std::vector<Argument> arguments;
  std::optional<Convolution> convolution;
};

// The operations that Stretto asks for.
Operation conv_forward(const ConvShape& shape, Source x, Source weight, Target y);
Operation conv_input_gradient(const ConvShape& shape, Source dy, Source weight, Target dx);
Operation conv_weight_gradient(const ConvShape& shape, Source dy, Source x, Target dweight);
// None for what cuDNN's attention can't express. `scale` must last until it has run.
std::optional<Operation> attention_forward(const Attention& attention, const float* scale,
                                           Target out);

// Whether cuDNN takes it as a well-formed graph. That needs no GPU.
bool is_well_formed(const Operation& operation);
// False if cuDNN has no engine for it that the context allows.
bool run(const Context& context, const Operation& operation);

}  // namespace stretto::kernels::cuda::cudnn
