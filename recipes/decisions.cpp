#include "recipes/decisions.h"

#include <algorithm>

#include "base/format.h"
#include "trainer/judging/threshold.h"

namespace stretto::recipe {
namespace {

Tensor weights_by_class(const Setting& given, const std::vector<std::string>& classes) {
  if (classes.empty()) given.refuse("left out, since this run has no classes");
  if (!given.is_map()) given.refuse("balanced, or a map such as {" + classes.back() + ": 5}");
  std::vector<double> weights(classes.size(), 1);
  for (const Setting& item : given.items) {
    const auto named = std::ranges::find(classes, item.key);
    if (named == classes.end()) refuse_unknown("class", item.key, classes, given.path + ".");
    if (!(item.real() >= 0 && std::isfinite(item.real()))) item.refuse("a number of at least 0");
    weights[named - classes.begin()] = item.real();
  }
  return tensor(weights, DType::f32);
}

// The first call also makes sure that the loss heeds them.
void weigh_loss(Model& model, const Tensor& weights) {
  model.loss = [plain = model.loss, weights, is_checked = false](
                   const Tensor& outputs, Targets targets, const Batch& batch) mutable {
    if (!std::exchange(is_checked, true)) {
      const auto guard = no_grad();
      const double unweighted = plain(outputs, targets, batch).item();
      targets.class_weights = zeros_like(weights);
      if (unweighted != 0 && plain(outputs, targets, batch).item() == unweighted &&
          !is_floating(batch["labels"].dtype()))
        fail<ValueError>(
            "class_weights must be left out, since this model's loss doesn't use them.");
    }
    targets.class_weights = weights;
    return plain(outputs, targets, batch);
  };
}

}  // namespace

bool is_multilabel(const ModelContext& context) {
  return context.table && context.table->options.task == data::Task::multilabel;
}

std::optional<double> threshold_of(const Setting& given, const std::vector<std::string>& classes,
                                   bool decides_each) {
  if (given.is_null()) return std::nullopt;
  if (classes.size() != 2 && !decides_each)
    given.refuse("left out, unless a sample has one of two classes, or several labels");
  if (!(given.real() > 0 && given.real() < 1)) given.refuse("a probability between 0 and 1");
  return given.real();
}

std::optional<nn::TestTimeAugmentation> test_time_augmentation_of(const Setting& recipe) {
  const Setting* given = recipe.find("test_time_augmentation");
  if (given == nullptr || (!given->is_map() && !given->boolean())) return std::nullopt;
  return given->is_map() ? read_fields<nn::TestTimeAugmentation>(*given)
                         : nn::TestTimeAugmentation();
}

void apply_decisions(const Setting& recipe, const ModelContext& context, Model& model) {
  if (const auto views = test_time_augmentation_of(recipe)) {
    if (context.input_shape.size() != 3 || context.text || context.table)
      recipe["test_time_augmentation"].refuse("false, since this run's inputs aren't images");
    model.eval_forward = [views = *views](const nn::Module& net, const Batch& batch) {
      return nn::forward_augmented(net, batch["inputs"], views);
    };
  }
  if (const Setting& given = recipe["class_weights"]; !given.is_null())
    weigh_loss(model, weights_by_class(given, context.class_names));
  const std::optional<double> threshold =
      threshold_of(recipe["threshold"], context.class_names, is_multilabel(context));
  for (Handle<Metric>& metric : model.metrics) {
    const bool takes_scores = dynamic_cast<metrics::CrossEntropy*>(&*metric) != nullptr ||
                              dynamic_cast<metrics::Rankings*>(&*metric) != nullptr;
    if (threshold && !takes_scores) metric = detail::ThresholdedMetric(metric, *threshold);
  }
}

}  // namespace stretto::recipe
