// Nothing here has state of its own: random numbers are keyed, and every rate follows from the
// clock.
#include "stretto/algorithms/dropping.h"

#include "algorithms/common.h"
#include "stretto/algorithms/procedure.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/stateless.h"

namespace stretto {
namespace {

using algorithms::Procedure;
using algorithms::Surgeon;
using algorithms::Turn;

class GyroLayer final : public nn::Layer {
 public:
  double progress = 0;
  int64_t batch_size = 0;  // of the whole batch; 0 if each call is one

  explicit GyroLayer(const GyroDropoutOptions& options) : o_(options) {}

  Tensor forward(const Tensor& x) override {
    if (!is_training() || o_.p == 0) return x;
    if (x.dim() < 2)
      fail<ShapeError>("gyro_dropout masks dimension 1, which an input {} lacks.", x.shape());
    if (batch_size == 0 && o_.total_batches > 0)
      progress = static_cast<double>(calls_++) / static_cast<double>(o_.total_batches);
    Shape shape = Shape::filled(x.dim(), 1);
    shape[0] = x.size(0);
    shape[1] = x.size(1);
    return x *
           masks(x.size(1)).to(x.dtype()).to(x.device())[tensor(mask_of_each_row(x.size(0)))].view(
               shape);
  }

 private:
  // The `tau` that are in use now, with the gain in them.
  Tensor masks(int64_t width) const {
    const RandomState here = scope().random;
    const auto period = static_cast<int64_t>(progress * static_cast<double>(o_.sigma) /
                                             static_cast<double>(o_.tau));
    RandomStream picks(mix_key(mix_key(here.seed, here.site), period));
    std::vector<Tensor> rng;
    while (std::ssize(rng) < o_.tau) {
      const Override mask(scope().random, {.seed = mix_key(here.seed, "gyro"),
                                           .step = picks.integer(0, o_.sigma),
                                           .site = here.site});
      rng.push_back(rand({width}));
    }
    return (stack(rng) >= o_.p) / (1 - o_.p);
  }

  std::vector<int64_t> mask_of_each_row(int64_t rows) const {
    const bool is_packed = scope().packing.defined() && scope().packing.tokens() == rows;
    const Packing samples = is_packed ? scope().packing : Packing::uniform(rows, 1);
    const int64_t first = scope().random.first_sample;
    std::vector<int64_t> chosen;
    for (int64_t i = 0; i < samples.size(); ++i)
      chosen.insert(chosen.end(), samples.length(i),
                    (first + i) * o_.tau / std::max(batch_size, first + samples.size()));
    return chosen;
  }

  GyroDropoutOptions o_;
  int64_t calls_ = 0;
};

void fix_masks(Surgeon& surgeon, const GyroDropoutOptions& o) {
  surgeon.replace_each<nn::Dropout>(
      [&](const nn::Dropout& /*dropout*/, const nn::Module& /*module*/) {
        return nn::Module(GyroLayer(o));
      });
}

constexpr Procedure<GyroDropoutOptions> kGyroDropout{"gyro_dropout", Turn::swapping, fix_masks};

class StochasticResidual final : public nn::Layer {
 public:
  double warmth = 1;  // the share of the rate that applies so far

  StochasticResidual(nn::Residual block, double rate, bool per_sample)
      : block_(std::move(block)), rate_(rate), per_sample_(per_sample) {}

  Tensor forward(const Tensor& x) override {
    const double p = rate_ * warmth;
    if (is_training() && !per_sample_ && detail::batch_stream().uniform() >= p)
      return block_.forward(x);
    Tensor y = block_.skip.defined() ? block_.skip(x) : x;
    if (!is_training()) y = y + block_.body(x) * (1 - p);
    else if (per_sample_) y = add_kept(y, x, rand_per_sample({x.size(0)}) >= p);
    return block_.activation.defined() ? block_.activation(y) : y;
  }
  void members(nn::Members& list) override { block_.members(list); }

 private:
  // The dropped samples are left out of the branch, unless that would move another's random
  // numbers, or leave a batch norm with one sample.
  Tensor add_kept(const Tensor& shortcut, const Tensor& x, const Tensor& is_kept) const {
    const Tensor kept = nonzero(is_kept).flatten();
    const Surgeon body(block_.body);
    if (kept.numel() > 1 && body.all<nn::Dropout>().empty() && body.all<GyroLayer>().empty() &&
        body.all<nn::DropPath>().empty() && body.all<StochasticResidual>().empty()) {
      const Tensor branch = block_.body(x[kept]);
      // Row 0 is zeros, for the dropped.
      const Tensor padded = cat({zeros_like(branch.detach().narrow(0, 0, 1)), branch});
      return shortcut + padded[cumsum(is_kept, 0) * is_kept];
    }
    Shape shape = Shape::filled(shortcut.dim(), 1);
    shape[0] = x.size(0);
    return shortcut + block_.body(x) * is_kept.view(shape);
  }

  nn::Residual block_;
  double rate_;
  bool per_sample_;
};

void make_blocks_stochastic(Surgeon& surgeon, const StochasticDepthOptions& o) {
  const auto count = static_cast<double>(surgeon.all<nn::Residual>().size());
  double number = 0;
  surgeon.replace_each<nn::Residual>([&](const nn::Residual& block, const nn::Module& /*module*/) {
    return nn::Module(
        StochasticResidual(block, o.drop_rate * (o.linear ? ++number / count : 1), o.per_sample));
  });
}

constexpr Procedure<StochasticDepthOptions> kStochasticDepth{"stochastic_depth", Turn::swapping,
                                                             make_blocks_stochastic};

}  // namespace

void fields(StochasticDepthOptions& o, Fields& list) {
  list.add("stochastic_method", o.per_sample, "block for the whole batch, or sample",
           {{"block", false}, {"sample", true}})
      .recorded_as("per_sample");
  list.add("drop_rate", o.drop_rate, "the last block's").within(0, 1);
  list.add("drop_distribution", o.linear, "linear with depth, or uniform",
           {{"linear", true}, {"uniform", false}})
      .recorded_as("linear");
  list.add("drop_warmup", o.drop_warmup, "how long the rate takes to rise").recorded_as("");
}

void fields(GyroDropoutOptions& o, Fields& list) {
  list.add("p", o.p, "the share to drop").within(0, 0.999);
  list.add("sigma", o.sigma, "masks").at_least(1);
  list.add("tau", o.tau, "of those, how many share a batch").within(1, 65536);
}

int64_t functional::apply_stochastic_depth(const nn::Module& model,
                                           const StochasticDepthOptions& options,
                                           const optim::Optimizer& optimizer) {
  return kStochasticDepth(model, options, optimizer);
}

algorithms::StochasticDepth::StochasticDepth(const StochasticDepthOptions& options)
    : SurgeryAlgorithm(kStochasticDepth.algorithm(options)), warmup_(options.drop_warmup) {
  if (options.per_sample && warmup_.value > 0)
    fail<ValueError>("stochastic_depth: drop_warmup is only for whole blocks. Leave it at 0.");
}

void algorithms::StochasticDepth::on(Event event, State& state) {
  SurgeryAlgorithm::on(event, state);
  if (warmup_.value == 0 || (event != Event::batch_start && event != Event::eval_before_all))
    return;
  const Clock clock = state.clock();
  const Time warmup = clock.resolve(warmup_);
  for (StochasticResidual* block : Surgeon(state.model.module).all<StochasticResidual>())
    block->warmth = clock.has_reached(warmup) ? 1 : clock.elapsed(warmup.unit) / warmup.value;
}

int64_t functional::apply_gyro_dropout(const nn::Module& model, const GyroDropoutOptions& options,
                                       const optim::Optimizer& optimizer) {
  return kGyroDropout(model, options, optimizer);
}

algorithms::GyroDropout::GyroDropout(const GyroDropoutOptions& options)
    : SurgeryAlgorithm(kGyroDropout.algorithm(options)) {}

void algorithms::GyroDropout::on(Event event, State& state) {
  SurgeryAlgorithm::on(event, state);
  if (event != Event::after_dataloader && event != Event::before_train_batch) return;
  const Tensor samples = scalar_tensor(state.batch_rules.count_samples(state.batch));
  state.peers.all_reduce(samples);
  for (GyroLayer* layer : Surgeon(state.model.module).all<GyroLayer>()) {
    layer->progress = state.clock().fraction();
    layer->batch_size = samples.item<int64_t>();
  }
}

}  // namespace stretto
