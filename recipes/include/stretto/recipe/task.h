// What a recipe's model and its data tell each other.
#pragma once

#include "stretto/base/setting.h"
#include "stretto/data/image_sets.h"
#include "stretto/run.h"
#include "stretto/trainer/state.h"

namespace stretto::recipe {

class Catalogue;

/// What a model of text needs of its data, and is then built from.
struct TextSetup {
  enum class Objective : std::uint8_t {
    label,
    masked_tokens,
    masked_pairs,
    next_token,
    tags,
    embedding
  };

  Objective objective;
  data::Tokenizer tokenizer;
  std::string config;      ///< A config.json's contents.
  int64_t positions;       ///< The most tokens that the model takes.
  std::string pretrained;  ///< Empty if the weights are new, or come from a run's own folder.
  bool is_frozen = false;  ///< Whether LoRA will freeze those, so that they can keep their type.
  bool saves_base = true;  ///< Whether the run's files hold those of them that stay frozen.
};

/// What is known of a run when its data is read and its model is built.
struct ModelContext {
  const Catalogue* catalogue = nullptr;  ///< Valid until the model is built.
  Shape input_shape;                     ///< Of one sample.
  std::vector<std::string> class_names;
  bool has_values = false;  ///< Whether the labels are values, and not classes.
  std::uint64_t seed = 0;
  std::optional<data::TableEncoder> table;
  std::optional<TextSetup> text;
  std::map<std::string, std::string> files;  ///< For the run's folder: names and contents.
  std::string run_folder;                    ///< Of a run that is opened or resumed; else empty.
  /// Whether the run is opened, and not trained. Its own weights then follow, so no pretrained ones
  /// are needed, and nothing may be learned from the data again.
  bool is_finished = false;
  /// What that run's files need beside them, if they hold only what trained.
  std::optional<BaseModel> base_model;
  /// What the weights in `load_path` learned from their table, which must go on holding.
  std::optional<data::TableEncoder> loaded_table;
  bool embeds_categories = false;  ///< Set by a model that takes a table's categories as ids.
  bool scores_pairs = false;       ///< Set by data whose pairs of texts have a similarity.
  /// What `auto` stands for in the optimizer: as `lr`, and as a group's `lr` and `match`.
  double body_rate = 2e-4;
  double head_rate = 1e-2;
  std::string head_pattern = "fc.*";
  int64_t sample_rate = 0;  ///< Set by data that is sound.
  /// Set by data of whole series. Its features are their channels, and its window their usual
  /// length.
  std::optional<data::TableEncoder> series;

  int64_t num_outputs() const { return has_values ? 1 : std::ssize(class_names); }
  /// Throws unless a sample is [channels, height, width].
  int64_t image_channels() const;
  /// The contents of a file in `run_folder`.
  std::string saved_file(const std::string& name) const;
};

/// A sample of the test split, and for a tag the place of its token.
struct SamplePlace {
  int64_t sample;
  int64_t place = 0;
};

/// A data set, as its entry in the catalogue opens it.
struct DataSource {
  /// A split's samples, or an empty data set if there is no such split. Classes need their names.
  std::function<data::Dataset(data::Split)> read;
  /// What was learned from the training data, such as a vocabulary, as files for the run's folder.
  /// A run refuses to resume if they have changed.
  std::map<std::string, std::string> files;
  bool has_any_size = false;  ///< Whether evaluation's images may be larger or smaller.
  std::optional<data::TableEncoder> table;
  std::shared_ptr<const data::Table>
      held_out;  ///< The first megabyte of a table's rows for evaluation.
  /// Optional: a text that changes whenever the training data does. A run then refuses to resume on
  /// other data and, if `holds_out`, to evaluate on it.
  std::function<std::string()> digest;
  bool holds_out = false;  ///< Whether the test split is cut from the training data.
  /// Optional: a line of text for each, to show a run's worst mistakes with.
  std::function<std::vector<std::string>(const std::vector<SamplePlace>&)> describe;
  std::optional<data::TableEncoder> series;  ///< For `ModelContext::series`.
  /// Optional: the test split's scores for a simple guess that beats a constant, and what that is.
  Scalars baseline;
  std::string baseline_answer;
};

/// What a model or a data set is for, and how its samples are prepared. The default is a class or
/// a value for each sample of numbers.
struct Task {
  /// What has a label. A model and its data must agree.
  enum class Target : std::uint8_t { sample, pixel, token, any, word, match };

  Target target = Target::sample;
  bool has_text = false;  ///< Whether a model needs text, or a data set can give it.
  /// Runs before any data is read, the model's first. It may fill in the recipe, which is saved.
  std::function<void(Setting& recipe, ModelContext& context)> prepare;
  /// Tells a finished run how to read new samples.
  std::function<void(const Setting& recipe, const ModelContext& context, Run& run)>
      prepare_prediction;
};

/// A class or a value for each sample. With a reader of unlabelled files, runs can `predict`.
Task supervised(Run::SampleReader read_samples = {});

}  // namespace stretto::recipe
