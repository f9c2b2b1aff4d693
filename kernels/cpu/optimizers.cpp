#include "kernels/optimizers.h"

#include "kernels/cpu/scalar_maths.h"
#include "kernels/cpu/targets.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/optimizers.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/optimizer_formulas-inl.h"

template <class Step>
HWY_FLATTEN void update(const Step& step, const ParameterRange& range, int64_t begin, int64_t end) {
  const auto rule = update_rule<Vec>(step, range.step);
  const float* gradients = range.gradients.as<float>();
  float* weights = range.weights.as<float>();
  float* first = range.first_moment.as<float>();
  float* second = range.second_moment.as<float>();
  for_each_vector(end - begin, [&](int64_t offset, auto lanes) {
    const int64_t i = begin + offset;
    WeightState<Vec> w{load(weights + i, lanes), load(gradients + i, lanes),
                       first ? load(first + i, lanes) : Vec(0),
                       second ? load(second + i, lanes) : Vec(0)};
    rule(w);
    store(w.weight, weights + i, lanes);
    if (first) store(w.first_moment, first + i, lanes);
    if (second) store(w.second_moment, second + i, lanes);
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace reference {
namespace {

#include "kernels/optimizer_formulas-inl.h"

template <class Step>
void update(const Step& step, const ParameterRange& r, int64_t begin, int64_t end) {
  const auto rule = update_rule<double>(step, r.step);
  for (int64_t i = begin; i < end; ++i) {
    WeightState<double> w{r.weights[i], r.gradients[i], r.first_moment ? r.first_moment[i] : 0,
                          r.second_moment ? r.second_moment[i] : 0};
    rule(w);
    r.weights.set(i, w.weight);
    if (r.first_moment) r.first_moment.set(i, w.first_moment);
    if (r.second_moment) r.second_moment.set(i, w.second_moment);
  }
}

}  // namespace
}  // namespace reference

namespace {

// The ranges are laid end to end and shared out by element, whatever their sizes.
template <class Step>
void update_all(const Context& context, const Step& step, std::span<const ParameterRange> ranges) {
  int64_t total = 0;
  for (const ParameterRange& range : ranges) total += range.count;
  parallel_for(context, total, 1, [&](Share share) {
    int64_t start = 0;
    for (const ParameterRange& range : ranges) {
      const int64_t begin = std::max<int64_t>(share.begin - start, 0);
      const int64_t end = std::min(share.end - start, range.count);
      start += range.count;
      if (begin >= end) continue;
      if (context.uses_simd(range.weights.dtype))
        STRETTO_SIMD(context, update<Step>)(step, range, begin, end);
      else reference::update(step, range, begin, end);
    }
  });
}

}  // namespace

void sgd_step(const Context& context, const SgdStep& step, std::span<const ParameterRange> ranges) {
  update_all(context, step, ranges);
}

void adam_step(const Context& context, const AdamStep& step,
               std::span<const ParameterRange> ranges) {
  update_all(context, step, ranges);
}

}  // namespace stretto::kernels
#endif
