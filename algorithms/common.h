// What the methods share.
#pragma once

#include "base/format.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/base/fields.h"
#include "stretto/trainer/state.h"

namespace stretto::detail {

// For plain arguments, and for limits that depend on another option.
void require_within(const char* method, const char* key, double value, double low, double high);
inline void require_share(const char* method, const char* key, double value) {
  require_within(method, key, value, 0, 1);
}
inline void require_at_least(const char* method, const char* key, double value, double low) {
  require_within(method, key, value, low, 1e15);
}

constexpr const char* kUniformSampling =
    "whether the centre may lie outside, so that all pixels fare alike";

const Tensor& images_of(const char* method, const Batch& batch);
// At `init`, tries a method on the first sample, so that data it can't take is refused at once.
void try_on_data(Event event, const State& state, const std::function<void(const Batch&)>& attempt);

template <class Other>
void refuse_beside(Event event, const State& state, const char* reason) {
  for (const Handle<Algorithm>& other : state.algorithms) {
    if (event == Event::init && dynamic_cast<const Other*>(&*other) != nullptr)
      fail<ValueError>("{} Use one of them.", reason);
  }
}

// Random numbers for a whole batch, under this step's next key.
inline RandomStream batch_stream() { return RandomStream(scope().random.next_key()); }
// A stream for each of so many samples, which depends only on its place in the whole batch.
std::vector<RandomStream> sample_streams(int64_t count);
std::vector<double> dirichlet(RandomStream& rng, double alpha, int64_t count);
inline double beta(RandomStream& rng, double alpha) { return dirichlet(rng, alpha, 2)[0]; }

// For a method that makes new layers from a weight: widens a frozen 16-bit one, and refuses a
// quantised one.
void require_plain(const char* method, const Parameter& weight);

// A new module, with the type and the device of an old weight.
inline nn::Module like(const Tensor& weight, const nn::Module& module) {
  return module.to(weight.dtype()).to(weight.device());
}

// Runs the model on a batch without gradients, a microbatch at a time.
void forward_in_parts(const State& state, const Batch& batch,
                      const std::function<void(const Tensor& outputs, const Batch& part)>& visit);

}  // namespace stretto::detail
