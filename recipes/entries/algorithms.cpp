// The speed-up methods that a recipe can name, under Composer's names.
#include "recipes/entries/entries.h"
#include "stretto/stretto.h"

namespace stretto::recipe {

void add_algorithms(Catalogue& c) {
  using namespace algorithms;
  // On images.
  c.add_algorithm<AugMix, AugMixOptions>(
      "augmix", "blends each image with random chains of operations on it");
  c.add_algorithm<RandAugment, RandAugmentOptions>(
      "randaugment", "puts each image through a few random operations");
  c.add_algorithm<ColOut, ColOutOptions>("colout", "leaves out random rows and columns");
  c.add_algorithm<CutOut, CutOutOptions>("cutout", "zeroes squares of each image");
  c.add_algorithm<CutMix, CutMixOptions>("cutmix",
                                         "pastes a box from another image, and mixes their labels");
  c.add_algorithm<ProgressiveResizing, ProgressiveResizingOptions>(
      "progressive_resizing", "starts with small images, and lets them grow");

  // On batches.
  c.add_algorithm<LabelSmoothing, LabelSmoothingOptions>(
      "label_smoothing", "spreads some of each target over all classes");
  c.add_algorithm<MixUp, MixUpOptions>("mixup", "blends each sample and its label with another's");
  c.add_algorithm<SampledSoftmax, SampledSoftmaxOptions>(
      "sampled_softmax", "trains a language model on a sample of its vocabulary in each step");
  c.add_algorithm<SelectiveBackprop, SelectiveBackpropOptions>(
      "selective_backprop", "trains on the samples with the higher losses");
  c.add_algorithm<SeqLengthWarmup, SeqLengthWarmupOptions>(
      "seq_length_warmup", "starts with short texts, and lets them grow");

  // On layers.
  c.add_algorithm<Alibi, AlibiOptions>("alibi",
                                       "replaces position embeddings by a penalty on distance");
  c.add_algorithm<BlurPool, BlurPoolOptions>("blurpool", "blurs before each downsampling");
  c.add_algorithm<ChannelsLast>("channels_last", "the layout that Stretto has anyway");
  c.add_algorithm<Factorize, FactorizeOptions>("factorize",
                                               "makes two thin layers of each wide one");
  c.add_algorithm<GatedLinearUnits>("gated_linear_units",
                                    "gates a transformer's feed-forward nets");
  c.add_algorithm<GhostBatchNorm, GhostBatchNormOptions>(
      "ghost_batchnorm", "normalises small chunks of the batch apart");
  c.add_algorithm<GyroDropout, GyroDropoutOptions>("gyro_dropout",
                                                   "dropout from a few fixed masks");
  c.add_algorithm<LowPrecisionLayerNorm>("low_precision_layernorm",
                                         "runs LayerNorm in 16 bits under mixed precision");
  c.add_algorithm<Lora, LoraOptions>(
      "lora", "freezes the model, and trains small adapters beside some linear layers");
  c.add_algorithm<PatchWhitening, PatchWhiteningOptions>(
      "patch_whitening", "sets the first convolution to whiten the data's patches, and freezes it");
  c.add_algorithm<SqueezeExcite, SqueezeExciteOptions>(
      "squeeze_excite", "scales each wide convolution's channels by a net of their means");
  c.add_algorithm<StochasticDepth>("stochastic_depth", "skips residual branches at random",
                                   StochasticDepthOptions{.drop_warmup = 0_dur});
  c.add_algorithm<WeightStandardization, WeightStandardizationOptions>(
      "weight_standardization", "standardises each convolution's filters");

  // On weights and their updates.
  c.add_algorithm<EMA>("ema", "evaluates with a moving average of the weights",
                       EmaOptions{.ema_start = 0_dur});
  c.add_algorithm<FreezeBlocks, FreezeBlocksOptions>(
      "freeze_blocks",
      "fine-tunes only a text model's later blocks, and caches the others' outputs");
  c.add_algorithm<GradientClipping, GradientClippingOptions>("gradient_clipping",
                                                             "limits the gradients");
  c.add_algorithm<LayerFreezing, LayerFreezingOptions>(
      "layer_freezing", "stops the first layers from training, more after each epoch");
  c.add_algorithm<RecomputeBatchNorm, RecomputeBatchNormOptions>(
      "recompute_batch_norm", "computes batch norm's statistics again before each evaluation");
  c.add_algorithm<SAM, optim::SamOptions>("sam", "sharpness-aware steps, around any optimizer");
  c.add_algorithm<ScaleSchedule, ScaleScheduleOptions>(
      "scale_schedule", "multiplies max_duration and the schedule's times");
  c.add_algorithm<SWA, SwaOptions>(
      "swa", "averages the weights late in the run, and trains on from there");
}

}  // namespace stretto::recipe
