// The `host` data set, which only describes the batches that a program feeds.
#include "recipes/entries/entries.h"

namespace stretto::recipe {
namespace {

struct HostKeys {
  std::vector<int64_t> input_shape = {1};
  std::optional<int64_t> num_classes;
};

void fields(HostKeys& o, Fields& list) {
  list.add("input_shape", o.input_shape, "the sizes of one sample").at_least(1);
  list.add("num_classes", o.num_classes, "without it, each label is a value").within(2, 1e6);
}

void describe_batches(Setting& recipe, ModelContext& context) {
  const auto o = read_fields(recipe["data"], HostKeys(), /*ignores_others=*/true);
  context.input_shape = Shape(o.input_shape);
  context.has_values = !o.num_classes;
  context.class_names.clear();
  for (int64_t i = 0; i < o.num_classes; ++i) context.class_names.push_back(std::to_string(i));
}

}  // namespace

void add_host_data(Catalogue& catalogue) {
  // It has no loader, so it doesn't take the loader's keys that `add_data` adds.
  catalogue.data.add(
      {{"host", "batches that a program feeds through the C API", HostKeys(),
        [](const HostKeys& /*options*/, const ModelContext& /*known*/) { return DataSource(); }},
       {.target = Task::Target::any, .has_text = true, .prepare = describe_batches}});
}

}  // namespace stretto::recipe
