#include "stretto/kernels/parallel.h"
#include "tensor/raw.h"
#include "tests/cuda/runs.h"

namespace stretto::testing {
namespace {

TEST_CASE("tensors, gradients and random numbers cross between devices" * needs_gpu()) {
  const Tensor x = arange(6.0).view({2, 3}).requires_grad_();
  const Tensor y = x.t().to(kGpu);
  CHECK(to_string(y[0].detach()) == "tensor([0., 3.], device=cuda:0)");
  sum(y * y * scalar_tensor(2.0) + tensor({1, 2})).backward();
  CHECK(x.grad().device() == Device::cpu());
  CHECK(relative_error(x.grad(), {0, 4, 8, 12, 16, 20}) == 0);
  for (const int64_t size : {37, 40}) {
    manual_seed(5);
    const Tensor expected = rand_per_sample({3, size});
    manual_seed(5);
    CHECK(relative_error(rand_per_sample({3, size}, kGpu), expected) == 0);
  }
  CHECK_ERROR(y.data<float>(), ValueError, "the host can't read");
  CHECK_ERROR(y + ones({2}), ValueError, "add: one tensor is on cuda:0 and another on cpu");
  CHECK_ERROR(parse_device("cuda:99"), ValueError, "there is no cuda:99");
  CHECK_ERROR(
      kernels::parallel_for(KernelCall("new op", kGpu), 1, 1, [](kernels::Range /*range*/) {}),
      DeviceError, "no CUDA kernel");
}

TEST_CASE("a bad index, label or divisor is flagged, and thrown once at the next read" *
          needs_gpu()) {
  const Uncached memory;
  const Tensor x = ones({3, 4}, kGpu);
  const Tensor unread = index_select(x, 0, tensor({0, 3}));
  CHECK_ERROR(x.sum().item(), IndexError,
              "index_select: index 3 is out of range for a dimension of size 3");
  CHECK(x.sum().item() == 12);
  CHECK_ERROR(scatter_add(x, 1, tensor({-5}).view({1, 1}), x).sum().item(), IndexError, "index -5");
  CHECK_ERROR(embedding(tensor({-1}, kGpu), x).sum().item(), IndexError, "embedding: index -1");
  CHECK_ERROR((ones({2}, {DType::i64, kGpu}) % 0).sum().item(), ValueError, "division by zero");

  const Parameter weights(x.clone());
  cross_entropy(weights, tensor({0, 4, 1})).backward();
  optim::SGD({weights}, {.lr = 1}).step();
  CHECK_ERROR(synchronize(kGpu), IndexError, "label 4 is not one of the 4 classes");
  CHECK(equal(weights, x));
}

TEST_CASE("a GPU's pool is capped by itself, and a repeated step asks it for nothing new" *
          needs_gpu()) {
  const Override allocator(scope().allocator, Allocator());
  TrainerOptions options = small_run("resnet", kGpu);
  std::vector<int64_t> requests;
  options.callbacks = {OnEvent(Event::batch_end, [&](State& /*state*/) {
    requests.push_back(scope().allocator.stats(kGpu).system_requests);
  })};
  fit(options);
  CHECK(requests[2] == requests[1]);
  scope().allocator.set_limit(scope().allocator.stats(kGpu).reserved, kGpu);
  CHECK_ERROR(empty({1 << 28}, kGpu), OutOfMemoryError, "out of memory on cuda:0");
  CHECK(ones({1 << 20}).sum().item() == 1 << 20);
  scope().allocator.set_limit(0, kGpu);
  CHECK_ERROR(empty({int64_t{1} << 42}, kGpu), OutOfMemoryError, "out of memory on cuda:0");
  CHECK(ones({5}, kGpu).sum().item() == 5);
}

TEST_CASE("batches that are prefetched arrive whole, and may be dropped on the way" * needs_gpu()) {
  const Uncached memory;
  const Tensor values = arange(4000.0).view({40, 100});
  const data::Loader loader(data::from_tensors(values, arange(40)),
                            {.batch_size = 4, .prefetch = 3});
  for (const Batch& batch : loader.epoch(0, 0, kGpu)) {
    CHECK(batch["inputs"].device() == kGpu);
    CHECK(batch["labels"].device() == Device::cpu());
    CHECK(relative_error(batch["inputs"], values[batch["labels"]]) == 0);
    if (batch["labels"][0].item() == 20) break;
  }
}

TEST_CASE("TF32 is used only on request" * needs_gpu()) {
  const Tensor x = randn({8, 32, 8, 8});
  const Tensor w = randn({32, 32, 3, 3});
  const auto error = [&](bool tf32) {
    const Override setting(scope().tf32, tf32);
    const auto conv_and_gemm = [&](Device device) {
      return cat({conv2d(x.to(device), w.to(device)).flatten(),
                  matmul(x.to(device).view({64, 256}), x.to(device).view({256, 64})).flatten()});
    };
    return relative_error(conv_and_gemm(kGpu), conv_and_gemm(Device::cpu()));
  };
  CHECK(error(false) < 3e-5);
  CHECK(error(true) > 3e-5);
  CHECK(error(true) < 5e-3);
}

}  // namespace
}  // namespace stretto::testing
