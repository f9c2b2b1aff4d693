// The `series` data set, and the models for it.
#include "stretto/data/series.h"

#include <algorithm>

#include "base/files.h"
#include "data/tables/cells.h"
#include "data/tables/encoding.h"
#include "data/tables/surveys.h"
#include "recipes/continuing.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "recipes/entries/hold_out_keys.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/series.h"
#include "trainer/checkpoint/learned.h"

namespace stretto::recipe {
namespace {

constexpr const char* kSeriesFile = "series.json";

struct SeriesKeys {
  Setting train, eval;
  detail::HoldOut part{.fraction = 0.1};
  data::SeriesColumns columns;
  std::optional<std::string> time;
  data::Task task = data::Task::automatic;
};

void fields(SeriesKeys& o, Fields& list) {
  using enum data::Task;
  list.add("train", o.train, "a .ts file, or a table with a row for each step of each series")
      .required()
      .path();
  list.add("eval", o.eval, "a file to evaluate on; without it, some of train's series are held out")
      .path();
  list.add("eval_fraction", o.part.fraction, "the share to hold out")
      .at_least(0)
      .below(1)
      .may_be_null();
  add_fold_keys(o.part.folds, o.part.fold, list);
  list.add("id", o.columns.id, "the column that says which series a row is of");
  list.add(
      "time", o.time,
      "the column that orders the steps; by default time, timestamp, date or step, or else none");
  list.add("label", o.columns.label,
           "the column to predict, which is the same all through a series");
  list.add("features", o.columns.channels, "the channels' columns; by default all the others");
  list.add("task", o.task, "classification, regression, or auto, as for a table",
           {{"auto", automatic}, {"classification", classification}, {"regression", regression}});
  list.add("skip_bad", o.columns.format.skip_bad,
           "whether rows with too few or too many cells are left out, and counted");
  list.add("decimal", o.columns.format.decimal, "the decimal mark",
           {{"auto", '\0'}, {".", '.'}, {",", ','}});
  list.add("date_order", o.columns.format.date_order, "dmy or mdy, for times such as 01/02/2024",
           {{"auto", data::DateOrder::unknown},
            {"dmy", data::DateOrder::day_first},
            {"mdy", data::DateOrder::month_first}});
}

// With `learned`, the channels must be its own.
data::SeriesFile read_alike(const SeriesKeys& keys, const std::string& path,
                            const std::optional<data::TableEncoder>& learned) {
  data::SeriesColumns columns = keys.columns;
  columns.time = keys.time.value_or("");
  if (learned) columns.channels = learned->options.features;
  data::SeriesFile file = data::read_series(path, columns);
  if (learned && file.channels != columns.channels)
    fail<FileError>("'{}' has the channels {}, and training had {}.", path, some_of(file.channels),
                    some_of(columns.channels));
  return file;
}

// Some of a file's series, with their labels as a table's only column, so that a table's rules
// apply.
struct LabelledSeries {
  std::vector<data::Series> series;
  data::Table labels;

  LabelledSeries() = default;
  LabelledSeries(const data::SeriesFile& file, const std::string& path, const std::string& label)
      : series(file.series), labels{.source = path, .columns = {label}, .decimal = file.decimal} {
    for (const data::Series& one : series) {
      if (data::Table::is_missing(one.label) && detail::lowercase(one.label) != "none")
        fail<FileError>(
            "'{}': the series at line {} has no label. In a table, data.label names its column, "
            "which is now '{}'.",
            path, one.line, label);
      labels.rows.push_back({one.line, one.label, {one.label}});
    }
  }

  LabelledSeries where(const std::vector<bool>& marks, bool value) const {
    LabelledSeries part;
    part.labels = {labels.source, labels.columns, {}, labels.decimal};
    for (std::size_t i = 0; i < marks.size(); ++i) {
      if (marks[i] != value) continue;
      part.series.push_back(series[i]);
      part.labels.rows.push_back(labels.rows[i]);
    }
    return part;
  }
};

data::TableEncoder learn_series(const SeriesKeys& o, const data::SeriesFile& file,
                                const LabelledSeries& train, const LabelledSeries& held_out) {
  data::TableEncoder learned{{.label = o.columns.label, .task = o.task, .features = file.channels}};
  if (o.task == data::Task::automatic && file.has_values)
    learned.options.task = *file.has_values ? data::Task::regression : data::Task::classification;
  detail::LabelSurvey labels(o.columns.label, learned.options.task);
  for (const LabelledSeries* part : {&train, &held_out}) {
    for (const data::Table::Row& row : part->labels.rows)
      labels.add(part->labels, row, 0, part == &train);
  }
  labels.decide(learned, o.train.text);
  // A table's classes 1 to 5 come with an empty class 0, which only its old runs need.
  std::erase_if(learned.class_names, [&](const std::string& name) {
    const auto has_it = [&](const data::Table::Row& row) {
      return detail::whole_number_name(train.labels, row.cells[0]).value_or(row.cells[0]) == name;
    };
    return train.labels.parse_number(name) && std::ranges::none_of(train.labels.rows, has_it) &&
           std::ranges::none_of(held_out.labels.rows, has_it);
  });
  std::vector<detail::RunningMoments> channels(file.channels.size());
  std::vector<int64_t> lengths;
  for (const data::Series& one : train.series) {
    const std::vector<double> values = one.values.to_vector<double>();
    lengths.push_back(one.values.size(1));
    for (std::size_t i = 0; i < values.size(); ++i) channels[i / lengths.back()].add(values[i]);
  }
  for (const detail::RunningMoments& moments : channels) {
    learned.means.push_back(moments.mean);
    learned.stddevs.push_back(moments.scale());
  }
  std::ranges::sort(lengths);
  learned.options.window = lengths[lengths.size() / 2];
  notify(formatted("The series have {} to {} steps, of the channels {}.", lengths.front(),
                   lengths.back(), some_of(file.channels)));
  return learned;
}

// Without `labels`, for predicting.
data::Dataset series_samples(const std::vector<data::Series>& series, const Tensor& labels,
                             const std::vector<std::string>& classes) {
  const auto read = [=](const std::vector<int64_t>& indices) {
    std::vector<Tensor> chosen;
    chosen.reserve(indices.size());
    for (const int64_t i : indices) chosen.push_back(series[i].values);
    Batch batch = data::pad_series(chosen);
    if (labels.defined()) batch.set("labels", labels[tensor(indices)]);
    return batch;
  };
  return {std::ssize(series), read, classes};
}

Tensor encoded_labels(const data::Table& labels, const data::TableEncoder& learned) {
  const std::vector<std::string>& classes = learned.class_names;
  const detail::NameIndex known(classes, true);
  std::vector<double> values;
  for (const data::Table::Row& row : labels.rows) {
    values.push_back(classes.empty() ? labels.number(row, 0)
                                     : static_cast<double>(known.find(labels, row.cells[0])));
    if (!classes.empty() && values.back() < 0)
      labels.refuse(row, 0,
                    formatted("'{}' is not one of the classes that training knew: {}.",
                              row.cells[0], some_of(classes)));
  }
  return tensor(values, !classes.empty()                    ? DType::i64
                        : detail::needs_f64_labels(learned) ? DType::f64
                                                            : DType::f32);
}

void refuse_columns_of_ts(const SeriesKeys& o) {
  const data::SeriesColumns usual;
  if (detail::text_extension(o.train.text) == ".ts" &&
      (o.time || o.columns.id != usual.id || o.columns.label != usual.label ||
       !o.columns.channels.empty() || o.columns.format.date_order != usual.format.date_order ||
       o.columns.format.decimal != 0 || o.columns.format.skip_bad))
    fail<ValueError>("a .ts file has no columns, so leave the keys for a table out.");
}

DataSource series_source(const SeriesKeys& o, const ModelContext& known) {
  check_folds(o.part.folds, o.part.fold, o.eval);
  refuse_columns_of_ts(o);
  data::SeriesFile file;
  const auto labelled = [&](const Setting& path, const std::optional<data::TableEncoder>& learned) {
    return path.naming_errors([&] {
      file = read_alike(o, path.string(), learned);
      return LabelledSeries(file, path.string(), o.columns.label);
    });
  };
  LabelledSeries train, held_out;
  if (!known.is_finished || o.eval.is_null()) train = labelled(o.train, known.series);
  if (o.eval.is_null()) {
    const std::vector<bool> marks =
        detail::marks_by_stratum(detail::strata_of(detail::rows_of(train.labels),
                                                   {.label = o.columns.label, .task = o.task}),
                                 o.part);
    held_out = train.where(marks, true);
    train = train.where(marks, false);
  } else {
    held_out =
        labelled(o.eval, known.series.value_or(data::TableEncoder{{.features = file.channels}}));
  }
  if (train.series.empty() && !known.is_finished)
    fail<FileError>("'{}' has too few series to hold some out.", o.train.text);
  const data::TableEncoder learned =
      known.series ? *known.series : learn_series(o, file, train, held_out);
  const auto read = [=](data::Split split) {
    const LabelledSeries& part = split == data::Split::train ? train : held_out;
    return series_samples(part.series, encoded_labels(part.labels, learned), learned.class_names);
  };
  return {.read = read,
          .files = {{kSeriesFile, learned.to_json()}},
          .has_any_size = true,
          .digest = [path = o.train.text] { return digest_of_data({path}); },
          .holds_out = o.eval.is_null(),
          .describe = describe_by([=](int64_t sample) { return held_out.series.at(sample).name; }),
          .series = learned};
}

// Weights know their channels only by their places.
void take_channels_of_loaded(Setting& recipe) {
  const std::string& path = recipe["load_path"].text;
  const std::string run = detail::is_present(path) ? detail::run_folder_around(path) : "";
  if (run.empty() || !detail::is_present(run + "/" + kSeriesFile) ||
      detail::text_extension(recipe["data"]["train"].text) == ".ts")
    return;
  const std::vector<std::string> channels =
      data::TableEncoder::from_json(detail::read_file(run + "/" + kSeriesFile)).options.features;
  const auto keys = read_fields(recipe["data"], SeriesKeys(), /*ignores_others=*/true);
  if (keys.columns.channels.empty())
    recipe.entry("data").entry("features").assign(to_setting(channels));
  else if (keys.columns.channels != channels)
    notify(
        formatted("The weights in load_path had the channels {}, and data.features takes their "
                  "places in its own order.",
                  some_of(channels)));
}

void recall_series(Setting& recipe, ModelContext& context) {
  if (context.run_folder.empty()) return take_channels_of_loaded(recipe);
  context.series = data::TableEncoder::from_json(context.saved_file(kSeriesFile));
  const Setting before = saved_recipe(*context.catalogue, context.run_folder)["data"];
  for (const char* key : {"features", "task"}) {
    const bool is_inherited =
        key == std::string_view("features") && recipe["data"][key].items.empty();
    if (!is_inherited && recipe["data"][key].first_difference(before[key]) != nullptr)
      fail<ValueError>(
          "data.{} is not what it was when '{}' learned from its series. Leave it as it was.", key,
          context.run_folder);
  }
}

// A stream's rows are its steps, in their order. One that lacks a value repeats the last.
void stream_rows(const std::string& path, const std::vector<std::string>& channels,
                 const data::TableFormat& format, const Run::StepSink& sink) {
  if (detail::text_extension(path) == ".ts")
    fail<FileError>("'{}' has whole series. A stream is a table, with a row for each step.", path);
  const auto reader = detail::open_surveyed(detail::LineReader(path), {format, channels});
  const std::vector<std::size_t> columns = detail::positions_of(reader->head, channels);
  std::vector<double> values;
  for (data::Table::Row row; reader->next(row);) {
    const bool is_first = values.empty();
    values.resize(columns.size());
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (is_first || !data::Table::is_missing(row.cells[columns[i]]))
        values[i] = reader->head.number(row, columns[i]);
    }
    sink(tensor(values, DType::f32).unsqueeze(1));
  }
}

void read_series_alike(const Setting& recipe, const ModelContext& context, Run& run) {
  const auto keys = read_fields(recipe["data"], SeriesKeys(), /*ignores_others=*/true);
  const data::TableEncoder learned = context.series.value_or(data::TableEncoder());
  run.window = learned.options.window;
  run.channels = learned.options.features;
  const auto format = run.series_format = std::make_shared<data::TableFormat>(
      data::TableFormat{.date_order = keys.columns.format.date_order});
  run.read_samples = [=](const std::string& path) {
    SeriesKeys own = keys;
    own.columns.format = *format;
    const data::SeriesFile file = read_alike(own, path, learned);
    Run::Samples samples{.inputs = series_samples(file.series, {}, {})};
    std::ranges::transform(file.series, std::back_inserter(samples.names), &data::Series::name);
    return samples;
  };
  run.read_stream = [format, channels = run.channels](const std::string& path,
                                                      const Run::StepSink& sink) {
    stream_rows(path, channels, *format, sink);
  };
}

struct SeriesNetKeys : models::SeriesNetOptions {};

void fields(SeriesNetKeys& o, Fields& list) {
  list.add("hidden", o.hidden, "the size of each layer").within(1, 1 << 16);
  list.add("dropout", o.dropout, "the share of the pooled values to drop").at_least(0).below(1);
}

// The scale is the run's and not the weights', so that they can go on to labels of another size.
struct InLabelUnits final : nn::Layer {
  nn::Module net;
  std::function<Tensor(const Tensor&)> convert;

  InLabelUnits(nn::Module body, const data::TableEncoder& learned)
      : net(std::move(body)), convert(to_label_units(learned)) {}
  Tensor forward(const Tensor& x) override { return convert(net(x)); }
  Tensor forward_inputs(const NamedTensors& inputs) override { return convert(net(inputs)); }
  void members(nn::Members& list) override { list.child("net", net); }
};

Model make_series_net(SeriesNetKeys o, const ModelContext& context) {
  if (context.input_shape.size() != 2)
    fail<ShapeError>(
        "this model takes series, or a table with a window; a sample of this data is {}.",
        context.input_shape);
  o.in_channels = context.input_shape[0];
  o.num_classes = context.num_outputs();
  models::SeriesNet net(o);
  if (!context.series) return for_labels(nn::initialize(net, context.seed), context);
  net.input_mean.copy_(tensor(context.series->means).unsqueeze(1));
  net.input_scale.copy_(tensor(context.series->stddevs).unsqueeze(1));
  if (!context.has_values) return classifier(nn::initialize(net, context.seed));
  const nn::Module whole = InLabelUnits(nn::initialize(net, context.seed), *context.series);
  return standardized_regressor(whole, *context.series);
}

}  // namespace

void add_series(Catalogue& catalogue) {
  catalogue.add_data<SeriesKeys>(
      "series", "whole series of any lengths and channels, each with a label",
      {.prepare = recall_series, .prepare_prediction = read_series_alike}, series_source);
  catalogue.add_model<SeriesNetKeys>(
      "fcn", "a fully convolutional net, for series or a table's windows", {}, make_series_net);
  catalogue.add_model("gru", "bidirectional GRUs, for the same", {}, make_series_net,
                      SeriesNetKeys{{.body = models::SeriesBody::gru, .hidden = {64}}});
}

}  // namespace stretto::recipe
