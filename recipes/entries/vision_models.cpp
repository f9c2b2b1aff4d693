// The models of photographs and scans that a recipe can name.
#include <cmath>

#include "recipes/entries/entries.h"
#include "recipes/entries/image_families.h"
#include "recipes/pretrained_head.h"
#include "stretto/stretto.h"

namespace stretto::recipe {
namespace {

struct BackboneKeys {
  std::string pretrained;
  bool freeze_batch_norm = false;
  std::optional<int64_t> depth;  // it is a key unless the entry's name gives it
  int64_t width = 64;
  bool has_depth_key = true;
};

void fields(BackboneKeys& o, Fields& list) {
  list.add("pretrained", o.pretrained,
           "the weights to start from: a hub name, a folder, a safetensors file or a run")
      .path(Field::Path::if_present);
  list.add("freeze_batch_norm", o.freeze_batch_norm,
           "whether the pretrained statistics stay, which suits small data and batches");
  if (o.has_depth_key)
    list.add("depth", o.depth,
             "18, 34, 50, 101 or 152; the pretrained weights', or else 50, by default");
  list.add("width", o.width, "channels in the ResNet's stem").at_least(1);
}

nn::Module with_backbone(const nn::Module& net, const BackboneKeys& o,
                         const ModelContext& context) {
  for (const auto& [path, part] : net.named_modules()) {
    auto* norm = part.as<nn::BatchNorm>();
    if (norm != nullptr && (net.as<models::ResNet>() != nullptr || path.starts_with("backbone.")))
      norm->options.frozen = o.freeze_batch_norm && !o.pretrained.empty();
  }
  if (o.pretrained.empty() || context.is_finished) return net;
  const std::string folder = hub::fetch(o.pretrained, hub::Files::weights);
  if (models::load_pretrained(net, folder, context.catalogue->surgeries).missing.empty())
    adopt_head(net, folder, context);
  return net;
}

// Each class starts as unlikely as it is, which a loss for each class needs.
void initialize_for_binary_loss(const nn::Module& net, const ModelContext& context) {
  for (const auto& [path, part] : net.named_modules()) {
    const Override keyed(scope().random,
                         {.seed = mix_key(context.seed, "gains"), .site = mix_key(0, path)});
    if (const auto* norm = part.as<nn::BatchNorm>()) nn::init::uniform_(norm->weight);
    if (const auto* head = part.as<nn::Linear>())
      nn::init::constant_(head->bias, -std::log(context.num_outputs()));
  }
}

struct ResNetKeys {
  BackboneKeys backbone;
  bool has_binary_loss = false;
};

void fields(ResNetKeys& o, Fields& list) {
  fields(o.backbone, list);
  list.add("loss", o.has_binary_loss,
           "or binary_cross_entropy, with the initial weights of Composer's recipes",
           {{"cross_entropy", false}, {"binary_cross_entropy", true}});
}

Model make_resnet(const ResNetKeys& o, const ModelContext& context) {
  Model model = image_classifier(models::resnet)(
      models::ResNetOptions{.depth = o.backbone.depth.value_or(50), .width = o.backbone.width},
      context);
  if (o.has_binary_loss) {
    initialize_for_binary_loss(model.module, context);
    model.loss = [](const Tensor& logits, const Targets& targets, const Batch& /*batch*/) {
      return binary_cross_entropy_with_logits(logits, dense_targets(logits, targets),
                                              Reduction::sum);
    };
  }
  with_backbone(model.module, o.backbone, context);
  return model;
}

void prepare_image_classifier(Setting& recipe, ModelContext& context) {
  if (!prepare_image_family(recipe, context)) complete_from_pretrained(recipe, context);
}

Model make_image_classifier(const ResNetKeys& o, const ModelContext& context) {
  if (!context.files.contains("config.json")) return make_resnet(o, context);
  if (o.backbone.depth || o.backbone.width != BackboneKeys().width || o.has_binary_loss)
    fail<ValueError>("depth, width and loss must be left out, since this model is no ResNet.");
  const nn::Module net = make_image_family(o.backbone.pretrained, context);
  for (const auto& [path, part] : net.named_modules()) {
    if (auto* norm = part.as<nn::BatchNorm>()) norm->options.frozen = o.backbone.freeze_batch_norm;
  }
  return classifier(net);
}

struct EfficientNetKeys : models::EfficientNetOptions {};

void fields(EfficientNetKeys& o, Fields& list) {
  list.add("dropout", o.dropout, "before the head; the variant's by default");
  list.add("drop_path", o.drop_path, "how often the last block is dropped");
}

void add_loss_weights(SegmenterOptions& o, Fields& list) {
  list.add("cross_entropy_weight", o.cross_entropy_weight, "in the loss");
  list.add("dice_weight", o.dice_weight, "in the loss");
}

struct UNetKeys : models::UNetOptions {
  SegmenterOptions loss{.dice_weight = 1};
};

void fields(UNetKeys& o, Fields& list) {
  using enum models::UNetNorm;
  list.add("width", o.width, "channels in the first level; each further one doubles them")
      .at_least(1);
  list.add("levels", o.levels, "sizes at which it works").at_least(1);
  list.add("norm", o.norm, "instance, batch, group or none",
           {{"instance", instance}, {"batch", batch}, {"group", group}, {"none", none}});
  add_loss_weights(o.loss, list);
}

Model make_unet(const UNetKeys& o, const ModelContext& context) {
  return segmenter(models::unet(fitted(o, context)), o.loss);
}

struct DeepLabKeys {
  models::DeepLabOptions net;
  BackboneKeys backbone;
  SegmenterOptions loss;
};

void fields(DeepLabKeys& o, Fields& list) {
  fields(o.backbone, list);
  list.add("output_stride", o.net.backbone.output_stride,
           "8, 16 or 32: how much smaller the ResNet's output is");
  list.add("channels", o.net.channels, "in the head").at_least(1);
  list.add("dropout", o.net.dropout, "in the head");
  add_loss_weights(o.loss, list);
}

Model make_deeplab(DeepLabKeys o, const ModelContext& context) {
  o.net.backbone.depth = o.backbone.depth.value_or(50);
  o.net.backbone.in_channels = context.image_channels();
  o.net.backbone.width = o.backbone.width;
  o.net.num_classes = context.num_outputs();
  o.net.seed = context.seed;
  return segmenter(with_backbone(models::deeplabv3(o.net), o.backbone, context), o.loss);
}

}  // namespace

void add_vision_models(Catalogue& c) {
  c.add_model<ResNetKeys>("image_classifier", "any pretrained ResNet, EfficientNet, ViT or DINOv2",
                          {.prepare = prepare_image_classifier}, make_image_classifier);
  const Task photos{.prepare = complete_from_pretrained};
  c.add_model<ResNetKeys>("resnet", "an ImageNet ResNet, as deep as its pretrained weights", photos,
                          make_resnet);
  for (const int64_t depth : {18, 34, 50, 101, 152}) {
    c.add_model(formatted("resnet{}", depth), formatted("the ImageNet ResNet of {} layers", depth),
                photos, make_resnet, ResNetKeys{{.depth = depth, .has_depth_key = false}});
  }
  for (int64_t variant = 0; variant < 8; ++variant) {
    c.add_model(formatted("efficientnet_b{}", variant), formatted("EfficientNet-B{}", variant), {},
                image_classifier(models::efficientnet), EfficientNetKeys{{.variant = variant}});
  }
  c.add_model<UNetKeys>(
      "unet", "a label for each pixel, from an encoder and a decoder with links between them",
      {Task::Target::pixel}, make_unet);
  const Task pixels{.target = Task::Target::pixel, .prepare = complete_from_pretrained};
  c.add_model("deeplabv3", "a label for each pixel, from a dilated ResNet", pixels, make_deeplab,
              DeepLabKeys{{.dropout = 0.1}});
  c.add_model("deeplabv3_plus", "DeepLabv3 with a decoder for finer edges", pixels, make_deeplab,
              DeepLabKeys{{.plus = true, .dropout = 0.1}});
}

}  // namespace stretto::recipe
