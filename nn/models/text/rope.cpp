#include "nn/models/text/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/format.h"

namespace stretto::models {
namespace {

// "linear" slows every frequency by `factor` (Chen et al., 2023). "llama3" slows only the pairs
// that turn few times within the original context (Grattafiori et al., 2024).
struct RopeScaling {
  std::string rope_type = "default";
  double factor = 1;
  double low_freq_factor = 0;
  double high_freq_factor = 0;
  int64_t original_max_position_embeddings = 0;
};

// The keys depend on the type.
void fields(RopeScaling& s, Fields& list) {
  list.add("rope_type", s.rope_type);
  if (s.rope_type == "default") return;
  list.add("factor", s.factor, "how many times longer the context is").at_least(1).required();
  if (s.rope_type == "linear") return;
  list.add("low_freq_factor", s.low_freq_factor, "pairs with fewer turns are slowed in full")
      .above(0)
      .required();
  list.add("high_freq_factor", s.high_freq_factor, "pairs with more turns are not slowed")
      .above(0)
      .required();
  list.add("original_max_position_embeddings", s.original_max_position_embeddings).at_least(1);
}

// Removes a map's entry, and returns it. Null if there was none.
Setting take_entry(Setting& map, const std::string& key) {
  const Setting* found = map.find(key);
  if (found == nullptr) return {};
  Setting value = *found;
  std::erase_if(map.items, [&](const Setting& item) { return item.key == key; });
  return value;
}

void require_whole_heads(const Setting& partial_rotary_factor) {
  if (!partial_rotary_factor.is_null() && partial_rotary_factor.real() != 1)
    partial_rotary_factor.refuse("1, since Stretto rotates whole heads");
}

RopeScaling read_rope_scaling(Setting given, int64_t max_position_embeddings) {
  RopeScaling scaling{.original_max_position_embeddings = max_position_embeddings};
  if (given.is_null()) return scaling;
  const Setting old_type = take_entry(given, "type");
  if (const Setting new_type = take_entry(given, "rope_type"); !new_type.is_null())
    scaling.rope_type = new_type.string();
  else if (!old_type.is_null()) scaling.rope_type = old_type.string();
  const std::vector<std::string> known{"default", "linear", "llama3"};
  if (std::ranges::count(known, scaling.rope_type) == 0)
    refuse_unknown("rope type", scaling.rope_type, known);
  require_whole_heads(take_entry(given, "partial_rotary_factor"));
  scaling = read_fields(given, scaling);
  if (scaling.rope_type == "llama3" && scaling.high_freq_factor <= scaling.low_freq_factor)
    given["high_freq_factor"].refuse("above low_freq_factor");
  return scaling;
}

// The share of a frequency that is left unscaled.
double unscaled_share(const RopeScaling& s, double frequency) {
  if (s.rope_type != "llama3") return 0;
  const double turns =
      static_cast<double>(s.original_max_position_embeddings) * frequency / (2 * std::numbers::pi);
  return std::clamp((turns - s.low_freq_factor) / (s.high_freq_factor - s.low_freq_factor), 0.0,
                    1.0);
}

}  // namespace

// Where a file has both spellings, the same one wins as in transformers.
Setting with_rope_keys(Setting config) {
  require_whole_heads(take_entry(config, "partial_rotary_factor"));
  const Setting parameters = take_entry(config, "rope_parameters");
  Setting scaling = take_entry(config, "rope_scaling");
  if (scaling.is_null() || (scaling.is_map() && scaling.items.empty())) scaling = parameters;
  // An entry keeps its path in the file, for errors.
  const auto put = [&](Setting value, const char* key) {
    value.key = key;
    config.entry(key) = std::move(value);
  };
  if (const Setting theta = take_entry(scaling, "rope_theta"); !theta.is_null())
    put(theta, "rope_theta");
  put(scaling, "rope_scaling");
  return config;
}

Setting checked_rope_scaling(const Setting& scaling, int64_t max_position_embeddings) {
  const RopeScaling read = read_rope_scaling(scaling, max_position_embeddings);
  return read.rope_type == "default" ? Setting() : write_fields(read);
}

std::vector<double> rope_frequencies(int64_t head_size, double theta, const Setting& scaling) {
  const RopeScaling s = read_rope_scaling(scaling, 0);
  std::vector<double> frequencies;
  for (int64_t i = 0; i < head_size; i += 2) {
    const double plain = std::pow(theta, -static_cast<double>(i) / static_cast<double>(head_size));
    frequencies.push_back(std::lerp(plain / s.factor, plain, unscaled_share(s, plain)));
  }
  return frequencies;
}

}  // namespace stretto::models
