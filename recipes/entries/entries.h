// The built-in entries, which are added through the same calls as a user's.
#pragma once

#include "base/format.h"
#include "stretto/recipe/catalogue.h"

namespace stretto::recipe {

void add_recipes(Catalogue& catalogue);
void add_small_models(Catalogue& catalogue);
void add_vision_models(Catalogue& catalogue);
void add_text_models(Catalogue& catalogue);
void add_image_data(Catalogue& catalogue);
void add_table_data(Catalogue& catalogue);
void add_text_data(Catalogue& catalogue);
void add_word_data(Catalogue& catalogue);
void add_pair_data(Catalogue& catalogue);
void add_table_models(Catalogue& catalogue);
void add_audio(Catalogue& catalogue);
void add_series(Catalogue& catalogue);
void add_chat_data(Catalogue& catalogue);
void add_host_data(Catalogue& catalogue);
void add_optimizers(Catalogue& catalogue);
void add_schedulers(Catalogue& catalogue);
void add_algorithms(Catalogue& catalogue);
void add_listeners(Catalogue& catalogue);

// A vision model's options, with the channels, the classes and the seed of this run.
template <class Options>
Options fitted(Options options, const ModelContext& context) {
  options.in_channels = context.image_channels();
  options.num_classes = context.num_outputs();
  options.seed = context.seed;
  return options;
}

// Makes the catalogue's builder from a function such as `models::resnet9`.
template <class Options>
auto image_classifier(nn::Module (*make)(const Options&)) {
  return [make](const Options& o, const ModelContext& context) {
    return classifier(make(fitted(o, context)));
  };
}

// `DataSource::describe` from a function of one sample's number.
template <class Describe>
auto describe_by(Describe describe) {
  return [describe](const std::vector<SamplePlace>& wanted) {
    std::vector<std::string> texts;
    texts.reserve(wanted.size());
    for (const SamplePlace& place : wanted) texts.push_back(describe(place.sample));
    return texts;
  };
}

// From a network's standardised values to the label's own units.
std::function<Tensor(const Tensor&)> to_label_units(const data::TableEncoder& table);
// For outputs in those units. The loss stays standardised, so one rate suits labels of any size.
Model standardized_regressor(const nn::Module& net, const data::TableEncoder& table);

// Keeps `kTrainedLengthKey` in a language model's config.json up to date.
void record_trained_length(const Setting& recipe, ModelContext& context);
// A text's most tokens: as set, or else all that the model has room for.
int64_t max_length_for(std::optional<int64_t> max_length, const TextSetup& text);
// For predicting from a column named "text".
data::TableEncoder text_reader(const TextSetup& text, std::optional<int64_t> max_length);
// A classifier or a regressor of numbers. A table's values get their units.
Model for_labels(const nn::Module& net, const ModelContext& context);
// A classifier, for one label on each sample or for several.
Model for_classes(const nn::Module& net, const ModelContext& context);
// Fills in the preprocessing that a recipe leaves to its pretrained model of images.
void complete_preprocessing(Setting& recipe, const ModelContext& context);
// The same for a ResNet, and its depth.
void complete_from_pretrained(Setting& recipe, ModelContext& context);

}  // namespace stretto::recipe
