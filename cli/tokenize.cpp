// The `tokenize` command.
#include <unistd.h>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "data/text/utf8.h"
#include "data/text_file.h"

namespace stretto::cli {
namespace {

// It returns what has come so far, so a line that is typed is answered at once.
std::int64_t read_standard_input(void* to, std::int64_t bytes) {
  const std::int64_t count = read(STDIN_FILENO, to, bytes);
  if (count < 0) fail<FileError>("cannot read standard input.");
  return count;
}

class LineEncoder {
 public:
  LineEncoder(const recipe::Catalogue& catalogue, const TokenizeArguments& arguments)
      : arguments_(arguments), tokenizer_(catalogue.load_tokenizer(arguments.tokenizer)) {}

  void print_ids(std::string_view lines) {
    std::vector<data::Text> texts;
    while (!lines.empty()) {
      const std::string_view line = lines.substr(0, lines.find('\n'));
      lines.remove_prefix(std::min(line.size() + 1, lines.size()));
      texts.push_back(data::Text::from_line(cleaned(line)));
    }
    std::string output;
    for (const data::Encoding& encoding :
         tokenizer_.encode_all(texts, {.max_length = arguments_.max_length})) {
      output += arguments_.json ? R"({"ids":[)" : "";
      for (std::size_t i = 0; i < encoding.ids.size(); ++i)
        output.append(i == 0            ? ""
                      : arguments_.json ? ","
                                        : " ")
            .append(std::to_string(encoding.ids[i]));
      output += arguments_.json ? "]}\n" : "\n";
    }
    print(output);
  }

  std::int64_t lines() const { return number_; }

 private:
  std::string_view cleaned(std::string_view line) {
    if (++number_ == 1 && line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (number_ == 1 && (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF")))
      fail<FileError>("the text is UTF-16. Save it as UTF-8.");
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!detail::Utf8Survey(line).is_valid() && !std::exchange(has_warned_, true))
      notify(formatted("Line {} is not valid UTF-8. Such bytes are read as U+FFFD.", number_));
    return line;
  }

  const TokenizeArguments& arguments_;
  data::Tokenizer tokenizer_;
  std::int64_t number_ = 0;
  bool has_warned_ = false;
};

}  // namespace

void tokenize(const recipe::Catalogue& catalogue, const TokenizeArguments& arguments) {
  const bool is_file = !arguments.file.empty() && arguments.file != "-";
  const detail::ByteStream stream =
      is_file ? detail::open_text_stream(arguments.file) : read_standard_input;
  LineEncoder encoder(catalogue, arguments);
  std::string pending;
  std::vector<char> block(1 << 20);
  while (const std::int64_t count = stream(block.data(), std::ssize(block))) {
    const std::string_view fresh(block.data(), count);
    const std::size_t whole = fresh.rfind('\n') + 1;  // 0 if no line ends here
    if (whole > 0) encoder.print_ids(std::exchange(pending, "").append(fresh.substr(0, whole)));
    pending += fresh.substr(whole);
    detail::require_short_line(pending, is_file ? arguments.file : "-", encoder.lines() + 1);
  }
  encoder.print_ids(pending);
}

}  // namespace stretto::cli
