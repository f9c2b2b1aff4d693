// Multi-head attention over packed sequences. Neither pass stores the score matrix.
#pragma once

#include "kernels/random.h"
#include "kernels/sequences.h"

namespace stretto::kernels {

// Each row holds one token's heads side by side. All arrays have one floating type.
// The sequences and the slopes are always in host memory.
struct Attention {
  int64_t heads;
  int64_t head_size;
  Sequences queries;
  Sequences keys;
  Source q;
  Source k;
  Source v;
  int64_t row_stride;    // of q and of all three gradients; the output's rows have no gaps
  const bool* key_mask;  // optional: for each row of keys, whether it may be seen
  const double* slopes;  // optional: for each head, ALiBi's penalty per step of distance
  double scale;
  bool causal;
  DropoutMask dropout;
  int64_t group = 1;                // how many neighbouring heads of q share one head of k and v
  int64_t key_stride = row_stride;  // of the rows of k and v
  int64_t window = 0;  // if positive, a query sees only the keys that are nearer than this

  int64_t width() const { return heads * head_size; }
  // The last query is aligned with the last key, so new queries can follow cached keys.
  int64_t position(int64_t sample, int64_t query) const {
    return query + keys.length(sample) - queries.length(sample);
  }
  // How many keys, from the first, a query may see.
  int64_t reach(int64_t sample, int64_t query) const {
    if (!causal && window == 0) return keys.length(sample);
    const int64_t ahead =
        causal ? 1 : std::min(window, keys.length(sample) + queries.length(sample));
    return std::clamp<int64_t>(position(sample, query) + ahead, 0, keys.length(sample));
  }
  // The first of those that is inside its window.
  int64_t first_seen(int64_t sample, int64_t query) const {
    return window > 0 ? std::max(position(sample, query) + 1, window) - window : 0;
  }
  // Where a head's keys start in k and v, and where their gradients start.
  int64_t key_offset(int64_t sample, int64_t head) const {
    return keys.starts[sample] * key_stride + head / group * head_size;
  }
  int64_t key_gradient_offset(int64_t sample, int64_t head) const {
    return keys.starts[sample] * row_stride + head * head_size;
  }
  // Where a query's dropout mask starts among its sample's random numbers. It doesn't depend on
  // any length, so padding doesn't change the mask.
  static constexpr int64_t first_random_index(int64_t head, int64_t query) {
    return ((head << 24) + query) << 24;
  }
};

// dk and dv have as many heads as q, so that each has one writer. The caller sums each group's.
struct AttentionGradients {
  Source dout;
  Target dq;
  Target dk;
  Target dv;
};

// A query that may see no key gives zeros.
void attention_forward(const Context& context, const Attention& attention, Target out);
// Recomputes the attention weights, which the forward pass doesn't save.
void attention_backward(const Context& context, const Attention& attention,
                        const AttentionGradients& gradients);

namespace reference {
void attention_forward(const Context& context, const Attention& a, Target out);
void attention_backward(const Context& context, const Attention& a, const AttentionGradients& g);
}  // namespace reference

}  // namespace stretto::kernels
