#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_CASE("a sparse gradient has each row once, from either index type, and equals the dense one") {
  const Parameter table(randn({9, 3}));
  const auto loss = [&](bool sparse) {
    return sum(square(embedding(tensor({7, 1, 7, 0}, DType::i32), table, {0, sparse}))) +
           sum(embedding(tensor({4, 1}), table, {0, sparse}));
  };
  const Tensor dense = grad(loss(false), {table})[0];
  for (int pass = 0; pass < 2; ++pass) loss(true).backward();
  const RowGradient sparse = table.sparse_grad();
  CHECK(relative_error(sparse.indices, {1, 4, 7}) == 0);
  CHECK(relative_error(sparse.rows, 2 * dense[sparse.indices]) < 1e-6);
  CHECK_ERROR(table.grad(), AutogradError, "sparse_grad()");
  sum(table).backward();  // a tied table
  CHECK(relative_error(table.grad(), 2 * dense + 1) < 1e-6);
  CHECK_ERROR(embedding(tensor({-1}), table), IndexError,
              "index -1 is not one of the table's 9 rows");
}

TEST_CASE(
    "padding moves no row, a repeated row moves once, and absent rows keep their "
    "moments") {
  on_every_backend([] {
    const Parameter table(zeros({9, 2}));
    const optim::RowwiseSparseAdam adam({table}, {.lr = 0.1, .eps = 0});
    const auto step_on = [&](const Tensor& ids) {
      adam.zero_grad();
      sum(embedding(ids, table, {.padding_idx = 0, .sparse = true})).backward();
      adam.step();
    };
    step_on(tensor({0, 0}));
    CHECK(equal(table, zeros({9, 2})));
    step_on(tensor({7, 1, 7}));
    const Tensor moments = adam.groups()[0].states[0].buffers.at("row_exp_avg");
    CHECK(relative_error(moments, {0, 0.1, 0, 0, 0, 0, 0, 0.2, 0}) < 1e-6);
    const double moved = -0.1 * std::sqrt(1 - 0.999 * 0.999) / (1 - 0.81) * 0.1 /
                         std::sqrt(0.001);  // the step count is global
    CHECK(relative_error(table.detach().select(1, 0), {0, moved, 0, 0, 0, 0, 0, moved, 0}) < 1e-5);
    const Tensor row = table.detach()[7].clone();
    step_on(tensor({1}));
    CHECK((equal(table.detach()[7], row) && moments[7].item() == doctest::Approx(0.2)));
  });
}

TEST_CASE("each kind of optimizer refuses the other's gradient by name, and the two combine") {
  const nn::Module model = nn::Sequential{nn::Embedding(5, 3, {.sparse = true}), nn::Linear(3, 1)};
  const std::vector<Parameter> all = model.parameters();
  const NamedTensors before = model.clone().state_dict();
  const auto backward = [&] { sum(model(tensor({1, 3}))).backward(); };
  backward();
  CHECK_ERROR(optim::Adam(all).step(), ValueError,
              "adam takes dense gradients, but parameter '0.weight' has a sparse one");
  CHECK_ERROR(optim::SparseAdam(all).step(), ValueError, "parameter '1.weight' has a dense one");
  CHECK(same_tensors(model.state_dict(), before));
  optim::SAM(optim::combine({optim::SparseAdam({all[0]}), optim::Adam({all[1], all[2]})}))
      .step(backward);
  CHECK(relative_error(any(all[0] != before.at("0.weight"), 1), {0, 1, 0, 1, 0}) == 0);
  CHECK(!equal(all[1], before.at("1.weight")));
}

TEST_CASE(
    "row-wise Adam's state is two numbers a row, and a step's memory doesn't grow with the table") {
  const auto measure = [](int64_t rows) {
    const Override own_pool(scope().allocator, Allocator());
    const Parameter table(zeros({rows, 32}));
    const optim::RowwiseSparseAdam adam({table});
    for (int step = 0; step < 2; ++step) {
      adam.zero_grad();
      scope().allocator.reset_peaks();
      sum(embedding(arange(50), table, {.sparse = true})).backward();
      adam.step();
    }
    adam.zero_grad();
    const MemoryStats stats = scope().allocator.stats();
    CHECK(stats.allocated / rows == 4 * (32 + 2));
    return stats.peak_allocated - stats.allocated;
  };
  CHECK(measure(1024) == measure(65'536));
}

}  // namespace
}  // namespace stretto::testing
