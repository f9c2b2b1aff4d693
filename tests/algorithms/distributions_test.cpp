// The random methods: what each draw must satisfy, and the distribution of many.
#include <set>

#include "algorithms/common.h"
#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

using namespace functional;

double mean_of(int count, const std::function<double()>& draw) {
  manual_seed(1);
  double total = 0;
  for (int i = 0; i < count; ++i) total += draw();
  return total / count;
}

void check_near(double actual, double expected, double margin) {
  CHECK_MESSAGE(std::abs(actual - expected) <= margin, actual, " against ", expected);
}

// Image i is all i, and so is its label.
Batch numbered(int64_t count, int64_t side) {
  return {
      {"inputs", arange(count, DType::f32).view({count, 1, 1, 1}) * ones({count, 1, side, side})},
      {"labels", arange(count)}};
}

TEST_SUITE_BEGIN("methods");

TEST_CASE("Beta and Dirichlet draws have their means and variances") {
  RandomStream draws(4);
  for (const double alpha : {0.01, 0.2, 1.0, 8.0}) {
    for (const int64_t count : {2, 3}) {
      std::vector<double> shares(4000);
      for (double& share : shares) share = detail::dirichlet(draws, alpha, count)[1];
      const auto k = static_cast<double>(count);
      check_near(mean(tensor(shares)).item(), 1 / k, 0.025);
      check_near(var(tensor(shares)).item() * k * k * (k * alpha + 1) / (k - 1), 1, 0.08);
    }
  }
}

TEST_CASE("mixup and cutmix give each label the share that its pixels have") {
  const Batch batch = numbered(5, 16);
  const auto partner_weight = [](const Batch& mixed) {
    CHECK(equal(sort(mixed["partner_labels"]).values, arange(5)));
    const Tensor expected =
        lerp(mixed["labels"] * 1.0, mixed["partner_labels"] * 1.0, mixed["partner_weight"]);
    CHECK(allclose(mean(mixed["inputs"], {1, 2, 3}), expected, 0, 1e-5));
    return mixed["partner_weight"][0].item();
  };
  // The smaller of u and 1 - u, for a uniform u.
  check_near(mean_of(300, [&] { return partner_weight(mixup_batch(batch, {1})); }), 0.25, 0.03);
  // With uniform sampling each of the 24 places a side puts a pixel in the box 8 times.
  check_near(mean_of(300,
                     [&] {
                       return partner_weight(
                           cutmix_batch(batch, {.length = 0.5, .uniform_sampling = true}));
                     }),
             1.0 / 9, 0.015);
  CHECK(equal(batch["inputs"], numbered(5, 16)["inputs"]));
}

TEST_CASE("cutout's holes are each image's own, and cutmix honours length and an alpha of 0") {
  manual_seed(2);
  const Tensor holes =
      cutout_batch(ones({2000, 2, 8, 8}), {.length = 4, .uniform_sampling = true}) == 0;
  CHECK(equal(holes.select(1, 0), holes.select(1, 1)));
  CHECK(sum(holes, {1, 2, 3}).max().item() == 2 * 16);
  CHECK(abs(mean(holes * 1.0, 0) - 1.0 / 9).max().item() < 0.025);

  double largest = 0;
  for (int i = 0; i < 20; ++i)
    largest = std::max(largest,
                       cutmix_batch(numbered(2, 16), {.length = 0.25})["partner_weight"][0].item());
  CHECK(largest == 1.0 / 16);
  CHECK(
      same_tensors(cutmix_batch(numbered(4, 8), {.alpha = 0}).tensors(), numbered(4, 8).tensors()));
}

TEST_CASE("colout and cropping keep pixels in order, and their labels with them") {
  const Tensor places = arange(200).view({1, 10, 20}).expand({2, 10, 20});
  const Batch batch{{"inputs", places.unsqueeze(1) * 1.0}, {"labels", places}};
  const auto top_row_survives = [&](const Batch& kept, const Shape& shape) {
    CHECK(kept["labels"].shape() == shape);
    CHECK(equal(kept["inputs"].squeeze(1), kept["labels"] * 1.0));
    CHECK(equal(sort(kept["labels"].flatten(1)).values, kept["labels"].flatten(1)));
    return kept["labels"].flatten()[0].item() < 20 ? 1.0 : 0.0;
  };
  for (const bool shared : {true, false}) {
    check_near(
        mean_of(
            200,
            [&] { return top_row_survives(colout_batch(batch, {0.3, 0.15, shared}), {2, 7, 17}); }),
        0.7, 0.1);
    const Tensor kept = colout_batch(batch, {.batch = shared})["labels"];
    CHECK(equal(kept[0], kept[1]) == shared);
  }
  check_near(
      mean_of(200,
              [&] { return top_row_survives(resize_batch(batch, 0.5, true, true), {2, 5, 10}); }),
      1.0 / 6, 0.08);
}

TEST_CASE("selective backprop draws by rank, without replacement") {
  // By rank the weights are 1, 3, 5 and 7, and two are drawn.
  const std::vector<double> weights = {7, 1, 5, 3};
  for (int64_t i = 0; i < 4; ++i) {
    double chance = weights[i] / 16;
    for (const double first : weights)
      chance += first == weights[i] ? 0 : first / 16 * weights[i] / (16 - first);
    check_near(mean_of(400,
                       [&] {
                         return sum(select_using_loss(numbered(4, 1),
                                                      tensor({9.0, 0.1, 2.0, 1.0}))["labels"] == i)
                             .item();
                       }),
               chance, 0.07);
  }
}

TEST_CASE("stochastic depth drops block i of n at i / n of the rate, and computes none of it") {
  for (const bool per_sample : {false, true}) {
    int64_t computed = 0;
    const auto adding = [&](double amount) {
      return nn::Residual(nn::Lambda([&computed, amount](const Tensor& x) {
        computed += amount == 2 ? x.size(0) : 0;
        return full_like(x, amount);
      }));
    };
    const nn::Module model = nn::Sequential{adding(1), adding(2)};
    CHECK(apply_stochastic_depth(model, {.per_sample = per_sample, .drop_rate = 0.6}) == 2);
    manual_seed(3);
    std::vector<Tensor> outputs;
    while (outputs.size() < 400) outputs.push_back(model(zeros({20, 1})));
    const Tensor kept = cat(outputs);
    check_near(mean(kept % 2).item(), 0.7, 0.06);
    check_near(mean((kept >= 2) * 1.0).item(), 0.4, 0.06);
    check_near(static_cast<double>(computed), sum(kept >= 2).item(), 40);
    CHECK(all(stack(outputs) == stack(outputs).narrow(1, 0, 1)).item<bool>() == !per_sample);
    model.eval();
    check_near(model(zeros({1, 1})).item(), 0.7 + 2 * 0.4, 1e-6);
  }
}

TEST_CASE("gyro dropout has sigma masks, tau at a time, for a batch of any size") {
  const nn::Module model = nn::Sequential{nn::Dropout(0.1)};
  apply_gyro_dropout(model, {.p = 0.25, .sigma = 6, .tau = 2, .total_batches = 30});
  std::set<std::vector<float>> masks;
  Tensor previous;
  for (int step = 0; step < 30; ++step) {
    scope().random = {.step = step};
    const Tensor y = model(ones({5, 400}));
    CHECK(equal(y, y[tensor({0, 0, 0, 4, 4})]));
    if (step % 10 != 0) CHECK(equal(y, previous));
    check_near(mean((y == 0) * 1.0).item(), 0.25, 0.07);
    check_near(y.max().item(), 1 / 0.75, 1e-6);
    for (const Tensor& row : unbind(y)) masks.insert(row.to_vector());
    previous = y;
  }
  CHECK((masks.size() > 2 && masks.size() <= 6));
  model.eval();
  CHECK(equal(model(ones({5, 4})), ones({5, 4})));
}

TEST_CASE("randaugment draws each operation alike, and augmix blends with the original") {
  // On a flat grey, only posterize gives 0xF0 or a coarser value in the middle.
  const Tensor grey = full({1, 9, 9}, 0xFD, DType::u8);
  RandomStream draws(5);
  const auto middle = [](const Tensor& image) { return image[0][4][4].item(); };
  const RandAugmentOptions gentle{
      .severity = 0.1, .depth = 1, .augmentation_set = AugmentationSet::safe};
  check_near(
      mean_of(900, [&] { return middle(randaugment_image(grey, draws, gentle)) == 0xF0 ? 1 : 0; }),
      1.0 / 9, 0.03);
  // Half of the mix is the chains, a ninth of which lose 13 levels. Rounding down costs a little
  // more.
  const AugMixOptions mix{.severity = 0.1, .depth = 1, .augmentation_set = AugmentationSet::safe};
  check_near(mean_of(900, [&] { return 0xFD - middle(augmix_image(grey, draws, mix)); }),
             13.0 / 18 + 0.15, 0.2);
  CHECK_ERROR(randaugment_image(ones({3, 4, 4}), draws), ShapeError, "before they are normalised");
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
