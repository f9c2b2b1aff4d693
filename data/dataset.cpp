#include "stretto/data/dataset.h"

#include <mutex>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "tensor/raw.h"

namespace stretto::data {

struct Dataset::Source {
  RandomReader reader;
  std::mutex mutex;  // two loaders may read subsets of one data set at once

  explicit Source(RandomReader function) : reader(std::move(function)) {}
  Batch read(const std::vector<int64_t>& positions, std::span<RandomStream> rng) {
    const std::lock_guard lock(mutex);
    return reader(positions, rng);
  }
};

Dataset::Dataset(int64_t size, Reader reader, std::vector<std::string> class_names)
    : Dataset(
          size,
          !reader ? RandomReader()
                  : [reader = std::move(reader)](
                        const std::vector<int64_t>& indices,
                        std::span<RandomStream> /*rng*/) { return reader(indices); },
          std::move(class_names)) {}

Dataset::Dataset(int64_t size, RandomReader reader, std::vector<std::string> class_names)
    : size_(size),
      source_(std::make_shared<Source>(std::move(reader))),
      class_names_(std::move(class_names)) {
  if (size < 0 || !source_->reader)
    fail<ValueError>("a data set needs a reader and a size that isn't negative; got size {}.",
                     size);
}

Batch Dataset::get(const std::vector<int64_t>& indices, std::uint64_t key) const {
  return read(indices, [key](int64_t position) { return RandomStream(mix_key(key, position)); });
}

Batch Dataset::read(const std::vector<int64_t>& indices,
                    const std::function<RandomStream(int64_t)>& stream_of) const {
  std::vector<int64_t> positions;
  std::vector<RandomStream> rng;
  for (const int64_t index : indices) {
    if (index < 0 || index >= size_)
      fail<IndexError>("sample {} is out of range for a data set of {}.", index, size_);
    positions.push_back(first_ + index);
    rng.push_back(stream_of(positions.back()));
  }
  Batch batch = source_ ? source_->read(positions, rng) : Batch();
  if (batch.size() != std::ssize(indices))
    fail<ShapeError>("the data set's reader was asked for {} samples and returned {}.",
                     indices.size(), batch.size());
  for (const Transform& transform : transforms_) transform(batch, rng);
  return batch;
}

Dataset Dataset::map(Transform transform) const {
  Dataset result = *this;
  result.transforms_.push_back(std::move(transform));
  return result;
}

Dataset Dataset::augment(Transform transform) const {
  Dataset result = *this;
  result.transforms_.insert(result.transforms_.begin() + result.augmentations_++,
                            std::move(transform));
  return result;
}

Dataset Dataset::subset(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > size_)
    fail<IndexError>("subset: samples {} to {} are out of range for a data set of {}.", begin, end,
                     size_);
  Dataset result = *this;
  result.first_ += begin;
  result.size_ = end - begin;
  return result;
}

Dataset from_tensors(const Batch& samples, std::vector<std::string> class_names) {
  // Gaps in memory are closed once here, or every batch would copy the whole tensor.
  Batch stored;
  for (const auto& [name, values] : samples.tensors())
    stored.set(name, detail::is_dense(detail::layout_of(values)) ? values.detach()
                                                                 : values.detach().clone());
  const auto read = [stored](const std::vector<int64_t>& indices) {
    const Tensor rows = tensor(indices);
    Batch batch;
    for (const auto& [name, values] : stored.tensors())
      batch.set(name, index_select(values, 0, rows));
    return batch;
  };
  return {samples.size(), read, std::move(class_names)};
}

}  // namespace stretto::data
