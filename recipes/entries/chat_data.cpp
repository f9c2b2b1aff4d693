// The `chat` data set: conversations, rendered by the model's own template.
#include <cmath>
#include <ctime>
#include <filesystem>

#include "data/text_file.h"
#include "recipes/chat.h"
#include "recipes/data_digest.h"
#include "recipes/entries/entries.h"
#include "recipes/options.h"
#include "recipes/yaml.h"

namespace stretto::recipe {
namespace {

constexpr int64_t kUsualChatLength = 2048;

struct ChatKeys {
  Setting train, eval;
  double eval_fraction = 0.05;
  data::ChatColumns columns;
  std::string system;
  Setting chat_template;
  data::ChatTemplateOptions rendering;
  data::ChatSampleOptions samples;
  std::optional<int64_t> max_length;
};

void fields(ChatKeys& o, Fields& list) {
  using enum data::ChatSampleOptions::TrainOn;
  list.add("train", o.train, "conversations in JSON Lines, JSON or CSV: a file, or a list of them")
      .required()
      .path();
  list.add("eval", o.eval, "the same to evaluate on; without it, some of train's are held out")
      .path();
  list.add("eval_fraction", o.eval_fraction, "the share of the conversations to hold out")
      .at_least(0)
      .below(1)
      .may_be_null();
  list.add("messages", o.columns.messages, "the column of messages, if its name is unusual");
  list.add("prompt", o.columns.prompt, "or else the column of questions");
  list.add("completion", o.columns.completion, "and that of answers");
  list.add("system", o.system, "a system prompt for the conversations that have none");
  list.add("chat_template", o.chat_template,
           "a Jinja file, or a model whose template to use; by default the model's own")
      .path(Field::Path::if_present);
  list.add("train_on", o.samples.train_on, "which tokens have a loss: answers, last_answer or all",
           {{"answers", answers}, {"last_answer", last_answer}, {"all", all}});
  list.add("max_length", o.max_length,
           "the most tokens in a sample; by default 2048, or all that the model takes if fewer")
      .at_least(2);
  list.add("split_special_tokens", o.rendering.split_special_tokens,
           "whether a message that spells a special token stays text");
  list.add("date", o.rendering.date,
           "the day for a template that prints it; by default that on which the run began");
}

std::vector<data::Conversation> read_chats(const Setting& paths, const ChatKeys& o) {
  std::vector<data::Conversation> all;
  for (const Setting& path : paths.list()) {
    for (data::Conversation& one :
         path.naming_errors([&] { return data::read_conversations(path.string(), o.columns); })) {
      if (!o.system.empty() && !one.messages.empty() && one.messages[0].role != "system")
        one.messages.insert(one.messages.begin(), {"system", o.system});
      all.push_back(std::move(one));
    }
  }
  return all;
}

std::vector<data::Conversation> chats_of_split(const ChatKeys& o, data::Split split) {
  const bool is_held_out = split == data::Split::test;
  if (!o.eval.is_null()) return read_chats(is_held_out ? o.eval : o.train, o);
  if (is_held_out && o.eval_fraction == 0) return {};
  std::vector<data::Conversation> all = read_chats(o.train, o);
  const int64_t size = std::ssize(all);
  const int64_t share = std::llround(o.eval_fraction * static_cast<double>(size));
  const int64_t count = std::min(std::max<int64_t>(share, o.eval_fraction > 0 ? 1 : 0), size - 1);
  const std::vector<int64_t> order = RandomStream(mix_key(0, "held out")).permutation(size);
  std::vector<data::Conversation> chosen;
  for (int64_t i = 0; i < size; ++i) {
    if ((order[i] < count) == is_held_out) chosen.push_back(std::move(all[i]));
  }
  return chosen;
}

DataSource chat_source(ChatKeys o, const ModelContext& known) {
  if (!known.text || known.text->objective != TextSetup::Objective::next_token)
    fail<ValueError>(
        "conversations need a model that predicts each next token, such as causal_lm.");
  const int64_t most = max_length_for(o.max_length, *known.text);
  o.samples.max_length = o.max_length ? most : std::min(most, kUsualChatLength);
  const data::ChatTemplate chat(known.text->tokenizer, o.rendering);
  const auto read = [o, chat](data::Split split) {
    const std::vector<data::Conversation> chats = chats_of_split(o, split);
    return chats.empty() ? data::Dataset() : data::chat_samples(chats, chat, o.samples);
  };
  std::vector<std::string> paths;
  from_setting(o.train, paths);
  return {.read = read,
          .digest = [paths] { return digest_of_data(paths); },
          .holds_out = o.eval.is_null()};
}

// A run that is resumed on another day must see the same tokens.
std::string first_day(const ModelContext& context) {
  if (!context.run_folder.empty()) {
    const Setting saved = parse_yaml(context.saved_file(kRecipeFile), kRecipeFile);
    if (const Setting* date = saved["data"].find("date")) return date->text;
  }
  const std::time_t now = std::time(nullptr);
  std::tm day{};
  localtime_r(&now, &day);
  return formatted("{}-{:02}-{:02}", day.tm_year + 1900, day.tm_mon + 1, day.tm_mday);
}

// Another template becomes the tokenizer's own, so the run and its exports keep it.
void prepare_chat(Setting& recipe, ModelContext& context) {
  record_trained_length(recipe, context);
  Setting& keys = recipe.entry("data");
  if (keys["date"].text.empty()) keys.entry("date").assign(to_setting(first_day(context)));
  const Setting& other = keys["chat_template"];
  if (other.is_null() || !context.text || context.is_finished) return;
  Setting settings = context.text->tokenizer.settings();
  settings.entry("chat_template").assign(other.naming_errors([&] {
    return to_setting(load_chat_template(*context.catalogue, other.string()));
  }));
  context.files["tokenizer_config.json"] = to_json(settings);
  context.text->tokenizer = data::Tokenizer::from_json(context.text->tokenizer.to_json(), settings);
}

}  // namespace

std::string load_chat_template(const Catalogue& catalogue, const std::string& source) {
  if (source.find("{{") != std::string::npos) return source;
  if (std::error_code unreadable;
      std::filesystem::is_regular_file(source, unreadable) || source.ends_with(".jinja"))
    return detail::read_text(source);
  return data::ChatTemplate(catalogue.load_tokenizer(source)).source();
}

void add_chat_data(Catalogue& catalogue) {
  catalogue.add_data<ChatKeys>(
      "chat", "conversations for a chat model, with the loss on the answers",
      {.target = Task::Target::token, .has_text = true, .prepare = prepare_chat}, chat_source);
}

}  // namespace stretto::recipe
