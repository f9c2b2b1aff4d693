// Twenty steps of each optimizer and schedule, against what tests/fixtures computed.
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

using Parameters = std::vector<Parameter>;
using Make = std::function<optim::Optimizer(const Parameters&)>;

// The problems of make_optimizer_fixtures.py.
Tensor after_twenty_steps(const Make& make, DType dtype, bool sparse) {
  const auto wave = [&](const Shape& shape, double pace) {
    return sin(square(arange(shape.numel(), DType::f64)) * pace + 1).view(shape).to(dtype);
  };
  Parameters weights{Parameter(wave({9, 5}, 0.7))};
  if (!sparse)
    weights.insert(weights.end(),
                   {Parameter(wave({3, 2, 2, 2}, 0.3).contiguous(MemoryFormat::channels_last)),
                    Parameter(wave({19}, 0.2))});
  const optim::Optimizer optimizer = make(weights);
  for (int step = 0; step < 20; ++step) {
    const auto backward = [&] {
      for (const Parameter& w : weights) {
        const Tensor used =
            sparse ? embedding(tensor({step % 9, step * step % 9, 4}), w, {.sparse = true})
                   : Tensor(w);
        sum(square(used * (wave(used.shape(), 0.1) + 1.5) - 1)).backward();
      }
    };
    optimizer.set_lr_factor(1 - step / 20.0);
    optimizer.zero_grad();
    backward();
    optimizer.step(backward);
  }
  std::vector<Tensor> flat;
  for (const Parameter& w : weights) flat.push_back(w.detach().flatten());
  return cat(flat);
}

std::map<std::string, Make> optimizers() {
  using namespace optim;
  constexpr SgdOptions kSgd{.lr = 0.05, .momentum = 0.9, .weight_decay = 0.1};
  const AdamOptions adam{.lr = 0.05, .betas = {0.8, 0.95}, .eps = 1e-3, .weight_decay = 0.1};
  return {
      {"sgd", [](const auto& w) { return SGD(w, {.lr = 0.05}); }},
      {"sgd dampened", [](const auto& w) { return SGD(w, {0.05, 0.9, 0.2, 0.1}); }},
      {"sgd nesterov", [](const auto& w) { return SGD(w, {0.05, 0.8, 0, 0.1, true}); }},
      {"decoupled_sgdw", [=](const auto& w) { return DecoupledSGDW(w, kSgd); }},
      {"adam", [=](const auto& w) { return Adam(w, adam); }},
      {"adam amsgrad",
       [](const auto& w) { return Adam(w, {.lr = 0.05, .betas = {0.8, 0.5}, .amsgrad = true}); }},
      {"adamw", [=](const auto& w) { return AdamW(w, adam); }},
      {"decoupled_adamw", [](const auto& w) { return DecoupledAdamW(w, {.lr = 0.05}); }},
      {"rmsprop", [](const auto& w) { return RMSprop(w); }},
      {"rmsprop centered",
       [](const auto& w) { return RMSprop(w, {0.02, 0.9, 1e-3, 0.1, 0.8, true}); }},
      {"adagrad", [](const auto& w) { return Adagrad(w, {0.2, 0.05, 0.1, 0.5}); }},
      {"lamb", [](const auto& w) { return LAMB(w, {.lr = 0.05}).no_decay(); }},
      {"lamb switched",
       [](const auto& w) {
         return LAMB(w, {.lr = 0.05,
                         .max_grad_norm = 0,
                         .bias_correction = false,
                         .grad_averaging = false,
                         .adam_w_mode = false,
                         .use_nvlamb = true})
             .no_decay();
       }},
      {"muon", [](const auto& w) { return Muon(w, {.weight_decay = 0.1}); }},
      {"sam", [=](const auto& w) { return optim::SAM(SGD(w, kSgd), {.rho = 0.3, .interval = 2}); }},
      {"lookahead", [=](const auto& w) { return Lookahead(AdamW(w, adam), {.k = 3}); }},
      {"sparse_adam", [](const auto& w) { return SparseAdam(w, {.lr = 0.05}); }},
      {"sparse rowwise", [](const auto& w) { return RowwiseSparseAdam(w, {.lr = 0.05}); }},
      {"sparse rowwise element",
       [](const auto& w) {
         return RowwiseSparseAdam(w, {.lr = 0.05, .first_moment = Moment::element});
       }},
  };
}

TEST_CASE("twenty steps of each optimizer match PyTorch, Composer or a plain reference") {
  const NamedTensors expected = load_safetensors(fixture_path("optimizers.safetensors"));
  for (const auto& entry : optimizers()) {
    const std::string& name = entry.first;
    INFO(name);
    const auto error = [&](DType dtype) {
      return relative_error(after_twenty_steps(entry.second, dtype, name.starts_with("sparse")),
                            expected.at(name));
    };
    const double bf16_error = name == "muon" ? 0x1p-7 : 0;  // its iteration rounds to bf16
    CHECK(error(DType::f64) < 1e-9 + bf16_error);
    on_every_backend([&] { CHECK(error(DType::f32) < 2e-5 + bf16_error); });
  }
}

TEST_CASE("twenty steps of each schedule match Composer's") {
  using namespace optim;
  const std::map<std::string, Scheduler> schedules = {
      {"constant", constant(0.5, 0.3_dur)},
      {"step", step(2_ep, 0.5)},
      {"multistep", multistep({3_ba, 3_ep}, 0.5)},
      {"linear", optim::linear({.alpha_i = 2, .alpha_f = 0.1})},
      {"exponential", exponential(0.5, 2_ep)},
      {"cosine", cosine_annealing({.alpha_f = 0.1})},
      {"restarts", cosine_annealing_warm_restarts(6_ba, 1.5, 0.1)},
      {"polynomial", polynomial(3, {.alpha_f = 0.1})},
      {"constant warmup", constant_with_warmup(1_ep, 0.5)},
      {"multistep warmup", multistep_with_warmup(3_ba, {3_ep}, 0.5)},
      {"linear warmup", linear_with_warmup(0.2_dur, {.alpha_i = 2, .alpha_f = 0.1})},
      {"cosine warmup", cosine_annealing_with_warmup(3_ba, {.alpha_f = 0.1})},
      {"polynomial warmup", polynomial_with_warmup(3_ba)},
  };
  const NamedTensors expected = load_safetensors(fixture_path("schedules.safetensors"));
  for (const auto& [name, schedule] : schedules) {
    for (const double ratio : {1.0, 0.5}) {
      std::vector<double> factors(20);
      for (int64_t batch = 0; batch < 20; ++batch)
        factors[batch] = schedule({{.epoch = batch / 4, .batch = batch}, 5_ep, 4, ratio});
      const std::string key = formatted("{} at {:.1f}", name, ratio);
      INFO(key);
      CHECK(relative_error(tensor(factors), expected.at(key)) < 1e-12);
    }
  }
}

TEST_CASE("LAMB's decay joins the update before the trust ratio") {
  const Parameter weights(tensor({30.0, 40.0}));
  weights.set_grad(tensor({1.0, -1.0}));
  optim::LAMB({weights}, {.lr = 0.01, .max_grad_norm = 0}).step();
  CHECK(relative_error(weights, {29.5460, 40.2095}) < 2e-6);
}

}  // namespace
}  // namespace stretto::testing
