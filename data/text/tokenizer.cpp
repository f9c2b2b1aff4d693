#include "stretto/data/tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "data/text/parts.h"
#include "data/text/utf8.h"
#include "stretto/kernels/parallel.h"
#include "tensor/raw.h"

namespace stretto::data {
namespace {

using detail::Ids;
using detail::Piece;

constexpr int64_t kWorkPerText = 10'000;

// Takes one text through a tokenizer's steps.
class TextEncoder {
 public:
  TextEncoder(const detail::TokenizerParts& parts, const EncodeOptions& options)
      : parts_(parts), options_(options) {}

  Ids operator()(std::string_view text) {
    const bool skips_special = options_.split_special_tokens || parts_.splits_special_tokens;
    parts_.added_raw.split(
        detail::from_utf8(text), skips_special, ids_, [&](std::u32string_view stretch) {
          std::u32string normalized(stretch);
          for (const detail::Normalizer& normalize : parts_.normalizers) normalize(normalized);
          parts_.added_normalized.split(normalized, skips_special, ids_,
                                        [&](std::u32string_view rest) { split(rest, 0); });
        });
    return std::exchange(ids_, {});
  }

 private:
  void split(std::u32string_view text, std::size_t step) {
    if (step == parts_.splitters.size()) return parts_.encode_word(text, ids_);
    parts_.splitters[step](text, ids_.empty() && !options_.is_continuation,
                           [this, step](std::u32string_view word) { split(word, step + 1); });
  }

  const detail::TokenizerParts& parts_;
  const EncodeOptions& options_;
  Ids ids_;
};

// The shorter text keeps all that it has, up to half of the room.
void cut_to_fit(Ids& first, Ids& second, std::size_t room, bool cuts_left) {
  if (first.size() + second.size() <= room) return;
  Ids& shorter = first.size() <= second.size() ? first : second;
  Ids& longer = &shorter == &first ? second : first;
  const auto keep = [&](Ids& ids, std::size_t count) {
    if (cuts_left) ids.erase(ids.begin(), ids.end() - static_cast<std::ptrdiff_t>(count));
    ids.resize(count);
  };
  keep(shorter, std::min(shorter.size(), room / 2));
  keep(longer, room - shorter.size());
}

// The token that tokenizer_config.json gives a role, or "".
std::string token_in_role(const Tokenizer& tokenizer, const char* role) {
  const Setting* token = tokenizer.settings().find(role);
  return token != nullptr ? token->text : "";
}

std::optional<int64_t> first_found(const Tokenizer& tokenizer,
                                   std::initializer_list<std::string> tokens) {
  for (const std::string& token : tokens) {
    if (const auto id = tokenizer.find(token); id && !token.empty()) return id;
  }
  return std::nullopt;
}

}  // namespace

Text Text::from_line(std::string_view line) {
  const std::size_t tab = line.find('\t');
  if (tab == std::string_view::npos) return {std::string(line)};
  return {std::string(line.substr(0, tab)), std::string(line.substr(tab + 1))};
}

const std::string& Tokenizer::to_json() const { return parts_->json; }

const Setting& Tokenizer::settings() const { return parts_->settings; }

Encoding Tokenizer::encode(const Text& text, const EncodeOptions& options) const {
  TextEncoder ids_of(*parts_, options);
  return assemble(ids_of(text.first),
                  text.second ? std::optional(ids_of(*text.second)) : std::nullopt, options);
}

std::vector<Encoding> Tokenizer::encode_all(const std::vector<Text>& texts,
                                            const EncodeOptions& options) const {
  std::vector<Encoding> encodings(texts.size());
  kernels::parallel_for(KernelCall("tokenize", {}), std::ssize(texts), kWorkPerText,
                        [&](kernels::Range range) {
                          for (int64_t i = range.begin; i < range.end; ++i)
                            encodings[i] = encode(texts[i], options);
                        });
  return encodings;
}

Encoding Tokenizer::assemble(Ids first, std::optional<Ids> second,
                             const EncodeOptions& options) const {
  std::vector<Piece> pieces = second ? parts_->pair : parts_->single;
  const auto is_special_piece = [](const Piece& piece) { return piece.text < 0; };
  if (!options.add_special_tokens) std::erase_if(pieces, is_special_piece);
  std::array<Ids, 2> texts{std::move(first), second ? std::move(*second) : Ids()};
  if (options.max_length > 0) {
    const int64_t specials = std::count_if(pieces.begin(), pieces.end(), is_special_piece);
    if (options.max_length < specials)
      fail<ValueError>("max_length must leave room for {} special tokens; got {}.", specials,
                       options.max_length);
    cut_to_fit(texts[0], texts[1], options.max_length - specials, parts_->cuts_left);
  }
  Encoding encoding;
  for (const Piece& piece : pieces) {
    if (is_special_piece(piece)) encoding.ids.push_back(piece.id);
    else
      encoding.ids.insert(encoding.ids.end(), texts[piece.text].begin(), texts[piece.text].end());
    encoding.type_ids.resize(encoding.ids.size(), piece.type);
  }
  return encoding;
}

std::string Tokenizer::decode(const Ids& ids) const {
  std::string text;
  for (const int64_t id : ids) {
    const std::string next = decode_next(id);
    text += text.empty() && id < vocab_size() ? parts_->tokens[id] : next;
  }
  if (parts_->strips_leading_space && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

std::string Tokenizer::decode_next(int64_t id) const {
  if (id < 0) fail<IndexError>("decode: {} is not a token's id.", id);
  if (id >= vocab_size()) return "";  // a model's table may be padded beyond its tokens
  const std::string& token = parts_->tokens[id];
  if (parts_->kind != detail::ModelKind::word_piece) return token;
  return token.starts_with(parts_->continuation) ? token.substr(parts_->continuation.size())
                                                 : " " + token;
}

int64_t Tokenizer::vocab_size() const { return std::ssize(parts_->tokens); }

std::optional<int64_t> Tokenizer::find(std::string_view token) const {
  const auto found = parts_->ids.find(token);
  return found != parts_->ids.end() ? std::optional<int64_t>(found->second) : std::nullopt;
}

bool Tokenizer::is_special(int64_t id) const {
  return id >= 0 && id < vocab_size() && parts_->is_special[id];
}

std::optional<int64_t> Tokenizer::mask_id() const {
  return first_found(*this, {token_in_role(*this, "mask_token"), "[MASK]", "<mask>"});
}

std::optional<int64_t> Tokenizer::separator_id() const {
  // Gemma has </s> too, as an HTML tag.
  return first_found(*this, {token_in_role(*this, "sep_token"), "[SEP]", "<|endoftext|>",
                             token_in_role(*this, "eos_token"), "</s>"});
}

}  // namespace stretto::data
