#include "data/audio/sound_file.h"

#include "base/format.h"

#if STRETTO_HAS_SNDFILE

#include <sndfile.h>

#include <cmath>
#include <filesystem>
#include <memory>
#include <mutex>
#include <numeric>

#include "stretto/tensor/factories.h"

namespace stretto::detail {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

SoundFile open_sound(const std::string& path, SF_INFO& info) {
  static std::mutex mutex;  // libsndfile has one place for the last failure to open
  const std::lock_guard lock(mutex);
  SoundFile file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  std::error_code unreadable;
  if (!file && sf_error(nullptr) == SF_ERR_SYSTEM)
    fail<FileError>("cannot read '{}': {} Check the path.", path, sf_strerror(nullptr));
  if (!file && std::filesystem::file_size(path, unreadable) == 0)
    fail<FileError>("'{}' is empty.", path);
  if (!file)
    fail<FileError>("'{}' can't be read as sound: {} Save it as WAV.", path, sf_strerror(nullptr));
  if (info.samplerate < 1000 || info.samplerate > 768'000)
    fail<FileError>("'{}' has a rate of {} Hz, which is not one of sound.", path, info.samplerate);
  return file;
}

// libsndfile trims a size that passes the file's end, and says so only in its log. A program that
// writes to a pipe can't know the size, and gives one of about 2 or 4 GiB.
bool is_logged_as_cut(SNDFILE* file) {
  constexpr long long kUnknownSize = 0x7F000000;
  std::string log(1 << 14, 0);
  log.resize(sf_command(file, SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size())));
  for (const char* chunk : {"\ndata : ", " SSND : ", "  Data Size   : "}) {
    const std::size_t place = log.find(chunk);
    if (place == std::string::npos) continue;
    char* rest = nullptr;
    const long long declared = std::strtoll(&log[log.find(':', place) + 1], &rest, 10);
    if (declared < kUnknownSize && std::string_view(rest).starts_with(" (should be")) return true;
  }
  return log.find("lacks an end-of-stream") != std::string::npos;
}

}  // namespace

SoundHeader read_sound_header(const std::string& path) {
  SF_INFO info{};
  open_sound(path, info);
  return {info.samplerate, info.frames};
}

void read_sound(const std::string& path,
                const std::function<void(const SoundHeader&, const Tensor&)>& sink) {
  constexpr int64_t kFramesAtOnce = 2048;
  SF_INFO info{};
  const SoundFile file = open_sound(path, info);
  std::vector<float> frames(kFramesAtOnce * info.channels);
  int64_t total = 0;
  while (const int64_t count = sf_readf_float(file.get(), frames.data(), kFramesAtOnce)) {
    std::vector<float> mixed(count);
    const float* frame = frames.data();
    for (float& sample : mixed) {
      sample =
          std::accumulate(frame, frame + info.channels, 0.0F) / static_cast<float>(info.channels);
      frame += info.channels;
      if (!std::isfinite(sample)) fail<FileError>("'{}' has a sample that is not a number.", path);
    }
    sink({info.samplerate, info.frames}, tensor(mixed));
    total += count;
  }
  // An MP3's length is only an estimate, and a FLAC's is unknown if it was written to a pipe.
  const bool knows_length = info.seekable != 0 && info.frames != SF_COUNT_MAX &&
                            (info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  if (sf_error(file.get()) != SF_ERR_NO_ERROR || (knows_length && total < info.frames) ||
      is_logged_as_cut(file.get()))
    fail<FileError>("'{}' is cut short or damaged: its sound ends early, after {:.2f} s.", path,
                    static_cast<double>(total) / info.samplerate);
  if (total == 0) fail<FileError>("'{}' is empty: it has a header, but no sound.", path);
}

}  // namespace stretto::detail

#else

namespace stretto::detail {

SoundHeader read_sound_header(const std::string& path) {
  fail<FileError>("'{}' is sound, and this build can't read that. Build with -Daudio=enabled.",
                  path);
}

void read_sound(const std::string& path,
                const std::function<void(const SoundHeader&, const Tensor&)>& /*sink*/) {
  read_sound_header(path);
}

}  // namespace stretto::detail

#endif
