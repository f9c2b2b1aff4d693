#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "base/format.h"
#include "stretto/trainer/loggers.h"

namespace stretto {
namespace {

constexpr double kRedrawSeconds = 0.2;
constexpr double kPlainLines = 20;
constexpr int kBarWidth = 16;
constexpr const char* kClearLine = "\r\033[K";

std::string as_clock(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  if (whole < 3600) return formatted("{}:{:02}", whole / 60, whole % 60);
  return formatted("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

// A line that wrapped could not be redrawn.
std::string cut_to_terminal(const std::string& line) {
  winsize size{};
  const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return is_known ? line.substr(0, size.ws_col - 1) : line;
}

}  // namespace

ProgressBar::ProgressBar(ProgressOptions options) : options_(std::move(options)) {
  if (!options_.redraw) options_.redraw = !options_.write && isatty(STDERR_FILENO) != 0;
  if (!options_.write)
    options_.write = [](const std::string& text) { std::fputs(text.c_str(), stderr); };
}

void ProgressBar::on(Event event, State& state) {
  // This is the Trainer's own scope, which ends with the call.
  if ((event == Event::init || event == Event::fit_start) && !scope().log)
    scope().log = [o = options_](const std::string& line) {
      o.write((o.redraw.value_or(false) ? kClearLine : "") + line + "\n");
    };
  if (event == Event::fit_start) start_ = shown_ = state.clock();
  if (event == Event::batch_end) show_progress(state);
  if (event == Event::fit_end && std::exchange(line_is_open_, false)) options_.write("\n");
}

void ProgressBar::log(const Scalars& record, const State& state) {
  std::string results;
  for (const auto& [name, value] : record) {
    if (state.eval_metrics.contains(name)) results += formatted("  {} {:.4f}", name, value);
  }
  // The epoch that this batch belongs to, from 1.
  const int64_t epoch = state.timestamp.epoch + (state.timestamp.batch_in_epoch > 0 ? 1 : 0);
  if (!results.empty())
    print_line(formatted("epoch {}, batch {}:{}", epoch, state.timestamp.batch, results));
}

void ProgressBar::print_line(const std::string& line) {
  options_.write((std::exchange(line_is_open_, false) ? kClearLine : "") + line + "\n");
}

void ProgressBar::show_progress(const State& state) {
  const Clock clock = state.clock();
  const double done = clock.fraction();
  const bool redraws = options_.redraw.value_or(false);
  loss_total_ += state.train_metrics.at("train/loss");
  const bool is_due =
      redraws ? clock.now.wall_seconds - shown_.now.wall_seconds >= kRedrawSeconds
              : std::floor(done * kPlainLines) > std::floor(shown_.fraction() * kPlainLines);
  if (!is_due && done < 1) return;

  const double loss =
      std::exchange(loss_total_, 0) / static_cast<double>(clock.now.batch - shown_.now.batch);
  const double rate = static_cast<double>(clock.now.sample - start_.now.sample) /
                      (clock.now.train_seconds - start_.now.train_seconds);
  const double left = (clock.now.wall_seconds - start_.now.wall_seconds) * (1 - done) /
                      std::max(done - start_.fraction(), 1e-12);
  const std::string figures =
      formatted("batch {}  loss {:.4f}  {} samples/s  {} left", clock.now.batch, loss,
                rate < 10 ? formatted("{:.2g}", rate) : formatted("{:.0f}", rate), as_clock(left));
  const std::string percent = formatted("{:3.0f}%", std::floor(100 * done));
  shown_ = clock;
  if (!redraws) return print_line(percent + "  " + figures);
  const std::string bar(static_cast<std::size_t>(done * kBarWidth), '#');
  options_.write(kClearLine +
                 cut_to_terminal(formatted("{} [{:-<{}}] {}", percent, bar, kBarWidth, figures)));
  line_is_open_ = true;
}

}  // namespace stretto
