// The forms in which people keep conversations.
#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/json.h"
#include "data/chat/records.h"
#include "data/text_file.h"
#include "stretto/data/chat.h"

namespace stretto::data {
namespace {

using ColumnNames = std::vector<std::string>;

// The usual names, each list in order of preference.
struct UsualNames {
  ColumnNames messages = {"messages", "conversations", "conversation"};
  ColumnNames prompt = {"prompt", "instruction", "question", "query", "input", "user"};
  ColumnNames completion = {"completion", "output", "response", "answer", "assistant"};
  ColumnNames context = {"input", "context"};
  ColumnNames system = {"system", "system_prompt"};
};

// The first of these that the record has a value for. An empty cell counts only if none has more.
const Setting* column_in(const Setting& record, const ColumnNames& names,
                         const Setting* taken = nullptr) {
  const Setting* empty = nullptr;
  for (const std::string& name : names) {
    for (const Setting& item : record.items) {
      if (&item == taken || detail::comparable_name(item.key) != detail::comparable_name(name))
        continue;
      if (!item.text.empty() || !item.items.empty()) return &item;
      if (empty == nullptr) empty = &item;
    }
  }
  return empty;
}

bool is_filled(const Setting* value) {
  return value != nullptr && !(value->text.empty() && value->items.empty());
}

// CSV, and some JSON, has a list as a string of JSON.
Setting list_in(const Setting& value) {
  const Setting list = value.is_string ? detail::parse_json_in_order(value.text) : value;
  if (list.kind != Setting::Kind::list) fail<ValueError>("'{}' must be a list.", value.key);
  return list;
}

std::string role_named(const std::string& name) {
  constexpr std::array<std::pair<std::string_view, const char*>, 12> kRoles = {
      {{"system", "system"},
       {"developer", "system"},
       {"user", "user"},
       {"human", "user"},
       {"assistant", "assistant"},
       {"gpt", "assistant"},
       {"chatgpt", "assistant"},
       {"bot", "assistant"},
       {"model", "assistant"},
       {"tool", "tool"},
       {"ipython", "tool"},
       {"observation", "tool"}}};
  for (const auto& [alias, role] : kRoles) {
    if (alias == detail::comparable_name(name)) return role;
  }
  fail<ValueError>("the role '{}' is unknown. Use system, user, assistant or tool.", name);
}

// A string, or a list of parts as in OpenAI's API.
std::string content_text(const Setting& content) {
  if (content.is_map()) fail<ValueError>("'{}' must be text, but it is a map.", content.key);
  std::string text = content.text;
  for (const Setting& part : content.items) {
    const Setting* words = part.is_string ? &part : part.find("text");
    if (words == nullptr)
      fail<ValueError>("only text can be trained on, but '{}' has the part {}.", content.key,
                       to_string(part).substr(0, 60));
    text += words->text;
  }
  return text;
}

bool is_message(const Setting& item) { return column_in(item, {"role", "from"}) != nullptr; }

Message message_from(const Setting& item) {
  const Setting* role = column_in(item, {"role", "from"});
  const Setting* content = column_in(item, {"content", "value", "text"});
  if (role == nullptr || (content == nullptr && item.find("tool_calls") == nullptr))
    fail<ValueError>("a message needs 'role' and 'content', or 'from' and 'value'; got {}.",
                     to_string(item).substr(0, 60));
  Message message{role_named(role->text),
                  content != nullptr ? content_text(*content) : "",
                  {Setting::Kind::map}};
  for (const Setting& other : item.items) {
    if (&other == role || &other == content || !is_filled(&other)) continue;
    if (other.key != "weight") message.extra.items.push_back(other);
    else if (other.real() == 0) message.is_trained = false;
    else if (other.real() != 1) fail<ValueError>("a weight must be 0 or 1; got {}.", other.text);
  }
  return message;
}

void add_messages(const Setting& list, std::vector<Message>& messages) {
  for (const Setting& item : list.items) messages.push_back(message_from(item));
}

// A prompt or a completion is a text, or messages.
void add_side(const Setting& side, const char* role, std::vector<Message>& messages) {
  if (!side.items.empty() && is_message(side.items[0])) add_messages(side, messages);
  else messages.push_back({role, content_text(side)});
}

[[noreturn]] void refuse_columns(const Setting& record, const UsualNames& names) {
  ColumnNames found;
  for (const Setting& item : record.items) found.push_back(item.key);
  fail<ValueError>(
      "it needs {}'{}' and '{}', but its columns are: {}. Set prompt and completion, or messages, "
      "to their names.{}",
      names.messages.empty() ? "" : "'" + names.messages[0] + "', or ", names.prompt[0],
      names.completion[0], join(found),
      column_in(record, {"text"}) != nullptr ? " For plain text, use the data set `text`." : "");
}

std::vector<Message> question_and_answer(const Setting& record, const UsualNames& names) {
  const Setting* prompt = column_in(record, names.prompt);
  const Setting* completion = column_in(record, names.completion, prompt);
  if (prompt == nullptr || completion == nullptr) refuse_columns(record, names);
  std::vector<Message> messages;
  const Setting* history = column_in(record, {"history"});
  for (const Setting& pair :
       is_filled(history) ? list_in(*history).items : std::vector<Setting>()) {
    if (pair.items.size() != 2) fail<ValueError>("'history' must hold pairs of texts.");
    messages.push_back({"user", content_text(pair.items[0])});
    messages.push_back({"assistant", content_text(pair.items[1])});
  }
  const std::size_t first = messages.size();
  add_side(*prompt, "user", messages);
  for (std::size_t i = first; i < messages.size(); ++i) messages[i].is_trained = false;
  if (const Setting* context = column_in(record, names.context, prompt); is_filled(context))
    messages.back().content += "\n\n" + content_text(*context);
  add_side(*completion, "assistant", messages);
  return messages;
}

Conversation conversation_from(const Setting& record, const UsualNames& names) {
  Conversation conversation;
  std::vector<Message>& messages = conversation.messages;
  if (record.kind == Setting::Kind::list) {
    add_messages(record, messages);
    return conversation;
  }
  if (!record.is_map()) fail<ValueError>("a row must be a JSON object.");
  const Setting* listed = column_in(record, names.messages);
  if (is_filled(listed)) add_messages(list_in(*listed), messages);
  else if (listed == nullptr || column_in(record, names.prompt) != nullptr)
    messages = question_and_answer(record, names);
  const Setting* system = column_in(record, names.system);
  if (is_filled(system) && !messages.empty() && messages[0].role != "system")
    messages.insert(messages.begin(), {"system", content_text(*system)});
  if (const Setting* tools = column_in(record, {"tools"}); is_filled(tools))
    conversation.tools = list_in(*tools);
  return conversation;
}

UsualNames names_for(const ChatColumns& columns) {
  UsualNames names;
  if (!columns.prompt.empty() || !columns.completion.empty()) {
    if (!columns.messages.empty())
      fail<ValueError>("set either messages, or prompt and completion, but not both.");
    names.messages.clear();
  }
  if (!columns.messages.empty()) names.messages = {columns.messages};
  if (!columns.completion.empty()) names.completion = {columns.completion};
  if (!columns.prompt.empty()) {
    names.prompt = {columns.prompt};
    names.context.clear();
  }
  return names;
}

}  // namespace

std::vector<Conversation> read_conversations(const std::string& path, const ChatColumns& columns) {
  const UsualNames names = names_for(columns);
  ColumnNames expected = names.messages;
  for (const ColumnNames* more : {&names.prompt, &names.completion})
    expected.insert(expected.end(), more->begin(), more->end());
  std::vector<Conversation> conversations;
  detail::read_records(path, expected, is_message, [&](const Setting& record, int64_t line) {
    const std::string source = formatted("'{}', line {}", path, line);
    try {
      if (!columns.messages.empty() && column_in(record, names.messages) == nullptr)
        refuse_columns(record, names);
      conversations.push_back(conversation_from(record, names));
      conversations.back().source = source;
    } catch (const ValueError& error) {
      fail<FileError>("{}: {}", source, error.what());
    }
  });
  if (conversations.empty()) fail<FileError>("'{}' has no conversations.", path);
  return conversations;
}

}  // namespace stretto::data
