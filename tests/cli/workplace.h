// Runs the program as a user does.
#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include "base/files.h"
#include "tests/support/testing.h"

namespace stretto::testing {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

// A folder to work in, with two small data sets and a recipe.
class Workplace : public TemporaryFolder {
 public:
  Workplace() {
    write_stripes(*this);
    std::string ratings = "userId,movieId,rating\n";
    for (int i = 0; i < 220; ++i)
      ratings += formatted("{},{},{}\n", i % 13, i % 17, i % 13 % 3 + i % 17 % 2 + 0.5);
    write("ratings.csv", ratings);
    write("small.yaml",
          "model: {name: mlp, hidden: [16]}\ndata: {name: mnist, path: ., batch_size: "
          "20}\noptimizer: {name: adamw, lr: 1e-2}\nmax_duration: 2ep\n");
  }

  Outcome shell(const std::string& command) const {
    const int status =
        std::system(formatted("cd '{}' && {} >.out 2>.err", path(), command).c_str());
    return {WEXITSTATUS(status), read(".out"), read(".err")};
  }
  Outcome run(const std::string& arguments) const {
    return shell("'" STRETTO_PROGRAM "' " + arguments);
  }
  std::string read(const std::string& name) const { return detail::read_file(*this / name); }

  // What it printed, results first.
  std::string train(const std::string& arguments) const {
    const Outcome outcome = run("train " + arguments);
    REQUIRE_MESSAGE(outcome.status == 0, arguments, " -> ", outcome.err);
    return outcome.out + outcome.err;
  }

  void check_refused(const std::string& arguments, const std::string& fragment) const {
    const Outcome outcome = run(arguments);
    INFO(arguments, " -> ", outcome.err);
    CHECK(outcome.status == 2);
    CHECK(contains(outcome.err, fragment));
    CHECK(outcome.out.empty());
  }
};

inline double number_in(const std::string& json, const std::string& key) {
  const std::size_t at = json.find('"' + key + "\":");
  REQUIRE_MESSAGE(at != std::string::npos, key, " in ", json);
  return std::stod(json.substr(at + key.size() + 3));
}

// A table whose row i is `row(i)`.
inline std::string table_of(const std::string& header, int rows,
                            const std::function<std::string(int)>& row) {
  std::string text = header + "\n";
  for (int i = 0; i < rows; ++i) text += row(i) + "\n";
  return text;
}

}  // namespace stretto::testing
