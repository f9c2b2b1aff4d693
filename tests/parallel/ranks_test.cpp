// Starts jobs with mpirun.
#include <sched.h>

#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

constexpr const char* kMpirun = "timeout 200 mpirun --allow-run-as-root --oversubscribe";
constexpr const char* kOnRanks = "'" STRETTO_ON_RANKS "'";
constexpr const char* kProgram = "'" STRETTO_PROGRAM "'";

doctest::skip needs_mpi() { return {STRETTO_HAS_MPI == 0}; }

TEST_SUITE_BEGIN("long");

TEST_CASE("the cases of on_ranks.cpp pass on two, three and four ranks" * needs_mpi()) {
  const Workplace work;
  for (const int ranks : {2, 3, 4}) {
    const Outcome outcome = work.shell(
        formatted("{} -n {} {} --test-case-exclude=sabotage,huge", kMpirun, ranks, kOnRanks));
    CHECK_MESSAGE(outcome.status == 0, ranks, " ranks: ", outcome.out, outcome.err);
  }
}

TEST_CASE("if a rank throws, dies or stalls, the job fails, names it, and resumes" * needs_mpi()) {
  for (const std::string how : {"throw 0", "kill 0", "stall 0", "stall 1", "stall 2"}) {
    const Workplace work;
    const auto run = [&](const std::string& sabotage) {
      return work.shell(
          formatted("SABOTAGE='{}' {} -n 3 {} --test-case=sabotage", sabotage, kMpirun, kOnRanks));
    };
    const Outcome outcome = run(how);
    INFO(how, ": ", outcome.out, outcome.err);
    CHECK((outcome.status != 0 && outcome.status != 124));
    CHECK(contains(outcome.out + outcome.err,
                   how.starts_with("stall") ? "rank 1 has not answered" : "rank 1 "));
    CHECK(run("none " + how.substr(how.size() - 1)).status == 0);
  }
}

TEST_CASE(
    "the program under mpirun writes one run, prints once, and resumes on another number of ranks" *
    needs_mpi()) {
  const Workplace work;
  const double alone =
      number_in(work.run("train small.yaml save_folder=alone --json").out, "eval/loss");
  const Outcome first = work.shell(
      formatted("{} -n 3 {} train small.yaml max_duration=7ba parallel.shard_optimizer=true --json",
                kMpirun, kProgram));
  REQUIRE_MESSAGE(first.status == 0, first.err);
  CHECK(std::count(first.out.begin(), first.out.end(), '\n') == 1);
  CHECK(work.shell("ls runs").out == "small\n");
  const Outcome rest = work.shell(
      formatted("{} -n 2 {} train small.yaml save_folder=runs/small autoresume=true --json",
                kMpirun, kProgram));
  CHECK(number_in(rest.out, "eval/loss") == doctest::Approx(alone).epsilon(1e-4));
  CHECK(number_in(work.read("runs/small/summary.json"), "communication_s") > 0);

  const Outcome unlike = work.shell(
      formatted("{0} -n 1 {1} train small.yaml : -n 1 {1} train small.yaml optimizer.lr=1", kMpirun,
                kProgram));
  CHECK(unlike.status == 2);
  CHECK(contains(unlike.err, "rank 1's recipe differs from rank 0's in optimizer.lr"));
}

TEST_CASE("tasks that MPI doesn't join are refused, unless each is to run alone") {
  const Workplace work;
  const std::string command =
      formatted("PMI_SIZE=2 {} train small.yaml max_duration=1ba", kProgram);
  const Outcome refused = work.shell(command);
  CHECK(refused.status == 2);
  check_says(refused.err, "set STRETTO_ALONE=1");
  CHECK(work.shell("STRETTO_ALONE=1 " + command).status == 0);
}

TEST_CASE("ranks that are bound to fewer processors than the launcher has say so" * needs_mpi()) {
  const Outcome outcome =
      Workplace().shell(formatted("{} -n 2 env -u OMPI_MCA_orte_bound_at_launch taskset -c {} {} "
                                  "train small.yaml max_duration=1ba",
                                  kMpirun, sched_getcpu(), kProgram));
  CHECK(contains(outcome.err, "--bind-to none") == (Workplace().shell("nproc").out != "1\n"));
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
