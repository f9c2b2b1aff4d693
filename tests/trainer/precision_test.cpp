// Training in amp_int12 and `automatic`, on this processor and as if on others.
#include "base/files.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

// Wide enough for the int12 kernels, and with a chain of residual blocks.
TrainerOptions wide_run(Precision precision) {
  manual_seed(1);
  const Batch samples{{"inputs", randn({32, 3, 8, 8})}, {"labels", randint(0, 10, {32})}};
  const auto block = [] {
    return nn::Residual(nn::Sequential{nn::Conv2d(48, 48, 3, {.padding = 1}), nn::BatchNorm(48)},
                        {.activation = nn::ReLU()});
  };
  const nn::Module net =
      nn::initialize(nn::Sequential{nn::Conv2d(3, 48, 3, {.padding = 1}), block(), block(), block(),
                                    nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(48, 10)},
                     1);
  return {.model = classifier(net),
          .train = data::Loader(data::from_tensors(samples), {.batch_size = 16, .shuffle = true}),
          .optimizer = optim::SGD(net.parameters(), {.lr = 0.05, .momentum = 0.9}),
          .max_duration = 6_ba,
          .precision = precision};
}

TrainerOptions resuming(TrainerOptions options, const TemporaryFolder& folder, int64_t stop) {
  options.save_folder = folder / "run";
  options.autoresume = true;
  options.callbacks = {pause_at(stop)};
  return options;
}

Tensor losses_of(const TrainerOptions& options) {
  return tensor(logged(options).series("train/loss"));
}

std::vector<std::string> notes_of(Precision precision) {
  std::vector<std::string> notes;
  const Override listening(scope().log, [&](const std::string& line) { notes.push_back(line); });
  TrainerOptions options = stateful_run();
  options.precision = precision;
  logged(options);
  return notes;
}

TEST_CASE("amp_int12 follows fp32, and repeats bit for bit when resumed or recomputed") {
  const TrainerOptions unbroken = wide_run(Precision::amp_int12);
  CHECK(relative_error(losses_of(unbroken), losses_of(wide_run(Precision::fp32))) < 0.01);

  TrainerOptions recomputed = wide_run(Precision::amp_int12);
  recomputed.recompute_activations = true;
  logged(recomputed);
  CHECK(same_weights(recomputed, unbroken));

  const TemporaryFolder folder;
  logged(resuming(wide_run(Precision::amp_int12), folder, 3));
  const TrainerOptions resumed = resuming(wide_run(Precision::amp_int12), folder, 99);
  logged(resumed);
  CHECK(same_weights(resumed, unbroken));
}

TEST_CASE(
    "auto records its choice, and resumes with it on a processor that would choose otherwise") {
  const Precision choice = Trainer(wide_run(Precision::automatic)).state().precision;
  REQUIRE(choice != Precision::automatic);
  const TemporaryFolder folder;
  logged(resuming(wide_run(Precision::automatic), folder, 4));
  const Tensor expected = losses_of(wide_run(choice)).slice(0, 4);

  const Override older(scope().isa, available_isas().back());
  const Override no_vnni(scope().dot_instructions, false);
  const Override slowest(scope().backend, Backend::reference);
  CHECK(Trainer(wide_run(Precision::automatic)).state().precision == Precision::fp32);
  CHECK(Trainer(resuming(wide_run(Precision::automatic), folder, 99)).state().precision == choice);
  CHECK(Trainer(resuming(wide_run(Precision::amp_bf16), folder, 99)).state().precision ==
        Precision::amp_bf16);
  scope().backend = Backend::native;
  CHECK(relative_error(losses_of(resuming(wide_run(Precision::automatic), folder, 99)), expected) <
        0.01);
  CHECK(contains(detail::read_file(folder / "run/summary.json"), to_string(choice)));
}

TEST_CASE("a precision that is no faster here says so once, and auto never has to") {
  CHECK(notes_of(Precision::fp32).empty());
  CHECK(notes_of(Precision::automatic).empty());
  const Override no_bf16(scope().dot_instructions, false);
  CHECK(notes_of(Precision::automatic).empty());
  const std::vector<std::string> notes = notes_of(Precision::amp_bf16);
  REQUIRE(notes.size() == 1);
  CHECK(contains(notes[0], "no faster in amp_bf16"));
  const Override plain_loops(scope().backend, Backend::reference);
  CHECK(notes_of(Precision::amp_int12).size() == 1);
}

}  // namespace
}  // namespace stretto::testing
