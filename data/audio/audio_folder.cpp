// Whole recordings, and folders of them.
#include "data/audio/audio_folder.h"

#include <algorithm>

#include "base/format.h"
#include "data/audio/sound_file.h"
#include "data/class_folders.h"
#include "data/text_file.h"
#include "stretto/tensor/factories.h"
#include "stretto/tensor/scope.h"

namespace stretto {

bool detail::is_sound_file(const std::string& path) {
  const std::string name = lowercase(path);
  return std::ranges::any_of(std::array{".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3",
                                        ".aif", ".aiff", ".aifc", ".au", ".caf", ".w64"},
                             [&](const char* ending) { return name.ends_with(ending); });
}

std::vector<std::string> detail::sounds_in(const std::string& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_directory(path, unreadable)) return {path};
  std::vector<std::string> sounds, others;
  for (const std::string& name : files_below(path))
    (is_sound_file(name) ? sounds : others).push_back(std::filesystem::path(path) / name);
  if (sounds.empty()) fail<FileError>("'{}' has no file of sound, such as a WAV.", path);
  if (!others.empty())
    notify(formatted("'{}' has {} file(s) not named as sound, such as '{}'. They are not used.",
                     path, others.size(), others[0]));
  return sounds;
}

void detail::read_sound_at(const std::string& path, int64_t sample_rate,
                           const std::function<void(const Tensor&)>& sink) {
  std::optional<data::Resampler> resampler;
  read_sound(path, [&](const SoundHeader& header, const Tensor& samples) {
    if (!resampler) resampler.emplace(header.sample_rate, sample_rate);
    sink(resampler->push(samples));
  });
  if (resampler) sink(resampler->finish());
}

data::Audio data::read_audio(const std::string& path, std::optional<int64_t> sample_rate) {
  constexpr int64_t kMostSamples = int64_t{1} << 26;
  std::vector<float> sound;
  int64_t rate = 0;
  detail::read_sound(path, [&](const detail::SoundHeader& header, const Tensor& samples) {
    rate = header.sample_rate;
    std::ranges::copy(samples.to_vector<float>(), std::back_inserter(sound));
    if (std::ssize(sound) * std::max(sample_rate.value_or(rate), rate) > kMostSamples * rate)
      fail<FileError>(
          "'{}' has over {} samples, too many for one recording. Cut it up, or predict with a hop.",
          path, kMostSamples);
  });
  const auto [lowest, highest] = std::ranges::minmax(sound);
  if (highest - lowest <= 0x1p-14)  // at most the dither of 16 bits
    fail<FileError>("'{}' is silent.", path);
  return {resample(tensor(sound), rate, sample_rate.value_or(rate)), sample_rate.value_or(rate)};
}

data::Dataset detail::audio_folder(const std::string& folder, data::Split split,
                                   const data::AudioFolderOptions& options,
                                   std::vector<std::string>* paths) {
  if (!(options.eval_fraction >= 0 && options.eval_fraction < 1) || options.clip_samples < 1)
    fail<ValueError>(
        "audio_folder: eval_fraction must be from 0 to below 1, and clip_samples positive.");
  data::FolderOptions listing{.eval_fraction = options.eval_fraction,
                              .class_names = options.class_names,
                              .skip_bad = options.skip_bad,
                              .folds = options.folds,
                              .fold = options.fold};
  std::vector<LabelledFile> files = list_classes(
      folder, split, {is_sound_file, "WAV, FLAC, Ogg or MP3", "recordings", "yes/1.wav"}, listing);
  if (options.skip_bad)
    keep_marked(files, try_each(std::ssize(files), listing,
                                [&](int64_t i) { data::read_audio(files[i].path); }));
  if (paths != nullptr)
    std::ranges::transform(files, std::back_inserter(*paths), &LabelledFile::path);
  const auto list = std::make_shared<const std::vector<LabelledFile>>(std::move(files));
  const auto read = [list, rate = options.sample_rate, length = options.clip_samples,
                     augments = options.augment && split == data::Split::train,
                     workers = scope().threads](const std::vector<int64_t>& indices,
                                                std::span<RandomStream> rng) {
    const Tensor inputs = empty({std::ssize(indices), 1, length});
    std::vector<int64_t> labels(indices.size());
    on_workers(std::ssize(indices), workers, [&](int64_t i) {
      const LabelledFile& file = list->at(indices[i]);
      try {
        const Tensor sound = data::read_audio(file.path, rate).samples;
        inputs[i].copy_(augments ? data::augmented_clip(sound, length, rng[i])
                                 : data::clip_of(sound, length));
      } catch (const FileError& error) {
        fail<FileError>("{} Set skip_bad to leave such files out.", error.what());
      }
      labels[i] = file.label;
    });
    return Batch{{"inputs", inputs}, {"labels", tensor(labels)}};
  };
  return {std::ssize(*list), read, listing.class_names};
}

data::Dataset data::audio_folder(const std::string& folder, Split split,
                                 const AudioFolderOptions& options) {
  return detail::audio_folder(folder, split, options, nullptr);
}

}  // namespace stretto
