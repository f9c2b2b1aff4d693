// Text from a language model, as `stretto generate` and `stretto chat` give it. This header needs
// the `stretto-recipes` library.
#pragma once

#include "stretto/base/quantization.h"
#include "stretto/data/chat.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/recipe/catalogue.h"

namespace stretto {

/// The settings of `TextGenerator`. What is left empty comes from generation_config.json.
struct TextGeneratorOptions {
  bool chat = false;   ///< Whether each prompt is a user's turn in one conversation.
  std::string system;  ///< A chat's system prompt. By default that of the run, if any.
  /// A Jinja file, or a model that has one. By default the model's own.
  std::string chat_template;
  bool split_special_tokens = true;  ///< Whether a turn that spells a special token stays text.
  Quantization quantize = Quantization::none;
  std::optional<int64_t> max_tokens;  ///< See `models::GenerateOptions` for these.
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p, min_p, repetition_penalty;
  std::uint64_t seed = 0;
  Device device;
};
/// Lists all but `device`.
void fields(TextGeneratorOptions& o, Fields& list);

/// What a model wrote.
struct Generation {
  std::string text;             ///< Without the prompt.
  std::vector<int64_t> tokens;  ///< Its ids, without the one that ended it.
  double tokens_per_s = 0;      ///< After the prompt was read.
  bool is_cut = false;          ///< Whether it reached `max_tokens`.
};

/// A causal language model with its tokenizer. It keeps the keys and values of what it has read, so
/// each turn of a chat costs only its own tokens.
class TextGenerator {
 public:
  /// Gets the text as it comes, in whole characters, and returns whether to go on.
  using OnText = std::function<bool(const std::string& text)>;

  /// Opens a hub name, a folder or a run.
  explicit TextGenerator(const std::string& model, const TextGeneratorOptions& options = {},
                         const recipe::Catalogue& catalogue = recipe::builtin_catalogue());

  /// Goes on from the prompt or, in a chat, answers it and adds both to the conversation. The
  /// oldest turns are forgotten once the model has no room for them.
  Generation generate(const std::string& prompt, const OnText& on_text = {});
  /// Forgets the conversation, but for its system prompt.
  void clear();

  data::Conversation& conversation() { return conversation_; }     ///< It may be changed.
  const data::Tokenizer& tokenizer() const { return tokenizer_; }  ///< The model's own.

 private:
  std::vector<int64_t> encode_text(const std::string& prompt) const;
  std::vector<int64_t> encode_to_fit(data::Conversation& conversation) const;
  Generation write(const std::vector<int64_t>& prompt, bool goes_on, const OnText& on_text);

  data::Tokenizer tokenizer_;
  std::optional<data::ChatTemplate> chat_;
  data::Conversation conversation_;
  nn::Module module_;
  models::GenerationLimits limits_;
  models::GenerateOptions sampling_;
  models::GenerationCache cache_;
};

}  // namespace stretto
