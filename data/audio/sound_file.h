// A file or a pipe of sound, through libsndfile.
#pragma once

#include <functional>
#include <string>

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

struct SoundHeader {
  int64_t sample_rate;
  int64_t samples;  // of each channel
};

SoundHeader read_sound_header(const std::string& path);
// Hands over the mean of the channels, a few thousand samples at a time. Throws, at the end, if the
// file is cut short.
void read_sound(const std::string& path,
                const std::function<void(const SoundHeader& header, const Tensor& samples)>& sink);
// The same at another rate.
void read_sound_at(const std::string& path, int64_t sample_rate,
                   const std::function<void(const Tensor& samples)>& sink);
// By its ending, in any case.
bool is_sound_file(const std::string& path);

}  // namespace stretto::detail
