// Sorting and its relatives. Each finds indices and then gathers, which brings the gradient.
#include "autograd/ops/common.h"
#include "kernels/indexing.h"

namespace stretto {
namespace {

Tensor first_in_order(const char* op, const Tensor& x, int64_t dim, std::optional<int64_t> count,
                      bool descending) {
  STRETTO_TRACE(first_in_order(op, x, dim, count, descending), "topk", {x}, {dim, descending});
  dim = detail::wrap_dim(op, dim, x.dim());
  const int64_t k = count.value_or(x.size(dim));
  if (k < 0 || k > x.size(dim))
    fail<IndexError>("{}: can't choose {} from dimension {} of shape {}.", op, k, dim, x.shape());
  const Tensor values = detail::conformed(x, kernels::compute_type(x.dtype()));
  Tensor indices = empty(detail::with_size(x.shape(), dim, k), {DType::i64, x.device()});
  kernels::arg_sort(KernelCall(op, x.device()), array_of(values), detail::axis_of(x.shape(), dim),
                    k, descending, array_of(indices).as<int64_t>());
  return indices;
}

Tensor extreme_index(const char* op, const Tensor& x, std::optional<int64_t> dim, bool keepdim,
                     bool largest) {
  if (!dim)
    return extreme_index(op, x.flatten(), 0, false, largest)
        .view(Shape::filled(keepdim ? x.dim() : 0, 1));
  // The smallest real is the largest of the negated ones, where a NaN still comes first.
  const bool negates = !largest && is_floating(x.dtype());
  const Tensor index = first_in_order(op, negates ? -x.detach() : x, *dim, 1, largest || negates);
  return keepdim ? index : index.squeeze(*dim);
}

Selection extreme(const char* op, const Tensor& x, int64_t dim, bool keepdim, bool largest) {
  const Tensor index = extreme_index(op, x, dim, true, largest);
  const Tensor values = gather(x, dim, index);
  return keepdim ? Selection{values, index} : Selection{values.squeeze(dim), index.squeeze(dim)};
}

}  // namespace

Tensor argsort(const Tensor& x, int64_t dim, bool descending) {
  return first_in_order("sort", x, dim, {}, descending);
}

Selection sort(const Tensor& x, int64_t dim, bool descending) {
  const Tensor indices = argsort(x, dim, descending);
  return {gather(x, dim, indices), indices};
}

Selection topk(const Tensor& x, int64_t k, int64_t dim, bool largest) {
  const Tensor indices = first_in_order("topk", x, dim, k, largest);
  return {gather(x, dim, indices), indices};
}

Selection max(const Tensor& x, int64_t dim, bool keepdim) {
  return extreme("max", x, dim, keepdim, true);
}
Selection min(const Tensor& x, int64_t dim, bool keepdim) {
  return extreme("min", x, dim, keepdim, false);
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return extreme_index("argmax", x, dim, keepdim, true);
}

Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return extreme_index("argmin", x, dim, keepdim, false);
}

Tensor Tensor::argmax(int64_t dim, bool keepdim) const {
  return stretto::argmax(*this, dim, keepdim);
}

}  // namespace stretto
