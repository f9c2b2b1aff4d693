// Multi-head attention on the CPU: out = dropout(softmax(scale Q K^T + bias)) V (Vaswani et al.,
// 2017), with optional causal, padding and ALiBi terms in the bias.
//
// A task is one head of one sample, and threads divide the tasks. A task packs its keys and values
// once, and then takes the queries 48 at a time. Only that block's rows of scores ever exist, so
// memory grows with the sequence length and not with its square. Each row is whole, so the softmax
// is the ordinary one; there is no running maximum as in FlashAttention (Dao et al., 2022). As in
// that paper, the backward pass computes the weights and the dropout mask again. Under a causal
// mask, a block skips the keys that none of its queries can see.
//
// Read attention_reference.cpp first: it defines the result. Then read Head::for_each_block.
#include "kernels/attention.h"

#include "build_config.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/micro_kernel-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockQueries = 8 * kTileRows;

// A block of one head's queries, and the most keys that any of them sees.
struct Block {
  int64_t first;
  int64_t rows;
  int64_t keys;

  int64_t columns() const { return round_up(keys, kLanes); }
};

class Head {
 public:
  // The floats of scratch memory for one task. The backward pass needs the most.
  static int64_t scratch_size(const Attention& a, int64_t keys) {
    const int64_t padded = round_up(keys, kPanelWidth);
    return (3 * padded + kBlockQueries) * round_up(a.head_size, kPanelWidth) +
           (2 * kBlockQueries + 2) * padded;
  }

  Head(const Context& context, const Attention& a, int64_t sample, int64_t head, float* scratch)
      : context_(context),
        a_(a),
        sample_(sample),
        head_(head),
        keys_(a.keys.length(sample)),
        stride_(round_up(keys_, kPanelWidth)),
        free_(scratch),
        weights_(take(kBlockQueries * stride_)),
        key_bias_(take(stride_)),
        random_(take(stride_)),
        k_columns_(pack_columns(a.k.as<float>() + key_offset())) {
    const bool* mask = a.key_mask != nullptr ? a.key_mask + a.keys.starts[sample] : nullptr;
    for (int64_t j = 0; j < stride_; ++j)
      key_bias_[j] = j < keys_ && (mask == nullptr || mask[j]) ? 0 : -INFINITY;
  }

  void forward(float* out) {
    const BlockB v_rows = pack_rows(a_.v.as<float>() + key_offset(), a_.row_stride, keys_,
                                    take(keys_ * padded_head()));
    for_each_block([&](const Block& block) {
      for (int64_t row = 0; a_.dropout.p > 0 && row < block.rows; ++row) {
        fill_random(block, row);
        drop(weights_ + row * stride_, block.columns());
      }
      gemm_block({weights_, stride_, 1}, v_rows,
                 {out + query_offset(block, a_.width()), a_.width()}, block.rows, a_.head_size,
                 block.keys);
    });
  }

  void backward(const AttentionGradients& g) {
    const BlockB v_columns = pack_columns(a_.v.as<float>() + key_offset());
    const BlockB k_rows = pack_rows(a_.k.as<float>() + key_offset(), a_.row_stride, keys_,
                                    take(keys_ * padded_head()));
    float* dscores = take(kBlockQueries * stride_);
    float* block_rows = take(kBlockQueries * padded_head());
    const BlockC dk{g.dk.as<float>() + key_offset(), a_.row_stride, true};
    const BlockC dv{g.dv.as<float>() + key_offset(), a_.row_stride, true};
    for (int64_t j = 0; j < keys_; ++j) {
      for (float* to : {dk.data, dv.data}) std::fill_n(to + j * a_.row_stride, a_.head_size, 0.0F);
    }
    for_each_block([&](const Block& block) {
      const float* q = a_.q.as<float>() + query_offset(block, a_.row_stride);
      const float* dout = g.dout.as<float>() + query_offset(block, a_.width());
      gemm_block({dout, a_.width(), 1}, v_columns, {dscores, stride_}, block.rows, block.columns(),
                 a_.head_size);
      for (int64_t row = 0; row < block.rows; ++row)
        softmax_backward(block, row, dscores + row * stride_);
      gemm_block({dscores, stride_, 1}, k_rows,
                 {g.dq.as<float>() + query_offset(block, a_.row_stride), a_.row_stride}, block.rows,
                 a_.head_size, block.keys);
      gemm_block({dscores, 1, stride_}, pack_rows(q, a_.row_stride, block.rows, block_rows), dk,
                 block.keys, a_.head_size, block.rows);
      gemm_block({weights_, 1, stride_}, pack_rows(dout, a_.width(), block.rows, block_rows), dv,
                 block.keys, a_.head_size, block.rows);
    });
  }

 private:
  float* take(int64_t count) { return std::exchange(free_, free_ + count); }
  int64_t padded_head() const { return round_up(a_.head_size, kPanelWidth); }
  int64_t key_offset() const {
    return a_.keys.starts[sample_] * a_.row_stride + head_ * a_.head_size;
  }
  int64_t query_offset(const Block& block, int64_t row_stride) const {
    return (a_.queries.starts[sample_] + block.first) * row_stride + head_ * a_.head_size;
  }

  // Packs the keys or the values, transposed.
  BlockB pack_columns(const float* from) {
    float* to = take(stride_ * a_.head_size);
    pack_panels(from, 1, a_.row_stride, a_.head_size, keys_, to, a_.head_size * kPanelWidth);
    return {to, kPanelWidth, a_.head_size * kPanelWidth};
  }

  BlockB pack_rows(const float* from, int64_t row_stride, int64_t rows, float* to) const {
    pack_panels(from, row_stride, 1, rows, a_.head_size, to, rows * kPanelWidth);
    return {to, kPanelWidth, rows * kPanelWidth};
  }

  // Calls `use(block)` with the block's softmax in `weights_`.
  template <class Use>
  void for_each_block(const Use& use) {
    const int64_t queries = a_.queries.length(sample_);
    for (int64_t first = 0; first < queries; first += kBlockQueries) {
      const int64_t rows = std::min(kBlockQueries, queries - first);
      const Block block{first, rows, a_.reach(sample_, first + rows - 1)};
      gemm_block({a_.q.as<float>() + query_offset(block, a_.row_stride), a_.row_stride, 1},
                 k_columns_, {weights_, stride_}, rows, block.columns(), a_.head_size);
      for (int64_t row = 0; row < rows; ++row)
        softmax(weights_ + row * stride_, first + row, block.columns());
      use(block);
    }
  }

  void softmax(float* row, int64_t query, int64_t columns) const {
    const Vec scale(a_.scale);
    const Vec position(a_.position(sample_, query));
    const Vec reach(a_.reach(sample_, query));
    const Vec slope(a_.slopes != nullptr ? a_.slopes[head_] : 0);
    Vec key = hn::Iota(F32Tag(), 0);
    Vec largest(std::numeric_limits<float>::lowest());  // finite, so a hidden key's weight is 0
    for (int64_t j = 0; j < columns; j += kLanes, key += Vec(kLanes)) {
      const Vec bias = fnma(slope, abs(position - key), load(key_bias_ + j));
      const Vec score = select(key < reach, fma(load(row + j), scale, bias), Vec(-INFINITY));
      largest = hn::Max(largest.raw, score.raw);
      store(score, row + j);
    }
    largest = hn::MaxOfLanes(F32Tag(), largest.raw);
    Vec sum(0);
    for (int64_t j = 0; j < columns; j += kLanes) {
      const Vec weight = exp(load(row + j) - largest);
      sum += weight;
      store(weight, row + j);
    }
    const float total = sum_lanes(sum);
    const Vec inverse(total == 0 ? 0 : 1 / total);
    for (int64_t j = 0; j < columns; j += kLanes) store(load(row + j) * inverse, row + j);
  }

  // Turns the gradient of one row's weights after dropout into the gradient of its scores. It also
  // applies dropout to the row of `weights_`, which the gradient of V needs.
  void softmax_backward(const Block& block, int64_t row, float* gradient) {
    float* weights = weights_ + row * stride_;
    if (a_.dropout.p > 0) {
      fill_random(block, row);
      drop(gradient, block.columns());
    }
    Vec sum(0);
    for (int64_t j = 0; j < block.columns(); j += kLanes)
      sum = fma(load(weights + j), load(gradient + j), sum);
    const Vec mean(sum_lanes(sum));
    const Vec scale(a_.scale);
    for (int64_t j = 0; j < block.columns(); j += kLanes)
      store(scale * load(weights + j) * (load(gradient + j) - mean), gradient + j);
    if (a_.dropout.p > 0) drop(weights, block.columns());
  }

  void fill_random(const Block& block, int64_t row) {
    a_.dropout.fill_random(context_, sample_,
                           Attention::first_random_index(head_, block.first + row), block.columns(),
                           random_);
  }

  void drop(float* row, int64_t columns) const {
    const Vec p(a_.dropout.p);
    const Vec gain(a_.dropout.gain());
    for (int64_t j = 0; j < columns; j += kLanes)
      store(select(load(random_ + j) < p, Vec(0), load(row + j) * gain), row + j);
  }

  const Context& context_;
  const Attention& a_;
  int64_t sample_;
  int64_t head_;
  int64_t keys_;
  int64_t stride_;  // of a block's rows of weights
  float* free_;
  float* weights_;
  float* key_bias_;  // -infinity where a key is masked, or past the end
  float* random_;
  BlockB k_columns_;
};

// Tasks are ordered by head and then by sample, so each thread gets the same mix of long and short
// samples.
template <class Run>
void for_each_head(const Context& context, const Attention& a, const Run& run) {
  int64_t longest = 0;
  for (int64_t sample = 0; sample < a.keys.count; ++sample)
    longest = std::max(longest, a.keys.length(sample));
  const int64_t tasks = a.heads * a.queries.count;
  const int64_t work = divide_up(a.queries.rows(), a.queries.count) * longest * a.head_size;
  const int64_t size = Head::scratch_size(a, longest);
  const Scratch<float> scratch(context, worker_count(context, tasks, work) * size);
  parallel_for(context, tasks, work, [&](Range range) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      run(Head(context, a, task % a.queries.count, task / a.queries.count,
               &scratch[range.worker * size]));
    }
  });
}

void forward(const Context& context, const Attention& a, Target out) {
  for_each_head(context, a, [&](Head head) { head.forward(out.as<float>()); });
}

void backward(const Context& context, const Attention& a, const AttentionGradients& gradients) {
  for_each_head(context, a, [&](Head head) { head.backward(gradients); });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {

void attention_forward(const Context& context, const Attention& attention, Target out) {
  if (context.is_gpu()) return cuda::attention_forward(context, attention, out);
  if (!context.uses_simd(out.dtype) || attention.queries.rows() * attention.keys.rows() == 0)
    return reference::attention_forward(context, attention, out);
  STRETTO_SIMD(context, forward)(context, attention, out);
}

void attention_backward(const Context& context, const Attention& attention,
                        const AttentionGradients& gradients) {
  if (context.is_gpu()) return cuda::attention_backward(context, attention, gradients);
  if (!context.uses_simd(attention.q.dtype) ||
      attention.queries.rows() * attention.keys.rows() == 0)
    return reference::attention_backward(context, attention, gradients);
  STRETTO_SIMD(context, backward)(context, attention, gradients);
}

}  // namespace stretto::kernels
#endif
