// Pages that need nothing else: no script, and plots as SVG.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "cli/output.h"

namespace stretto::cli {

std::string html_page(const std::string& title, const std::string& body);
std::string escaped_html(const std::string& text);
std::string html_heading(const std::string& text);
std::string html_note(const std::string& text);  // nothing for no text
std::string html_table(const TextTable& table);

struct Plot {
  using Points = std::vector<std::array<double, 2>>;
  struct Series {
    Points points;
    std::size_t colour = 0;
    enum class Style : std::uint8_t { line, dots, guide } style = Style::line;
  };

  std::string title;
  std::string x_label;
  std::vector<Series> series;
  bool x_is_log10 = false;  // then the points hold the logarithms
};

// Nothing if it has no points.
std::string html_plot(const Plot& plot);
// Each name beside the colour of its place in the list.
std::string html_legend(const std::vector<std::string>& names);

}  // namespace stretto::cli
