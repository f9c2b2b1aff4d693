// Attention for what flash_attention.cu doesn't take: f32, f64, and heads of any size.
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
#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/tiles.cuh"

namespace stretto::kernels::cuda {
namespace {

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

// One task's head of its sample.
template <class T>
struct Head : Sample<T> {
  using Sample<T>::p, Sample<T>::queries, Sample<T>::keys;
  int column;  // the first of this task's
  int first;   // query or key
  int head;

  __device__ static Head of(const Problem<T>& problem, const Tasks& tasks, int64_t task) {
    const auto column = static_cast<int>(take(task, tasks.column_blocks) * kTile);
    const auto first = static_cast<int>(take(task, tasks.tiles) * kTile);
    const auto head = static_cast<int>(take(task, problem.heads));
    return {{problem, task}, column, first, head};
  }

  template <class Array>
  __device__ Region<Array> of_queries(Array values, int64_t stride) const {
    return {values + this->query_offset(0, head, stride), queries, p.head_size, stride};
  }
  __device__ Region<Source> of_keys(Source values) const {
    return {values + this->key_offset(0, head), keys, p.head_size, p.key_stride};
  }
  __device__ Region<Target> of_key_gradients(Target values) const {
    return {values + (this->first_key_row * p.row_stride + head * p.head_size), keys, p.head_size,
            p.row_stride};
  }
  template <class Array>
  __device__ Region<Array> of_outputs(Array values) const {
    return of_queries(values, p.heads * p.head_size);
  }

  // Calls `visit(first row)` for each tile of the other side that this task's rows meet.
  template <class Visit>
  __device__ void walk(bool owns_keys, Visit visit) const {
    const TileRange tiles = owns_keys ? this->queries_seeing(first, kTile, kTile)
                                      : this->keys_seen(first, kTile, kTile);
    for (int i = 0; i < tiles.count; ++i) visit(tiles.first + i * kTile);
  }

  // -inf where a query may not see a key.
  __device__ Fragment<T> scores(int query, int key) const {
    Fragment<T> s;
    Tiles<T>().add_gemm(s, of_queries(p.q, p.row_stride).from(query, 0), of_keys(p.k).from(key, 0));
    const T slope = p.slope(head);
    for_fragment_rows([&](int i) {
      s.rows[i] = Pack<T, kFragment>::of([&](int j) -> T {
        const int own_query = query + fragment_row(i);
        const int own_key = key + fragment_column() + j;
        return this->sees(own_query, own_key)
                   ? s.rows[i].at[j] * p.scale - slope * this->distance(own_query, own_key)
                   : -INFINITY;
      });
    });
    return s;
  }

  __device__ void drop(Fragment<T>& x, int query, int key) const {
    for_fragment_rows([&](int i) {
      x.rows[i] = p.drop(
          x.rows[i], this->number,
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
  return warp_reduce<kRowThreads>(part.sum(), Plus{});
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
    largest = warp_reduce<kRowThreads>(largest, Larger{});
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
    const auto h = Head<T>::of(p, tasks, task);
    if (h.first >= h.queries) return;
    OnlineSoftmax<T> softmax[kFragment];
    Fragment<T> sums;
    h.walk(false, [&](int key) {
      Fragment<T> weights = h.scores(h.first, key);
      for_fragment_rows(
          [&](int i) { sums.rows[i] = sums.rows[i] * softmax[i].update(weights.rows[i]); });
      h.drop(weights, h.first, key);
      Tiles<T>().template add_gemm<false>(sums, weights, h.of_keys(p.v).from(key, h.column));
    });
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
    const auto h = Head<T>::of(p, tasks, task);
    if (h.first >= h.queries) return;
    OnlineSoftmax<T> softmax[kFragment];
    T sums[kFragment] = {};
    h.walk(false, [&](int key) {
      Fragment<T> weights = h.scores(h.first, key);
      const Fragment<T> gradient = h.weight_gradient(dout, h.first, key);
      for_fragment_rows([&](int i) {
        sums[i] *= softmax[i].update(weights.rows[i]);
        sums[i] += row_sum(weights.rows[i] * gradient.rows[i]);
      });
    });
    for_fragment_rows([&](int i) {
      const T inverse = softmax[i].inverse_total();
      if (fragment_column() == 0 && h.first + fragment_row(i) < h.queries)
        statistics[h.statistic(h.first + fragment_row(i), h.head)] = {softmax[i].largest, inverse,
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
                                  ? statistics[h.statistic(query + fragment_row(i), h.head)]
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
    const auto h = Head<T>::of(p, by_query, task);
    if (h.first >= h.queries) return;
    Fragment<T> dq;
    h.walk(false, [&](int key) {
      const TileGradient<T> tile(h, g.dout, statistics, h.first, key);
      Tiles<T>().template add_gemm<false>(dq, tile.dscores, h.of_keys(p.k).from(key, h.column));
    });
    store_fragment(h.of_queries(g.dq, p.row_stride).from(h.first, h.column), dq);
  });

  const Tasks by_key(a, a.keys, a.head_size);
  for_each_tile_task<T>(context, by_key.count, [=] __device__(int64_t task) {
    const auto h = Head<T>::of(p, by_key, task);
    if (h.first >= h.keys) return;
    Fragment<T> dk;
    Fragment<T> dv;
    h.walk(true, [&](int query) {
      TileGradient<T> tile(h, g.dout, statistics, query, h.first);
      Tiles<T>().template add_gemm<true>(dk, tile.dscores,
                                         h.of_queries(p.q, p.row_stride).from(query, h.column));
      h.drop(tile.weights, query, h.first);
      Tiles<T>().template add_gemm<true>(dv, tile.weights,
                                         h.of_outputs(g.dout).from(query, h.column));
    });
    store_fragment(h.of_key_gradients(g.dk).from(h.first, h.column), dk);
    store_fragment(h.of_key_gradients(g.dv).from(h.first, h.column), dv);
  });
}

}  // namespace

void attention_forward(const Context& context, const Attention& attention, Target out) {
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
