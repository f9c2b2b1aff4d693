// What each optimizer does to one weight, written once over a value type V. Like formulas-inl.h,
// this is included inside each back end's namespace.

template <class V>
struct WeightState {
  V weight;
  V gradient;
  V first_moment;
  V second_moment;
  V extra;
};

template <class V>
STRETTO_FORMULA V moving_average(V average, double beta, V value) {
  return fma(V(beta), average, V(1 - beta) * value);
}

template <class V>
STRETTO_FORMULA auto update_rule(const SgdStep& s, const StepSize& size) {
  const double intake = size.step == 1 ? 1 : 1 - s.dampening;  // the first buffer is the gradient
  return [=](WeightState<V>& w) {
    V direction = fma(V(size.decay), w.weight, w.gradient);
    if (s.momentum != 0) {
      w.first_moment = fma(V(s.momentum), w.first_moment, V(intake) * direction);
      direction = s.nesterov ? fma(V(s.momentum), w.first_moment, direction) : w.first_moment;
    }
    w.weight = fma(V(-size.lr), direction, V(size.shrink) * w.weight);
  };
}

template <class V>
STRETTO_FORMULA auto update_rule(const AdamStep& s, const StepSize& size) {
  const auto steps = static_cast<double>(size.step);
  const double step_size = size.lr / (1 - std::pow(s.beta1, steps));
  const double unbias = 1 / std::sqrt(1 - std::pow(s.beta2, steps));
  return [=](WeightState<V>& w) {
    const V gradient = fma(V(size.decay), w.weight, w.gradient);
    w.first_moment = moving_average(w.first_moment, s.beta1, gradient);
    w.second_moment = moving_average(w.second_moment, s.beta2, gradient * gradient);
    w.extra =
        s.amsgrad ? select(w.second_moment < w.extra, w.extra, w.second_moment) : w.second_moment;
    const V direction = w.first_moment / fma(sqrt(w.extra), V(unbias), V(s.eps));
    w.weight = fma(V(-step_size), direction, V(size.shrink) * w.weight);
  };
}

template <class V>
STRETTO_FORMULA auto update_rule(const RootMeanSquareStep& s, const StepSize& size) {
  const double lr = size.lr / (1 + static_cast<double>(size.step - 1) * s.lr_decay);
  const double start = size.step == 1 ? s.first_squares : 0;
  return [=](WeightState<V>& w) {
    const V gradient = fma(V(size.decay), w.weight, w.gradient);
    w.second_moment = fma(V(s.keep), w.second_moment + V(start), V(s.intake) * gradient * gradient);
    w.extra = s.centered ? moving_average(w.extra, s.keep, gradient) : V(0);
    const V variance = w.second_moment - w.extra * w.extra;  // rounding may take it below zero
    const V direction = gradient / (sqrt(select(variance < V(0), V(0), variance)) + V(s.eps));
    w.first_moment = s.momentum != 0 ? fma(V(s.momentum), w.first_moment, direction) : direction;
    w.weight = fma(V(-lr), w.first_moment, w.weight);
  };
}

template <class V>
STRETTO_FORMULA auto lamb_direction(const LambStep& s, const StepSize& size) {
  const auto steps = static_cast<double>(size.step);
  const double unbias1 = s.bias_correction ? 1 / (1 - std::pow(s.beta1, steps)) : 1;
  const double unbias2 = s.bias_correction ? 1 / (1 - std::pow(s.beta2, steps)) : 1;
  const double decay = s.decay_in_update ? size.decay : 0;
  return [=](const WeightState<V>& w) {
    const V adam = V(unbias1) * w.first_moment / (sqrt(V(unbias2) * w.second_moment) + V(s.eps));
    return fma(V(decay), w.weight, adam);
  };
}

// LAMB's first pass: it moves the moments, and leaves in `extra` the update before its scaling.
template <class V>
STRETTO_FORMULA auto update_rule(const LambStep& s, const StepSize& size) {
  const double intake = s.grad_averaging ? 1 - s.beta1 : 1;
  const double early_decay = s.decay_in_update ? 0 : size.decay;
  return [=, direction = lamb_direction<V>(s, size)](WeightState<V>& w) {
    const V gradient = fma(V(early_decay), w.weight, V(s.gradient_scale) * w.gradient);
    w.first_moment = fma(V(s.beta1), w.first_moment, V(intake) * gradient);
    w.second_moment = moving_average(w.second_moment, s.beta2, gradient * gradient);
    w.extra = direction(w);
  };
}

// The moments are a row's own where the step says so, and have then been moved already.
template <class V>
STRETTO_FORMULA void update_row_element(const RowAdamStep& s, WeightState<V>& w) {
  if (!s.first_per_row) w.first_moment = moving_average(w.first_moment, s.beta1, w.gradient);
  if (!s.second_per_row)
    w.second_moment = moving_average(w.second_moment, s.beta2, w.gradient * w.gradient);
  w.weight = fma(V(-s.step_size), w.first_moment / (sqrt(w.second_moment) + V(s.eps)), w.weight);
}
