// What happens inside one batch: microbatches, precision, SAM.
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

// Runs out of memory whenever a microbatch has more than `most` samples, after the forward pass.
OnEvent memory_for(int64_t most, Event event = Event::before_backward) {
  return {event, [most](const State& state) {
            if (state.batch.size() > most) throw OutOfMemoryError("too many samples.");
          }};
}

TEST_CASE("each token weighs the same, however sequences are split") {
  const auto gradient_with = [](int64_t microbatch_size) {
    const nn::Module net = nn::initialize(nn::Conv1d(2, 3, 1), 1);
    manual_seed(1);
    const Batch batch{{"inputs", randn({2, 2, 100})}, {"labels", randint(0, 3, {2, 100})}};
    batch["labels"][0].slice(0, 10).fill_(kIgnoreIndex);
    const Tensor expected = grad(
        cross_entropy(net(batch["inputs"]), batch["labels"], {.reduction = Reduction::sum}) / 110,
        {net.parameters()[0]})[0];
    logged({.model = classifier(net),
            .train = data::Loader(data::from_tensors(batch)),
            .microbatch_size = microbatch_size});
    return relative_error(net.parameters()[0].grad(), expected);
  };
  CHECK(gradient_with(1) < 1e-5);
  CHECK(gradient_with(2) < 1e-5);
}

TEST_CASE("auto microbatching rolls a failed try back, and remembers the size") {
  const TemporaryFolder folder;
  TrainerOptions fixed = stateful_run();
  fixed.microbatch_size = 2;
  TrainerOptions automatic = stateful_run();
  automatic.microbatch_size = kAutoMicrobatch;
  automatic.callbacks = {memory_for(3), memory_for(7, Event::eval_after_forward),
                         memory_for(2, Event::predict_after_forward)};
  automatic.save_folder = folder.path();
  const InMemoryLogger expected = logged(fixed);
  const InMemoryLogger log = logged(automatic);
  CHECK(same_weights(fixed, automatic));
  CHECK(equal(tensor(log.series("train/accuracy")), tensor(expected.series("train/accuracy"))));
  CHECK(log.series("eval/loss").back() == doctest::Approx(expected.series("eval/loss").back()));

  automatic.autoresume = true;
  Trainer resumed(automatic);
  CHECK(resumed.state().auto_train_microbatch == 2);
  CHECK(relative_error(resumed.predict(automatic.eval[0].loader),
                       Trainer(fixed).predict(fixed.eval[0].loader)) < 1e-6);

  fixed = small_run();
  fixed.callbacks = {memory_for(0)};
  CHECK_ERROR(logged(fixed), OutOfMemoryError, "set microbatch_size");
  fixed.microbatch_size = kAutoMicrobatch;
  CHECK_ERROR(logged(fixed), OutOfMemoryError, "even one sample");
}

TEST_CASE("auto microbatching fits a real limit") {
  const Override own_pool(scope().allocator, Allocator());
  TrainerOptions options =
      run_of(models::mlp({.in_features = 4, .hidden = {4096}, .num_classes = 2}));
  options.train = data::Loader(points(2048), {.batch_size = 1024});  // 16 MiB for each activation
  options.microbatch_size = kAutoMicrobatch;
  scope().allocator.set_limit(12 << 20);
  Trainer trainer(options);
  trainer.fit();
  CHECK((trainer.state().auto_train_microbatch >= 32 &&
         trainer.state().auto_train_microbatch <= 256));
  CHECK(scope().allocator.stats().peak_reserved <= 12 << 20);
}

TEST_CASE("mixed precision stores activations in 16 bits, keeps f32 weights, and follows fp32") {
  const Tensor exact = tensor(logged(stateful_run()).series("train/loss"));
  for (const auto& [precision, dtype] :
       {std::pair(Precision::amp_bf16, DType::bf16), std::pair(Precision::amp_fp16, DType::f16)}) {
    TrainerOptions options = stateful_run();
    options.precision = precision;
    options.callbacks = {
        OnEvent(Event::fit_start, [](State& state) { state.loss_scale.factor = 1024; }),
        OnEvent(Event::after_backward, [dtype = dtype](const State& state) {
          CHECK(state.outputs.dtype() == dtype);
          CHECK(state.model.module.parameters()[0].grad().dtype() == DType::f32);
        })};
    CHECK(relative_error(tensor(logged(options).series("train/loss")), exact) < 0.02);
  }

  const nn::Module resnet =
      nn::Sequential{nn::Residual(nn::Sequential{nn::Conv2d(3, 3, 1), nn::BatchNorm(3)}),
                     models::resnet_cifar({.depth = 8})};
  const auto bytes_kept = [&](Precision precision) {
    const Tensor x = randn({16, 3, 16, 16});
    const Override chosen(scope().precision, precision);
    const int64_t before = scope().allocator.stats().allocated;
    const Tensor loss = sum(resnet(x));
    return static_cast<double>(scope().allocator.stats().allocated - before);
  };
  CHECK(bytes_kept(Precision::amp_bf16) < 0.65 * bytes_kept(Precision::fp32));
}

TEST_CASE("an fp16 overflow skips the step and halves the scale; clean steps double it") {
  TrainerOptions options = stateful_run();
  options.precision = Precision::amp_fp16;
  const NamedTensors before = options.model.module.clone().state_dict();
  Trainer trainer(options);
  trainer.state().loss_scale = {0x1p40, 7};
  trainer.fit(2_ba);
  CHECK(same_tensors(options.model.module.state_dict(), before));
  CHECK(trainer.state().loss_scale.factor == 0x1p38);
  trainer.state().loss_scale = {8, 1999};
  trainer.fit(1_ba);
  CHECK(trainer.state().loss_scale.factor == 16);
  CHECK(!same_tensors(options.model.module.state_dict(), before));
}

TEST_CASE("SAM's second pass replays the random numbers and updates nothing twice") {
  // With no distance to move, it must then be the plain optimizer exactly.
  TrainerOptions plain = stateful_run();
  TrainerOptions sam = stateful_run();
  int passes = 0;
  sam.algorithms = {algorithms::SAM({.rho = 0, .interval = 2})};
  sam.callbacks = {OnEvent(Event::after_backward, [&](State& /*state*/) { ++passes; })};
  CHECK(
      equal(tensor(logged(plain).series("train/loss")), tensor(logged(sam).series("train/loss"))));
  CHECK(same_weights(plain, sam));
  CHECK(passes == 4 + 2);
}

TEST_CASE("batch rules count tokens, and loaded samples apart from trained ones") {
  TrainerOptions options = small_run();
  options.batch_rules.count_tokens = [](const Batch& batch) { return 10 * batch.size(); };
  int slices = 0;
  options.batch_rules.slice = [&](const Batch& batch, int64_t begin, int64_t end) {
    ++slices;
    return batch.slice(begin, end);
  };
  options.algorithms = {OnEvent(Event::after_dataloader,
                                [](State& state) { state.batch = state.batch.slice(0, 4); })};
  options.max_duration = 200_tok;
  options.microbatch_size = 2;
  options.eval = {};
  const Timestamp end = logged(options).records.back().timestamp;
  CHECK(Shape{end.batch, end.sample, end.token, end.trained_sample, end.trained_token} ==
        Shape{3, 24, 240, 12, 120});
  CHECK(slices == 6);
}

TEST_CASE("scale_schedule_ratio scales the run, the milestones and, if asked, all the warm-up") {
  const auto rates = [](bool scale_warmup) {
    TrainerOptions options = small_run();
    options.max_duration = 4_ep;
    options.scale_schedule_ratio = 0.5;
    options.scheduler = optim::multistep_with_warmup({4_ba, 0, scale_warmup}, {3_ep}, 0.5);
    return tensor(logged(options).series("lr")) * 10;
  };
  CHECK(relative_error(rates(false), {0, 0.25, 0.5, 0.75, 1, 1, 0.5, 0.5}) < 1e-12);
  CHECK(relative_error(rates(true), {0, 0.5, 1, 1, 1, 1, 0.5, 0.5}) < 1e-12);
}

}  // namespace
}  // namespace stretto::testing
