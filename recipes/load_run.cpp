#include <algorithm>

#include "recipes/decisions.h"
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
                     run.images            ? "images"
                     : run.sample_rate > 0 ? "sound"
                     : run.window > 0      ? "whole series"
                                           : "files of its own kind");
  fail<ValueError>(
      "this run's data set has no reader for new files. Call its module, or give the data set's "
      "Task a reader.");
}

std::string chosen_classes(const Run& run, const std::vector<double>& scores, int64_t likeliest) {
  if (!run.is_multilabel)
    return run.class_names.at(!run.threshold ? likeliest : scores.at(1) > *run.threshold ? 1 : 0);
  std::vector<std::string> chosen;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (scores[i] > run.threshold.value_or(0.5)) chosen.push_back(run.class_names.at(i));
  }
  return join(chosen, "|");
}

}  // namespace

Tensor recipe::outputs_of(const Run& run, const Batch& batch) {
  return run.test_time_augmentation
             ? nn::forward_augmented(run.module, batch["inputs"], *run.test_time_augmentation)
             : run.module(batch.tensors());
}

std::vector<Prediction> recipe::predict_samples(const Run& run, const Run::Samples& samples) {
  if (std::ssize(samples.names) != samples.inputs.size())
    fail<ValueError>("read_samples gave {} names for {} samples.", samples.names.size(),
                     samples.inputs.size());
  const auto guard = no_grad();
  std::vector<Prediction> predictions;
  for (const Batch& batch :
       data::Loader(samples.inputs, {.batch_size = run.batch_size, .prefetch = 0})
           .epoch(0, 0, run.module.parameters().at(0).device())) {
    const auto names = std::span(samples.names).subspan(predictions.size(), batch.size());
    std::ranges::move(predictions_of(run, names, outputs_of(run, batch).to(Device::cpu())),
                      std::back_inserter(predictions));
  }
  return predictions;
}

std::vector<Prediction> recipe::predictions_of(const Run& run, std::span<const std::string> names,
                                               const Tensor& outputs) {
  const Tensor rows = outputs.reshape({std::ssize(names), -1});
  const bool has_values = run.class_names.empty();
  const auto is_finite = (sum(isfinite(rows), 1) == rows.size(1)).to_vector<int64_t>();
  const auto best = argmax(rows, 1).to_vector<int64_t>();
  const auto scores = (has_values          ? rows
                       : run.is_multilabel ? sigmoid(rows)
                                           : softmax(rows, 1))
                          .to_vector<double>();
  std::vector<Prediction> predictions(names.size());
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    if (is_finite[i] == 0)
      fail<Error>(
          "the model's output for '{}' is not finite: its training diverged, or the input is far "
          "out "
          "of range.",
          names[i]);
    const double* first = &scores[i * rows.size(1)];
    predictions[i].input = names[i];
    predictions[i].scores.assign(first, first + rows.size(1));
    if (run.embeds) continue;
    predictions[i].label = !has_values ? chosen_classes(run, predictions[i].scores, best[i])
                           : rows.dtype() == DType::f64
                               ? formatted("{:.15g}", *first)
                               : formatted("{}", static_cast<float>(*first));
  }
  return predictions;
}

Run recipe::as_run(const Catalogue& catalogue, const FinishedRun& finished) {
  const auto& [keys, context, model, folder] = finished;
  model.module.eval();
  Run run{model.module, context.class_names, context.table};
  if (run.table && run.table->options.horizon > 0)
    run.table->options.stride = 1;  // or the latest forecast might be skipped
  run.is_multilabel = is_multilabel(context);
  run.threshold = threshold_of(keys["threshold"], run.class_names, run.is_multilabel);
  run.test_time_augmentation = test_time_augmentation_of(keys);
  if (context.text) run.tokenizer = context.text->tokenizer;
  for (const Task& task : {catalogue.models.at(keys["model"]["name"].text).task,
                           catalogue.data.at(keys["data"]["name"].text).task}) {
    run.segments |= task.target == Task::Target::pixel;
    if (task.prepare_prediction) task.prepare_prediction(keys, context, run);
  }
  return run;
}

Run recipe::load_run(const Catalogue& catalogue, const std::string& folder, Device device) {
  const FinishedRun finished = open_model(catalogue, folder);
  finished.model.module.to(device);
  return as_run(catalogue, finished);
}

Run load_run(const std::string& folder, Device device) {
  return recipe::load_run(recipe::builtin_catalogue(), folder, device);
}

void Run::predict_in_parts(const std::string& path, const Sink& sink) const {
  if (hop != 0) return recipe::predict_stream(*this, path, sink);
  if (read_samples) return sink(recipe::predict_samples(*this, read_samples(path)));
  if (tags_words) return recipe::tag_file(*this, path, sink);
  if (!images) return recipe::predict_rows(*this, encoder_of(*this), path, sink);
  for (const std::string& sample : samples_in(path)) sink({recipe::predict_image(*this, sample)});
}

std::vector<Prediction> Run::predict(const std::string& path) const {
  std::vector<Prediction> all;
  predict_in_parts(path, [&](const std::vector<Prediction>& part) {
    all.insert(all.end(), part.begin(), part.end());
  });
  return all;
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
  if (tags_words) return recipe::tag_rows(*this, rows, rows.rows);
  Samples samples{.inputs = encoder.encode_inputs(rows)};
  for (int64_t i = 0; i < samples.inputs.size(); ++i)
    samples.names.push_back(rows.rows[encoder.last_row(i)].text);
  return recipe::predict_samples(*this, samples);
}

}  // namespace stretto
