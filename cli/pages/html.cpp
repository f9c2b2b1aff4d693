#include "cli/pages/html.h"

#include <cmath>

#include "base/format.h"

namespace stretto::cli {
namespace {

constexpr int kWidth = 520, kHeight = 320, kLeft = 56, kRight = 20, kTop = 10, kBottom = 44;

constexpr const char* kStyle = R"(<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto; margin: 1em 0 }
th, td { padding: .25em 1.5em .25em 0; text-align: left; border-bottom: 1px solid #ddd; vertical-align: top; overflow-wrap: break-word }
.matrix th, .matrix td { padding: .3em .6em; text-align: right; white-space: nowrap }
figure { display: inline-block; margin: 0 1em 1em 0; width: 520px; max-width: 100%; vertical-align: top }
figcaption { font-weight: 600 }
.picture { width: 160px; font-size: 13px; overflow-wrap: anywhere }
.picture img { width: 160px; display: block }
svg text { font-size: 12px; fill: #555 }
.note { border-left: 4px solid #e69f00; padding-left: .8em }
.key { margin-right: 1.5em; display: inline-block }
.key i { display: inline-block; width: 1.5em; height: 3px; margin-right: .4em; vertical-align: middle }
</style>
)";

// The first are Okabe and Ito's, which colour-blind readers can tell apart.
std::string colour_of(std::size_t index) {
  constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                   "#e69f00", "#56b4e9", "#444"};
  return index < kColours.size()
             ? kColours.at(index)
             : formatted("hsl({} 70% {}%)", index * 137 % 360, 30 + index % 3 * 15);
}

// From values to pixels, with round numbers at both ends.
struct Axis {
  double low = INFINITY;
  double high = -INFINITY;
  double step = 1;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  void round_off() {
    if (!(high > low)) high = low + std::max(std::abs(low), 1.0) / 10;
    const double decade = std::pow(10, std::floor(std::log10((high - low) / 7)));
    for (const double multiple : {10, 5, 2, 1})
      step = (high - low) / (multiple * decade) <= 7 ? multiple * decade : step;
    low = std::floor(low / step) * step;
    high = std::ceil(high / step) * step;
  }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i < 10 && low + (i - 0.5) * step < high; ++i) values.push_back(low + i * step);
    return values;
  }
  double share(double value) const { return (value - low) / (high - low); }
};

struct Frame {
  Axis across, up;

  double x(double value) const { return kLeft + across.share(value) * (kWidth - kLeft - kRight); }
  double y(double value) const {
    return kHeight - kBottom - up.share(value) * (kHeight - kTop - kBottom);
  }
};

std::string axes_of(const Plot& plot, const Frame& frame) {
  const auto tidy = [](double value, const Axis& axis) {
    return std::abs(value) < axis.step / 1e3 ? 0 : value;
  };
  std::string svg;
  for (const double value : frame.up.ticks())
    svg += formatted(
        R"(<path d="M{0} {1:.1f}H{2}" stroke="#e4e4e4"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5:.6g}</text>)",
        kLeft, frame.y(value), kWidth - kRight, kLeft - 6, frame.y(value) + 4,
        tidy(value, frame.up));
  for (const double value : frame.across.ticks())
    svg += formatted(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", frame.x(value),
                     kHeight - kBottom + 16,
                     plot.x_is_log10 ? formatted("{:.2g}", std::pow(10, value))
                                     : formatted("{:g}", tidy(value, frame.across)));
  return svg + formatted(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)",
                         (kWidth + kLeft) / 2, kHeight - 8, escaped_html(plot.x_label));
}

std::string marks_of(const Plot::Series& series, const Frame& frame) {
  using enum Plot::Series::Style;
  const std::string colour = colour_of(series.colour);
  std::string svg;
  if (series.style != dots) {
    svg = formatted(R"(<polyline fill="none" {} points=")",
                    series.style == guide ? R"(stroke="#888" stroke-dasharray="4 4")"
                                          : R"(stroke-width="1.6" stroke=")" + colour + '"');
    for (const auto& [x, y] : series.points)
      svg += formatted("{:.1f},{:.1f} ", frame.x(x), frame.y(y));
    svg += R"("/>)";
  }
  for (std::size_t i = series.style == dots ? 0 : series.points.size() - 1;
       series.style != guide && i < series.points.size(); ++i)
    svg += formatted(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}" opacity="{}"/>)",
                     frame.x(series.points[i][0]), frame.y(series.points[i][1]), colour,
                     series.style == dots && series.points.size() > 1 ? 0.4 : 1);
  return svg;
}

}  // namespace

std::string html_page(const std::string& title, const std::string& body) {
  return formatted(
      "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" "
      "content=\"width=device-width\">\n<title>{0}</title>\n{1}<h1>{0}</h1>\n{2}</html>\n",
      escaped_html(title), kStyle, body);
}

std::string escaped_html(const std::string& text) {
  std::string result;
  for (const char letter : escaped_controls(text, "\n\t")) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? formatted("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string html_heading(const std::string& text) {
  return "<h2>" + escaped_html(text) + "</h2>\n";
}

std::string html_note(const std::string& text) {
  return text.empty() ? "" : R"(<p class="note">)" + escaped_html(text) + "</p>\n";
}

std::string html_table(const TextTable& table) {
  std::string html = "<table>\n";
  for (const std::vector<std::string>& row : table) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += (&row == table.data() ? "<th>" : "<td>") + escaped_html(cell);
    html += "\n";
  }
  return html + "</table>\n";
}

std::string html_plot(const Plot& plot) {
  Frame frame;
  for (const Plot::Series& series : plot.series) {
    for (const auto& [x, y] : series.points) {
      frame.across.include(x);
      frame.up.include(y);
    }
  }
  if (!(frame.up.high >= frame.up.low)) return "";
  frame.across.round_off();
  frame.up.round_off();
  std::string svg = axes_of(plot, frame);
  for (const Plot::Series& series : plot.series) svg += marks_of(series, frame);
  return formatted(
      "<figure><figcaption>{}</figcaption><svg viewBox=\"0 0 {} {}\" "
      "role=\"img\">{}</svg></figure>\n",
      escaped_html(plot.title), kWidth, kHeight, svg);
}

std::string html_legend(const std::vector<std::string>& names) {
  std::string html = "<p>";
  for (std::size_t i = 0; i < names.size(); ++i)
    html += formatted(R"(<span class="key"><i style="background: {}"></i>{}</span>)", colour_of(i),
                      escaped_html(names[i]));
  return html + "</p>\n";
}

}  // namespace stretto::cli
