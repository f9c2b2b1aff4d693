// Attention a tile of 64 queries by 64 keys at a time, with a running softmax. A block computes 64
// of a head's columns, so heads may be of any size. The backward pass has one kernel that walks the
// keys and one that walks the queries, so that each gradient has a single writer.
#include "kernels/cuda/draws.cuh"
#include "kernels/cuda/own.h"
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
};

// Keeps what its Problem points to.
template <class T>
struct SentProblem {
  SentSequences queries;
  SentSequences keys;
  Uploaded<double> slopes;
  Problem<T> problem;

  SentProblem(const Context& context, const Attention& a)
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
                {a.dropout}} {}
};

// A task for each sample, head, tile of rows and panel of columns.
struct Tasks {
  int64_t tiles;
  int64_t panels;
  int64_t count;

  Tasks(const Attention& a, const Sequences& rows, int64_t columns)
      : tiles(divide_up(rows.longest(), kTile)),
        panels(divide_up(columns, kTile)),
        count(rows.count * a.heads * tiles * panels) {}
};

// One task's head of its sample. Places inside a sample fit 32 bits, which spares registers.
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
        column(take(sample, tasks.panels) * kTile),
        first(take(sample, tasks.tiles) * kTile),
        head(take(sample, p.heads)) {}

  template <class Array>
  __device__ Region<Array> of_queries(Array values, int64_t stride) const {
    return {values + (first_query_row * stride + head * p.head_size), queries, p.head_size, stride};
  }
  template <class Array>
  __device__ Region<Array> of_keys(Array values) const {
    return {values + (first_key_row * p.row_stride + head * p.head_size), keys, p.head_size,
            p.row_stride};
  }
  template <class Array>
  __device__ Region<Array> of_outputs(Array values) const {
    return of_queries(values, p.heads * p.head_size);
  }

  // How many keys a tile of queries may see.
  __device__ int reach(int query) const {
    return p.causal ? std::min(query + kTile + keys - queries, keys) : keys;
  }
  __device__ int64_t statistic(int query) const {
    return (first_query_row + query) * p.heads + head;
  }

  // -inf where a query may not see a key.
  __device__ Patch<T> scores(int query, int key) const {
    Patch<T> s;
    Tiles<T>().add_product(s, of_queries(p.q, p.row_stride).from(query, 0),
                           of_keys(p.k).from(key, 0));
    const T slope = p.slopes != nullptr ? static_cast<T>(p.slopes[head]) : 0;
    for_patch_rows([&](int i) {
      s.rows[i] = Pack<T, kPatch>::of([&](int j) -> T {
        const int own_key = key + patch_column() + j;
        const int lead = query + patch_row(i) + keys - queries - own_key;
        const bool is_seen = query + patch_row(i) < queries && own_key < keys &&
                             (!p.causal || lead >= 0) &&
                             (p.key_mask == nullptr || p.key_mask[first_key_row + own_key]);
        return is_seen ? s.rows[i].at[j] * p.scale - slope * static_cast<T>(lead < 0 ? -lead : lead)
                       : -INFINITY;
      });
    });
    return s;
  }

  __device__ void drop(Patch<T>& x, int query, int key) const {
    for_patch_rows([&](int i) {
      x.rows[i] =
          p.drop(x.rows[i], sample,
                 Attention::first_random_index(head, query + patch_row(i)) + key + patch_column());
    });
  }

  // The gradient of the weights before dropout.
  __device__ Patch<T> weight_gradient(Source dout, int query, int key) const {
    Patch<T> g;
    Tiles<T>().add_product(g, of_outputs(dout).from(query, 0), of_keys(p.v).from(key, 0));
    drop(g, query, key);
    return g;
  }
};

template <class T>
__device__ Pack<T, kPatch> exp_from(const Pack<T, kPatch>& scores, T origin) {
  return Pack<T, kPatch>::of(
      [&](int j) { return scores.at[j] == -INFINITY ? 0 : exp(scores.at[j] - origin); });
}

template <class T>
__device__ T row_sum(const Pack<T, kPatch>& part) {
  return across_lanes<kRowThreads>(part.sum(), [](T a, T b) { return a + b; });
}

// A row's softmax over the keys so far.
template <class T>
struct RunningSoftmax {
  T largest = -INFINITY;
  T total = 0;

  // Turns scores into weights that `total` will divide. Returns by what earlier ones shrink.
  __device__ T take_in(Pack<T, kPatch>& scores) {
    const T before = largest;
    for (const T score : scores.at) largest = std::fmax(largest, score);
    largest = across_lanes<kRowThreads>(largest, [](T a, T b) { return std::fmax(a, b); });
    const T shrink = before == largest ? 1 : exp(before - largest);
    scores = exp_from(scores, largest);
    total = total * shrink + row_sum(scores);
    return shrink;
  }
  __device__ T inverse_total() const { return total == 0 ? 0 : 1 / total; }
};

template <class T>
void forward(const Context& context, const Attention& a, Target out) {
  const SentProblem<T> sent(context, a);
  const Problem<T> p = sent.problem;
  const Tasks tasks(a, a.queries, a.head_size);
  for_each_tile_task<T>(context, tasks.count, [=] __device__(int64_t task) {
    const Head<T> h(p, tasks, task);
    if (h.first >= h.queries) return;
    RunningSoftmax<T> softmax[kPatch];
    Patch<T> sums;
    for (int key = 0; key < h.reach(h.first); key += kTile) {
      Patch<T> weights = h.scores(h.first, key);
      for_patch_rows(
          [&](int i) { sums.rows[i] = sums.rows[i] * softmax[i].take_in(weights.rows[i]); });
      h.drop(weights, h.first, key);
      Tiles<T>().template add_product<false>(sums, weights, h.of_keys(p.v).from(key, h.column));
    }
    for_patch_rows([&](int i) { sums.rows[i] = sums.rows[i] * softmax[i].inverse_total(); });
    store_patch(h.of_outputs(out).from(h.first, h.column), sums);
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
void gather_statistics(const Context& context, const Attention& a, const Problem<T>& p, Source dout,
                       Statistics<T>* statistics) {
  const Tasks tasks(a, a.queries, 1);
  for_each_tile_task<T>(context, tasks.count, [=] __device__(int64_t task) {
    const Head<T> h(p, tasks, task);
    if (h.first >= h.queries) return;
    RunningSoftmax<T> softmax[kPatch];
    T sums[kPatch] = {};
    for (int key = 0; key < h.reach(h.first); key += kTile) {
      Patch<T> weights = h.scores(h.first, key);
      const Patch<T> gradient = h.weight_gradient(dout, h.first, key);
      for_patch_rows([&](int i) {
        sums[i] *= softmax[i].take_in(weights.rows[i]);
        sums[i] += row_sum(weights.rows[i] * gradient.rows[i]);
      });
    }
    for_patch_rows([&](int i) {
      const T inverse = softmax[i].inverse_total();
      if (patch_column() == 0 && h.first + patch_row(i) < h.queries)
        statistics[h.statistic(h.first + patch_row(i))] = {softmax[i].largest, inverse,
                                                           sums[i] * inverse};
    });
  });
}

// One tile's weights, and the gradient of its products.
template <class T>
struct TileGradient {
  Patch<T> weights;
  Patch<T> dscores;

  __device__ TileGradient(const Head<T>& h, Source dout, const Statistics<T>* statistics, int query,
                          int key)
      : weights(h.scores(query, key)), dscores(h.weight_gradient(dout, query, key)) {
    for_patch_rows([&](int i) {
      const Statistics<T> s = query + patch_row(i) < h.queries
                                  ? statistics[h.statistic(query + patch_row(i))]
                                  : Statistics<T>{};
      weights.rows[i] = exp_from(weights.rows[i], s.largest) * s.inverse_total;
      dscores.rows[i] = weights.rows[i] * (dscores.rows[i] - s.mean_gradient) * h.p.scale;
    });
  }
};

template <class T>
void backward(const Context& context, const Attention& a, const AttentionGradients& g) {
  const SentProblem<T> sent(context, a);
  const Problem<T> p = sent.problem;
  const Scratch<Statistics<T>> scratch(context, a.queries.rows() * a.heads);
  gather_statistics(context, a, p, g.dout, scratch.data());
  const Statistics<T>* statistics = scratch.data();

  const Tasks by_query(a, a.queries, a.head_size);
  for_each_tile_task<T>(context, by_query.count, [=] __device__(int64_t task) {
    const Head<T> h(p, by_query, task);
    if (h.first >= h.queries) return;
    Patch<T> dq;
    for (int key = 0; key < h.reach(h.first); key += kTile) {
      const TileGradient<T> tile(h, g.dout, statistics, h.first, key);
      Tiles<T>().template add_product<false>(dq, tile.dscores, h.of_keys(p.k).from(key, h.column));
    }
    store_patch(h.of_queries(g.dq, p.row_stride).from(h.first, h.column), dq);
  });

  const Tasks by_key(a, a.keys, a.head_size);
  for_each_tile_task<T>(context, by_key.count, [=] __device__(int64_t task) {
    const Head<T> h(p, by_key, task);
    if (h.first >= h.keys) return;
    Patch<T> dk;
    Patch<T> dv;
    for (int query = 0; query < h.queries; query += kTile) {
      if (h.reach(query) <= h.first) continue;
      TileGradient<T> tile(h, g.dout, statistics, query, h.first);
      Tiles<T>().template add_product<true>(dk, tile.dscores,
                                            h.of_queries(p.q, p.row_stride).from(query, h.column));
      h.drop(tile.weights, query, h.first);
      Tiles<T>().template add_product<true>(dv, tile.weights,
                                            h.of_outputs(g.dout).from(query, h.column));
    }
    store_patch(h.of_keys(g.dk).from(h.first, h.column), dk);
    store_patch(h.of_keys(g.dv).from(h.first, h.column), dv);
  });
}

}  // namespace

void own::attention_forward(const Context& context, const Attention& attention, Target out) {
  (out.dtype == DType::f64 ? forward<double> : forward<float>)(context, attention, out);
}

void attention_backward(const Context& context, const Attention& attention,
                        const AttentionGradients& gradients) {
  (gradients.dout.dtype == DType::f64 ? backward<double> : backward<float>)(context, attention,
                                                                            gradients);
}

}  // namespace stretto::kernels::cuda
