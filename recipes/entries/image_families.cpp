#include "recipes/entries/image_families.h"

#include "base/files.h"
#include "nn/tree.h"
#include "recipes/pretrained_head.h"
#include "recipes/pretrained_source.h"
#include "stretto/algorithms/lora.h"
#include "stretto/data/hub.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/vision.h"

namespace stretto::recipe {
namespace {

constexpr const char* kConfigFile = "config.json";

bool is_resnet(const Setting& config) {
  if (const Setting* name = config.find("architecture"))
    return name->text.find("resn") != std::string::npos;
  return config.find("model_type") == nullptr || config["model_type"].text == "resnet";
}

nn::Module timm_efficientnet(const Setting& config, int64_t classes, std::uint64_t seed) {
  const std::string& name = config["architecture"].string();
  if (name.size() != 15 || !name.starts_with("efficientnet_b") || name.back() < '0' ||
      name.back() > '7')
    fail<ValueError>(
        "config.json describes timm's {}. Of timm's models, Stretto has the plain ResNets and "
        "efficientnet_b0 to b7. For a ViT or DINOv2, use transformers' weights.",
        name);
  double eps = 1e-5;
  if (const Setting* changes = config.find("model_args")) {
    for (const Setting& change : changes->items) {
      if (change.key == "bn_eps") eps = change.real();
      else if (change.key != "num_classes" &&
               !(change.key == "global_pool" && change.text == "avg") &&
               !(change.key == "in_chans" && change.text == "3"))
        change.refuse("left out, since Stretto has only the plain EfficientNet");
    }
  }
  nn::Module net =
      models::efficientnet({.variant = name.back() - '0', .num_classes = classes, .seed = seed});
  for (const auto& [path, part] : net.named_modules()) {
    if (auto* norm = part.as<nn::BatchNorm>()) norm->options.eps = eps;
  }
  return net;
}

nn::Module build_image_model(const ModelContext& context, int64_t classes) {
  const std::string& json = context.files.at(kConfigFile);
  if (const Setting config = parse_json_setting(json); config.find("architecture") != nullptr)
    return timm_efficientnet(config, classes, context.seed);
  const models::ModelFamily family = models::find_family(context.catalogue->families, json);
  return family.build(models::HeadKind::image_classification, family.read_config(json), {classes});
}

}  // namespace

bool prepare_image_family(Setting& recipe, ModelContext& context) {
  const Setting source = recipe["model"]["pretrained"];
  if (source.is_null()) return false;
  const bool is_known = source.naming_errors([&] {
    const std::string path =
        (context.run_folder.empty() ? hub::fetch(source.string(), hub::Files::config)
                                    : context.run_folder) +
        "/" + kConfigFile;
    if (!detail::is_present(path) || is_resnet(parse_json_setting(detail::read_file(path))))
      return false;
    context.files[kConfigFile] = detail::read_file(path);
    const nn::Module meta =
        nn::detail::uninitialized([&] { return build_image_model(context, 2); });
    const auto* efficientnet = meta.as<nn::Sequential>();
    context.head_pattern = efficientnet != nullptr
                               ? formatted("{}.*", efficientnet->layers.size() - 1)
                               : "classifier.*";
    if (efficientnet != nullptr) return true;
    // A transformer's features are soon lost at a convolutional net's rates.
    context.body_rate = 1e-5;
    context.head_rate = 1e-3;
    return true;
  });
  if (is_known) complete_preprocessing(recipe, context);
  return is_known;
}

nn::Module make_image_family(const std::string& pretrained, const ModelContext& context) {
  if (context.image_channels() != 3)
    fail<ShapeError>("this pretrained model takes colour images, and the data has {} channel(s).",
                     context.image_channels());
  const auto make = [&] { return build_image_model(context, context.num_outputs()); };
  if (context.is_finished) return make();
  const std::string folder = hub::fetch(pretrained, hub::Files::weights);
  nn::Module net =
      PretrainedSource(pretrained).load(*context.catalogue, make, {.seed = context.seed});
  if (has_head(folder, context.num_outputs()) ||
      std::ssize(classes_of(folder, context.num_outputs())) == context.num_outputs())
    adopt_head(net, folder, context);
  // A run's adapters would otherwise be all that trains.
  if (functional::merge_lora(net) > 0) net.requires_grad_(true);
  return net;
}

}  // namespace stretto::recipe
