// Resampling along the middle dimension of [outer, size, inner]. Each output is a weighted sum of a
// few inputs, which a sparse table lists. That serves interpolation, and with the transposed table
// its gradient.
//
// A thread computes one Pack of the output, so no two threads write to one place.
#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

template <class P>
void resample_as(const Context& context, Source x, Axis axis, const TapTable& taps, Target y) {
  for_each_index(
      context, axis.outer * taps.outputs * axis.inner / P::kSize, [=] __device__(int64_t pack) {
        int64_t block = pack * P::kSize;
        const int64_t i = take(block, axis.inner);
        const int64_t output = take(block, taps.outputs);
        P sum = P::all(0);
        for (int64_t t = taps.starts[output]; t < taps.starts[output + 1]; ++t)
          sum = sum + load<P>(x, (block * axis.size + taps.sources[t]) * axis.inner + i) *
                          taps.weights.as<typename P::Value>()[t];
        store(y, pack * P::kSize, sum);
      });
}

}  // namespace

void resample(const Context& context, Source x, Axis axis, const TapTable& taps, Target y) {
  with_pack(y.dtype, can_vectorize(axis.inner, {x, y}),
            [&]<class P>(P) { resample_as<P>(context, x, axis, taps, y); });
}

}  // namespace stretto::kernels::cuda
