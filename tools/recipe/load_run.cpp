#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/run.h"
#include "tools/recipe/run.h"

namespace stretto {
namespace {

const data::TableEncoder& encoder_of(const Run& run) {
  if (!run.table)
    fail<ValueError>(
        "this run was trained on images, and predict reads only tables. Use eval with "
        "data.eval=PATH, or call the run's module.");
  return *run.table;
}

}  // namespace

Run load_run(const std::string& folder) {
  const recipe::FinishedRun run = recipe::open_run(recipe::builtin_catalogue(), folder, {});
  run.model.module.eval();
  return {run.model.module, run.context.class_names, run.context.table};
}

std::vector<Prediction> Run::predict(const std::string& path) const {
  return predict(encoder_of(*this).read(path));
}

std::vector<Prediction> Run::predict(const data::Table& rows) const {
  const data::TableEncoder& encoder = encoder_of(*this);
  const auto guard = no_grad();
  std::vector<Prediction> predictions;
  for (const Tensor& inputs : split(encoder.encode_inputs(rows), batch_size)) {
    const Tensor outputs = class_names.empty() ? module(inputs) : softmax(module(inputs), 1);
    for (const Tensor& scores : unbind(outputs)) {
      const std::string& input = rows.rows[encoder.last_row(std::ssize(predictions))].text;
      if (!all(isfinite(scores)).item<bool>())
        fail<Error>(
            "the model's output for '{}' is not finite: its training diverged, or the row is far "
            "out of range.",
            input);
      const std::string label = class_names.empty()
                                    ? formatted("{}", scores.item<float>())
                                    : class_names.at(argmax(scores).item<std::size_t>());
      predictions.push_back({input, label, scores.to_vector<double>()});
    }
  }
  return predictions;
}

}  // namespace stretto
