#include "autograd/node.h"
#include "autograd/ops/common.h"
#include "kernels/indexing.h"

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

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  if (weight.dim() != 2)
    fail<ShapeError>("embedding: the weight must be [rows, size]; got {}.", weight.shape());
  const Tensor list = detail::as_indices("embedding", indices).flatten();
  const int64_t count = weight.size(0);
  if (const Tensor strays = list[(list < 0) | (list >= count)]; strays.numel() > 0) {
    fail<IndexError>(
        "embedding: index {} is not one of the table's {} rows. Number ids from 0, or use a larger "
        "table.",
        strays[0].item<int64_t>(), count);
  }
  Shape shape = indices.shape();
  shape.push_back(weight.size(1));
  const Tensor y = index_select(weight.detach(), 0, list).reshape(shape);

  return record(
      "embedding", y, {weight}, save(list),
      [options, table = weight.shape()](const Tensor& dy, Saved saved, Needs needs) {
        RowGradient gradient{saved[0], dy.reshape({saved[0].numel(), table[1]})};
        if (options.padding_idx) {
          const Tensor is_real = gradient.indices != *options.padding_idx;
          gradient = {gradient.indices[is_real], gradient.rows[is_real]};
        }
        if (options.sparse && needs.add_rows(0, gradient)) return Grads(1);
        // A tied table already has a gradient, which takes these rows in place.
        const Tensor rows = detail::conformed(gradient.rows, kernels::compute_type(dy.dtype()));
        const detail::GradientTarget sums(needs, 0, table, rows, MemoryFormat::contiguous);
        if (!sums.accumulate) sums.tensor.zero_();
        kernels::scatter_add(detail::context("embedding", dy.device()), detail::memory(rows),
                             {1, table[0], table[1]},
                             {detail::memory(gradient.indices).as<int64_t>(),
                              gradient.indices.numel(), false, "embedding"},
                             detail::memory(sums.tensor));
        return Grads{sums.tensor};
      });
}

}  // namespace stretto
