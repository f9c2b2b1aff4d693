// Settings to and from YAML.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <sstream>

#include "base/format.h"
#include "recipes/yaml.h"

namespace stretto::recipe {
namespace {

// Aliases can make a few lines stand for an endless or enormous tree.
constexpr int kMaxDepth = 16;
constexpr int kMaxValues = 10'000;

class Converter {
 public:
  explicit Converter(const std::string& source) : source_(source) {}

  Setting convert(const YAML::Node& node, int depth) {
    if (depth > kMaxDepth || ++values_ > kMaxValues)
      fail<FileError>("{} is more than {} levels deep or has more than {} values.", source_,
                      kMaxDepth, kMaxValues);
    if (node.IsScalar()) return Setting::scalar(node.Scalar());
    if (!node.IsMap() && !node.IsSequence()) return {};
    Setting parent{node.IsMap() ? Setting::Kind::map : Setting::Kind::list};
    for (const auto& item : node) {
      Setting child =
          convert(node.IsMap() ? item.second : static_cast<const YAML::Node&>(item), depth + 1);
      if (node.IsMap()) child.key = item.first.as<std::string>();
      if (parent.find(child.key) != nullptr)
        fail<FileError>("{}, line {}: the key '{}' appears twice. Keep one.", source_,
                        item.first.Mark().line + 1, child.key);
      parent.items.push_back(std::move(child));
    }
    return parent;
  }

 private:
  const std::string& source_;
  int values_ = 0;
};

struct IgnoredEvents final : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark) override {}
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnMapEnd() override {}
};

// At a stray comma yaml-cpp finds empty documents without end, so they are counted first.
void require_an_end(const std::string& text, const std::string& source) {
  constexpr int kMaxDocuments = 16;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  IgnoredEvents handler;
  for (int documents = 0; documents <= kMaxDocuments; ++documents) {
    if (!parser.HandleNextDocument(handler)) return;
  }
  fail<FileError>("{} is not valid YAML: it has a stray comma, or over {} documents.", source,
                  kMaxDocuments);
}

void emit(const Setting& setting, YAML::Emitter& out) {
  if (setting.is_null()) {
    out << YAML::LowerNull << YAML::Null;
  } else if (setting.kind == Setting::Kind::scalar) {
    out << setting.text;
  } else {
    const bool is_plain_list =
        !setting.is_map() && (setting.items.empty() || !setting.items[0].is_map());
    if (is_plain_list) out << YAML::Flow;
    out << (setting.is_map() ? YAML::BeginMap : YAML::BeginSeq);
    for (const Setting& item : setting.items) {
      if (setting.is_map()) out << YAML::Key << item.key << YAML::Value;
      emit(item, out);
    }
    out << (setting.is_map() ? YAML::EndMap : YAML::EndSeq);
  }
}

}  // namespace

Setting parse_yaml(const std::string& text, const std::string& source) {
  try {
    require_an_end(text, source);
    Setting root;
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (document.IsNull()) continue;
      if (!root.is_null())
        fail<FileError>("{}, line {}: a second YAML document starts here. Keep one.", source,
                        document.Mark().line + 1);
      root.assign(Converter(source).convert(document, 0));
    }
    return root;
  } catch (const YAML::Exception& error) {
    fail<FileError>(
        "{}, line {}: this is not valid YAML ({}). Check the brackets, and indent with spaces.",
        source, error.mark.line + 1, error.msg);
  }
}

std::string to_yaml(const Setting& setting) {
  YAML::Emitter out;
  emit(setting, out);
  return out.c_str() + std::string("\n");
}

}  // namespace stretto::recipe
