// The models of photographs and scans that a recipe can name.
#include <cmath>

#include "recipes/catalogue.h"
#include "stretto/stretto.h"

namespace stretto::recipe {
namespace {

constexpr Key kPretrained{"pretrained", "null",
                          "a ResNet's weights: a hub name, a folder, a safetensors file or a run"};
constexpr Key kFreeze{"freeze_batch_norm", "false",
                      "whether the pretrained statistics stay, which suits small data and batches"};
constexpr Key kWidth{"width", "64", "channels in the ResNet's stem"};
constexpr Key kDepth{"depth", "null",
                     "18, 34, 50, 101 or 152; the pretrained weights', or else 50, by default"};

nn::Module with_weights(const nn::Module& net, const Setting& keys, const ModelContext& context) {
  const bool freezes = keys["freeze_batch_norm"].boolean() && !keys["pretrained"].is_null();
  for (const auto& [path, part] : net.named_modules()) {
    auto* norm = part.as<nn::BatchNorm>();
    if (norm != nullptr && (net.as<models::ResNet>() != nullptr || path.starts_with("backbone.")))
      norm->options.frozen = freezes;
  }
  if (!keys["pretrained"].is_null() && !context.is_finished)
    models::load_pretrained(net, hub::fetch(keys["pretrained"].string(), hub::Files::weights),
                            algorithms::builtin_surgeries());
  return net;
}

int64_t depth_of(const Setting& keys) {
  return keys["depth"].is_null() ? 50 : keys["depth"].integer();
}

// Each class starts as unlikely as it is, which a loss for each class needs.
void initialize_for_binary_loss(const nn::Module& net, const ModelContext& context) {
  for (const auto& [path, part] : net.named_modules()) {
    const Override draws(scope().random,
                         {.seed = mix_key(context.seed, "gains"), .site = mix_key(0, path)});
    if (const auto* norm = part.as<nn::BatchNorm>()) nn::init::uniform_(norm->weight);
    if (const auto* head = part.as<nn::Linear>())
      nn::init::constant_(head->bias, -std::log(context.num_outputs()));
  }
}

Model make_resnet(int64_t depth, const Setting& keys, const ModelContext& context) {
  const nn::Module net = models::resnet({.depth = depth,
                                         .in_channels = context.image_channels(),
                                         .width = keys["width"].integer(1),
                                         .num_classes = context.num_outputs(),
                                         .seed = context.seed});
  Model model = classifier(net);
  if (keys["loss"].choice<bool>({{"cross_entropy", false}, {"binary_cross_entropy", true}})) {
    initialize_for_binary_loss(net, context);
    model.loss = [](const Tensor& logits, const Targets& targets, const Batch& /*batch*/) {
      return binary_cross_entropy_with_logits(logits, dense_targets(logits, targets),
                                              Reduction::sum);
    };
  }
  with_weights(net, keys, context);
  return model;
}

std::vector<ModelEntry> resnets() {
  constexpr Key kLoss{"loss", "cross_entropy",
                      "or binary_cross_entropy, with the initial weights of Composer's recipes"};
  std::vector<ModelEntry> entries{{{"resnet",
                                    "an ImageNet ResNet, as deep as its pretrained weights",
                                    {kPretrained, kFreeze, kDepth, kWidth, kLoss}},
                                   [](const Setting& k, const ModelContext& context) {
                                     return make_resnet(depth_of(k), k, context);
                                   }}};
  for (const int64_t depth : {18, 34, 50, 101, 152}) {
    entries.push_back({{formatted("resnet{}", depth),
                        formatted("the ImageNet ResNet of {} layers", depth),
                        {kPretrained, kFreeze, kWidth, kLoss}},
                       [depth](const Setting& k, const ModelContext& context) {
                         return make_resnet(depth, k, context);
                       }});
  }
  return entries;
}

ModelEntry efficientnet(int64_t variant) {
  return {{formatted("efficientnet_b{}", variant),
           formatted("EfficientNet-B{}", variant),
           {{"dropout", "null", "before the head; the variant's by default"},
            {"drop_path", "0.2", "how often the last block is dropped"}}},
          [variant](const Setting& k, const ModelContext& context) {
            return classifier(models::efficientnet({.variant = variant,
                                                    .in_channels = context.image_channels(),
                                                    .num_classes = context.num_outputs(),
                                                    .dropout = k["dropout"].optional_real(),
                                                    .drop_path = k["drop_path"].real(),
                                                    .seed = context.seed}));
          }};
}

Model with_pixel_loss(const nn::Module& net, const Setting& keys) {
  return segmenter(net, {keys["cross_entropy_weight"].real(), keys["dice_weight"].real()});
}

ModelEntry unet() {
  using models::UNetNorm;
  return {{"unet",
           "a label for each pixel, from an encoder and a decoder with links between them",
           {{"width", "32", "channels in the first level; each further one doubles them"},
            {"levels", "5", "sizes at which it works"},
            {"norm", "instance", "instance, batch, group or none"},
            {"cross_entropy_weight", "1", "in the loss"},
            {"dice_weight", "1", "in the loss"}}},
          [](const Setting& k, const ModelContext& context) {
            const auto norm = k["norm"].choice<UNetNorm>({{"instance", UNetNorm::instance},
                                                          {"batch", UNetNorm::batch},
                                                          {"group", UNetNorm::group},
                                                          {"none", UNetNorm::none}});
            return with_pixel_loss(
                models::unet({context.image_channels(), context.num_outputs(),
                              k["width"].integer(1), k["levels"].integer(1), norm, context.seed}),
                k);
          }};
}

ModelEntry deeplab(bool plus) {
  return {{plus ? "deeplabv3_plus" : "deeplabv3",
           plus ? "DeepLabv3 with a decoder for finer edges"
                : "a label for each pixel, from a dilated ResNet",
           {kPretrained,
            kFreeze,
            kDepth,
            kWidth,
            {"output_stride", "8", "8, 16 or 32: how much smaller the ResNet's output is"},
            {"channels", "256", "in the head"},
            {"dropout", "0.1", "in the head"},
            {"cross_entropy_weight", "1", "in the loss"},
            {"dice_weight", "0", "in the loss"}}},
          [plus](const Setting& k, const ModelContext& context) {
            const models::ResNetOptions backbone{.depth = depth_of(k),
                                                 .in_channels = context.image_channels(),
                                                 .width = k["width"].integer(1),
                                                 .output_stride = k["output_stride"].integer()};
            return with_pixel_loss(
                with_weights(models::deeplabv3({backbone, context.num_outputs(), plus,
                                                k["channels"].integer(1), k["dropout"].real(),
                                                context.seed}),
                             k, context),
                k);
          }};
}

}  // namespace

std::vector<ModelEntry> vision_models() {
  std::vector<ModelEntry> entries = resnets();
  for (int64_t variant = 0; variant < 8; ++variant) entries.push_back(efficientnet(variant));
  entries.insert(entries.end(), {unet(), deeplab(false), deeplab(true)});
  return entries;
}

void check_labels_suit_model(const Setting& recipe) {
  const bool labels_pixels = recipe["model"].find("dice_weight") != nullptr;
  if (labels_pixels != has_masks(recipe["data"]))
    recipe["model"]["name"].refuse(
        labels_pixels ? "a model of whole samples, since the data has no masks"
                      : "unet, deeplabv3 or deeplabv3_plus, since the data has masks");
}

}  // namespace stretto::recipe
