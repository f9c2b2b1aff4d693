#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stretto {

using std::int64_t;
class Fields;
struct Setting;

/// What a Time counts. `duration` is the fraction of the whole run.
enum class TimeUnit : std::uint8_t { epoch, batch, sample, token, duration, second };

/// An amount of training, such as `3_ep` or `0.1_dur`.
struct Time {
  double value = 0;  ///< Whole, except for `duration` and `second`.
  TimeUnit unit = TimeUnit::batch;

  /// Reads "3ep", "25ba", "1e6sp", "2e9tok", "0.1dur" or "90sec".
  static Time parse(std::string_view text);
  /// This time times a factor, rounded down where it must be whole.
  Time scaled(double factor) const;
  bool operator==(const Time&) const = default;
};

/// The form that `Time::parse` reads.
std::string to_string(Time time);
/// These two let `Fields` list a Time.
void from_setting(const Setting& setting, Time& time);
Setting to_setting(Time time);

inline namespace literals {
constexpr Time operator""_ep(unsigned long long count) {
  return {static_cast<double>(count), TimeUnit::epoch};
}
constexpr Time operator""_ba(unsigned long long count) {
  return {static_cast<double>(count), TimeUnit::batch};
}
constexpr Time operator""_sp(unsigned long long count) {
  return {static_cast<double>(count), TimeUnit::sample};
}
constexpr Time operator""_tok(unsigned long long count) {
  return {static_cast<double>(count), TimeUnit::token};
}
constexpr Time operator""_sec(unsigned long long count) {
  return {static_cast<double>(count), TimeUnit::second};
}
constexpr Time operator""_dur(unsigned long long count) {
  return {static_cast<double>(count), TimeUnit::duration};
}
constexpr Time operator""_sec(long double count) {
  return {static_cast<double>(count), TimeUnit::second};
}
constexpr Time operator""_dur(long double share) {
  return {static_cast<double>(share), TimeUnit::duration};
}
}  // namespace literals

/// How much training has been done.
struct Timestamp {
  int64_t epoch = 0;
  int64_t batch = 0;
  int64_t sample = 0;  ///< As loaded. Times in samples and tokens count these two.
  int64_t token = 0;
  int64_t trained_sample = 0;  ///< What was left once the algorithms had had the batch.
  int64_t trained_token = 0;
  int64_t batch_in_epoch = 0;
  double train_seconds = 0;  ///< Evaluation left out. Times in seconds count these.
  double wall_seconds = 0;
  double data_seconds = 0;           ///< Of the training, the part spent waiting for batches.
  double communication_seconds = 0;  ///< And that spent waiting for other processes.
};

/// A timestamp, and what is needed to compare it with a Time in any unit.
struct Clock {
  Timestamp now;
  Time max_duration;
  int64_t batches_per_epoch = 1;
  double schedule_ratio = 1;  ///< `resolve` multiplies times by this, unless they are fractions.

  /// Turns epochs into batches, and a fraction into the unit of `max_duration`. Others stay.
  Time resolve(Time time) const;
  /// The count so far in a unit.
  double elapsed(TimeUnit unit) const;
  bool has_reached(Time time) const;  ///< Whether that much is done.
  /// Whether a multiple of `interval` has been passed since `before`. Epochs count once they end.
  bool has_passed(Time interval, const Timestamp& before) const;
  /// The share of the run that is done, from 0 to 1. It moves with every batch.
  double fraction() const;
};

}  // namespace stretto
