// Slips in C++ that would otherwise train wrongly, or not at all, without a word.
#include "tests/support/text.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

struct TwoBranches : nn::Layer {
  nn::Module student = nn::Linear(4, 2);
  nn::Module other = nn::Sequential{nn::Linear(4, 2), nn::BatchNorm(2)};
  Parameter gain{randn({2})};
  Parameter shift{zeros({2})};
  bool lists_other = true;

  Tensor forward(const Tensor& x) override { return (student(x) + other(x)) * gain + shift; }
  void members(nn::Members& list) override {
    list.child("student", student);
    if (lists_other) list.child("other", other);
    list.parameter("gain", gain);
    list.parameter("shift", shift);
  }
};

TEST_CASE("an optimizer on another model's parameters is refused") {
  TrainerOptions options = small_run();
  options.optimizer = optim::SGD(options.model.module.clone().parameters(), {.lr = 0.1});
  CHECK_ERROR(Trainer(options).step(), ValueError, "none of the model's parameters");
}

TEST_CASE(
    "a child that members() leaves out, and a parameter that initialize leaves out, are named") {
  Notes notes;
  TwoBranches net;
  Trainer(run_of(net)).step();
  CHECK(notes.text.empty());
  net = TwoBranches();
  net.lists_other = false;
  Trainer(run_of(nn::initialize(net, 1))).step();
  check_says(notes.text, "the seed doesn't decide them: gain. Draw");
  check_says(notes.text, "4 parameter(s) that are neither trained nor saved");
}

TEST_CASE("a loss that gives the mean trains and scores as the sum does") {
  for (const int64_t microbatch : {0, 3}) {
    TrainerOptions summed = small_run();
    TrainerOptions averaged = small_run();
    summed.microbatch_size = averaged.microbatch_size = microbatch;
    averaged.model.loss = [](const Tensor& logits, const Targets& targets, const Batch& /*batch*/) {
      return cross_entropy(logits, targets);
    };
    const InMemoryLogger expected = logged(summed);
    const InMemoryLogger actual = logged(averaged);
    for (const char* key : {"train/loss", "eval/loss"})
      CHECK(relative_error(tensor(actual.series(key)), expected.series(key)) < 1e-5);
  }
}

TEST_CASE("a child in evaluation mode stays so") {
  const TwoBranches net;
  net.other.requires_grad_(false);
  net.other.eval();
  Trainer(run_of(net)).fit();
  CHECK(relative_error(net.other.state_dict().at("1.running_mean"), {0, 0}) == 0);
}

TEST_CASE(
    "a loss that isn't finite stops the run before its update, and spoiled weights aren't saved") {
  TrainerOptions options = small_run();
  const NamedTensors before = options.model.module.clone().state_dict();
  CHECK_ERROR(Trainer(options).step({{"inputs", full({2, 4}, NAN)}, {"labels", tensor({0, 1})}}),
              Error, "training diverged");
  CHECK(same_tensors(options.model.module.state_dict(), before));

  const TemporaryFolder folder;
  options.save_folder = folder.path();
  options.save_interval = 1_ba;
  options.callbacks = {OnEvent(Event::batch_end, [](State& state) {
    if (state.timestamp.batch == 2) state.model.module.parameters()[0].detach().fill_(INFINITY);
  })};
  CHECK_ERROR(Trainer(options).fit(), Error, "is no longer finite");
  CHECK(exists(folder / "checkpoints/ep0-ba1.safetensors"));
  CHECK(!exists(folder / "checkpoints/ep0-ba2.safetensors"));
}

TEST_CASE("flipping any one byte of a checkpoint is noticed") {
  TrainerOptions options = run_of(nn::Linear(4, 2));
  Trainer trainer(options);
  trainer.step();
  const std::string whole = trainer.checkpoint_bytes();
  RandomStream draws(3);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    options.load_bytes = whole;
    // A tab in the place of a space would leave the header's meaning as it is.
    options.load_bytes[at] =
        whole[at] == ' ' ? '\t' : static_cast<char>(whole[at] ^ draws.integer(1, 256));
    CHECK_THROWS_AS(Trainer{options}, FileError);
  }
  Metadata metadata;
  NamedTensors edited = decode_safetensors(whole, &metadata);
  edited.at("model/bias").fill_(7);
  options.load_bytes = encode_safetensors(edited, metadata);
  CHECK(Trainer(options).state().model.module.state_dict().at("bias")[0].item() == 7);
}

TEST_CASE("a slow run's rate is shown with its digits") {
  std::string shown;
  ProgressBar bar({.write = [&](const std::string& text) { shown += text; }});
  State state({.max_duration = 1_ba});
  state.timestamp = {.batch = 1, .sample = 1, .train_seconds = 4, .wall_seconds = 4};
  state.train_metrics["train/loss"] = 1;
  bar.on(Event::batch_end, state);
  check_says(shown, "0.25 samples/s");
}

}  // namespace
}  // namespace stretto::testing
