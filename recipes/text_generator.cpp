#include "stretto/text_generator.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "data/text/utf8.h"
#include "recipes/chat.h"
#include "recipes/options.h"
#include "recipes/pretrained_source.h"
#include "recipes/run.h"
#include "recipes/yaml.h"
#include "stretto/algorithms/lora.h"
#include "stretto/nn/pretrained.h"

namespace stretto {
namespace {

bool is_run_folder(const std::string& model) {
  return detail::is_present(model + "/" + recipe::kRecipeFile) &&
         detail::is_present(model + "/run.json");
}

// The system prompt that a run's conversations were given.
std::string system_prompt_of(const std::string& model) {
  if (!is_run_folder(model)) return "";
  const Setting keys =
      recipe::parse_yaml(detail::read_file(model + "/" + recipe::kRecipeFile), recipe::kRecipeFile);
  const Setting* system = keys["data"].find("system");
  return system != nullptr ? system->text : "";
}

// Returns its config.json's contents too.
std::pair<nn::Module, std::string> open_causal_lm(const recipe::Catalogue& catalogue,
                                                  const std::string& model, Quantization format) {
  const recipe::PretrainedSource source(model);
  const std::string config = source.config();
  const models::ModelFamily family = models::find_family(catalogue.families, config);
  family.head(models::HeadKind::causal_lm);  // throws if it has none
  if (is_run_folder(model)) {
    const recipe::FinishedRun run = recipe::open_run(catalogue, model);
    if (format != Quantization::none) {
      functional::merge_lora(run.model.module);
      models::quantize(run.model.module, format);
    }
    return {run.model.module, run.context.text ? run.context.text->config : config};
  }
  const Setting sizes = family.read_config(config);
  return {source.load(catalogue, [&] { return family.build(models::HeadKind::causal_lm, sizes); },
                      {.frozen = true, .quantize = format, .needs_all_weights = true}),
          config};
}

// Takes the whole characters off the front of `bytes`. One that is split over tokens waits there.
std::string take_whole_characters(std::string& bytes, bool is_end) {
  std::size_t whole = bytes.size();
  for (std::size_t back = 1; !is_end && back <= std::min<std::size_t>(3, bytes.size()); ++back) {
    const auto size = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - back]));
    if (std::cmp_greater(size, back)) whole -= back;
    if (size != 1) break;
  }
  const std::string text = detail::to_utf8(detail::from_utf8(bytes.substr(0, whole)));
  bytes.erase(0, whole);
  return text;
}

}  // namespace

TextGenerator::TextGenerator(const std::string& model, const TextGeneratorOptions& options,
                             const recipe::Catalogue& catalogue)
    : tokenizer_(catalogue.load_tokenizer(recipe::PretrainedSource(model).tokenizer())),
      sampling_(recipe::generation_options(recipe::read_generation_config(model),
                                           check_fields("TextGenerator", options))) {
  if (options.chat) {
    const std::string& other = options.chat_template;
    chat_.emplace(tokenizer_, data::ChatTemplateOptions{
                                  other.empty() ? "" : recipe::load_chat_template(catalogue, other),
                                  options.split_special_tokens});
    sampling_.stop_token_ids.push_back(chat_->end_of_turn_id());
    const std::string system = options.system.empty() ? system_prompt_of(model) : options.system;
    if (!system.empty()) conversation_.messages.push_back({"system", system});
  } else if (!options.system.empty() || !options.chat_template.empty()) {
    fail<ValueError>("a system prompt or a chat template needs chat.");
  }
  const auto [module, config] = open_causal_lm(catalogue, model, options.quantize);
  module_ = module;
  // A text's last token predicts nothing, so its position was never trained.
  sampling_.context_length = recipe::trained_length_in(config).value_or(1) - 1;
  module_.to(options.device).eval();
  if (const auto* net = module_.as<models::CausalLM>()) limits_ = net->limits();
}

Generation TextGenerator::generate(const std::string& prompt, const OnText& on_text) {
  if (!chat_) return write(encode_text(prompt), !prompt.empty(), on_text);
  data::Conversation longer = conversation_;  // a turn that fails changes nothing
  longer.messages.push_back({"user", prompt});
  const Generation answer = write(encode_to_fit(longer), false, on_text);
  longer.messages.push_back({"assistant", answer.text});
  conversation_ = std::move(longer);
  ++sampling_.seed;  // or each answer would take the same random numbers
  return answer;
}

void TextGenerator::clear() {
  std::vector<data::Message>& messages = conversation_.messages;
  messages.resize(!messages.empty() && messages[0].role == "system" ? 1 : 0);
}

// Of the tokens that a tokenizer puts around a text, only the model's first one belongs here.
std::vector<int64_t> TextGenerator::encode_text(const std::string& prompt) const {
  std::vector<int64_t> ids = tokenizer_.encode({prompt}, {.add_special_tokens = false}).ids;
  const std::vector<int64_t> around = tokenizer_.assemble({-1}).ids;
  if (!ids.empty() && around[0] == limits_.bos_token_id && ids[0] != around[0])
    ids.insert(ids.begin(), around[0]);
  return ids;
}

// It leaves room for an answer, though for no more than a quarter of the positions.
std::vector<int64_t> TextGenerator::encode_to_fit(data::Conversation& conversation) const {
  std::vector<data::Message>& messages = conversation.messages;
  const std::size_t before = messages.size();
  std::vector<int64_t> ids = chat_->encode(conversation, true);
  while (limits_.positions &&
         std::ssize(ids) + std::min(sampling_.max_tokens, *limits_.positions / 4) >
             *limits_.positions) {
    const auto first = std::ranges::find(messages, "user", &data::Message::role);
    const auto second = std::ranges::find(first + 1, messages.end(), "user", &data::Message::role);
    if (second == messages.end()) break;
    messages.erase(first, second);
    ids = chat_->encode(conversation, true);
  }
  if (messages.size() < before)
    notify(formatted("The model has room for {} tokens, so it forgets the oldest {} messages.",
                     *limits_.positions, before - messages.size()));
  return ids;
}

Generation TextGenerator::write(const std::vector<int64_t>& prompt, bool goes_on,
                                const OnText& on_text) {
  using Clock = std::chrono::steady_clock;
  if (const int64_t most = sampling_.context_length; most > 0 && std::ssize(prompt) > most)
    notify(formatted(
        "The model has learned to read {} tokens at a time, so it reads only the prompt's end.",
        most));
  Generation result;
  std::string pending;
  bool is_stopped = false;
  const auto hand_over = [&](bool is_end) {
    const std::string text = take_whole_characters(pending, is_end);
    result.text += text;
    if (on_text && !text.empty() && !is_stopped) is_stopped = !on_text(text);
  };
  std::vector<Clock::time_point> times{Clock::now()};
  models::GenerateOptions options = sampling_;
  options.should_stop = [&] { return is_stopped; };
  options.on_token = [&](int64_t id) {
    pending += goes_on || times.size() > 1 ? tokenizer_.decode_next(id) : tokenizer_.decode({id});
    times.push_back(Clock::now());
    hand_over(false);
  };
  result.tokens = models::generate(module_, prompt, options, cache_);
  hand_over(true);
  result.is_cut = std::ssize(result.tokens) == options.max_tokens;
  if (times.size() > 2) times.erase(times.begin());  // the first token's time is the prompt's
  if (times.size() > 1)
    result.tokens_per_s = static_cast<double>(times.size() - 1) /
                          std::chrono::duration<double>(times.back() - times.front()).count();
  return result;
}

}  // namespace stretto
