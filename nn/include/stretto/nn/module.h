#pragma once

#include <concepts>

#include "stretto/autograd/parameter.h"
#include "stretto/tensor/scope.h"

namespace stretto::nn {

class Module;

/// Where a layer lists what it owns. Undefined members are skipped.
class Members {
 public:
  void child(std::string name, Module& module);        ///< A module inside this layer.
  void parameter(std::string name, Parameter& value);  ///< A tensor that trains.
  /// A tensor that is saved with the model but not trained, such as a running mean.
  void buffer(std::string name, Tensor& value);

  std::vector<std::pair<std::string, Module*>> children;
  std::vector<std::pair<std::string, Parameter*>> parameters;
  std::vector<std::pair<std::string, Tensor*>> buffers;
};

/// A change to a model's structure, as checkpoints record it. See surgery.h.
struct Surgery {
  using Arguments = std::map<std::string, double>;
  std::string name;
  Arguments arguments;

  bool operator==(const Surgery&) const = default;
};

/// The base of every layer and model. Write `forward`, list the members, and hold it in a Module.
class Layer {
 public:
  Layer() = default;
  Layer(const Layer&) = default;
  Layer& operator=(const Layer&) = default;
  virtual ~Layer() = default;

  virtual Tensor forward(const Tensor& x) = 0;
  /// For a layer with several inputs, such as ids and their lengths. The Trainer passes the whole
  /// batch. The default is `forward` of "inputs".
  virtual Tensor forward_inputs(const NamedTensors& inputs);
  /// Lists the children, parameters and buffers under the names that checkpoints use.
  virtual void members(Members& /*list*/) {}
  /// Initialises this layer's own parameters again, but not its children's.
  virtual void reset_parameters() {}
  /// One line for printing. The default is the class's name.
  virtual std::string describe() const;

  /// Calls `forward`, with random numbers keyed by this layer's path.
  Tensor operator()(const Tensor& x);
  Tensor operator()(const NamedTensors& inputs);
  /// Keys random numbers in the same way while the result lives, for a layer's other methods.
  Override<std::uint64_t> keyed() const { return {scope().random.site, site_}; }
  bool is_training() const { return training_; }  ///< False in evaluation mode.
  /// Sets this layer's mode alone; `Module::train` sets its children's too.
  void set_training(bool training) { training_ = training; }

  std::vector<Surgery> surgeries;  ///< What has been done to this layer's tree, in order.

 private:
  friend class Module;
  bool training_ = true;
  std::uint64_t site_ = 0;
};

/// The names that `load_state_dict` didn't find in the state, and didn't find in the module.
struct UnmatchedKeys {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

/// A handle to a layer of any type. Copies share the layer; `clone` copies it.
class Module {
 public:
  /// No module, such as an optional child that is absent.
  Module() = default;
  template <std::derived_from<Layer> T>
  Module(T layer)
      : layer_(std::make_shared<T>(std::move(layer))),
        copy_([](const Layer& original) -> std::shared_ptr<Layer> {
          return std::make_shared<T>(static_cast<const T&>(original));
        }) {
    key_sites(0);
  }

  bool defined() const { return layer_ != nullptr; }  ///< Whether it holds a layer.
  Tensor operator()(const Tensor& x) const { return layer()(x); }
  Tensor operator()(const NamedTensors& inputs) const { return layer()(inputs); }
  Layer& layer() const;  ///< Throws if there is none.
  /// The layer, if it is a T; otherwise null.
  template <class T>
  T* as() const {
    return dynamic_cast<T*>(layer_.get());
  }

  /// Every parameter below, with its dotted path. A shared one is listed once.
  std::vector<Parameter> parameters() const;
  /// How many numbers the parameters hold.
  int64_t num_parameters() const;
  /// This module, under the empty path, and all below it, parents first.
  std::vector<std::pair<std::string, Module>> named_modules() const;
  /// The module at a dotted path.
  Module submodule(const std::string& path) const;
  /// Puts another module at a dotted path, in the old one's mode.
  void replace(const std::string& path, const Module& replacement) const;

  /// Parameters and buffers by dotted path. They share the module's memory.
  NamedTensors state_dict() const;
  /// Copies values in, or throws with every difference and changes nothing. Unless `strict`,
  /// names that only one side has are returned instead.
  UnmatchedKeys load_state_dict(const NamedTensors& state, bool strict = true) const;
  /// Throws or returns as `load_state_dict` would, but copies nothing.
  UnmatchedKeys check_state_dict(const NamedTensors& state, bool strict = true) const;

  void train(bool training = true) const;  ///< Sets the mode of every layer below.
  void eval() const { train(false); }      ///< To evaluation.
  bool is_training() const { return layer().is_training(); }  ///< This layer's mode.
  void zero_grad() const;                                     ///< Drops every gradient below.
  /// Freezes or thaws every parameter below.
  void requires_grad_(bool enabled) const;
  /// Converts the floating parameters and buffers in place, and returns this module.
  Module to(DType dtype) const;
  /// Moves all of them in place, and returns this module. An optimizer's state follows.
  Module to(Device device) const;
  /// A deep copy. What was shared inside the original is shared inside the copy.
  Module clone() const;

 private:
  void key_sites(std::uint64_t site) const;
  struct Copies;
  Module clone(Copies& copies) const;

  std::shared_ptr<Layer> layer_;
  std::shared_ptr<Layer> (*copy_)(const Layer&) = nullptr;
};

/// One of a layer's inputs. Throws, listing the names there are, if this isn't one.
const Tensor& input_named(const NamedTensors& inputs, const std::string& name);

/// Calls each layer's `reset_parameters` with random numbers from the seed and its path alone, and
/// returns the module. Parameters that this leaves out are named to `scope().log`.
Module initialize(const Module& module, std::uint64_t seed);

/// The tree of layers, one to a line.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& stream, const Module& module);

}  // namespace stretto::nn
