// Runs that are killed or interrupted.
#include <spawn.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

// Starts training, and sends a signal once the log has grown to `log_bytes`. So it comes at some
// moment of a batch or of a save, on a machine of any speed. Returns the status from waitpid.
int train_until(const Workplace& work, const std::string& arguments, std::uintmax_t log_bytes,
                int signal, int64_t delay_us) {
  std::string command = formatted("cd '{}' && exec '{}' train {} >.out 2>.err", work.path(),
                                  STRETTO_PROGRAM, arguments);
  std::string shell = "/bin/sh";
  std::string option = "-c";
  const std::array<char*, 4> words{shell.data(), option.data(), command.data(), nullptr};
  pid_t child = 0;
  std::signal(SIGHUP, SIG_DFL);  // the tests themselves may run under nohup
  REQUIRE(posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ) == 0);
  int status = 0;
  for (std::error_code absent; waitpid(child, &status, WNOHANG) == 0; usleep(100)) {
    const std::uintmax_t size = std::filesystem::file_size(work / "broken/metrics.jsonl", absent);
    if (absent || size < log_bytes) continue;
    usleep(delay_us);
    kill(child, signal);
    waitpid(child, &status, 0);
    break;
  }
  return status;
}

// The log without its clock readings.
std::string timeless(const std::string& log) {
  std::vector<std::string> lines = split_text(log, '\n');
  for (std::string& line : lines) {
    const std::size_t first = line.find("\"train_s\"");
    line.erase(first, line.find(',', line.find("\"communication_s\"")) - first);
  }
  return join(lines, "\n");
}

void check_same_runs(const Workplace& work) {
  CHECK(work.read("broken/model.safetensors") == work.read("unbroken/model.safetensors"));
  CHECK(timeless(work.read("broken/metrics.jsonl")) ==
        timeless(work.read("unbroken/metrics.jsonl")));
}

TEST_CASE(
    "SIGKILL at random moments, saves included, changes no weight and no loss, with any "
    "optimizer") {
  std::vector<std::string> recipes;
  for (const char* name :
       {"sgd optimizer.momentum=0.9", "decoupled_sgdw optimizer.momentum=0.9", "adam",
        "adamw algorithms=[sam]", "decoupled_adamw", "lamb", "muon", "lookahead"}) {
    recipes.push_back(
        formatted("small.yaml model.dropout=0.1 data.augment=true optimizer={}", name));
  }
  for (const char* name : {"sparse_adam", "rowwise_sparse_adam",
                           "rowwise_sparse_adam optimizer.first_moment=element"}) {
    recipes.push_back(
        formatted("movielens data.train=ratings.csv data.batch_size=20 optimizer={}", name));
  }
  RandomStream draws(11);
  int kills = 0;
  for (const std::string& recipe : recipes) {
    INFO(recipe);
    const Workplace work;
    const std::string arguments = recipe +
                                  " max_duration=3ep scheduler=cosine_annealing threads=1 "
                                  "save_num_checkpoints_to_keep=1 autoresume=true save_folder=";
    REQUIRE(work.run("train " + arguments + "unbroken").status == 0);
    const auto log_size = static_cast<int64_t>(work.read("unbroken/metrics.jsonl").size());
    for (int64_t part = 0; part < 4; ++part) {
      const std::string interval = formatted("broken save_interval={}ba", part % 2 == 0 ? 1 : 3);
      const int status =
          train_until(work, arguments + interval,
                      draws.integer(part * log_size / 4 + 1, (part + 1) * log_size / 4), SIGKILL,
                      draws.integer(0, 1500));
      CHECK((WIFSIGNALED(status) || WEXITSTATUS(status) == 0));
      kills += WIFSIGNALED(status) ? 1 : 0;
    }
    const Outcome last = work.run("train " + arguments + "broken");
    REQUIRE_MESSAGE(last.status == 0, last.err);
    check_same_runs(work);
  }
  CHECK(kills >= std::ssize(recipes));
}

TEST_CASE(
    "Ctrl-C, SIGTERM and SIGHUP finish the batch and save, and the run's own recipe resumes it") {
  const Workplace work;
  const std::string arguments =
      "small.yaml max_duration=150ep save_interval=0ep threads=1 save_folder=";
  REQUIRE(work.run("train " + arguments + "unbroken").status == 0);
  CHECK(WEXITSTATUS(train_until(work, arguments + "broken", 1, SIGINT, 0)) == 1);
  CHECK(contains(work.read(".err"), "broken/config.yaml autoresume=true"));
  work.check_refused("train broken/config.yaml", "Set autoresume to go on");
  work.check_refused("train broken/config.yaml autoresume=true optimizer.lr=0.5",
                     "optimizer.lr is not what it was");
  const std::string resume = "broken/config.yaml autoresume=true";
  CHECK(WEXITSTATUS(train_until(work, resume, work.read("broken/metrics.jsonl").size() + 1, SIGTERM,
                                0)) == 1);
  CHECK(WEXITSTATUS(train_until(work, resume, work.read("broken/metrics.jsonl").size() + 1, SIGHUP,
                                0)) == 1);
  REQUIRE(work.run("train " + resume).status == 0);
  check_same_runs(work);
}

TEST_CASE("a closed pipe costs no work") {
  const Workplace work;
  work.shell("'" STRETTO_PROGRAM
             "' train small.yaml max_duration=40ep save_folder=run 2>&1 | true");
  CHECK(exists(work / "run/summary.json"));
}

}  // namespace
}  // namespace stretto::testing
