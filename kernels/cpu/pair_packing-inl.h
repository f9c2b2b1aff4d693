// Rounds values to int12 or bf16, two in each word, as multiplier.h lays them out.
//
// int12 is symmetric block quantisation. A first pass finds the largest magnitude in each line, and
// a second multiplies and rounds. Magnitudes are compared as integers, where a NaN or an infinity
// is the largest. Its line then gets a scale that isn't finite, and so does every sum that uses it.
//
// Both functions take one block, of at most kScaleBlock values along K, and write whole vectors.
#if defined(STRETTO_PAIR_PACKING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_PAIR_PACKING_INL
#undef STRETTO_PAIR_PACKING_INL
#else
#define STRETTO_PAIR_PACKING_INL
#endif

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/micro_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE::pairs {

using I32Tag = hn::RebindToSigned<F32Tag>;
using U16Tag = hn::Repartition<std::uint16_t, F32Tag>;
using Bits = hn::Vec<I32Tag>;

HWY_INLINE Bits magnitude(Vec x) { return hn::BitCast(I32Tag(), abs(x).raw); }

// Stores the lines' scales, and returns their inverses.
HWY_INLINE Vec store_scales(Bits largest, Vec levels, float* scales) {
  const Bits least = magnitude(Vec(0x1p-100F));  // so that no scale is zero or denormal
  const Vec bound = hn::BitCast(F32Tag(), hn::Max(largest, least));
  store(bound / levels, scales);
  return levels / bound;
}

// The 16 bits that stand for each value, in the low half of its lane.
template <Arithmetic kArithmetic, class T>
HWY_INLINE Bits encode(Vec x, Vec inverse_scale) {
  // Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits.
  if constexpr (kArithmetic == Arithmetic::int12)
    return hn::BitCast(I32Tag(), fma(x, inverse_scale, Vec(0x1.8p23F)).raw);
  else if constexpr (std::is_same_v<T, BFloat16>)
    return hn::ShiftRight<16>(hn::BitCast(I32Tag(), x.raw));
  else return hn::ShiftRight<16>(hn::BitCast(I32Tag(), simd_detail::rounded_to_bf16(x)));
}

// The largest magnitudes of `kCount` lines from `line` on, each in kLanes / kCount neighbouring
// lanes. Merging lines as it goes costs three instructions for each, and not a reduction.
template <int kCount, class Largest>
HWY_INLINE Bits largest_of_lines(int64_t line, const Largest& largest_in_lanes) {
  if constexpr (kCount == 1) {
    return largest_in_lanes(line);
  } else {
    const Bits low = largest_of_lines<kCount / 2>(line, largest_in_lanes);
    const Bits high = largest_of_lines<kCount / 2>(line + kCount / 2, largest_in_lanes);
    return hn::Max(hn::ConcatEven(I32Tag(), high, low), hn::ConcatOdd(I32Tag(), high, low));
  }
}

// For lines that are contiguous, and `stride` apart. Writes to[line][step].
template <Arithmetic kArithmetic, class T>
HWY_NOINLINE HWY_FLATTEN void pack_along_k(const T* from, int64_t stride, int64_t lines,
                                           int64_t k_size, float* to, int64_t to_stride) {
  constexpr bool kHasScale = kArithmetic == Arithmetic::int12;
  const Vec levels(largest_level(k_size));
  alignas(kCacheLineBytes) std::array<float, kLanes> scales{}, inverses{};
  for (; lines > 0; lines -= kLanes) {
    const int64_t count = std::min(kLanes, lines);
    if constexpr (kHasScale) {
      Bits largest[kLanes];
      for (int64_t line = 0; line < kLanes; ++line) {
        Bits most = hn::Zero(I32Tag());
        for_each_vector(line < count ? k_size : 0, [&](int64_t k, auto lanes) {
          most = hn::Max(most, magnitude(load(from + line * stride + k, lanes)));
        });
        largest[line] = most;
      }
      const Bits all = largest_of_lines<kLanes>(0, [&](int64_t line) { return largest[line]; });
      store(store_scales(all, levels, scales.data()), inverses.data());
    }
    for (int64_t line = 0; line < count; ++line, from += stride, to += to_stride) {
      const Vec inverse(inverses[line]);
      const auto write = [&](int64_t k, Vec first, Vec second) {
        const auto halves =
            hn::ConcatEven(U16Tag(), hn::BitCast(U16Tag(), encode<kArithmetic, T>(second, inverse)),
                           hn::BitCast(U16Tag(), encode<kArithmetic, T>(first, inverse)));
        store(hn::BitCast(F32Tag(), halves), to + kHasScale + k / 2);
        // Runs are too short for the hardware prefetcher, so this fetches the next group's.
        for (int64_t i = 0; i < 2 * kLanes; i += kCacheLineBytes / sizeof(T))
          __builtin_prefetch(from + kLanes * stride + k + i, 0, 2);
      };
      if (kHasScale) to[0] = scales[line];
      int64_t k = 0;
      for (; k + 2 * kLanes <= k_size; k += 2 * kLanes)
        write(k, load(from + k), load(from + k + kLanes));
      if (const int64_t rest = k_size - k; rest > kLanes)
        write(k, load(from + k), load(from + k + kLanes, rest - kLanes));
      else if (rest > 0) write(k, rest == kLanes ? load(from + k) : load(from + k, rest), Vec(0));
    }
  }
}

inline constexpr int64_t kMostLinesAcross = 256;

// For lines that are side by side, with their values `stride` apart. Writes
// to[panel][step][kPanelWidth].
template <Arithmetic kArithmetic, class T>
HWY_NOINLINE HWY_FLATTEN void pack_across_k(const T* from, int64_t stride, int64_t lines,
                                            int64_t k_size, float* to, int64_t step_stride,
                                            int64_t panel_stride) {
  constexpr int64_t kRowsAtOnce = 16;  // so reads and writes both cover several cache lines
  const auto place = [&](int64_t line) {
    return to + line / kPanelWidth * panel_stride + line % kPanelWidth;
  };
  alignas(kCacheLineBytes) std::array<float, kMostLinesAcross> factors;
  if constexpr (kArithmetic == Arithmetic::int12) {
    const Vec levels(largest_level(k_size));
    for (int64_t start = 0; start < k_size; start += kRowsAtOnce) {
      const int64_t end = std::min(start + kRowsAtOnce, k_size);
      for_each_vector(lines, [&](int64_t line, auto lanes) {
        Bits most = magnitude(start > 0 ? load(&factors[line]) : Vec(0));
#pragma GCC unroll 4
        for (int64_t k = start; k < end; ++k)
          most = hn::Max(most, magnitude(load_and_prefetch(from + k * stride + line,
                                                           kRowsAtOnce * stride, lanes)));
        store(end < k_size ? hn::BitCast(F32Tag(), most) : store_scales(most, levels, place(line)),
              &factors[line]);
      });
    }
    to += step_stride;
  }
  for (int64_t start = 0; start < k_size; start += kRowsAtOnce) {
    const int64_t end = std::min(start + kRowsAtOnce, k_size);
    for_each_vector(lines, [&](int64_t line, auto lanes) {
      const Vec inverse = kArithmetic == Arithmetic::int12 ? load(&factors[line]) : Vec(1);
      float* word = place(line) + start / 2 * step_stride;
      const auto write = [&](Vec first, Vec second) {
        const Bits high = hn::ShiftLeft<16>(encode<kArithmetic, T>(second, inverse));
        const auto halves =
            hn::OddEven(hn::BitCast(U16Tag(), high),
                        hn::BitCast(U16Tag(), encode<kArithmetic, T>(first, inverse)));
        store(hn::BitCast(F32Tag(), halves), word);
      };
      const T* value = from + start * stride + line;
      int64_t k = start;
      for (; k + 1 < end; k += 2, value += 2 * stride, word += step_stride)
        write(load(value, lanes), load(value + stride, lanes));
      if (k < end) write(load(value, lanes), Vec(0));
    });
  }
}

}  // namespace stretto::kernels::HWY_NAMESPACE::pairs
HWY_AFTER_NAMESPACE();

#endif
