#include <cmath>
#include <filesystem>

#include "base/files.h"
#include "base/json.h"
#include "stretto/tensor/factories.h"
#include "stretto/trainer/callbacks.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/records.h"
#include "trainer/checkpoint/run_folder.h"
#include "trainer/loop/steps.h"

namespace stretto::callbacks {
namespace {

constexpr const char* kRecordKey = "stretto_best";
constexpr std::string_view kKeptPrefix = "weights/";

// Empty if they must stay in memory. Other ranks may not see the first one's folder.
std::string best_file_of(const State& state) {
  return state.save_folder.empty() || state.parallel.world.size() > 1
             ? ""
             : state.save_folder + "/" + detail::kBestWeightsFile;
}

}  // namespace

void BestWeights::on(Event event, State& state) {
  if (event == Event::fit_start) start(state);
  // A resumed run may end an epoch, or the fit, before it starts a batch.
  if (event == Event::batch_start || event == Event::epoch_end || event == Event::fit_end)
    is_judging_ = true;
  if (event == Event::eval_standalone_start) is_judging_ = false;
  if (event == Event::eval_after_all && is_judging_) judge(state);
  if (event == Event::batch_start && model_is_best_) set_aside(state);
}

void BestWeights::start(const State& state) {
  detail::check_is_logged(monitor_, state);
  const std::string file = best_file_of(state);
  if (std::exchange(has_started_, true) ||
      (file.empty() && (model_is_best_ || !in_memory_.empty())))
    return;
  const bool resumes =
      !file.empty() && state.autoresume && !detail::list_checkpoints(state.save_folder).empty();
  if (resumes && model_is_best_) return;
  std::error_code error;
  // A run that had finished has its best weights under their final name.
  if (resumes && best_.batch >= 0 && !detail::is_present(file))
    std::filesystem::copy_file(state.save_folder + "/" + detail::kWeightsFile, file, error);
  if (!resumes || !detail::is_present(file)) {
    best_ = {};
    evaluations_ = 0;
    model_is_best_ = false;
  } else if (const std::string record = detail::read_index(file).metadata[kRecordKey];
             !record.empty()) {
    const auto saved = detail::parse_json(record)
                           .get<std::array<double, 3>>();  // it may be newer than the checkpoint
    best_ = {saved[0], saved[1], saved[2]};
  }
}

void BestWeights::judge(const State& state) {
  const auto value = state.eval_metrics.find(monitor_);
  const auto loss = state.eval_metrics.find("eval/loss");
  if (value == state.eval_metrics.end() || !std::isfinite(value->second)) return;
  const Record now{
      detail::names_a_cost(monitor_) ? -value->second : value->second,
      loss != state.eval_metrics.end() && std::isfinite(loss->second) ? -loss->second : 0,
      static_cast<double>(state.timestamp.batch)};
  ++evaluations_;
  // An average may take the place of the weights after their last batch.
  if (!model_is_best_ &&
      std::pair(now.score, now.negative_loss) <= std::pair(best_.score, best_.negative_loss))
    return;
  best_ = now;
  model_is_best_ = true;
}

void BestWeights::set_aside(const State& state) {
  if (const std::string file = best_file_of(state); file.empty())
    in_memory_ = detail::copy_of_what_trains(state);
  else
    detail::save_run_weights(
        state, file,
        {{kRecordKey, detail::dump_json({best_.score, best_.negative_loss, best_.batch})}});
  model_is_best_ = false;
}

void BestWeights::restore(State& state) {
  is_judging_ = false;
  if (best_.batch < 0) return;
  if (!std::exchange(model_is_best_, true)) {
    Metadata metadata;
    const std::string file = best_file_of(state);
    detail::restore_weights(state, file.empty() ? std::exchange(in_memory_, {})
                                                : detail::weights_to_evaluate(file, metadata));
  }
  state.log("best_batch", best_.batch);
  state.log("best_of", evaluations_);
}

NamedTensors BestWeights::state_dict() const {
  NamedTensors state{{"record", tensor(std::vector{best_.score, best_.negative_loss, best_.batch,
                                                   evaluations_, model_is_best_ ? 1.0 : 0.0})}};
  for (const auto& [name, values] : in_memory_) state[std::string(kKeptPrefix) + name] = values;
  return state;
}

void BestWeights::load_state_dict(const NamedTensors& state) {
  const std::vector<double> record = state.at("record").to_vector<double>();
  best_ = {record.at(0), record.at(1), record.at(2)};
  evaluations_ = record.at(3);
  model_is_best_ = record.at(4) != 0;
  for (const auto& [name, values] : state) {
    if (name.starts_with(kKeptPrefix)) in_memory_[name.substr(kKeptPrefix.size())] = values;
  }
}

}  // namespace stretto::callbacks
