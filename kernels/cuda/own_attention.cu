// Attention: out = dropout(softmax(scale Q K^T + mask)) V, for each head of each sequence.
//
// As in FlashAttention (Dao et al., 2022), the matrix of scores is never stored. A block takes 64
// queries of one head, and walks the keys 64 at a time with an online softmax (Milakov and
// Gimelshein, 2018). It writes 64 of the head's columns, so a wider head takes several blocks. The
// GEMMs are those of tiles.cuh: in f32 or f64, and not on tensor cores.
//
// The forward pass saves no statistics. The backward pass is three kernels, and each recomputes the
// scores:
//   1. each query's softmax statistics
//   2. dQ: a block takes 64 queries, and walks the keys
//   3. dK and dV: a block takes 64 keys, and walks the queries
// So each gradient has a single writer, and needs no atomics. Heads that share their keys each
// write a dK and a dV of their own. Under a sliding window, the tiles that lie outside it are
// skipped.
#include "kernels/cuda/own.h"
#include "kernels/cuda/random.cuh"
#include "kernels/cuda/tiles.cuh"

namespace stretto::kernels::cuda {
namespace {

// An Attention as a kernel reads it.
template <class T>
struct Problem {
  int64_t heads;
  int64_t head_size;
  DeviceSequences queries;
  DeviceSequences keys;
  Source q, k, v;
  int64_t row_stride;
  const bool* key_mask;
  const double* slopes;
  T scale;
  bool causal;
  Dropper<T> drop;
  int group;
  int64_t key_stride;
  int window;  // without one, more than any distance
};

// Owns the device memory that its Problem points to.
template <class T>
struct UploadedProblem {
  UploadedSequences queries;
  UploadedSequences keys;
  Uploaded<double> slopes;
  Problem<T> problem;

  UploadedProblem(const Context& context, const Attention& a)
      : queries(context, a.queries),
        keys(context, a.keys),
        slopes(context, a.slopes, a.slopes != nullptr ? a.heads : 0),
        problem{a.heads,
                a.head_size,
                queries.view(),
                keys.view(),
                a.q,
                a.k,
                a.v,
                a.row_stride,
                a.key_mask,
                slopes.data(),
                static_cast<T>(a.scale),
                a.causal,
                {a.dropout},
                static_cast<int>(a.group),
                a.key_stride,
                static_cast<int>(std::min(a.window > 0 ? a.window : INT64_MAX,
                                          a.keys.longest() + a.queries.longest()))} {}
};

// A task for each sample, head, block of 64 rows and block of 64 columns.
struct Tasks {
  int64_t tiles;
  int64_t column_blocks;
  int64_t count;

  Tasks(const Attention& a, const Sequences& rows, int64_t columns)
      : tiles(divide_up(rows.longest(), kTile)),
        column_blocks(divide_up(columns, kTile)),
        count(rows.count * a.heads * tiles * column_blocks) {}
};

// One task's head of its sample. Positions in a sample fit 32 bits, which saves registers.
template <class T>
struct Head {
  const Problem<T>& p;
  int64_t sample;
  int column;  // the first of this task's
  int first;   // query or key
  int head;
  int64_t first_query_row = p.queries.start(sample);
  int64_t first_key_row = p.keys.start(sample);
  int queries = p.queries.length(sample);
  int keys = p.keys.length(sample);

  __device__ Head(const Problem<T>& problem, const Tasks& tasks, int64_t task)
      : p(problem),
        sample(task),
        column(take(sample, tasks.column_blocks) * kTile),
        first(take(sample, tasks.tiles) * kTile),
        head(take(sample, p.heads)) {}

  template <class Array>
  __device__ Region<Array> of_queries(Array values, int64_t stride) const {
    return {values + (first_query_row * stride + head * p.head_size), queries, p.head_size, stride};
  }
  __device__ Region<Source> of_keys(Source values) const {
    return {values + (first_key_row * p.key_stride + head / p.group * p.head_size), keys,
            p.head_size, p.key_stride};
  }
  __device__ Region<Target> of_key_gradients(Target values) const {
    return {values + (first_key_row * p.row_stride + head * p.head_size), keys, p.head_size,
            p.row_stride};
  }
  template <class Array>
  __device__ Region<Array> of_outputs(Array values) const {
    return of_queries(values, p.heads * p.head_size);
  }

  // How many keys a tile of queries may see.
  __device__ int visible_keys(int query) const {
    return p.causal ? std::min(query + kTile + keys - queries, keys) : keys;
  }
  // The first tile of those that reaches into a window.
  __device__ int first_visible_key(int query) const {
    return std::max(query + keys - queries - p.window + 1, 0) / kTile * kTile;
  }
  // The same two bounds for the queries that may see a tile of keys.
  __device__ int first_seeing_query(int key) const {
    return p.causal ? std::max(key + queries - keys, 0) / kTile * kTile : 0;
  }
  __device__ int seeing_queries(int key) const {
    return std::min(key + kTile + queries - keys + p.window - 1, queries);
  }
  __device__ int64_t statistic(int query) const {
    return (first_query_row + query) * p.heads + head;
  }

  // -inf where a query may not see a key.
  __device__ Fragment<T> scores(int query, int key) const {
    Fragment<T> s;
    Tiles<T>().add_gemm(s, of_queries(p.q, p.row_stride).from(query, 0), of_keys(p.k).from(key, 0));
    const T slope = p.slopes != nullptr ? static_cast<T>(p.slopes[head]) : 0;
    for_fragment_rows([&](int i) {
      s.rows[i] = Pack<T, kFragment>::of([&](int j) -> T {
        const int own_key = key + fragment_column() + j;
        const int lead = query + fragment_row(i) + keys - queries - own_key;
        const bool is_seen = query + fragment_row(i) < queries && own_key < keys &&
                             (!p.causal || lead >= 0) && lead < p.window && -lead < p.window &&
                             (p.key_mask == nullptr || p.key_mask[first_key_row + own_key]);
        return is_seen ? s.rows[i].at[j] * p.scale - slope * static_cast<T>(lead < 0 ? -lead : lead)
                       : -INFINITY;
      });
    });
    return s;
  }

  __device__ void drop(Fragment<T>& x, int query, int key) const {
    for_fragment_rows([&](int i) {
      x.rows[i] = p.drop(
          x.rows[i], sample,
          Attention::first_random_index(head, query + fragment_row(i)) + key + fragment_column());
    });
  }

  // The gradient of the weights before dropout.
  __device__ Fragment<T> weight_gradient(Source dout, int query, int key) const {
    Fragment<T> g;
    Tiles<T>().add_gemm(g, of_outputs(dout).from(query, 0), of_keys(p.v).from(key, 0));
    drop(g, query, key);
    return g;
  }
};

template <class T>
__device__ Pack<T, kFragment> exp_from(const Pack<T, kFragment>& scores, T origin) {
  return Pack<T, kFragment>::of(
      [&](int j) { return scores.at[j] == -INFINITY ? 0 : exp(scores.at[j] - origin); });
}

template <class T>
__device__ T row_sum(const Pack<T, kFragment>& part) {
  return warp_reduce<kRowThreads>(part.sum(), [](T a, T b) { return a + b; });
}

// A row's softmax over the keys so far.
template <class T>
struct OnlineSoftmax {
  T largest = -INFINITY;
  T total = 0;

  // Turns scores into weights, still to be divided by `total`. Returns the factor that rescales the
  // earlier weights to the new maximum.
  __device__ T update(Pack<T, kFragment>& scores) {
    const T before = largest;
    for (const T score : scores.at) largest = std::fmax(largest, score);
    largest = warp_reduce<kRowThreads>(largest, [](T a, T b) { return std::fmax(a, b); });
    const T shrink = before == largest ? 1 : exp(before - largest);
    scores = exp_from(scores, largest);
    total = total * shrink + row_sum(scores);
    return shrink;
  }
  __device__ T inverse_total() const { return total == 0 ? 0 : 1 / total; }
};

template <class T>
void tiled_attention_forward(const Context& context, const Attention& a, Target out) {
  const UploadedProblem<T> uploaded(context, a);
  const Problem<T> p = uploaded.problem;
  const Tasks tasks(a, a.queries, a.head_size);
  for_each_tile_task<T>(context, tasks.count, [=] __device__(int64_t task) {
    const Head<T> h(p, tasks, task);
    if (h.first >= h.queries) return;
    OnlineSoftmax<T> softmax[kFragment];
    Fragment<T> sums;
    for (int key = h.first_visible_key(h.first); key < h.visible_keys(h.first); key += kTile) {
      Fragment<T> weights = h.scores(h.first, key);
      for_fragment_rows(
          [&](int i) { sums.rows[i] = sums.rows[i] * softmax[i].update(weights.rows[i]); });
      h.drop(weights, h.first, key);
      Tiles<T>().template add_gemm<false>(sums, weights, h.of_keys(p.v).from(key, h.column));
    }
    for_fragment_rows([&](int i) { sums.rows[i] = sums.rows[i] * softmax[i].inverse_total(); });
    store_fragment(h.of_outputs(out).from(h.first, h.column), sums);
  });
}

// For each query and head: its softmax, and the mean of its weights' gradients under that.
template <class T>
struct Statistics {
  T largest;
  T inverse_total;
  T mean_gradient;
};

template <class T>
void attention_statistics(const Context& context, const Attention& a, const Problem<T>& p,
                          Source dout, Statistics<T>* statistics) {
  const Tasks tasks(a, a.queries, 1);
  for_each_tile_task<T>(context, tasks.count, [=] __device__(int64_t task) {
    const Head<T> h(p, tasks, task);
    if (h.first >= h.queries) return;
    OnlineSoftmax<T> softmax[kFragment];
    T sums[kFragment] = {};
    for (int key = h.first_visible_key(h.first); key < h.visible_keys(h.first); key += kTile) {
      Fragment<T> weights = h.scores(h.first, key);
      const Fragment<T> gradient = h.weight_gradient(dout, h.first, key);
      for_fragment_rows([&](int i) {
        sums[i] *= softmax[i].update(weights.rows[i]);
        sums[i] += row_sum(weights.rows[i] * gradient.rows[i]);
      });
    }
    for_fragment_rows([&](int i) {
      const T inverse = softmax[i].inverse_total();
      if (fragment_column() == 0 && h.first + fragment_row(i) < h.queries)
        statistics[h.statistic(h.first + fragment_row(i))] = {softmax[i].largest, inverse,
                                                              sums[i] * inverse};
    });
  });
}

// One tile's weights, and the gradient of its Q K^T.
template <class T>
struct TileGradient {
  Fragment<T> weights;
  Fragment<T> dscores;

  __device__ TileGradient(const Head<T>& h, Source dout, const Statistics<T>* statistics, int query,
                          int key)
      : weights(h.scores(query, key)), dscores(h.weight_gradient(dout, query, key)) {
    for_fragment_rows([&](int i) {
      const Statistics<T> s = query + fragment_row(i) < h.queries
                                  ? statistics[h.statistic(query + fragment_row(i))]
                                  : Statistics<T>{};
      weights.rows[i] = exp_from(weights.rows[i], s.largest) * s.inverse_total;
      dscores.rows[i] = weights.rows[i] * (dscores.rows[i] - s.mean_gradient) * h.p.scale;
    });
  }
};

template <class T>
void tiled_attention_backward(const Context& context, const Attention& a,
                              const AttentionGradients& g) {
  const UploadedProblem<T> uploaded(context, a);
  const Problem<T> p = uploaded.problem;
  const Scratch<Statistics<T>> scratch(context, a.queries.rows() * a.heads);
  attention_statistics(context, a, p, g.dout, scratch.data());
  const Statistics<T>* statistics = scratch.data();

  const Tasks by_query(a, a.queries, a.head_size);
  for_each_tile_task<T>(context, by_query.count, [=] __device__(int64_t task) {
    const Head<T> h(p, by_query, task);
    if (h.first >= h.queries) return;
    Fragment<T> dq;
    for (int key = h.first_visible_key(h.first); key < h.visible_keys(h.first); key += kTile) {
      const TileGradient<T> tile(h, g.dout, statistics, h.first, key);
      Tiles<T>().template add_gemm<false>(dq, tile.dscores, h.of_keys(p.k).from(key, h.column));
    }
    store_fragment(h.of_queries(g.dq, p.row_stride).from(h.first, h.column), dq);
  });

  const Tasks by_key(a, a.keys, a.head_size);
  for_each_tile_task<T>(context, by_key.count, [=] __device__(int64_t task) {
    const Head<T> h(p, by_key, task);
    if (h.first >= h.keys) return;
    Fragment<T> dk;
    Fragment<T> dv;
    for (int query = h.first_seeing_query(h.first); query < h.seeing_queries(h.first);
         query += kTile) {
      TileGradient<T> tile(h, g.dout, statistics, query, h.first);
      Tiles<T>().template add_gemm<true>(dk, tile.dscores,
                                         h.of_queries(p.q, p.row_stride).from(query, h.column));
      h.drop(tile.weights, query, h.first);
      Tiles<T>().template add_gemm<true>(dv, tile.weights,
                                         h.of_outputs(g.dout).from(query, h.column));
    }
    store_fragment(h.of_key_gradients(g.dk).from(h.first, h.column), dk);
    store_fragment(h.of_key_gradients(g.dv).from(h.first, h.column), dv);
  });
}

}  // namespace

void own::attention_forward(const Context& context, const Attention& attention, Target out) {
  (out.dtype == DType::f64 ? tiled_attention_forward<double>
                           : tiled_attention_forward<float>)(context, attention, out);
}

void attention_backward(const Context& context, const Attention& attention,
                        const AttentionGradients& gradients) {
  (gradients.dout.dtype == DType::f64
       ? tiled_attention_backward<double>
       : tiled_attention_backward<float>)(context, attention, gradients);
}

}  // namespace stretto::kernels::cuda
