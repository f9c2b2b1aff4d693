// The schedules that a recipe can name, under Composer's keys.
#include <algorithm>

#include "recipes/entries/entries.h"

namespace stretto::recipe {
namespace {

// The arguments of all the schedules. Each entry shows only those that its function takes.
struct ScheduleKeys {
  std::vector<std::string> shown;
  optim::Warmup warmup{Time()};
  optim::DecayOptions decay;
  double alpha = 1, gamma = 0.1, power = 2, t_mult = 1;
  Time step_size, t_0, decay_period = 1_ep;
  std::vector<Time> milestones;
};

void fields(ScheduleKeys& o, Fields& list) {
  const auto is_shown = [&](const std::string& key) {
    return std::ranges::count(o.shown, key) > 0;
  };
  list.add("t_warmup", o.warmup.duration, "how long the rate rises, such as 25ba or 0.1dur")
      .required();
  if (is_shown("t_warmup")) o.shown.insert(o.shown.end(), {"warmup_factor", "scale_warmup"});
  list.add("warmup_factor", o.warmup.factor, "the share of the rate at which the rise starts");
  list.add("scale_warmup", o.warmup.scales, "whether scale_schedule_ratio applies to the rise too");
  list.add("step_size", o.step_size, "the time between drops, such as 30ep").required();
  list.add("milestones", o.milestones, "when the rate drops, such as [30ep, 60ep]").required();
  list.add("gamma", o.gamma, "the factor of each drop or period").is_required =
      is_shown("decay_period");
  list.add("decay_period", o.decay_period, "the period");
  list.add("t_0", o.t_0, "the first cycle's length").required();
  list.add("t_mult", o.t_mult, "how much longer each cycle is than the last");
  list.add("power", o.power, "the curve's exponent").is_required = !is_shown("t_warmup");
  list.add("alpha", o.alpha, "the factor");
  list.add("alpha_i", o.decay.alpha_i, "the first factor");
  list.add("alpha_f", o.decay.alpha_f, "the last factor");
  list.add("t_max", o.decay.t_max, "when the schedule ends");
  std::erase_if(list.all, [&](const Field& field) { return !is_shown(field.name); });
}

}  // namespace

void add_schedulers(Catalogue& catalogue) {
  using namespace optim;
  using O = const ScheduleKeys&;
  const auto add = [&](const char* name, const char* summary, std::vector<std::string> keys,
                       Scheduler (*make)(O)) {
    catalogue.add_scheduler(name, summary, make, ScheduleKeys{std::move(keys)});
  };
  add("constant", "alpha until t_max, then 1", {"alpha", "t_max"},
      [](O o) { return constant(o.alpha, o.decay.t_max); });
  add("step", "drops at even intervals", {"step_size", "gamma"},
      [](O o) { return step(o.step_size, o.gamma); });
  add("multistep", "drops at given times", {"milestones", "gamma"},
      [](O o) { return multistep(o.milestones, o.gamma); });
  add("linear", "a straight line", {"alpha_i", "alpha_f", "t_max"},
      [](O o) { return optim::linear(o.decay); });
  add("exponential", "a smooth exponential decay", {"gamma", "decay_period"},
      [](O o) { return exponential(o.gamma, o.decay_period); });
  add("cosine_annealing", "half a cosine", {"alpha_f", "t_max"},
      [](O o) { return cosine_annealing(o.decay); });
  add("cosine_annealing_warm_restarts", "half a cosine, again and again",
      {"t_0", "t_mult", "alpha_f"},
      [](O o) { return cosine_annealing_warm_restarts(o.t_0, o.t_mult, o.decay.alpha_f); });
  add("polynomial", "a power of the time left", {"power", "alpha_f", "t_max"},
      [](O o) { return polynomial(o.power, o.decay); });
  add("constant_with_warmup", "a rise, then constant", {"t_warmup", "alpha"},
      [](O o) { return constant_with_warmup(o.warmup, o.alpha); });
  add("multistep_with_warmup", "a rise, then drops at given times",
      {"t_warmup", "milestones", "gamma"},
      [](O o) { return multistep_with_warmup(o.warmup, o.milestones, o.gamma); });
  add("linear_with_warmup", "a rise, then a straight line",
      {"t_warmup", "alpha_i", "alpha_f", "t_max"},
      [](O o) { return linear_with_warmup(o.warmup, o.decay); });
  add("cosine_annealing_with_warmup", "a rise, then half a cosine",
      {"t_warmup", "alpha_f", "t_max"},
      [](O o) { return cosine_annealing_with_warmup(o.warmup, o.decay); });
  add("polynomial_with_warmup", "a rise, then a power of the time left",
      {"t_warmup", "power", "alpha_f", "t_max"},
      [](O o) { return polynomial_with_warmup(o.warmup, o.power, o.decay); });
}

}  // namespace stretto::recipe
