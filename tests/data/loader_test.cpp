#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

data::Dataset numbered(int64_t count) {
  return data::from_tensors(arange(count * 12, DType::f32).view({count, 2, 2, 3}), arange(count));
}

Tensor joined(data::Epoch epoch, const char* name) {
  std::vector<Tensor> parts;
  for (const Batch& batch : epoch) parts.push_back(batch[name]);
  return cat(parts);
}

TEST_CASE("a loader gives each sample once, in an order set by the seed and the epoch") {
  const data::Loader plain(numbered(10), {.batch_size = 4});
  CHECK(plain.size() == 3);
  CHECK(equal(joined(plain.epoch(0), "labels"), arange(10)));
  CHECK(equal(
      joined(
          data::Loader(numbered(10).subset(1, 10), {.batch_size = 4, .drop_last = true}).epoch(0),
          "labels"),
      arange(1, 9)));

  const auto order = [](std::uint64_t seed, int64_t epoch) {
    return joined(
        data::Loader(numbered(50), {.batch_size = 8, .shuffle = true, .seed = seed}).epoch(epoch),
        "labels");
  };
  CHECK(equal(sort(order(1, 0)).values, arange(50)));
  CHECK(equal(order(1, 0), order(1, 0)));
  CHECK(!equal(order(1, 0), order(1, 1)));
  CHECK(!equal(order(1, 0), order(2, 0)));
}

TEST_CASE("a sample's augmentation doesn't depend on batching, order, prefetching or the start") {
  const data::Dataset augmented = numbered(40).map(data::random_flip()).map(data::random_shift(1));
  const Tensor expected = joined(
      data::Loader(augmented, {.batch_size = 40, .prefetch = 0, .seed = 1}).epoch(3), "inputs");
  const data::Loader loader(augmented,
                            {.batch_size = 7, .shuffle = true, .prefetch = 3, .seed = 1});
  CHECK(equal(joined(loader.epoch(3, 2), "inputs"),
              expected[joined(loader.epoch(3), "labels").slice(0, 14)]));
  CHECK(!equal(joined(loader.epoch(4), "inputs"), expected[joined(loader.epoch(4), "labels")]));
}

TEST_CASE("flips and shifts move pixels as the ops do") {
  for (const int64_t channels : {1, 2, 3}) {
    const Tensor image = arange(1, 1 + channels * 20, 1, DType::u8).view({1, channels, 4, 5});
    const data::Dataset one = data::from_tensors(image, arange(1));
    CHECK(equal(one.map(data::random_flip(1)).get({0})["inputs"], flip(image, 3)));
    const Tensor padded = pad(image, {1, 1, 1, 1});
    std::vector<int> seen(9);
    for (std::uint64_t key = 0; key < 60; ++key) {
      const Tensor shifted = one.map(data::random_shift(1)).get({0}, key)["inputs"];
      for (int i = 0; i < 9; ++i)
        seen[i] += equal(shifted, padded.narrow(2, i / 3, 4).narrow(3, i % 3, 5)) ? 1 : 0;
    }
    CHECK(sum(tensor(seen)).item() == 60);
    CHECK(tensor(seen).min().item() > 0);
  }
}

TEST_CASE("a reflected shift is a window of the image with reflected padding") {
  const Tensor image = arange(60, DType::u8).view({1, 3, 4, 5});
  const Tensor padded = pad(image, {2, 2, 2, 2}, PadMode::reflect);
  const data::Dataset one = data::from_tensors(image, arange(1));
  std::vector<int> seen(25);
  for (std::uint64_t key = 0; key < 200; ++key) {
    const Tensor shifted = one.map(data::reflected_shift(2)).get({0}, key)["inputs"];
    for (int i = 0; i < 25; ++i)
      seen[i] += equal(shifted, padded.narrow(2, i / 5, 4).narrow(3, i % 5, 5)) ? 1 : 0;
  }
  const Tensor plain = full({1, 1, 1, 3}, 7);  // smaller than the shift
  CHECK(
      equal(data::from_tensors(plain, arange(1)).map(data::reflected_shift(50)).get({0})["inputs"],
            plain));
  CHECK(sum(tensor(seen)).item() == 200);
  CHECK(tensor(seen).min().item() > 0);
}

TEST_CASE("alternating flips mirror about half of the images, and next the others") {
  const data::Loader loader(numbered(200).map(data::alternating_flip()),
                            {.batch_size = 7, .shuffle = true, .seed = 1});
  const auto in_order = [&](int64_t epoch) {
    return joined(loader.epoch(epoch), "inputs")[argsort(joined(loader.epoch(epoch), "labels"))];
  };
  CHECK(equal(in_order(4), flip(in_order(3), 3)));
  CHECK(equal(in_order(5), in_order(3)));
  const Tensor rows = in_order(0).flatten(1);
  CHECK(std::abs(sum(rows.select(1, 0) > rows.select(1, 1)).item() - 100) < 25);
}

TEST_CASE("normalize scales bytes and uses each channel's values") {
  const data::Dataset one =
      data::from_tensors(tensor({0, 255, 51, 102}, DType::u8).view({1, 2, 1, 2}), arange(1));
  CHECK(relative_error(one.map(data::normalize({{0.5, 0.2}, {0.25, 0.1}})).get({0})["inputs"],
                       {-2, 2, 0, 2}) < 1e-6);
  CHECK_ERROR(one.map(data::normalize({{0, 0, 0}})).get({0}), ShapeError, "2 channel(s)");
}

TEST_CASE("a reader's error arrives at its batch, and an epoch can be left early") {
  const data::Dataset fragile(100, [](const std::vector<int64_t>& indices) {
    if (indices[0] == 2) throw FileError("sample 2 is broken");
    return Batch{{"labels", tensor(indices)}};
  });
  data::Epoch epoch = data::Loader(fragile, {.batch_size = 1, .prefetch = 8}).epoch(0);
  for (int i = 0; i < 2; ++i) CHECK(epoch.next().value_or(Batch())["labels"].item() == i);
  CHECK_ERROR(epoch.next(), FileError, "sample 2");
  CHECK(data::Loader(numbered(100), {.batch_size = 1}).epoch(0).next().has_value());
}

TEST_CASE("batches and loaders refuse what doesn't fit") {
  CHECK_ERROR(data::from_tensors(zeros({3, 2}), zeros({4})), ShapeError, "same first size");
  CHECK_ERROR(numbered(3).get({0})["input"], ValueError, "it has 'inputs', 'labels'");
  CHECK_ERROR(numbered(3).get({3}), IndexError, "sample 3");
  CHECK_ERROR(data::Loader(numbered(3), {.batch_size = 0}), ValueError, "batch_size");
  CHECK_ERROR(data::Loader(numbered(3), {.batch_size = 4, .drop_last = true}), ValueError,
              "drop_last");
}

}  // namespace
}  // namespace stretto::testing
