// The `train` and `eval` commands.
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/files.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/epoch_scores.h"
#include "cli/output.h"
#include "cli/pages/html.h"
#include "cli/scores.h"
#include "recipes/assessing.h"
#include "recipes/decisions.h"
#include "recipes/pretrained_head.h"
#include "recipes/ranks.h"
#include "recipes/run.h"
#include "stretto/run.h"
#include "trainer/checkpoint/records.h"

namespace stretto::cli {
namespace {

namespace fs = std::filesystem;

std::atomic<bool> was_signalled = false;

// The first Ctrl-C or SIGTERM asks for a pause. A second of the same kind ends the process at once.
void pause_on_signals(State& state) {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { was_signalled = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  // A closed terminal may hang up twice. Under nohup it is to be ignored.
  action.sa_flags = SA_RESTART;
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // nobody reading the progress is no reason to stop
  state.callbacks.emplace_back(
      OnEvent(Event::batch_checkpoint, [](State& now) { now.pause_requested |= was_signalled; }));
}

// runs/NAME, or runs/NAME-2 and so on if that is taken.
std::string unused_folder(const std::string& source) {
  const fs::path first = fs::absolute("runs") / fs::path(source).stem();
  fs::path folder = first;
  std::error_code unreadable;
  for (int number = 2; fs::exists(folder, unreadable); ++number)
    folder = formatted("{}-{}", first.string(), number);
  return folder;
}

void announce(const Setting& recipe, const State& state, const recipe::ModelContext& context) {
  const std::size_t classes = context.class_names.size();
  const std::string kind =
      context.text && context.text->objective == recipe::TextSetup::Objective::tags
          ? formatted("with {} tags", classes)
      : classes > 0        ? formatted("of {} classes", classes)
      : context.has_values ? "by regression"
                           : "of text";
  std::string text = formatted(
      "Training {} ({} parameters) on {} samples {}, for {}.\n", recipe["model"]["name"].string(),
      state.model.module.num_parameters(), state.train.dataset().size(), kind, state.max_duration);
  int64_t trained = 0;
  for (const Parameter& parameter : state.model.module.parameters())
    trained += parameter.requires_grad() ? parameter.numel() : 0;
  if (trained < state.model.module.num_parameters())
    text += formatted("Only {} of the parameters train, and the rest are frozen.\n", trained);
  if (const int ranks = state.parallel.world.size(); ranks > 1)
    text += formatted("{} ranks, by {}.\n", ranks, recipe["parallel"]["strategy"].text);
  if (state.timestamp.batch > 0)
    text += formatted("Resuming after batch {}.\n", state.timestamp.batch);
  std::fputs(text.c_str(), stderr);
}

// With --json they go to standard error, so that the results stay one object.
void show_predictions(const recipe::Training& training, bool json) {
  const data::Table& examples = training.examples;
  if (examples.rows.empty()) return;
  Run run{training.trainer.state().model.module, training.context.class_names,
          training.context.table};
  run.module.eval();
  run.is_multilabel = recipe::is_multilabel(training.context);
  run.threshold =
      recipe::threshold_of(training.recipe["threshold"], run.class_names, run.is_multilabel);
  if (const NamedTensors& averaged = training.trainer.state().averaged_weights; !averaged.empty())
    run.module.load_state_dict(averaged);
  recipe::give_label_units(run.module, training.context);
  const data::TableOptions& columns = run.table->options;
  std::vector<Row> rows{{{"", "label"}, {"", "predicted"}, {"", "text"}}};
  for (const Prediction& prediction : run.predict(examples)) {
    const std::vector<std::string>& cells = examples.rows[rows.size() - 1].cells;
    std::vector<std::string> texts;
    for (const std::string& name : columns.text) texts.push_back(cells[examples.column(name)]);
    rows.push_back({{"", cells[examples.column(columns.label)]},
                    {"", prediction.label},
                    {"", join(texts, " | ")}});
  }
  if (json) std::fputs(table_text(rows).c_str(), stderr);
  else print("\n" + table_text(rows));
}

// The tokens that have a loss go between brackets that no template uses.
void show_samples(const recipe::Catalogue& catalogue, const Setting& settings,
                  const RunArguments& arguments) {
  const auto [samples, tokenizer] = recipe::read_token_samples(catalogue, settings);
  for (std::int64_t i = 0; i < std::min(arguments.show_samples, samples.size()); ++i) {
    const Batch sample = samples.get({i});
    const auto ids = sample["inputs"].to_vector<std::int64_t>();
    const auto labels =
        sample.contains("labels") ? sample["labels"].to_vector<std::int64_t>() : ids;
    std::string text;
    std::int64_t trained = 0;
    for (std::size_t at = 0; at < ids.size(); ++at) {
      const auto has_loss = [&](std::size_t place) {
        return place < ids.size() && labels[place] >= 0;
      };
      if (has_loss(at) && (at == 0 || !has_loss(at - 1))) text += "⟦";
      text += at == 0 ? tokenizer.decode({ids[at]}) : tokenizer.decode_next(ids[at]);
      if (has_loss(at) && !has_loss(at + 1)) text += "⟧";
      trained += has_loss(at) ? 1 : 0;
    }
    if (arguments.json) print_fields({{"text", text}, {"inputs", ids}, {"labels", labels}}, true);
    else
      print(formatted("Sample {} of {}: {} tokens, with a loss on the {} in ⟦ ⟧.\n{}\n\n", i + 1,
                      samples.size(), ids.size(), trained, text));
  }
}

// A resumed run that had nothing left to do has seen no evaluation, and keeps its earlier one.
detail::Assessment last_assessment(const detail::Judge& judge, const recipe::Training& training,
                                   bool was_chosen) {
  const State& state = training.trainer.state();
  const std::string path = state.save_folder + "/" + detail::kAssessmentFile;
  std::optional<detail::Assessment> result = recipe::illustrated_assessment(judge, training);
  if (!result && detail::is_present(path))
    return detail::Assessment::from_json(detail::read_file(path));
  const bool is_judged = result.has_value();
  if (!is_judged) result.emplace();
  for (const auto& [name, value] : state.eval_metrics)
    result->scores[name.substr(name.find('/') + 1)] = value;
  if (was_chosen) result->caveat = recipe::kChosenCaveat;
  if (is_judged) detail::write_file(path, result->to_json());
  return *result;
}

void print_results(const recipe::Training& training, const detail::Judge& judge, Row fields,
                   bool json) {
  const State& state = training.trainer.state();
  const std::string path = state.save_folder + "/" + detail::kSummaryFile;
  const detail::Json summary =
      detail::is_present(path) ? detail::try_parse_json(detail::read_file(path)) : detail::Json();
  const bool has_best = summary.contains("best_batch") && !training.best_by.empty();
  if (has_best)
    fields.emplace_back("weights",
                        formatted("the best by {}, from batch {} of {}", training.best_by,
                                  summary["best_batch"].get<int64_t>(), state.timestamp.batch));
  fields.emplace_back("save_folder", state.save_folder);
  print_scores(last_assessment(judge, training, has_best && summary["best_of"] > 1), fields, json);
}

}  // namespace

void train(const recipe::Catalogue& catalogue, const RunArguments& arguments) {
  Setting settings = recipe::resolve_recipe(catalogue, arguments.source, arguments.overrides);
  if (arguments.show_samples > 0) return show_samples(catalogue, settings, arguments);
  const parallel::World world = recipe::join_ranks(settings);
  if (settings["save_folder"].is_null()) {
    if (settings["autoresume"].boolean())
      fail<ValueError>("autoresume needs a save_folder to look in.");
    settings.entry("save_folder")
        .assign(Setting::scalar(world.all_gather(unused_folder(arguments.source))[0]));
  }

  recipe::Training training = recipe::prepare_training(catalogue, settings, world);
  State& state = training.trainer.state();
  if (state.train.size() == 0)
    fail<ValueError>("data: 'host' comes only through the C API. Name a data set.");
#ifdef __GLIBC__
  malloc_trim(
      0);  // parsing a tokenizer leaves tens of MiB free on the heap, which tensors never use
#endif
  pause_on_signals(state);
  if (world.rank() == 0) announce(settings, state, training.context);
  const Handle<EpochScores> last_epoch = EpochScores(catalogue, settings, training);
  state.callbacks.emplace_back(last_epoch);
  const Handle<detail::Judge> judge = recipe::add_judge(training);
  training.trainer.fit();
  if (state.pause_requested) {
    const bool can_resume = state.save_num_checkpoints_to_keep != 0 && !state.save_weights_only;
    fail<Error>("interrupted after batch {}.{}", state.timestamp.batch,
                can_resume ? formatted(" To go on: {} train {}/config.yaml autoresume=true",
                                       arguments.program, state.save_folder)
                           : "");
  }
  if (world.rank() > 0) return;
  print_results(training, *judge, last_epoch->fields(state), arguments.json);
  if (const auto loss = state.eval_metrics.find("eval/loss");
      loss != state.eval_metrics.end() && !std::isfinite(loss->second))
    fail<Error>(
        "the last evaluation's loss is {}, so training has probably diverged. Lower the learning "
        "rate, "
        "or check the data.",
        loss->second);
  show_predictions(training, arguments.json);
}

void eval(const recipe::Catalogue& catalogue, const RunArguments& arguments) {
  const detail::Assessment result =
      recipe::assess_run(catalogue, arguments.source, arguments.overrides);
  print_scores(result, {}, arguments.json);
  if (arguments.report.empty()) return;
  detail::write_file(arguments.report,
                     html_page(arguments.source + " " + join(arguments.overrides, " "),
                               scores_html(result) + errors_html(result)));
  notify(formatted("Wrote {}.", arguments.report));
}

}  // namespace stretto::cli
