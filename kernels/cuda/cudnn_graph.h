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
  Convolution convolution;
};

// The operations that Stretto asks for.
Operation conv_forward(const ConvShape& shape, Source x, Source weight, Target y);
Operation conv_input_gradient(const ConvShape& shape, Source dy, Source weight, Target dx);
Operation conv_weight_gradient(const ConvShape& shape, Source dy, Source x, Target dweight);

// Whether cuDNN takes it as a well-formed graph. That needs no GPU.
bool is_well_formed(const Operation& operation);
// What `run` would choose on a GPU that cuDNN has described in JSON. That needs none either.
struct Choice {
  bool uses_tensor_cores;
  int64_t workspace_bytes;
};
std::optional<Choice> choice_on(const std::string& described_gpu, const Context& context,
                                const Operation& operation);
// False if cuDNN has no engine for it that the context allows.
bool run(const Context& context, const Operation& operation);

}  // namespace stretto::kernels::cuda::cudnn
