#include "recipes/yaml.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

enum class Border : std::uint8_t { zeros, mirror };

struct FilterOptions {
  int64_t taps = 3;
  double gain = 1;
  bool is_causal = false;
  Border border = Border::zeros;
  std::optional<bool> normalize = true;
  std::string name = "box";
  std::vector<double> weights;
  std::vector<std::string> layers = {"a"};
  Time start = 2_ep;
  int limit = 0;

  bool operator==(const FilterOptions&) const = default;
};

void fields(FilterOptions& o, Fields& list) {
  list.add("taps", o.taps).within(1, 99);
  list.add("gain", o.gain).above(0);
  list.add("is_causal", o.is_causal);
  list.add("border", o.border, "", {{"zeros", Border::zeros}, {"mirror", Border::mirror}});
  list.add("normalize", o.normalize);
  list.add("name", o.name);
  list.add("weights", o.weights).at_least(0).below(1);
  list.add("layers", o.layers);
  list.add("start", o.start);
  list.add("limit", o.limit).at_least(1).null_is(0);
}

FilterOptions filter_from(const std::string& yaml) {
  return read_fields<FilterOptions>(recipe::parse_yaml("filter: " + yaml, "it")["filter"]);
}

FilterOptions random_filter(RandomStream& random) {
  const auto below = [&](int count) { return static_cast<int>(random.uniform() * count); };
  FilterOptions o{1 + below(99), std::exp(40 * random.uniform() - 20), below(2) == 0,
                  static_cast<Border>(below(2))};
  o.normalize = below(3) > 0 ? std::optional(below(2) == 0) : std::nullopt;
  o.name = std::array{"12", "true", "*.x", "a b: c"}[below(4)];
  o.weights.resize(below(13));
  for (double& weight : o.weights) weight = random.uniform();
  o.layers = std::vector<std::string>{"*.key", "fc"};
  o.layers.resize(below(3));
  o.start = {random.uniform(), TimeUnit::duration};
  o.limit = below(3);
  return o;
}

TEST_CASE("fields: a map sets the members that it names, and leaves the rest") {
  CHECK(filter_from("{taps: 1e1, border: mirror, weights: 0.5, start: 7ba, limit: null}") ==
        FilterOptions{.taps = 10, .border = Border::mirror, .weights = {0.5}, .start = 7_ba});
}

TEST_CASE("fields: a whole real is written as a real") {
  const std::string json = to_json(write_fields(FilterOptions{.gain = 10000}));
  CHECK(contains(json, "\"gain\": 10000.0,"));
  CHECK(contains(json, "\"taps\": 3,"));
}

TEST_CASE("fields: a bad value is refused under its key") {
  CHECK_ERROR(filter_from("{taps: 100}"), ValueError,
              "filter.taps must be from 1 to 99; got '100'");
  CHECK_ERROR(filter_from("{taps: 2.5}"), ValueError, "filter.taps must be a whole number");
  CHECK_ERROR(filter_from("{gain: 0}"), ValueError, "filter.gain must be above 0");
  CHECK_ERROR(filter_from("{weights: [0, 1]}"), ValueError,
              "filter.weights[1] must be at least 0 and below 1");
  CHECK_ERROR(filter_from("{border: wrap}"), ValueError,
              "filter.border must be one of zeros, mirror");
  CHECK_ERROR(filter_from("{limit: 0}"), ValueError, "filter.limit must be at least 1");
  CHECK_ERROR(filter_from("{limit: 3e9}"), ValueError, "filter.limit must be a smaller number");
  CHECK_ERROR(filter_from("{name: null}"), ValueError, "filter.name must be");
  CHECK_ERROR(filter_from("{tapz: 1}"), ValueError, "Did you mean 'filter.taps'?");
  CHECK_ERROR(check_fields("blur", FilterOptions{.gain = NAN}), ValueError,
              "blur: gain must be above 0");
  CHECK_ERROR(check_fields("blur", FilterOptions{.gain = INFINITY}), ValueError,
              "blur: gain must be");
}

TEST_CASE("fields: options come back whole from YAML, from JSON and from a surgery's record") {
  static FilterOptions seen;
  const algorithms::Procedure<FilterOptions> surgery{
      "filter", algorithms::Turn::swapping,
      [](algorithms::Surgeon& surgeon, const FilterOptions& o) {
        seen = o;
        ++surgeon.changed;
      }};
  nn::SurgeryRegistry registry;
  surgery.algorithm({}).add_to(registry);
  RandomStream random(5);
  for (int trial = 0; trial < 100; ++trial) {
    const FilterOptions options = random_filter(random);
    const Setting map = write_fields(options);
    INFO(to_string(map));
    CHECK(read_fields<FilterOptions>(recipe::parse_yaml(recipe::to_yaml(map), "it")) == options);
    CHECK(filter_from(to_string(map)) == options);
    CHECK(read_fields<FilterOptions>(parse_json_setting(to_json(map))) == options);
    const nn::Module model = nn::ReLU();
    surgery(model, options);
    seen = {};
    nn::replay_surgery(nn::ReLU(), nn::surgery_metadata(model), registry);
    CHECK(seen == options);
  }
}

}  // namespace
}  // namespace stretto::testing
