#include "kernels/collectives/collectives.h"
#include "tensor/raw.h"
#include "tests/cuda/runs.h"

namespace stretto::testing {
namespace {

TEST_SUITE_BEGIN("nccl");

TEST_CASE("one rank's sum and broadcast through NCCL leave its values as they are" * needs_gpu()) {
  const auto wait = [](const kernels::Pending& has_ended) {
    while (!has_ended()) continue;
  };
  const auto nccl = kernels::join_nccl(0, 0, 1, [](std::string& /*id*/) {}, wait);
  for (const DType dtype : {DType::f32, DType::bf16, DType::i64}) {
    const Tensor values = arange(100).to(dtype).to(kGpu);
    wait(nccl->start_sum(array_of(values), 100));
    wait(nccl->start_broadcast(array_of(values), 100, 0));
    CHECK(equal(values.to(Device::cpu()), arange(100).to(dtype)));
  }
  if (!is_emulated()) return;
  const Override lost(has_lost_a_peer(), true);
  CHECK_ERROR(wait(nccl->start_sum(array_of(ones({1}, kGpu)), 1)), DeviceError, "NCCL failed");
}

TEST_CASE("under mpirun, ranks with a GPU each train as one CPU does" *
          doctest::skip(std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr)) {
  const parallel::World& world = launched_world();
  for (const std::string name : {"resnet", "bert", "ratings"}) {
    TrainerOptions options = small_run(name, parallel::own_gpu(world));
    options.parallel = {
        .world = world, .sync_batch_norm = true, .shard_optimizer = true, .bucket_bytes = 4096};
    const Outcomes actual = fit(options);
    for (const auto& [path, values] : fit(small_run(name, Device::cpu())).weights)
      CHECK_MESSAGE(relative_error(actual.weights.at(path), values, 1) < 1e-4, name, " ", path);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
