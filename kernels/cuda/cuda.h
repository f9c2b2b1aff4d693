// The CUDA back end, as the rest of Stretto sees it. Each kernel does what its namesake in
// `kernels` does, on the context's stream, and returns at once.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kernels/attention.h"
#include "kernels/batch_norm.h"
#include "kernels/conv.h"
#include "kernels/cuda/fused.h"
#include "kernels/dropout.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/indexing.h"
#include "kernels/optimizers.h"
#include "kernels/pool.h"
#include "kernels/recurrent.h"
#include "kernels/reduce.h"
#include "kernels/resample.h"
#include "kernels/rotary.h"
#include "kernels/softmax.h"

// A build without CUDA gives each of these a body that refuses: see absent.cpp.
#ifndef STRETTO_CUDA_KERNEL
#define STRETTO_CUDA_KERNEL(name, ...) void name(const Context&, __VA_ARGS__);
#endif

namespace stretto::kernels::cuda {

// NOLINTBEGIN(misc-definitions-in-headers)
STRETTO_CUDA_KERNEL(map, MapOp, DType, const Shape&, std::span<const MapInput>, Target,
                    const Shape&)
STRETTO_CUDA_KERNEL(random_uniform, std::uint64_t, int64_t, int64_t, int64_t, float*)
STRETTO_CUDA_KERNEL(dropout, const DropoutSum&)
STRETTO_CUDA_KERNEL(reduce, ReduceOp, const ReduceInput&, Axis, double, Target)
STRETTO_CUDA_KERNEL(cumulative_sum, Source, Axis, Target)
STRETTO_CUDA_KERNEL(gather, Source, Axis, const Indices&, Target)
STRETTO_CUDA_KERNEL(scatter, Source, Axis, const Indices&, Target)
STRETTO_CUDA_KERNEL(scatter_add, Source, Axis, const Indices&, Target)
STRETTO_CUDA_KERNEL(arg_sort, Source, Axis, int64_t, bool, int64_t*)
STRETTO_CUDA_KERNEL(gemm, const Gemm&)
STRETTO_CUDA_KERNEL(conv_forward, const ConvShape&, const ConvForward&)
STRETTO_CUDA_KERNEL(conv_backward, const ConvShape&, const ConvBackward&)
STRETTO_CUDA_KERNEL(max_pool_forward, const MaxPool&, Source, Target, Target)
STRETTO_CUDA_KERNEL(max_pool_backward, const MaxPool&, Source, Source, Target)
STRETTO_CUDA_KERNEL(average_pool_forward, const AveragePool&, Source, Target)
STRETTO_CUDA_KERNEL(average_pool_backward, const AveragePool&, Source, Target)
STRETTO_CUDA_KERNEL(resample, Source, Axis, const TapTable&, Target)
STRETTO_CUDA_KERNEL(channel_moments, Source, int64_t, int64_t, Target, Target)
STRETTO_CUDA_KERNEL(batch_norm_forward, const BatchNorm&, Target)
STRETTO_CUDA_KERNEL(batch_norm_backward, const BatchNorm&, const BatchNormGradients&)
STRETTO_CUDA_KERNEL(layer_norm_forward, const LayerNorm&, Source, double, Target)
STRETTO_CUDA_KERNEL(residual_layer_norm, const DropoutSum&, const LayerNorm&, Source, double,
                    Target)
STRETTO_CUDA_KERNEL(softmax, const Logits&, bool, Target)
STRETTO_CUDA_KERNEL(cross_entropy_forward, const Logits&, const Labels&, Target, Target)
STRETTO_CUDA_KERNEL(cross_entropy_backward, const Logits&, const Labels&, Source, Target)
STRETTO_CUDA_KERNEL(rotate, const Rotary&, Source, Target)
STRETTO_CUDA_KERNEL(attention_forward, const Attention&, Target)
STRETTO_CUDA_KERNEL(attention_backward, const Attention&, const AttentionGradients&)
STRETTO_CUDA_KERNEL(optimizer_step, const SgdStep&, std::span<const ParameterRange>)
STRETTO_CUDA_KERNEL(optimizer_step, const AdamStep&, std::span<const ParameterRange>)
STRETTO_CUDA_KERNEL(optimizer_step, const LambStep&, std::span<const ParameterRange>)
STRETTO_CUDA_KERNEL(optimizer_step, const RootMeanSquareStep&, std::span<const ParameterRange>)
STRETTO_CUDA_KERNEL(row_adam_step, const RowAdamStep&)
STRETTO_CUDA_KERNEL(recurrent_forward, const Recurrence&, const float*)
STRETTO_CUDA_KERNEL(recurrent_backward, const Recurrence&, const RecurrentGradients&)

// These have no namesake, or do more than it.
STRETTO_CUDA_KERNEL(dequantize, Quantization, Source, int64_t, Target)
STRETTO_CUDA_KERNEL(bias_gradient, const BiasGradient&)
STRETTO_CUDA_KERNEL(gated_activation_backward, const GatedGradients&)
STRETTO_CUDA_KERNEL(head_cross_entropy, const Logits&, HeadLogits, const Labels&, Target, Target)
// Given a DropoutSum, it also writes dropout(dx) to that sum's y.
STRETTO_CUDA_KERNEL(layer_norm_backward, const LayerNorm&, const LayerNormGradients&,
                    const DropoutSum*)
// For one query of each sample, with no dropout, and not in f64.
STRETTO_CUDA_KERNEL(decode_attention, const Attention&, Target)
// For 16-bit heads of up to kWidestFlashHead that `can_vectorize`. After the output come its
// log-sum-exps [rows, heads] in f32. dk and dv have the shape of k and v.
STRETTO_CUDA_KERNEL(flash_attention_forward, const Attention&, Target, Target)
STRETTO_CUDA_KERNEL(flash_attention_backward, const Attention&, Source, Source,
                    const AttentionGradients&)

// Counts a call that has no fast path. Its work and the reason are logged, once for each reason.
STRETTO_CUDA_KERNEL(note_fallback, const std::string& /*work*/, const std::string& /*reason*/)
// NOLINTEND(misc-definitions-in-headers)

// 0 without a driver, or in a build without CUDA.
int device_count();
// Makes a device this thread's current one, and returns its stream. Throws, with the cause, if it
// can't be used. All threads share that stream, so memory that is freed may be used again at once.
void* activate(int device);

// How many calls this process has made there that had no fast path.
int64_t fallback_count(int device);

// Runs a step, whose launches reach the GPU as one CUDA graph. That is kept in `graphs`, which
// starts null, for the next step to update. Returns false once, if it gives up because the steps
// vary.
bool run_as_graph(int device, std::shared_ptr<void>& graphs, const std::function<void()>& step);

// Aligned to 256 bytes, or null if there is no room.
void* allocate(int device, int64_t bytes);
void release(int device, void* memory) noexcept;
// Returns once no other thread is holding back launches for a graph. Until then, memory which that
// thread has freed may still be in use.
void wait_for_capture(int device) noexcept;

// Copies through pinned memory, so `from` may go as soon as this returns.
void upload(int device, void* to, const void* from, int64_t bytes);
// The same on a second stream, to overlap with kernels. Kernels launched after the result has been
// destroyed see the values; `to` must not be freed before that.
std::shared_ptr<void> upload_ahead(int device, void* to, const void* from, int64_t bytes);
// Waits for a GPU's kernels, if it is one. What has gone wrong there is left for `download`.
void wait(Device device) noexcept;
// Waits for the device, and throws what its kernels have flagged. `bytes` may be 0.
void download(int device, void* to, const void* from, int64_t bytes);

}  // namespace stretto::kernels::cuda
