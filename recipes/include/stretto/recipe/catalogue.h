// What a recipe can name. Start from `builtin_catalogue()`, add your own parts, and pass it to
// `cli::main` or `load_run`. This header needs the `stretto-recipes` library.
#pragma once

#include "stretto/algorithms/surgery.h"
#include "stretto/base/fields.h"
#include "stretto/nn/family.h"
#include "stretto/recipe/task.h"

namespace stretto::recipe {

/// One of an entry's keys, as `stretto list` shows it.
struct Key {
  std::string name;
  std::optional<Setting> fallback;  ///< The default; none if the key is required.
  std::string help;
  Field::Path path_kind = Field::Path::no;
};

/// The keys for these fields, whose present values are the defaults.
std::vector<Key> keys_of(const Fields& list);

/// What every entry has.
struct Description {
  std::string name;
  std::string summary;
  std::vector<Key> keys;
};

/// A part that a recipe can name. `make` takes the recipe's map for it.
template <class Result, class... Arguments>
struct Entry : Description {
  std::function<Result(const Setting& keys, const Arguments&...)> make;

  /// `build(options, arguments...)` gets `defaults`, changed as the recipe says.
  template <HasFields Options, class Build>
  Entry(std::string entry_name, std::string about, Options defaults, Build build)
      : Description{std::move(entry_name), std::move(about), keys_of(fields_of(defaults))},
        make([defaults, build](const Setting& map, const Arguments&... arguments) -> Result {
          return build(read_fields(map, defaults, /*ignores_others=*/true), arguments...);
        }) {}
};

struct ModelEntry : Entry<Model, ModelContext> {
  Task task;
};
struct DataEntry : Entry<DataSource, ModelContext> {
  Task task;
};
struct OptimizerEntry : Entry<optim::Optimizer, std::vector<Parameter>, Catalogue> {
  bool is_sparse = false;
};
struct RecipeEntry {
  std::string name;
  std::string yaml;  ///< Its first line may be a comment that says what it is.
};

/// The entries of one kind, in the order in which they were added.
template <class Named>
class Registry {
 public:
  explicit Registry(std::string what) : noun_(std::move(what)) {}

  /// Throws if the name is taken.
  void add(Named entry) {
    if (find(entry.name) != nullptr)
      throw ValueError("the " + noun_ + " '" + entry.name + "' is registered twice. Rename one.");
    entries_.push_back(std::move(entry));
  }
  /// Null if there is none of that name.
  const Named* find(const std::string& name) const {
    for (const Named& entry : entries_) {
      if (entry.name == name) return &entry;
    }
    return nullptr;
  }
  /// Throws, listing the names, if there is none.
  const Named& at(const std::string& name) const {
    if (const Named* entry = find(name)) return *entry;
    std::vector<std::string> known;
    for (const Named& entry : entries_) known.push_back(entry.name);
    refuse_unknown(noun_, name, known);
  }
  /// Builds what a recipe's map names. Errors name its place in the recipe.
  template <class... Arguments>
  auto make(const Setting& map, const Arguments&... arguments) const {
    return map.naming_errors([&] { return at(map["name"].string()).make(map, arguments...); });
  }

  const std::string& noun() const { return noun_; }  ///< Such as "model".
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::string noun_;
  std::vector<Named> entries_;
};

/// Each `add_` function takes a struct of options with `fields`. Those are the entry's keys, and
/// `defaults` holds their defaults. A name that is taken throws ValueError.
class Catalogue {
 public:
  /// `make(options, context)` returns a Model.
  template <HasFields Options = NoOptions, class Make>
  void add_model(const std::string& name, const std::string& summary, const Task& task, Make make,
                 Options defaults = {}) {
    models.add({{name, summary, defaults, make}, task});
  }
  /// Each head that has a `recipe_name` becomes a model. `causal_lm`, `masked_lm`,
  /// `text_classifier` and `stretto generate` find the family by its `model_type`.
  void add(const models::ModelFamily& family);
  /// `make(options, context)` returns a DataSource. The entry also gets the loader's keys.
  template <HasFields Options = NoOptions, class Make>
  void add_data(const std::string& name, const std::string& summary, const Task& task, Make make,
                Options defaults = {}) {
    add_with_loader({{name, summary, defaults, make}, task});
  }
  /// `Rule(parameters, options)` is an optimizer. The entry also gets `no_decay` and `groups`.
  template <class Rule, HasFields Options>
  void add_optimizer(const std::string& name, const std::string& summary, Options defaults = {},
                     bool is_sparse = false) {
    const auto make = [](const Options& o, const std::vector<Parameter>& parameters,
                         const Catalogue& /*catalogue*/) { return Rule(parameters, o); };
    add_optimizer({{name, summary, defaults, make}, is_sparse});
  }
  /// The same for an optimizer that is made in another way, such as around another.
  void add_optimizer(OptimizerEntry entry);
  /// `make(options)` returns a Scheduler.
  template <HasFields Options = NoOptions, class Make>
  void add_scheduler(const std::string& name, const std::string& summary, Make make,
                     Options defaults = {}) {
    schedulers.add({name, summary, defaults, make});
  }
  /// `Method(options)` is an Algorithm. If it is a surgery, runs can replay it too, and its
  /// defaults must be in range.
  template <class Method, HasFields Options = NoOptions>
  void add_algorithm(const std::string& name, const std::string& summary, Options defaults = {}) {
    algorithms.add({name, summary, defaults, construct<Method, Options>});
    if constexpr (std::derived_from<Method, algorithms::SurgeryAlgorithm>)
      add_surgery(construct<Method>(defaults));
  }
  /// `Made(options)` is a Callback.
  template <class Made, HasFields Options = NoOptions>
  void add_callback(const std::string& name, const std::string& summary, Options defaults = {}) {
    callbacks.add({name, summary, defaults, construct<Made, Options>});
  }
  /// `make(options, run_folder)` returns a Logger.
  template <HasFields Options = NoOptions, class Make>
  void add_logger(const std::string& name, const std::string& summary, Make make,
                  Options defaults = {}) {
    loggers.add({name, summary, defaults, make});
  }
  /// `Made(options)` is a Metric.
  template <class Made, HasFields Options = NoOptions>
  void add_metric(const std::string& name, const std::string& summary, Options defaults = {}) {
    metrics.add({name, summary, defaults, construct<Made, Options>});
  }
  /// A tokenizer that `model.tokenizer` and `stretto tokenize` can name. A run keeps its own copy.
  void add_tokenizer(const std::string& name, const std::string& summary,
                     const std::function<data::Tokenizer()>& make);
  /// A recipe that `stretto train` can name.
  void add_recipe(const std::string& name, const std::string& yaml) { recipes.add({name, yaml}); }

  /// One that was added, or else that of a hub name, a folder or a run.
  data::Tokenizer load_tokenizer(const std::string& name) const;

  Registry<RecipeEntry> recipes{"recipe"};
  Registry<ModelEntry> models{"model"};
  Registry<DataEntry> data{"data set"};
  Registry<OptimizerEntry> optimizers{"optimizer"};
  Registry<Entry<optim::Scheduler>> schedulers{"scheduler"};
  Registry<Entry<Handle<Algorithm>>> algorithms{"algorithm"};
  Registry<Entry<Handle<Callback>>> callbacks{"callback"};
  Registry<Entry<Handle<Logger>, std::string>> loggers{"logger"};
  Registry<Entry<Handle<Metric>>> metrics{"metric"};
  Registry<Entry<data::Tokenizer>> tokenizers{"tokenizer"};
  nn::SurgeryRegistry surgeries;
  std::vector<models::ModelFamily> families;

 private:
  template <class Made, class Options>
  static Made construct([[maybe_unused]] const Options& options) {
    if constexpr (std::same_as<Options, NoOptions>) return Made();
    else return Made(options);
  }
  void add_with_loader(DataEntry entry);
  void add_surgery(const algorithms::SurgeryAlgorithm& method);

  std::map<std::string, const std::type_info*> surgery_classes_;
};

/// All that the `stretto` program can name.
Catalogue builtin_catalogue();

/// Opens a finished run whose recipe names this catalogue's entries.
Run load_run(const Catalogue& catalogue, const std::string& folder, Device device = {});

/// Lets `load_run`, `stretto eval` and `stretto predict` open the run that these options will save.
/// `yaml` is a recipe with at least the `model` and the `data` that match them. It is checked
/// against the model's weights, and goes into `save_files`, with any file that its data needs and
/// that isn't there yet.
void describe(TrainerOptions& options, const std::string& yaml,
              const Catalogue& catalogue = builtin_catalogue());

}  // namespace stretto::recipe
