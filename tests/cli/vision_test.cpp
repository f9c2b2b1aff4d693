#include "tests/cli/workplace.h"
#include "tests/support/pictures.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

void check_trains(const Workplace& work, const std::string& arguments) {
  const Outcome outcome = work.run("train " + arguments + " --json");
  REQUIRE_MESSAGE(outcome.status == 0, arguments, " -> ", outcome.err);
  CHECK(std::isfinite(number_in(outcome.out, "train/loss")));
}

TEST_CASE("a fine-tuned ResNet keeps its source's preprocessing, and names classes without it") {
  const Workplace work;
  write_classes(work / "set", 8);
  save_safetensors(with_parents(work / "source/model.safetensors"),
                   models::resnet({.depth = 18, .width = 4}).state_dict());
  work.write(
      "source/config.json",
      R"({"pretrained_cfg": {"input_size": [3, 40, 40], "crop_pct": 0.9, "mean": [0.5], "std": [0.25]}})");
  check_trains(
      work,
      "finetune-images model.pretrained=source model.width=4 model.freeze_batch_norm=false "
      "data.train=set data.batch_size=4 "
      "optimizer.lr=1e-2 max_duration=10ep eval_interval=1dur save_interval=0ep save_folder=run");
  work.check_refused(
      "train finetune-images model.pretrained=source model.name=resnet34 model.width=4 "
      "data.train=set",
      "a ResNet-18's");
  std::filesystem::remove_all(work / "source");
  const Run run = load_run(work / "run");
  CHECK(run.images->size == Size2d(40));
  CHECK(run.images->normalize.stddev == std::vector{0.25});
  CHECK(work.run("predict run set/red/0.JPEG set/blue/1.png").out ==
        "red\tset/red/0.JPEG\nblue\tset/blue/1.png\n");
  CHECK(run.predict(work / "set").size() == 16);
  CHECK(number_in(work.run("eval run data.eval=set --json").out, "eval/accuracy") == 1);
  work.check_refused("predict run ratings.csv", "neither a JPEG nor a PNG");
  work.check_refused("train unet-brats data=image_folder data.train=set",
                     "Data for this model: segmentation.");
}

TEST_CASE("a run on IDX files predicts from a picture of any size") {
  const Workplace work;
  check_trains(work, "small.yaml max_duration=5ep save_folder=run");
  const Batch sample =
      data::mnist(work.path(), data::Split::test, {.normalize = data::Normalization()}).get({1});
  write_picture(work / "large.png",
                round(interpolate(sample["inputs"], 32, {Interpolation::nearest})[0] * 255));
  CHECK(work.run("predict run large.png").out ==
        formatted("{}\tlarge.png\n", sample["labels"].item<int64_t>()));
}

TEST_CASE(
    "segmentation predicts masks and overlays, for images and for scans, and replaces no file") {
  const Workplace work;
  const Variable cache("STRETTO_CACHE", work / "cache");
  for (int i = 0; i < 6; ++i)
    write_pair(work / formatted("set/images/{}.png", i), work / formatted("set/labels/{}.png", i),
               i);
  const std::string small =
      "unet-brats model.width=4 model.levels=2 model.norm=none data.augment=false "
      "save_interval=0ep eval_interval=1dur ";
  check_trains(work, small +
                         "data.train=set data.image_size=16 data.batch_size=2 optimizer.lr=0.03 "
                         "max_duration=60ba save_folder=run");
  CHECK(work.run("predict run set/images/0.png set/images/0.png").out ==
        "predictions/0.overlay.png\tset/images/0.png\npredictions/0-2.overlay.png\tset/images/"
        "0.png\n");
  CHECK(mean((data::read_mask(work / "predictions/0.mask.png") ==
              data::read_mask(work / "set/labels/0.png")) *
             1.0)
            .item() > 0.8);
  CHECK(data::read_image(work / "predictions/0.overlay.png").shape() == Shape{3, 24, 32});

  write_brats(work / "brats", 2);
  check_trains(work,
               small + "data.train=brats data.image_size=8 max_duration=2ba save_folder=scans");
  CHECK(split_text(work.run("predict scans brats --output masks --json").out, '{').size() == 3);
  CHECK(data::read_nifti(work / "masks/case_1.mask.nii").shape() == Shape{1, 2, 3, 4});
}

TEST_CASE("each full-size vision recipe takes steps on a miniature of its data" *
          doctest::test_suite("long")) {
  const Workplace work;
  const Variable cache("STRETTO_CACHE", work / "cache");
  write_classes(work / "datasets/imagenet/train", 2);
  write_classes(work / "datasets/imagenet/val", 1);
  write_brats(work / "datasets/brats", 2);
  for (const char* name : {"training/a", "training/b", "validation/c"})
    write_pair(work / formatted("datasets/ADEChallengeData2016/images/{}.jpg", name),
               work / formatted("datasets/ADEChallengeData2016/annotations/{}.png", name), 0);
  for (const std::string recipe :
       {"resnet50-imagenet", "resnet50-imagenet-mild", "resnet50-imagenet-medium",
        "resnet50-imagenet-hot", "efficientnet-imagenet", "unet-brats",
        "deeplabv3-ade20k model.pretrained=null"})
    check_trains(
        work, recipe + " data.image_size=48 data.batch_size=2 max_duration=2ba save_interval=0ep");
}

}  // namespace
}  // namespace stretto::testing
