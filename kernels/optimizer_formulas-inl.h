// What each optimizer does to one weight, written once over a value type V. Like formulas-inl.h,
// this is included inside each back end's namespace.

template <class V>
struct WeightState {
  V weight;
  V gradient;
  V first_moment;
  V second_moment;
};

template <class V>
auto update_rule(const SgdStep& s, int64_t step) {
  const double intake = step == 1 ? 1 : 1 - s.dampening;  // the first buffer is the gradient
  return [=](WeightState<V>& w) {
    V direction = fma(V(s.decay), w.weight, w.gradient);
    if (s.momentum != 0) {
      w.first_moment = fma(V(s.momentum), w.first_moment, V(intake) * direction);
      direction = s.nesterov ? fma(V(s.momentum), w.first_moment, direction) : w.first_moment;
    }
    w.weight = fma(V(-s.lr), direction, V(s.shrink) * w.weight);
  };
}

template <class V>
auto update_rule(const AdamStep& s, int64_t step) {
  const double step_size = s.lr / (1 - std::pow(s.beta1, step));
  const double unbias = 1 / std::sqrt(1 - std::pow(s.beta2, step));
  return [=](WeightState<V>& w) {
    w.first_moment = fma(V(1 - s.beta1), w.gradient - w.first_moment, w.first_moment);
    w.second_moment = fma(V(1 - s.beta2) * w.gradient, w.gradient, V(s.beta2) * w.second_moment);
    const V direction = w.first_moment / fma(sqrt(w.second_moment), V(unbias), V(s.eps));
    w.weight = fma(V(-step_size), direction, V(s.shrink) * w.weight);
  };
}
