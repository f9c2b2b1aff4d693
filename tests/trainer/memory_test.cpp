// The host's memory, the limit, and what happens when there is no more.
#include <cstdlib>

#include "tests/algorithms/method_runs.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

struct CountedMemory {
  int64_t held = 0;
  int64_t requests = 0;
  int64_t refused = -2;  // this request fails, and so does its second try

  Allocator allocator() {
    return Allocator({[this](int64_t bytes) -> void* {
                        if (const int64_t number = requests++;
                            number == refused || number == refused + 1)
                          return nullptr;
                        held += bytes;
                        return std::aligned_alloc(64, bytes);
                      },
                      [this](void* memory, int64_t bytes) {
                        held -= bytes;
                        std::free(memory);
                      }});
  }
};

TrainerOptions deep_run() {
  nn::Sequential net{nn::Conv2d(3, 16, 3, {.padding = 1})};
  for (int i = 0; i < 35; ++i)
    net.layers.emplace_back(nn::Sequential{nn::Conv2d(16, 16, 1), nn::Tanh()});
  net.layers.insert(net.layers.end(), {nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(16, 2)});
  manual_seed(1);
  return {.model = classifier(nn::initialize(net, 1)),
          .train = data::Loader(data::from_tensors(randn({2, 3, 64, 64}), tensor({0, 1})),
                                {.prefetch = 0}),
          .max_duration = 2_ba};
}

TEST_SUITE_BEGIN("memory");

TEST_CASE("each request of a training step can fail, without a leak or a changed result") {
  for (const Problem problem : {Problem::images, Problem::bert, Problem::gpt2}) {
    CountedMemory memory;
    {
      const Override one_thread(scope().threads, 1);
      const Override counted(scope().allocator, memory.allocator());
      scope().allocator.set_caching(false);
      const auto options = [&] {
        TrainerOptions run = method_run(problem, {});
        run.train = data::Loader(run.train.dataset(), {.batch_size = 6, .prefetch = 0});
        return run;
      };
      Trainer unbroken(options());
      const int64_t before = memory.requests;
      unbroken.step();
      const int64_t in_a_step = memory.requests - before;
      CHECK(in_a_step > 50);
      unbroken.step();
      for (int64_t request = 0; request < in_a_step; ++request) {
        INFO("request ", request, " of problem ", static_cast<int>(problem));
        Trainer trainer(options());
        memory.refused = memory.requests + request;
        CHECK_THROWS_AS(trainer.step(), OutOfMemoryError);
        while (trainer.state().timestamp.batch < 2) trainer.step();
        CHECK(same_weights(trainer.state(), unbroken.state()));
      }
    }
    CHECK(memory.held == 0);
  }
}

TEST_CASE("recomputing activations changes no weight") {
  for (const Problem problem : {Problem::images, Problem::bert, Problem::gpt2}) {
    TrainerOptions options = method_run(problem, {});
    options.recompute_activations = true;
    CHECK(largest_difference(trained(options), trained(method_run(problem, {}))) == 0);
  }
}

TEST_CASE("under a limit a run shrinks its microbatch, then recomputes, or says what it needs") {
  const Override one_thread(scope().threads, 1);  // each thread has a workspace
  const auto fit_within = [](int64_t limit) {
    const Override own(scope().allocator, Allocator());
    scope().allocator.set_limit(limit);
    TrainerOptions options = deep_run();
    options.microbatch_size = kAutoMicrobatch;
    Trainer trainer(options);
    trainer.fit();
    CHECK(scope().allocator.stats().peak_reserved <= limit);
    return trainer;
  };
  // A sample's 36 activations take 256 KiB each.
  const Trainer split = fit_within(15 << 20);
  CHECK(split.state().auto_train_microbatch == 1);
  CHECK_FALSE(split.state().recompute_activations);
  const Trainer recomputed = fit_within(8 << 20);
  CHECK(recomputed.state().recompute_activations);
  CHECK(same_weights(recomputed.state(), split.state()));
  CHECK_ERROR(fit_within(2 << 20), OutOfMemoryError, "even one sample");

  const Override own(scope().allocator, Allocator());
  Trainer wide(run_of(models::mlp({4, {1024, 1024}, 2})));
  scope().allocator.set_limit(8 << 20);
  CHECK_ERROR(wide.fit(), OutOfMemoryError, "needs over 12.");
}

TEST_CASE("the cache stops growing, over many steps and over batches of changing shapes") {
  const Override own(scope().allocator, Allocator());
  TrainerOptions options = run_of(models::mlp({4, {512}, 2}));
  options.train = {};
  Trainer trainer(options);
  RandomStream draws(1);
  const auto reserved_after = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      const int64_t size = draws.integer(1, 400);
      trainer.step({{"inputs", randn({size, 4})}, {"labels", randint(0, 2, {size})}});
    }
    return scope().allocator.stats().reserved;
  };
  reserved_after(300);
  CHECK(reserved_after(300) <= 2 * scope().allocator.stats().peak_allocated + (18 << 20));
}

TEST_CASE("mapped weights equal loaded ones, take none of the limit, and never change their file") {
  const TemporaryFolder folder;
  const auto make = [] { return models::Gpt2({2048, 8, 64, 1, 2}); };
  const nn::Module saved = nn::initialize(make(), 3);
  models::save_pretrained(saved, folder.path());
  const Override own(scope().allocator, Allocator());
  const nn::Module mapped = models::from_pretrained(make, folder.path(), {.memory_map = true});
  CHECK(scope().allocator.stats().allocated == 0);
  CHECK(same_tensors(mapped.state_dict(), saved.state_dict()));

  const nn::Module loaded = models::from_pretrained(make, folder.path());
  for (const nn::Module& module : {mapped, loaded})
    Trainer({.model = language_model(module),
             .optimizer = optim::SGD(module.parameters(), {.lr = 0.1})})
        .step({{"inputs", tensor({1, 2, 3, 4}).view({1, 4})}});
  for (const auto& [name, values] : loaded.state_dict())
    CHECK(relative_error(mapped.state_dict().at(name), values, 1) < 1e-6);
  CHECK_FALSE(same_tensors(mapped.state_dict(), saved.state_dict()));
  CHECK(
      same_tensors(models::from_pretrained(make, folder.path()).state_dict(), saved.state_dict()));
}

TEST_CASE("from_pretrained draws a new head as initialize does") {
  const TemporaryFolder folder;
  const models::BertConfig config{20, 8, 1, 2, 12, 12};
  models::save_pretrained(models::Bert(config), folder.path());
  const auto make = [&] { return models::BertClassifier(config, 3); };
  const nn::Module expected = nn::initialize(make(), 7);
  models::load_pretrained(expected, folder.path());
  CHECK(same_tensors(models::from_pretrained(make, folder.path(), {.seed = 7}).state_dict(),
                     expected.state_dict()));
}

TEST_CASE("a limit that is set late gives the cache back, and holds") {
  const Override own(scope().allocator, Allocator());
  const Tensor kept = empty({1 << 20}, DType::u8);
  empty({100 << 20}, DType::u8);
  scope().allocator.set_limit(10 << 20);
  CHECK(scope().allocator.stats().reserved <= 2 << 20);
  CHECK(ones({3}).sum().item() == 3);
  CHECK_ERROR(empty({20 << 20}, DType::u8), OutOfMemoryError, "a limit of 10.0 MiB");
}

TEST_CASE("a run with mapped weights resumes under a limit that they exceed") {
  const Override one_thread(scope().threads, 1);
  const TemporaryFolder folder;
  const auto make = [] { return models::BertClassifier({20, 128, 8, 2, 512, 12}, 2); };  // 6 MiB
  models::save_pretrained(make(), folder / "base");
  const Override own(scope().allocator, Allocator());
  scope().allocator.set_limit(5 << 20);
  for (const int64_t batch : {1, 2}) {
    const nn::Module net = models::from_pretrained(make, folder / "base", {.memory_map = true});
    Trainer trainer({.model = classifier(net),
                     .optimizer = optim::AdamW(net.parameters()),
                     .algorithms = {algorithms::Lora()},
                     .save_folder = folder / "run",
                     .autoresume = true});
    trainer.cancel();
    trainer.step({{"inputs", tensor({1, 2}).view({1, 2})}, {"labels", tensor({1})}});
    CHECK(trainer.state().timestamp.batch == batch);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
