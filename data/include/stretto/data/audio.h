// Sound: reading it, changing its rate, and cutting it into clips. It is always one channel of f32,
// from -1 to 1.
#pragma once

#include "stretto/data/image_sets.h"

namespace stretto::data {

/// A whole recording.
struct Audio {
  Tensor samples;  ///< [count]
  int64_t sample_rate = 0;
};

/// Reads WAV, FLAC, Ogg, MP3, AIFF and libsndfile's other formats, and averages the channels. Given
/// a rate, it resamples to that. Throws FileError for a file that is empty, silent or cut short.
Audio read_audio(const std::string& path, std::optional<int64_t> sample_rate = {});

/// Changes the rate of a stream, with a windowed sinc. How it is cut into chunks changes nothing.
class Resampler {
 public:
  Resampler(int64_t from_rate, int64_t to_rate);
  /// Takes the next samples, and returns those that they complete, which lag by a few milliseconds.
  Tensor push(const Tensor& samples);
  /// Returns the rest, as if silence followed.
  Tensor finish();

 private:
  Tensor produce(int64_t most);

  int64_t step_, phases_;  // output n lies at input n * step_ / phases_
  int64_t reach_ = 0;      // in inputs, to either side
  int64_t rows_ = 1;
  std::vector<float> filters_;  // [rows_ + 1][2 * reach_], for each fraction of an input
  std::vector<float> pending_;
  int64_t first_pending_ = 0;  // its place in the stream
  int64_t produced_ = 0;
};

/// The same for all of [count] at once.
Tensor resample(const Tensor& samples, int64_t from_rate, int64_t to_rate);

/// So many samples: a short sound in the middle of silence, or a long one's loudest stretch.
Tensor clip_of(const Tensor& samples, int64_t length);
/// The same for training: at a random place, at a speed of 0.9 to 1.1, and often with faint noise.
Tensor augmented_clip(const Tensor& samples, int64_t length, RandomStream& rng);

/// How a folder of recordings is read.
struct AudioFolderOptions {
  int64_t sample_rate = 16000;
  int64_t clip_samples = 16000;
  bool augment = true;  ///< For the training split.
  /// The share of the files that `Split::test` takes from `Split::train`. With 0, each has all.
  double eval_fraction = 0;
  int64_t folds = 0;  ///< For cross-validation: if positive, the test split is `fold` of so many.
  int64_t fold = 0;
  std::vector<std::string> class_names;  ///< The training data's, for data to evaluate on.
  bool skip_bad = false;  ///< Whether to try every file first, and leave out the bad ones.
};

/// A folder for each class, with its recordings anywhere below. "inputs" are [N, 1, clip_samples].
/// Only the list of files stays in memory.
Dataset audio_folder(const std::string& folder, Split split,
                     const AudioFolderOptions& options = {});

}  // namespace stretto::data
