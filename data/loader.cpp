#include "stretto/data/loader.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/format.h"
#include "data/arriving.h"
#include "data/normalize.h"
#include "data/shuffle.h"
#include "stretto/tensor/scope.h"

namespace stretto::data {

class Epoch::Queue {
 public:
  Queue(const Loader& loader, int64_t epoch, int64_t first_batch, Device device, Shard shard)
      : loader_(loader),
        device_(device),
        shard_(shard),
        epoch_(epoch),
        next_(first_batch),
        settings_(scope()),
        dataset_(loader.dataset()) {
    if (std::vector<Transform>& steps = dataset_.transforms_;
        detail::is_gpu(device) && !steps.empty() &&
        steps.back().target<detail::Normalize>() != nullptr) {
      on_device_ = steps.back();
      steps.pop_back();
    }
    const std::uint64_t seed = loader.options().seed.value_or(scope().random.seed);
    key_ = mix_key(mix_key(seed, "data"), epoch);
    coin_key_ = mix_key(seed, "alternating");
    if (loader.options().shuffle) order_.emplace(mix_key(key_, "order"), loader.dataset().size());
    try {
      if (loader.options().prefetch > 0)
        worker_ = std::thread([this, first_batch] { load_ahead(first_batch); });
    } catch (const std::system_error&) {
      return;  // with no thread to be had, as in WebAssembly, `next` loads each batch itself
    }
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  ~Queue() {
    if (!worker_.joinable()) return;
    notify_after([&] { closing_ = true; });
    worker_.join();
  }

  std::optional<Batch> next() {
    if (next_ >= loader_.size()) return std::nullopt;
    Batch batch = next_arrived();
    if (!on_device_) return batch;
    on_device_(batch, {});
    return detail::Arriving(batch, device_)
        .batch;  // images of whole numbers wider than a byte were still on the host
  }

 private:
  Batch next_arrived() {
    if (!worker_.joinable()) return load(next_++).batch;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !ready_.empty() || error_; });
    if (ready_.empty()) {
      lock.unlock();
      return after_error();
    }
    Batch batch = ready_.front().batch;
    ready_.pop_front();
    ++next_;
    changed_.notify_all();
    return batch;
  }

  // Memory may have been short only because a step was under way. Between steps there is more, so
  // the rest of the epoch is loaded here.
  Batch after_error() {
    try {
      std::rethrow_exception(error_);
    } catch (const OutOfMemoryError&) {
      worker_.join();
      return load(next_++).batch;
    }
  }

  // Loading has the same settings on either thread, so prefetching never changes a result.
  detail::Arriving load(int64_t number) const {
    const Override settings(scope(), {.grad_enabled = false,
                                      .backend = settings_.backend,
                                      .isa = settings_.isa,
                                      .threads = 1,
                                      .allocator = settings_.allocator,
                                      .random = {.seed = key_, .step = number}});
    const Portion own = loader_.portion(number, shard_);
    const int64_t first = number * loader_.options().batch_size + (own.size > 0 ? own.first : 0);
    scope().random.first_sample = own.first;
    std::vector<int64_t> indices(std::max<int64_t>(own.size, 1));
    for (int64_t i = 0; i < std::ssize(indices); ++i)
      indices[i] = order_ ? (*order_)[first + i] : first + i;
    const auto stream_of = [this](int64_t position) {
      return RandomStream(mix_key(key_, position),
                          (mix_key(coin_key_, position) + epoch_) % 2 == 1);
    };
    return {dataset_.read(indices, stream_of), device_};
  }

  void load_ahead(int64_t first_batch) {
    try {
      for (int64_t number = first_batch; number < loader_.size() && wait_for_room(); ++number) {
        detail::Arriving batch = load(number);
        notify_after([&] { ready_.push_back(std::move(batch)); });
      }
    } catch (...) {
      notify_after([&] { error_ = std::current_exception(); });
    }
  }

  // False if the batches are no longer wanted.
  bool wait_for_room() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock,
                  [&] { return closing_ || std::ssize(ready_) < loader_.options().prefetch; });
    return !closing_;
  }

  template <class Change>
  void notify_after(Change change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  Loader loader_;
  Device device_;
  Shard shard_;
  int64_t epoch_;
  int64_t next_;
  Scope settings_;
  Dataset dataset_;
  Transform on_device_;  // the data set's last, if a GPU applies it
  std::uint64_t key_;
  std::uint64_t coin_key_;  // the same in every epoch
  std::optional<detail::Shuffle> order_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<detail::Arriving> ready_;
  std::exception_ptr error_;
  bool closing_ = false;
  std::thread worker_;
};

Epoch::Epoch(std::unique_ptr<Queue> queue) : queue_(std::move(queue)) {}
Epoch::Epoch(Epoch&&) noexcept = default;
Epoch& Epoch::operator=(Epoch&&) noexcept = default;
Epoch::~Epoch() = default;

std::optional<Batch> Epoch::next() { return queue_->next(); }

Loader::Loader(Dataset dataset, const LoaderOptions& options)
    : dataset_(std::move(dataset)), options_(options) {
  if (options.batch_size < 1)
    fail<ValueError>("batch_size must be at least 1; got {}.", options.batch_size);
  if (options.prefetch < 0)
    fail<ValueError>("prefetch must not be negative; got {}.", options.prefetch);
  if (size() == 0) {
    fail<ValueError>(
        "a data set of {} samples gives no batch of {}. {}", dataset_.size(), options.batch_size,
        dataset_.size() > 0 ? "Lower batch_size, or switch off drop_last." : "Give it data.");
  }
}

int64_t Loader::size() const {
  const bool has_short_batch = !options_.drop_last && dataset_.size() % options_.batch_size != 0;
  return dataset_.size() / options_.batch_size + (has_short_batch ? 1 : 0);
}

Portion Loader::portion(int64_t batch, Shard shard) const {
  if (shard.index < 0 || shard.index >= shard.count)
    fail<IndexError>("there is no shard {} of {}.", shard.index, shard.count);
  const int64_t samples =
      std::min(options_.batch_size, dataset_.size() - batch * options_.batch_size);
  const int64_t least = samples / shard.count;
  const int64_t larger = samples % shard.count;
  return {shard.index * least + std::min(shard.index, larger),
          least + (shard.index < larger ? 1 : 0)};
}

Epoch Loader::epoch(int64_t number, int64_t first_batch, Device device, Shard shard) const {
  if (first_batch < 0) fail<IndexError>("an epoch can't start at batch {}.", first_batch);
  return Epoch(std::make_unique<Epoch::Queue>(*this, number, first_batch, device, shard));
}

}  // namespace stretto::data
