// The models of tables, series and ids that a recipe can name.

#include <algorithm>

#include "data/tables/encoding.h"
#include "recipes/decisions.h"
#include "recipes/entries/entries.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/models.h"
#include "stretto/nn/stateless.h"
#include "stretto/nn/tabm.h"

namespace stretto::recipe {
namespace {

// A net that sees a window relative to the label's last value, and gives the change from there,
// follows a trend beyond the range that it was trained on.
class ChangeForecaster final : public nn::Layer {
 public:
  ChangeForecaster(nn::Module net, const data::TableEncoder& table, std::size_t feature)
      : net_(std::move(net)),
        scale_(table.stddevs[feature] / table.label_stddev),
        shift_((table.means[feature] - table.label_mean) / table.label_stddev) {
    for (std::size_t i = 0; i < feature; ++i) channel_ += detail::FeatureLayout(table, i).width();
  }

  Tensor forward(const Tensor& x) override {
    const Tensor last = x.slice(1, channel_, channel_ + 1).select(2, -1);
    const Tensor is_label = (arange(x.size(1), x.device()) == channel_).unsqueeze(1);
    return net_(where(is_label, x - last.unsqueeze(2), x)) + last * scale_ + shift_;
  }
  void members(nn::Members& list) override { list.child("net", net_); }

 private:
  nn::Module net_;
  int64_t channel_ = 0;
  double scale_, shift_;  // from the feature's standard units to the label's
};

nn::Module as_forecaster(const nn::Module& net, const data::TableEncoder& table) {
  const data::TableOptions& o = table.options;
  const auto own =
      std::ranges::find(o.features, detail::comparable_name(o.label), detail::comparable_name);
  if (o.horizon == 0 || own == o.features.end() ||
      detail::FeatureLayout(table, own - o.features.begin()).type != data::FeatureType::number)
    return net;
  return ChangeForecaster(net, table, own - o.features.begin());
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

enum class TabularKind : std::uint8_t { mlp, tabm, automatic };

struct TabularKeys {
  MlpKeys layers{{.hidden = {64, 64}}};
  TabularKind architecture = TabularKind::mlp;
  std::optional<int64_t> members, embedding_size;
};

void fields(TabularKeys& o, Fields& list) {
  using enum TabularKind;
  list.add("architecture", o.architecture,
           "mlp; tabm, an ensemble with embeddings; or auto, which is tabm for a table's rows",
           {{"mlp", mlp}, {"tabm", tabm}, {"auto", automatic}});
  fields(o.layers, list);
  list.add("members", o.members, "tabm's MLPs; 4 by default").within(1, 1024);
  list.add("embedding_size", o.embedding_size,
           "for each of tabm's inputs; 8 by default, or fewer in a wide table")
      .within(1, 1024);
}

std::vector<models::TabularInput> inputs_of(const data::TableEncoder& table) {
  const models::TabularInput on_a_circle{.knots = {-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1}};
  std::vector<models::TabularInput> inputs;
  for (std::size_t i = 0; i < table.options.features.size(); ++i) {
    const detail::FeatureLayout layout(table, i);
    inputs.push_back({layout.ids, table.knots[i]});
    inputs.insert(inputs.end(), 2 * layout.periods.size(), on_a_circle);
    if (layout.marks_missing) inputs.emplace_back();
  }
  return inputs;
}

Model make_tabm(const TabularKeys& o, const ModelContext& context) {
  models::TabMOptions options{inputs_of(*context.table), context.num_outputs()};
  options.hidden = o.layers.hidden;
  options.dropout = o.layers.dropout;
  options.members = o.members.value_or(options.members);
  options.embedding_size = o.embedding_size.value_or(
      std::clamp<int64_t>(1024 / std::ssize(options.inputs), 1, options.embedding_size));
  return ensemble(for_labels(nn::initialize(models::TabM(options), context.seed), context));
}

Model make_tabular(const TabularKeys& o, const ModelContext& context) {
  if (context.table && context.table->options.embeds_categories) return make_tabm(o, context);
  if (o.architecture == TabularKind::tabm || o.members || o.embedding_size)
    fail<ValueError>(
        "tabm, with its members and embedding_size, takes only a table's rows: no window, no ids, "
        "and no MLP's weights in load_path.");
  const MlpKeys& plain = o.layers;
  if (context.input_shape.size() != 2) return make_mlp(plain, context);
  return for_labels(models::conv1d_net({context.input_shape[0], plain.hidden, context.num_outputs(),
                                        plain.dropout, context.seed}),
                    context);
}

void ask_for_category_ids(Setting& recipe, ModelContext& context) {
  context.embeds_categories = recipe["model"]["architecture"].text != "mlp";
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

}  // namespace

Model for_labels(const nn::Module& net, const ModelContext& context) {
  if (context.table && !context.table->options.ids.empty())
    fail<ValueError>("this model takes numbers, but the data gives ids. Use matrix_factorization.");
  if (!context.has_values) return for_classes(net, context);
  if (!context.table) return regressor(net);
  const nn::Module units = nn::Lambda(to_label_units(*context.table));
  nn::Module whole = as_forecaster(net, *context.table);
  if (auto* members = whole.as<models::TabM>()) members->output = units;
  else if (auto* chain = whole.as<nn::Sequential>()) chain->layers.push_back(units);
  else whole = nn::Sequential{whole, units};
  return standardized_regressor(whole, *context.table);
}

Model for_classes(const nn::Module& net, const ModelContext& context) {
  return is_multilabel(context) ? multilabel_classifier(net) : classifier(net);
}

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

void add_table_models(Catalogue& c) {
  c.add_model<MlpKeys>("mlp", "linear layers with ReLU between them", {}, make_mlp);
  c.add_model<TabularKeys>("tabular", "TabM or an MLP for rows, or a small Conv1d net for windows",
                           {.prepare = ask_for_category_ids}, make_tabular);
  c.add_model<FactorizationKeys>(
      "matrix_factorization",
      "a rating from two ids: biases plus a product of factors, in sparse tables", {},
      make_matrix_factorization);
}

}  // namespace stretto::recipe
