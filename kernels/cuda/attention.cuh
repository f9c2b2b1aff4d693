// What the attention kernels share: the problem as a kernel reads it, and which keys a query sees.
#pragma once

#include "kernels/cuda/random.cuh"

namespace stretto::kernels::cuda {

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

  __device__ T slope(int head) const {
    return slopes != nullptr ? static_cast<T>(slopes[head]) : 0;
  }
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

// The tiles of `size` rows that hold those from `begin` up to `end`.
struct TileRange {
  int first;  // row
  int count;

  __device__ TileRange(int begin, int end, int size)
      : first(std::max(begin, 0) / size * size),
        count(end > std::max(begin, 0) ? (end - first + size - 1) / size : 0) {}
};

// One sample's queries and keys. Positions in it fit 32 bits, which saves registers.
template <class T>
struct Sample {
  const Problem<T>& p;
  int64_t number;
  int64_t first_query_row = p.queries.start(number);
  int64_t first_key_row = p.keys.start(number);
  int queries = static_cast<int>(p.queries.length(number));
  int keys = static_cast<int>(p.keys.length(number));

  // How far a query is ahead of a key. The last of each are level.
  __device__ int lead(int query, int key) const { return query + keys - queries - key; }
  __device__ T distance(int query, int key) const { return static_cast<T>(abs(lead(query, key))); }
  __device__ int least_lead() const { return p.causal ? 0 : 1 - p.window; }

  __device__ bool sees(int query, int key) const {
    return query < queries && key < keys && lead(query, key) >= least_lead() &&
           lead(query, key) < p.window &&
           (p.key_mask == nullptr || p.key_mask[first_key_row + key]);
  }
  // Whether the queries from `query` to `last_query` see all the keys from `key` to `last_key`.
  __device__ bool all_see(int query, int last_query, int key, int last_key) const {
    return p.key_mask == nullptr && sees(query, last_key) && sees(last_query, key);
  }

  // The tiles of keys that any of `count` queries may see, and the converse.
  __device__ TileRange keys_seen(int query, int count, int tile) const {
    return {lead(query, 0) - p.window + 1, std::min(lead(query + count, 0) - least_lead(), keys),
            tile};
  }
  __device__ TileRange queries_seeing(int key, int count, int tile) const {
    return {least_lead() - lead(0, key), std::min(p.window - 1 - lead(0, key + count), queries),
            tile};
  }

  // Where a head's part of a row starts.
  __device__ int64_t query_offset(int query, int head, int64_t stride) const {
    return (first_query_row + query) * stride + head * p.head_size;
  }
  __device__ int64_t key_offset(int key, int head) const {
    return (first_key_row + key) * p.key_stride + head / p.group * p.head_size;
  }
  // A query's place in an array [rows, heads].
  __device__ int64_t statistic(int query, int head) const {
    return (first_query_row + query) * p.heads + head;
  }
};

}  // namespace stretto::kernels::cuda
