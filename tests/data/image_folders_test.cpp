#include "tests/support/pictures.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

using data::Split;
using Names = std::vector<std::string>;

Batch all_of(const data::Dataset& dataset, std::uint64_t key = 0) {
  return dataset.get(arange(dataset.size()).to_vector<int64_t>(), key);
}

data::FolderOptions unscaled(Size2d size) {
  return {.preprocessing = {.size = size, .normalize = {}}};
}

TEST_CASE("folders as people have them give each class its images") {
  const TemporaryFolder folder;
  write_classes(folder / "set", 3);
  write_picture(folder / "set/red/day 2/grey one.PNG", full({1, 1, 50}, 51));
  for (const char* name : {"set/red/.DS_Store", "set/red/._0.JPEG", "set/.cache/1.png",
                           "set/__MACOSX/1.png", "set/blue/Thumbs.db", "set/notes/a.txt"})
    folder.write(with_parents(folder / name).substr(folder.path().size() + 1), "junk");
  std::filesystem::create_directory_symlink(".", folder / "set/red/loop");
  const Notes notes;
  const data::Dataset set = data::image_folder(folder / "set/", Split::train, unscaled({4, 6}));
  CHECK(set.class_names() == Names{"blue", "red"});
  CHECK(contains(notes.text, "2 file(s) not named as a JPEG, PNG or WebP"));
  const Batch batch = all_of(set);
  CHECK(equal(batch["labels"], tensor({0, 0, 0, 1, 1, 1, 1})));
  CHECK(equal(argmax(mean(batch["inputs"], {2, 3}), 1).slice(0, 0, 6), tensor({2, 2, 2, 0, 0, 0})));
  CHECK(allclose(batch["inputs"][6], full({3, 4, 6}, 0.2)));

  CHECK(all_of(data::image_folder(folder / "set", Split::test,
                                  {.class_names = {"green", "red", "blue"}}))["labels"][0]
            .item() == 2);
  CHECK_ERROR(data::image_folder(folder / "set", Split::test, {.class_names = {"red"}}), FileError,
              "the class 'blue'");
  CHECK_ERROR(data::image_folder(folder / "set/blue", Split::train), FileError, "has no folders");
  write_classes(folder / "root/train", 1);
  write_classes(folder / "root/Testing", 1);
  CHECK_ERROR(data::image_folder(folder / "root", Split::train), FileError, "holds splits");
}

TEST_CASE("the held-out files are a share of each class, and none of them trains") {
  const TemporaryFolder folder;
  write_classes(folder.path(), 10);
  data::FolderOptions options = unscaled(4);
  options.eval_fraction = 0.3;
  const Batch train = all_of(data::image_folder(folder.path(), Split::train, options));
  const Batch test = all_of(data::image_folder(folder.path(), Split::test, options));
  CHECK(equal(test["labels"], tensor({0, 0, 0, 1, 1, 1})));
  CHECK(train.size() == 14);
  CHECK_FALSE(any(all(train["inputs"].flatten(1).unsqueeze(1) == test["inputs"].flatten(1), 2))
                  .item<bool>());
}

TEST_CASE("a corrupt image is named, and skipped with a count if that is asked for") {
  const TemporaryFolder folder;
  write_classes(folder.path(), 2);
  folder.write("red/broken.jpg", "\xFF\xD8\xFF");
  CHECK_ERROR(all_of(data::image_folder(folder.path(), Split::train)), FileError, "red/broken.jpg");
  const Notes notes;
  CHECK(all_of(data::image_folder(folder.path(), Split::train, {.skip_bad = true})).size() == 4);
  CHECK((contains(notes.text, "red/broken.jpg") && contains(notes.text, "Skipped 1 of 5")));
}

TEST_CASE("random crops have the asked share of the area, and don't depend on the workers") {
  const TemporaryFolder folder;
  const Tensor ramp = arange(200).expand({200, 200});
  write_picture(folder / "a/ramps.png", stack({ramp, ramp.t(), ramp}));
  data::FolderOptions options = unscaled(40);
  options.augment = {.min_scale = 0.2, .max_scale = 0.6};
  CHECK_ERROR(data::image_folder(folder.path(), Split::train), FileError, "only the class 'a'");
  write_picture(folder / "b/other.png", zeros({3, 40, 40}));
  const data::Dataset set = data::image_folder(folder.path(), Split::train, options);
  std::vector<Tensor> areas;
  for (int key = 0; key < 100; ++key) {
    const Tensor x = all_of(set, key)["inputs"][0] * 255 / 195;
    areas.push_back((x[0][0][39] - x[0][0][0]) * (x[1][39][0] - x[1][0][0]));
  }
  const Tensor shares = abs(stack(areas));
  CHECK((shares.min().item() > 0.19 && shares.max().item() < 0.61));
  CHECK(std::abs(shares.mean().item() - 0.4) < 0.04);
  CHECK(std::abs(sum(stack(areas) < 0).item() - 50) < 15);

  write_classes(folder.path(), 3);
  options.augment->color_jitter = 0.4;
  const auto with_workers = [&](int workers) {
    options.workers = workers;
    return all_of(data::image_folder(folder.path(), Split::train, options), 7).tensors();
  };
  CHECK(same_tensors(with_workers(1), with_workers(3)));
}

TEST_CASE("masks move with their images, in ADE20K's layout") {
  const TemporaryFolder folder;
  for (const std::string name : {"training/a", "training/b", "training/c", "validation/d"})
    write_pair(folder / ("images/" + name + ".jpg"), folder / ("annotations/" + name + ".png"),
               name.back());
  data::FolderOptions options = unscaled({48, 64});
  options.augment = {.min_scale = 0.5, .max_scale = 2};
  options.eval_fraction = 0.5;
  const data::Dataset train =
      data::segmentation(folder.path(), Split::train, options, {.reduce_zero_label = true});
  CHECK(train.size() == 3);
  CHECK(train.class_names() == Names{"0", "1", "2"});
  int64_t padding = 0;
  for (int key = 0; key < 10; ++key) {
    const Batch batch = all_of(train, key);
    const Tensor expected = where(batch["labels"] < 0, 0, (batch["labels"] + 1) * 80);
    CHECK(mean((abs(batch["inputs"].select(1, 0) * 255 - expected) < 40) * 1.0).item() > 0.95);
    padding += sum(batch["labels"] == kIgnoreIndex).item<int64_t>();
  }
  CHECK(padding > 0);
  CHECK(data::segmentation(folder.path(), Split::test, options).size() == 1);
  const Batch whole = all_of(data::segmentation(folder / "images/validation", Split::test,
                                                unscaled({24, 32}), {.ignore_index = 3}));
  const Tensor mask = data::read_mask(folder / "annotations/validation/d.png");
  CHECK(equal(whole["labels"][0], where(mask == 3, kIgnoreIndex, mask)));
}

TEST_CASE("a mask that is missing, or has a wrong size or class, is named or skipped") {
  const TemporaryFolder folder;
  for (const std::string name : {"a", "b", "c", "d"})
    write_pair(folder / ("images/" + name + ".png"), folder / ("masks/" + name + ".png"), 0);
  data::FolderOptions options = unscaled(8);
  options.class_names = {"0", "1", "2", "3"};
  const auto load = [&] {
    return all_of(data::segmentation(folder.path(), Split::train, options));
  };
  write_picture(folder / "masks/c.png", full({1, 24, 32}, 4));
  CHECK_ERROR(load(), FileError, "c.png' has the class 4");
  write_picture(folder / "masks/b.png", zeros({1, 24, 31}));
  CHECK_ERROR(load(), FileError, "b.png' is 31 by 24");
  std::filesystem::remove(folder / "masks/a.png");
  CHECK_ERROR(load(), FileError, "a.png' has no mask");
  options.skip_bad = true;
  const Notes notes;
  CHECK(load().size() == 1);
  CHECK(contains(notes.text, "Skipped 3 of 4"));
}

TEST_CASE("black and white masks are two classes, or the error says how to make them so") {
  const TemporaryFolder folder;
  const Tensor white = arange(64).view({1, 8, 8}) % 3 == 0;
  write_picture(folder / "images/a.png", zeros({3, 8, 8}));
  write_picture(folder / "masks/a.png", white * 255);
  data::FolderOptions options = unscaled(8);
  options.class_names = {"ground", "crack"};
  CHECK_ERROR(data::segmentation(folder.path(), Split::train, options), FileError,
              "black and white");
  CHECK(equal(all_of(data::segmentation(folder.path(), Split::train, options,
                                        {.ignore_index = -1}))["labels"],
              white.to(DType::i64)));
}

TEST_CASE(
    "both of BraTS's namings give one order of channels, and a scan that lacks one is named") {
  const TemporaryFolder folder;
  const auto write_scan = [&](const std::string& name, const Names& endings) {
    for (int i = 0; i < std::ssize(endings); ++i)
      write_volume(folder / ("scans/" + name + "/" + name + endings[i] + ".nii"),
                   arange(24) % (i + 2));
  };
  write_scan("a", {"_seg", "_flair", "_t1", "_t1ce", "_t2"});
  write_scan("b", {"-seg", "-t2f", "-t1n", "-t1c", "-t2w"});
  write_scan("c", {"-seg", "-t2f"});
  data::FolderOptions options = unscaled({3, 4});
  const auto load = [&] {
    return all_of(data::segmentation(folder / "scans", Split::train, options,
                                     {.cache = folder / "cache"}))["inputs"];
  };
  CHECK_ERROR(load(), FileError, "'c' has 1 volume(s)");
  options.skip_bad = true;
  const Notes notes;
  CHECK(equal(load().slice(0, 0, 2), load().slice(0, 2, 4)));
}

TEST_CASE("volumes give their slices, are held out whole, and are cached until they change") {
  const TemporaryFolder folder;
  write_brats(folder / "brats", 4);
  data::FolderOptions options = unscaled(2);
  options.eval_fraction = 0.25;
  const data::MaskOptions masks{.cache = folder / "cache"};
  CHECK(all_of(data::segmentation(folder / "brats", Split::train, options, masks))["inputs"]
            .shape() == Shape{6, 4, 2, 2});
  const Batch held_out = all_of(data::segmentation(folder / "brats", Split::test, options, masks));
  CHECK(equal(held_out["labels"], tensor({0, 1, 2, 4}).expand({2, 3, 4})));

  write_volume(folder / "task/imagesTr/a.nii", arange(24));
  folder.write("task/imagesTr/._a.nii", "junk");
  for (const int64_t classes : {2, 3}) {
    write_volume(folder / "task/labelsTr/a.nii", arange(24) % classes);
    std::filesystem::last_write_time(folder / "task/labelsTr/a.nii",
                                     std::filesystem::file_time_type(std::chrono::hours(classes)));
    const Batch padded =
        all_of(data::segmentation(folder / "task", Split::train, unscaled({5, 4}), masks));
    CHECK(equal(padded["labels"], pad(arange(24).view({2, 3, 4}) % classes, {0, 0, 1, 1},
                                      PadMode::constant, kIgnoreIndex)));
    CHECK(relative_error(padded["inputs"].slice(2, 1, 4),
                         data::load_slices({folder / "task/imagesTr/a.nii"})) < 1e-3);
  }
}

}  // namespace
}  // namespace stretto::testing
