#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_CASE("maths ops name what is wrong with their arguments") {
  const Tensor x = zeros({2, 3});
  CHECK_ERROR(x + zeros({2}), ShapeError, "add: shapes [2, 3] and [2] don't broadcast");
  CHECK_ERROR(x + Tensor(), ValueError, "undefined");
  CHECK_ERROR(where(x, 1, 2), DTypeError, "must be bool");
  CHECK_ERROR(x & x, DTypeError, "takes bool");
  CHECK_ERROR(sum(x, 2), IndexError, "sum: dimension 2");
  CHECK_ERROR(amax(zeros({0})), ShapeError, "nothing to choose");
  CHECK_ERROR(argmax(zeros({2, 0}), 1), IndexError, "argmax");
  CHECK_ERROR(topk(x, 4), IndexError, "can't choose 4");
  CHECK_ERROR(matmul(x, x), ShapeError, "got [2, 3] and [2, 3]");
  CHECK_ERROR(matmul(x, zeros({3}, DType::f64)), DTypeError, "f64");
  CHECK_ERROR(cat({x, zeros({2, 4})}), ShapeError, "tensor 1 has [2, 4]");
  CHECK_ERROR(stack({}), ValueError, "at least one");
  CHECK_ERROR(pad(x, {3, 0}, PadMode::reflect), ShapeError, "too wide");
  CHECK_ERROR(index_select(x, 1, tensor({3})), IndexError,
              "index 3 is out of range for a dimension of size 3");
  CHECK_ERROR(gather(x, 0, zeros({1, 3})), DTypeError, "must be integers");
  CHECK_ERROR(scatter(x, 0, full({1, 3}, -3), 1), IndexError, "index -3");
  CHECK_ERROR(scatter_add(x, 0, zeros({1, 4}, DType::i64), zeros({1, 4})), ShapeError,
              "larger than");
  CHECK_ERROR(one_hot(tensor({0, 5}), 5), IndexError, "label 5");
}

TEST_CASE("layer ops and losses name what is wrong, and the remedy") {
  const Tensor images = zeros({2, 3, 5, 5});
  const Tensor logits = zeros({2, 3});
  CHECK_ERROR(linear(images, zeros({4, 75})), ShapeError, "Flatten the input");
  CHECK_ERROR(linear(logits.to(DType::u8), zeros({4, 3})), DTypeError, "to(DType::f32)");
  CHECK_ERROR(conv2d(images, zeros({4, 1, 3, 3})), ShapeError, "Set in_channels to 3");
  CHECK_ERROR(conv2d(images[0], zeros({4, 3, 3, 3})), ShapeError, "unsqueeze(0)");
  CHECK_ERROR(conv2d(images, zeros({4, 3, 7, 7})), ShapeError,
              "a window of 7 doesn't fit a side of 5");
  CHECK_ERROR(conv2d(images, zeros({4, 3, 3, 3}), zeros({3})), ShapeError,
              "bias must have shape [4]");
  CHECK_ERROR(conv2d(images, zeros({4, 3, 3, 3}), {}, {.stride = 0}), ValueError, "stride");
  CHECK_ERROR(max_pool2d(images, 2, {.padding = 2}), ValueError, "at most half");
  CHECK_ERROR(batch_norm(images, {.weight = ones({4})}), ShapeError, "Set num_features to 3");
  CHECK_ERROR(layer_norm(images, {3}), ShapeError, "normalized_shape");
  CHECK_ERROR(dropout(images, 1.5), ValueError, "1.5");
  CHECK_ERROR(cross_entropy(logits, tensor({0, 3})), IndexError,
              "label 3 at position 1 is not one of the 3 classes");
  CHECK_ERROR(cross_entropy(logits, tensor({0, -1})), IndexError, "label -1");
  CHECK_ERROR(cross_entropy(logits, tensor({0.0, 1.0})), DTypeError, "must be integers");
  CHECK_ERROR(cross_entropy(logits, tensor({0, 1, 2})), ShapeError, "labels of shape [2]");
  CHECK_ERROR(mse_loss(zeros({2, 1}), zeros({2})), ShapeError, "target must have shape [2, 1]");
  CHECK_ERROR(binary_cross_entropy(logits - 1, logits), ValueError, "with_logits");
}

TEST_CASE("a batch whose labels are all ignored gives zero, not NaN") {
  on_every_backend([] {
    const Tensor logits = randn({4, 3}).requires_grad_();
    const Tensor loss = cross_entropy(logits, full({4}, kIgnoreIndex));
    loss.backward();
    CHECK(loss.item() == 0);
    CHECK(equal(logits.grad(), zeros({4, 3})));
  });
}

TEST_CASE("binary cross-entropy stays finite for certain and wrong answers") {
  const Tensor p = tensor({0.0, 1.0}).requires_grad_();
  const Tensor loss = binary_cross_entropy(p, tensor({1.0, 1.0}));
  loss.backward();
  CHECK(loss.item() == 50);
  CHECK(all(isfinite(p.grad())).item<bool>());
}

}  // namespace
}  // namespace stretto::testing
