// The `audio_folder` data set, and the model for it.
#include "stretto/nn/audio.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/files.h"
#include "data/audio/audio_folder.h"
#include "data/audio/sound_file.h"
#include "data/images/folders.h"
#include "recipes/continuing.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "recipes/entries/hold_out_keys.h"
#include "stretto/autograd/ops.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/learned.h"

namespace stretto::recipe {
namespace {

struct AudioKeys {
  Setting train, eval;
  std::optional<int64_t> sample_rate;
  std::optional<double> seconds;
  data::AudioFolderOptions folder{.eval_fraction = 0.1};

  // `prepare_audio` has filled both in.
  int64_t rate() const { return sample_rate.value_or(0); }
  int64_t clip_samples() const {
    return std::llround(seconds.value_or(0) * static_cast<double>(rate()));
  }
};

void fields(AudioKeys& o, Fields& list) {
  list.add("train", o.train, "the folder that holds the classes' folders").required().path();
  list.add("eval", o.eval,
           "a folder to evaluate on; without it, some of train's files are held out")
      .path();
  list.add("eval_fraction", o.folder.eval_fraction, "the share to hold out")
      .at_least(0)
      .below(1)
      .may_be_null();
  add_fold_keys(o.folder.folds, o.folder.fold, list);
  list.add("sample_rate", o.sample_rate,
           "the model's, in hertz; by default the recordings' lowest, up to 16000")
      .within(4000, 48000);
  list.add("seconds", o.seconds,
           "of a clip, which is a longer recording's loudest part; by default enough for 95% of "
           "them, up to 10")
      .within(0.1, 60);
  list.add("augment", o.folder.augment,
           "whether training varies each clip's place, speed and noise");
  list.add("skip_bad", o.folder.skip_bad,
           "whether to try every file first, and leave out the bad ones");
}

// A rate and a length in seconds.
using ClipShape = std::pair<int64_t, double>;

// Bad files are left for the data set to name or skip.
ClipShape survey_recordings(const std::string& folder, bool skips_bad) {
  constexpr std::size_t kMostSurveyed = 2000;
  std::vector<std::string> names = detail::files_below(folder);
  std::erase_if(names, std::not_fn(detail::is_sound_file));
  int64_t rate = 16000;
  std::vector<double> lengths;
  for (std::size_t i = 0; i < names.size(); i += names.size() / kMostSurveyed + 1) {
    try {
      const detail::SoundHeader header = detail::read_sound_header(folder + "/" + names[i]);
      if (skips_bad && header.sample_rate < rate) data::read_audio(folder + "/" + names[i]);
      rate = std::clamp<int64_t>(header.sample_rate, 4000, rate);
      lengths.push_back(static_cast<double>(header.samples) /
                        static_cast<double>(header.sample_rate));
    } catch (const FileError&) {
      continue;
    }
  }
  std::ranges::sort(lengths);
  const double usual = lengths.empty() ? 1 : lengths[lengths.size() * 95 / 100];
  return {rate, std::clamp(std::ceil(usual * 4) / 4, 0.25, 10.0)};
}

// What the weights that a run opens, resumes or starts from were trained on.
std::optional<ClipShape> earlier_clip(const Setting& recipe, const ModelContext& context) {
  if (!context.run_folder.empty()) {
    const auto saved = read_fields(saved_recipe(*context.catalogue, context.run_folder)["data"],
                                   AudioKeys(), /*ignores_others=*/true);
    return ClipShape{saved.rate(), saved.seconds.value_or(0)};
  }
  std::string path = recipe["load_path"].text;
  if (!detail::is_present(path)) return std::nullopt;
  if (std::filesystem::is_directory(path)) path = path + "/" + detail::kWholeWeights;
  for (const auto& [name, values] : map_safetensors(path)) {
    if ((name == "clip" || name == "model/clip") && values.shape() == Shape{2})
      return ClipShape{values[0].item<int64_t>(), values[1].item() / values[0].item()};
  }
  return std::nullopt;
}

void prepare_audio(Setting& recipe, ModelContext& context) {
  auto o = read_fields(recipe["data"], AudioKeys(), /*ignores_others=*/true);
  const std::optional<ClipShape> earlier = earlier_clip(recipe, context);
  if (earlier || !o.sample_rate || !o.seconds) {
    const auto [rate, seconds] = earlier ? *earlier : o.train.naming_errors([&] {
      return survey_recordings(o.train.string(), o.folder.skip_bad);
    });
    o.sample_rate = o.sample_rate.value_or(rate);
    o.seconds = o.seconds.value_or(seconds);
    if (earlier &&
        (o.rate() != rate || o.clip_samples() != std::llround(seconds * static_cast<double>(rate))))
      fail<ValueError>(
          "the weights were trained on clips of {} s at {} Hz. Leave data.seconds and "
          "data.sample_rate out.",
          seconds, rate);
    if (!earlier)
      notify(
          formatted("Each recording becomes a clip of {} s at {} Hz, which data.seconds and "
                    "data.sample_rate can change.",
                    *o.seconds, o.rate()));
  }
  recipe.entry("data").entry("sample_rate").assign(to_setting(o.rate()));
  recipe.entry("data").entry("seconds").assign(to_setting(o.seconds.value_or(0)));
  context.sample_rate = o.rate();
}

DataSource audio_source(AudioKeys o, const ModelContext& known) {
  check_folds(o.folder.folds, o.folder.fold, o.eval);
  if (!o.eval.is_null()) o.folder.eval_fraction = 0;
  o.folder.sample_rate = o.rate();
  o.folder.clip_samples = o.clip_samples();
  o.folder.class_names = known.class_names;
  const bool holds_out = o.folder.eval_fraction > 0 || o.folder.folds > 0;
  const auto paths =
      std::make_shared<std::vector<std::string>>();  // of the split that was read last
  const auto read = [o, paths, holds_out](data::Split split) mutable {
    const bool has_own_path = split == data::Split::test && !o.eval.is_null();
    if (split == data::Split::test && !has_own_path && !holds_out) return data::Dataset();
    const Setting& path = has_own_path ? o.eval : o.train;
    paths->clear();
    data::Dataset dataset = path.naming_errors(
        [&] { return detail::audio_folder(path.string(), split, o.folder, paths.get()); });
    o.folder.class_names =
        dataset.class_names();  // the training split comes first, and decides them
    return dataset;
  };
  return {.read = read,
          .digest = [=] { return digest_of_folder(o.train.text, detail::is_sound_file); },
          .holds_out = holds_out,
          .describe = describe_by([paths](int64_t sample) { return paths->at(sample); })};
}

void read_recordings_alike(const Setting& /*recipe*/, const ModelContext& context, Run& run) {
  const int64_t rate = run.sample_rate = context.sample_rate;
  const int64_t length = run.window = context.input_shape[1];
  run.read_samples = [=](const std::string& path) {
    const std::vector<std::string> paths = detail::sounds_in(path);
    const auto read = [=](const std::vector<int64_t>& indices) {
      std::vector<Tensor> clips;
      clips.reserve(indices.size());
      for (const int64_t i : indices)
        clips.push_back(data::clip_of(data::read_audio(paths[i], rate).samples, length));
      return Batch{{"inputs", stack(clips).unsqueeze(1)}};
    };
    return Run::Samples{paths, data::Dataset(std::ssize(paths), read)};
  };
  run.read_stream = [=](const std::string& path, const Run::StepSink& sink) {
    detail::read_sound_at(path, rate, [&](const Tensor& samples) { sink(samples.unsqueeze(0)); });
  };
}

struct KeywordKeys : models::KeywordNetOptions {};

void fields(KeywordKeys& o, Fields& list) {
  list.add("width", o.width, "the first block's channels").within(2, 1024);
  list.add("spec_augment", o.spec_augment, "whether training hides random bands and frames");
}

Model make_keyword_net(KeywordKeys o, const ModelContext& context) {
  if (context.sample_rate == 0)
    fail<ValueError>("keyword_net takes sound, so its data must be an audio_folder.");
  o.sample_rate = context.sample_rate;
  o.clip_samples = context.input_shape[1];
  o.num_classes = context.num_outputs();
  return classifier(nn::initialize(models::KeywordNet(o), context.seed));
}

}  // namespace

void add_audio(Catalogue& catalogue) {
  catalogue.add_data<AudioKeys>(
      "audio_folder", "a folder for each class, with its recordings",
      {.prepare = prepare_audio, .prepare_prediction = read_recordings_alike}, audio_source);
  catalogue.add_model<KeywordKeys>(
      "keyword_net",
      "log-mel features and a small ResNet over time, for words and other short sounds", {},
      make_keyword_net);
}

}  // namespace stretto::recipe
