#include "stretto/optim/schedulers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "optim/checks.h"

namespace stretto::optim {
namespace {

using detail::not_negative;

// Maps progress from 0 to 1 onto a share from 1 to 0.
using Curve = std::function<double(double)>;

double straight(double u) { return 1 - u; }
double half_cosine(double u) { return (1 + std::cos(std::numbers::pi * u)) / 2; }

Curve power_curve(double power) {
  return [power = not_negative("power", power)](double u) { return std::pow(1 - u, power); };
}

// The time so far and a period, both in the period's resolved unit.
std::pair<double, double> elapsed_and_period(const Clock& clock, const char* name, Time time) {
  const Time period = clock.resolve(time);
  if (!(period.value > 0))
    fail<ValueError>("a schedule's {} must be at least one {}; got {}.", name,
                     period.unit == TimeUnit::batch ? "batch" : "unit", time);
  return {clock.elapsed(period.unit), period.value};
}

Time end_of(const Warmup& warmup, Clock clock) {
  if (!warmup.scales) clock.schedule_ratio = 1;
  return clock.resolve(warmup.duration);
}

Scheduler decay(Curve curve, Warmup warmup, const DecayOptions& o) {
  not_negative("alpha_i", o.alpha_i);
  not_negative("alpha_f", o.alpha_f);
  return [=, curve = std::move(curve)](const Clock& clock) {
    const Time start = end_of(warmup, clock);
    const Time end = clock.resolve(o.t_max);
    if (start.value > 0 && start.unit != end.unit) {
      fail<ValueError>(
          "a schedule's t_warmup ({}) and t_max ({}, which is {}) must share a unit. Write "
          "t_warmup in that unit, or in dur.",
          warmup.duration, o.t_max, end);
    }
    if (const Time whole = clock.resolve(1_dur);
        start.value > 0 && end.unit == whole.unit && end.value < whole.value) {
      fail<ValueError>(
          "a schedule's t_max ({}) ends before max_duration ({}), and would leave the rest at its "
          "last rate. Raise it, or leave it out.",
          o.t_max, clock.max_duration);
    }
    const double done = clock.elapsed(end.unit) - start.value;
    const double length = end.value - start.value;
    const double progress = done <= 0 ? 0 : std::min(1.0, done / std::max(length, 0.0));
    return o.alpha_f + (o.alpha_i - o.alpha_f) * curve(progress);
  };
}

Scheduler warmed_up(Warmup warmup, Scheduler after) {
  not_negative("warmup_factor", warmup.factor);
  return [=, after = std::move(after)](const Clock& clock) {
    const double value = after(clock);
    const Time length = end_of(warmup, clock);
    if (clock.elapsed(length.unit) >= length.value) return value;
    Clock at_start = clock;
    at_start.now = {};
    return after(at_start) *
           std::lerp(warmup.factor, 1.0, clock.elapsed(length.unit) / length.value);
  };
}

}  // namespace

Scheduler constant(double alpha, Time t_max) {
  return [t_max, alpha = not_negative("alpha", alpha)](const Clock& clock) {
    return clock.has_reached(t_max) ? 1 : alpha;
  };
}

Scheduler step(Time step_size, double gamma) {
  return [step_size, gamma = not_negative("gamma", gamma)](const Clock& clock) {
    const auto [elapsed, period] = elapsed_and_period(clock, "step_size", step_size);
    return std::pow(gamma, std::floor(elapsed / period));
  };
}

Scheduler multistep(std::vector<Time> milestones, double gamma) {
  return [milestones = std::move(milestones),
          gamma = not_negative("gamma", gamma)](const Clock& clock) {
    return std::pow(gamma, std::count_if(milestones.begin(), milestones.end(), [&](Time milestone) {
                      return clock.has_reached(milestone);
                    }));
  };
}

Scheduler exponential(double gamma, Time decay_period) {
  return [decay_period, gamma = not_negative("gamma", gamma)](const Clock& clock) {
    const auto [elapsed, period] = elapsed_and_period(clock, "decay_period", decay_period);
    return std::pow(gamma, elapsed / period);
  };
}

Scheduler linear(const DecayOptions& options) { return decay(straight, 0_ba, options); }
Scheduler cosine_annealing(const DecayOptions& options) {
  return decay(half_cosine, 0_ba, options);
}
Scheduler polynomial(double power, const DecayOptions& options) {
  return decay(power_curve(power), 0_ba, options);
}

Scheduler cosine_annealing_warm_restarts(Time t_0, double t_mult, double alpha_f) {
  if (!(t_mult >= 1)) fail<ValueError>("a schedule's t_mult must be at least 1; got {}.", t_mult);
  return [t_0, t_mult, alpha_f = not_negative("alpha_f", alpha_f)](const Clock& clock) {
    auto [elapsed, period] = elapsed_and_period(clock, "t_0", t_0);
    while (elapsed >= period && std::floor(t_mult * period) > period) {
      elapsed -= period;
      period = std::floor(t_mult * period);
    }
    return std::lerp(alpha_f, 1.0, half_cosine(std::fmod(elapsed, period) / period));
  };
}

Scheduler constant_with_warmup(Warmup warmup, double alpha) {
  return warmed_up(
      warmup, [alpha = not_negative("alpha", alpha)](const Clock& /*clock*/) { return alpha; });
}

Scheduler multistep_with_warmup(Warmup warmup, std::vector<Time> milestones, double gamma) {
  return warmed_up(warmup, multistep(std::move(milestones), gamma));
}

Scheduler linear_with_warmup(Warmup warmup, const DecayOptions& options) {
  return warmed_up(warmup, decay(straight, warmup, options));
}

Scheduler cosine_annealing_with_warmup(Warmup warmup, const DecayOptions& options) {
  return warmed_up(warmup, decay(half_cosine, warmup, options));
}

Scheduler polynomial_with_warmup(Warmup warmup, double power, const DecayOptions& options) {
  return warmed_up(warmup, decay(power_curve(power), warmup, options));
}

Scheduler product(std::vector<Scheduler> schedulers) {
  return [schedulers = std::move(schedulers)](const Clock& clock) {
    double factor = 1;
    for (const Scheduler& scheduler : schedulers) factor *= scheduler(clock);
    return factor;
  };
}

}  // namespace stretto::optim
