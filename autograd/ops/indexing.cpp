// Picking and placing elements by tensors of indices.
#include "kernels/indexing.h"

#include "autograd/ops/common.h"

namespace stretto {
namespace {

using detail::as_indices;
using detail::axis_of;
using detail::conformed;
using detail::wrap_dim;

// `index` is one list, or has a list for each line along `dim`.
kernels::Indices indices_of(const char* op, const Tensor& index, int64_t dim, bool per_line) {
  return {array_of(index).as<int64_t>(), per_line ? index.size(dim) : index.numel(), per_line, op};
}

// The part of x that an index of `shape` reaches: all of `dim`, and the start of the others.
Tensor reached_part(const char* op, Tensor x, int64_t dim, const Shape& shape) {
  const Shape whole = x.shape();
  if (shape.size() != whole.size())
    fail<ShapeError>("{}: the index's shape {} must have as many dimensions as {}.", op, shape,
                     whole);
  for (int64_t d = 0; d < shape.size(); ++d) {
    if (d == dim || shape[d] == whole[d]) continue;
    if (shape[d] > whole[d])
      fail<ShapeError>("{}: the index's shape {} is larger than {} in dimension {}.", op, shape,
                       whole, d);
    x = x.narrow(d, 0, shape[d]);
  }
  return x;
}

// A copy of x with `source` written or added at `index`.
Tensor placed(const char* op, const Tensor& x, int64_t dim, const Tensor& index, bool per_line,
              const Tensor& source, bool adds) {
  detail::require_same_type(op, x, "source", source);
  const auto guard = no_grad();
  const DType dtype = adds ? kernels::compute_type(x.dtype()) : x.dtype();
  const Tensor result = empty(x.shape(), {dtype, x.device()}).copy_(x);
  const Tensor part = per_line ? reached_part(op, result, dim, index.shape()) : result;
  const Tensor dense = conformed(part, dtype);
  const Tensor values = conformed(source, dtype);
  (adds ? kernels::scatter_add : kernels::scatter)(
      KernelCall(op, x.device()), array_of(values), axis_of(dense.shape(), dim),
      indices_of(op, index, dim, per_line), array_of(dense));
  if (!dense.is_same(part)) part.copy_(dense);
  return result.to(x.dtype());
}

Tensor index_list(const char* op, const Tensor& index, Device device) {
  if (index.dim() > 1)
    fail<ShapeError>(
        "{}: the index must have one dimension; got shape {}. Flatten it, or use gather.", op,
        index.shape());
  return as_indices(op, index, device);
}

// The row-major positions of the non-zero elements. The host must know their number, so this waits
// for a GPU.
Tensor marked_positions(const Tensor& x) {
  STRETTO_TRACE(marked_positions(x), "marked_positions", {x});
  const std::vector<std::uint8_t> marks = x.to(DType::boolean).to_vector<std::uint8_t>();
  std::vector<int64_t> positions;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (marks[i] != 0) positions.push_back(static_cast<int64_t>(i));
  }
  return tensor(positions, x.device());
}

}  // namespace

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  STRETTO_TRACE(index_select(x, dim, index), "index_select", {x, index}, {dim});
  dim = wrap_dim("index_select", dim, x.dim());
  const Tensor list = index_list("index_select", index, x.device());
  // Working in x's own memory order moves the longest runs, and keeps images channels-last.
  const Shape order = detail::memory_order(detail::layout_of(x));
  const Tensor values = conformed(x, order, x.dtype());
  const Tensor y =
      detail::empty_in_order(detail::with_size(x.shape(), dim, list.numel()), order, options_of(x));
  kernels::gather(KernelCall("index_select", x.device()), array_of(values),
                  axis_of(x.shape().permuted(order), detail::inverse_order(order)[dim]),
                  indices_of("index_select", list, 0, false), array_of(y));
  return record(
      "index_select", y, {x}, save(list),
      [dim, shape = x.shape()](const Tensor& dy, Saved saved, Needs /*needs*/) {
        return Grads{index_add(zeros({}, options_of(dy)).expand(shape), dim, saved[0], dy)};
      });
}

Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim("index_add", dim, x.dim());
  const Tensor list = index_list("index_add", index, x.device());
  detail::require_shape("index_add", "source", source,
                        detail::with_size(x.shape(), dim, list.numel()), x);
  return record("index_add", placed("index_add", x, dim, list, false, source, true), {x, source},
                save(list), [dim](const Tensor& dy, Saved saved, Needs needs) {
                  return Grads{dy, needs[1] ? index_select(dy, dim, saved[0]) : Tensor()};
                });
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  STRETTO_TRACE(gather(x, dim, index), "gather", {x, index}, {dim});
  dim = wrap_dim("gather", dim, x.dim());
  const Tensor lists = as_indices("gather", index, x.device());
  const Tensor values =
      conformed(reached_part("gather", x.detach(), dim, index.shape()), x.dtype());
  const Tensor y = empty(index.shape(), options_of(x));
  kernels::gather(KernelCall("gather", x.device()), array_of(values), axis_of(values.shape(), dim),
                  indices_of("gather", lists, dim, true), array_of(y));
  return record(
      "gather", y, {x}, save(lists),
      [dim, shape = x.shape()](const Tensor& dy, Saved saved, Needs /*needs*/) {
        return Grads{scatter_add(zeros({}, options_of(dy)).expand(shape), dim, saved[0], dy)};
      });
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  dim = wrap_dim("scatter", dim, x.dim());
  const Tensor lists = as_indices("scatter", index, x.device());
  const Tensor values = source.is_tensor()
                            ? reached_part("scatter", source.tensor(), -1, index.shape())
                            : full(index.shape(), source.number(), options_of(x));
  return record("scatter", placed("scatter", x, dim, lists, true, values, false), {x, values},
                save(lists), [dim](const Tensor& dy, Saved saved, Needs needs) {
                  const Tensor& index = saved[0];
                  Grads grads{needs[0] ? scatter(dy, dim, index, 0) : Tensor(), Tensor()};
                  if (needs[1]) {  // a value that a later one overwrote gets no gradient
                    const Tensor numbers =
                        arange(index.numel(), index.device()).view(index.shape());
                    const Tensor survivors = gather(
                        scatter(zeros_like(dy, DType::i64), dim, index, numbers), dim, index);
                    grads[1] = where(survivors == numbers, gather(dy, dim, index), 0);
                  }
                  return grads;
                });
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = wrap_dim("scatter_add", dim, x.dim());
  const Tensor lists = as_indices("scatter_add", index, x.device());
  const Tensor values = reached_part("scatter_add", source, -1, index.shape());
  return record("scatter_add", placed("scatter_add", x, dim, lists, true, values, true),
                {x, values}, save(lists), [dim](const Tensor& dy, Saved saved, Needs needs) {
                  return Grads{dy, needs[1] ? gather(dy, dim, saved[0]) : Tensor()};
                });
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  if (mask.dtype() != DType::boolean)
    fail<DTypeError>("masked_select: the mask must be bool; got {}.", mask.dtype());
  const Shape shape = detail::broadcast_shapes("masked_select", x.shape(), mask.shape());
  return x.expand(shape)[mask.expand(shape)];
}

Tensor nonzero(const Tensor& x) {
  STRETTO_TRACE(nonzero(x), "nonzero", {x});
  const Tensor positions = marked_positions(x).unsqueeze(1);
  const Shape strides =
      detail::dense_strides(x.shape(), detail::order_of(MemoryFormat::contiguous, x.dim()));
  const auto as_tensor = [&](const Shape& sizes) {
    return tensor(std::vector(sizes.begin(), sizes.end()), x.device());
  };
  return floor_divide(positions, as_tensor(strides)) % as_tensor(x.shape());
}

Tensor one_hot(const Tensor& labels, int64_t num_classes) {
  const Tensor matches = as_indices("one_hot", labels, labels.device()).unsqueeze(-1) ==
                         arange(num_classes, labels.device());
  if (const Tensor strays = labels[~any(matches, -1)]; strays.numel() > 0) {
    fail<IndexError>(
        "one_hot: label {} is not one of the {} classes. Number labels from 0, or raise "
        "num_classes.",
        strays[0].item<int64_t>(), num_classes);
  }
  return matches.to(DType::i64);
}

Tensor Tensor::operator[](const Tensor& indices) const {
  if (indices.dtype() == DType::boolean) {
    if (indices.dim() > dim() || indices.shape() != shape().slice(0, indices.dim())) {
      fail<ShapeError>("indexing: the mask's shape {} must equal the first sizes of {}.",
                       indices.shape(), shape());
    }
    return index_select(indices.dim() == 0 ? unsqueeze(0) : flatten(0, indices.dim() - 1), 0,
                        marked_positions(indices));
  }
  const Tensor rows = index_select(*this, 0, indices.flatten());
  Shape sizes = indices.shape();
  for (int64_t d = 1; d < dim(); ++d) sizes.push_back(size(d));
  return rows.reshape(sizes);
}

}  // namespace stretto
