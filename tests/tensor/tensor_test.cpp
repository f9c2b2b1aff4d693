#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_CASE("factories give PyTorch's values and types") {
  CHECK(tensor({1, 2}).dtype() == DType::i64);
  CHECK(tensor({1.0, 2.0}).dtype() == DType::f32);
  CHECK(tensor(std::vector<double>{1}).dtype() == DType::f64);
  CHECK(full({2}, true).dtype() == DType::boolean);
  CHECK(full({1}, 0.1, DType::f64).item() == 0.1);
  CHECK(scalar_tensor((int64_t{1} << 60) + 1).item<int64_t>() == (int64_t{1} << 60) + 1);
  CHECK(relative_error(arange(5, -2, -3), {5, 2, -1}) == 0);
  CHECK(relative_error(arange(0, 1, 0.25), {0, 0.25, 0.5, 0.75}) == 0);
  CHECK(relative_error(linspace(-1, 1, 5), {-1, -0.5, 0, 0.5, 1}) == 0);
  CHECK(relative_error(eye(2), {1, 0, 0, 1}) == 0);
  CHECK(empty({2, 3, 4, 5}, {}, MemoryFormat::channels_last).strides() == Shape{60, 1, 15, 3});
}

TEST_CASE("types promote as in PyTorch") {
  const auto of = [](DType dtype) { return ones({2}, dtype); };
  CHECK((of(DType::u8) + of(DType::i32)).dtype() == DType::i32);
  CHECK((of(DType::i64) + of(DType::f16)).dtype() == DType::f16);
  CHECK((of(DType::bf16) + of(DType::f16)).dtype() == DType::f32);
  CHECK((of(DType::bf16) * 2.5).dtype() == DType::bf16);
  CHECK((of(DType::i32) * 2.5).dtype() == DType::f32);
  CHECK((of(DType::boolean) + 1).dtype() == DType::i64);
  CHECK((of(DType::f32) + ones({}, DType::f64)).dtype() == DType::f32);
  CHECK((of(DType::i32) + ones({}, DType::f64)).dtype() == DType::f64);
}

TEST_CASE("views share memory, and clones don't") {
  std::vector<float> host{0, 1, 2, 3, 4, 5};
  const Tensor x = from_blob(host.data(), {2, 3});
  const Tensor copy = x.clone();
  x.t()[1].fill_(9);
  CHECK(relative_error(tensor(host), {0, 9, 2, 3, 9, 5}) == 0);
  CHECK(relative_error(copy, {0, 1, 2, 3, 4, 5}) == 0);
}

TEST_CASE("a write in place reads overlapping memory as it was") {
  const Tensor x = arange(2000.0);
  x.slice(0, 1).copy_(x.slice(0, 0, -1));
  CHECK(equal(x, clamp_min(arange(2000.0) - 1, 0)));
  const Tensor square = arange(1600.0).view({40, 40});
  const Tensor expected = square + square.t();
  CHECK(equal(square.add_(square.t()), expected));
}

TEST_CASE("property: reshaping any view keeps the row-major order") {
  RandomStream draws(1);
  for (int trial = 0; trial < 300; ++trial) {
    Shape shape;
    for (int dim = 0; dim < 4; ++dim) shape.push_back(draws.integer(1, 5));
    const Tensor x = arange(shape.numel())
                         .view(shape)
                         .permute(Shape(draws.permutation(4)))
                         .slice(draws.integer(0, 4), 0, 9, draws.integer(1, 3));
    std::vector<double> expected;
    for (int64_t i = 0; i < x.numel(); ++i) {
      int64_t offset = 0;
      for (int64_t dim = 3, rest = i; dim >= 0; rest /= x.size(dim--))
        offset += rest % x.size(dim) * x.strides()[dim];
      expected.push_back(static_cast<double>(offset));
    }
    Shape target;
    for (int64_t rest = x.numel(); target.size() < 3; rest /= target.back()) {
      const int64_t size = draws.integer(1, 5);
      target.push_back(rest % size == 0 ? size : 1);
    }
    target.push_back(-1);
    INFO(formatted("{} with strides {} to {}", x.shape(), x.strides(), target));
    CHECK(relative_error(x.reshape(target), expected) == 0);
  }
}

TEST_CASE("sizes and offsets beyond 2^31 are exact") {
  constexpr int64_t kRows = (int64_t{1} << 28) + 1;
  const Tensor wide = arange(8.0).expand({kRows, 8});
  CHECK(wide.numel() == (int64_t{1} << 31) + 8);
  for (const Tensor& rows : {wide.slice(0, 0, 2), wide.slice(0, -2)})
    CHECK(relative_error(matmul(rows, ones({8})), {28, 28}) == 0);

  // Only the pages that are touched become real memory.
  const Override own_pool(scope().allocator, Allocator());
  const Tensor bytes = empty({kRows, 8}, DType::u8);
  const Tensor ends = bytes.slice(0, 0, kRows, kRows - 1);
  ends.copy_(arange(16).view({2, 8}));
  CHECK(bytes.data<std::uint8_t>()[(int64_t{1} << 31) + 7] == 15);
  CHECK(sum(ends).item() == 120);
  CHECK(bytes[tensor({kRows - 1})].sum().item() == 92);
}

TEST_CASE("printing lines values up, and shortens large tensors") {
  CHECK(to_string(tensor({1.0, -2.5, 3.0, 4.0}).view({2, 2})) ==
        "tensor([[ 1.0000, -2.5000],\n        [ 3.0000,  4.0000]])");
  CHECK(to_string(arange(3.0, DType::f64)) == "tensor([0., 1., 2.], dtype=f64)");
  CHECK(to_string(tensor({true, false})) == "tensor([ true, false])");
  CHECK(to_string(tensor({1e-6F, NAN, -INFINITY})) ==
        "tensor([1.0000e-06,        nan,       -inf])");
  CHECK(to_string(arange(2000)) ==
        "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000])");
  CHECK(to_string(zeros({0, 2})) == "tensor([], shape=[0, 2])");
  CHECK(to_string(scalar_tensor(7)) == "tensor(7)");
}

TEST_CASE("misusing a tensor gives an error that names the cause") {
  const Tensor x = zeros({2, 3});
  CHECK_ERROR(Tensor().shape(), ValueError, "undefined");
  CHECK_ERROR(zeros({2, -1}), ShapeError, "[2, -1]");
  CHECK_ERROR(zeros({1 << 30, 1 << 30, 1 << 30}), ShapeError, "more than 2^59");
  CHECK_ERROR(zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}), ShapeError, "at most 8");
  CHECK_ERROR(zeros({1}, Device::cuda()), ValueError, "CUDA");
  CHECK_ERROR(arange(0, 5, 0), ValueError, "arange");
  CHECK_ERROR(x.item(), ShapeError, "[2, 3]");
  CHECK_ERROR(x.data<double>(), DTypeError, "holds f32, not f64");
  CHECK_ERROR(x.t().data<float>(), ShapeError, "contiguous()");
  CHECK_ERROR(x.size(2), IndexError, "use -2 to 1");
  CHECK_ERROR(x[2], IndexError, "index 2");
  CHECK_ERROR(x.reshape({4, -1}), ShapeError, "6 elements");
  CHECK_ERROR(x.t().view({6}), ShapeError, "Use reshape");
  CHECK_ERROR(x.permute({0, 0}), IndexError, "twice");
  CHECK_ERROR(x.expand({4, 3}), ShapeError, "[4, 3]");
  CHECK_ERROR(x.narrow(1, 2, 2), IndexError, "narrow");
  CHECK_ERROR(x.slice(0, 0, 2, -1), ValueError, "flip");
  CHECK_ERROR(x.add_(zeros({4, 2, 3})), ShapeError, "doesn't broadcast");
  CHECK_ERROR(arange(3).div_(2), DTypeError, "can't hold");
  CHECK_ERROR(zeros({1}).expand({3}).add_(1), ValueError, "share one place");
}

}  // namespace
}  // namespace stretto::testing
