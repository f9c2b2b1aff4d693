#include "tests/support/sounds.h"

namespace stretto::testing {
namespace {

TEST_CASE("sound of another rate, depth or channel count reads the same") {
  const TemporaryFolder folder;
  for (const auto& [rate, bits, channels] : std::vector<std::array<int64_t, 3>>{
           {8000, 16, 1}, {44100, 24, 2}, {48000, 32, 6}, {11024, 8, 1}, {6000, 16, 2}}) {
    INFO(rate);
    const data::Audio read = data::read_audio(
        folder.write("a.wav", wav_bytes(tone(1234, rate), rate, bits, channels)), 8000);
    CHECK(read.sample_rate == 8000);
    CHECK(relative_error(read.samples, tone(1234, 8000)) < (bits == 8 ? 0.02 : 1e-3));
  }
}

TEST_CASE("resampling removes what the new rate can't hold, and is the same in chunks") {
  CHECK(max(abs(data::resample(tone(4400, 16000), 16000, 8000))).item() < 1e-3);
  RandomStream rng(1);
  for (const int64_t rate : {7999, 8000, 44100}) {
    const Tensor sound = randn({900});
    data::Resampler resampler(8000, rate);
    std::vector<Tensor> parts;
    for (int64_t start = 0, size = 0; start < 900; start += size) {
      size = rng.integer(0, 90);
      parts.push_back(resampler.push(sound.slice(0, start, start + size)));
    }
    parts.push_back(resampler.finish());
    CHECK(equal(cat(parts), data::resample(sound, 8000, rate)));
    CHECK(cat(parts).numel() == (900 * rate + 7999) / 8000);
  }
}

TEST_CASE("an empty, silent or cut recording is named, and one from a pipe is not cut") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& bytes) {
    return data::read_audio(folder.write("a.wav", bytes));
  };
  const std::string whole = wav_bytes(tone(440, 8000), 8000);
  CHECK_ERROR(read(""), FileError, "a.wav' is empty");
  CHECK_ERROR(read(wav_bytes(zeros({0}), 8000)), FileError, "a.wav' is empty");
  CHECK_ERROR(read(wav_bytes(full({800}, 0.1), 8000)), FileError, "a.wav' is silent");
  CHECK_ERROR(read(whole.substr(0, 2044)), FileError, "a.wav' is cut short");
  CHECK_ERROR(read("<html>"), FileError, "a.wav' can't be read as sound");
  CHECK_ERROR(read(wav_bytes(full({9}, NAN), 8000, 32)), FileError, "not a number");
  CHECK(read(std::string(whole).replace(40, 4, little_endian(0xFFFFFFFF, 4))).samples.numel() ==
        2000);
}

TEST_CASE("a clip has a short sound in its middle, wherever that lay in a long one") {
  const Tensor word = tensor({1.0, -3.0, 1.0}, DType::f32);
  CHECK(equal(data::clip_of(word, 7), pad(word, {2, 2})));
  CHECK(equal(data::clip_of(pad(word, {40, 9}), 6), pad(word, {1, 2})));
}

}  // namespace
}  // namespace stretto::testing
