#include "data/images/image_ops.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace stretto::detail {
namespace {

using std::int64_t;
using Histogram = std::array<int64_t, 256>;
using Bytes = std::vector<std::uint8_t>;

std::uint8_t to_byte(auto value) {
  return static_cast<std::uint8_t>(std::clamp<decltype(value)>(value, 0, 255));
}

// `make_table(histogram, lowest, highest)` turns a channel's histogram into each value's new one.
template <class MakeTable>
void remap_channels(Image& image, MakeTable make_table) {
  for (int64_t channel = 0; channel < image.channels; ++channel) {
    Histogram table{};
    for (int64_t i = channel; i < std::ssize(image.values); i += image.channels)
      ++table[image.values[i]];
    int lowest = 0;
    int highest = 255;
    while (lowest < highest && table[lowest] == 0) ++lowest;
    while (lowest < highest && table[highest] == 0) --highest;
    if (lowest == highest || !make_table(table, lowest, highest)) continue;
    for (int64_t i = channel; i < std::ssize(image.values); i += image.channels)
      image.values[i] = to_byte(table[image.values[i]]);
  }
}

// The luma, in every channel.
Bytes grey(const Image& image) {
  Bytes values = image.values;
  for (std::size_t i = 0; image.channels == 3 && i < values.size(); i += 3)
    values[i] = values[i + 1] = values[i + 2] =
        (values[i] * 19595 + values[i + 1] * 38470 + values[i + 2] * 7471 + 32768) >> 16;
  return values;
}

void move_away_from(const Bytes& plain, Image& image, double factor) {
  const auto gain = static_cast<float>(factor);
  std::transform(plain.begin(), plain.end(), image.values.begin(), image.values.begin(),
                 [gain](float from, float value) { return to_byte(from + gain * (value - from)); });
}

}  // namespace

void autocontrast(Image& image) {
  remap_channels(image, [](Histogram& table, int lowest, int highest) {
    const double scale = 255.0 / (highest - lowest);
    for (int value = lowest; value <= highest; ++value)
      table[value] = static_cast<int64_t>(value * scale - lowest * scale);
    return true;
  });
}

void equalize(Image& image) {
  remap_channels(image, [&](Histogram& table, int /*lowest*/, int highest) {
    const int64_t step = (image.height * image.width - table[highest]) / 255;
    if (step == 0) return false;
    std::exclusive_scan(table.begin(), table.end(), table.begin(), step / 2);
    for (int64_t& below : table) below /= step;
    return true;
  });
}

void posterize(Image& image, int bits) {
  for (std::uint8_t& value : image.values) value &= 0xFF00U >> bits;
}

void solarize(Image& image, int threshold) {
  for (std::uint8_t& value : image.values) value = value < threshold ? value : 255 - value;
}

void transform(Image& image, const std::array<double, 6>& matrix) {
  const auto& [a, b, c, d, e, f] = matrix;
  const int64_t width = image.width;
  const int64_t channels = image.channels;
  Bytes result(image.values.size());
  for (int64_t row = 0; row < image.height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const double across = static_cast<double>(column) + 0.5;
      const double down = static_cast<double>(row) + 0.5;
      const double x = a * across + b * down + c;
      const double y = d * across + e * down + f;
      if (x < 0 || y < 0 || x >= static_cast<double>(width) ||
          y >= static_cast<double>(image.height))
        continue;
      // The pixel whose centre is next beyond the point, each way.
      const auto right = static_cast<int64_t>(std::floor(x + 0.5));
      const auto bottom = static_cast<int64_t>(std::floor(y + 0.5));
      const auto along_row = [&](int64_t line, int64_t channel) {
        const std::uint8_t* values = &image.values[line * width * channels + channel];
        const double left = values[std::max<int64_t>(right - 1, 0) * channels];
        return left + (values[std::min(right, width - 1) * channels] - left) *
                          (x + 0.5 - static_cast<double>(right));
      };
      for (int64_t channel = 0; channel < channels; ++channel) {
        const double top = along_row(std::max<int64_t>(bottom - 1, 0), channel);
        const double below = along_row(std::min(bottom, image.height - 1), channel);
        result[(row * width + column) * channels + channel] =
            to_byte(top + (below - top) * (y + 0.5 - static_cast<double>(bottom)));
      }
    }
  }
  image.values = std::move(result);
}

void rotate(Image& image, double degrees) {
  const double cos = std::cos(degrees * std::numbers::pi / 180);
  const double sin = std::sin(degrees * std::numbers::pi / 180);
  const double x = static_cast<double>(image.width) / 2;
  const double y = static_cast<double>(image.height) / 2;
  transform(image, {cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y});
}

void enhance_color(Image& image, double factor) { move_away_from(grey(image), image, factor); }

void enhance_contrast(Image& image, double factor) {
  Bytes plain = grey(image);
  const double mean =
      std::accumulate(plain.begin(), plain.end(), 0.0) / static_cast<double>(plain.size());
  std::fill(plain.begin(), plain.end(), to_byte(mean + 0.5));
  move_away_from(plain, image, factor);
}

void enhance_brightness(Image& image, double factor) {
  move_away_from(Bytes(image.values.size()), image, factor);
}

// The smooth image weighs a pixel five times as much as each neighbour, and keeps its border.
void enhance_sharpness(Image& image, double factor) {
  Bytes smooth = image.values;
  const int64_t across = image.channels;
  const int64_t down = image.width * across;
  for (int64_t row = 1; row + 1 < image.height; ++row) {
    for (int64_t i = row * down + across; i < (row + 1) * down - across; ++i) {
      int sum = 4 * image.values[i];
      for (const int64_t line : {i - down, i, i + down})
        sum += image.values[line - across] + image.values[line] + image.values[line + across];
      smooth[i] = (sum + 6) / 13;
    }
  }
  move_away_from(smooth, image, factor);
}

}  // namespace stretto::detail
