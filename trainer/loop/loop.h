// The training loop, which can be left and entered again after each batch.
#pragma once

#include <atomic>
#include <chrono>
#include <tuple>

#include "trainer/loop/measuring.h"

namespace stretto::detail {

class Loop {
 public:
  Loop(State& state, std::atomic<bool>& cancelled);

  // Trains one batch, the loader's next unless one is given. False once the run has ended or
  // paused.
  bool advance(const Batch* given = nullptr);
  // The same, without counting the time since the last call.
  bool step(const Batch* given);

 private:
  using Instant = std::chrono::steady_clock;

  bool has_batches_left() const;
  bool is_between_iterations() const;
  bool is_over() const;
  void begin_epoch();
  BatchCounts train(const Batch* given);
  void run_batch(const Batch* given);
  void end_epoch();
  void finish();
  void measure(bool is_last);
  void offer_checkpoint(Event event);
  void save_if(bool is_due);
  void agree(const BatchCounts& own = {});
  double waited() const;
  void lap(bool was_training);

  State& state_;
  Timestamp& now_;
  std::atomic<bool>& cancelled_;
  Measuring measuring_;
  std::optional<data::Epoch> batches_;
  bool is_in_epoch_ = false;
  Timestamp last_save_check_ = now_;
  std::optional<std::tuple<int64_t, int64_t, int64_t, bool>> saved_moment_;
  Instant::time_point last_lap_ = Instant::now();
  double last_waited_ = waited();
};

}  // namespace stretto::detail
