#include "autograd/node.h"
#include "autograd/ops/common.h"
#include "kernels/indexing.h"
#include "tensor/quantized.h"

namespace stretto {

RowGradient detail::merge_rows(const Tensor& indices, const Tensor& rows) {
  if (indices.numel() == 0) return {indices, rows};
  const auto [sorted, order] = sort(indices);
  const Tensor is_new = sorted != pad(sorted, {1, -1}, PadMode::constant, -1);
  const Tensor distinct = sorted[is_new];
  const Tensor sums =
      zeros({}, options_of(rows)).expand(with_size(rows.shape(), 0, distinct.numel()));
  return {distinct, index_add(sums, 0, cumsum(is_new, 0) - 1, rows[order])};
}

namespace {

constexpr const char* kEmbedding = "embedding";

kernels::Indices rows_named(const Tensor& list) {
  return {array_of(list).as<int64_t>(), list.numel(), false, kEmbedding, false};
}

// Ids that are on a GPU already are checked by its kernel.
void check_on_host(const Tensor& list, int64_t count) {
  if (detail::is_gpu(list.device())) return;
  if (const Tensor strays = list[(list < 0) | (list >= count)]; strays.numel() > 0) {
    fail<IndexError>(
        "embedding: index {} is not one of the table's {} rows. Number ids from 0, or use a larger "
        "table.",
        strays[0].item<int64_t>(), count);
  }
}

Grads backward(const EmbeddingOptions& options, const Shape& table, const Tensor& list,
               const Tensor& dy, Needs needs) {
  RowGradient gradient{list, dy.reshape({list.numel(), table[1]})};
  if (options.padding_idx) {
    const Tensor is_real = list != *options.padding_idx;
    gradient = options.sparse ? RowGradient{list[is_real], gradient.rows[is_real]}
                              : RowGradient{list, where(is_real.unsqueeze(1), gradient.rows, 0)};
  }
  if (options.sparse && needs.add_rows(0, gradient)) return Grads(1);
  // A tied table already has a gradient, which takes these rows in place.
  const Tensor rows = detail::conformed(gradient.rows, kernels::compute_type(dy.dtype()));
  const Tensor places = detail::as_indices(kEmbedding, gradient.indices, dy.device());
  const detail::GradientTarget sums(needs, 0, table, rows, MemoryFormat::contiguous, rows.dtype());
  if (!sums.accumulate) sums.tensor.zero_();
  kernels::scatter_add(KernelCall(kEmbedding, dy.device()), array_of(rows), {1, table[0], table[1]},
                       rows_named(places), array_of(sums.tensor));
  return Grads{sums.tensor};
}

// Looks up rows of bytes, and dequantises only those.
Tensor quantized_rows(const Tensor& indices, const Tensor& table) {
  const Tensor bytes = embedding(indices, table.flatten(1));
  const Tensor rows = detail::widened(bytes.view({indices.numel(), table.size(1), table.size(2)}));
  return rows.view(detail::with_size(bytes.shape(), indices.dim(), rows.size(1)));
}

}  // namespace

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  STRETTO_TRACE(embedding(indices, weight, options), "embedding", {weight, indices});
  if (detail::is_quantized(weight)) return quantized_rows(indices, weight);
  if (weight.dim() != 2)
    fail<ShapeError>("embedding: the weight must be [rows, size]; got {}.", weight.shape());
  // Ids on the host stay there, so that a sparse gradient's rows are counted without waiting.
  const Tensor list = detail::as_indices(kEmbedding, indices, indices.device()).flatten();
  check_on_host(list, weight.size(0));
  const Tensor places = detail::as_indices(kEmbedding, list, weight.device());
  const Tensor table = detail::conformed(weight, weight.dtype());
  Shape shape = indices.shape();
  shape.push_back(weight.size(1));
  const Tensor y = empty(shape, options_of(weight));
  kernels::gather(KernelCall(kEmbedding, y.device()), array_of(table),
                  {1, table.size(0), table.size(1)}, rows_named(places), array_of(y));
  return record(kEmbedding, y, {weight}, save(list),
                [options, sizes = weight.shape()](const Tensor& dy, Saved saved, Needs needs) {
                  return backward(options, sizes, saved[0], dy, needs);
                });
}

}  // namespace stretto
