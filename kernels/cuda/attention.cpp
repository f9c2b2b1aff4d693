// Attention's forward pass: through cuDNN where it can express the problem, and otherwise through
// own_attention.cu, which also has the backward pass.
//
// We use cuDNN's attention as a graph of one operation. That form takes only 16-bit types and equal
// lengths, and has no causal mask. Its dropout would not use our random numbers, so it is not used
// with dropout either, nor for grouped queries. cuDNN divides the work itself.
#include "kernels/cuda/cudnn_graph.h"
#include "kernels/cuda/own.h"

namespace stretto::kernels::cuda {

std::optional<cudnn::Operation> cudnn::attention_forward(const Attention& a, const float* scale,
                                                         Target out) {
  const auto is_uniform = [](const Sequences& s) { return s.rows() == s.count * s.longest(); };
  if (size_of(out.dtype) != 2 || a.head_size % 8 != 0 || a.causal || a.window > 0 ||
      a.dropout.p > 0 || a.group > 1 || a.key_mask != nullptr || a.slopes != nullptr ||
      !is_uniform(a.queries) || !is_uniform(a.keys))
    return std::nullopt;
  const auto heads = [&](cudnnBackendAttributeName_t role, Source values, const Sequences& rows,
                         int64_t stride) {
    const int64_t length = rows.longest();
    return Argument{role,
                    values,
                    {rows.count, a.heads, length, a.head_size},
                    {length * stride, a.head_size, stride, 1}};
  };
  return Operation{CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
                   {heads(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, a.q, a.queries, a.row_stride),
                    heads(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, a.k, a.keys, a.key_stride),
                    heads(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, a.v, a.keys, a.key_stride),
                    heads(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, out, a.queries, a.width()),
                    {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
                     {scale, DType::f32},
                     {1, 1, 1, 1},
                     {1, 1, 1, 1},
                     true}}};
}

void attention_forward(const Context& context, const Attention& attention, Target out) {
  const auto scale = static_cast<float>(attention.scale);
  const std::optional<cudnn::Operation> fused = cudnn::attention_forward(attention, &scale, out);
  if (!fused || !cudnn::run(context, *fused)) own::attention_forward(context, attention, out);
}

}  // namespace stretto::kernels::cuda
