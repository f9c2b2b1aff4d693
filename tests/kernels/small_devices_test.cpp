// What every platform must do besides the op table: train, resume, and refuse what it can't
// address.
#include <filesystem>

#include "base/files.h"
#include "tests/support/sounds.h"

namespace stretto::testing {
namespace {

TrainerOptions tone_run(const std::string& folder, Time length) {
  const nn::Module net = nn::initialize(
      nn::Sequential{nn::LogMel({8000, 64, 64, 8}), nn::BatchNorm(8), nn::Conv1d(8, 8, 3),
                     nn::Lambda([](const Tensor& x) { return x.transpose(1, 2); }),
                     nn::GRU(8, 8, {.batch_first = true}),
                     nn::Lambda([](const Tensor& x) { return mean(x, 1); }), nn::Linear(8, 2)},
      1);
  std::vector<Tensor> sounds(16);
  for (int i = 0; i < 16; ++i) sounds[i] = tone(500 + i % 2 * 1500 + 10 * i, 8000, 0.05);
  const data::Loader loader(data::from_tensors(stack(sounds), arange(16) % 2),
                            {.batch_size = 8, .shuffle = true});
  return {.model = classifier(net),
          .train = loader,
          .eval = loader,
          .optimizer = optim::AdamW(net.parameters(), {.lr = 0.02}),
          .max_duration = length,
          .save_folder = folder,
          .autoresume = !folder.empty()};
}

TEST_CASE("a short run learns, and resumes from its folder to the same weights") {
  const TemporaryFolder folder;
  Trainer whole(tone_run("", 8_ep));
  whole.fit();
  CHECK(whole.state().eval_metrics.at("eval/accuracy") == 1);
  Trainer(tone_run(folder / "run", 3_ep)).fit();
  Trainer resumed(tone_run(folder / "run", 8_ep));
  resumed.fit();
  CHECK(same_tensors(resumed.state().model.module.state_dict(),
                     whole.state().model.module.state_dict()));
}

TEST_CASE("a tensor or a file that can't be addressed is refused, and never wraps") {
  // On 32 bits these sizes would wrap round to a few bytes.
  constexpr int64_t kWrapping = (int64_t{1} << (sizeof(void*) == 4 ? 32 : 55)) + 16;
  CHECK_THROWS_AS(empty({kWrapping}, DType::u8), OutOfMemoryError);
  if (sizeof(void*) > 4) return;
  CHECK_THROWS(ones({1}).expand({kWrapping}).to_vector<float>());
  float value = 0;
  CHECK_ERROR(from_blob(&value, {kWrapping}), ShapeError, "can address");
  const TemporaryFolder folder;
  const std::string header =
      formatted(R"({{"a":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}}}})", kWrapping);
  const std::string path =
      folder.write("large.safetensors", little_endian(std::ssize(header), 8) + header);
  std::filesystem::resize_file(path, 8 + header.size() + kWrapping);
  CHECK_THROWS_AS(load_safetensors(path), OutOfMemoryError);
  CHECK_ERROR(map_safetensors(path), FileError, "can address");
  CHECK_ERROR(detail::read_file(path), FileError, "can address");
}

}  // namespace
}  // namespace stretto::testing
