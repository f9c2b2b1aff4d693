#include "stretto/optim/time.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "base/from_chars.h"
#include "stretto/base/fields.h"

namespace stretto {
namespace {

constexpr std::array<std::string_view, 6> kSuffixes = {"ep", "ba", "sp", "tok", "dur", "sec"};

}  // namespace

Time Time::parse(std::string_view text) {
  double value = 0;
  const auto [end, error] =
      stretto::detail::from_chars(text.data(), text.data() + text.size(), value);
  std::string_view suffix(end, text.data() + text.size());
  while (suffix.starts_with(' ')) suffix.remove_prefix(1);
  const auto known =

      std::find(kSuffixes.begin(), kSuffixes.end(), suffix == "s" ? "sec" : suffix);
  if (error != std::errc() || known == kSuffixes.end() || !(value >= 0 && value < 0x1p53)) {
    fail<ValueError>(
        "'{}' is not a time. Write a number and a unit: 3ep, 25ba, 1000sp, 1e6tok, 0.1dur or "
        "90sec.",
        text);
  }
  const auto unit = static_cast<TimeUnit>(known - kSuffixes.begin());
  if (unit != TimeUnit::duration && unit != TimeUnit::second && value != std::floor(value)) {
    fail<ValueError>(
        "'{}' must be a whole number; only dur and sec take fractions. Use a smaller unit.", text);
  }
  return {value, unit};
}

std::string to_string(Time time) {
  return formatted("{}{}", time.value, kSuffixes.at(static_cast<std::size_t>(time.unit)));
}

void from_setting(const Setting& setting, Time& time) {
  if (setting.kind != Setting::Kind::scalar) setting.refuse("a time, such as 3ep or 25ba");
  time = setting.naming_errors([&] { return Time::parse(setting.text); });
}

Setting to_setting(Time time) { return to_setting(to_string(time)); }

Time Time::scaled(double factor) const {
  // 0.29 * 100 is a hair under 29, and must not round down to 28.
  const bool is_whole = unit != TimeUnit::second && unit != TimeUnit::duration;
  return {is_whole && factor != 1 ? std::floor(value * factor * (1 + 1e-14)) : value * factor,
          unit};
}

Time Clock::resolve(Time time) const {
  const auto without_epochs = [&](Time t) {
    return t.unit == TimeUnit::epoch
               ? Time{t.value * static_cast<double>(batches_per_epoch), TimeUnit::batch}
               : t;
  };
  if (time.unit != TimeUnit::duration) return without_epochs(time).scaled(schedule_ratio);
  if (max_duration.unit == TimeUnit::duration)
    fail<ValueError>("max_duration can't be a fraction of itself. Use ep, ba, sp, tok or sec.");
  return without_epochs(max_duration).scaled(time.value);
}

double Clock::elapsed(TimeUnit unit) const {
  switch (unit) {
    case TimeUnit::epoch: return static_cast<double>(now.epoch);
    case TimeUnit::batch: return static_cast<double>(now.batch);
    case TimeUnit::sample: return static_cast<double>(now.sample);
    case TimeUnit::token:
      if (now.batch > 0 && now.token == 0)
        fail<ValueError>(
            "a time is given in tokens, but the batches have none to count. Use ep, ba or sp.");
      return static_cast<double>(now.token);
    case TimeUnit::second: return now.train_seconds;
    default: return fraction();
  }
}

bool Clock::has_reached(Time time) const {
  const Time point = resolve(time);
  return elapsed(point.unit) >= point.value;
}

bool Clock::has_passed(Time interval, const Timestamp& before) const {
  if (interval.value == 0) return false;
  if (interval.unit == TimeUnit::duration) {
    const Time whole = resolve(1_dur);
    const double part = interval.value * whole.value;
    interval = {whole.unit == TimeUnit::second ? part : std::ceil(part * (1 - 1e-12)), whole.unit};
  }
  const Clock earlier{before, max_duration, batches_per_epoch};
  return std::floor(elapsed(interval.unit) / interval.value) >
         std::floor(earlier.elapsed(interval.unit) / interval.value);
}

double Clock::fraction() const {
  const Time whole = resolve(1_dur);
  return whole.value > 0 ? std::min(1.0, elapsed(whole.unit) / whole.value) : 1;
}

}  // namespace stretto
