#include "recipes/catalogue.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/stateless.h"

namespace stretto::recipe {
namespace {

constexpr Key kDropout{"dropout", "0", "the share of hidden values to drop"};

// A network that gives standardised values becomes one that gives the label's own units. The loss
// stays standardised, so one learning rate suits labels of any size.
Model for_task(const nn::Module& net, const ModelContext& context) {
  if (context.table && !context.table->options.ids.empty())
    fail<ValueError>("this model takes numbers, but the data gives ids. Use matrix_factorization.");
  if (!context.is_regression()) return classifier(net);
  if (!context.table) return regressor(net);
  const double mean = context.table->label_mean;
  const double scale = context.table->label_stddev;
  net.as<nn::Sequential>()->layers.emplace_back(
      nn::Lambda([=](const Tensor& x) { return x.to(DType::f32) * scale + mean; }));
  Model model = regressor(net);
  model.loss = [scale, squares = model.loss](const auto&... arguments) {
    return squares(arguments...) / (scale * scale);
  };
  return model;
}

std::vector<int64_t> sizes(const Setting& list) {
  std::vector<int64_t> values;
  for (const Setting& size : list.list()) values.push_back(size.integer(1));
  return values;
}

Model make_mlp(const Setting& keys, const ModelContext& context) {
  return for_task(models::mlp({context.input_shape.numel(), sizes(keys["hidden"]),
                               context.num_outputs(), keys["dropout"].real(), context.seed}),
                  context);
}

Model make_tabular(const Setting& keys, const ModelContext& context) {
  if (context.input_shape.size() != 2) return make_mlp(keys, context);
  return for_task(models::conv1d_net({context.input_shape[0], sizes(keys["hidden"]),
                                      context.num_outputs(), keys["dropout"].real(), context.seed}),
                  context);
}

Model make_matrix_factorization(const Setting& keys, const ModelContext& context) {
  if (!context.table || !context.is_regression() || context.table->id_values.size() != 2)
    fail<ValueError>(
        "matrix_factorization needs a table with two columns of ids, and task: regression.");
  const auto rows = [&](int column) { return std::ssize(context.table->id_values[column]) + 1; };
  const nn::Module net =
      nn::initialize(models::MatrixFactorization(rows(0), rows(1), keys["factors"].integer(1),
                                                 context.table->label_mean),
                     context.seed);
  const double l2 = keys["l2"].real();
  if (l2 < 0) keys["l2"].refuse("at least 0");
  Model model = regressor(net);
  model.loss = [=, squares = model.loss](const Tensor& outputs, const Targets& targets,
                                         const Batch& batch) {
    const Tensor error = squares(outputs, targets, batch);
    return net.is_training()
               ? error + l2 * net.as<models::MatrixFactorization>()->penalty(batch["inputs"])
               : error;
  };
  return model;
}

Model make_resnet9(const Setting& keys, const ModelContext& context) {
  return classifier(models::resnet9(
      {context.image_channels(), keys["width"].integer(1), context.num_outputs(), context.seed}));
}

Model make_airbench(const Setting& keys, const ModelContext& context) {
  return classifier(models::airbench({context.image_channels(), sizes(keys["widths"]),
                                      sizes(keys["depths"]), context.num_outputs(), context.seed}));
}

ModelEntry cifar_resnet(int64_t depth) {
  return {{formatted("resnet{}", depth),
           formatted("the CIFAR ResNet of {} layers", depth),
           {{"width", "16", "channels in the first of the three stages"}}},
          [depth](const Setting& keys, const ModelContext& context) {
            return classifier(
                models::resnet_cifar({depth, context.image_channels(), keys["width"].integer(1),
                                      context.num_outputs(), context.seed}));
          }};
}

}  // namespace

std::vector<ModelEntry> builtin_models() {
  std::vector<ModelEntry> entries = {
      {{"mlp",
        "linear layers with ReLU between them",
        {{"hidden", "[128, 64]", "the size of each hidden layer"}, kDropout}},
       make_mlp},
      {{"resnet9",
        "a shallow, wide ResNet that trains in few epochs",
        {{"width", "64", "channels in the first layer; the last has four times as many"}}},
       make_resnet9},
      {{"airbench",
        "a net for small images that trains in very few epochs, with patch_whitening",
        {{"widths", "[64, 256, 256]", "each group's channels"},
         {"depths", "[2, 2, 2]", "each group's convolutions"}}},
       make_airbench},
      cifar_resnet(20),
      cifar_resnet(56),
      {{"tabular",
        "an MLP for rows, or a small Conv1d net for windows",
        {{"hidden", "[64, 64]", "the size, or the channels, of each hidden layer"}, kDropout}},
       make_tabular},
      {{"matrix_factorization",
        "a rating from two ids: biases plus a product of factors, in sparse tables",
        {{"factors", "32", "numbers for each id"},
         {"l2", "0.1", "the penalty on the squares of what each rating looks up"}}},
       make_matrix_factorization},
  };
  for (const ModelEntry& entry : vision_models()) entries.push_back(entry);
  for (const ModelEntry& entry : text_models()) entries.push_back(entry);
  return entries;
}

}  // namespace stretto::recipe
