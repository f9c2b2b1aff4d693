#pragma once

#include <iterator>

#include "stretto/data/dataset.h"

namespace stretto::data {

/// The settings of `Loader`.
struct LoaderOptions {
  int64_t batch_size = 32;
  bool shuffle = false;
  bool drop_last = false;             ///< Leaves out a last batch that is short.
  int64_t prefetch = 2;               ///< Batches that a thread loads ahead; 0 uses no thread.
  std::optional<std::uint64_t> seed;  ///< By default the scope's, which a Trainer sets to its own.
};

/// One of several equal parts of each batch, such as one process's.
struct Shard {
  int64_t index = 0;
  int64_t count = 1;
};

/// A shard's place in its batch.
struct Portion {
  int64_t first;
  int64_t size;
};

/// One pass over a loader's batches: `for (const Batch& batch : loader.epoch(n))`.
class Epoch {
 public:
  Epoch(Epoch&&) noexcept;
  Epoch& operator=(Epoch&&) noexcept;
  ~Epoch();

  /// The next batch, or none at the end. It rethrows what loading that batch threw.
  std::optional<Batch> next();

  struct Iterator {
    Epoch* epoch;
    std::optional<Batch> batch;

    Batch& operator*() { return *batch; }
    void operator++() { batch = epoch->next(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch; }
  };
  Iterator begin() { return {this, next()}; }          ///< Loads the first batch.
  static std::default_sentinel_t end() { return {}; }  ///< For range-based loops.

 private:
  friend class Loader;
  class Queue;
  explicit Epoch(std::unique_ptr<Queue> queue);
  std::unique_ptr<Queue> queue_;
};

/// Cuts a data set into batches. Their order and their random transforms depend only on the seed
/// and the epoch's number, so a pass can start at any batch without reading those before it.
class Loader {
 public:
  /// A loader with no batches.
  Loader() = default;
  explicit Loader(Dataset dataset, const LoaderOptions& options = {});

  /// Batches in an epoch.
  int64_t size() const;
  const Dataset& dataset() const { return dataset_; }        ///< What it reads.
  const LoaderOptions& options() const { return options_; }  ///< As it was made.
  /// A batch's floating and u8 tensors arrive on `device`. Ids, labels and lengths stay on the
  /// host, where they can be counted without waiting, and ops on the device take them from there.
  Epoch epoch(int64_t number, int64_t first_batch = 0, Device device = {}, Shard shard = {}) const;
  /// In a short batch a shard may be empty. `epoch` then gives it the batch's first sample instead.
  Portion portion(int64_t batch, Shard shard) const;

 private:
  Dataset dataset_;
  LoaderOptions options_;
};

}  // namespace stretto::data
