// Optimizer steps. The update rules are the CPU's own source.
//
// A model has hundreds of parameters, many of them tiny, so a launch for each would cost more than
// the arithmetic. Instead a table on the device lists them all, cut into chunks of 16,384 values,
// and one launch takes them all (multi-tensor apply). A block takes a chunk, and finds its
// parameter by binary search. LAMB (You et al., 2020) needs norms of whole parameters, so it takes
// three launches. In Adam on sparse rows, a block takes a row.
//
// A step that follows a flagged Fault changes no weight.
#include <vector>

#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

#include "kernels/optimizer_formulas-inl.h"

constexpr int64_t kChunk = 64 * kBlock;

struct Entry {
  ParameterRange range;
  int64_t first_chunk;
  int64_t end_chunk;
  bool is_vectorized;
};

struct Table {
  const Entry* entries;
  int64_t size;
  int64_t chunks;
  FaultFlag flag;

  Grid grid() const { return grid_for_rows(chunks, kChunk); }
  __device__ bool is_stopped() const { return flag.fault->kind != Fault::none; }
  __device__ const Entry& entry_of(int64_t chunk) const {
    return entries[partition_point(size, [&](int64_t i) { return entries[i].end_chunk <= chunk; })];
  }
};

std::vector<Entry> entries_of(std::span<const ParameterRange> ranges) {
  std::vector<Entry> entries(ranges.size());
  int64_t chunks = 0;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const ParameterRange& r = entries[i].range = ranges[i];
    entries[i].first_chunk = chunks;
    entries[i].end_chunk = chunks += divide_up(r.count, kChunk);
    entries[i].is_vectorized =
        can_vectorize(r.count, {r.weights, r.gradients, r.first_moment, r.second_moment, r.extra});
  }
  return entries;
}

// Owns the device memory that its Table points to.
struct UploadedTable {
  std::vector<Entry> host;
  Uploaded<Entry> entries;
  Table table;

  UploadedTable(const Context& context, std::span<const ParameterRange> ranges)
      : host(entries_of(ranges)),
        entries(context, host.data(), std::ssize(host)),
        table{entries.data(), std::ssize(host), host.empty() ? 0 : host.back().end_chunk,
              fault_flag(context, "")} {}
};

struct Writes {
  bool weights;
  bool moments;
};

template <class P, class Rule>
__device__ void update_packs(const ParameterRange& r, int64_t first, Writes writes, Rule rule) {
  using T = typename P::Value;
  const auto at = [](auto array, int64_t index) {
    return reinterpret_cast<P*>(const_cast<T*>(array.template as<T>()) + index);
  };
  for_thread_packs<P>(std::min(int64_t{kChunk}, r.count - first), [&](int64_t offset) {
    const int64_t index = first + offset;
    const auto read = [&](Source array) { return array ? *at(array, index) : P::all(0); };
    P weights = read(r.weights), first_moment = read(r.first_moment),
      second_moment = read(r.second_moment), extra = read(r.extra);
    const P gradients = read(r.gradients);
#pragma unroll
    for (int i = 0; i < P::kSize; ++i) {
      WeightState<T> w{weights.at[i], gradients.at[i], first_moment.at[i], second_moment.at[i],
                       extra.at[i]};
      rule(w);
      weights.at[i] = w.weight;
      first_moment.at[i] = w.first_moment;
      second_moment.at[i] = w.second_moment;
      extra.at[i] = w.extra;
    }
    if (writes.weights) *at(r.weights, index) = weights;
    if (writes.moments && r.first_moment) *at(r.first_moment, index) = first_moment;
    if (writes.moments && r.second_moment) *at(r.second_moment, index) = second_moment;
    if (writes.moments && r.extra) *at(r.extra, index) = extra;
  });
}

// Applies `make_rule(T{})` to each weight of a chunk, in the type T that the parameter has.
template <class MakeRule>
__device__ void update_chunk(const Entry& entry, int64_t chunk, Writes writes, MakeRule make_rule) {
  const ParameterRange r = entry.range;
  const int64_t first = (chunk - entry.first_chunk) * kChunk;
  if (r.weights.dtype == DType::f64)
    update_packs<Pack<double, 1>>(r, first, writes, make_rule(double{}));
  else if (entry.is_vectorized) update_packs<Pack<float, 4>>(r, first, writes, make_rule(float{}));
  else update_packs<Pack<float, 1>>(r, first, writes, make_rule(float{}));
}

template <class Step>
void update_parameters(const Context& context, const Step& step,
                       std::span<const ParameterRange> ranges) {
  const UploadedTable uploaded(context, ranges);
  const Table table = uploaded.table;
  for_each_task(context, table.grid(), [=] __device__(int64_t chunk) {
    if (table.is_stopped()) return;
    const Entry& entry = table.entry_of(chunk);
    update_chunk(entry, chunk, {true, true},
                 [&]<class T>(T) { return update_rule<T>(step, entry.range.size); });
  });
}

__device__ double norm_of_chunks(const double* squares, int64_t begin, int64_t end) {
  double sum = 0;
  for (int64_t i = begin + threadIdx.x; i < end; i += blockDim.x) sum += squares[i];
  return sqrt(block_sum(sum));
}

__device__ void store_block_sum(double* to, double part) {
  const double sum = block_sum(part);
  if (threadIdx.x == 0) *to = sum;
}

// Each launch needs sums over all the chunks of the one before. The last recomputes each update
// direction from the moments, so that none is stored.
void lamb(const Context& context, const LambStep& step, std::span<const ParameterRange> ranges) {
  const UploadedTable uploaded(context, ranges);
  const Table table = uploaded.table;
  const Scratch<double> squares(context, 3 * table.chunks);
  double* of_gradients = squares.data();
  double* of_weights = of_gradients + table.chunks;
  double* of_directions = of_weights + table.chunks;

  for_each_task(context, table.grid(), [=] __device__(int64_t chunk) {
    double sum = 0;
    Entry entry = table.entry_of(chunk);
    entry.range.first_moment = entry.range.second_moment = {};
    update_chunk(entry, chunk, {false, false}, [&]<class T>(T) {
      return [&](WeightState<T>& w) { sum += w.gradient * w.gradient; };
    });
    store_block_sum(of_gradients + chunk, sum);
  });

  for_each_task(context, table.grid(), [=] __device__(int64_t chunk) {
    if (table.is_stopped()) return;
    const Entry& entry = table.entry_of(chunk);
    LambStep clipped = step;
    clipped.gradient_scale = step.scale_for(norm_of_chunks(of_gradients, 0, table.chunks));
    double weights = 0;
    double directions = 0;
    update_chunk(entry, chunk, {false, true}, [&]<class T>(T) {
      return [&, rule = update_rule<T>(clipped, entry.range.size)](WeightState<T>& w) {
        rule(w);
        weights += w.weight * w.weight;
        directions += w.extra * w.extra;
      };
    });
    store_block_sum(of_weights + chunk, weights);
    store_block_sum(of_directions + chunk, directions);
  });

  for_each_task(context, table.grid(), [=] __device__(int64_t chunk) {
    if (table.is_stopped()) return;
    Entry entry = table.entry_of(chunk);
    entry.range.gradients = {};
    const double weights = norm_of_chunks(of_weights, entry.first_chunk, entry.end_chunk);
    const double rate =
        step.rate_for(entry.range.size, weights,
                      norm_of_chunks(of_directions, entry.first_chunk, entry.end_chunk));
    update_chunk(entry, chunk, {true, false}, [&]<class T>(T) {
      return [rate, direction = lamb_direction<T>(step, entry.range.size)](WeightState<T>& w) {
        w.weight = fma(T(-rate), direction(w), w.weight);
      };
    });
  });
}

template <class T>
void update_rows(const Context& context, const RowAdamStep& s) {
  const FaultFlag flag = fault_flag(context, "");
  for_each_task(context, grid_for_rows(s.rows, s.width), [=] __device__(int64_t row) {
    if (flag.fault->kind != Fault::none) return;
    const int64_t index = s.indices[row];
    const T* gradients = s.gradients.as<T>() + row * s.width;
    T* first = s.first_moment.as<T>() + index * (s.first_per_row ? 1 : s.width);
    T* second = s.second_moment.as<T>() + index * (s.second_per_row ? 1 : s.width);
    T sum = 0;
    T squares = 0;
    for_thread_packs<Pack<T, 1>>(s.width, [&](int64_t i) {
      sum += gradients[i];
      squares += gradients[i] * gradients[i];
    });
    const T row_first =
        s.first_per_row ? moving_average(*first, s.beta1, block_sum(sum) / s.width) : 0;
    const T row_second =
        s.second_per_row ? moving_average(*second, s.beta2, block_sum(squares) / s.width) : 0;
    __syncthreads();  // all have read the row's own moments
    if (threadIdx.x == 0 && s.first_per_row) *first = row_first;
    if (threadIdx.x == 0 && s.second_per_row) *second = row_second;
    for_thread_packs<Pack<T, 1>>(s.width, [&](int64_t i) {
      T& weight = s.weights.as<T>()[index * s.width + i];
      WeightState<T> w{weight, gradients[i], s.first_per_row ? row_first : first[i],
                       s.second_per_row ? row_second : second[i]};
      update_row_element(s, w);
      weight = w.weight;
      if (!s.first_per_row) first[i] = w.first_moment;
      if (!s.second_per_row) second[i] = w.second_moment;
    });
  });
}

}  // namespace

void optimizer_step(const Context& context, const SgdStep& step,
                    std::span<const ParameterRange> ranges) {
  update_parameters(context, step, ranges);
}

void optimizer_step(const Context& context, const AdamStep& step,
                    std::span<const ParameterRange> ranges) {
  update_parameters(context, step, ranges);
}

void optimizer_step(const Context& context, const RootMeanSquareStep& step,
                    std::span<const ParameterRange> ranges) {
  update_parameters(context, step, ranges);
}

void optimizer_step(const Context& context, const LambStep& step,
                    std::span<const ParameterRange> ranges) {
  lamb(context, step, ranges);
}

void row_adam_step(const Context& context, const RowAdamStep& step) {
  (step.weights.dtype == DType::f64 ? update_rows<double> : update_rows<float>)(context, step);
}

}  // namespace stretto::kernels::cuda
