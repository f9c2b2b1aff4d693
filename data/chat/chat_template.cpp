// A model's chat template, with its tokenizer.
//
// Rendering mixes the template's special tokens with text that only spells one. To tell them apart
// afterwards, each such spelling in a message first gets a mark in front: a byte that UTF-8 never
// has. Text without a mark is encoded in one call, exactly as transformers encodes it.
#include <algorithm>
#include <array>
#include <ctime>

#include "base/format.h"
#include "data/chat/jinja/template.h"
#include "data/text/utf8.h"
#include "stretto/data/chat.h"

namespace stretto::data {
namespace {

using jinja::Value;

constexpr char kSpellingMark = '\xFF';
constexpr const char* kProbeAnswer = "\u2042";  // no template writes it, and no answer begins so

std::string template_source(const Tokenizer& tokenizer, const ChatTemplateOptions& options) {
  if (!options.chat_template.empty()) return options.chat_template;
  const Setting* given = tokenizer.settings().find("chat_template");
  if (given != nullptr && given->kind == Setting::Kind::scalar) return given->text;
  for (const Setting& named : given != nullptr ? given->list() : std::vector<Setting>()) {
    if (named["name"].text == "default") return named["template"].string();
  }
  fail<ValueError>(
      "the model has no chat template, as is usual for one that was never tuned for chat. Use its "
      "instruct version, or give a chat_template: a Jinja file, or a model to borrow it from.");
}

std::tm day_or_now(const std::string& date) {
  std::tm day{};
  std::time_t time = std::time(nullptr);
  if (date.empty()) return *localtime_r(&time, &day);
  const char* end = strptime(date.c_str(), "%Y-%m-%d", &day);
  if (end == nullptr || *end != 0)
    fail<ValueError>("date must be written as 2026-01-31; got '{}'.", date);
  time = timegm(&day);  // which finds the day of the week
  return *gmtime_r(&time, &day);
}

std::string without_marks(std::string_view text) {
  std::string plain(text);
  std::erase(plain, kSpellingMark);
  return plain;
}

template <class Sequence>
int64_t shared_prefix_size(const Sequence& a, const Sequence& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

struct ChatTemplate::Parts {
  Tokenizer tokenizer;
  std::string source;
  jinja::Template program;
  std::tm now;
  bool marks_spellings;
  jinja::Variables variables;
  std::array<std::vector<std::string>, 256> specials;  // by their first byte
  int64_t end_of_turn = 0;

  // The size of the longest special token that the text starts with, or 0.
  std::size_t special_at(std::string_view text) const {
    std::size_t size = 0;
    for (const std::string& token : specials[static_cast<unsigned char>(text[0])]) {
      if (text.starts_with(token)) size = std::max(size, token.size());
    }
    return size;
  }

  Value marked(std::string text) const {
    if (!detail::Utf8Survey(text).is_valid()) text = detail::to_utf8(detail::from_utf8(text));
    std::string result;
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(1)) {
      if (marks_spellings && special_at(rest) > 0) result += kSpellingMark;
      result += rest[0];
    }
    return Value::string(result);
  }

  Value marked(const Setting& setting) const {
    if (setting.is_string) return marked(setting.text);
    if (setting.items.empty()) return Value::from_setting(setting);
    jinja::Values keys, values;
    for (const Setting& item : setting.items) {
      keys.push_back(marked(item.key));
      values.push_back(marked(item));
    }
    return setting.is_map() ? Value::dict(keys, values) : Value::sequence(values);
  }

  std::string render(const Conversation& conversation, bool add_generation_prompt) const {
    jinja::Values messages;
    for (const Message& message : conversation.messages) {
      jinja::Values keys{Value::string("role"), Value::string("content")};
      jinja::Values values{marked(message.role), marked(message.content)};
      for (const Setting& item : message.extra.items) {
        keys.push_back(marked(item.key));
        values.push_back(marked(item));
      }
      messages.push_back(Value::dict(std::move(keys), std::move(values)));
    }
    jinja::Variables all = variables;
    all["messages"] = Value::sequence(std::move(messages));
    all["tools"] = marked(conversation.tools);
    all["add_generation_prompt"] = Value::boolean(add_generation_prompt);
    return program.render(std::move(all), now);
  }

  // The stretches that hold a mark are encoded apart, from one true special token to the next.
  std::vector<int64_t> encode(std::string_view text) const {
    std::vector<int64_t> ids;
    std::size_t done = 0;
    const auto encode_up_to = [&](std::size_t end, bool is_plain) {
      const Encoding part = tokenizer.encode({without_marks(text.substr(done, end - done))},
                                             {.add_special_tokens = false,
                                              .split_special_tokens = is_plain,
                                              .is_continuation = done > 0});
      ids.insert(ids.end(), part.ids.begin(), part.ids.end());
      done = end;
    };
    std::size_t stretch = 0;
    bool has_mark = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (text[at] == kSpellingMark) {
        if (!has_mark) encode_up_to(stretch, false);
        has_mark = true;
        ++at;
      } else if (const std::size_t size = special_at(text.substr(at))) {
        if (has_mark) encode_up_to(at, true);
        has_mark = false;
        stretch = at + size;
        at = stretch - 1;
      }
    }
    encode_up_to(text.size(), has_mark);
    return ids;
  }

  int64_t find_end_of_turn() const {
    const std::string text = render({{{"user", "Hello"}, {"assistant", kProbeAnswer}}}, false);
    const std::size_t answer = text.rfind(kProbeAnswer);
    for (const int64_t id : encode(answer != std::string::npos ? text.substr(answer) : "")) {
      if (tokenizer.is_special(id) && tokenizer.decode({id}) != token_named("unk_token")) return id;
    }
    if (const auto id = tokenizer.find(token_named("eos_token"))) return *id;
    if (const auto id = tokenizer.separator_id()) return *id;
    fail<ValueError>(
        "the chat template puts no special token after an answer, and the tokenizer has no "
        "eos_token, so the model could never end its turn.");
  }

  std::string token_named(const char* key) const {
    const Setting* token = tokenizer.settings().find(key);
    return token != nullptr ? token->text : "";
  }
};

ChatTemplate::ChatTemplate(Tokenizer tokenizer, const ChatTemplateOptions& options) {
  const std::string source = template_source(tokenizer, options);
  Parts parts{std::move(tokenizer), source, jinja::Template(source), day_or_now(options.date),
              options.split_special_tokens};
  for (int64_t id = 0; id < parts.tokenizer.vocab_size(); ++id) {
    const std::string token = parts.tokenizer.is_special(id) ? parts.tokenizer.decode({id}) : "";
    if (!token.empty()) parts.specials[static_cast<unsigned char>(token[0])].push_back(token);
  }
  parts.variables["documents"] = Value::none();
  for (const Setting& item : parts.tokenizer.settings().items) {
    if (item.key.ends_with("_token") && item.is_string)
      parts.variables[item.key] = Value::string(item.text);
  }
  if (!options.variables.is_null() && !options.variables.is_map())
    fail<ValueError>("a chat template's variables must be a map.");
  for (const Setting& item : options.variables.items)
    parts.variables[item.key] = Value::from_setting(item);
  parts.end_of_turn = parts.find_end_of_turn();
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

std::string ChatTemplate::render(const Conversation& conversation,
                                 bool add_generation_prompt) const {
  return without_marks(parts_->render(conversation, add_generation_prompt));
}

std::vector<int64_t> ChatTemplate::encode(const Conversation& conversation,
                                          bool add_generation_prompt) const {
  return parts_->encode(parts_->render(conversation, add_generation_prompt));
}

ChatTemplate::Answered ChatTemplate::encode_answer(const Conversation& conversation) const {
  if (conversation.messages.size() < 2 || conversation.messages.back().role != "assistant")
    fail<ValueError>("an answer must be the last message, and must follow another.");
  const std::string whole = parts_->render(conversation, false);
  Conversation before = conversation;
  before.messages.pop_back();
  std::string prompt = parts_->render(before, true);
  if (!whole.starts_with(prompt)) {
    // Some templates prompt for an answer in other words than they record it in. It then begins
    // where the text with another answer differs.
    before.messages.push_back({"assistant", kProbeAnswer});
    prompt = whole.substr(0, shared_prefix_size(whole, parts_->render(before, false)));
  }
  if (prompt.size() == whole.size()) fail<ValueError>("the chat template leaves the answer out.");
  Answered answered{parts_->encode(whole)};
  std::vector<int64_t>& ids = answered.ids;
  answered.answer_begin = shared_prefix_size(ids, parts_->encode(prompt));
  const auto last = std::find(ids.rbegin(), ids.rend() - answered.answer_begin, end_of_turn_id());
  if (last.base() == ids.begin() + answered.answer_begin) ids.push_back(end_of_turn_id());
  else ids.erase(last.base(), ids.end());
  return answered;
}

int64_t ChatTemplate::end_of_turn_id() const { return parts_->end_of_turn; }

const std::string& ChatTemplate::source() const { return parts_->source; }

const Tokenizer& ChatTemplate::tokenizer() const { return parts_->tokenizer; }

}  // namespace stretto::data
