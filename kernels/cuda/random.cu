#include "kernels/cuda/draws.cuh"

namespace stretto::kernels::cuda {
namespace {

template <class P>
void fill(const Context& context, std::uint64_t key, int64_t first_sample, int64_t samples,
          int64_t size, Target out) {
  for_each_index(context, samples * size / P::kSize, [=] __device__(int64_t pack) {
    int64_t sample = pack * P::kSize;
    const int64_t element = take(sample, size);
    store(out, pack * P::kSize, uniform_draws<P::kSize>(key, first_sample + sample, element));
  });
}

template <class P>
void drop(const Context& context, const DropoutSum& host) {
  const SentSequences samples(context, host.samples);
  const DeviceDropoutSum<P> sum(host, samples);
  for_each_index(context, host.samples.rows() * host.columns / P::kSize,
                 [=] __device__(int64_t pack) {
                   const int64_t index = pack * P::kSize;
                   sum.write(sum.samples.sample_of(quotient(index, sum.columns)), index);
                 });
}

}  // namespace

void random_uniform(const Context& context, std::uint64_t key, int64_t first_sample,
                    int64_t samples, int64_t size, float* out) {
  (in_fours(size, {Source{out}})
       ? fill<Pack<float, 4>>
       : fill<Pack<float, 1>>)(context, key, first_sample, samples, size, {out});
}

void dropout(const Context& context, const DropoutSum& sum) {
  with_pack(sum.y.dtype, in_fours(sum.columns, {sum.x, sum.residual, sum.y}),
            [&]<class P>(P) { drop<P>(context, sum); });
}

}  // namespace stretto::kernels::cuda
