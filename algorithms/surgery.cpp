#include <algorithm>

#include "algorithms/procedure.h"

namespace stretto {
namespace {

const nn::Surgery* done_to(const nn::Module& model, const std::string& name) {
  const std::vector<nn::Surgery>& done = model.layer().surgeries;
  const auto found =
      std::find_if(done.begin(), done.end(), [&](const nn::Surgery& s) { return s.name == name; });
  return found != done.end() ? &*found : nullptr;
}

}  // namespace

int64_t detail::perform(const nn::Surgery& surgery, const nn::Module& model,
                        const optim::Optimizer& optimizer,
                        const std::function<void(Surgeon&)>& operate) {
  if (done_to(model, surgery.name) != nullptr)
    fail<ValueError>(
        "this model has had {} already, here or in its checkpoint. Use it once, with the same "
        "arguments.",
        surgery.name);
  const std::vector<Parameter> before = model.parameters();
  Surgeon surgeon(model);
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
