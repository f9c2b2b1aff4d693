// What only the real libraries can show.
#include "kernels/cuda/cudnn_graph.h"
#include "tests/cuda/gpu.h"

namespace stretto::testing {

bool is_emulated() { return false; }
bool& has_lost_a_peer() { throw Error("only the emulator can lose a peer on request."); }
void in_each_order(const std::function<void()>& body) { body(); }

namespace {

namespace cudnn = kernels::cuda::cudnn;

TEST_CASE("cuDNN takes our graphs as well formed, and not a wrong one") {
  alignas(64) float memory = 0;
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    const kernels::Target array{&memory, dtype};
    for (const kernels::ConvShape& shape :
         std::vector<kernels::ConvShape>{{128, 16, 32, 1, {32, 3, 2, 1}, {32, 3, 2, 1}},
                                         {1, 3, 8, 1, {12, 7, 2, 3}, {13, 7, 2, 3}},
                                         {2, 5, 7, 1, {9, 3, 3, 4, 2}, {13, 2, 2, 1, 4}},
                                         {2, 6, 15, 3, {5, 3, 1, 1}, {7, 3, 2, 1}},
                                         {4, 19, 19, 19, {20, 3, 1, 1}, {20, 3, 1, 1}},
                                         {3, 4, 18, 1, {1, 1}, {29, 5}}}) {
      for (const auto pass :
           {cudnn::conv_forward, cudnn::conv_input_gradient, cudnn::conv_weight_gradient}) {
        cudnn::Operation operation = pass(shape, array, array, array);
        CHECK(cudnn::is_well_formed(operation));
        ++operation.arguments.back().sizes[3];
        CHECK(!cudnn::is_well_formed(operation));
      }
    }
  }
}

// Descriptors need no driver, so only the first call that does may fail.
TEST_CASE("without a GPU, cuBLASLt takes our descriptors" *
          doctest::skip(cuda_device_count() > 0)) {
  alignas(64) float memory = 0;
  const kernels::Target array{&memory, DType::bf16};
  const kernels::Gemm fused{
      1,     4,    8, 8, {array, 0, 8, 1}, {array, 0, 1, 8}, array, array, Activation::gelu_tanh,
      false, array};
  CHECK_ERROR(kernels::cuda::gemm({kGpu}, fused), DeviceError, "in cublasLtCreate");
}

TEST_CASE("without a GPU, asking for one names the cause" *
          doctest::skip(cuda_device_count() > 0)) {
  CHECK_ERROR(parse_device("cuda"), ValueError, "or use cpu");
  CHECK_ERROR(ones({1}).to(kGpu), ValueError, "or use cpu");
}

// The emulator is far too slow for this. It takes 12 GiB.
TEST_CASE("offsets beyond 32 bits are exact on a GPU" * doctest::test_suite("long") * needs_gpu()) {
  const int64_t rows = (int64_t{1} << 21) + 1;
  const Tensor x = zeros({rows, 1024}, {DType::bf16, kGpu});
  x[-1].copy_(arange(1024) % 7);
  const Tensor last = x[-1].to(Device::cpu());
  CHECK(relative_error(sum(x, 0), last) == 0);
  CHECK(relative_error((x + 1)[-1], last + 1) == 0);
  CHECK(relative_error(softmax(x, 1)[-1], softmax(last, 0)) < 0.01);
  CHECK(relative_error(layer_norm(x, {1024})[-1], layer_norm(last, {1024})) < 0.01);
  CHECK(relative_error(x[tensor({-1})][0], last) == 0);
}

}  // namespace
}  // namespace stretto::testing
