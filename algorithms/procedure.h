// One description of a surgery gives its function, its algorithm and its replay.
#pragma once

#include "algorithms/common.h"
#include "stretto/algorithms/surgery.h"

namespace stretto::detail {

// An earlier one's new layers are open to a later one.
enum class Turn : std::uint8_t { gating, wrapping, blurring, factorizing, swapping, adapting };

class Surgeon {
 public:
  explicit Surgeon(nn::Module patient) : model(std::move(patient)) {}

  // Puts `change(layer, its module)` in the place of each T below the model, unless that is
  // undefined.
  template <class T, class Change>
  void replace_each(Change change) {
    std::map<const T*, nn::Module> made;  // so that a shared layer stays shared
    for (const auto& [path, part] : model.named_modules()) {
      T* layer = part.template as<T>();
      if (layer == nullptr || path.empty()) continue;
      const Override draws(scope().random, {.seed = mix_key(scope().random.seed, "surgery"),
                                            .site = mix_key(0, path)});
      if (!made.contains(layer)) made[layer] = change(*layer, part);
      if (made[layer].defined()) places_.emplace_back(path, made[layer]);
    }
    // The deepest first, since a replacement may move what lies below it.
    for (; !places_.empty(); places_.pop_back(), ++changed)
      model.replace(places_.back().first, places_.back().second);
  }

  // Each T in the model, itself included.
  template <class T>
  std::vector<T*> all() const {
    std::vector<T*> found;
    for (const auto& [path, part] : model.named_modules()) {
      if (T* layer = part.template as<T>()) found.push_back(layer);
    }
    return found;
  }

  nn::Module model;
  int64_t changed = 0;

 private:
  std::vector<std::pair<std::string, nn::Module>> places_;
};

// A new module, with the type and the device of an old weight.
inline nn::Module like(const Tensor& weight, const nn::Module& module) {
  return module.to(weight.dtype()).to(weight.device());
}

int64_t perform(const nn::Surgery& surgery, const nn::Module& model,
                const optim::Optimizer& optimizer, const std::function<void(Surgeon&)>& operate);

// An option as a checkpoint records it, with the range that it must lie in.
template <class Options>
struct Argument {
  const char* name;
  std::function<double(const Options&)> get;
  std::function<void(Options&, double)> set;
  double low;
  double high;

  template <class T>
  Argument(const char* key, T Options::* member, double least = 0, double most = 1e15)
      : name(key),
        get([=](const Options& o) { return static_cast<double>(o.*member); }),
        set([=](Options& o, double value) { o.*member = static_cast<T>(value); }),
        low(least),
        high(most) {}
};

struct NoOptions {};

template <class Options>
struct Procedure {
  const char* name;
  Turn turn;
  void (*operate)(Surgeon&, const Options&);
  std::vector<Argument<Options>> arguments;
  Options when_replayed{};

  nn::Surgery checked(const Options& options) const {
    nn::Surgery surgery{name};
    for (const Argument<Options>& a : arguments)
      require_within(name, a.name, surgery.arguments[a.name] = a.get(options), a.low, a.high);
    return surgery;
  }

  int64_t operator()(const nn::Module& model, const Options& options,
                     const optim::Optimizer& optimizer) const {
    return perform(checked(options), model, optimizer,
                   [&](Surgeon& surgeon) { operate(surgeon, options); });
  }

  algorithms::SurgeryAlgorithm algorithm(const Options& options) const {
    const auto replay = [*this](const nn::Module& model, const nn::Surgery::Arguments& saved) {
      Options recorded = when_replayed;
      for (const Argument<Options>& a : arguments) {
        if (!saved.contains(a.name)) continue;
        require_within(name, a.name, saved.at(a.name), a.low, a.high);
        a.set(recorded, saved.at(a.name));
      }
      (*this)(model, recorded, {});
    };
    return {checked(options),
            [*this, options](const nn::Module& model, const optim::Optimizer& optimizer) {
              (*this)(model, options, optimizer);
            },
            replay, static_cast<int>(turn)};
  }
};

}  // namespace stretto::detail
