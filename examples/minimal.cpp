// A hand-written training loop: is a point inside a circle?
#include <stretto/stretto.h>

#include <cstdio>

using namespace stretto;

Tensor is_inside(const Tensor& points) { return (norm(points, 2, 1) < 1.2).to(DType::i64); }

int main() {
  manual_seed(42);
  const nn::Module model = nn::Sequential{nn::Linear(2, 32), nn::ReLU(), nn::Linear(32, 2)};
  const optim::AdamW optimizer(model.parameters(), {.lr = 0.01});

  for (int step = 0; step <= 500; ++step) {
    const Tensor points = randn({128, 2});
    const Tensor loss = cross_entropy(model(points), is_inside(points));
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    if (step % 100 == 0) std::printf("step %3d  loss %.3f\n", step, loss.item());
  }

  const auto guard = no_grad();
  const Tensor points = randn({10'000, 2});
  const double accuracy = mean(model(points).argmax(1) == is_inside(points)).item();
  std::printf("accuracy on new points: %.3f\n", accuracy);
  return accuracy > 0.97 ? 0 : 1;
}
