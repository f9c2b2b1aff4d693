// Attention on tensor cores, in bf16 or f16: out = dropout(softmax(scale Q K^T + mask)) V.
//
// It follows FlashAttention-2 (Dao, 2023), and never stores the scores. A block owns 64 rows of one
// head, and walks the other side a tile at a time. While it multiplies one tile, cp.async fetches
// the next (double buffering). Tiles that causality or a window hides are skipped.
//
//   Forward          owns queries, and walks the keys with an online softmax. It saves each
//                      query's log-sum-exp, from which the other two get the weights again.
//   QueryGradients   owns queries, and walks the keys.
//   KeyGradients     owns keys, and walks the queries of every head that shares them. Its
//                      matrices are the transposes of the others'.
//
// Computing the scores in both gradient kernels costs two more GEMMs than one kernel would, but
// each sum has a single writer. So there are no atomics, and results repeat bit for bit.
//
// Scores are kept in units of log 2, since the hardware's exponential is 2^x. Heads are padded with
// zeros to 64 or 128 values. Read warp_matrix.cuh first.
#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/warp_matrix.cuh"

namespace stretto::kernels::cuda {
namespace {

using PerRow = Pack<float, 2>;  // for the two rows that a thread holds

// The rows of a walked tile. A wider head leaves fewer registers for scores.
template <int kHead>
constexpr int kStep = kHead > 64 ? 32 : 64;

// The tile of queries and keys that a block is at.
struct Corner {
  int head;
  int query;
  int key;
};

// A tile's dropout mask, as bits. A call of the generator serves four neighbouring keys, which
// different threads hold, so the block makes the mask together.
template <int kQueries, int kKeys>
struct KeptBits {
  static constexpr int kWords = kKeys / 32;
  std::uint32_t words[kQueries * kWords];

  __device__ void generate(const Sample<float>& s, Corner at) {
    const int word = static_cast<int>(threadIdx.x);
    if (s.p.drop.p == 0 || word >= kQueries * kWords) return;
    const int64_t first = Attention::first_random_index(at.head, at.query + word / kWords) +
                          (at.key + word % kWords * 32);
    std::uint32_t bits = 0;
#pragma unroll 1
    for (int key = 0; key < 32; key += 4) {
      const Pack<float, 4> kept = s.p.drop(Pack<float, 4>::all(1), s.number, first + key);
      unrolled<4>([&](int i) { bits |= (kept.at[i] != 0 ? 1U : 0U) << (key + i); });
    }
    words[word] = bits;
  }

  __device__ float factor(const Sample<float>& s, int query, int key) const {
    return (words[query * kWords + key / 32] >> key % 32 & 1U) != 0 ? s.p.drop.gain : 0;
  }
};

// Turns Q K^T into scores, which are -inf where a query may not see a key.
template <bool kTransposed, int kColumns>
__device__ void scale_and_mask(WarpMatrix<kColumns>& scores, const Sample<float>& s, Corner at) {
  const auto for_each_score = [&](auto visit) {
    scores.for_each([&](int which, int column, float& score) {
      visit(at.query + (kTransposed ? column : held_row(which)),
            at.key + (kTransposed ? held_row(which) : column), score);
    });
  };
  const float scale = s.p.scale * std::numbers::log2e_v<float>;
  for_each_score([&](int /*query*/, int /*key*/, float& score) { score *= scale; });
  if (const float slope = s.p.slope(at.head) * std::numbers::log2e_v<float>; slope != 0)
    for_each_score(
        [&](int query, int key, float& score) { score -= slope * s.distance(query, key); });
  if (s.all_see(at.query, at.query + (kTransposed ? kColumns : kOwnRows) - 1, at.key,
                at.key + (kTransposed ? kOwnRows : kColumns) - 1))
    return;
  for_each_score([&](int query, int key, float& score) {
    if (!s.sees(query, key)) score = -INFINITY;
  });
}

// Calls `use(step, stage)` for each step, once `fetch(step, stage)` has filled that stage.
template <class Stage, class Fetch, class Use>
__device__ void walk(int steps, Stage (&stages)[2], Fetch fetch, Use use) {
  if (steps > 0) fetch(0, stages[0]);
  for (int step = 0;; ++step) {
    wait_for_copies();
    if (step == steps) return;
    __syncthreads();  // this stage is whole, and every warp has finished with the other
    if (step + 1 < steps) fetch(step + 1, stages[(step + 1) % 2]);
    use(step, stages[step % 2]);
  }
}

// A head's rows from one query on, in an array whose rows have this stride.
template <class E>
__device__ Rows<E> query_rows(const Sample<float>& s, E* values, int64_t stride, Corner at) {
  return {values + s.query_offset(at.query, at.head, stride), stride, s.queries - at.query,
          static_cast<int>(s.p.head_size)};
}

template <class E>
__device__ Rows<E> key_rows(const Sample<float>& s, E* values, Corner at) {
  return {values + s.key_offset(at.key, at.head), s.p.key_stride, s.keys - at.key,
          static_cast<int>(s.p.head_size)};
}

template <class E, int kHead>
struct KeyStage {
  Tile<E, kStep<kHead>, kHead> k, v;
  KeptBits<kOwnRows, kStep<kHead>> kept;
};

// Calls `use(scores, stage)` for each tile of keys that the block's queries see.
template <class E, int kHead, class Use>
__device__ void walk_keys(const Sample<float>& s, Corner own, Tile<E, kOwnRows, kHead>& q,
                          KeyStage<E, kHead> (&stages)[2], Use use) {
  const TileRange keys = s.keys_seen(own.query, kOwnRows, kStep<kHead>);
  const auto corner = [&](int step) {
    return Corner{own.head, own.query, keys.first + step * kStep<kHead>};
  };
  q.fetch(query_rows(s, s.p.q.as<E>(), s.p.row_stride, own));
  walk(
      keys.count, stages,
      [&](int step, KeyStage<E, kHead>& stage) {
        stage.k.fetch(key_rows(s, s.p.k.as<E>(), corner(step)));
        stage.v.fetch(key_rows(s, s.p.v.as<E>(), corner(step)));
        stage.kept.generate(s, corner(step));
      },
      [&](int step, const KeyStage<E, kHead>& stage) {
        WarpMatrix<kStep<kHead>> scores;
        scores.add_product(q, stage.k);
        scale_and_mask<false>(scores, s, corner(step));
        use(scores, stage);
      });
}

template <class Merge>
__device__ PerRow across_quad(const PerRow& parts, Merge merge) {
  return PerRow::of([&](int which) { return warp_reduce<kQuad>(parts.at[which], merge); });
}

template <class E, int kHead>
struct Forward {
  Tile<E, kOwnRows, kHead> q;
  KeyStage<E, kHead> stages[2];

  struct Arrays {
    E* out;
    float* log_totals;
  };

  __device__ void run(const Sample<float>& s, Corner own, const Arrays& arrays) {
    if (own.query >= s.queries) return;
    WarpMatrix<kHead> out;
    PerRow largest = PerRow::all(std::numeric_limits<float>::lowest());  // -inf would give NaN
    PerRow total = PerRow::all(0);
    walk_keys(s, own, q, stages, [&](auto& scores, const KeyStage<E, kHead>& stage) {
      const PerRow before = largest;
      scores.for_each([&](int which, int /*key*/, float score) {
        largest.at[which] = std::fmax(largest.at[which], score);
      });
      largest = across_quad(largest, Larger{});
      // What has been summed so far is relative to the earlier maximum.
      const PerRow shrink =
          PerRow::of([&](int i) { return fast_exp2(before.at[i] - largest.at[i]); });
      total = total * shrink;
      out.for_each([&](int which, int /*column*/, float& sum) { sum *= shrink.at[which]; });
      scores.for_each([&](int which, int /*key*/, float& score) {
        score = fast_exp2(score - largest.at[which]);
        total.at[which] += score;
      });
      if (s.p.drop.p > 0)
        scores.for_each([&](int which, int key, float& weight) {
          weight *= stage.kept.factor(s, held_row(which), key);
        });
      out.add_product(scores, stage.v);
    });
    total = across_quad(total, Plus{});
    out.write(query_rows(s, arrays.out, s.p.heads * s.p.head_size, own),
              PerRow::of([&](int i) { return total.at[i] == 0 ? 0 : 1 / total.at[i]; }));
    unrolled<2>([&](int which) {
      const int query = own.query + held_row(which);
      if (query < s.queries && lane_number() % kQuad == 0)
        arrays.log_totals[s.statistic(query, own.head)] =
            total.at[which] == 0 ? 0 : largest.at[which] + std::log2(total.at[which]);
    });
  }
};

// The softmax's gradient is weight * (its gradient - the mean of those under the softmax). That
// mean equals the dot product of the output and its gradient.
struct alignas(8) QueryStatistics {
  float log_total;
  float mean_gradient;
};

template <class E>
struct GradientArrays {
  const E* out;
  const float* log_totals;
  const E* dout;
  QueryStatistics* statistics;  // QueryGradients writes them, and KeyGradients reads them
  E *dq, *dk, *dv;
};

template <class E>
__device__ QueryStatistics statistics_of(const Sample<float>& s, int query, int head,
                                         const GradientArrays<E>& arrays) {
  using P = Pack<float, kVector>;
  const bool is_inside = query < s.queries;
  const int64_t first = s.query_offset(query, head, s.p.heads * s.p.head_size);
  float dot = 0;
  for (int64_t column = int64_t{lane_number() % kQuad} * kVector;
       is_inside && column < s.p.head_size; column += int64_t{kQuad} * kVector)
    dot +=
        (load_stored<P>(arrays.out + first + column) * load_stored<P>(arrays.dout + first + column))
            .sum();
  const QueryStatistics found{is_inside ? arrays.log_totals[s.statistic(query, head)] : 0,
                              warp_reduce<kQuad>(dot, Plus{})};
  if (is_inside && lane_number() % kQuad == 0) arrays.statistics[s.statistic(query, head)] = found;
  return found;
}

template <class E, int kHead>
struct QueryGradients {
  using Arrays = GradientArrays<E>;
  Tile<E, kOwnRows, kHead> q, dout;
  KeyStage<E, kHead> stages[2];

  __device__ void run(const Sample<float>& s, Corner own, const Arrays& arrays) {
    if (own.query >= s.queries) return;
    dout.fetch(query_rows(s, arrays.dout, s.p.heads * s.p.head_size, own));
    const QueryStatistics held[2] = {statistics_of(s, own.query + held_row(0), own.head, arrays),
                                     statistics_of(s, own.query + held_row(1), own.head, arrays)};
    WarpMatrix<kHead> dq;
    walk_keys(s, own, q, stages, [&](auto& scores, const KeyStage<E, kHead>& stage) {
      WarpMatrix<kStep<kHead>> gradients;  // of the weights, and then of the scores
      gradients.add_product(dout, stage.v);
      if (s.p.drop.p > 0)
        gradients.for_each([&](int which, int key, float& gradient) {
          gradient *= stage.kept.factor(s, held_row(which), key);
        });
      gradients.for_each(
          [&](int which, int /*key*/, float& gradient, float score) {
            gradient =
                fast_exp2(score - held[which].log_total) * (gradient - held[which].mean_gradient);
          },
          scores);
      dq.add_product(gradients, stage.k);
    });
    dq.write(query_rows(s, arrays.dq, s.p.row_stride, own), PerRow::all(s.p.scale));
  }
};

template <class E, int kHead>
struct KeyGradients {
  using Arrays = GradientArrays<E>;
  static constexpr int kQueries = kStep<kHead>;

  struct Stage {
    Tile<E, kQueries, kHead> q, dout;
    QueryStatistics statistics[kQueries];
    KeptBits<kQueries, kOwnRows> kept;

    __device__ void fetch(const Sample<float>& s, Corner at, const Arrays& arrays) {
      q.fetch(query_rows(s, s.p.q.as<E>(), s.p.row_stride, at));
      dout.fetch(query_rows(s, arrays.dout, s.p.heads * s.p.head_size, at));
      const int query = at.query + static_cast<int>(threadIdx.x);
      if (threadIdx.x < kQueries)
        start_copy<sizeof(QueryStatistics)>(
            &statistics[threadIdx.x],
            &arrays.statistics[s.statistic(std::min(query, s.queries - 1), at.head)],
            query < s.queries);
      kept.generate(s, at);
    }
  };

  Tile<E, kOwnRows, kHead> k, v;
  Stage stages[2];

  // `own.head` is the first of the heads that share the keys.
  __device__ void run(const Sample<float>& s, Corner own, const Arrays& arrays) {
    if (own.key >= s.keys) return;
    k.fetch(key_rows(s, s.p.k.as<E>(), own));
    v.fetch(key_rows(s, s.p.v.as<E>(), own));
    const TileRange queries = s.queries_seeing(own.key, kOwnRows, kQueries);
    const auto corner = [&](int step) {
      return Corner{own.head + step / queries.count,
                    queries.first + step % queries.count * kQueries, own.key};
    };
    WarpMatrix<kHead> dk;
    WarpMatrix<kHead> dv;
    walk(
        s.p.group * queries.count, stages,
        [&](int step, Stage& stage) { stage.fetch(s, corner(step), arrays); },
        [&](int step, const Stage& stage) {
          WarpMatrix<kQueries> weights;
          weights.add_product(k, stage.q);
          scale_and_mask<true>(weights, s, corner(step));
          WarpMatrix<kQueries> gradients;
          gradients.add_product(v, stage.dout);
          weights.for_each(
              [&](int which, int query, float& weight, float& gradient) {
                const QueryStatistics of_query = stage.statistics[query];
                const float kept =
                    s.p.drop.p > 0 ? stage.kept.factor(s, query, held_row(which)) : 1;
                weight = fast_exp2(weight - of_query.log_total);
                gradient = weight * fma(gradient, kept, -of_query.mean_gradient);
                weight *= kept;
              },
              gradients);
          dv.add_product(weights, stage.dout);
          dk.add_product(gradients, stage.q);
        });
    dk.write(key_rows(s, arrays.dk, own), PerRow::all(s.p.scale));
    dv.write(key_rows(s, arrays.dv, own), PerRow::all(1));
  }
};

// A Block is the contents of shared memory, with the function that uses them. There is one for each
// 64 rows of each head of each sample. Under a causal mask the last queries and the first keys have
// the most work, so they start first.
template <class Block>
__global__ void __launch_bounds__(kMmaThreads, 1)
    flash_attention(Problem<float> p, int64_t tiles, bool owns_keys,
                    typename Block::Arrays arrays) {
  const int sharing = owns_keys ? p.group : 1;
  int64_t sample = blockIdx.x;
  const int64_t tile = take(sample, tiles);
  const auto head = static_cast<int>(take(sample, p.heads / sharing)) * sharing;
  const auto row = static_cast<int>(owns_keys ? tile : tiles - 1 - tile) * kOwnRows;
  shared_memory<Block>()->run({p, sample}, {head, row, row}, arrays);
}

template <class Block>
void launch_blocks(const Context& context, const Attention& a, const Problem<float>& p,
                   bool owns_keys, const typename Block::Arrays& arrays) {
  const int64_t tiles = divide_up((owns_keys ? a.keys : a.queries).longest(), kOwnRows);
  launch(context, flash_attention<Block>,
         {.tasks = a.queries.count * a.heads / (owns_keys ? a.group : 1) * tiles,
          .threads = kMmaThreads,
          .shared_bytes = sizeof(Block),
          .loops = false},
         p, tiles, owns_keys, arrays);
}

// Calls `body(E{}, padded head size as a type)`.
template <class Body>
void with_head(const Attention& a, Body body) {
  const auto sized = [&](auto value) {
    if (a.head_size <= 64) body(value, std::integral_constant<int, 64>{});
    else body(value, std::integral_constant<int, kWidestFlashHead>{});
  };
  if (a.q.dtype == DType::bf16) sized(__nv_bfloat16{});
  else sized(__half{});
}

}  // namespace

void flash_attention_forward(const Context& context, const Attention& a, Target out,
                             Target log_totals) {
  const UploadedProblem<float> uploaded(context, a);
  with_head(a, [&]<class E, class Size>(E, Size) {
    launch_blocks<Forward<E, Size::value>>(context, a, uploaded.problem, false,
                                           {out.as<E>(), log_totals.as<float>()});
  });
}

void flash_attention_backward(const Context& context, const Attention& a, Source out,
                              Source log_totals, const AttentionGradients& g) {
  const UploadedProblem<float> uploaded(context, a);
  const Scratch<QueryStatistics> statistics(context, a.queries.rows() * a.heads);
  with_head(a, [&]<class E, class Size>(E, Size) {
    const GradientArrays<E> arrays{out.as<E>(),       log_totals.as<float>(), g.dout.as<E>(),
                                   statistics.data(), g.dq.as<E>(),           g.dk.as<E>(),
                                   g.dv.as<E>()};
    launch_blocks<QueryGradients<E, Size::value>>(context, a, uploaded.problem, false, arrays);
    launch_blocks<KeyGradients<E, Size::value>>(context, a, uploaded.problem, true, arrays);
  });
}

}  // namespace stretto::kernels::cuda
