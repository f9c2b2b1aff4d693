#include "data/chat/jinja/template.h"

#include "base/files.h"
#include "base/json.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using Ids = std::vector<int64_t>;

constexpr const char* kTurns =
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|endoftext|>\n{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}";

std::string rendered_jinja(const std::string& source, const Setting& variables = {}) {
  jinja::Variables values;
  for (const Setting& item : variables.items) values[item.key] = jinja::Value::from_setting(item);
  return jinja::Template(source).render(values, {});
}

TEST_CASE("templates render as Jinja renders them under transformers' settings") {
  const Setting fixture =
      detail::parse_json_in_order(detail::read_file(fixture_path("templates.json")));
  REQUIRE(fixture["cases"].items.size() > 50);
  for (const Setting& known : fixture["cases"].items) {
    const std::string& source = known.items[0].text;
    INFO(source);
    if (known.items[1].is_null())
      CHECK_THROWS_AS(rendered_jinja(source, fixture["variables"]), ValueError);
    else CHECK(rendered_jinja(source, fixture["variables"]) == known.items[1].text);
  }
}

TEST_CASE("a construct that isn't supported is refused by name, even where it would never run") {
  for (const auto& [construct, name] : {std::pair("{% include 'x' %}", "the tag 'include'"),
                                        {"{{ 1 | urlize }}", "the filter 'urlize'"},
                                        {"{{ [] | map('urlize') }}", "the filter 'urlize'"},
                                        {"{{ 1 is escaped }}", "the test 'escaped'"},
                                        {"{{ 'a'.format(1) }}", "the method 'format'"},
                                        {"{{ lipsum() }}", "the function 'lipsum'"},
                                        {"{{ 1 | tojson(default=2) }}", "the argument 'default'"},
                                        {"{{ 2 ** 3 }}", "'**'"},
                                        {"{{ 'a' | safe + '<' }}", "the filter 'safe'"},
                                        {"{{ 1 < 2 < 3 }}", "chain of comparisons"},
                                        {"{% for x in y recursive %}{% endfor %}", "'recursive'"},
                                        {"{% break %}", "'break' is out of place"}}) {
    const std::string source = formatted("\n{{% if false %}}{}{{% endif %}}", construct);
    CHECK_ERROR(jinja::Template(source), ValueError, name);
    CHECK_ERROR(jinja::Template(source), ValueError, "line 2");
  }
}

TEST_CASE("a template's steps, depth and size are limited") {
  const auto looping = [](const char* start, const char* step) {
    return formatted(
        "{{% set n = namespace(x={}) %}}{{% for i in range(99999) %}}{{% set n.x = {} %}}"
        "{{% endfor %}}",
        start, step);
  };
  CHECK_ERROR(rendered_jinja(looping("'a'", "n.x + n.x")), ValueError, "larger than 4 MiB");
  CHECK_ERROR(rendered_jinja(looping("1", "[n.x, n.x]")), ValueError, "larger than 4 MiB");
  CHECK_ERROR(rendered_jinja(looping("1", "[n.x]")), ValueError, "nested more than 50");
  CHECK_ERROR(rendered_jinja(looping("2", "n.x * n.x")), ValueError, "beyond 2^53");
  CHECK_ERROR(rendered_jinja(looping("1", "n")), ValueError, "namespace inside");
  CHECK_ERROR(rendered_jinja(looping("'a' * 99999", "n.x ~ ''")), ValueError, "2000000 steps");
  CHECK_ERROR(rendered_jinja("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), ValueError,
              "nested too deeply");
  CHECK_ERROR(rendered_jinja("{{ " + std::string(9999, '(') + " }}"), ValueError,
              "nested more than 50");
  CHECK_ERROR(rendered_jinja(std::string(300'000, 'a')), ValueError, "256 KiB");
}

// A tokenizer of bytes, whose one special token is <|endoftext|>.
struct ChatFolder : TemporaryFolder {
  data::Tokenizer tokenizer = data::Tokenizer::load(write_byte_pairs(*this));
  int64_t end = *tokenizer.separator_id();

  // Each sample's text, with $ for the special token and brackets around what is trained.
  std::string shown(const std::vector<data::Conversation>& chats, const char* source = kTurns,
                    const data::ChatSampleOptions& options = {}) const {
    const data::Dataset samples =
        data::chat_samples(chats, data::ChatTemplate(tokenizer, {source}), options);
    std::string text;
    for (int64_t i = 0; i < samples.size(); ++i) {
      const Ids ids = samples.get({i})["inputs"].to_vector<int64_t>();
      const Ids labels = samples.get({i})["labels"].to_vector<int64_t>();
      text += i > 0 ? " | " : "";
      for (std::size_t j = 0; j < ids.size(); ++j) {
        const std::string token = ids[j] == end ? "$" : tokenizer.decode({ids[j]});
        CHECK((labels[j] == ids[j] || labels[j] == kIgnoreIndex));
        if (labels[j] != ids[j]) text += token;
        else if (text.ends_with(']')) text.insert(text.size() - 1, token);
        else text += "[" + token + "]";
      }
    }
    return text;
  }

  std::string read(const std::string& contents, const data::ChatColumns& columns = {}) const {
    return shown(data::read_conversations(write("chats", contents), columns));
  }
};

data::Conversation turns_of(const std::vector<std::string>& texts) {
  data::Conversation chat;
  for (const std::string& text : texts)
    chat.messages.push_back({chat.messages.size() % 2 == 0 ? "user" : "assistant", text});
  return chat;
}

TEST_CASE("the loss is on each answer and the token that ends it") {
  using enum data::ChatSampleOptions::TrainOn;
  const ChatFolder work;
  const std::vector chats{turns_of({"1", "2", "3", "4", "5"})};
  CHECK(work.shown(chats) == "u:1$\na:[2$]\nu:3$\na:[4$]");
  CHECK(work.shown(chats, kTurns, {last_answer}) == "u:1$\na:2$\nu:3$\na:[4$]");
  CHECK(work.shown(chats, kTurns, {all}) == "u[:1$\na:2$\nu:3$\na:4$]");

  const data::Dataset two = data::chat_samples({turns_of({"1", "2"}), turns_of({"1", "234"})},
                                               data::ChatTemplate(work.tokenizer, {kTurns}));
  const Batch batch = two.get({0, 1});
  CHECK(batch["lengths"].to_vector<int64_t>() == Ids{9, 11});
  CHECK(batch["labels"][0].narrow(0, 6, 5).to_vector<int64_t>() ==
        Ids{-100, '2', work.end, -100, -100});
}

TEST_CASE("each answer is trained in the context that the model would write it in") {
  const ChatFolder work;
  const std::vector chats{turns_of({"1", "2", "3", "4"})};
  SUBCASE("only the last turn has its thoughts") {
    CHECK(work.shown(chats,
                     "{% for m in messages %}{{ '()' if loop.last and loop.index is even }}"
                     "{{ m.content }}<|endoftext|>{% endfor %}") == "1$[()2$] | 1$2$3$[()4$]");
  }
  SUBCASE("the prompt for an answer is not how it is recorded") {
    CHECK(work.shown(chats,
                     "{% for m in messages %}{{ m.role[0] ~ m.content }}<|endoftext|>{% endfor %}"
                     "{{ 'so:' if add_generation_prompt }}") == "u1$a[2$]u3$a[4$]");
  }
  SUBCASE("no special token ends a turn") {
    CHECK(work.shown(chats, "{{ messages | join(attribute='content') }}") == "1[2$] | 123[4$]");
  }
}

TEST_CASE("a message that spells a special token stays text, unless that is turned off") {
  const ChatFolder work;
  const data::ChatTemplate safe(work.tokenizer, {kTurns});
  const data::ChatTemplate trusting(work.tokenizer, {kTurns, false});
  const std::vector<std::string> pieces = {"<|endoftext|>", "<|end", "oftext|>", " ", "é", "\xFF"};
  RandomStream draws(3);
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<std::string> texts(3);
    for (int i = 0; i < 8; ++i) texts[draws.integer(0, 3)] += pieces[draws.integer(0, 6)];
    const data::Conversation chat = turns_of(texts);
    const std::string text = safe.render(chat);
    INFO(text);
    CHECK(std::ranges::count(safe.encode(chat), work.end) == 3);
    CHECK(work.tokenizer.decode(safe.encode(chat)) == text);
    CHECK(trusting.encode(chat) == work.tokenizer.encode({text}).ids);
  }
}

TEST_CASE("a template takes its source, tokens, variables and date from the settings") {
  const ChatFolder work;
  CHECK_ERROR(data::ChatTemplate(work.tokenizer), ValueError, "no chat template");
  const auto tokenizer =
      data::Tokenizer::from_json(work.tokenizer.to_json(), parse_json_setting(R"({
      "bos_token": {"content": "<|endoftext|>"}, "chat_template": [{"name": "rag", "template": ""},
      {"name": "default", "template": "{{ bos_token }}{{ n + 1 }} {{ strftime_now('%a %d %b') }}"}]})"));
  const data::ChatTemplate chat(
      tokenizer, {.variables = parse_json_setting(R"({"n": 2})"), .date = "2024-02-29"});
  CHECK(chat.render({}) == "<|endoftext|>3 Thu 29 Feb");
  CHECK_ERROR(data::ChatTemplate(tokenizer, {.date = "29.2.24"}), ValueError, "2026-01-31");
}

TEST_CASE("conversations read the same in each of their usual forms") {
  const ChatFolder work;
  const std::string pair =
      R"([{"role": "user", "content": "1"}, {"role": "assistant", "content": "2"}])";
  for (
      const std::string& contents : std::vector<std::string>{
          R"({"id": 7, "messages": )" + pair + "}\r\n\r\n", pair, "[\n" + pair + "\n]",
          R"([{"conversations": [{"from": "human", "value": "1"}, {"from": "gpt", "value": "2"}]}])",
          "\xEF\xBB\xBF[\n {\n \"instruction\": \"1\",\n \"input\": \"\",\n \"output\": 2\n }\n]\n",
          R"({"prompt": [{"role": "user", "content": [{"type": "text", "text": "1"}]}], "completion": "2"})",
          "Exported today\nQuestion;Answer\n1;2\n", "input,output\n1,2",
          R"(id,messages
3,"[{""role"": ""User"", ""content"": ""1""}, {""role"": ""model"", ""content"": ""2""}]")"}) {
    INFO(contents);
    CHECK(work.read(contents) == "u:1$\na:[2$]");
  }
  CHECK(work.read("mr,ref\n1,2\n", {.prompt = "mr", .completion = "ref"}) == "u:1$\na:[2$]");
  CHECK(work.read(R"({"system": "0", "history": [["1", "2"]], "instruction": "3", "input": "4",
                      "output": "5"})") == "s:0$\nu:1$\na:[2$]\nu:3\n\n4$\na:[5$]");
  CHECK(
      work.read(R"([{"role": "user", "content": "1"}, {"role": "gpt", "content": "2", "weight": 0},
                      {"role": "user", "content": "3"}, {"role": "gpt", "content": "4"}])") ==
      "u:1$\na:2$\nu:3$\na:[4$]");

  const auto calls = data::read_conversations(work.write("calls", R"({"tools": [{"z": 1, "a": "1"}],
      "messages": [{"role": "user", "content": "1", "tool_calls": null},
                   {"role": "assistant", "content": null, "tool_calls": [{"name": "f"}]}]})"));
  CHECK(work.shown(calls,
                   "{{ tools | tojson }};{% for m in messages if 'tool_calls' in m %}"
                   "{{ m.tool_calls[0].name }}{% endfor %}") == R"([{"z": 1, "a": "1"}];[f$])");
}

TEST_CASE("a conversation that can't be trained on is reported with its line") {
  const ChatFolder work;
  const std::string good = R"({"prompt": "1", "completion": "2"})" + std::string("\n\n");
  CHECK_ERROR(work.read(good + R"({"messages": [{"role": "critic", "content": ""}]})"), FileError,
              "line 3: the role 'critic' is unknown");
  CHECK_ERROR(work.read("[\n" + good + R"(,{"prompt": "1)"), FileError, "starts on line 4");
  CHECK_ERROR(work.read("[\n" + good), FileError, "cut short");
  CHECK_ERROR(work.read(good + R"({"text": "1"})"), FileError, "its columns are: text");
  CHECK_ERROR(work.read("[]"), FileError, "no conversations");
  CHECK_ERROR(data::read_conversations(work.write("fenced.jsonl", "```json\n" + good)), FileError,
              "line 1: this is not JSON");
  CHECK_ERROR(work.read(R"({"prompt": "1", "completion": " "})"), ValueError, "no answer is left");
  CHECK_ERROR(
      work.shown({turns_of({"1", "2"}), turns_of({"!", "2"})},
                 "{{ raise_exception('Hush') if messages[0].content == '!' }}{{ messages }}"),
      ValueError, "conversation 2: the chat template, at its line 1: Hush");

  const Notes notes;
  const std::string path =
      work.write("chats.csv", "prompt,completion\n1,2\n1,\n12345,6\n1,23456\n,7\n");
  CHECK(work.shown(data::read_conversations(path), kTurns, {.max_length = 10}) ==
        "u:1$\na:[2$] | u:1$\na:[234] | u:$\na:[7$]");
  CHECK(contains(notes.text, "no answer, and are left out: '" + path + "', line 3."));
  CHECK(contains(notes.text, "which is 10, and are left out: '" + path + "', line 4."));
  CHECK(contains(notes.text, "max_length, which is 10: '" + path + "', line 5."));
  CHECK(contains(notes.text,
                 "empty question, and are trained on as they are: '" + path + "', line 6."));
}

}  // namespace
}  // namespace stretto::testing
