// What freeze_blocks freezes, and that its cache changes the work but not the result.
#include "tests/algorithms/method_runs.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

constexpr int64_t kTexts = 200;

// Pairs of texts have the same ids, and differ in their token types or their lengths alone.
data::Dataset similar_texts() {
  const Tensor ids = randint(0, 20, {kTexts / 2, 12});
  const Tensor lengths = randint(10, 12, {kTexts / 2});
  const Tensor is_longer = arange(kTexts / 2) % 2;
  const Tensor types = zeros_like(ids);
  return data::from_tensors(
      Batch{{"inputs", cat({ids, ids})},
            {"lengths", cat({lengths, lengths + is_longer})},
            {"token_type_ids", cat({types, types + 1 - is_longer.unsqueeze(1)})},
            {"labels", randint(0, 3, {kTexts})}});
}

// It adds the tokens that pass through the first block in training to `tokens`.
TrainerOptions fine_tuning(const std::string& family_name, const FreezeBlocksOptions& freezing,
                           int64_t& tokens) {
  manual_seed(4);
  const std::string json = formatted(R"({{"model_type": "{}", "vocab_size": 20, "hidden_size": 8,
      "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 12,
      "pad_token_id": 1, "initializer_range": 0.3}})",
                                     family_name);
  const models::ModelFamily family = models::find_family(models::builtin_families(), json);
  const nn::Module net =
      family.build(models::HeadKind::classification, family.read_config(json), {.num_labels = 3});
  nn::Module& first = algorithms::Surgeon(net).all<models::Encoder>().at(0)->layers[0];
  first = nn::Sequential{nn::Lambda([&tokens](const Tensor& x) {
                           if (scope().grad_enabled) tokens += x.size(0);
                           return x;
                         }),
                         first};
  const data::Dataset texts = similar_texts();
  return {.model = classifier(net),
          .train = data::Loader(texts, {.batch_size = 50, .shuffle = true}),
          .eval = data::Loader(texts.subset(0, 8)),
          .optimizer = optim::SGD(net.parameters(), {.lr = 0.1}),
          .algorithms = {algorithms::FreezeBlocks(freezing)},
          .max_duration = 3_ep};
}

TEST_SUITE_BEGIN("methods");

TEST_CASE("freeze_blocks trains the later blocks and the head, and nothing else") {
  int64_t tokens = 0;
  const TrainerOptions options = fine_tuning("bert", {}, tokens);
  const NamedTensors before = options.model.module.clone().state_dict();
  for (const auto& [name, values] : trained(options).weights) {
    if (name.ends_with("key.bias")) continue;  // softmax cancels its gradient
    INFO(std::string(name));
    const bool is_early = name.starts_with("bert.embeddings") ||
                          name.starts_with("bert.encoder.layer.0") ||
                          name.starts_with("bert.encoder.layer.1");
    CHECK(equal(values, before.at(name)) == is_early);
  }
  CHECK(functional::freeze_blocks(models::Gpt2({20, 4, 8, 3, 2}), 0.7) == 2);
  CHECK_ERROR(functional::freeze_blocks(options.model.module, 1.5), ValueError, "share");
}

TEST_CASE("cached blocks run once for each text that fits, and train the same model") {
  for (const auto& [family, share] :
       {std::pair("bert", 0.5), {"bert", 1.0}, {"mpnet", 0.25}, {"modernbert", 0.75}}) {
    INFO(std::string(family), " with ", double{share});
    int64_t uncached = 0;
    int64_t cached = 0;
    int64_t partly = 0;
    const Trained expected = trained(fine_tuning(family, {share, 0}, uncached));
    CHECK(largest_difference(trained(fine_tuning(family, {share}, cached)), expected) < 1e-4);
    CHECK(largest_difference(trained(fine_tuning(family, {share, 1}, partly)), expected) < 1e-4);
    CHECK(3 * cached == uncached);
    CHECK(cached < partly);
    CHECK(partly < uncached);
  }
}

TEST_CASE("a checkpoint holds the cache, until the run is over") {
  const TemporaryFolder folder;
  int64_t unbroken = 0;
  int64_t broken = 0;
  const Trained expected = trained(fine_tuning("bert", {}, unbroken));
  Trained resumed;
  for (const int64_t stop : {2, 7, 99}) {
    TrainerOptions options = fine_tuning("bert", {}, broken);
    options.save_folder = folder / "run";
    options.autoresume = true;
    options.callbacks = {pause_at(stop)};
    resumed = trained(options);
    CHECK(options.algorithms[0]->state_dict().empty() == (stop == 99));
  }
  CHECK(same_tensors(resumed.weights, expected.weights));
  CHECK(broken == unbroken);
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
