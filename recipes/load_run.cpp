#include <algorithm>

#include "data/table_text.h"
#include "recipes/predict.h"
#include "recipes/run.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

const data::TableEncoder& encoder_of(const Run& run) {
  if (run.table) return *run.table;
  if (run.tokenizer)
    fail<ValueError>(
        "this run is a language model, so it has no labels to predict. Use generate or eval, or "
        "fine-tune it with model.pretrained.");
  if (run.images || run.read_samples)
    fail<ValueError>("this run was trained on {}, and not on rows or texts.",
                     run.images ? "images" : "files of its own kind");
  fail<ValueError>(
      "this run's data set has no reader for new files. Call its module, or give the data set's "
      "Task a reader.");
}

bool is_named_as_table(std::string path) {
  std::transform(path.begin(), path.end(), path.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  if (path.ends_with(".gz")) path.resize(path.size() - 3);
  return path.ends_with(".csv") || path.ends_with(".tsv") || path.ends_with(".jsonl");
}

data::Table read_as_lines(const std::string& path, const std::vector<std::string>& columns) {
  data::Table table{.source = path, .columns = columns};
  int64_t number = 0;
  for (const std::string& line : detail::read_lines(path)) {
    ++number;
    if (detail::trimmed(line).empty()) continue;
    const data::Text pair = data::Text::from_line(line);
    if (columns.size() > 1 && !pair.second)
      fail<FileError>("'{}', line {}: this run takes a pair of texts. Put a tab between them.",
                      path, number);
    table.rows.push_back(
        {number, line,
         columns.size() > 1 ? std::vector{pair.first, *pair.second} : std::vector{line}});
  }
  if (table.rows.empty()) fail<FileError>("'{}' has no text.", path);
  return table;
}

std::vector<Prediction> predict_samples(const Run& run, const Run::Samples& samples) {
  if (std::ssize(samples.names) != samples.inputs.size())
    fail<ValueError>("read_samples gave {} names for {} samples.", samples.names.size(),
                     samples.inputs.size());
  const auto guard = no_grad();
  std::vector<Prediction> predictions;
  for (const Batch& batch :
       data::Loader(samples.inputs, {.batch_size = run.batch_size, .prefetch = 0})
           .epoch(0, 0, run.module.parameters().at(0).device())) {
    for (const Tensor& row : unbind(run.module(batch.tensors()).to(Device::cpu())))
      predictions.push_back(recipe::prediction_of(run, samples.names[predictions.size()], row));
  }
  return predictions;
}

}  // namespace

Prediction recipe::prediction_of(const Run& run, const std::string& input, const Tensor& outputs) {
  if (!all(isfinite(outputs)).item<bool>())
    fail<Error>(
        "the model's output for '{}' is not finite: its training diverged, or the input is far out "
        "of range.",
        input);
  if (run.class_names.empty())
    return {input, formatted("{}", outputs.item<float>()), outputs.to_vector<double>()};
  return {input, run.class_names.at(argmax(outputs).item<std::size_t>()),
          softmax(outputs, 0).to_vector<double>()};
}

Run recipe::load_run(const Catalogue& catalogue, const std::string& folder, Device device) {
  const auto [keys, context, model] = open_run(catalogue, folder, {});
  model.module.to(device).eval();
  Run run{model.module, context.class_names, context.table};
  if (context.text) run.tokenizer = context.text->tokenizer;
  for (const Task& task : {catalogue.models.at(keys["model"]["name"].text).task,
                           catalogue.data.at(keys["data"]["name"].text).task}) {
    run.segments |= task.target == Task::Target::pixel;
    if (task.prepare_prediction) task.prepare_prediction(keys, context, run);
  }
  return run;
}

Run load_run(const std::string& folder, Device device) {
  return recipe::load_run(recipe::builtin_catalogue(), folder, device);
}

std::vector<Prediction> Run::predict(const std::string& path) const {
  if (read_samples) return predict_samples(*this, read_samples(path));
  if (images) {
    std::vector<Prediction> predictions;
    for (const std::string& sample : samples_in(path))
      predictions.push_back(recipe::predict_image(*this, sample));
    return predictions;
  }
  const data::TableEncoder& encoder = encoder_of(*this);
  const std::vector<std::string>& texts = encoder.options.text;
  return predict(texts.empty() || is_named_as_table(path) ? encoder.read(path)
                                                          : read_as_lines(path, texts));
}

std::vector<Prediction> Run::predict_texts(const std::vector<data::Text>& texts) const {
  data::Table rows{.source = "the texts", .columns = encoder_of(*this).options.text};
  for (const auto& [first, second] : texts) {
    if (rows.columns.size() != (second ? 2 : 1))
      fail<ValueError>("predict_texts: this run takes {} text(s) for each sample.",
                       rows.columns.size());
    rows.rows.push_back({std::ssize(rows.rows) + 1, second ? first + "\t" + *second : first,
                         second ? std::vector{first, *second} : std::vector{first}});
  }
  return texts.empty() ? std::vector<Prediction>() : predict(rows);
}

std::vector<Prediction> Run::predict(const data::Table& rows) const {
  const data::TableEncoder& encoder = encoder_of(*this);
  Samples samples{.inputs = encoder.encode_inputs(rows)};
  for (int64_t i = 0; i < samples.inputs.size(); ++i)
    samples.names.push_back(rows.rows[encoder.last_row(i)].text);
  return predict_samples(*this, samples);
}

}  // namespace stretto
