#include "recipes/export/onnx.h"

#include <numbers>

#include "base/json.h"
#include "data/tables/features.h"
#include "data/text_file.h"
#include "nn/onnx/export.h"
#include "recipes/export/vision.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/tensor/random.h"

namespace stretto::recipe {
namespace {

using detail::OnnxGraph;
using detail::OnnxValue;

// Does in the graph what detail::FeatureWriter does, from an input for each column.
class TableInputs {
 public:
  TableInputs(const data::TableEncoder& table, OnnxGraph& graph,
              const std::vector<std::string>& sizes)
      : table_(table), graph_(graph), sizes_(sizes) {
    sizes_.erase(sizes_.begin() + 1);  // what stays is the batch, and any window
    if (sizes_.size() > 1 && sizes_[1].starts_with("inputs")) sizes_[1] = "window";
  }

  OnnxValue build() {
    const data::TableOptions& o = table_.options;
    for (std::size_t i = 0; i < o.ids.size(); ++i)
      add(look_up(o.ids[i], table_.id_values[i], 1, 0, 0), DType::i64);
    for (std::size_t i = 0; i < o.features.size(); ++i) {
      const detail::FeatureLayout layout(table_, i);
      if (layout.has_value) add_values(i, layout);
      else add_category(i, layout);
    }
    return graph_.node("Concat", parts_, {{"axis", 1}});
  }

 private:
  void add(const OnnxValue& value, DType dtype = DType::f32) {
    parts_.push_back(graph_.node("Unsqueeze", {graph_.cast(value, dtype), graph_.integers({1})}));
  }

  OnnxValue wide(double value) { return graph_.number(value, DType::f64); }

  // ONNX can't ignore case, so the usual spellings are all listed.
  OnnxValue look_up(const std::string& column, const std::vector<std::string>& names, int64_t first,
                    int64_t missing, int64_t unknown) {
    const std::vector<std::string> usual_missing = {"NA",   "N/A",  "#N/A", "NaN",
                                                    "null", "None", "?"};
    std::map<std::string, int64_t> ids{{"", missing}};
    const auto add_spellings = [&](std::string name, int64_t id) {
      ids.emplace(name, id);
      if (!table_.options.ids.empty()) return;
      name = detail::lowercase(name);
      ids.emplace(name, id);
      for (std::size_t i = 0; i < name.size(); ++i) {
        if (name[i] >= 'a' && name[i] <= 'z') name[i] = static_cast<char>(name[i] - 'a' + 'A');
        if (i == 0 || i + 1 == name.size()) ids.emplace(name, id);
      }
    };
    for (const std::string& name : table_.options.missing_values.value_or(usual_missing))
      add_spellings(name, missing);
    for (int64_t i = 0; i < std::ssize(names); ++i) add_spellings(names[i], first + i);
    std::vector<std::string> keys;
    std::vector<int64_t> values;
    for (const auto& [key, id] : ids) {
      keys.push_back(key);
      values.push_back(id);
    }
    return graph_.node(
        "LabelEncoder", {graph_.input({column, std::nullopt, sizes_})},
        {{"keys_strings", keys}, {"values_int64s", values}, {"default_int64", unknown}});
  }

  void add_category(std::size_t feature, const detail::FeatureLayout& layout) {
    const OnnxValue id =
        look_up(table_.options.features[feature], table_.categories[feature],
                detail::kFirstCategory, detail::kMissingCategory, detail::kRareCategory);
    if (layout.ids > 0) add(id);
    for (int64_t i = 0; i < layout.one_hot; ++i)
      add(graph_.node("Equal", {id, graph_.number(detail::kFirstCategory + i, DType::i64)}));
  }

  // f32 can't hold a date's minutes, nor a number that is far from 0 for its spread.
  void add_values(std::size_t feature, const detail::FeatureLayout& layout) {
    const double mean = table_.means[feature];
    const double scale = table_.stddevs[feature];
    const DType given =
        !layout.periods.empty() || std::abs(mean) > 100 * scale ? DType::f64 : DType::f32;
    const OnnxValue value =
        graph_.cast(graph_.input({table_.options.features[feature], given, sizes_}), DType::f64);
    const OnnxValue is_missing = graph_.node("Not", {graph_.node("Equal", {value, value})});
    const auto add_unless_missing = [&](const OnnxValue& input) {
      add(graph_.node("Where", {is_missing, graph_.number(0), graph_.cast(input, DType::f32)}));
    };
    add_unless_missing(graph_.node("Div", {graph_.node("Sub", {value, wide(mean)}), wide(scale)}));
    for (const double period : layout.periods) {
      const OnnxValue within = graph_.node("Mod", {value, wide(period)}, {{"fmod", 1}});
      const OnnxValue angle = graph_.cast(
          graph_.node("Mul", {within, wide(2 * std::numbers::pi / period)}), DType::f32);
      for (const char* op : {"Sin", "Cos"}) add_unless_missing(graph_.node(op, {angle}));
    }
    if (layout.marks_missing) add(is_missing);
  }

  const data::TableEncoder& table_;
  OnnxGraph& graph_;
  std::vector<std::string> sizes_;
  std::vector<OnnxValue> parts_;
};

NamedTensors example_for(const ModelContext& context) {
  if (context.text) {
    const Tensor ids = randint(0, context.text->tokenizer.vocab_size(), {5, 7});
    NamedTensors example{{"inputs", ids}, {"lengths", full({5}, 7)}};
    // RoBERTa has a single type, which its tokenizer doesn't give.
    const Setting config = parse_json_setting(context.text->config);
    if (config.find("type_vocab_size") == nullptr || config["type_vocab_size"].text != "1")
      example["token_type_ids"] = zeros_like(ids);
    return example;
  }
  Shape shape = context.input_shape;
  shape.insert(0, context.table ? 5 : 1);
  // Any id of a table may be 0 or 1.
  if (context.table && !context.table->options.ids.empty())
    return {{"inputs", randint(0, 2, shape)}};
  if (context.series) return {{"inputs", rand(shape)}, {"lengths", tensor({shape[2]})}};
  return {{"inputs", rand(shape)}};
}

Metadata metadata_of(const Run& run, const ModelContext& context) {
  Metadata metadata;
  if (run.window > 0) metadata["window"] = std::to_string(run.window);
  if (run.sample_rate > 0) metadata["sample_rate"] = std::to_string(run.sample_rate);
  if (context.series) metadata["channels"] = detail::dump_json(context.series->options.features);
  if (!run.class_names.empty()) metadata["class_names"] = detail::dump_json(run.class_names);
  if (run.threshold) metadata["threshold"] = formatted("{}", *run.threshold);
  if (run.images) metadata["preprocessor_config"] = preprocessor_json(*run.images);
  if (run.tokenizer && run.table)
    metadata["max_length"] = std::to_string(run.table->options.max_length);
  return metadata;
}

}  // namespace

void write_onnx(const FinishedRun& finished, const Run& run, const std::string& path) {
  if (run.module.as<models::CausalLM>() != nullptr)
    fail<ValueError>(
        "a model that generates text needs a cache of keys and values, which the ONNX export "
        "lacks. Export it for transformers or as GGUF.");
  const ModelContext& context = finished.context;
  detail::OnnxPreprocessing preprocess;
  if (context.table && !context.text)
    preprocess = [&](OnnxGraph& graph, const std::vector<std::string>& sizes) {
      return TableInputs(*context.table, graph, sizes).build();
    };
  const Override keyed(scope().random, {});
  detail::OnnxModel model =
      detail::to_onnx(run.module, example_for(context),
                      {.input_name = run.images ? "pixel_values" : "inputs",
                       .output_name = run.embeds                            ? "sentence_embedding"
                                      : context.has_values && !context.text ? "value"
                                                                            : "logits"},
                      preprocess);
  if (!run.class_names.empty()) {
    model.output.name = "probabilities";
    model.graph.output(run.is_multilabel ? model.graph.node("Sigmoid", {model.result})
                                         : model.graph.node("Softmax", {model.result},
                                                            {{"axis", run.tags_words ? 2 : 1}}),
                       model.output);
  }
  model.graph.write(path, metadata_of(run, context));
}

}  // namespace stretto::recipe
