#include "recipes/auto_settings.h"

#include <algorithm>
#include <bit>

#include "stretto/autograd/ops.h"
#include "stretto/kernels/array.h"
#include "stretto/trainer/callbacks.h"

namespace stretto::recipe {
namespace {

void settle(Setting& map, const char* key, const Setting& value) {
  if (map.find(key) != nullptr && map[key].text == "auto") map.entry(key).assign(value);
}

// Of the samples, or for several labels of the samples that have each; and then of all.
std::pair<Tensor, double> class_counts(const data::Dataset& train) {
  const int64_t classes = std::ssize(train.class_names());
  Tensor counts = zeros({classes}, DType::f64);
  for (const Batch& batch :
       data::Loader(train, {.batch_size = 64, .prefetch = 0}).epoch(0, 0, Device::cpu())) {
    const Tensor& labels = batch["labels"];
    if (is_floating(labels.dtype())) {
      counts = counts + sum(labels, 0);
    } else {
      const Tensor known = labels[labels != kIgnoreIndex];
      counts = index_add(counts, 0, known, ones(known.shape(), DType::f64));
    }
  }
  return {counts, static_cast<double>(train.size())};
}

std::vector<double> balancing_weights(const data::Dataset& train, bool is_multilabel) {
  const auto [counts, samples] = class_counts(train);
  const Tensor weights =
      is_multilabel ? (samples - counts) / counts : sum(counts) / sum(counts > 0) / counts;
  return where((counts > 0) & (weights > 0), weights, 1).to_vector<double>();
}

}  // namespace

void settle_rates(Setting& recipe, const ModelContext& context) {
  Setting& optimizer = recipe.entry("optimizer");
  if (!optimizer.is_map()) return;
  settle(optimizer, "lr", to_setting(context.body_rate));
  if (optimizer.find("groups") == nullptr) return;
  for (Setting& group : optimizer.entry("groups").items) {
    settle(group, "lr", to_setting(context.head_rate));
    settle(group, "match", to_setting(context.head_pattern));
  }
}

// A small table gets many steps from small batches, and a large one a few epochs of larger ones.
void settle_sizes(Setting& recipe, int64_t samples) {
  constexpr int64_t kSteps = 1000;
  Setting& data = recipe.entry("data");
  settle(data, "batch_size",
         to_setting(std::clamp<int64_t>(
             static_cast<int64_t>(std::bit_floor<std::uint64_t>(samples / 64)), 32, 256)));
  const int64_t batches =
      samples > 0 ? kernels::divide_up(samples, data["batch_size"].integer(1)) : 1;
  settle(recipe, "max_duration",
         Setting::scalar(
             formatted("{}ep", std::clamp<int64_t>(kernels::divide_up(kSteps, batches), 10, 100))));
}

void settle_class_weights(Setting& recipe, const data::Dataset& train,
                          const ModelContext& context) {
  Setting& given = recipe.entry("class_weights");
  if (given.text != "balanced" || context.class_names.empty() || train.size() == 0) return;
  const std::vector<double> weights = balancing_weights(
      train, context.table && context.table->options.task == data::Task::multilabel);
  Setting by_name{Setting::Kind::map};
  for (std::size_t i = 0; i < weights.size(); ++i)
    by_name.items.emplace_back(Setting::scalar(formatted("{:.4g}", weights[i]))).key =
        context.class_names[i];
  given.assign(by_name);
}

std::string main_metric(const std::function<bool(const std::string&)>& is_logged) {
  for (const char* name : {"eval/entity_f1", "eval/micro_f1", "eval/dice", "eval/accuracy",
                           "eval/rmse", "eval/spearman"}) {
    if (is_logged(name)) return name;
  }
  return "eval/loss";
}

// A fine-tuned model's loss often rises while its accuracy still does. A table's loss is the
// steadier guide, and so is any loss with class weights, which accuracy knows nothing of.
std::string add_best_weights(const Setting& recipe, const ModelContext& context,
                             TrainerOptions& options) {
  const Setting& key = recipe["keep_best"];
  if (key.is_null() || key.text == "false") return "";
  const bool can_choose =
      !options.eval.empty() && options.eval_mode == EvalMode::in_line &&
      (options.parallel.world.size() == 1 || recipe["parallel"]["strategy"].text == "all_reduce");
  if (!can_choose && key.text == "auto") return "";
  if (!can_choose)
    key.refuse(
        "false without held-out data, or with another eval_mode or strategy than the default");
  const auto is_logged = [&](const std::string& name) {
    return std::ranges::any_of(options.model.metrics, [&](const Handle<Metric>& metric) {
      return "eval/" + metric->name() == name;
    });
  };
  const bool trusts_loss = (context.table && !context.text) || !recipe["class_weights"].is_null();
  if (key.text != "auto" && key.text != "true" && !key.string().starts_with("eval/"))
    key.refuse("auto, false, or a metric such as eval/accuracy");
  const std::string monitor = key.text.starts_with("eval/") ? key.text
                              : trusts_loss                 ? "eval/loss"
                                                            : main_metric(is_logged);
  options.callbacks.emplace_back(callbacks::BestWeights(monitor));
  return monitor;
}

}  // namespace stretto::recipe
