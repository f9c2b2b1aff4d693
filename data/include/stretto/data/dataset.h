#pragma once

#include "stretto/data/batch.h"
#include "stretto/tensor/random.h"

namespace stretto::data {

/// Changes a batch as it is loaded. Each sample has its own random stream, keyed by the seed, the
/// epoch and its index in the data set. Set new tensors: the old ones may be the data set's own.
using Transform = std::function<void(Batch& batch, std::span<RandomStream> rng)>;

/// Samples that can be read in any order. Copies share the data.
class Dataset {
 public:
  /// Returns these samples, in this order. Loaders call it from their threads, one at a time.
  using Reader = std::function<Batch(const std::vector<int64_t>& indices)>;

  /// The same for a reader that takes random numbers from each sample's own stream.
  using RandomReader =
      std::function<Batch(const std::vector<int64_t>& indices, std::span<RandomStream> rng)>;

  /// A data set with no samples.
  Dataset() = default;
  Dataset(int64_t size, Reader reader, std::vector<std::string> class_names = {});
  Dataset(int64_t size, RandomReader reader, std::vector<std::string> class_names = {});

  int64_t size() const { return size_; }  ///< The number of samples.
  /// One name for each label, or none if the data isn't classes.
  const std::vector<std::string>& class_names() const { return class_names_; }
  /// Reads and transforms samples. The same key gives each sample the same random numbers.
  Batch get(const std::vector<int64_t>& indices, std::uint64_t key = 0) const;

  /// This data set with one more transform.
  [[nodiscard]] Dataset map(Transform transform) const;
  /// The same for a transform of the raw samples: it comes before those that `map` added.
  [[nodiscard]] Dataset augment(Transform transform) const;
  /// The samples from `begin` up to, but without, `end`.
  [[nodiscard]] Dataset subset(int64_t begin, int64_t end) const;

 private:
  friend class Epoch;
  struct Source;
  Batch read(const std::vector<int64_t>& indices,
             const std::function<RandomStream(int64_t position)>& stream_of) const;

  int64_t first_ = 0;
  int64_t size_ = 0;
  std::shared_ptr<Source> source_;
  std::vector<Transform> transforms_;
  int64_t augmentations_ = 0;  // the first so many of those
  std::vector<std::string> class_names_;
};

/// A data set whose samples are the rows of tensors in memory.
Dataset from_tensors(const Batch& samples, std::vector<std::string> class_names = {});
/// The same, named "inputs" and "labels".
inline Dataset from_tensors(const Tensor& inputs, const Tensor& labels) {
  return from_tensors(Batch{{"inputs", inputs}, {"labels", labels}});
}

}  // namespace stretto::data
