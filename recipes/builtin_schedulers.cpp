#include "recipes/catalogue.h"

namespace stretto::recipe {
namespace {

constexpr Key kWarmup{"t_warmup", kRequired, "how long the rate rises, such as 25ba or 0.1dur"};
constexpr Key kWarmupFactor{"warmup_factor", "0", "the share of the rate at which the rise starts"};
constexpr Key kScaleWarmup{"scale_warmup", "false",
                           "whether scale_schedule_ratio applies to the rise too"};
constexpr Key kEnd{"t_max", "1dur", "when the schedule ends"};
constexpr Key kAlpha{"alpha", "1", "the factor"};
constexpr Key kFirst{"alpha_i", "1", "the first factor"};
constexpr Key kLast{"alpha_f", "0", "the last factor"};
constexpr Key kGamma{"gamma", "0.1", "the factor of each drop"};
constexpr Key kMilestones{"milestones", kRequired, "when the rate drops, such as [30ep, 60ep]"};
constexpr const char* kPowerHelp = "the curve's exponent";

optim::Warmup warmup(const Setting& k) {
  return {k["t_warmup"].time(), k["warmup_factor"].real(), k["scale_warmup"].boolean()};
}

optim::DecayOptions decay(const Setting& k) {
  return {k["t_max"].time(), k.find("alpha_i") != nullptr ? k["alpha_i"].real() : 1,
          k["alpha_f"].real()};
}

std::vector<Time> milestones(const Setting& k) {
  std::vector<Time> times;
  for (const Setting& item : k["milestones"].list()) times.push_back(item.time());
  return times;
}

}  // namespace

std::vector<SchedulerEntry> builtin_schedulers() {
  using namespace optim;
  return {
      {{"constant", "alpha until t_max, then 1", {kAlpha, kEnd}},
       [](const Setting& k) { return constant(k["alpha"].real(), k["t_max"].time()); }},
      {{"step",
        "drops at even intervals",
        {{"step_size", kRequired, "the time between drops, such as 30ep"}, kGamma}},
       [](const Setting& k) { return step(k["step_size"].time(), k["gamma"].real()); }},
      {{"multistep", "drops at given times", {kMilestones, kGamma}},
       [](const Setting& k) { return multistep(milestones(k), k["gamma"].real()); }},
      {{"linear", "a straight line", {kFirst, kLast, kEnd}},
       [](const Setting& k) { return linear(decay(k)); }},
      {{"exponential",
        "a smooth exponential decay",
        {{"gamma", kRequired, "the factor for each period"},
         {"decay_period", "1ep", "the period"}}},
       [](const Setting& k) { return exponential(k["gamma"].real(), k["decay_period"].time()); }},
      {{"cosine_annealing", "half a cosine", {kLast, kEnd}},
       [](const Setting& k) { return cosine_annealing(decay(k)); }},
      {{"cosine_annealing_warm_restarts",
        "half a cosine, again and again",
        {{"t_0", kRequired, "the first cycle's length"},
         {"t_mult", "1", "how much longer each cycle is than the last"},
         kLast}},
       [](const Setting& k) {
         return cosine_annealing_warm_restarts(k["t_0"].time(), k["t_mult"].real(),
                                               k["alpha_f"].real());
       }},
      {{"polynomial", "a power of the time left", {{"power", kRequired, kPowerHelp}, kLast, kEnd}},
       [](const Setting& k) { return polynomial(k["power"].real(), decay(k)); }},
      {{"constant_with_warmup",
        "a rise, then constant",
        {kWarmup, kWarmupFactor, kScaleWarmup, kAlpha}},
       [](const Setting& k) { return constant_with_warmup(warmup(k), k["alpha"].real()); }},
      {{"multistep_with_warmup",
        "a rise, then drops at given times",
        {kWarmup, kWarmupFactor, kScaleWarmup, kMilestones, kGamma}},
       [](const Setting& k) {
         return multistep_with_warmup(warmup(k), milestones(k), k["gamma"].real());
       }},
      {{"linear_with_warmup",
        "a rise, then a straight line",
        {kWarmup, kWarmupFactor, kScaleWarmup, kFirst, kLast, kEnd}},
       [](const Setting& k) { return linear_with_warmup(warmup(k), decay(k)); }},
      {{"cosine_annealing_with_warmup",
        "a rise, then half a cosine",
        {kWarmup, kWarmupFactor, kScaleWarmup, kLast, kEnd}},
       [](const Setting& k) { return cosine_annealing_with_warmup(warmup(k), decay(k)); }},
      {{"polynomial_with_warmup",
        "a rise, then a power of the time left",
        {kWarmup, kWarmupFactor, kScaleWarmup, {"power", "2", kPowerHelp}, kLast, kEnd}},
       [](const Setting& k) {
         return polynomial_with_warmup(warmup(k), k["power"].real(), decay(k));
       }},
  };
}

}  // namespace stretto::recipe
