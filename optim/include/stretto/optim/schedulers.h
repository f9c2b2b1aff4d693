// Learning-rate schedules, under Composer's names. Batch k uses the factor at k batches done.
#pragma once

#include <functional>
#include <vector>

#include "stretto/optim/time.h"

namespace stretto::optim {

/// Gives the factor by which each group's initial rate is multiplied. A lambda will do.
using Scheduler = std::function<double(const Clock&)>;

/// How a decay runs: from `alpha_i` to `alpha_f` over `t_max`, and `alpha_f` from then on.
struct DecayOptions {
  Time t_max = 1_dur;
  double alpha_i = 1;
  double alpha_f = 0;
};

/// `alpha` until `t_max`, then 1.
Scheduler constant(double alpha = 1, Time t_max = 1_dur);
/// Multiplies by `gamma` every `step_size`.
Scheduler step(Time step_size, double gamma = 0.1);
/// Multiplies by `gamma` at each milestone.
Scheduler multistep(std::vector<Time> milestones, double gamma = 0.1);
/// Falls smoothly, by `gamma` in each `decay_period`.
Scheduler exponential(double gamma, Time decay_period = 1_ep);
/// A straight line from `alpha_i` to `alpha_f`.
Scheduler linear(const DecayOptions& options = {});
/// Half a cosine, from 1 to `alpha_f`.
Scheduler cosine_annealing(const DecayOptions& options = {});
/// The remaining share to a power, down to `alpha_f`.
Scheduler polynomial(double power, const DecayOptions& options = {});
/// Cosine cycles: the first lasts `t_0`, and each later one `t_mult` times the one before.
Scheduler cosine_annealing_warm_restarts(Time t_0, double t_mult = 1, double alpha_f = 0);

/// A linear rise to a schedule's starting value, from `factor` times that value.
struct Warmup {
  Time duration;
  double factor;
  bool scales;  ///< Whether `scale_schedule_ratio` applies to the warm-up too.

  Warmup(Time t_warmup, double warmup_factor = 0, bool scale_warmup = false)
      : duration(t_warmup), factor(warmup_factor), scales(scale_warmup) {}
};

/// In these the decay takes what is left of `t_max` after the warm-up; milestones stay absolute.
Scheduler constant_with_warmup(Warmup warmup, double alpha = 1);
/// `multistep`, after a linear rise.
Scheduler multistep_with_warmup(Warmup warmup, std::vector<Time> milestones, double gamma = 0.1);
/// `linear`, after a linear rise.
Scheduler linear_with_warmup(Warmup warmup, const DecayOptions& options = {});
/// `cosine_annealing`, after a linear rise.
Scheduler cosine_annealing_with_warmup(Warmup warmup, const DecayOptions& options = {});
/// `polynomial`, after a linear rise.
Scheduler polynomial_with_warmup(Warmup warmup, double power = 2, const DecayOptions& options = {});

/// Multiplies the factors of several schedules.
Scheduler product(std::vector<Scheduler> schedulers);

}  // namespace stretto::optim
