// The `sweep` command. Each run is a process of its own, so that even a crash ends only that one.

#include "cli/sweep.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <numeric>

#include "base/files.h"
#include "cli/output.h"
#include "data/environment.h"
#include "recipes/auto_settings.h"
#include "recipes/recipe.h"
#include "trainer/checkpoint/records.h"
#include "trainer/judging/assessment.h"

namespace stretto::cli {
namespace {

using detail::Json;
constexpr const char* kFailureFile = "failure.txt";

volatile std::sig_atomic_t was_interrupted = 0;

struct Outcome {
  Candidate candidate;
  std::vector<std::string> folders;
  std::vector<double> scores;
  std::string failure;

  double mean() const {
    return std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(scores.size());
  }

  double deviation() const {
    double squares = 0;
    for (const double score : scores) squares += (score - mean()) * (score - mean());
    return std::sqrt(squares / static_cast<double>(scores.size() - 1));
  }
};

// The same command finds the same folder again. With other settings it gets a new one.
std::string claim_sweep_folder(const Setting& recipe, const std::string& source,
                               const std::string& signature) {
  const bool is_given = !recipe["save_folder"].is_null();
  const std::string first =
      is_given
          ? recipe["save_folder"].text
          : (std::filesystem::absolute("runs") / std::filesystem::path(source).stem()).string() +
                "-sweep";
  for (int number = 1;; ++number) {
    std::string folder = number == 1 ? first : formatted("{}-{}", first, number);
    const std::string path = folder + "/" + kSweepFile;
    std::error_code absent;
    if (!detail::is_present(folder) || std::filesystem::is_empty(folder, absent)) {
      detail::make_folder(folder);
      detail::write_file(path, signature);
    }
    if (detail::is_present(path) && detail::read_file(path) == signature) return folder;
    if (is_given)
      fail<ValueError>(
          "'{}' holds something else than a sweep with these settings and this data. Choose "
          "another save_folder.",
          folder);
  }
}

// The recipe without what is swept, and when its data last changed.
std::string signature_of(Setting recipe, const SweepPlan& plan, int64_t folds) {
  for (const char* key : {"save_folder", "threads", "loggers"}) recipe.entry(key).assign({});
  Json signature{{"recipe", to_string(recipe)}, {"folds", folds}};
  for (const std::string& text : plan.candidates[0].overrides)
    signature["swept"].push_back(text.substr(0, text.find('=')));
  for (const char* key : {"train", "eval"}) {
    const Setting* path = recipe["data"].find(key);
    std::error_code absent;
    if (path != nullptr && detail::is_present(path->text))
      signature["changed"][key] =
          std::filesystem::last_write_time(path->text, absent).time_since_epoch().count();
  }
  return detail::dump_json(signature, 2) + "\n";
}

[[noreturn]] void train_and_exit(const recipe::Catalogue& catalogue, const RunArguments& arguments,
                                 const std::string& failure_path) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // only the ranking goes to standard output
  try {
    train(catalogue, arguments);
    std::_Exit(0);
  } catch (const std::exception& error) {
    detail::write_file(failure_path, error.what());
  }
  std::_Exit(1);
}

// Why it failed, or "".
std::string train_apart(const recipe::Catalogue& catalogue, const RunArguments& arguments,
                        const std::string& failure_path) {
  const pid_t child = fork();
  if (child < 0) fail<Error>("cannot start a process for the next run.");
  if (child == 0) train_and_exit(catalogue, arguments, failure_path);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    if (was_interrupted == SIGTERM) kill(child, SIGTERM);  // Ctrl-C reaches it by itself
  }
  if (WIFSIGNALED(status)) return formatted("it was ended by signal {}.", WTERMSIG(status));
  if (WEXITSTATUS(status) == 0) return "";
  std::string reason =
      detail::is_present(failure_path) ? detail::read_file(failure_path) : "it failed.";
  std::remove(failure_path.c_str());
  return reason;
}

class Sweep {
 public:
  Sweep(const recipe::Catalogue& catalogue, const SweepArguments& arguments)
      : catalogue_(catalogue),
        arguments_(arguments),
        plan_(catalogue, arguments),
        metric_(arguments.metric) {
    std::vector<std::string> overrides = overrides_of(plan_.candidates[0], 0);
    const Setting first = recipe::resolve_recipe(catalogue, arguments.run.source, overrides);
    if (arguments.folds > 0 && first["data"].find("eval") != nullptr &&
        !first["data"]["eval"].is_null())
      fail<ValueError>("--folds are cut from data.train, so leave data.eval out.");
    overrides = plan_.fixed;
    for (const std::string& text : plan_.candidates[0].overrides) {
      const std::string key = text.substr(0, text.find('='));
      overrides.push_back(key == "model" || key == "data" || key == "optimizer" ||
                                  key == "scheduler" || key == "algorithms" ||
                                  key.ends_with(".name")
                              ? text
                              : key + "=swept");
    }
    folder_ =
        claim_sweep_folder(first, arguments.run.source,
                           signature_of(without_swept(overrides, first), plan_, arguments.folds));
  }

  void run() {
    struct sigaction action{};
    action.sa_handler = [](int signal) { was_interrupted = signal; };
    for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
    for (const Candidate& candidate : plan_.candidates) {
      Outcome& outcome = outcomes_.emplace_back(Outcome{candidate});
      for (int64_t fold = 0;
           fold < std::max<int64_t>(arguments_.folds, 1) && outcome.failure.empty(); ++fold)
        run_one(fold, outcome);
    }
    rank();
  }

 private:
  Setting without_swept(const std::vector<std::string>& overrides, const Setting& fallback) const {
    try {
      return recipe::resolve_recipe(catalogue_, arguments_.run.source, overrides);
    } catch (const ValueError&) {
      return fallback;  // the key takes only a map or a name
    }
  }

  std::vector<std::string> overrides_of(const Candidate& candidate, int64_t fold) const {
    // A swept model or optimizer comes first, so that the fixed keys apply to it.
    std::vector<std::string> all = candidate.overrides;
    const auto others = std::ranges::stable_partition(
        all, [](const std::string& text) { return text.find('.') > text.find('='); });
    all.insert(others.begin(), plan_.fixed.begin(), plan_.fixed.end());
    if (arguments_.folds > 0)
      all.insert(all.end(),
                 {formatted("data.folds={}", arguments_.folds), formatted("data.fold={}", fold)});
    return all;
  }

  void run_one(int64_t fold, Outcome& outcome) {
    const std::string name =
        outcome.candidate.name + (arguments_.folds > 0 ? formatted(",fold={}", fold) : "");
    const std::string run = outcome.folders.emplace_back(folder_ + "/" + name);
    const std::string summary_path = run + "/" + detail::kSummaryFile;
    const bool is_done = detail::is_present(summary_path);
    notify(formatted("\nRun {} of {}: {}{}", ++runs_begun_,
                     plan_.candidates.size() * std::max<int64_t>(arguments_.folds, 1), name,
                     is_done ? " has finished already." : ""));
    RunArguments own{arguments_.run.program, arguments_.run.source,
                     overrides_of(outcome.candidate, fold)};
    own.overrides.insert(own.overrides.end(),
                         {"save_folder=" + json_quoted(run), "autoresume=true"});
    if (!is_done) outcome.failure = train_apart(catalogue_, own, folder_ + "/" + kFailureFile);
    if (was_interrupted != 0)
      fail<Error>("the sweep was interrupted. Give the same command to go on with it.");
    if (!outcome.failure.empty())
      return notify("It failed, and the sweep goes on: " + outcome.failure);
    const Json summary = detail::try_parse_json(detail::read_file(summary_path));
    if (metric_.empty())
      metric_ = recipe::main_metric([&](const std::string& key) { return summary.contains(key); });
    if (!summary.contains(metric_))
      fail<ValueError>(
          "'{}' has no {} to rank by. Hold some data out, or give --metric one of the keys in its "
          "{}.",
          run, metric_, detail::kSummaryFile);
    if (summary[metric_].is_number()) outcome.scores.push_back(summary[metric_].get<double>());
    else outcome.failure = metric_ + " is not finite.";
  }

  std::optional<double> baseline_of(const Outcome& outcome) const {
    double total = 0;
    for (const std::string& run : outcome.folders) {
      const std::string path = run + "/" + detail::kAssessmentFile;
      const Scalars baseline = detail::is_present(path)
                                   ? detail::Assessment::from_json(detail::read_file(path)).baseline
                                   : Scalars();
      const auto own = baseline.find(metric_.substr(metric_.find('/') + 1));
      if (own == baseline.end() || !metric_.starts_with("eval/")) return std::nullopt;
      total += own->second;
    }
    return total / static_cast<double>(outcome.folders.size());
  }

  Row row_of(const Outcome& outcome, int64_t place) const {
    const bool is_ranked = outcome.failure.empty();
    const Field::second_type none =
        arguments_.run.json ? Field::second_type(nullptr) : std::string("-");
    const auto shown = [&](bool has, const auto& value) {
      return has ? Field::second_type(value()) : none;
    };
    Row row{{"rank", shown(is_ranked, [&] { return place; })},
            {metric_, shown(is_ranked, [&] { return outcome.mean(); })}};
    if (arguments_.folds > 0)
      row.emplace_back("deviation", shown(is_ranked, [&] { return outcome.deviation(); }));
    const std::optional<double> baseline = is_ranked ? baseline_of(outcome) : std::nullopt;
    row.emplace_back("baseline", shown(baseline.has_value(), [&] { return baseline.value_or(0); }));
    for (const std::string& text : outcome.candidate.overrides)
      row.emplace_back(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
    const std::string run = std::filesystem::proximate(outcome.folders.back());
    row.emplace_back("run", is_ranked || arguments_.run.json ? run : "failed: " + outcome.failure);
    if (arguments_.run.json && !is_ranked) row.emplace_back("failure", outcome.failure);
    return row;
  }

  void rank() {
    const double sign = detail::names_a_cost(metric_) ? 1 : -1;
    std::ranges::stable_sort(outcomes_, {}, [&](const Outcome& outcome) {
      return outcome.failure.empty() ? sign * outcome.mean() : INFINITY;
    });
    if (!outcomes_[0].failure.empty())
      fail<ValueError>("every run of the sweep failed. The first: {}", outcomes_[0].failure);
    std::vector<Row> rows;
    for (const Outcome& outcome : outcomes_) rows.push_back(row_of(outcome, std::ssize(rows) + 1));
    if (!arguments_.run.json) rows.insert(rows.begin(), headings_of(rows[0]));
    notify("");
    print_table(rows, arguments_.run.json);
    notify(
        formatted("\nThe best of several scores is a little too good, so score the winner on other "
                  "data. To compare the curves: {} report {}",
                  arguments_.run.program, std::filesystem::proximate(folder_).string()));
  }

  const recipe::Catalogue& catalogue_;
  const SweepArguments& arguments_;
  SweepPlan plan_;
  std::string metric_;
  std::string folder_;
  std::vector<Outcome> outcomes_;
  int64_t runs_begun_ = 0;
};

}  // namespace

void sweep(const recipe::Catalogue& catalogue, const SweepArguments& arguments) {
  if (!detail::environment({"OMPI_COMM_WORLD_RANK", "PMI_RANK"}).empty())
    fail<ValueError>("a sweep starts its own processes, so it doesn't run under mpirun.");
  Sweep(catalogue, arguments).run();
}

}  // namespace stretto::cli
