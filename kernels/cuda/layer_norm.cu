// Layer normalization (Ba et al., 2016) of each row of x [rows, columns]. RMS normalization is the
// same with a mean of 0. Each array may have its own type, so no cast is a pass of its own.
//
// A block takes a row, and its threads take interleaved Packs of it. The forward pass can first
// compute x itself, as dropout(branch) + residual. It then reads the row, from cache, for the mean,
// for the variance about that mean, and to write y. It saves the mean and 1 / deviation.
//
// In the backward pass a block takes a run of rows. On its way to dx it sums the gradients of
// weight and bias over that run, in shared memory, and reduce.cuh adds up the blocks' sums.
#include <optional>

#include "kernels/cuda/random.cuh"
#include "kernels/cuda/reduce.cuh"

namespace stretto::kernels::cuda {
namespace {

// If `sum` has a result, that is n.x, and each thread first computes its own part of it.
template <class P>
void layer_norm_rows(const Context& context, const DeviceDropoutSum<P>& sum, const LayerNorm& n,
                     Source bias, double eps, Target y) {
  using T = typename P::Value;
  for_each_task(context, grid_for_rows(n.rows, n.columns / P::kSize), [=] __device__(int64_t row) {
    const int64_t first = row * n.columns;
    const int64_t sample = sum.y ? sum.samples.sample_of(row) : 0;
    T total = 0;
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      if (sum.y) sum.write(sample, first + c);
      if (n.mean) total += load<P>(n.x, first + c).sum();
    });
    const T mean = n.mean ? block_sum(total) / n.columns : 0;
    T squares = 0;
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      const P centred = load<P>(n.x, first + c) - mean;
      squares += (centred * centred).sum();
    });
    const T scale = 1 / sqrt(block_sum(squares) / n.columns + static_cast<T>(eps));
    for_thread_packs<P>(n.columns, [&](int64_t c) {
      const P result = multiply_add((load<P>(n.x, first + c) - mean) * scale,
                                    load_or<P>(n.weight, c, 1), load_or<P>(bias, c, 0));
      store(y, first + c, result);
      if (n.narrow_y) store(n.narrow_y, first + c, result);
    });
    if (threadIdx.x > 0) return;
    if (n.mean) n.mean.as<T>()[row] = mean;
    n.inverse_deviation.as<T>()[row] = scale;
  });
}

// `sums` is null, or has the weight's gradient and then the bias's.
template <class P>
__device__ void row_gradients(const LayerNorm& n, const LayerNormGradients& g,
                              const DeviceDropoutSum<P>& branch, int64_t row, P* sums) {
  using T = typename P::Value;
  const int64_t first = row * n.columns;
  const T mean = n.mean ? n.mean.as<T>()[row] : 0;
  const T scale = n.inverse_deviation.as<T>()[row];
  const auto standardised = [&](int64_t c) { return (load<P>(n.x, first + c) - mean) * scale; };
  T offset = 0;
  T slope = 0;
  for_thread_packs<P>(n.columns, [&](int64_t c) {
    const P dy = load<P>(g.dy, first + c);
    const P along_x = dy * standardised(c);
    const P weight = load_or<P>(n.weight, c, 1);
    offset += (dy * weight).sum();
    slope += (along_x * weight).sum();
    if (sums == nullptr) return;
    sums[c / P::kSize] = sums[c / P::kSize] + along_x;
    sums[(n.columns + c) / P::kSize] = sums[(n.columns + c) / P::kSize] + dy;
  });
  if (!g.dx) return;
  offset = n.mean ? block_sum(offset) / n.columns : 0;
  slope = block_sum(slope) / n.columns;
  const int64_t sample = branch.y ? branch.samples.sample_of(row) : 0;
  for_thread_packs<P>(n.columns, [&](int64_t c) {
    P dx =
        (load<P>(g.dy, first + c) * load_or<P>(n.weight, c, 1) - offset - standardised(c) * slope) *
        scale;
    const P earlier = g.accumulate_dx ? load<P>(g.dx, first + c) : P::all(0);
    store(g.dx, first + c, dx + earlier);
    if (g.branch_takes_accumulated) dx = dx + earlier;
    if (branch.y) store(branch.y, first + c, branch.dropped(dx, sample, first + c));
  });
}

template <class P>
void layer_norm_gradients(const Context& context, const LayerNorm& n, const LayerNormGradients& g,
                          const DeviceDropoutSum<P>& branch) {
  constexpr int64_t kEnoughBlocks = 1024;
  constexpr int64_t kMostSharedBytes = 32 << 10;
  const int64_t packs = g.dweight || g.dbias ? 2 * n.columns / P::kSize : 0;
  const int64_t run = packs > 0 ? std::clamp<int64_t>(n.rows / kEnoughBlocks, 4, 32) : 1;
  const int64_t runs = divide_up(n.rows, run);
  const Scratch<P> scratch(context, runs * packs);
  P* partial = scratch.data();
  // Sums that don't fit are kept where they end up.
  const bool fits = packs * int64_t{sizeof(P)} <= kMostSharedBytes;
  Grid grid = grid_for_rows(runs, n.columns / P::kSize);
  const int skipped = grid.shared_bytes / int{sizeof(P)};
  if (fits) grid.shared_bytes += static_cast<int>(packs * sizeof(P));

  for_each_task(context, grid, [=] __device__(int64_t task) {
    P* sums = packs == 0 ? nullptr : fits ? shared_memory<P>() + skipped : partial + task * packs;
    const auto for_own_sums = [&](auto visit) {
      for (int64_t i = threadIdx.x; i < packs / 2; i += blockDim.x) {
        visit(i);
        visit(packs / 2 + i);
      }
    };
    for_own_sums([&](int64_t i) { sums[i] = P::all(0); });
    for (int64_t row = task * run; row < std::min((task + 1) * run, n.rows); ++row)
      row_gradients(n, g, branch, row, sums);
    if (fits) for_own_sums([&](int64_t i) { partial[task * packs + i] = sums[i]; });
  });

  using Sums = ColumnSums<P::kSize, 1>;
  const Source of_blocks{partial, dtype_of<typename P::Value>()};
  const auto of_runs = [=] __device__(RowRun some, int64_t column) {
    P sum = P::all(0);
    some.for_each(
        [&](int64_t i) { sum = sum + load<P>(of_blocks, i * packs * P::kSize + column); });
    return Sums::of(sum);
  };
  const auto finish = [=] __device__(int64_t column, const Sums& sums) {
    if (column < n.columns) store_sums<P>(g.dweight, column, sums.at[0]);
    else store_sums<P>(g.dbias, column - n.columns, sums.at[0]);
  };
  sum_down_rows<P, Sums>(context, runs, packs * P::kSize, of_runs, finish);
}

}  // namespace

void layer_norm_forward(const Context& context, const LayerNorm& norm, Source bias, double eps,
                        Target y) {
  with_pack(y.dtype, can_vectorize(norm.columns, {norm.x, norm.weight, bias, y, norm.narrow_y}),
            [&]<class P>(P) { layer_norm_rows<P>(context, {}, norm, bias, eps, y); });
}

void residual_layer_norm(const Context& context, const DropoutSum& sum, const LayerNorm& norm,
                         Source bias, double eps, Target y) {
  const UploadedSequences samples(context, sum.samples);
  with_pack(y.dtype,
            can_vectorize(norm.columns,
                          {sum.x, sum.residual, norm.x, norm.weight, bias, y, norm.narrow_y}),
            [&]<class P>(P) { layer_norm_rows<P>(context, {sum, samples}, norm, bias, eps, y); });
}

void layer_norm_backward(const Context& context, const LayerNorm& norm, const LayerNormGradients& g,
                         const DropoutSum* branch) {
  std::optional<UploadedSequences> samples;
  if (branch != nullptr) samples.emplace(context, branch->samples);
  with_pack(g.dy.dtype,
            can_vectorize(norm.columns, {norm.x, norm.weight, g.dy, g.dx, g.dweight, g.dbias,
                                         samples ? branch->y : Target()}),
            [&]<class P>(P) {
              layer_norm_gradients<P>(
                  context, norm, g,
                  samples ? DeviceDropoutSum<P>(*branch, *samples) : DeviceDropoutSum<P>{});
            });
}

}  // namespace stretto::kernels::cuda
