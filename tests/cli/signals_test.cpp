// Sound and series, from a user's files to predictions, streams and a device.
#include <stretto/c_api.h>

#include "tests/cli/workplace.h"
#include "tests/support/sounds.h"

namespace stretto::testing {
namespace {

constexpr const char* kTones =
    "audio data.train=tones data.batch_size=8 model.width=4 max_duration=15ep optimizer.lr=2e-2 "
    "loggers=[] ";

void write_tones(const Workplace& work) {
  for (const auto& [name, hertz] : {std::pair("high", 2000), {"low", 400}}) {
    detail::make_folder(work / "tones/" + name);
    for (int i = 0; i < 10; ++i)
      work.write(formatted("tones/{}/{}.WAV", name, i), wav_bytes(tone(hertz + 9 * i, 8000), 8000));
  }
}

std::vector<std::string> predicted_labels(const Workplace& work, const std::string& arguments) {
  const Outcome outcome = work.run("predict " + arguments);
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  std::vector<std::string> labels;
  for (const std::string& line : split_text(outcome.out, '\n'))
    labels.push_back(line.substr(0, line.find('\t')));
  return labels;
}

std::array<float, 2> scores_for(const stretto_model* model, const stretto_recording& recording) {
  std::array<float, 2> scores{};
  REQUIRE_MESSAGE(stretto_model_predict_sound(model, &recording, scores.data(), 2) == STRETTO_OK,
                  std::string(stretto_last_error()));
  return scores;
}

// A tone halfway between the classes becomes whichever it is called.
void check_adapting(const Workplace& work) {
  const std::vector<float> sound = tone(1000, 16000).to_vector<float>();
  stretto_recording recording{sound.data(), sound.size(), 16000, "middle"};
  stretto_options options{.size = sizeof options, .threads = 1, .memory_limit = 640 << 10};
  stretto_model* model = nullptr;
  REQUIRE(stretto_model_open_keywords((work / "runs/audio/model.safetensors").c_str(), &options,
                                      &model) == STRETTO_OK);
  CHECK(stretto_model_adapt(model, &recording, 1, 1) == STRETTO_BAD_INPUT);
  recording.label = "low";
  CHECK(stretto_model_adapt(model, &recording, 1, 1) == STRETTO_OUT_OF_MEMORY);
  CHECK(stretto_model_save(model, (work / "mine.safetensors").c_str()) == STRETTO_OK);
  CHECK(same_tensors(load_safetensors(work / "mine.safetensors"),
                     load_safetensors(work / "runs/audio/model.safetensors")));
  stretto_model_destroy(model);

  REQUIRE(stretto_model_open((work / "runs/audio").c_str(), nullptr, &model) == STRETTO_OK);
  const std::array<float, 2> before = scores_for(model, recording);
  const std::size_t other = before[0] > before[1] ? 1 : 0;
  recording.label = other == 0 ? "high" : "low";
  REQUIRE(stretto_model_adapt(model, &recording, 1, 20) == STRETTO_OK);
  const std::array<float, 2> after = scores_for(model, recording);
  CHECK(after.at(other) > before.at(other));
  REQUIRE(stretto_model_save(model, (work / "mine.safetensors").c_str()) == STRETTO_OK);
  stretto_model_destroy(model);

  REQUIRE(stretto_model_open_keywords((work / "mine.safetensors").c_str(), nullptr, &model) ==
          STRETTO_OK);
  CHECK(scores_for(model, recording) == after);
  CHECK(std::string(stretto_model_class_name(model, 1)) == "low");
  std::vector<int64_t> ends;
  const auto note_end = [](void* user, const float* /*scores*/, size_t /*size*/, int64_t end) {
    static_cast<std::vector<int64_t>*>(user)->push_back(end);
  };
  for (int i = 0; i < 2; ++i)
    CHECK(stretto_model_push(model, sound.data(), 1500, 1, 800, note_end, &ends) == STRETTO_OK);
  CHECK(ends == std::vector<int64_t>{2000, 2800});
  stretto_model_destroy(model);
}

TEST_CASE("a folder of sounds trains, predicts files and streams of any rate, and adapts") {
  const Workplace work;
  write_tones(work);
  work.write("tones/low/quiet.wav", wav_bytes(zeros({900}), 8000));
  const Outcome refused = work.run("train " + std::string(kTones) + "save_folder=refused");
  check_says(refused.err, "quiet.wav' is silent. Set skip_bad");
  check_says(work.train(kTones + std::string("data.skip_bad=true")), "a clip of 0.25 s at 8000 Hz");
  work.write("new.wav", wav_bytes(pad(0.1 * tone(430, 44100), {30000, 500}), 44100, 24, 2));
  CHECK(predicted_labels(work, "runs/audio new.wav") == std::vector<std::string>{"low"});
  work.write("both.wav", wav_bytes(cat({tone(2050, 16000), tone(430, 16000)}), 16000));
  CHECK(predicted_labels(work, "runs/audio --hop 0.25 <both.wav") ==
        std::vector<std::string>{"high", "low"});
  work.check_refused(
      "train " + std::string(kTones) +
          "load_path=runs/audio/model.safetensors load_weights_only=true data.sample_rate=16000",
      "at 8000 Hz");
  check_adapting(work);

  detail::make_folder(work / "tones/another");
  work.write("tones/another/0.wav", wav_bytes(tone(3300, 8000), 8000));
  const std::string grown = work.train(
      kTones + std::string("data.skip_bad=true load_path=runs/audio load_weights_only=true "
                           "max_duration=1ba optimizer.lr=0 save_folder=grown"));
  check_says(grown, "new: another");
  CHECK(equal(
      load_safetensors(work / "grown/model.safetensors").at("classifier.weight").slice(0, 1, 3),
      load_safetensors(work / "runs/audio/model.safetensors").at("classifier.weight")));

  work.write("tones/low/a.raw", pcm_bytes(tone(420, 8000)));
  check_says(
      work.shell("'" STRETTO_ADAPT_EXAMPLE
                 "' mine.safetensors again.safetensors 8000 tones/low/a.raw -- tones/low/a.raw")
          .out,
      "and knows 1 now");
  CHECK(exists(work / "again.safetensors"));
}

// Series i has 5 to 11 steps, and its pressure rises if i is even. Its label may be its level.
std::string pump_rows(int count, bool has_levels) {
  std::string text = "id,step,pressure,noise,label\n";
  for (int i = 0; i < count; ++i) {
    for (int step = 4 + i % 7; step >= 0; --step)
      text += formatted("p{},{},{},{},{}\n", i, step,
                        1000 + (has_levels   ? i
                                : i % 2 == 0 ? step
                                             : -step),
                        (i + step) % 3,
                        has_levels   ? formatted("{}.5", 100 * i)
                        : i % 2 == 0 ? "rising"
                                     : "falling");
  }
  return text;
}

TEST_CASE("series of unequal lengths train, and predict whole or as a stream") {
  const Workplace work;
  work.write("pumps.csv", pump_rows(40, false));
  work.write("new.csv", pump_rows(2, false));
  work.write("live.csv", table_of("Noise,Pressure", 12,
                                  [](int i) { return formatted("{},{}", i % 3, 1000 + i); }));
  for (const std::string model : {"fcn", "gru"}) {
    const std::string printed = work.train(
        formatted("series data.train=pumps.csv 'model={{name: {0}, hidden: [8]}}' "
                  "optimizer.lr=3e-2 max_duration=25ep loggers=[] save_folder={0} --json",
                  model));
    CHECK(number_in(printed, "eval/accuracy") == 1);
    CHECK(number_in(work.run("eval --json " + model).out, "eval/loss") ==
          number_in(printed, "eval/loss"));
    CHECK(predicted_labels(work, model + " new.csv") ==
          std::vector<std::string>{"rising", "falling"});
    CHECK(predicted_labels(work, model + " live.csv --hop 2") ==
          std::vector<std::string>(3, "rising"));
  }
  work.write("levels.csv", pump_rows(40, true));
  const std::string values = work.train(
      "series data.train=levels.csv 'model={name: gru, hidden: [8]}' optimizer.lr=3e-2 "
      "max_duration=30ep loggers=[] --json");
  CHECK(number_in(values, "eval/rmse") < 0.3 * number_in(values, "baseline/rmse"));
  work.write("renamed.csv", work.read("pumps.csv").replace(8, 8, "bar"));
  work.check_refused("train series data.train=renamed.csv load_path=fcn load_weights_only=true",
                     "has no column 'pressure'");
  work.check_refused("train series data.train=pumps.csv data.label=state", "has no column 'state'");
}

TEST_CASE("a forecast follows a trend beyond the training rows, and comes to a host's own row") {
  const Workplace work;
  work.write("sales.csv",
             table_of("sales", 200, [](int i) { return std::to_string(3 * i + i % 4 * 10); }));
  const std::string printed = work.train(
      "tabular data.train=sales.csv data.label=sales data.window=8 data.horizon=4 "
      "max_duration=10ep loggers=[] --json");
  CHECK(number_in(printed, "baseline/rmse") == 12);
  CHECK(number_in(printed, "eval/rmse") < 2);
  const std::vector<std::string> forecasts = predicted_labels(work, "runs/tabular sales.csv");
  REQUIRE(forecasts.size() == 193);
  CHECK(std::abs(std::stod(forecasts.back()) - (3 * 203 + 30)) < 3);

  work.write("blank.csv", work.read("sales.csv") + "NA\n");
  check_says(work.run("predict runs/tabular blank.csv").err, "forecasts start from it");
  work.write("back.csv", table_of("day,sales", 28, [](int i) {
               return formatted("2024-01-{:02},{}.5", 28 - i, i);
             }));
  check_says(work.train("tabular data.train=back.csv data.label=sales data.window=2 data.horizon=1 "
                        "max_duration=1ba"),
             "line 3: 'day' doesn't move forward");

  work.train(
      "tabular data.train=ratings.csv data.label=rating max_duration=1ep loggers=[] "
      "save_folder=rows");
  stretto_model* model = nullptr;
  REQUIRE(stretto_model_open((work / "rows").c_str(), nullptr, &model) == STRETTO_OK);
  float value = 0;
  CHECK(stretto_model_predict_rows(model, std::array{"movieId", "userId"}.data(), 2,
                                   std::array{"0", "0"}.data(), 1, &value, 1) == STRETTO_OK);
  CHECK(value == doctest::Approx(std::stod(predicted_labels(work, "rows ratings.csv")[0])));
  stretto_model_destroy(model);
}

}  // namespace
}  // namespace stretto::testing
