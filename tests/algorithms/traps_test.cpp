// Where Composer's methods go wrong, and bad input.
#include "tests/algorithms/method_runs.h"
#include "tests/trainer/small_run.h"

namespace stretto::testing {
namespace {

using namespace algorithms;

NamedTensors copy_of(const nn::Module& module) { return module.clone().state_dict(); }

TEST_SUITE_BEGIN("methods");

TEST_CASE("labels are mixed and then smoothed, in either listed order") {
  const Method mixing{"mixup", "alpha: 4"};
  const Method smoothing{"label_smoothing", "smoothing: 0.3"};
  for (const std::vector<Method>& order :
       {std::vector{mixing, smoothing}, std::vector{smoothing, mixing}}) {
    TrainerOptions options = method_run(Problem::images, order);
    options.callbacks = {OnEvent(Event::after_loss, [](State& s) {
      const Tensor mixed =
          lerp(one_hot(s.batch["labels"], 3) * 1.0, one_hot(s.batch["partner_labels"], 3) * 1.0,
               s.batch["partner_weight"].unsqueeze(1));
      CHECK(relative_error(s.loss, -sum((0.7 * mixed + 0.1) * log_softmax(s.outputs, 1)) / 6) <
            1e-5);
    })};
    CHECK(trained(options).losses.size() == 9);
  }
}

TEST_CASE("stochastic depth's warm-up ends at its target") {
  const nn::Module net = nn::Sequential{
      nn::Linear(4, 2), nn::Residual(nn::Lambda([](const Tensor& x) { return ones_like(x); }))};
  TrainerOptions options = run_of(net);
  options.algorithms = {StochasticDepth({.drop_rate = 0.4, .drop_warmup = 2_ba})};
  logged(options);
  net.eval();
  CHECK(relative_error(net.submodule("1")(zeros({1, 2})), {0.6, 0.6}) < 1e-6);
}

TEST_CASE("factorising keeps the largest singular values, and gating keeps the trained layers") {
  const nn::Module net = nn::Sequential{nn::Conv2d(8, 8, 3), nn::Flatten(), nn::Linear(8, 8)};
  {
    const auto guard = no_grad();
    net.parameters()[0].copy_(matmul(randn({8, 2}), randn({2, 72})).view({8, 8, 3, 3}));
    net.parameters()[2].copy_(eye(8) * tensor({1, 9, 2, 8, 3, 7, 4, 5}));
  }
  const Tensor x = randn({2, 8, 3, 3});
  const Tensor convolved = net.submodule("0")(x);
  const Tensor bias = net.parameters()[3].clone();
  CHECK(functional::apply_factorization(net, {true, true, 8, 2, 8, 3}) == 2);
  CHECK(relative_error(net.submodule("0")(x), convolved) < 1e-5);
  CHECK(relative_error(net.submodule("2")(eye(8)),
                       eye(8) * tensor({0, 9, 0, 8, 0, 7, 0, 0}) + bias) < 1e-5);

  const nn::Module bert = models::Bert({9, 4, 1, 2, 6});
  const NamedTensors before = copy_of(bert);
  functional::apply_gated_linear_units(bert);
  const std::string layer = "encoder.layer.0.";
  CHECK(equal(bert.state_dict().at(layer + "intermediate.dense.gate.weight"),
              before.at(layer + "intermediate.dense.weight")));
  CHECK(equal(bert.state_dict().at(layer + "output.dense.weight"),
              before.at(layer + "output.dense.weight")));
}

TEST_CASE("after surgery an older optimizer holds each live parameter once, in its group") {
  const nn::Module net = nn::Sequential{nn::Conv2d(8, 8, 3), nn::Conv2d(8, 8, 1), nn::Flatten()};
  const optim::Optimizer sgd =
      optim::SGD(net.parameters(), {.lr = 0.1}).group(optim::named("1.*"), {.lr = 0.5});
  functional::apply_squeeze_excite(net, {16, 8}, sgd);
  functional::apply_factorization(net, {true, false, 8, 2}, sgd);
  std::size_t held = 0;
  for (const optim::ParameterGroup& group : sgd.groups()) held += group.states.size();
  CHECK(held == net.parameters().size());

  const NamedTensors before = copy_of(net);
  net(randn({4, 8, 3, 3})).square().sum().backward();
  sgd.step();
  for (const Parameter& p : net.parameters()) {
    INFO(p.path());
    CHECK(p.grad().abs().max().item() > 0);
    CHECK(relative_error(p, before.at(p.path()) - (p.path()[0] == '1' ? 0.5 : 0.1) * p.grad()) <
          1e-6);
  }
}

TEST_CASE("SWA ends with the mean weights, their own statistics, and the rate it was given") {
  TrainerOptions options = stateful_run();
  const nn::Module net = options.model.module;
  options.train = data::Loader(points(32), {.batch_size = 8});
  options.max_duration = 8_ba;
  std::vector<Tensor> weights;
  options.algorithms = {
      OnEvent(Event::batch_end,
              [&](State& /*state*/) { weights.push_back(net.parameters()[0].detach().clone()); }),
      SWA({.swa_start = 4_ba,
           .swa_end = 8_ba,
           .update_interval = 1_ba,
           .schedule_swa_lr = true,
           .swa_lr = 0.02,
           .anneal_steps = 2})};
  CHECK(relative_error(tensor(logged(options).series("lr")),
                       {0.1, 0.1, 0.1, 0.1, 0.06, 0.02, 0.02, 0.02}) < 1e-9);
  CHECK(relative_error(net.parameters()[0], mean(stack(weights).slice(0, 3), 0)) < 1e-6);
  const Tensor hidden =
      net.submodule("0")(points(32).get(arange(32).to_vector<int64_t>())["inputs"]);
  CHECK(relative_error(net.state_dict().at("1.running_mean"), mean(hidden, 0)) < 1e-5);
}

TEST_CASE("EMA's weights are evaluated and saved, and never replace those that train") {
  const TemporaryFolder folder;
  const TrainerOptions plain = stateful_run();
  logged(plain);
  TrainerOptions options = stateful_run();
  const Handle<EMA> ema = EMA({.half_life = 2_ba});
  options.algorithms = {ema};
  options.save_folder = folder / "run";
  options.save_interval = options.eval_interval = 1_ba;
  const double loss = logged(options).series("eval/loss").back();
  CHECK(same_weights(options, plain));
  const NamedTensors saved = load_safetensors(folder / "run/model.safetensors");
  CHECK(same_tensors(saved, ema->state_dict()));
  CHECK_FALSE(same_tensors(saved, plain.model.module.state_dict()));
  plain.model.module.load_state_dict(saved);
  CHECK(Trainer(plain).eval().at("eval/loss") == loss);
}

TEST_CASE("an EMA with no smoothing evaluates as the model does, running statistics too") {
  TrainerOptions options = stateful_run();
  options.algorithms = {EMA({.smoothing = 0})};
  CHECK(logged(options).series("eval/loss") == logged(stateful_run()).series("eval/loss"));
}

TEST_CASE("schedules follow the fraction of a run, however short and in any unit") {
  TrainerOptions options = method_run(
      Problem::gpt2,
      {{"seq_length_warmup", "duration: 0.5, min_seq_length: 4, step_size: 2"}, {"gyro_dropout"}});
  options.max_duration = 24_sp;
  CHECK(logged(options).series("seq_length_warmup/length") == std::vector<double>{4, 8, 12, 12});
  options = method_run(
      Problem::images,
      {{"progressive_resizing", "delay_fraction: 0.2, finetune_fraction: 0.2, size_increment: 2"}});
  options.max_duration = 5_ba;
  CHECK(logged(options).series("progressive_resizing/width") ==
        std::vector<double>{6, 6, 8, 10, 12});
}

TEST_CASE("small ghost batches, scoring passes and frozen layers leave statistics alone") {
  TrainerOptions ghost = stateful_run();
  const TrainerOptions plain = stateful_run();
  ghost.algorithms = {GhostBatchNorm({32})};
  CHECK(logged(ghost).series("eval/loss") == logged(plain).series("eval/loss"));

  TrainerOptions options = stateful_run();
  const nn::Module net = options.model.module;
  NamedTensors before;
  options.max_duration = 3_ep;
  options.algorithms = {SelectiveBackprop({.start = 0, .end = 1, .interrupt = 0})};
  options.callbacks = {
      OnEvent(Event::before_dataloader, [&](State& /*state*/) { before = copy_of(net); }),
      OnEvent(Event::batch_start, [&](State& state) {
        CHECK(same_tensors(net.state_dict(), before));
        CHECK(state.batch.size() == (state.timestamp.batch_in_epoch < 3 ? 4 : 3));
      })};
  logged(options);

  CHECK(functional::freeze_layers(net, 1) == 2);
  before = copy_of(net.submodule("1"));
  net.zero_grad();
  logged(run_of(net));
  CHECK(same_tensors(net.submodule("1").state_dict(), before));
  CHECK_FALSE(net.parameters()[0].grad().defined());
}

TEST_CASE("adaptive clipping lets a tensor of zeros move") {
  const Parameter bias(zeros({2}));
  bias.set_grad(tensor({3.0, 4.0}));
  functional::apply_gradient_clipping({bias}, Clipping::adaptive, 0.1);
  CHECK(relative_error(bias.grad(), {6e-5, 8e-5}) < 1e-5);
}

TEST_CASE("scale_schedule is the Trainer's own ratio") {
  TrainerOptions method = small_run();
  method.scheduler = optim::step(4_ba);
  method.max_duration = 12_ba;
  method.algorithms = {ScaleSchedule({0.5})};
  CHECK(relative_error(tensor(logged(method).series("lr")), {0.1, 0.1, 0.01, 0.01, 0.001, 0.001}) <
        1e-9);
}

TEST_CASE("a method with nothing to act on warns") {
  for (const std::string name : {"alibi", "blurpool", "factorize", "gated_linear_units",
                                 "ghost_batchnorm", "gyro_dropout", "low_precision_layernorm",
                                 "squeeze_excite", "stochastic_depth", "weight_standardization"}) {
    std::string shown;
    TrainerOptions options = small_run();
    options.algorithms = {make_method(name, "")};
    options.loggers = {ProgressBar({.write = [&](const std::string& text) { shown += text; }})};
    const Trainer trainer(options);
    CHECK_MESSAGE(contains(shown, name + " found nothing to change"), name);
  }
}

TEST_CASE("wrong arguments and wrong data are refused before training") {
  for (const Method& bad : std::vector<Method>{{"label_smoothing", "smoothing: 1.5"},
                                               {"mixup", "alpha: -1"},
                                               {"cutmix", "length: 2"},
                                               {"colout", "p_row: 1.1"},
                                               {"gyro_dropout", "p: 1"},
                                               {"ghost_batchnorm", "ghost_batch_size: 0"},
                                               {"stochastic_depth", "drop_rate: 2"},
                                               {"randaugment", "severity: 11"},
                                               {"selective_backprop", "keep: 0"},
                                               {"ema", "update_interval: 1ep"},
                                               {"swa", "swa_start: 1dur"},
                                               {"progressive_resizing", "finetune_fraction: 0.6"},
                                               {"seq_length_warmup", "max_seq_length: 4"},
                                               {"scale_schedule", "ratio: 0"}})
    CHECK_ERROR(make_method(bad.name, bad.keys), ValueError,
                bad.keys.substr(0, bad.keys.find(':')).c_str());
  for (const char* name : {"augmix", "colout", "cutmix", "cutout", "mixup", "progressive_resizing",
                           "randaugment", "selective_backprop"})
    CHECK_ERROR(Trainer(method_run(Problem::gpt2, {{name}})), InputError, name);
  CHECK_ERROR(Trainer(method_run(Problem::images, {{"seq_length_warmup"}})), ShapeError,
              "token ids");
}

TEST_CASE("a checkpoint's surgery is replayed from a registry, or named as missing") {
  const TemporaryFolder folder;
  Trainer first(method_run(Problem::images, {{"squeeze_excite", "min_channels: 4"}}));
  first.fit();
  first.save_checkpoint(folder / "saved");
  TrainerOptions later = method_run(Problem::images, {});
  later.load_path = folder / "saved";
  CHECK_ERROR(Trainer(later), InputError, "squeeze_excite");
  later.surgeries = builtin_surgeries();
  CHECK(Trainer(later).eval() == first.eval());
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
