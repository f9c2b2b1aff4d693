#include <CLI/CLI.hpp>
#include <cstdio>

#include "build_config.h"
#include "stretto/kernels/error.h"
#include "tools/program/commands.h"

namespace stretto::program {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;
constexpr const char* kJsonHelp = "Print one JSON object a line";

void add_run_command(CLI::App* command, const char* source, const char* source_help,
                     RunArguments& arguments) {
  command->add_option(source, arguments.source, source_help)->required();
  command->add_option("overrides", arguments.overrides,
                      "Dotted keys with YAML values, such as optimizer.lr=0.1");
  command->add_flag("--json", arguments.json, kJsonHelp);
}

void add_predict_command(CLI::App* command, PredictArguments& arguments) {
  command->add_option("run", arguments.run, "A run's folder")->required();
  command->add_option("files", arguments.files, "Tables with the columns that it was trained on")
      ->required();
  command->add_option("--decimal", arguments.decimal,
                      "The decimal mark, where a file doesn't show it");
  command->add_flag("--json", arguments.json, kJsonHelp);
}

void add_bench_command(CLI::App* command, BenchArguments& arguments) {
  command->add_option("workload", arguments.workload, "mlp, resnet9 or resnet56")->required();
  command->add_option("--steps", arguments.steps, "Steps to time, after two to warm up")
      ->check(CLI::Range(1, 10'000'000))
      ->capture_default_str();
  command->add_option("--threads", arguments.threads, "By default, one for each processor")
      ->check(CLI::Range(1, 4096));
  command->add_option("--backend", arguments.backend, "auto, native, onednn or reference")
      ->capture_default_str();
  command->add_option("--device", arguments.device, "Where to compute")->capture_default_str();
  command->add_flag("--json", arguments.json, kJsonHelp);
}

void add_list_command(CLI::App* command, ListArguments& arguments) {
  command
      ->add_option("kind", arguments.kind,
                   "recipes, models, data, optimizers, schedulers, algorithms, callbacks, loggers, "
                   "metrics or keys")
      ->required();
  command->add_option("name", arguments.name, "Show this one's keys and their defaults");
  command->add_flag("--json", arguments.json, kJsonHelp);
}

int run(int argc, char** argv) {
  CLI::App app("Stretto trains neural networks.", "stretto");
  app.set_version_flag("--version", STRETTO_VERSION);
  app.require_subcommand(0, 1);

  RunArguments run_arguments;
  PredictArguments predict_arguments;
  BenchArguments bench_arguments;
  ListArguments list_arguments;
  add_run_command(app.add_subcommand("train", "Train a model from a recipe")->callback([&] {
    train(run_arguments);
  }),
                  "recipe", "A YAML file, or a name from `stretto list recipes`", run_arguments);
  add_run_command(app.add_subcommand("eval", "Score a finished run's model")->callback([&] {
    eval(run_arguments);
  }),
                  "run", "A run's folder", run_arguments);
  add_predict_command(
      app.add_subcommand("predict", "Apply a finished run to new rows")->callback([&] {
        predict(predict_arguments);
      }),
      predict_arguments);
  add_bench_command(app.add_subcommand("bench", "Time a training step")->callback([&] {
    bench(bench_arguments);
  }),
                    bench_arguments);
  add_list_command(app.add_subcommand("list", "Show what a recipe can name")->callback([&] {
    list(list_arguments);
  }),
                   list_arguments);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::fputs(app.help().c_str(), stderr);
  return kBadInput;
}

int report(const std::exception& error, int status) {
  std::fprintf(stderr, "stretto: %s\n", error.what());
  return status;
}

}  // namespace
}  // namespace stretto::program

int main(int argc, char** argv) {
  namespace program = stretto::program;
  try {
    return program::run(argc, argv);
  } catch (const stretto::InputError& error) {
    return program::report(error, program::kBadInput);
  } catch (const std::exception& error) {
    return program::report(error, program::kFailure);
  }
}
