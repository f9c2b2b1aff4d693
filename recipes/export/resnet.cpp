#include "recipes/export/resnet.h"

#include <algorithm>

#include "base/files.h"
#include "base/json.h"
#include "nn/models/vision/resnet_names.h"
#include "nn/models/weight_map.h"
#include "stretto/data/hub.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/vision.h"
#include "tensor/weight_files.h"

namespace stretto::recipe {
namespace {

using detail::Json;

Json channel_values(const std::vector<double>& values, double usual) {
  return values.size() == 3 ? values : std::vector(3, values.empty() ? usual : values[0]);
}

Json timm_config(const Run& run, const data::ImagePreprocessing& images, int64_t depth) {
  return {
      {"architecture", formatted("resnet{}", depth)},
      {"num_classes", run.class_names.size()},
      {"label_names", run.class_names},
      {"pretrained_cfg",
       {{"input_size", {3, images.size.height, images.size.width}},
        {"interpolation", images.interpolation == Interpolation::bicubic ? "bicubic" : "bilinear"},
        {"crop_pct", images.crop_fraction.value_or(1)},
        {"crop_mode", images.crop_fraction ? "center" : "squash"},
        {"mean", channel_values(images.normalize.mean, 0)},
        {"std", channel_values(images.normalize.stddev, 1)},
        {"num_classes", run.class_names.size()},
        {"first_conv", "conv1"},
        {"classifier", "fc"}}}};
}

Json transformers_config(const Run& run, const models::ResNet& net, int64_t depth) {
  Json config = {{"architectures", {"ResNetForImageClassification"}},
                 {"model_type", "resnet"},
                 {"layer_type", depth < 50 ? "basic" : "bottleneck"},
                 {"hidden_sizes", net.channels}};
  for (const nn::Module& stage : net.stages)
    config["depths"].push_back(stage.as<nn::Sequential>()->layers.size());
  for (std::size_t i = 0; i < run.class_names.size(); ++i) {
    config["id2label"][std::to_string(i)] = run.class_names[i];
    config["label2id"][run.class_names[i]] = i;
  }
  return config;
}

// ViT's processor stretches, and BiT's crops, at any size.
Json transformers_preprocessor(const data::ImagePreprocessing& images) {
  const Json size = {{"height", images.size.height}, {"width", images.size.width}};
  Json keys = {{"image_processor_type", "ViTImageProcessor"},
               {"size", size},
               {"resample", images.interpolation == Interpolation::bicubic ? 3 : 2},
               {"image_mean", channel_values(images.normalize.mean, 0)},
               {"image_std", channel_values(images.normalize.stddev, 1)}};
  if (!images.crop_fraction) return keys;
  const auto shorter = static_cast<double>(std::min(images.size.height, images.size.width));
  keys.update({{"image_processor_type", "BitImageProcessor"},
               {"size", {{"shortest_edge", static_cast<int64_t>(shorter / *images.crop_fraction)}}},
               {"do_center_crop", true},
               {"crop_size", size}});
  return keys;
}

}  // namespace

ExportFormat usual_resnet_format(const FinishedRun& run) try {
  const Setting* source = run.recipe["model"].find("pretrained");
  if (source == nullptr || source->is_null()) return ExportFormat::timm;
  const Json config = detail::try_parse_json(
      detail::read_file(hub::fetch(source->text, hub::Files::config) + "/config.json"));
  return config.contains("model_type") ? ExportFormat::transformers : ExportFormat::timm;
} catch (const FileError&) {
  return ExportFormat::timm;
}

void write_resnet(const Run& run, const std::string& folder, ExportFormat format) {
  const bool is_timm = format == ExportFormat::timm;
  const char* reader = is_timm ? "timm" : "transformers";
  models::detail::refuse_surgery(run.module, reader);
  const NamedTensors own = run.module.state_dict();
  if (!run.images || own.at("stem.0.weight").shape() != Shape{64, 3, 7, 7})
    fail<ValueError>(
        "only a ResNet of the usual width, trained on colour images, can be exported for {}.",
        reader);
  std::vector<std::string> names;
  NamedTensors weights;
  for (const auto& [name, values] : own) {
    const std::string theirs =
        (is_timm ? models::detail::timm_resnet_name
                 : models::detail::transformers_resnet_name)(names.emplace_back(name));
    weights[theirs] = values;
    if (theirs.ends_with(".running_var"))
      weights[theirs.substr(0, theirs.rfind('.')) + ".num_batches_tracked"] = zeros({}, DType::i64);
  }
  const int64_t depth = models::detail::resnet_depth(names);
  const auto write = [&](const char* name, const Json& json) {
    detail::write_file(folder + "/" + name, detail::dump_json(json, 2) + "\n");
  };
  detail::make_folder(folder);
  save_safetensors(folder + "/" + detail::kWholeWeights, weights, {{"format", "pt"}});
  write("config.json", is_timm ? timm_config(run, *run.images, depth)
                               : transformers_config(run, *run.module.as<models::ResNet>(), depth));
  if (!is_timm) write("preprocessor_config.json", transformers_preprocessor(*run.images));
}

}  // namespace stretto::recipe
