// Random numbers and dropout, for the kernels that generate them as they go.
//
// The generator is Philox4x32-10 (Salmon et al., 2011). It is counter-based: four numbers are a
// pure function of a key, a sample and a position. So threads share no state, a backward pass
// generates a mask again instead of storing it, and the GPU gets the same numbers as the CPU.
#pragma once

#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {

// They match the CPU's `random_words`.
__device__ inline Pack<std::uint32_t, 4> philox(std::uint64_t key, std::uint64_t sample,
                                                std::uint64_t first) {
  const auto low = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
  std::uint32_t words[4] = {low(first / 4), low(first / 4 >> 32U), low(sample), low(sample >> 32U)};
#pragma unroll
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t left = std::uint64_t{0xD2511F53} * words[0];
    const std::uint64_t right = std::uint64_t{0xCD9E8D57} * words[2];
    words[0] = low(right >> 32U) ^ words[1] ^ (low(key) + round * 0x9E3779B9U);
    words[1] = low(right);
    words[2] = low(left >> 32U) ^ words[3] ^ (low(key >> 32U) + round * 0xBB67AE85U);
    words[3] = low(left);
  }
  return {{words[0], words[1], words[2], words[3]}};
}

// A sample's uniform numbers in [0, 1), from its element `first`, which is a multiple of the pack's
// size.
template <int kCount>
__device__ Pack<float, kCount> philox_uniform(std::uint64_t key, std::uint64_t sample,
                                              std::uint64_t first) {
  Pack<std::uint32_t, 4> words{};
  return Pack<float, kCount>::of([&](int i) {
    if (i % 4 == 0) words = philox(key, sample, first + i);
    const auto place = kCount > 1 ? i % 4 : first % 4;
    const std::uint32_t word = place == 0   ? words.at[0]
                               : place == 1 ? words.at[1]
                               : place == 2 ? words.at[2]
                                            : words.at[3];
    return static_cast<float>(word >> 8U) * 0x1p-24F;
  });
}

// A DropoutMask with its numbers ready for a kernel.
template <class T>
struct Dropper {
  DropoutMask mask;
  float p = static_cast<float>(mask.p);
  T gain = static_cast<T>(mask.gain());

  template <int kCount>
  __device__ Pack<T, kCount> operator()(const Pack<T, kCount>& x, int64_t sample,
                                        int64_t first) const {
    if (p == 0) return x;
    const Pack<float, kCount> uniform =
        philox_uniform<kCount>(mask.key, mask.first_sample + sample, first);
    return Pack<T, kCount>::of([&](int i) { return uniform.at[i] < p ? T(0) : x.at[i] * gain; });
  }
};

// Sequences as a kernel reads them.
struct DeviceSequences {
  int64_t count;
  const int64_t* starts;  // null if all have `common_length`
  int64_t common_length;

  __device__ int64_t start(int64_t sample) const {
    return starts != nullptr ? starts[sample] : sample * common_length;
  }
  __device__ int64_t length(int64_t sample) const { return start(sample + 1) - start(sample); }
  __device__ int64_t sample_of(int64_t row) const {
    if (starts == nullptr) return quotient(row, common_length);
    return partition_point(count, [&](int64_t sample) { return starts[sample + 1] <= row; });
  }
};

// Owns the device memory that its DeviceSequences point to.
class UploadedSequences {
 public:
  UploadedSequences(const Context& context, const Sequences& host)
      : count_(host.count),
        longest_(host.longest()),
        starts_(context, host.starts, host.rows() == count_ * longest_ ? 0 : count_ + 1) {}

  DeviceSequences view() const { return {count_, starts_.data(), longest_}; }

 private:
  int64_t count_;
  int64_t longest_;
  Uploaded<int64_t> starts_;
};

// A DropoutSum as a kernel reads it.
template <class P>
struct DeviceDropoutSum {
  Dropper<typename P::Value> drop;
  DeviceSequences samples;
  int64_t columns;
  Source x;
  Source residual;
  Target y;

  DeviceDropoutSum() = default;
  DeviceDropoutSum(const DropoutSum& sum, const UploadedSequences& uploaded)
      : drop{sum.mask},
        samples(uploaded.view()),
        columns(sum.columns),
        x(sum.x),
        residual(sum.residual),
        y(sum.y) {}

  __device__ P dropped(const P& values, int64_t sample, int64_t index) const {
    return drop(values, sample, index - samples.start(sample) * columns);
  }
  __device__ void write(int64_t sample, int64_t index) const {
    const P kept = dropped(load<P>(x, index), sample, index);
    store(y, index, residual ? kept + load<P>(residual, index) : kept);
  }
};

}  // namespace stretto::kernels::cuda
