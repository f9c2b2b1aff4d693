// All-reduces a batch's gradients over the ranks. Dense ones are sent in buckets, each as soon as
// the backward pass has finished with it. Sparse ones are sent as rows.
#pragma once

#include "stretto/trainer/state.h"
#include "trainer/parallel/ranks.h"

namespace stretto::detail {

class GradientSum : public std::enable_shared_from_this<GradientSum> {
 public:
  // Before a batch's first backward pass.
  void begin(const State& state);
  // Runs the batch's last backward pass, and overlaps it with the finished buckets' all-reduce.
  void backward_and_send(const Tensor& loss) {
    const Override last(is_last_pass_, true);
    loss.backward();
  }
  // Leaves each parameter the sum, or no gradient if no rank had one.
  void finish();

 private:
  struct Slot {
    Parameter parameter;
    std::size_t bucket;
    int64_t offset;
  };
  struct Bucket {
    Tensor values;
    std::vector<std::size_t> slots;
    std::size_t unready = 0;
  };

  void lay_out(const std::vector<Parameter>& dense, const parallel::Options& options);
  Tensor view_of(const Slot& slot) const;
  void note_ready(const void* parameter);
  void start_next();
  void sum_rows();

  parallel::World peers_;
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  std::vector<Parameter> sparse_;
  std::map<const void*, std::size_t> slot_of_;
  std::map<const void*, Parameter> hooked_;  // held, so that no address is used again
  std::vector<Pending> started_;
  bool is_last_pass_ = false;
};

// Makes these rows, whose indices may repeat, a parameter's gradient.
void set_row_gradient(const Parameter& parameter, const std::vector<RowGradient>& parts);

}  // namespace stretto::detail
