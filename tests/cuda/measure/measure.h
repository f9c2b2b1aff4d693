// The measurements that tools/gpu-check takes besides `stretto bench`. Each prints JSON lines.
#pragma once

#include "cli/output.h"
#include "cli/workloads.h"

namespace stretto::measure {

inline constexpr Device kGpu = Device::cuda();

// One of `bench`'s workloads, at a given size.
struct Job {
  std::string workload;
  int64_t batch_size;
  int64_t sequence_length;  // 0 for images
  int64_t steps;            // after the warm-up

  // Every call gives the same weights and the same batch.
  cli::Workload make() const {
    manual_seed(0);
    return cli::make_workload(workload, batch_size, sequence_length);
  }
};

// The card, and the versions of the driver and of the libraries that were loaded.
void describe_device();
// cuDNN's own description of the card, with which it can choose plans on a machine without one.
void serialize_cudnn_device();

// The rates of copies and GEMMs, on square matrices of this side.
void rates(int64_t side);
// Causal attention, forward and backward in bf16, with GPT-2's 12 heads of 64.
void attention_time(int64_t batch_size, int64_t length);
// Generation with random weights, in fp32 and in bf16.
void generation_rate(const std::string& workload, int64_t tokens);
// A bf16 step whose batch comes from the host through a prefetching loader.
void loader_step_time(const Job& job);

// The first step's loss and gradients in bf16 against fp32, and whether two bf16 runs end with the
// same bits.
void compare_gradients(const Job& job);

// Each kernel's launches and time in a bf16 step, and then the step's idle time, from CUPTI.
void trace_kernels(const Job& job);

}  // namespace stretto::measure
