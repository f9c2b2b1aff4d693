#include <algorithm>

#include "base/format.h"
#include "stretto/algorithms/procedure.h"

namespace stretto {
namespace {

const nn::Surgery* done_to(const nn::Module& model, const std::string& name) {
  const std::vector<nn::Surgery>& done = model.layer().surgeries;
  const auto found =
      std::find_if(done.begin(), done.end(), [&](const nn::Surgery& s) { return s.name == name; });
  return found != done.end() ? &*found : nullptr;
}

}  // namespace

void algorithms::Surgeon::replace_modules(
    const std::function<nn::Module(const nn::Module&)>& change) {
  std::map<const nn::Layer*, nn::Module> made;
  std::vector<std::pair<std::string, nn::Module>> places;
  for (const auto& [path, part] : model.named_modules()) {
    if (path.empty()) continue;
    const Override keyed(scope().random, {.seed = mix_key(scope().random.seed, "surgery"),
                                          .site = mix_key(0, path)});
    const auto [replacement, is_new] = made.try_emplace(&part.layer());
    if (is_new) replacement->second = change(part);
    if (replacement->second.defined()) places.emplace_back(path, replacement->second);
  }
  // The deepest first, since a replacement may move its descendants.
  for (; !places.empty(); places.pop_back(), ++changed)
    model.replace(places.back().first, places.back().second);
}

int64_t detail::perform_surgery(const nn::Surgery& surgery, const nn::Module& model,
                                const optim::Optimizer& optimizer,
                                const std::function<void(algorithms::Surgeon&)>& operate) {
  if (done_to(model, surgery.name) != nullptr)
    fail<ValueError>(
        "this model has had {} already, here or in its checkpoint. Use it once, with the same "
        "arguments.",
        surgery.name);
  const std::vector<Parameter> before = model.parameters();
  algorithms::Surgeon surgeon(model);
  operate(surgeon);
  if (surgeon.changed == 0)
    notify(formatted("{} found nothing to change in this model.", surgery.name));
  else model.layer().surgeries.push_back(surgery);
  if (optimizer.defined()) optimizer.follow(before, model.parameters());
  return surgeon.changed;
}

void algorithms::SurgeryAlgorithm::on(Event event, State& state) {
  if (event == Event::init) add_to(state.surgeries);
  if (event != Event::after_load) return;
  const nn::Surgery* done = done_to(state.model.module, surgery_.name);
  if (done == nullptr || *done != surgery_) operation_(state.model.module, state.optimizer);
}

}  // namespace stretto
