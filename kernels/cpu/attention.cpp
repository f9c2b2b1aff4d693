// Multi-head attention on the CPU: out = dropout(softmax(scale Q K^T + bias)) V (Vaswani et al.,
// 2017), with optional causal, sliding-window, padding and ALiBi terms in the bias. In
// grouped-query attention (Ainslie et al., 2023), several heads read the same keys and values.
//
// A task is one head of one sample, and threads divide the tasks. A task packs its keys and values
// once, and then takes the queries 48 at a time. Only that block's rows of scores ever exist, so
// memory grows with the sequence length and not with its square. Each row is whole, so the softmax
// is the ordinary one; there is no running maximum as in FlashAttention (Dao et al., 2022). As in
// that paper, the backward pass computes the weights and the dropout mask again. Under a causal
// mask or a window, a block skips the keys that none of its queries can see.
//
// A decoding step has one query, which would not amortise the packing. It reads the KV cache in
// place.
//
// Read attention_reference.cpp first: it defines the result. Then read Head::for_each_block.
#include "kernels/attention.h"

#include "build_config.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/packing-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockQueries = 8 * kTileRows;

// A block of one head's queries, and the range of keys that they see. It starts at a whole panel.
struct Block {
  int64_t first;
  int64_t rows;
  int64_t first_key;
  int64_t keys;

  int64_t columns() const { return round_up(keys, kLanes); }
};

// The floats of scratch memory that each part of a task needs. Nothing packs larger than f32.
struct Room {
  int64_t key_row;  // one value for each key
  int64_t packed_keys;
  int64_t packed_a;
  int64_t head_row;  // one head of one token

  Room(const Attention& a, int64_t keys)
      : key_row(round_up(keys, kPanelWidth)),
        packed_keys(
            std::max(packed_b_size({}, keys, a.head_size), packed_b_size({}, a.head_size, keys))),
        packed_a(packed_a_size({}, kBlockQueries + kCacheLine,
                               std::max(keys, a.head_size) + kCacheLine)),
        head_row(round_up(a.head_size, kPanelWidth)) {}

  // The backward pass needs the most.
  int64_t total() const {
    return 3 * packed_keys + packed_a + (2 * kBlockQueries + 2) * key_row +
           2 * (kBlockQueries + key_row) * head_row;
  }
};

class Head {
 public:
  Head(const Context& context, const Attention& a, int64_t sample, int64_t head, float* scratch)
      : context_(context),
        a_(a),
        sample_(sample),
        head_(head),
        keys_(a.keys.length(sample)),
        room_(a, keys_),
        stride_(room_.key_row),
        multiplier_(multiplier_for(context, a.queries.length(sample), keys_, a.head_size)),
        is_decoding_(a.queries.length(sample) == 1 && a.head_size % kLanes == 0 &&
                     a.k.dtype == DType::f32),
        k_(a.k + a.key_offset(sample, head)),
        v_(a.v + a.key_offset(sample, head)),
        free_(scratch),
        weights_(take(kBlockQueries * stride_)),
        key_bias_(take(stride_)),
        random_(take(stride_)),
        packed_a_(take(room_.packed_a)),
        sums_(take(kBlockQueries * room_.head_row)),
        k_columns_(is_decoding_ ? BlockB() : pack_columns(k_)) {
    const bool* mask = a.key_mask != nullptr ? a.key_mask + a.keys.starts[sample] : nullptr;
    for (int64_t j = 0; j < stride_; ++j)
      key_bias_[j] = j < keys_ && (mask == nullptr || mask[j]) ? 0 : -INFINITY;
  }

  void forward(Target out) {
    const BlockB v_rows = is_decoding_
                              ? BlockB{v_.as<float>(), a_.key_stride}
                              : pack_rows(v_, a_.key_stride, keys_, take(room_.packed_keys));
    for_each_block([&](const Block& block) {
      for (int64_t row = 0; a_.dropout.p > 0 && row < block.rows; ++row) {
        fill_random(block, row);
        drop(weights_ + row * stride_, block.columns());
      }
      sum_over_keys(block, weights_, v_rows, out, a_.width());
    });
  }

  void backward(const AttentionGradients& g) {
    const BlockB v_columns = pack_columns(v_);
    const BlockB k_rows = pack_rows(k_, a_.key_stride, keys_, take(room_.packed_keys));
    float* dscores = take(kBlockQueries * stride_);
    float* block_rows = take(kBlockQueries * room_.head_row);
    const int64_t sum_stride = round_up(a_.head_size, kLanes);
    float* dk = take(2 * keys_ * sum_stride);
    float* dv = dk + keys_ * sum_stride;
    std::fill_n(dk, 2 * keys_ * sum_stride, 0.0F);
    for_each_block([&](const Block& block) {
      // to += by_query^T rows
      const auto sum_over_queries = [&](const float* by_query, Source rows, int64_t row_stride,
                                        float* to) {
        multiply({{by_query, DType::f32}, 1, stride_},
                 pack_rows(rows, row_stride, block.rows, block_rows),
                 {to + block.first_key * sum_stride, sum_stride, true}, block.keys, sum_stride,
                 block.rows);
      };
      const Source dout = g.dout + query_offset(block, a_.width());
      multiply({dout, a_.width(), 1}, v_columns.from(0, block.first_key), {dscores, stride_},
               block.rows, block.columns(), a_.head_size);
      for (int64_t row = 0; row < block.rows; ++row)
        softmax_backward(block, row, dscores + row * stride_);
      sum_over_keys(block, dscores, k_rows, g.dq, a_.row_stride);
      sum_over_queries(dscores, a_.q + query_offset(block, a_.row_stride), a_.row_stride, dk);
      sum_over_queries(weights_, dout, a_.width(), dv);
    });
    const int64_t first = a_.key_gradient_offset(sample_, head_);
    finish_block(dk, sum_stride, keys_, a_.head_size, {g.dk + first, a_.row_stride});
    finish_block(dv, sum_stride, keys_, a_.head_size, {g.dv + first, a_.row_stride});
  }

 private:
  float* take(int64_t count) { return std::exchange(free_, free_ + count); }
  int64_t query_offset(const Block& block, int64_t row_stride) const {
    return (a_.queries.starts[sample_] + block.first) * row_stride + head_ * a_.head_size;
  }

  // Packs the keys or the values, transposed.
  BlockB pack_columns(Source from) {
    return pack_b(multiplier_, {from, a_.key_stride, 1}, keys_, a_.head_size,
                  take(room_.packed_keys));
  }

  BlockB pack_rows(Source from, int64_t row_stride, int64_t rows, float* to) const {
    return pack_b(multiplier_, {from, 1, row_stride}, a_.head_size, rows, to);
  }

  void multiply(const Lines& a, const BlockB& b, const BlockC& c, int64_t rows, int64_t columns,
                int64_t k_size) const {
    gemm_block(pack_a(multiplier_, a, rows, k_size, packed_a_), b, c, rows, columns, k_size);
  }

  // Writes by_key key_rows to the block's queries in `to`.
  void sum_over_keys(const Block& block, const float* by_key, const BlockB& key_rows, Target to,
                     int64_t row_stride) const {
    multiply({{by_key, DType::f32}, stride_, 1}, key_rows.from(block.first_key),
             {sums_, room_.head_row}, block.rows, round_up(a_.head_size, kLanes), block.keys);
    finish_block(sums_, room_.head_row, block.rows, a_.head_size,
                 {to + query_offset(block, row_stride), row_stride});
  }

  // Calls `use(block)` with the block's softmax in `weights_`.
  template <class Use>
  void for_each_block(const Use& use) {
    const int64_t queries = a_.queries.length(sample_);
    const int64_t alignment = std::max(kPanelWidth, multiplier_.k_alignment());
    for (int64_t first = 0; first < queries; first += kBlockQueries) {
      const int64_t rows = std::min(kBlockQueries, queries - first);
      const int64_t first_key = a_.first_seen(sample_, first) / alignment * alignment;
      const Block block{first, rows, first_key, a_.reach(sample_, first + rows - 1) - first_key};
      score(block);
      for (int64_t row = 0; row < rows; ++row)
        softmax(block, weights_ + row * stride_, first + row);
      use(block);
    }
  }

  // Writes Q K^T into `weights_`.
  void score(const Block& block) const {
    const Source queries = a_.q + query_offset(block, a_.row_stride);
    if (!is_decoding_)
      return multiply({queries, a_.row_stride, 1}, k_columns_.from(0, block.first_key),
                      {weights_, stride_}, block.rows, block.columns(), a_.head_size);
    const float* q = queries.as<float>();
    const float* key = k_.as<float>() + block.first_key * a_.key_stride;
    for (int64_t j = 0; j < block.keys; ++j, key += a_.key_stride) {
      Vec sum(0);
      for (int64_t i = 0; i < a_.head_size; i += kLanes) sum = fma(load(q + i), load(key + i), sum);
      weights_[j] = sum_lanes(sum);
    }
    std::fill(weights_ + block.keys, weights_ + block.columns(), 0.0F);
  }

  void softmax(const Block& block, float* row, int64_t query) const {
    const int64_t columns = block.columns();
    const Vec scale(a_.scale);
    const Vec position(a_.position(sample_, query));
    const Vec reach(a_.reach(sample_, query));
    const Vec first_seen(a_.first_seen(sample_, query));
    const Vec slope(a_.slopes != nullptr ? a_.slopes[head_] : 0);
    Vec key = hn::Iota(F32Tag(), static_cast<float>(block.first_key));
    Vec largest(std::numeric_limits<float>::lowest());  // finite, so a hidden key's weight is 0
    for (int64_t j = 0; j < columns; j += kLanes, key += Vec(kLanes)) {
      const Vec bias = fnma(slope, abs(position - key), load(key_bias_ + block.first_key + j));
      const Mask is_seen = hn::And(first_seen <= key, key < reach);
      const Vec score = select(is_seen, fma(load(row + j), scale, bias), Vec(-INFINITY));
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
    a_.dropout.fill_random(
        context_, sample_,
        Attention::first_random_index(head_, block.first + row) + block.first_key, block.columns(),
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
  Room room_;
  int64_t stride_;  // of a block's rows of weights
  Multiplier multiplier_;
  bool is_decoding_;
  Source k_;
  Source v_;
  float* free_;
  float* weights_;
  float* key_bias_;  // -infinity where a key is masked, or past the end
  float* random_;
  float* packed_a_;
  float* sums_;  // of a block's output, or of its gradient of Q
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
  const int64_t size = Room(a, longest).total();
  const Scratch<float> scratch(context, worker_count(context, tasks, work) * size);
  balanced_for(context, tasks, work, [&](Range range) {
    for (int64_t task = range.begin; task < range.end; ++task) {
      run(Head(context, a, task % a.queries.count, task / a.queries.count,
               &scratch[range.worker * size]));
    }
  });
}

void forward(const Context& context, const Attention& a, Target out) {
  for_each_head(context, a, [&](Head head) { head.forward(out); });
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
