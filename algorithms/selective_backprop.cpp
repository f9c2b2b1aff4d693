#include "stretto/algorithms/selective_backprop.h"

#include <cmath>

#include "algorithms/common.h"
#include "autograd/deferred.h"
#include "trainer/loop/microbatches.h"

namespace stretto {
namespace {

constexpr const char* kSelective = "selective_backprop";

Tensor shrunk(const Tensor& images, double scale) {
  const auto side = [&](int64_t dim) {
    return std::max<int64_t>(static_cast<int64_t>(scale * static_cast<double>(images.size(dim))),
                             1);
  };
  return interpolate(images, {side(2), side(3)});
}

Tensor loss_of_each_sample(const State& state, double scale) {
  const detail::DeferredUpdates dropped;
  Batch batch = state.batch;
  if (scale < 1) batch.set("inputs", shrunk(batch["inputs"], scale));
  std::vector<Tensor> losses;
  detail::forward_in_parts(state, batch, [&](const Tensor& outputs, const Batch& part) {
    for (int64_t i = 0; i < outputs.size(0); ++i) {
      const Batch sample = state.batch_rules.slice(part, i, i + 1);
      losses.push_back(state.model.loss(outputs.narrow(0, i, 1), detail::targets_of(sample), sample)
                           .reshape({1}));
    }
  });
  return cat(losses);
}

}  // namespace

void fields(SelectiveBackpropOptions& o, Fields& list) {
  list.add("start", o.start, "as a share of the run").within(0, 1);
  list.add("end", o.end, "likewise");
  list.add("keep", o.keep, "the share of each batch").within(1e-6, 1);
  list.add("scale_factor", o.scale_factor, "images are scored at this share of their size")
      .within(1e-6, 1);
  list.add("interrupt", o.interrupt, "every so many batches stay whole; 0 for none").at_least(0);
}

bool functional::should_selective_backprop(double fraction, int64_t batch_in_epoch,
                                           const SelectiveBackpropOptions& options) {
  return fraction >= options.start && fraction < options.end &&
         (options.interrupt == 0 || (batch_in_epoch + 1) % options.interrupt != 0);
}

// Drawing by weight without replacement is taking the first arrivals of exponential clocks.
Batch functional::select_using_loss(const Batch& batch, const Tensor& losses, double keep) {
  detail::require_within(kSelective, "keep", keep, 1e-6, 1);
  const int64_t count = batch.size();
  if (losses.shape() != Shape{count})
    fail<ShapeError>("{}: {} samples need as many losses; got {}.", kSelective, count,
                     losses.shape());
  const Tensor log_weights = log((arange(count) + 0.5) / count) * (1 / keep - 1);
  const Tensor arrivals = log(-log1p(-rand_per_sample({count}))) - log_weights;
  const int64_t kept = std::max<int64_t>(static_cast<int64_t>(keep * static_cast<double>(count)),
                                         std::min<int64_t>(count, 2));
  const Tensor chosen =
      sort(argsort(losses.to(Device::cpu()))[topk(arrivals, kept, 0, false).indices]).values;
  Batch result;
  for (const auto& [name, values] : batch.tensors()) result.set(name, values[chosen]);
  return result;
}

algorithms::SelectiveBackprop::SelectiveBackprop(const SelectiveBackpropOptions& options)
    : options_(check_fields(kSelective, options)) {
  detail::require_within(kSelective, "end", options.end, options.start, 1);
}

void algorithms::SelectiveBackprop::on(Event event, State& state) {
  if (event == Event::init && !state.phases.empty())
    fail<ValueError>(
        "selective_backprop ranks samples by the model's one loss, so it can't go with phases.");
  detail::try_on_data(event, state, [&](const Batch& batch) {
    if (state.model.scored)
      fail<ValueError>(
          "{} needs an output for each sample, and a language model has one for each token.",
          kSelective);
    if (options_.scale_factor < 1) detail::images_of("selective_backprop's scale_factor", batch);
  });
  if (event == Event::after_dataloader && options_.keep < 1 &&
      functional::should_selective_backprop(state.clock().fraction(),
                                            state.timestamp.batch_in_epoch, options_))
    state.batch = functional::select_using_loss(
        state.batch, loss_of_each_sample(state, options_.scale_factor), options_.keep);
}

}  // namespace stretto
