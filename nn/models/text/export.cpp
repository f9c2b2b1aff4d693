// Models in the form that transformers loads.
#include "base/files.h"
#include "base/format.h"
#include "nn/models/text/source_config.h"
#include "nn/models/weight_map.h"
#include "nn/tree.h"
#include "stretto/nn/pretrained.h"
#include "tensor/quantized.h"
#include "tensor/weight_files.h"

namespace stretto::models {
namespace {

// transformers will build the model from the config alone, so the weights must fit that model.
void require_unchanged(const nn::Module& module, NamedTensors weights, const ModelOrigin& origin) {
  detail::refuse_surgery(module, "transformers");
  const nn::Module plain = nn::detail::uninitialized(
      [&] { return origin.family->build(origin.head, origin.config, origin.options); });
  for (const auto& [name, values] : plain.state_dict()) {
    if (detail::ends_with_any(name, origin.family->weights.optional)) weights.emplace(name, values);
  }
  plain.check_state_dict(weights);
}

Setting exported_config(const ModelOrigin& origin, const std::vector<std::string>& class_names,
                        const Setting& source, DType dtype) {
  Setting config = detail::with_source_keys(*origin.family, origin.config, source);
  // transformers loads the weights as the type that these name, and the rest describe another head.
  const char* type = dtype == DType::bf16  ? "bfloat16"
                     : dtype == DType::f16 ? "float16"
                     : dtype == DType::f64 ? "float64"
                                           : "float32";
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.find(key) != nullptr) config.entry(key).assign(to_setting(std::string(type)));
  }
  if (origin.options.num_labels > 0)
    std::erase_if(config.items, [](const Setting& item) {
      return item.key == "num_labels" ||
             (item.key == "problem_type" && item.text != "multi_label_classification");
    });
  config.entry("architectures")
      .assign(to_setting(std::vector{origin.family->head(origin.head).architecture}));
  Setting names{Setting::Kind::map};
  Setting ids{Setting::Kind::map};
  const int64_t labels = origin.options.num_labels;
  for (int64_t i = 0; i < labels; ++i) {
    const std::string name =
        i < std::ssize(class_names) ? class_names[i] : formatted("LABEL_{}", i);
    names.items.push_back(
        {.kind = Setting::Kind::scalar, .text = name, .key = std::to_string(i), .is_string = true});
    ids.items.emplace_back(to_setting(i)).key = name;
  }
  if (labels > 0) {
    config.entry("id2label").assign(std::move(names));
    config.entry("label2id").assign(std::move(ids));
  }
  if (labels == 1) config.entry("problem_type").assign(to_setting(std::string("regression")));
  return config;
}

}  // namespace

void detail::refuse_surgery(const nn::Module& module, const char* reader, bool allows_lora) {
  for (const nn::Surgery& surgery : module.layer().surgeries) {
    const bool changes_only_training =
        surgery.name == "gyro_dropout" || surgery.name == "low_precision_layernorm";
    if (!changes_only_training && !(allows_lora && surgery.name == "lora"))
      fail<ValueError>("{} has no model with {}, so this one can't be exported.", reader,
                       surgery.name);
  }
}

void save_pretrained(const nn::Module& module, const std::string& folder,
                     const std::vector<std::string>& class_names, const Setting& source_config) {
  const ModelOrigin origin = origin_of(module);
  if (!origin.family)
    fail<ValueError>(
        "transformers has no model like this {}. Only one that a ModelFamily builds, such as a "
        "BERT or a GPT-2, can be exported for it. Any other can go to a file that ends in .onnx.",
        module.layer().describe());
  NamedTensors weights = module.state_dict();
  DType widest = DType::boolean;
  for (auto& [name, values] : weights) {
    if (stretto::detail::is_quantized(values)) values = stretto::detail::widened(values);
    if (is_floating(values.dtype()) && size_of(values.dtype()) > size_of(widest))
      widest = values.dtype();
  }
  require_unchanged(module, weights, origin);
  detail::transpose_listed(weights, origin.family->weights);
  stretto::detail::make_folder(folder);
  save_safetensors(folder + "/" + stretto::detail::kWholeWeights, weights, {{"format", "pt"}});
  stretto::detail::write_file(
      folder + "/config.json",
      origin.family->write_config(exported_config(origin, class_names, source_config, widest)));
}

}  // namespace stretto::models
