// The `generate` and `chat` commands.
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace stretto::cli {
namespace {

TextGenerator open_generator(const recipe::Catalogue& catalogue,
                             const GenerateArguments& arguments) {
  TextGeneratorOptions options = arguments.options;
  options.device = parse_device(arguments.device);
  apply_limits(arguments.limits, arguments.model, options.device);
  return TextGenerator(arguments.model, options, catalogue);
}

// Plain text is shown after its prompt, but only once the model has accepted that.
void respond(TextGenerator& generator, const std::string& prompt,
             const GenerateArguments& arguments) {
  const data::Tokenizer& tokenizer = generator.tokenizer();
  std::string echo =
      arguments.options.chat
          ? ""
          : tokenizer.decode(tokenizer.encode({prompt}, {.add_special_tokens = false}).ids);
  // A model may write anything, and a terminal would obey it.
  const auto show = [is_terminal = isatty(STDOUT_FILENO) != 0](const std::string& text) {
    print(is_terminal ? escaped_controls(text, "\n\t") : text);
  };
  const Generation made = generator.generate(prompt, [&](const std::string& text) {
    if (!arguments.json) show(std::exchange(echo, "") + text);
    return true;
  });
  if (arguments.json) {
    print_fields({{"prompt", prompt},
                  {"text", echo + made.text},
                  {"ids", made.tokens},
                  {"tokens", made.tokens},
                  {"tokens_per_s", made.tokens_per_s}},
                 true);
  } else {
    show(echo + "\n");
  }
  if (made.is_cut && arguments.options.chat && !arguments.options.max_tokens)
    notify(formatted("The answer was cut at {} tokens. Raise --max-tokens for more.",
                     made.tokens.size()));
}

// A line, joined to the next if it ends in a backslash. Nothing once the input has ended.
std::optional<std::string> read_turn() {
  std::string turn;
  for (int letter = std::getchar(); letter != EOF; letter = std::getchar()) {
    if (letter == '\n' && !turn.ends_with('\\')) return turn;
    if (letter == '\n') turn.pop_back();
    if (letter != '\r') turn += static_cast<char>(letter);
    if (turn == "\xEF\xBB\xBF") turn.clear();
  }
  return turn.empty() ? std::nullopt : std::optional(turn);
}

}  // namespace

void generate(const recipe::Catalogue& catalogue, const GenerateArguments& arguments) {
  if (arguments.options.chat && arguments.prompt.empty())
    fail<ValueError>("--chat needs a --prompt to answer. For a conversation, use `chat`.");
  TextGenerator generator = open_generator(catalogue, arguments);
  respond(generator, arguments.prompt, arguments);
}

void chat(const recipe::Catalogue& catalogue, const GenerateArguments& arguments) {
  TextGenerator generator = open_generator(catalogue, arguments);
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  if (is_typed) notify("End a line with \\ to go on below. /clear starts anew, and /exit leaves.");
  while (true) {
    if (is_typed) std::fputs("\n> ", stderr);
    const std::optional<std::string> turn = read_turn();
    if (!turn || turn == "/exit") return;
    try {
      if (turn == "/clear") generator.clear();
      else if (turn->find_first_not_of(" \t") != std::string::npos)
        respond(generator, *turn, arguments);
    } catch (const InputError& error) {
      if (!is_typed) throw;
      notify(error.what());
    }
  }
}

}  // namespace stretto::cli
