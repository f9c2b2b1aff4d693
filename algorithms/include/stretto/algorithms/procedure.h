// Writing a method that changes a model's layers. One Procedure gives its function, its algorithm,
// and its replay from a checkpoint.
#pragma once

#include "stretto/algorithms/surgery.h"
#include "stretto/base/fields.h"
#include "stretto/tensor/random.h"

namespace stretto::algorithms {

/// The order of several surgeries. An earlier one's new layers are open to a later one.
enum class Turn : std::uint8_t { gating, wrapping, blurring, factorizing, swapping, adapting };

/// Finds and replaces a model's layers.
class Surgeon {
 public:
  explicit Surgeon(nn::Module patient) : model(std::move(patient)) {}

  /// Puts `change(layer, its module)` in the place of each T below the model, unless that is
  /// undefined. A shared layer stays shared, and new weights are seeded by the layer's path.
  template <class T, class Change>
  void replace_each(Change change) {
    replace_modules([&](const nn::Module& part) {
      T* layer = part.template as<T>();
      return layer != nullptr ? nn::Module(change(*layer, part)) : nn::Module();
    });
  }

  /// Each T in the model, itself included.
  template <class T>
  std::vector<T*> all() const {
    std::vector<T*> found;
    for (const auto& [path, part] : model.named_modules()) {
      if (T* layer = part.template as<T>()) found.push_back(layer);
    }
    return found;
  }

  nn::Module model;
  int64_t changed = 0;  ///< Layers so far. Add to it for a layer that is changed in place.

 private:
  void replace_modules(const std::function<nn::Module(const nn::Module&)>& change);
};

}  // namespace stretto::algorithms

namespace stretto::detail {

nn::Surgery record_surgery(const std::string& name, const Fields& options);
void read_surgery(const nn::Surgery& surgery, const Fields& options);
int64_t perform_surgery(const nn::Surgery& surgery, const nn::Module& model,
                        const optim::Optimizer& optimizer,
                        const std::function<void(algorithms::Surgeon&)>& operate);

}  // namespace stretto::detail

namespace stretto::algorithms {

/// A surgery. Checkpoints record its name and its options' `fields`; a list of strings is recorded
/// as a set.
template <HasFields Options>
struct Procedure {
  const char* name;
  Turn turn;
  void (*operate)(Surgeon&, const Options&);
  Options when_replayed{};  ///< Gives the options that aren't recorded.

  /// Operates, updates the optimizer if there is one, and returns how many layers changed.
  int64_t operator()(const nn::Module& model, const Options& options,
                     const optim::Optimizer& optimizer = {}) const {
    return stretto::detail::perform_surgery(record(options), model, optimizer,
                                            [&](Surgeon& surgeon) { operate(surgeon, options); });
  }

  /// For a Trainer, or as the base of an algorithm's own class.
  SurgeryAlgorithm algorithm(const Options& options) const {
    const auto replay = [*this](const nn::Module& model, const nn::Surgery::Arguments& saved) {
      Options recorded = when_replayed;
      stretto::detail::read_surgery({name, saved}, fields_of(recorded));
      (*this)(model, recorded);
    };
    return {record(options),
            [*this, options](const nn::Module& model, const optim::Optimizer& optimizer) {
              (*this)(model, options, optimizer);
            },
            replay, static_cast<int>(turn)};
  }

  /// What a checkpoint records. Throws if an option is out of range.
  nn::Surgery record(Options options) const {
    return stretto::detail::record_surgery(name, fields_of(options));
  }
};

}  // namespace stretto::algorithms
