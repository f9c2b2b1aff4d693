// Uniform random numbers from Philox4x32-10 (Salmon et al., "Parallel Random Numbers: As Easy as
// 1, 2, 3", 2011).
//
// Philox is counter-based: ten rounds of multiplication and XOR turn a key and a 128-bit counter
// into four random words, with no state. Here the counter is the sample's number and the position
// within it. So any thread can compute any value, and the result never depends on how the work is
// divided. The SIMD kernel runs one counter in each lane. Threads divide blocks of 4096 values.
//
// Read random_words first: it defines the result.
#include "kernels/random.h"

#include "build_config.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/random.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

using Word = hn::Vec<U32Tag>;

HWY_INLINE Word low_half(std::uint64_t value) {
  return hn::Set(U32Tag(), static_cast<std::uint32_t>(value));
}
HWY_INLINE Word high_half(std::uint64_t value) { return low_half(value >> 32U); }

struct WideProduct {
  Word high;
  Word low;
};

HWY_INLINE WideProduct multiply_wide(Word x, Word factor) {
  const Word even = hn::BitCast(U32Tag(), hn::MulEven(x, factor));
  const Word odd = hn::BitCast(U32Tag(), hn::MulEven(hn::DupOdd(x), factor));
  return {hn::OddEven(odd, hn::DupOdd(even)), hn::OddEven(hn::DupEven(odd), even)};
}

HWY_INLINE hn::Vec<F32Tag> to_unit_interval(Word bits) {
  const auto top = hn::BitCast(hn::RebindToSigned<F32Tag>(), hn::ShiftRight<8>(bits));
  return hn::Mul(hn::ConvertTo(F32Tag(), top), Vec(0x1p-24).raw);
}

// One Philox block in each lane.
void philox_uniform(std::uint64_t key, int64_t sample, int64_t start, int64_t count, float* out) {
  for (int64_t done = -(start % 4); done < count; done += 4 * kLanes) {
    const int64_t block = (start + done) / 4;
    Word c0 = hn::Add(low_half(block), hn::Iota(U32Tag(), 0));
    Word c1 = hn::Sub(high_half(block), hn::VecFromMask(U32Tag(), hn::Lt(c0, low_half(block))));
    Word c2 = low_half(sample);
    Word c3 = high_half(sample);
    Word k0 = low_half(key);
    Word k1 = high_half(key);
    for (int round = 0; round < 10; ++round) {
      const WideProduct first = multiply_wide(c0, low_half(kPhiloxFactors[0]));
      const WideProduct second = multiply_wide(c2, low_half(kPhiloxFactors[1]));
      c0 = hn::Xor3(second.high, c1, k0);
      c1 = second.low;
      c2 = hn::Xor3(first.high, c3, k1);
      c3 = first.low;
      k0 = hn::Add(k0, low_half(kPhiloxKeySteps[0]));
      k1 = hn::Add(k1, low_half(kPhiloxKeySteps[1]));
    }
    std::array<float, 4 * kLanes> values;
    hn::StoreInterleaved4(to_unit_interval(c0), to_unit_interval(c1), to_unit_interval(c2),
                          to_unit_interval(c3), F32Tag(), values.data());
    const int64_t skipped = std::max<int64_t>(-done, 0);
    copy_row(&values[skipped], out + done + skipped, std::min(4 * kLanes, count - done) - skipped);
  }
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

void reference_fill_uniform(std::uint64_t key, int64_t sample, int64_t start, int64_t count,
                            float* out) {
  for (int64_t i = start; i < start + count; ++i) {
    out[i - start] = static_cast<float>(random_words(key, sample, i / 4)[i % 4] >> 8U) * 0x1p-24F;
  }
}

}  // namespace

std::array<std::uint32_t, 4> random_words(std::uint64_t key, std::uint64_t sample,
                                          std::uint64_t block) {
  const auto low = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
  std::array<std::uint32_t, 4> c{low(block), low(block >> 32U), low(sample), low(sample >> 32U)};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{kPhiloxFactors[0]} * c[0];
    const std::uint64_t second = std::uint64_t{kPhiloxFactors[1]} * c[2];
    c = {low(second >> 32U) ^ c[1] ^ (low(key) + round * kPhiloxKeySteps[0]), low(second),
         low(first >> 32U) ^ c[3] ^ (low(key >> 32U) + round * kPhiloxKeySteps[1]), low(first)};
  }
  return c;
}

void fill_uniform(const Context& context, std::uint64_t key, int64_t sample, int64_t start,
                  int64_t count, float* out) {
  if (!context.uses_simd(DType::f32)) return reference_fill_uniform(key, sample, start, count, out);
  STRETTO_SIMD(context, philox_uniform)(key, sample, start, count, out);
}

void random_uniform(const Context& context, std::uint64_t key, int64_t first_sample,
                    int64_t samples, int64_t size, float* out) {
  if (context.is_gpu()) return cuda::random_uniform(context, key, first_sample, samples, size, out);
  constexpr int64_t kBlock = 4096;
  const int64_t blocks = divide_up(size, kBlock);
  parallel_for(context, samples * blocks, 4 * std::min(size, kBlock), [&](Range tasks) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t sample = task / blocks;
      const int64_t start = task % blocks * kBlock;
      fill_uniform(context, key, first_sample + sample, start, std::min(kBlock, size - start),
                   out + sample * size + start);
    }
  });
}

}  // namespace stretto::kernels
#endif
