#include "recipes/export/vision.h"

#include <algorithm>

#include "base/files.h"
#include "base/json.h"
#include "nn/models/vision/efficientnet_names.h"
#include "nn/models/vision/resnet_names.h"
#include "nn/models/weight_map.h"
#include "stretto/data/hub.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/vision.h"
#include "tensor/weight_files.h"

namespace stretto::recipe {
namespace {

using detail::Json;

Json channel_values(const std::vector<double>& values, double usual) {
  return values.size() == 3 ? values : std::vector(3, values.empty() ? usual : values[0]);
}

Json timm_config(const Run& run, const data::ImagePreprocessing& images,
                 const std::string& architecture) {
  const bool is_resnet = architecture.starts_with("resnet");
  return {
      {"architecture", architecture},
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
        {"first_conv", is_resnet ? "conv1" : "conv_stem"},
        {"classifier", is_resnet ? "fc" : "classifier"}}}};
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

ExportFormat usual_resnet_format(const FinishedRun& run) try {
  const Setting* source = run.recipe["model"].find("pretrained");
  if (source == nullptr || source->is_null()) return ExportFormat::timm;
  const Json config = detail::try_parse_json(
      detail::read_file(hub::fetch(source->text, hub::Files::config) + "/config.json"));
  return config.contains("model_type") ? ExportFormat::transformers : ExportFormat::timm;
} catch (const FileError&) {
  return ExportFormat::timm;
}

void write_conv_files(const std::string& folder, NamedTensors weights, const Json& config) {
  for (const auto& [name, values] : NamedTensors(weights)) {
    if (name.ends_with(".running_var"))
      weights[name.substr(0, name.rfind('.')) + ".num_batches_tracked"] = zeros({}, DType::i64);
  }
  detail::make_folder(folder);
  save_safetensors(folder + "/" + detail::kWholeWeights, weights, {{"format", "pt"}});
  detail::write_file(folder + "/config.json", detail::dump_json(config, 2) + "\n");
}

void write_resnet(const Run& run, const std::string& folder, bool is_timm) {
  const NamedTensors own = run.module.state_dict();
  if (own.at("stem.0.weight").shape() != Shape{64, 3, 7, 7})
    fail<ValueError>(
        "only a ResNet of the usual width, trained on colour images, can be exported for {}.",
        is_timm ? "timm" : "transformers");
  std::vector<std::string> names;
  NamedTensors weights;
  for (const auto& [name, values] : own)
    weights[(is_timm ? models::detail::timm_resnet_name : models::detail::transformers_resnet_name)(
        names.emplace_back(name))] = values;
  const int64_t depth = models::detail::resnet_depth(names);
  write_conv_files(folder, weights,
                   is_timm ? timm_config(run, *run.images, formatted("resnet{}", depth))
                           : transformers_config(run, *run.module.as<models::ResNet>(), depth));
  if (!is_timm)
    detail::write_file(folder + "/preprocessor_config.json", preprocessor_json(*run.images));
}

void write_efficientnet(const FinishedRun& finished, const Run& run, const std::string& folder) {
  const NamedTensors own = run.module.state_dict();
  if (own.at("0.0.weight").size(1) != 3)
    fail<ValueError>("only an EfficientNet for colour images can be exported for timm.");
  NamedTensors weights;
  for (const auto& [name, theirs] : models::detail::timm_efficientnet_names(run.module))
    weights[theirs] = own.at(name);
  const auto source = finished.context.files.find("config.json");
  Json config = timm_config(run, *run.images,
                            source != finished.context.files.end()
                                ? parse_json_setting(source->second)["architecture"].text
                                : finished.recipe["model"]["name"].text);
  if (const double eps = run.module.submodule("0.1").as<nn::BatchNorm>()->options.eps;
      eps != nn::BatchNormOptions().eps)
    config["model_args"]["bn_eps"] = eps;
  write_conv_files(folder, weights, config);
}

}  // namespace

std::string preprocessor_json(const data::ImagePreprocessing& images) {
  return detail::dump_json(transformers_preprocessor(images), 2) + "\n";
}

bool is_known_to_timm(const nn::Module& model) {
  return model.as<models::ResNet>() != nullptr ||
         (model.as<nn::Sequential>() != nullptr &&
          model.state_dict().contains("1.1.gate.1.weight"));
}

void write_conv_net(const FinishedRun& finished, const Run& run, const std::string& folder,
                    std::optional<ExportFormat> format) {
  const bool is_resnet = run.module.as<models::ResNet>() != nullptr;
  if (!format) format = is_resnet ? usual_resnet_format(finished) : ExportFormat::timm;
  const bool is_timm = format == ExportFormat::timm;
  models::detail::refuse_surgery(run.module, is_timm ? "timm" : "transformers");
  if (!run.images)
    fail<ValueError>("this run has no preprocessing of images to export with its model.");
  if (is_resnet) return write_resnet(run, folder, is_timm);
  if (!is_timm)
    fail<ValueError>(
        "transformers' EfficientNet pads otherwise than this one. Export it for timm.");
  write_efficientnet(finished, run, folder);
}

}  // namespace stretto::recipe
