// Rotary position embeddings (Su et al., 2021): each pair of a head's values turns by the angle
// position * frequency.
//
// A thread takes one pair of one row, computes its sine and cosine once, and walks the row's heads.
// Neighbouring threads take neighbouring pairs, so loads and stores coalesce. The angle is reduced
// to one turn in double, as on the CPU.
#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

// The frequencies are in device memory here.
template <class T>
void rotate_pairs(const Context& context, const Rotary& r, Source x, Target y) {
  for_each_index(context, r.rows * r.pairs, [=] __device__(int64_t index) {
    constexpr double kTurn = 2 * std::numbers::pi;
    const int64_t row = quotient(index, r.pairs);
    const int64_t pair = index - row * r.pairs;
    const double turns = static_cast<double>(r.positions[row]) * r.frequencies[pair] / kTurn;
    const auto angle = static_cast<T>((turns - std::nearbyint(turns)) * kTurn);
    const T cosine = cos(angle);
    const T sine = sin(angle);
    for (int64_t head = 0; head < r.heads; ++head) {
      const int64_t i = (row * r.heads + head) * 2 * r.pairs + pair;
      const T a = load_one<T>(x, i);
      const T b = load_one<T>(x, i + r.pairs);
      store_one(y, i, a * cosine - b * sine);
      store_one(y, i + r.pairs, a * sine + b * cosine);
    }
  });
}

}  // namespace

void rotate(const Context& context, const Rotary& rotary, Source x, Target y) {
  const Uploaded<double> frequencies(context, rotary.frequencies, rotary.pairs);
  Rotary on_device = rotary;
  on_device.frequencies = frequencies.data();
  (y.dtype == DType::f64 ? rotate_pairs<double> : rotate_pairs<float>)(context, on_device, x, y);
}

}  // namespace stretto::kernels::cuda
