#include "recipes/pretrained_head.h"

#include "base/files.h"
#include "nn/models/class_head.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/learned.h"

namespace stretto::recipe {

std::vector<std::string> classes_of(const std::string& folder, int64_t count) {
  std::vector<std::string> names = detail::learned_with(folder).class_names;
  const std::string path = folder + "/config.json";
  if (!names.empty() || !detail::is_present(path)) return names;
  const Setting config = parse_json_setting(detail::read_file(path));
  const Setting* listed = config.find("label_names");
  if (listed == nullptr) listed = config.find("id2label");
  if (listed == nullptr || std::ssize(listed->items) != count) return {};
  for (int64_t i = 0; i < count; ++i)
    names.push_back((listed->is_map() ? (*listed)[std::to_string(i)] : listed->items[i]).text);
  return names;
}

bool has_head(const std::string& folder, int64_t outputs) {
  for (const std::string& path : detail::weight_paths(folder)) {
    for (const auto& [name, shape] : detail::read_index(path).shapes) {
      if ((name.starts_with("classifier.") || name.starts_with("fc.")) && shape.size() == 2 &&
          shape[0] == outputs)
        return true;
    }
  }
  return false;
}

void adopt_head(const nn::Module& net, const std::string& folder, const ModelContext& context) {
  // A run that is opened or resumed has said all this already, and brings its own head.
  const Override quiet(scope().log, context.run_folder.empty() ? scope().log : nullptr);
  const std::optional<data::TableEncoder>& table = context.table;
  if (table && table->scales_text_label)
    models::detail::rescale_head(net, 1 / table->label_stddev,
                                 -table->label_mean / table->label_stddev);
  if (!context.has_values)
    models::detail::match_classes(net, classes_of(folder, context.num_outputs()),
                                  context.class_names, folder, context.seed);
}

void give_label_units(const nn::Module& net, const ModelContext& context) {
  if (context.table && context.table->scales_text_label)
    models::detail::rescale_head(net, context.table->label_stddev, context.table->label_mean);
}

bool has_scaled_head(const std::string& folder) {
  const std::string table =
      detail::run_folder_around(folder).empty() ? "" : detail::learned_with(folder).preprocessing;
  return !table.empty() && data::TableEncoder::from_json(table).scales_text_label;
}

}  // namespace stretto::recipe
