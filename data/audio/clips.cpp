// From a recording of any length to a clip of one length.
#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/data/audio.h"
#include "stretto/tensor/factories.h"

namespace stretto::data {
namespace {

std::vector<float> samples_of(const Tensor& samples, int64_t length) {
  if (samples.dim() != 1 || samples.numel() == 0 || length < 1)
    fail<ShapeError>("a clip needs a list of samples and a length; got shape {} and {}.",
                     samples.shape(), length);
  return samples.to_vector<float>();
}

// Where the clip starts in the sound, or before it. Of a long sound, it is centred on the middle of
// the energy in the loudest stretch, so that a short word doesn't lie at its edge.
int64_t clip_start(const std::vector<float>& sound, int64_t length) {
  const int64_t spare = std::ssize(sound) - length;
  if (spare <= 0) return spare / 2;
  std::vector<double> energies{0};  // of the samples before each
  for (const double sample : sound) energies.push_back(energies.back() + sample * sample);
  int64_t best = 0;
  for (int64_t start = 1; start <= spare; ++start) {
    if (energies[start + length] - energies[start] > energies[best + length] - energies[best])
      best = start;
  }
  const int64_t middle =
      std::ranges::lower_bound(energies, (energies[best] + energies[best + length]) / 2) -
      energies.begin();
  return std::clamp<int64_t>(middle - length / 2, 0, spare);
}

float sample_at(const std::vector<float>& sound, int64_t place) {
  return place >= 0 && place < std::ssize(sound) ? sound[place] : 0;
}

}  // namespace

Tensor clip_of(const Tensor& samples, int64_t length) {
  const std::vector<float> sound = samples_of(samples, length);
  std::vector<float> clip(length);
  int64_t place = clip_start(sound, length);
  for (float& sample : clip) sample = sample_at(sound, place++);
  return tensor(clip);
}

Tensor augmented_clip(const Tensor& samples, int64_t length, RandomStream& rng) {
  const std::vector<float> sound = samples_of(samples, length);
  const auto either_way = [&] { return 2 * rng.uniform() - 1; };
  const double half = static_cast<double>(length) / 2;
  const double speed = 1 + 0.1 * either_way();
  const double room = std::max(half - static_cast<double>(sound.size()) / 2, 0.1 * half);
  const double middle = static_cast<double>(clip_start(sound, length)) + half + room * either_way();
  const float peak =
      std::abs(std::ranges::max(sound, {}, [](float sample) { return std::abs(sample); }));
  const double noise = peak * std::pow(10, -2.5 + either_way());  // 30 to 70 dB below the peak
  auto state = static_cast<std::uint32_t>(rng.bits());
  std::vector<float> clip(length);
  for (int64_t i = 0; i < length; ++i) {
    const double place = middle + (static_cast<double>(i) - half) * speed;
    const auto before = static_cast<int64_t>(std::floor(place));
    state =
        state * 1664525 + 1013904223;  // a linear congruential generator is white enough, and cheap
    clip[i] = static_cast<float>(std::lerp(sample_at(sound, before), sample_at(sound, before + 1),
                                           place - std::floor(place)) +
                                 noise * (state * 0x1p-31 - 1));
  }
  return tensor(clip);
}

}  // namespace stretto::data
