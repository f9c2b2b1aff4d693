// Fused optimizer steps: SGD, Adam (Kingma and Ba, 2015), its decoupled weight decay (Loshchilov
// and Hutter, 2019), LAMB (You et al., 2020), and Adam on some rows of an embedding table.
//
// The update rules are in kernels/optimizer_formulas-inl.h, and this file is the loop around them.
// A step is bound by memory, so SGD and Adam read and write each weight and moment just once. All
// the parameters are treated as one long array that the threads divide evenly, so a model with many
// small tensors costs one parallel loop. LAMB needs each tensor's norms, and so takes them one by
// one.
//
// Read the formulas first, then update_all.
#include "kernels/optimizers.h"

#include "build_config.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/optimizers.cpp"
#include "stretto/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/optimizer_formulas-inl.h"

template <class Step>
HWY_FLATTEN void update(const Step& step, const ParameterRange& parameter, int64_t begin,
                        int64_t end) {
  const auto rule = update_rule<Vec>(step, parameter.size);
  const float* gradients = parameter.gradients.as<float>();
  float* weights = parameter.weights.as<float>();
  float* first = parameter.first_moment.as<float>();
  float* second = parameter.second_moment.as<float>();
  float* extra = parameter.extra.as<float>();
  for_each_vector(end - begin, [&](int64_t offset, auto lanes) {
    const int64_t i = begin + offset;
    const auto read = [&](const float* values) {
      return values ? load(values + i, lanes) : Vec(0);
    };
    WeightState<Vec> w{load(weights + i, lanes), load(gradients + i, lanes), read(first),
                       read(second), read(extra)};
    rule(w);
    store(w.weight, weights + i, lanes);
    if (first) store(w.first_moment, first + i, lanes);
    if (second) store(w.second_moment, second + i, lanes);
    if (extra) store(w.extra, extra + i, lanes);
  });
}

HWY_FLATTEN void update_row(const RowAdamStep& s, int64_t row) {
  const int64_t index = s.indices[row];
  const float* gradients = s.gradients.as<float>() + row * s.width;
  float* weights = s.weights.as<float>() + index * s.width;
  float* first = s.first_moment.as<float>() + index * (s.first_per_row ? 1 : s.width);
  float* second = s.second_moment.as<float>() + index * (s.second_per_row ? 1 : s.width);
  const auto move = [&](float& moment, double beta, auto term) {
    moment = static_cast<float>(
        std::lerp(sum_row(s.width, term) / static_cast<double>(s.width), double{moment}, beta));
  };
  const auto gradient = [&](int64_t i, auto lanes) { return load(gradients + i, lanes); };
  if (s.first_per_row) move(*first, s.beta1, gradient);
  if (s.second_per_row)
    move(*second, s.beta2,
         [&](int64_t i, auto lanes) { return gradient(i, lanes) * gradient(i, lanes); });
  for_each_vector(s.width, [&](int64_t i, auto lanes) {
    WeightState<Vec> w{load(weights + i, lanes), gradient(i, lanes),
                       s.first_per_row ? Vec(*first) : load(first + i, lanes),
                       s.second_per_row ? Vec(*second) : load(second + i, lanes)};
    update_row_element(s, w);
    store(w.weight, weights + i, lanes);
    if (!s.first_per_row) store(w.first_moment, first + i, lanes);
    if (!s.second_per_row) store(w.second_moment, second + i, lanes);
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
  const auto rule = update_rule<double>(step, r.size);
  for (int64_t i = begin; i < end; ++i) {
    const auto read = [&](Source values) { return values ? values[i] : 0; };
    WeightState<double> w{r.weights[i], r.gradients[i], read(r.first_moment), read(r.second_moment),
                          read(r.extra)};
    rule(w);
    r.weights.set(i, w.weight);
    if (r.first_moment) r.first_moment.set(i, w.first_moment);
    if (r.second_moment) r.second_moment.set(i, w.second_moment);
    if (r.extra) r.extra.set(i, w.extra);
  }
}

void update_row(const RowAdamStep& s, int64_t row) {
  const int64_t index = s.indices[row];
  const Source gradients = s.gradients + row * s.width;
  double mean = 0;
  double mean_square = 0;
  for (int64_t i = 0; i < s.width; ++i) {
    mean += gradients[i] / static_cast<double>(s.width);
    mean_square += gradients[i] * gradients[i] / static_cast<double>(s.width);
  }
  if (s.first_per_row)
    s.first_moment.set(index, moving_average(s.first_moment[index], s.beta1, mean));
  if (s.second_per_row)
    s.second_moment.set(index, moving_average(s.second_moment[index], s.beta2, mean_square));
  for (int64_t i = 0; i < s.width; ++i) {
    const int64_t element = index * s.width + i;
    const int64_t first = s.first_per_row ? index : element;
    const int64_t second = s.second_per_row ? index : element;
    WeightState<double> w{s.weights[element], gradients[i], s.first_moment[first],
                          s.second_moment[second]};
    update_row_element(s, w);
    s.weights.set(element, w.weight);
    s.first_moment.set(first, w.first_moment);
    s.second_moment.set(second, w.second_moment);
  }
}

}  // namespace
}  // namespace reference

namespace {

// An update must not fail half way at the allocator's limit, so a few bytes come from the heap.
struct HeapWorkspace final : Workspace {
  void* allocate(int64_t bytes) override { return ::operator new(bytes); }
  void deallocate(void* memory) noexcept override { ::operator delete(memory); }
};

double sum_of_squares(Context context, Source values, int64_t count) {
  HeapWorkspace for_partial_sums;
  context.workspace = &for_partial_sums;
  double sum = 0;
  reduce(context, ReduceOp::sum_of_squares, {values, {count}, {1}}, {1, count, 1}, 1,
         {&sum, DType::f64});
  return sum;
}

// The parameters are laid end to end, and the threads divide the elements, whatever the tensors'
// sizes.
template <class Step>
void update_all(const Context& context, const Step& step,
                std::span<const ParameterRange> parameters) {
  int64_t total = 0;
  for (const ParameterRange& parameter : parameters) total += parameter.count;
  parallel_for(context, total, 1, [&](Range range) {
    int64_t start = 0;
    for (const ParameterRange& parameter : parameters) {
      const int64_t begin = std::max<int64_t>(range.begin - start, 0);
      const int64_t end = std::min(range.end - start, parameter.count);
      start += parameter.count;
      if (begin >= end) continue;
      if (context.uses_simd(parameter.weights.dtype))
        STRETTO_SIMD(context, update<Step>)(step, parameter, begin, end);
      else reference::update(step, parameter, begin, end);
    }
  });
}

}  // namespace

void optimizer_step(const Context& context, const SgdStep& step,
                    std::span<const ParameterRange> parameters) {
  if (context.is_gpu()) return cuda::optimizer_step(context, step, parameters);
  update_all(context, step, parameters);
}

void optimizer_step(const Context& context, const AdamStep& step,
                    std::span<const ParameterRange> parameters) {
  if (context.is_gpu()) return cuda::optimizer_step(context, step, parameters);
  update_all(context, step, parameters);
}

void optimizer_step(const Context& context, const RootMeanSquareStep& step,
                    std::span<const ParameterRange> parameters) {
  if (context.is_gpu()) return cuda::optimizer_step(context, step, parameters);
  update_all(context, step, parameters);
}

// The trust ratio needs the norm of a tensor's whole update, so each tensor takes two passes. One
// buffer holds each update in turn. It is allocated before any weight changes.
void optimizer_step(const Context& context, const LambStep& step,
                    std::span<const ParameterRange> parameters) {
  if (context.is_gpu()) return cuda::optimizer_step(context, step, parameters);
  double squares = 0;
  for (const ParameterRange& parameter : parameters) {
    if (step.max_grad_norm > 0)
      squares += sum_of_squares(context, parameter.gradients, parameter.count);
  }
  LambStep clipped = step;
  clipped.gradient_scale = step.scale_for(std::sqrt(squares));
  for (const ParameterRange& parameter : parameters) {
    update_all(context, clipped, {&parameter, 1});
    const double rate = step.rate_for(
        parameter.size, std::sqrt(sum_of_squares(context, parameter.weights, parameter.count)),
        std::sqrt(sum_of_squares(context, parameter.extra, parameter.count)));
    const ParameterRange descent{parameter.count, {1, rate}, parameter.weights, parameter.extra};
    update_all(context, SgdStep{}, {&descent, 1});
  }
}

void row_adam_step(const Context& context, const RowAdamStep& step) {
  if (context.is_gpu()) return cuda::row_adam_step(context, step);
  const auto update_row = context.uses_simd(step.weights.dtype) ? STRETTO_SIMD(context, update_row)
                                                                : reference::update_row;
  parallel_for(context, step.rows, 4 * step.width, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) update_row(step, row);
  });
}

}  // namespace stretto::kernels
#endif
