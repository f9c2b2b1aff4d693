#include "stretto/algorithms/recompute_batch_norm.h"

#include <list>

#include "algorithms/batch_norm_statistics.h"
#include "algorithms/common.h"
#include "nn/tree.h"
#include "stretto/algorithms/procedure.h"
#include "stretto/kernels/array.h"

namespace stretto {
namespace {

constexpr const char* kRecompute = "recompute_batch_norm";
using Norms = std::vector<nn::BatchNorm*>;

// While it lives, the norms keep the plain mean of the batches that they see.
class PlainMean {
 public:
  explicit PlainMean(const Norms& norms) : norms_(norms) {
    for (nn::BatchNorm* norm : norms)
      usual_.emplace_back(norm->options,
                          nn::BatchNormOptions{norm->options.eps, 1, norm->options.affine});
  }

  void weigh_next() {
    ++seen_;
    for (nn::BatchNorm* norm : norms_) norm->options.momentum = 1 / seen_;
  }

 private:
  Norms norms_;
  std::list<Override<nn::BatchNormOptions>> usual_;
  double seen_ = 1;
};

// While it lives, only the norms are in training mode. So they see what evaluation will give them.
struct OnlyNormsTrain : nn::detail::InEvaluationMode {
  OnlyNormsTrain(const nn::Module& model, const Norms& norms) : InEvaluationMode(model) {
    for (nn::BatchNorm* norm : norms) norm->set_training(true);
  }
};

int64_t batches_for(const RecomputeBatchNormOptions& options, const data::Loader& loader) {
  return kernels::divide_up(options.samples, loader.options().batch_size);
}

// Runs `change` on the weights that evaluation uses.
void on_evaluated_weights(const State& state, const std::function<void()>& change) {
  if (state.averaged_weights.empty()) return change();
  const auto exchange = [&] {
    for (const auto& [name, values] : state.model.module.state_dict()) {
      const Tensor live = values.clone();
      values.copy_(state.averaged_weights.at(name));
      state.averaged_weights.at(name).copy_(live);
    }
  };
  exchange();
  try {
    change();
  } catch (...) {
    exchange();
    throw;
  }
  exchange();
}

}  // namespace

Norms detail::learning_norms(const nn::Module& model) {
  Norms norms = algorithms::Surgeon(model).all<nn::BatchNorm>();
  std::erase_if(norms, [](const nn::BatchNorm* norm) {
    return norm->options.momentum == 0 || norm->options.frozen || !norm->is_training();
  });
  return norms;
}

void detail::average_statistics(const State& state, const Norms& norms, int64_t epoch,
                                int64_t batches) {
  if (norms.empty() || state.train.size() == 0) return;
  PlainMean mean(norms);
  for (const Batch& batch : state.train.epoch(epoch, 0, *state.device)) {
    if (batches-- == 0) break;
    if (batch.size() > 1)
      forward_in_parts(state, batch, [&](const Tensor& /*outputs*/, const Batch& /*part*/) {
        mean.weigh_next();
      });
  }
}

void fields(RecomputeBatchNormOptions& o, Fields& list) {
  list.add("samples", o.samples, "training samples to take the statistics from").at_least(2);
}

int64_t functional::recompute_batch_norm(const nn::Module& model, const data::Loader& loader,
                                         const RecomputeBatchNormOptions& options) {
  int64_t batches = batches_for(check_fields(kRecompute, options), loader);
  const Norms norms = detail::learning_norms(model);
  if (norms.empty()) return 0;
  const auto guard = no_grad();
  const OnlyNormsTrain mode(model, norms);
  PlainMean mean(norms);
  for (const Batch& batch : loader.epoch(0, 0, norms[0]->running_mean.device())) {
    if (batches-- == 0) break;
    if (batch.size() < 2) continue;
    model(batch.tensors());
    mean.weigh_next();
  }
  return std::ssize(norms);
}

algorithms::RecomputeBatchNorm::RecomputeBatchNorm(const RecomputeBatchNormOptions& options)
    : options_(check_fields(kRecompute, options)) {}

void algorithms::RecomputeBatchNorm::on(Event event, State& state) {
  if (event == Event::fit_start) {
    checked_ = state.timestamp;
    last_batch_ = -1;
    if (state.train.size() == 0)
      fail<ValueError>("{}: needs a `train` loader. Without one, use its function.", kRecompute);
    if (detail::learning_norms(state.model.module).empty())
      notify(formatted("{} found nothing to change: no batch norm is training.", kRecompute));
  }
  const bool is_before_evaluation =
      (event == Event::batch_end || event == Event::epoch_end) &&
      state.clock().has_passed(state.eval_interval, std::exchange(checked_, state.timestamp));
  if (!is_before_evaluation && event != Event::fit_end) return;
  if (std::exchange(last_batch_, state.timestamp.batch) == state.timestamp.batch) return;
  const Norms norms = detail::learning_norms(state.model.module);
  const auto guard = no_grad();
  const OnlyNormsTrain mode(state.model.module, norms);
  on_evaluated_weights(state, [&] {
    detail::average_statistics(state, norms, 0, batches_for(options_, state.train));
  });
}

}  // namespace stretto
