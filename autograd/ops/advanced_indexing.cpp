// Indexing by several tensors, with NumPy's rules. The indexed dimensions are merged into one, so
// that a single index_select does the work.
#include "autograd/ops/common.h"

namespace stretto {
namespace {

// Each mask becomes the coordinates of what it marks: a list for each of its dimensions.
std::vector<Tensor> without_masks(const Tensor& x, const std::vector<Tensor>& indices) {
  std::vector<Tensor> lists;
  for (const Tensor& index : indices) {
    const bool is_mask = index.defined() && index.dtype() == DType::boolean;
    const int64_t first = std::ssize(lists);
    const int64_t end = first + (is_mask ? index.dim() : 1);
    if (end > x.dim())
      fail<IndexError>("indexing: there are too many indices for shape {}.", x.shape());
    if (is_mask && (index.dim() == 0 || index.shape() != x.shape().slice(first, end)))
      fail<ShapeError>("indexing: the mask {} doesn't fit {} from dimension {} on.", index.shape(),
                       x.shape(), first);
    for (const Tensor& list : is_mask ? unbind(nonzero(index), 1) : std::vector{index})
      lists.push_back(list);
  }
  return lists;
}

class MergedIndex {
 public:
  MergedIndex(const Tensor& x, const std::vector<Tensor>& indices) {
    const std::vector<Tensor> lists = without_masks(x, indices);
    Shape indexed;
    for (int64_t dim = 0; dim < x.dim(); ++dim)
      (dim < std::ssize(lists) && lists[dim].defined() ? indexed : order_).push_back(dim);
    if (indexed.size() == 0)
      fail<IndexError>("indexing: needs at least one index that is a tensor.");
    count_ = indexed.size();
    // Neighbouring indices stay where they are. Others come first.
    dim_ = indexed[count_ - 1] - indexed[0] + 1 == count_ ? indexed[0] : 0;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t size = x.size(indexed[i]);
      const Tensor& list = lists[indexed[i]];
      // The look-up checks the range, and counts negative indices from the end.
      const Tensor places =
          arange(size, x.device())[detail::as_indices("indexing", list, x.device())];
      places_ = i == 0 ? places : places_ * size + places;
      order_.insert(dim_ + i, indexed[i]);
    }
  }

  Tensor take(const Tensor& x) const {
    const Tensor rows = index_select(merged(x), dim_, places_.flatten());
    return rows.reshape(taken_shape(rows.shape()));
  }

  Tensor put(const Tensor& x, const Tensor& values, bool accumulate) const {
    const Tensor flat = merged(x);
    const Shape shape = detail::with_size(flat.shape(), dim_, places_.numel());
    const Tensor rows = values.expand(taken_shape(shape)).reshape(shape);
    const Tensor places =
        places_.reshape(detail::with_size(Shape::filled(shape.size(), 1), dim_, places_.numel()))
            .expand(shape);
    return (accumulate ? scatter_add(flat, dim_, places, rows) : scatter(flat, dim_, places, rows))
        .reshape(x.shape().permuted(order_))
        .permute(detail::inverse_order(order_));
  }

 private:
  Tensor merged(const Tensor& x) const {
    return x.permute(order_).flatten(dim_, dim_ + count_ - 1);
  }

  Shape taken_shape(Shape shape) const {
    shape.erase(dim_);
    for (int64_t i = 0; i < places_.dim(); ++i) shape.insert(dim_ + i, places_.size(i));
    return shape;
  }

  Shape order_;  // of x's dimensions, with the indexed ones together from dim_ on
  int64_t dim_ = 0;
  int64_t count_ = 0;
  Tensor places_;  // in the merged dimension
};

}  // namespace

Tensor Tensor::operator[](const TensorIndices& indices) const {
  return MergedIndex(*this, indices.list).take(*this);
}

Tensor index_put(const Tensor& x, const TensorIndices& indices, const Tensor& values,
                 bool accumulate) {
  return MergedIndex(x, indices.list).put(x, values, accumulate);
}

}  // namespace stretto
