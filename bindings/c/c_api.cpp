#include "stretto/c_api.h"

#include <algorithm>

#include "bindings/c/calls.h"
#include "bindings/c/model.h"
#include "recipes/run.h"
#include "stretto/autograd/ops.h"
#include "stretto/text_generator.h"

struct stretto_trainer {
  stretto::Trainer trainer;
  stretto::Scope settings;  // the host's, for what is computed outside the Trainer
};

struct stretto_generator {
  stretto::TextGenerator generator;
  stretto::Scope settings;
};

namespace stretto {
namespace {

using namespace detail::c_api;

// Calls `body(its Trainer)` under the host's settings.
template <class Held, class Body>
stretto_status with(Held* handle, const Body& body) noexcept {
  return guarded([&] {
    const Override settings(scope(), required(handle, "trainer")->settings);
    body(handle->trainer);
  });
}

Batch batch_of(const stretto_tensor* tensors, size_t count) {
  Batch batch;
  for (const auto& [name, values] : tensors_of(tensors, count)) batch.set(name, values);
  if (batch.size() == 0) fail<ShapeError>("the batch has no samples.");
  return batch;
}

data::Loader loader_of(const Batch& batch) {
  const data::Dataset whole(batch.size(), [batch](const std::vector<int64_t>& indices) {
    return batch.slice(indices.front(), indices.back() + 1);
  });
  return data::Loader(whole, {.batch_size = batch.size(), .prefetch = 0});
}

Trainer trainer_from(const std::string& source, const stretto_options& o) {
  const recipe::Catalogue catalogue = recipe::builtin_catalogue();
  Setting keys = source.find(": ") != std::string::npos ? recipe::parse_yaml(source, "the recipe")
                                                        : recipe::read_recipe(catalogue, source);
  if (keys.is_map() && keys.find("loggers") == nullptr) keys.entry("loggers");
  const auto* bytes = static_cast<const char*>(o.checkpoint);
  return recipe::prepare_training(catalogue, recipe::resolve_recipe(catalogue, keys), {},
                                  bytes != nullptr ? std::string(bytes, o.checkpoint_size) : "")
      .trainer;
}

}  // namespace
}  // namespace stretto

using namespace stretto;
using namespace stretto::detail::c_api;

stretto_status stretto_create(const char* recipe, const stretto_options* options,
                              stretto_trainer** trainer) {
  return guarded([&] {
    *required(trainer, "trainer") = nullptr;
    const stretto_options given = options_or_defaults(options);
    const Override settings(scope(), scope_of(given));
    *trainer = new stretto_trainer{trainer_from(required(recipe, "recipe"), given), scope()};
  });
}

void stretto_destroy(stretto_trainer* trainer) { delete trainer; }

stretto_status stretto_step(stretto_trainer* trainer, const stretto_tensor* batch, size_t count,
                            int* more) {
  return with(trainer, [&](Trainer& run) {
    const bool goes_on = count == 0 ? run.step() : run.step(batch_of(batch, count));
    if (more != nullptr) *more = goes_on ? 1 : 0;
  });
}

stretto_status stretto_fit(stretto_trainer* trainer) {
  return with(trainer, [](Trainer& run) { run.fit(); });
}

void stretto_cancel(stretto_trainer* trainer) {
  if (trainer != nullptr) trainer->trainer.cancel();
}

stretto_status stretto_evaluate(stretto_trainer* trainer, const stretto_tensor* batch,
                                size_t count) {
  return with(trainer, [&](Trainer& run) {
    run.eval(count == 0 ? run.state().eval : loader_of(batch_of(batch, count)));
  });
}

stretto_status stretto_metric(const stretto_trainer* trainer, const char* name, double* value) {
  return with(trainer, [&](const Trainer& run) {
    Scalars all = run.state().train_metrics;
    all["batch"] = static_cast<double>(run.state().timestamp.batch);
    all.insert(run.state().eval_metrics.begin(), run.state().eval_metrics.end());
    std::vector<std::string> names;
    for (const auto& [known, result] : all) names.push_back(known);
    if (!all.contains(required(name, "name"))) refuse_unknown("metric", name, names);
    *required(value, "value") = all[name];
  });
}

stretto_status stretto_predict(stretto_trainer* trainer, const stretto_tensor* batch, size_t count,
                               float* outputs, size_t size) {
  return with(trainer, [&](Trainer& run) {
    const Tensor result = run.predict(loader_of(batch_of(batch, count)));
    if (static_cast<size_t>(result.numel()) != size)
      fail<ShapeError>("the outputs are {}, which is {} values; `size` is {}.", result.shape(),
                       result.numel(), size);
    from_blob(required(outputs, "outputs"), result.shape()).copy_(result);
  });
}

stretto_status stretto_save(const stretto_trainer* trainer,
                            void (*write)(void* user, const void* bytes, size_t size), void* user) {
  return with(trainer, [&](const Trainer& run) {
    const std::string bytes = run.checkpoint_bytes();
    required(write, "write")(user, bytes.data(), bytes.size());
  });
}

stretto_status stretto_generator_create(const char* model, const char* settings,
                                        const stretto_options* options,
                                        stretto_generator** generator) {
  return guarded([&] {
    *required(generator, "generator") = nullptr;
    const stretto_options given = options_or_defaults(options);
    if (given.checkpoint != nullptr) fail<ValueError>("a generator takes no checkpoint.");
    const Override host(scope(), scope_of(given));
    TextGeneratorOptions chosen;
    if (settings != nullptr && *settings != 0)
      from_setting(recipe::parse_yaml(settings, "the settings"), chosen);
    *generator = new stretto_generator{TextGenerator(required(model, "model"), chosen), scope()};
  });
}

void stretto_generator_destroy(stretto_generator* generator) { delete generator; }

stretto_status stretto_generate(stretto_generator* generator, const char* prompt,
                                int (*on_text)(void* user, const char* text, size_t size),
                                void* user) {
  return guarded([&] {
    const Override host(scope(), required(generator, "generator")->settings);
    required(on_text, "on_text");
    generator->generator.generate(required(prompt, "prompt"), [&](const std::string& text) {
      return on_text(user, text.c_str(), text.size()) == 0;
    });
  });
}

stretto_status stretto_generator_clear(stretto_generator* generator) {
  return guarded([&] { required(generator, "generator")->generator.clear(); });
}

stretto_status stretto_model_open(const char* path, const stretto_options* options,
                                  stretto_model** model) {
  return open_model(options, model, [&] {
    const Run run = load_run(required(path, "path"));
    const auto predict_rows = [run](const data::Table& rows) {
      if (run.tags_words) fail<ValueError>("a tagger has scores for each word, and not for a row.");
      std::vector<double> all;
      for (const Prediction& one : run.predict(rows))
        all.insert(all.end(), one.scores.begin(), one.scores.end());
      return tensor(all);
    };
    return OpenModel{
        run.module,      run.class_names, run.is_multilabel, run.tags_words ? -1 : 1,    run.window,
        run.sample_rate, run.channels,    predict_rows,      run.table && !run.tokenizer};
  });
}
