// A model family is one architecture as Hugging Face's transformers knows it: its config.json, its
// heads and the names of its weights. That is all that loading, exporting, LoRA and the recipes
// need to know of it. docs/text.md shows how to add one.
#pragma once

#include "stretto/base/fields.h"
#include "stretto/nn/module.h"

namespace stretto::models {

/// What a model predicts.
enum class HeadKind : std::uint8_t {
  none,                         ///< Hidden states.
  classification,               ///< Logits [batch, num_labels]. One label is a value to regress.
  masked_lm,                    ///< Masked tokens, as a LanguageModel.
  masked_lm_and_next_sentence,  ///< Those, and whether one text follows another.
  causal_lm,                    ///< Each next token, as a CausalLM.
  token_classification,         ///< Logits [batch, length, num_labels].
  image_classification,         ///< Logits [batch, num_labels], from images.
};

/// What a head needs to know beyond the config.
struct HeadOptions {
  int64_t num_labels = 0;
};

/// Builds a model from a config that has all of its family's keys.
using ModelBuilder = std::function<nn::Module(const Setting& config, const HeadOptions& options)>;

/// One of the models that a family can build.
struct TaskHead {
  HeadKind kind;
  std::string architecture;  ///< Its class in transformers, such as "BertForMaskedLM".
  ModelBuilder build;        ///< See `builder`.
  std::string recipe_name;   ///< Optional: `model.name` for this head of this family.
};

/// How the files of transformers differ from a model's `state_dict`. Modules should have the names
/// that those files use today.
struct WeightMap {
  /// What precedes a base model's names when it has a head. Files may have it or lack it.
  std::vector<std::string> prefixes;
  std::map<std::string, std::string> renamed;  ///< From a name's old ending to today's.
  /// The endings of the matrices that files hold as [in, out]. Loading recognises that layout by
  /// the shapes, so at least one of them must not be square.
  std::vector<std::string> transposed;
  /// From the name of a language model's head to that of the weight which it shares.
  std::map<std::string, std::string> tied;
  std::vector<std::string> ignored;   ///< The endings of constants that some files hold.
  std::vector<std::string> optional;  ///< The endings of weights that an exported model may lack.
};

/// One architecture. The keys vocab_size, pad_token_id, bos_token_id and eos_token_id have their
/// usual meanings, and a family of text needs only the first.
struct ModelFamily {
  std::string model_type;  ///< As in config.json.
  std::string title;       ///< For people, such as "GPT-2".
  /// `complete_config<Config>`, for a struct with `fields`.
  std::function<Setting(const Setting& given)> complete;
  /// Keys that Stretto supports only at one value, which is given as text. Others are refused,
  /// except null.
  std::map<std::string, std::string> fixed_keys;
  std::string positions_key = "max_position_embeddings";  ///< Gives a text's most tokens.
  std::vector<std::string> dropout_keys;                  ///< What a recipe's `dropout` sets.
  std::string identifying_key;      ///< Optional: marks an early file, which has no model_type.
  std::string pad_token = "[PAD]";  ///< Its id is the pad_token_id of a model made from scratch.
  std::vector<std::pair<std::string, Setting>> sizes;  ///< Optional: named configs.
  std::string default_size;                            ///< One of those, if there are any.
  std::vector<TaskHead> heads;
  WeightMap weights;
  /// Patterns for the layers that LoRA adapts by default. If there are none, those are the query
  /// and value projections of each `nn::TransformerBlock`.
  std::vector<std::string> lora_targets;
  int64_t unused_positions = 0;  ///< Those that `positions_key` counts, but no token can have.

  /// Throws if the members above contradict each other.
  void check() const;
  /// The family's keys from a config.json's contents, with defaults for those that it lacks. Throws
  /// if it describes another architecture, or a value is out of range.
  Setting read_config(const std::string& json) const;
  std::string write_config(Setting config) const;         ///< A config.json's contents.
  Setting config_of_size(const std::string& name) const;  ///< Throws if there is no such size.
  bool has_head(HeadKind kind) const;
  const TaskHead& head(HeadKind kind) const;  ///< Throws if the family has none of that kind.
  /// A new model that knows its family.
  nn::Module build(HeadKind kind, const Setting& config, const HeadOptions& options = {}) const;
};

/// What a model was built from.
struct ModelOrigin {
  std::shared_ptr<const ModelFamily> family;  ///< Null if it belongs to none.
  HeadKind head = HeadKind::none;
  Setting config;
  HeadOptions options;
};

/// A second base class for the layers that a family builds. Through it `load_pretrained`,
/// `save_pretrained`, `generate` and LoRA find the family, with no registry.
class FamilyModel {
 public:
  /// By default, what `ModelFamily::build` was given.
  virtual ModelOrigin origin() const { return origin_; }

 protected:
  FamilyModel() = default;
  FamilyModel(const FamilyModel&) = default;
  FamilyModel& operator=(const FamilyModel&) = default;
  virtual ~FamilyModel() = default;

 private:
  friend struct ModelFamily;
  ModelOrigin origin_;
};

/// The module's `origin`, or one with no family.
ModelOrigin origin_of(const nn::Module& module);

/// The library's own families.
std::vector<ModelFamily> builtin_families();
/// The one that a config.json's contents describe. Throws, listing the families, if there is none.
ModelFamily find_family(const std::vector<ModelFamily>& families, const std::string& json);

// For a family's own file.

/// A bound for a config's widths, vocabulary and positions. It is above every published model's.
constexpr double kMaxConfigSize = 1 << 24;
constexpr double kMaxConfigLayers = 1024;  ///< And one for its number of layers.
/// Lists an activation under the names that transformers has for them.
Field& add_activation(Fields& list, std::string name, Activation& member);

/// Every field of a Config, as given or else by default. Other keys are dropped.
template <HasFields Config>
Setting complete_config(const Setting& given) {
  return write_fields(read_fields(given, Config(), /*ignores_others=*/true));
}

/// A ModelBuilder from `make(config)` or `make(config, head_options)`, which take a Config.
template <HasFields Config, class Make>
ModelBuilder builder(Make make) {
  return [make](const Setting& keys, [[maybe_unused]] const HeadOptions& options) -> nn::Module {
    const Config config = read_fields<Config>(keys);
    if constexpr (std::invocable<Make, const Config&>) return make(config);
    else return make(config, options);
  };
}

}  // namespace stretto::models
