// The models of tables, series and small images that a recipe can name.
#include "data/tables/encoding.h"
#include "recipes/entries/entries.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/stateless.h"

namespace stretto::recipe {
namespace {

Model for_labels(const nn::Module& net, const ModelContext& context) {
  if (context.table && !context.table->options.ids.empty())
    fail<ValueError>("this model takes numbers, but the data gives ids. Use matrix_factorization.");
  if (!context.has_values) return classifier(net);
  if (!context.table) return regressor(net);
  net.as<nn::Sequential>()->layers.emplace_back(nn::Lambda(to_label_units(*context.table)));
  return standardized_regressor(net, *context.table);
}

struct MlpKeys : models::MlpOptions {};

void fields(MlpKeys& o, Fields& list) {
  list.add("hidden", o.hidden, "the size, or the channels, of each hidden layer").at_least(1);
  list.add("dropout", o.dropout, "the share of hidden values to drop");
}

Model make_mlp(const MlpKeys& o, const ModelContext& context) {
  return for_labels(models::mlp({context.input_shape.numel(), o.hidden, context.num_outputs(),
                                 o.dropout, context.seed}),
                    context);
}

Model make_tabular(const MlpKeys& o, const ModelContext& context) {
  if (context.input_shape.size() != 2) return make_mlp(o, context);
  return for_labels(models::conv1d_net({context.input_shape[0], o.hidden, context.num_outputs(),
                                        o.dropout, context.seed}),
                    context);
}

struct FactorizationKeys {
  int64_t factors = 32;
  double l2 = 0.1;
};

void fields(FactorizationKeys& o, Fields& list) {
  list.add("factors", o.factors, "numbers for each id").at_least(1);
  list.add("l2", o.l2, "the penalty on the squares of what each rating looks up").at_least(0);
}

Model make_matrix_factorization(const FactorizationKeys& o, const ModelContext& context) {
  if (!context.table || !context.has_values || context.table->id_values.size() != 2)
    fail<ValueError>(
        "matrix_factorization needs a table with two columns of ids, and task: regression.");
  const auto rows = [&](int column) { return std::ssize(context.table->id_values[column]) + 1; };
  const nn::Module net = nn::initialize(
      models::MatrixFactorization(rows(0), rows(1), o.factors, context.table->label_mean),
      context.seed);
  Model model = regressor(net);
  model.loss = [net, l2 = o.l2, squares = model.loss](const Tensor& outputs, const Targets& targets,
                                                      const Batch& batch) {
    const Tensor error = squares(outputs, targets, batch);
    return net.is_training()
               ? error + l2 * net.as<models::MatrixFactorization>()->penalty(batch["inputs"])
               : error;
  };
  return model;
}

struct ResNet9Keys : models::ResNet9Options {};
struct AirbenchKeys : models::AirbenchOptions {};
struct ResNetCifarKeys : models::ResNetCifarOptions {};

void fields(ResNet9Keys& o, Fields& list) {
  list.add("width", o.width, "channels in the first layer; the last has four times as many")
      .at_least(1);
}

void fields(AirbenchKeys& o, Fields& list) {
  list.add("widths", o.widths, "each group's channels").at_least(1);
  list.add("depths", o.depths, "each group's convolutions").at_least(1);
}

void fields(ResNetCifarKeys& o, Fields& list) {
  list.add("width", o.width, "channels in the first of the three stages").at_least(1);
}

}  // namespace

std::function<Tensor(const Tensor&)> to_label_units(const data::TableEncoder& table) {
  return [mean = table.label_mean, scale = table.label_stddev,
          dtype = detail::needs_f64_labels(table) ? DType::f64 : DType::f32](const Tensor& x) {
    return x.to(dtype) * scale + mean;
  };
}

Model standardized_regressor(const nn::Module& net, const data::TableEncoder& table) {
  Model model = regressor(net);
  model.loss = [scale = table.label_stddev, squares = model.loss](const auto&... arguments) {
    return squares(arguments...) / (scale * scale);
  };
  return model;
}

void add_small_models(Catalogue& c) {
  c.add_model<MlpKeys>("mlp", "linear layers with ReLU between them", {}, make_mlp);
  c.add_model<ResNet9Keys>("resnet9", "a shallow, wide ResNet that trains in few epochs", {},
                           image_classifier(models::resnet9));
  c.add_model<AirbenchKeys>(
      "airbench", "a net for small images that trains in very few epochs, with patch_whitening", {},
      image_classifier(models::airbench));
  for (const int64_t depth : {20, 56}) {
    c.add_model(formatted("resnet{}", depth), formatted("the CIFAR ResNet of {} layers", depth), {},
                image_classifier(models::resnet_cifar), ResNetCifarKeys{{.depth = depth}});
  }
  c.add_model("tabular", "an MLP for rows, or a small Conv1d net for windows", {}, make_tabular,
              MlpKeys{{.hidden = {64, 64}}});
  c.add_model<FactorizationKeys>(
      "matrix_factorization",
      "a rating from two ids: biases plus a product of factors, in sparse tables", {},
      make_matrix_factorization);
}

}  // namespace stretto::recipe
