// The speed-up methods that a recipe can name, under Composer's keys.
#include "recipes/catalogue.h"
#include "stretto/stretto.h"

namespace stretto::recipe {
namespace {

using namespace algorithms;
using Entries = std::vector<AlgorithmEntry>;

constexpr Key kUniformSampling{"uniform_sampling", "false",
                               "whether the centre may lie outside, so that all pixels fare alike"};
constexpr Key kAugmentationSet{"augmentation_set", "all",
                               "all, safe (no changes of colour) or original"};

// For a key with two names for its values.
bool is(const Setting& setting, const char* yes, const char* no) {
  return setting.choice<bool>({{yes, true}, {no, false}});
}

AugmentationSet augmentation_set(const Setting& k) {
  return k["augmentation_set"].choice<AugmentationSet>({{"all", AugmentationSet::all},
                                                        {"safe", AugmentationSet::safe},
                                                        {"original", AugmentationSet::original}});
}

template <class Method>
Method without_keys(const Setting& /*keys*/) {
  return Method();
}

Entries on_images() {
  return {
      {{"augmix",
        "blends each image with random chains of operations on it",
        {{"severity", "3", "from 0 to 10"},
         {"depth", "-1", "operations in a chain; -1 draws from 1 to 3"},
         {"width", "3", "chains"},
         {"alpha", "1", "of the distributions of their weights"},
         kAugmentationSet}},
       [](const Setting& k) {
         return AugMix({k["severity"].real(), k["depth"].integer(-1), k["width"].integer(),
                        k["alpha"].real(), augmentation_set(k)});
       }},
      {{"randaugment",
        "puts each image through a few random operations",
        {{"severity", "9", "from 0 to 10"}, {"depth", "2", "operations"}, kAugmentationSet}},
       [](const Setting& k) {
         return RandAugment({k["severity"].real(), k["depth"].integer(), augmentation_set(k)});
       }},
      {{"colout",
        "leaves out random rows and columns",
        {{"p_row", "0.15", "the share of rows"},
         {"p_col", "0.15", "the share of columns"},
         {"batch", "true", "if false, each image loses its own"}}},
       [](const Setting& k) {
         return ColOut({k["p_row"].real(), k["p_col"].real(), k["batch"].boolean()});
       }},
      {{"cutout",
        "zeroes squares of each image",
        {{"num_holes", "1", "in each image"},
         {"length", "0.5", "a hole's side: below 1 a share of the image's, else pixels"},
         kUniformSampling}},
       [](const Setting& k) {
         return CutOut(
             {k["num_holes"].integer(), k["length"].real(), k["uniform_sampling"].boolean()});
       }},
      {{"cutmix",
        "pastes a box from another image, and mixes their labels",
        {{"alpha", "1", "of the Beta distribution of its area; 0 is off"},
         {"length", "null", "or else its side, as a share of the image's"},
         kUniformSampling}},
       [](const Setting& k) {
         return CutMix(
             {k["alpha"].real(), k["length"].optional_real(), k["uniform_sampling"].boolean()});
       }},
      {{"progressive_resizing",
        "starts with small images, and lets them grow",
        {{"mode", "resize", "resize or crop"},
         {"initial_scale", "0.5", "the first share of each side"},
         {"delay_fraction", "0.5", "the share of the run at that size"},
         {"finetune_fraction", "0.2", "the share of the run at full size"},
         {"size_increment", "4", "widths are multiples of this"},
         {"resize_targets", "false", "whether there is a label for each pixel"}}},
       [](const Setting& k) {
         return ProgressiveResizing({is(k["mode"], "crop", "resize"), k["initial_scale"].real(),
                                     k["delay_fraction"].real(), k["finetune_fraction"].real(),
                                     k["size_increment"].integer(), k["resize_targets"].boolean()});
       }},
  };
}

Entries on_batches() {
  return {
      {{"label_smoothing",
        "spreads some of each target over all classes",
        {{"smoothing", "0.1", "that share"}}},
       [](const Setting& k) { return LabelSmoothing({k["smoothing"].real()}); }},
      {{"mixup",
        "blends each sample and its label with another's",
        {{"alpha", "0.2", "of the Beta distribution of the share; 0 is off"}}},
       [](const Setting& k) { return MixUp({k["alpha"].real()}); }},
      {{"selective_backprop",
        "trains on the samples with the higher losses",
        {{"start", "0.5", "as a share of the run"},
         {"end", "0.9", "likewise"},
         {"keep", "0.5", "the share of each batch"},
         {"scale_factor", "1", "images are scored at this share of their size"},
         {"interrupt", "2", "every so many batches stay whole; 0 for none"}}},
       [](const Setting& k) {
         return SelectiveBackprop({k["start"].real(), k["end"].real(), k["keep"].real(),
                                   k["scale_factor"].real(), k["interrupt"].integer()});
       }},
      {{"seq_length_warmup",
        "starts with short texts, and lets them grow",
        {{"duration", "0.3", "the share of the run that it takes"},
         {"min_seq_length", "8", "the first length"},
         {"max_seq_length", "null", "the last; by default the data's"},
         {"step_size", "8", "tokens to grow by"},
         {"truncate", "true", "if false, a language model's rows are cut into more rows"},
         {"preserve_end_of_sequence", "false", "whether a truncated text keeps its last token"}}},
       [](const Setting& k) {
         return SeqLengthWarmup({k["duration"].real(), k["min_seq_length"].integer(),
                                 k["max_seq_length"].is_null() ? 0 : k["max_seq_length"].integer(1),
                                 k["step_size"].integer(), k["truncate"].boolean(),
                                 k["preserve_end_of_sequence"].boolean()});
       }},
  };
}

Entries on_layers() {
  return {
      {{"alibi",
        "replaces position embeddings by a penalty on distance",
        {{"train_sequence_length_scaling", "0.25",
          "a language model trains on pieces of this share of each row"}}},
       [](const Setting& k) { return Alibi({k["train_sequence_length_scaling"].real()}); }},
      {{"blurpool",
        "blurs before each downsampling",
        {{"replace_convs", "true", "those with a stride"},
         {"replace_maxpools", "true", "all of them"},
         {"blur_first", "true", "if false, the blur follows a convolution of stride 1"},
         {"min_channels", "16", "the fewest inputs of a convolution to blur"}}},
       [](const Setting& k) {
         return BlurPool({k["replace_convs"].boolean(), k["replace_maxpools"].boolean(),
                          k["blur_first"].boolean(), k["min_channels"].integer()});
       }},
      {{"channels_last", "the layout that Stretto has anyway"}, without_keys<ChannelsLast>},
      {{"factorize",
        "makes two thin layers of each wide one",
        {{"factorize_convs", "true", "ungrouped ones"},
         {"factorize_linears", "true", "all of them"},
         {"min_channels", "256", "on both sides of a convolution"},
         {"latent_channels", "0.25", "between its factors; below 1 a share"},
         {"min_features", "256", "on both sides of a linear layer"},
         {"latent_features", "128", "between its factors; below 1 a share"},
         {"keep_weights", "true", "whether the factors start as the truncated SVD"}}},
       [](const Setting& k) {
         return Factorize({k["factorize_convs"].boolean(), k["factorize_linears"].boolean(),
                           k["min_channels"].integer(), k["latent_channels"].real(),
                           k["min_features"].integer(), k["latent_features"].real(),
                           k["keep_weights"].boolean()});
       }},
      {{"gated_linear_units", "gates BERT's feed-forward nets"}, without_keys<GatedLinearUnits>},
      {{"ghost_batchnorm",
        "normalises small chunks of the batch apart",
        {{"ghost_batch_size", "32", "the most samples in one"}}},
       [](const Setting& k) { return GhostBatchNorm({k["ghost_batch_size"].integer()}); }},
      {{"gyro_dropout",
        "dropout from a few fixed masks",
        {{"p", "0.5", "the share to drop"},
         {"sigma", "256", "masks"},
         {"tau", "16", "of those, how many share a batch"}}},
       [](const Setting& k) {
         return GyroDropout({k["p"].real(), k["sigma"].integer(), k["tau"].integer()});
       }},
      {{"low_precision_layernorm", "runs LayerNorm in 16 bits under mixed precision"},
       without_keys<LowPrecisionLayerNorm>},
      {{"lora",
        "freezes the model, and trains small adapters beside some linear layers",
        {{"rank", "8", "of each adapter"},
         {"alpha", "16", "its output is multiplied by alpha / rank"},
         {"dropout", "0", "on its input"},
         {"target_modules", "['*.query', '*.value', '*.c_attn']",
          "patterns for the layers that get one"},
         {"modules_to_save", "[classifier, fc]",
          "patterns for the layers that go on training whole"}}},
       [](const Setting& k) {
         return Lora({k["rank"].integer(1), k["alpha"].real(), k["dropout"].real(),
                      k["target_modules"].strings(), k["modules_to_save"].strings()});
       }},
      {{"patch_whitening",
        "sets the first convolution to whiten the data's patches, and freezes it",
        {{"samples", "1000", "images to take the patches from"},
         {"eps", "5e-4", "added to each direction's variance"}}},
       [](const Setting& k) { return PatchWhitening({k["samples"].integer(1), k["eps"].real()}); }},
      {{"squeeze_excite",
        "scales each wide convolution's channels by a net of their means",
        {{"latent_channels", "64", "that net's width; below 1 a share"},
         {"min_channels", "128", "on both sides of a convolution"}}},
       [](const Setting& k) {
         return SqueezeExcite({k["latent_channels"].real(), k["min_channels"].integer()});
       }},
      {{"stochastic_depth",
        "skips residual branches at random",
        {{"stochastic_method", "block", "block for the whole batch, or sample"},
         {"drop_rate", "0.2", "the last block's"},
         {"drop_distribution", "linear", "linear with depth, or uniform"},
         {"drop_warmup", "0dur", "how long the rate takes to rise"}}},
       [](const Setting& k) {
         return StochasticDepth(
             {is(k["stochastic_method"], "sample", "block"), k["drop_rate"].real(),
              is(k["drop_distribution"], "linear", "uniform"), k["drop_warmup"].time()});
       }},
      {{"weight_standardization",
        "standardises each convolution's filters",
        {{"n_last_layers_ignore", "0", "convolutions to leave alone"}}},
       [](const Setting& k) {
         return WeightStandardization({k["n_last_layers_ignore"].integer()});
       }},
  };
}

Entries on_weights() {
  return {
      {{"ema",
        "evaluates with a moving average of the weights",
        {{"half_life", "1000ba", "how long until a value counts half"},
         {"smoothing", "null", "or else the share of the average that an update keeps"},
         {"update_interval", "null", "by default one of the half life's unit"},
         {"ema_start", "0dur", "when the average begins"}}},
       [](const Setting& k) {
         return EMA({k["half_life"].time(), k["smoothing"].optional_real(),
                     k["update_interval"].is_null() ? std::nullopt
                                                    : std::optional(k["update_interval"].time()),
                     k["ema_start"].time()});
       }},
      {{"gradient_clipping",
        "limits the gradients",
        {{"clipping_type", "norm",
          "norm (all together), value, or adaptive (against each unit's weights)"},
         {"clipping_threshold", "1", "the limit"}}},
       [](const Setting& k) {
         return GradientClipping(
             {k["clipping_type"].choice<Clipping>({{"norm", Clipping::norm},
                                                   {"value", Clipping::value},
                                                   {"adaptive", Clipping::adaptive}}),
              k["clipping_threshold"].real()});
       }},
      {{"layer_freezing",
        "stops the first layers from training, more after each epoch",
        {{"freeze_start", "0.5", "the share of the run before any stops"},
         {"freeze_level", "1", "the share that have stopped by the end"}}},
       [](const Setting& k) {
         return LayerFreezing({k["freeze_start"].real(), k["freeze_level"].real()});
       }},
      {{"sam",
        "sharpness-aware steps, around any optimizer",
        {{"rho", "0.05", "how far uphill the second gradient is taken"},
         {"eps", "1e-12", "added to the gradient's norm"},
         {"interval", "1", "only every so many steps"}}},
       [](const Setting& k) {
         return SAM({k["rho"].real(), k["eps"].real(), k["interval"].integer(1)});
       }},
      {{"scale_schedule",
        "multiplies max_duration and the schedule's times",
        {{"ratio", "1", "the factor"}}},
       [](const Setting& k) { return ScaleSchedule({k["ratio"].real()}); }},
      {{"swa",
        "averages the weights late in the run, and trains on from there",
        {{"swa_start", "0.7dur", "when it begins"},
         {"swa_end", "0.97dur", "when the average replaces the weights"},
         {"update_interval", "1ep", "how often they join it"},
         {"schedule_swa_lr", "false", "whether the rate moves to swa_lr meanwhile"},
         {"swa_lr", "null", "by default the rate at the start"},
         {"anneal_steps", "10", "updates that the move takes"},
         {"anneal_strategy", "linear", "linear or cos"},
         {"batch_norm_batches", "100",
          "batches from which running statistics are computed again"}}},
       [](const Setting& k) {
         return SWA({k["swa_start"].time(), k["swa_end"].time(), k["update_interval"].time(),
                     k["schedule_swa_lr"].boolean(), k["swa_lr"].optional_real(),
                     k["anneal_steps"].integer(), is(k["anneal_strategy"], "cos", "linear"),
                     k["batch_norm_batches"].integer()});
       }},
  };
}

}  // namespace

Entries builtin_algorithms() {
  Entries entries;
  for (const Entries& part : {on_images(), on_batches(), on_layers(), on_weights()})
    entries.insert(entries.end(), part.begin(), part.end());
  return entries;
}

}  // namespace stretto::recipe
