// Joining, cutting, padding and mirroring.
#include <algorithm>

#include "autograd/ops/common.h"

namespace stretto {
namespace {

using detail::with_size;
using detail::wrap_dim;

Tensor pad_dim(const Tensor& x, int64_t dim, int64_t before, int64_t after, PadMode mode,
               Scalar value) {
  if (mode != PadMode::circular)
    STRETTO_TRACE(pad_dim(x, dim, before, after, mode, value), "pad", {x},
                  {dim, before, after, static_cast<int>(mode), value});
  const int64_t size = x.size(dim);
  if (std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) < -size)
    fail<ShapeError>("pad: amounts {} and {} cut more than dimension {} of {} has.", before, after,
                     dim, x.shape());
  if (mode == PadMode::constant) {
    const auto border = [&](int64_t width) {
      return scalar_tensor(value, options_of(x))
          .expand(with_size(x.shape(), dim, std::max<int64_t>(width, 0)));
    };
    return cat({border(before),
                x.slice(dim, std::max<int64_t>(-before, 0), size + std::min<int64_t>(after, 0)),
                border(after)},
               dim);
  }
  if (mode == PadMode::circular && std::min(before, after) < 0) {  // only what stays wraps round
    return pad_dim(pad_dim(x, dim, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0),
                           PadMode::constant, 0),
                   dim, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), mode, value);
  }
  const int64_t widest = mode == PadMode::reflect ? size - 1 : size;
  if (size == 0 || (mode != PadMode::replicate && std::max(before, after) > widest)) {
    fail<ShapeError>("pad: amounts {} and {} are too wide for this mode and dimension {} of {}.",
                     before, after, dim, x.shape());
  }
  const Tensor position = arange(-before, size + after, 1, x.device());
  if (mode == PadMode::reflect)
    return index_select(x, dim, size - 1 - abs(size - 1 - abs(position)));
  return index_select(x, dim,
                      mode == PadMode::replicate ? clamp(position, 0, size - 1) : position % size);
}

// How far above the main diagonal each element of the last two dimensions is.
Tensor diagonals(const char* op, const Tensor& x) {
  if (x.dim() < 2)
    fail<ShapeError>("{}: needs at least two dimensions; got shape {}.", op, x.shape());
  return arange(x.size(-1), x.device()) - arange(x.size(-2), x.device()).unsqueeze(1);
}

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  STRETTO_TRACE(cat(tensors, dim), "cat", tensors, {dim});
  if (tensors.empty()) fail<ValueError>("cat: needs at least one tensor.");
  const Tensor& first = tensors.front();
  dim = wrap_dim("cat", dim, first.dim());
  DType dtype = first.dtype();
  const Tensor* largest = &first;
  std::vector<int64_t> starts{0};
  for (const Tensor& part : tensors) {
    if (part.dim() != first.dim() ||
        with_size(part.shape(), dim, 0) != with_size(first.shape(), dim, 0)) {
      fail<ShapeError>(
          "cat: shapes may differ only in dimension {}; tensor 0 has {} and tensor {} has {}.", dim,
          first.shape(), starts.size() - 1, part.shape());
    }
    detail::require_on("cat", first.device(), part);
    dtype = promote_types(dtype, part.dtype());
    if (part.size(dim) > largest->size(dim)) largest = &part;
    starts.push_back(starts.back() + part.size(dim));
  }
  const Tensor y = detail::empty_in_order(with_size(first.shape(), dim, starts.back()),
                                          detail::memory_order(detail::layout_of(*largest)),
                                          {dtype, first.device()});
  for (std::size_t i = 0; i < tensors.size(); ++i)
    detail::copy_into(y.slice(dim, starts[i], starts[i + 1]), tensors[i]);
  return record("cat", y, tensors, {},
                [dim, starts](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
                  Grads grads;
                  for (std::size_t i = 1; i < starts.size(); ++i)
                    grads.push_back(dy.slice(dim, starts[i - 1], starts[i]));
                  return grads;
                });
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  if (tensors.empty()) fail<ValueError>("stack: needs at least one tensor.");
  std::vector<Tensor> parts;
  for (const Tensor& part : tensors) {
    if (part.shape() != tensors[0].shape())
      fail<ShapeError>("stack: shapes must be equal; tensor 0 has {} and tensor {} has {}.",
                       tensors[0].shape(), parts.size(), part.shape());
    parts.push_back(part.unsqueeze(dim));
  }
  return cat(parts, dim);
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim) {
  if (size < 1) fail<ValueError>("split: the size must be positive; got {}.", size);
  const int64_t total = x.size(wrap_dim("split", dim, x.dim()));
  std::vector<Tensor> parts;
  for (int64_t start = 0; start < total || parts.empty(); start += size)
    parts.push_back(x.narrow(dim, start, std::min(size, total - start)));
  return parts;
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t dim) {
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(x.narrow(dim, start, size));
    start += size;
  }
  if (start != x.size(wrap_dim("split", dim, x.dim())))
    fail<ShapeError>("split: the sizes add up to {}, which is not dimension {} of {}.", start, dim,
                     x.shape());
  return parts;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  if (chunks < 1) fail<ValueError>("chunk: the count must be positive; got {}.", chunks);
  return split(x, (x.size(wrap_dim("chunk", dim, x.dim())) - 1) / chunks + 1, dim);
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  std::vector<Tensor> parts(x.size(wrap_dim("unbind", dim, x.dim())));
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = x.select(dim, i);
  return parts;
}

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, PadMode mode, Scalar value) {
  const int64_t pairs = std::ssize(amounts) / 2;
  if (amounts.size() % 2 != 0 || pairs > x.dim())
    fail<ShapeError>(
        "pad: needs a pair of amounts for some of the last dimensions of {}; got {} amounts.",
        x.shape(), amounts.size());
  Tensor y = x;
  for (int64_t i = 0; i < pairs; ++i)
    y = pad_dim(y, x.dim() - 1 - i, amounts[2 * i], amounts[2 * i + 1], mode, value);
  return y;
}

Tensor flip(const Tensor& x, const Dims& dims) {
  const unsigned mask = detail::dim_mask("flip", dims, x.dim());
  Tensor y = x;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if (detail::has_dim(mask, dim))
      y = index_select(y, dim, arange(x.size(dim) - 1, -1, -1, x.device()));
  }
  return y;
}

Tensor roll(const Tensor& x, int64_t shift, int64_t dim) {
  const int64_t size = x.size(wrap_dim("roll", dim, x.dim()));
  return index_select(x, dim, (arange(size, x.device()) - shift) % size);
}

Tensor repeat(const Tensor& x, const Shape& repeats) {
  if (repeats.size() < x.dim())
    fail<ShapeError>("repeat: needs a count for each dimension of {}; got {}.", x.shape(), repeats);
  repeats.numel();
  Tensor y = x.clone();
  while (y.dim() < repeats.size()) y = y.unsqueeze(0);
  for (int64_t dim = 0; dim < y.dim(); ++dim) {
    if (repeats[dim] != 1)
      y = index_select(y, dim, arange(y.size(dim) * repeats[dim], x.device()) % y.size(dim));
  }
  return y;
}

Tensor repeat_interleave(const Tensor& x, int64_t repeats, int64_t dim) {
  dim = wrap_dim("repeat_interleave", dim, x.dim());
  if (repeats < 0)
    fail<ValueError>("repeat_interleave: repeats must not be negative; got {}.", repeats);
  const Tensor places = arange(x.size(dim), x.device()).unsqueeze(1).expand({-1, repeats});
  return index_select(x, dim, places.flatten());
}

Tensor unfold(const Tensor& x, int64_t dim, int64_t size, int64_t step) {
  dim = wrap_dim("unfold", dim, x.dim());
  if (size < 1 || step < 1 || size > x.size(dim))
    fail<ShapeError>(
        "unfold: the step must be positive, and the size from 1 to dimension {} of {}; got {} and "
        "{}.",
        dim, x.shape(), step, size);
  const Tensor starts = arange(0, x.size(dim) - size + 1, step, x.device());
  const Tensor places = starts.unsqueeze(1) + arange(size, x.device());
  Shape shape = with_size(x.shape(), dim, starts.size(0));
  shape.insert(dim + 1, size);
  Shape order = detail::order_of(MemoryFormat::contiguous, shape.size());
  std::rotate(order.begin() + dim + 1, order.begin() + dim + 2, order.end());
  return index_select(x, dim, places.flatten()).reshape(shape).permute(order);
}

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  if (x.dim() != 4 || factor < 1 || x.size(1) % factor != 0 || x.size(1) / factor % factor != 0)
    fail<ShapeError>(
        "pixel_shuffle: needs [N, C, H, W], where the square of the factor divides C; got {} and "
        "{}.",
        x.shape(), factor);
  const int64_t channels = x.size(1) / factor / factor;
  return x.reshape({x.size(0), channels, factor, factor, x.size(2), x.size(3)})
      .permute({0, 1, 4, 2, 5, 3})
      .reshape({x.size(0), channels, x.size(2) * factor, x.size(3) * factor});
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  if (x.dim() != 4 || factor < 1 || x.size(2) % factor != 0 || x.size(3) % factor != 0)
    fail<ShapeError>(
        "pixel_unshuffle: needs [N, C, H, W], where the factor divides H and W; got {} and {}.",
        x.shape(), factor);
  return x.reshape({x.size(0), x.size(1), x.size(2) / factor, factor, x.size(3) / factor, factor})
      .permute({0, 1, 3, 5, 2, 4})
      .flatten(1, 3);
}

Tensor tril(const Tensor& x, int64_t diagonal) {
  return masked_fill(x, diagonals("tril", x) > diagonal, 0);
}
Tensor triu(const Tensor& x, int64_t diagonal) {
  return masked_fill(x, diagonals("triu", x) < diagonal, 0);
}

}  // namespace stretto
