// Conversations, and the templates that turn them into a chat model's tokens.
#pragma once

#include "stretto/data/tokenizer.h"

namespace stretto::data {

/// One turn of a conversation.
struct Message {
  std::string role;  ///< "system", "user", "assistant" or "tool".
  std::string content;
  Setting extra;           ///< Optional: a map of other keys for the template, such as tool_calls.
  bool is_trained = true;  ///< If false, an answer is only context for later ones.
};

/// Messages in order.
struct Conversation {
  std::vector<Message> messages;
  Setting tools;       ///< Optional: the JSON schemas of the functions that the model may call.
  std::string source;  ///< What errors call it, such as "'chats.jsonl', line 3".
};

/// Where a file has its conversations. What is left empty is found by its usual name.
struct ChatColumns {
  std::string messages;
  std::string prompt, completion;  ///< Instead of `messages`: one question and its answer.
};

/// Reads JSON Lines, JSON or CSV whose rows have `messages`, ShareGPT's `conversations`, Alpaca's
/// `instruction`, `input` and `output`, or a `prompt` and a `completion`.
std::vector<Conversation> read_conversations(const std::string& path,
                                             const ChatColumns& columns = {});

/// The settings of `ChatTemplate`.
struct ChatTemplateOptions {
  std::string chat_template;  ///< Jinja. By default the tokenizer's own.
  /// Whether a message that spells a special token stays text. The template's own are always
  /// tokens.
  bool split_special_tokens = true;
  Setting variables;  ///< Optional: a map of further ones, such as enable_thinking.
  std::string date;   ///< The day that the template takes for today, such as "2026-01-31".
};

/// Renders conversations as transformers' `apply_chat_template` does. Copies share the template,
/// and any thread may use one.
class ChatTemplate {
 public:
  /// Throws ValueError if there is no template, or if it has a construct that isn't supported.
  explicit ChatTemplate(Tokenizer tokenizer, const ChatTemplateOptions& options = {});

  /// With `add_generation_prompt`, the text ends where the model's next answer begins.
  std::string render(const Conversation& conversation, bool add_generation_prompt = false) const;
  /// That text's ids.
  std::vector<int64_t> encode(const Conversation& conversation,
                              bool add_generation_prompt = false) const;

  /// A conversation's ids up to the end of its last message, which is an answer.
  struct Answered {
    std::vector<int64_t> ids;  ///< The last is `end_of_turn_id`.
    int64_t answer_begin = 0;  ///< The first of them that the model writes.
  };
  Answered encode_answer(const Conversation& conversation) const;

  /// The special token that follows an answer or, if the template has none, the one that ends a
  /// text.
  int64_t end_of_turn_id() const;
  const std::string& source() const;   ///< The Jinja.
  const Tokenizer& tokenizer() const;  ///< The one that it encodes with.

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// The settings of `chat_samples`.
struct ChatSampleOptions {
  enum class TrainOn : std::uint8_t { answers, last_answer, all };

  TrainOn train_on = TrainOn::answers;
  int64_t max_length = 0;  ///< If positive, the most tokens in a sample.
};

/// "inputs", "lengths" and "labels", which are the ids again, with -100 where there is no loss. A
/// conversation is one sample, unless the template rewrites earlier turns: each answer is then
/// trained in the context that it would be written in. Conversations that are cut, or left out
/// since they have nothing to train on, are reported to `scope().log`. Throws if none is left.
Dataset chat_samples(const std::vector<Conversation>& conversations, const ChatTemplate& chat,
                     const ChatSampleOptions& options = {});

}  // namespace stretto::data
