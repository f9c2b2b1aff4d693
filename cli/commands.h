// The program's commands. Each writes its results to standard output, and throws on failure.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/recipe/catalogue.h"
#include "stretto/text_generator.h"

namespace stretto::cli {

// For the commands that take no recipe keys.
struct Limits {
  int threads = 0;           // 0 for the default
  std::string memory_limit;  // empty for that of the run, if it is one
};
// Sets this thread's scope. `model` may be a run's folder.
void apply_limits(const Limits& limits, const std::string& model, Device device);

struct RunArguments {
  std::string program;  // its name, for the command that resumes
  std::string source;   // a recipe, or a run folder
  std::vector<std::string> overrides;
  std::int64_t show_samples = 0;
  bool json = false;
  std::string report;  // for eval: a page to write
};

struct SweepArguments {
  RunArguments run;
  std::int64_t folds = 0;
  std::string metric;  // by default the one that says most
};

struct RateArguments {
  RunArguments run;
  double lowest = 1e-7;
  double highest = 10;
  std::int64_t steps = 120;
  std::string output = "find-lr.html";
};

struct PredictArguments {
  std::string run;
  std::vector<std::string> files;
  char decimal = 0;
  std::string date_order;
  std::vector<std::string> text;
  std::string threshold;
  double hop = 0;
  std::string output;
  std::string format;
  std::string device = "cpu";
  Limits limits;
  bool json = false;
};

struct TokenizeArguments {
  std::string tokenizer;
  std::string file;  // empty for standard input
  std::int64_t max_length = 0;
  bool json = false;
};

struct GenerateArguments {
  std::string model;
  std::string prompt;
  TextGeneratorOptions options;
  std::string device = "cpu";
  Limits limits;
  bool json = false;
};

struct ExportArguments {
  std::string run;
  std::string path;
  std::string format;
  std::string quantize;
  Limits limits;
};

struct ReportArguments {
  std::vector<std::string> runs;
  std::string metric;  // these two are the runs' own if empty
  std::vector<double> thresholds;
  double price = 0;  // for an hour; 0 for none
  std::string by;    // step or time; by default the first for one run
  std::string output = "report.html";
  bool json = false;
};

struct BenchArguments {
  std::string workload;
  std::int64_t steps = 5;
  int threads = 0;                   // 0 for the default
  std::int64_t batch_size = 0;       // 0 for the workload's own
  std::int64_t sequence_length = 0;  // likewise
  std::string precision = "fp32";
  bool tf32 = false;
  bool cuda_graph = false;
  std::string backend = "auto";
  std::string isa;  // empty for the best
  bool no_dot_instructions = false;
  std::string device = "cpu";
  bool json = false;
};

struct ListArguments {
  std::string kind;
  std::string name;
  bool json = false;
};

void train(const recipe::Catalogue& catalogue, const RunArguments& arguments);
void eval(const recipe::Catalogue& catalogue, const RunArguments& arguments);
void score(const recipe::Catalogue& catalogue, const RunArguments& arguments);
void sweep(const recipe::Catalogue& catalogue, const SweepArguments& arguments);
void find_rate(const recipe::Catalogue& catalogue, const RateArguments& arguments);
void report(const recipe::Catalogue& catalogue, const ReportArguments& given);
void predict(const recipe::Catalogue& catalogue, const PredictArguments& arguments);
void tokenize(const recipe::Catalogue& catalogue, const TokenizeArguments& arguments);
void generate(const recipe::Catalogue& catalogue, const GenerateArguments& arguments);
void chat(const recipe::Catalogue& catalogue, const GenerateArguments& arguments);
void export_run(const recipe::Catalogue& catalogue, const ExportArguments& arguments);
void bench(const BenchArguments& arguments);
void list(const recipe::Catalogue& catalogue, const ListArguments& arguments);

}  // namespace stretto::cli
