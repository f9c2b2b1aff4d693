// examples/from_c.c covers the usual path, from C.
#include <stretto/c_api.h>

#include <cstdlib>

#include "tests/cli/workplace.h"

namespace stretto::testing {
namespace {

constexpr std::array<int64_t, 2> kShape{4, 2};
constexpr std::array<float, 8> kPoints{0, 0, 0, 1, 1, 0, 1, 1};
constexpr std::array<float, 4> kSums{0, 1, 1, 2};
constexpr std::array<stretto_tensor, 2> kBatch{
    {{"inputs", kPoints.data(), STRETTO_F32, 2, kShape.data()},
     {"labels", kSums.data(), STRETTO_F32, 1, kShape.data()}}};
constexpr const char* kRecipe =
    "model: mlp\ndata: {name: host, input_shape: [2]}\noptimizer: {name: adam, lr: "
    "0.01}\nmax_duration: 100ba\n";

void check_refused(stretto_status status, const std::string& fragment,
                   stretto_status expected = STRETTO_BAD_INPUT) {
  CHECK(status == expected);
  CHECK_MESSAGE(contains(stretto_last_error(), fragment), std::string(stretto_last_error()));
}

TEST_CASE("the C API regresses in the host's memory, into a run folder that opens") {
  const TemporaryFolder folder;
  int64_t held = 0;
  const stretto_options options{.size = sizeof(stretto_options),
                                .threads = 1,
                                .user = &held,
                                .allocate =
                                    [](void* user, size_t bytes) {
                                      *static_cast<int64_t*>(user) += static_cast<int64_t>(bytes);
                                      return std::aligned_alloc(64, bytes);
                                    },
                                .deallocate =
                                    [](void* user, void* data, size_t bytes) {
                                      *static_cast<int64_t*>(user) -= static_cast<int64_t>(bytes);
                                      std::free(data);
                                    }};
  stretto_trainer* trainer = nullptr;
  REQUIRE(stretto_create((kRecipe + ("save_folder: " + folder / "run")).c_str(), &options,
                         &trainer) == STRETTO_OK);
  for (int more = 1; more != 0;)
    REQUIRE(stretto_step(trainer, kBatch.data(), 2, &more) == STRETTO_OK);
  std::vector<float> outputs(4);
  CHECK(stretto_predict(trainer, kBatch.data(), 1, outputs.data(), 4) == STRETTO_OK);
  CHECK(relative_error(tensor(outputs), {0, 1, 1, 2}) < 0.02);
  CHECK(held > 0);
  stretto_destroy(trainer);
  CHECK(held == 0);
  CHECK(load_run(folder / "run").module(tensor({1.0, 1.0}).view({1, 2})).item() ==
        doctest::Approx(outputs[3]));
}

TEST_CASE("the C API trains on a recipe's own data, and can be cancelled") {
  const Workplace work;
  stretto_trainer* trainer = nullptr;
  const std::string text = formatted(
      "{{model: mlp, data: {{name: mnist, path: '{}', batch_size: 20}}, max_duration: 3ep}}",
      work.path());
  REQUIRE(stretto_create(work.write("own.yaml", text).c_str(), nullptr, &trainer) == STRETTO_OK);
  int more = 1;
  stretto_cancel(trainer);
  CHECK(stretto_step(trainer, nullptr, 0, &more) == STRETTO_OK);
  CHECK(more == 0);
  CHECK(stretto_fit(trainer) == STRETTO_OK);
  double accuracy = 0;
  CHECK(stretto_evaluate(trainer, nullptr, 0) == STRETTO_OK);
  CHECK(stretto_metric(trainer, "eval/accuracy", &accuracy) == STRETTO_OK);
  CHECK(accuracy > 0.9);
  check_refused(stretto_metric(trainer, "eval/acuracy", &accuracy), "Did you mean 'eval/accuracy'");
  stretto_destroy(trainer);
}

TEST_CASE("the C API names what is wrong, and stays usable") {
  stretto_trainer* trainer = nullptr;
  check_refused(stretto_create(nullptr, nullptr, &trainer), "`recipe` is null");
  check_refused(stretto_create("modle: mlp", nullptr, &trainer), "Did you mean 'model'");
  stretto_options options{};
  check_refused(stretto_create(kRecipe, &options, &trainer), "sizeof(stretto_options)");
  options = {.size = sizeof options, .checkpoint = "junk", .checkpoint_size = 4};
  check_refused(stretto_create(kRecipe, &options, &trainer), "cut short");
  check_refused(stretto_create("{model: {name: mlp, hidden: [1024, 1024]}, data: host, "
                               "max_duration: 1ba, memory_limit: 2MiB}",
                               nullptr, &trainer),
                "alone need 5 MiB", STRETTO_OUT_OF_MEMORY);
  CHECK(trainer == nullptr);
  check_refused(stretto_fit(trainer), "`trainer` is null");

  REQUIRE(stretto_create(kRecipe, nullptr, &trainer) == STRETTO_OK);
  check_refused(stretto_step(trainer, kBatch.data(), 1, nullptr), "labels");
  check_refused(stretto_step(trainer, nullptr, 2, nullptr), "`batch` is null");
  std::array<float, 3> outputs{};
  check_refused(stretto_predict(trainer, kBatch.data(), 1, outputs.data(), 3), "which is 4 values");
  CHECK(stretto_step(trainer, kBatch.data(), 2, nullptr) == STRETTO_OK);
  stretto_destroy(trainer);
}

}  // namespace
}  // namespace stretto::testing
