#include "recipes/entries/sentence_pooling.h"

#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "recipes/options.h"
#include "stretto/data/hub.h"

namespace stretto::recipe {
namespace {

// In the order of models::Pooling: its name today, and its flag in older files.
constexpr std::array<std::pair<const char*, const char*>, 4> kPoolings = {
    {{"cls", "pooling_mode_cls_token"},
     {"mean", "pooling_mode_mean_tokens"},
     {"max", "pooling_mode_max_tokens"},
     {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"}}};

Setting json_file(const std::string& path) {
  return Setting{.path = path}.naming_errors(
      [&] { return parse_json_setting(detail::read_file(path)); });
}

std::string pooling_in(const Setting& config) {
  std::vector<std::string> modes;
  for (const Setting& item : config.items) {
    if (item.key == "pooling_mode") from_setting(item, modes);
    if (!item.key.starts_with("pooling_mode_") || !item.boolean()) continue;
    const auto known = std::ranges::find(
        kPoolings, item.key, [](const auto& names) { return std::string(names.second); });
    modes.push_back(known != kPoolings.end() ? known->first : item.key);
  }
  if (modes.size() > 1)
    fail<ValueError>("it pools in several ways at once, {}, and Stretto in one.", join(modes));
  return modes.empty() ? "mean" : modes[0];
}

// Under a recipe's keys.
Setting published_pooling(const std::string& source) {
  if (const std::string own = source + "/" + kRecipeFile; detail::is_present(own))
    return parse_yaml(detail::read_file(own), own)["model"];
  Setting keys{Setting::Kind::map};
  const std::string folder = hub::fetch(source, hub::Files::pooling);
  if (!detail::is_present(folder + "/modules.json")) return keys;
  keys.entry("normalize").assign(to_setting(false));
  for (const Setting& step : json_file(folder + "/modules.json").items) {
    const std::string& type = step["type"].string();
    if (type.ends_with(".Normalize")) keys.entry("normalize").assign(to_setting(true));
    else if (type.ends_with(".Pooling"))
      keys.entry("pooling").assign(
          to_setting(pooling_in(json_file(folder + "/1_Pooling/config.json"))));
    else if (!type.ends_with(".Transformer"))
      fail<ValueError>("its modules.json has a {}, and Stretto has only pooling and normalising.",
                       type);
  }
  if (const std::string path = folder + "/sentence_bert_config.json"; detail::is_present(path)) {
    const Setting config = json_file(path);
    if (const Setting* lowers = config.find("do_lower_case");
        lowers != nullptr && lowers->text == "true")
      fail<ValueError>("'{}' sets do_lower_case, which Stretto leaves to the tokenizer.", path);
    if (const Setting* length = config.find("max_seq_length"))
      keys.entry("max_length").assign(*length);
  }
  return keys;
}

}  // namespace

void PoolingKeys::add_to(Fields& list) {
  list.add(
      "pooling", pooling,
      "mean, cls, max or mean_sqrt_len_tokens; by default the pretrained model's, or else mean");
  list.add(
      "normalize", normalize,
      "whether an embedding has length 1; by default as the pretrained model has it, or else true");
}

void PoolingKeys::apply_to(const nn::Module& encoder) const {
  auto* net = encoder.as<models::Encoder>();
  if (net == nullptr)
    fail<ValueError>("only an encoder can embed texts, and this is a {}.",
                     encoder.layer().describe());
  const auto known = std::ranges::find(kPoolings, pooling.is_null() ? "mean" : pooling.text,
                                       [](const auto& names) { return std::string(names.first); });
  if (known == kPoolings.end()) pooling.refuse("one of mean, cls, max and mean_sqrt_len_tokens");
  net->pooling = static_cast<models::Pooling>(known - kPoolings.begin());
  net->normalizes = normalize.value_or(true);
}

void complete_pooling(Setting& recipe) {
  const Setting source = recipe["model"]["pretrained"];
  if (source.is_null()) return;
  const Setting published =
      source.naming_errors([&] { return published_pooling(source.string()); });
  for (const auto& [section, key] :
       {std::pair("model", "pooling"), {"model", "normalize"}, {"data", "max_length"}}) {
    const Setting* own = recipe[section].find(key);
    if (own != nullptr && own->is_null() && published.find(key) != nullptr)
      recipe.entry(section).entry(key).assign(published[key]);
  }
}

void write_pooling(const models::Encoder& encoder, int64_t max_length, const std::string& folder) {
  using detail::Json;
  const auto write = [&](const char* name, const Json& json) {
    detail::write_file(folder + "/" + name, detail::dump_json(json, 2) + "\n");
  };
  Json steps = Json::array();
  for (const auto& [path, type] :
       {std::pair("", "Transformer"), {"1_Pooling", "Pooling"}, {"2_Normalize", "Normalize"}}) {
    if (steps.size() == 2 && !encoder.normalizes) break;
    detail::make_folder(folder + "/" + path);
    steps.push_back({{"idx", steps.size()},
                     {"name", std::to_string(steps.size())},
                     {"path", path},
                     {"type", formatted("sentence_transformers.models.{}", type)}});
  }
  const Setting config = encoder.origin().config;
  Json pooling = {{"word_embedding_dimension",
                   config[config.find("dim") != nullptr ? "dim" : "hidden_size"].integer()}};
  for (std::size_t i = 0; i < kPoolings.size(); ++i)
    pooling[kPoolings.at(i).second] = encoder.pooling == static_cast<models::Pooling>(i);
  write("modules.json", steps);
  write("1_Pooling/config.json", pooling);
  write("sentence_bert_config.json", {{"max_seq_length", max_length}, {"do_lower_case", false}});
}

}  // namespace stretto::recipe
