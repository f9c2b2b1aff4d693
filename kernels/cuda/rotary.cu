// Rotary position embeddings (Su et al., 2021): each pair of a head's values turns by the angle
// position * frequency.
//
// A thread takes a Pack of pairs of one row, computes their sines and cosines once, and walks the
// row's heads. Neighbouring threads take neighbouring Packs, so loads and stores coalesce. The
// angle is reduced to one turn in double, as on the CPU.
#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

// The frequencies are in device memory here.
template <class P>
void rotate_pairs(const Context& context, const Rotary& r, Source x, Target y) {
  for_each_index(context, r.rows * r.pairs / P::kSize, [=] __device__(int64_t pack) {
    int64_t row = pack * P::kSize;
    const int64_t pair = take(row, r.pairs);
    const auto position = static_cast<double>(r.positions[row]) * (std::numbers::inv_pi / 2);
    const P half_turns = P::of([&](int i) {
      const double turns = position * r.frequencies[pair + i];
      return static_cast<typename P::Value>(2 * (turns - std::nearbyint(turns)));
    });
    const P cosine = P::of([&](int i) { return cospi(half_turns.at[i]); });
    const P sine = P::of([&](int i) { return sinpi(half_turns.at[i]); });
    for (int64_t head = 0; head < r.heads; ++head) {
      const int64_t i = (row * r.heads + head) * 2 * r.pairs + pair;
      const P a = load<P>(x, i);
      const P b = load<P>(x, i + r.pairs);
      store(y, i, a * cosine - b * sine);
      store(y, i + r.pairs, a * sine + b * cosine);
    }
  });
}

}  // namespace

void rotate(const Context& context, const Rotary& rotary, Source x, Target y) {
  const Uploaded<double> frequencies(context, rotary.frequencies, rotary.pairs);
  Rotary on_device = rotary;
  on_device.frequencies = frequencies.data();
  with_pack(y.dtype, can_vectorize(rotary.pairs, {x, y}),
            [&]<class P>(P) { rotate_pairs<P>(context, on_device, x, y); });
}

}  // namespace stretto::kernels::cuda
