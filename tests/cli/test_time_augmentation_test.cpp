#include "tests/cli/workplace.h"
#include "tests/support/pictures.h"

namespace stretto::testing {
namespace {

TEST_CASE("test-time augmentation weighs the views, and mirrors each pixel's output back") {
  const Tensor image = arange(1.0, 10.0).view({1, 1, 3, 3});
  const nn::Module corner =
      nn::Lambda([](const Tensor& x) { return x.flatten(1).narrow(1, 0, 1); });
  CHECK(nn::forward_augmented(corner, image).item() == (1 + 3) / 2.0);
  // Moved either way, with the edge reflected, the image has its centre in that corner.
  CHECK(nn::forward_augmented(corner, image, {.flip = false, .shift = 1}).item() == (1 + 5) / 2.0);
  CHECK(nn::forward_augmented(corner, square(image), {.shift = 1}).item() ==
        (1 + 9) / 4.0 + 25 / 2.0);
  CHECK(equal(nn::forward_augmented(nn::Identity(), image), image));
  CHECK_ERROR(nn::forward_augmented(nn::Identity(), image, {.shift = 1}), ValueError, "only flips");
  CHECK_ERROR(nn::forward_augmented(corner, image, {.shift = 3}), ShapeError,
              "larger than the shift");
  CHECK_ERROR(nn::forward_augmented(corner, image[0]), ShapeError, "needs images");
}

TEST_CASE("a run's test-time augmentation holds in eval and predict, and can be switched off") {
  const Workplace place;
  const std::string recipe =
      "small.yaml 'data.augment={flip: alternate, shift: 1, reflect: true}' --json ";
  const double plain = number_in(place.train(recipe + "save_folder=plain"), "eval/loss");
  const double augmented =
      number_in(place.train(recipe + "save_folder=run test_time_augmentation=true"), "eval/loss");
  CHECK(augmented != doctest::Approx(plain));
  const auto evaluated = [&](const std::string& words) {
    return doctest::Approx(number_in(place.run("eval --json " + words).out, "eval/loss"));
  };
  CHECK(evaluated("run") == augmented);
  CHECK(evaluated("run test_time_augmentation=false") == plain);
  CHECK(evaluated("plain test_time_augmentation=true") == augmented);

  manual_seed(1);
  const Tensor picture = randint(0, 256, {1, 8, 8});
  write_picture(place / "a.png", picture);
  write_picture(place / "b.png", flip(picture, 2));
  for (const bool augments : {false, true}) {
    const Run run = load_run(place / (augments ? "run" : "plain"));
    CHECK((relative_error(tensor(run.predict(place / "a.png")[0].scores),
                          run.predict(place / "b.png")[0].scores) < 1e-6) == augments);
  }
  place.check_refused(
      "train tabular data.train=ratings.csv data.label=rating test_time_augmentation=true",
      "aren't images");
  place.check_refused("train small.yaml 'data.augment={flip: sometimes}'", "flip");
}

}  // namespace
}  // namespace stretto::testing
