// Uniform random numbers, and dropout with an optional residual: y = dropout(x) + residual.
//
// A thread takes one Pack. One call of the generator serves four of its values: see random.cuh.
#include "kernels/cuda/random.cuh"

namespace stretto::kernels::cuda {
namespace {

template <class P>
void fill_uniform(const Context& context, std::uint64_t key, int64_t first_sample, int64_t samples,
                  int64_t size, Target out) {
  for_each_index(context, samples * size / P::kSize, [=] __device__(int64_t pack) {
    int64_t sample = pack * P::kSize;
    const int64_t element = take(sample, size);
    store(out, pack * P::kSize, philox_uniform<P::kSize>(key, first_sample + sample, element));
  });
}

template <class P>
void apply_dropout(const Context& context, const DropoutSum& host) {
  const UploadedSequences samples(context, host.samples);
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
  (can_vectorize(size, {Source{out}})
       ? fill_uniform<Pack<float, kVector>>
       : fill_uniform<Pack<float, 1>>)(context, key, first_sample, samples, size, {out});
}

void dropout(const Context& context, const DropoutSum& sum) {
  with_pack(sum.y.dtype, can_vectorize(sum.columns, {sum.x, sum.residual, sum.y}),
            [&]<class P>(P) { apply_dropout<P>(context, sum); });
}

}  // namespace stretto::kernels::cuda
