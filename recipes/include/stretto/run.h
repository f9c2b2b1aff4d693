// Applies a finished run to new data. This header needs the `stretto-recipes` library.
#pragma once

#include "stretto/data/images.h"
#include "stretto/data/table_encoder.h"
#include "stretto/nn/test_time_augmentation.h"

namespace stretto {

/// A name, or another stretch of a text that a model has tagged.
struct Entity {
  std::string type;
  std::string text;
  int64_t begin = 0;  ///< In bytes.
  int64_t end = 0;
  double score = 0;  ///< The mean of its tags' probabilities.
};

/// A model's answer for one sample.
struct Prediction {
  std::string input;  ///< The path, row or line as given; for a window, its last row.
  std::string label;  ///< The likeliest class's name or, for regression, the value.
  /// Each class's probability, in the order of `Run::class_names`; or the value, the
  /// embedding, or the probability of each word's tag.
  std::vector<double> scores;
  /// For segmentation: each pixel's class, [height, width] or a volume's [z, y, x]. `scores` is
  /// then each class's share of them, and `label` the class with the most.
  Tensor mask;
  Tensor overlay;  ///< And a picture of it over the input, with a volume's slices side by side.
  std::vector<std::string> words,
      tags;  ///< From a run that tags words. `label` lists its entities.
  std::vector<Entity> entities;
  /// With `Run::keeps_cells`: its row's, and their names.
  std::vector<std::string> cells;
  std::shared_ptr<const std::vector<std::string>> columns;
};

/// A finished run: its model, in evaluation mode, with all that it needs to read new data.
struct Run {
  nn::Module module;
  std::vector<std::string> class_names;            ///< Empty for regression.
  std::optional<data::TableEncoder> table;         ///< If it was trained on one.
  std::optional<data::Tokenizer> tokenizer;        ///< If it is a model of text.
  std::optional<data::ImagePreprocessing> images;  ///< If it was trained on those.
  bool segments = false;                           ///< Whether it labels each pixel.
  int64_t first_mask_value = 0;                    ///< What its training masks call class 0.
  int64_t batch_size = 64;

  /// A file's samples, which need no labels, and a name for each.
  struct Samples {
    std::vector<std::string> names;
    data::Dataset inputs;
  };
  using SampleReader = std::function<Samples(const std::string& path)>;
  SampleReader read_samples;  ///< If it was trained on data of the user's own kind.
  std::vector<int64_t>
      mask_values;             ///< Each class's value in its training masks, if they were listed.
  bool is_multilabel = false;  ///< Then `Prediction::label` joins a sample's classes with '|'.
  bool tags_words = false;
  bool embeds = false;
  /// The probability above which the second of two classes is chosen, or each of several labels.
  std::optional<double> threshold;
  bool keeps_cells = false;  ///< Whether predictions from a file have their rows' cells.
  /// For a model of sound or of whole series: the steps that it is used to, as `nn::SlidingWindow`
  /// takes them. Otherwise 0.
  int64_t window = 0;
  int64_t sample_rate = 0;            ///< If those are sound.
  std::vector<std::string> channels;  ///< If they are series: their names, in the module's order,
  std::shared_ptr<data::TableFormat> series_format;  ///< and how to read a table of them.
  /// If positive, a file is one stream, with a prediction for the last `window` every so many
  /// steps.
  int64_t hop = 0;
  using StepSink = std::function<void(const Tensor& steps)>;
  /// Reads such a file or pipe, and hands over [channels, steps] as they come.
  std::function<void(const std::string& path, const StepSink& sink)> read_stream;
  std::optional<nn::TestTimeAugmentation> test_time_augmentation;  ///< For images.

  /// One prediction for each row or window. Columns are found by name, and the label is not needed.
  /// For a model of text, a file that isn't named .csv, .tsv or .jsonl has a text on each line,
  /// with a tab inside a pair. For a model of images, one for each of `samples_in(path)`.
  std::vector<Prediction> predict(const std::string& path) const;
  std::vector<Prediction> predict(const data::Table& rows) const;
  /// The same for a file or a pipe of any size. It hands the predictions over a few at a time, and
  /// at a bad row throws only after those of the rows before it.
  using Sink = std::function<void(const std::vector<Prediction>& predictions)>;
  void predict_in_parts(const std::string& path, const Sink& sink) const;
  /// The same for texts in memory.
  std::vector<Prediction> predict_texts(const std::vector<data::Text>& texts) const;
  /// A file itself, or a folder's images and volumes. A folder of volumes is one sample if they are
  /// the model's channels, as in BraTS.
  std::vector<std::string> samples_in(const std::string& path) const;
};

/// Opens a folder that `stretto train` wrote, wherever it now is, and whatever it was trained on.
/// It may also be one of a run's checkpoints, or a hub's model or a folder with a trained head.
/// For a run with parts of your own, see `recipe::load_run`.
Run load_run(const std::string& folder, Device device = {});

}  // namespace stretto
