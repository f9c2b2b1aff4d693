#include <cmath>

#include "base/format.h"
#include "data/images/cases.h"
#include "data/images/folders.h"
#include "data/images/windows.h"
#include "recipes/predict.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/volumes.h"
#include "stretto/kernels/array.h"

namespace stretto {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSlicesAtOnce = 8;
constexpr int64_t kLeastTileSide = 128;

bool is_folder(const std::string& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

int64_t channels_of(const Run& run) { return run.module.parameters().at(0).size(1); }

Tensor logits_for(const Run& run, const Tensor& inputs, const std::string& sample) {
  const auto guard = no_grad();
  if (run.segments && inputs.size(1) != channels_of(run))
    fail<ShapeError>("'{}' has {} channel(s), but this run was trained on {}.", sample,
                     inputs.size(1), channels_of(run));
  Tensor logits =
      recipe::outputs_of(run, Batch{{"inputs", inputs.to(run.module.parameters().at(0).device())}})
          .to(Device::cpu());
  if (!all(isfinite(logits)).item<bool>())
    fail<Error>("the model's output for '{}' is not finite: its training diverged.", sample);
  return logits;
}

Prediction from_mask(const Run& run, const std::string& sample, const Tensor& mask,
                     const Tensor& overlay) {
  const Tensor counts = index_add(zeros({std::ssize(run.class_names)}, DType::f64), 0,
                                  mask.flatten(), ones({mask.numel()}, DType::f64));
  return {sample, run.class_names.at(argmax(counts).item<std::size_t>()),
          (counts / mask.numel()).to_vector<double>(), mask, overlay};
}

// The logits are enlarged a few classes at a time: all of them could fill the memory.
Prediction segment_photo(const Run& run, const std::string& path) {
  const Tensor image = data::read_image(path);
  const Size2d size(image.size(1), image.size(2));
  Tensor best = full({size.height, size.width}, -INFINITY);
  Tensor mask = zeros(best.shape(), DType::i64);
  int64_t first = 0;
  for (const Tensor& part :
       split(logits_for(run, data::load_image(path, *run.images).unsqueeze(0), path), 8, 1)) {
    const auto [values, classes] = max(interpolate(part, size)[0], 0);
    mask = where(values > best, classes + first, mask);
    best = maximum(best, values);
    first += part.size(1);
  }
  return from_mask(run, path, mask, data::overlay_mask(image, mask));
}

// [z, y, x] as one picture, enlarged if its slices are small.
Tensor tiled(const Tensor& slices) {
  const int64_t zoom = kernels::divide_up(kLeastTileSide, std::max(slices.size(1), slices.size(2)));
  const auto across = static_cast<int64_t>(std::ceil(std::sqrt(slices.size(0))));
  const int64_t down = kernels::divide_up(slices.size(0), across);
  const Tensor grid = pad(slices, {0, 1, 0, 1, 0, across * down - slices.size(0)})
                          .view({down, across, slices.size(1) + 1, 1, slices.size(2) + 1, 1});
  return grid.expand({-1, -1, -1, zoom, -1, zoom})
      .permute({0, 2, 3, 1, 4, 5})
      .reshape({down * grid.size(2) * zoom, -1});
}

// Padded as in evaluation.
Prediction segment_scan(const Run& run, const std::string& sample,
                        const std::vector<std::string>& files) {
  const Tensor slices = data::load_slices(files);
  const Size2d own(slices.size(2), slices.size(3));
  const Size2d size(std::max(own.height, run.images->size.height),
                    std::max(own.width, run.images->size.width));
  const detail::ImageWindow window = detail::unscaled_window(own, size);
  const auto top = static_cast<int64_t>(-window.rows.start);
  const auto left = static_cast<int64_t>(-window.columns.start);
  std::vector<Tensor> parts;
  for (const Tensor& part : split(slices, kSlicesAtOnce)) {
    const Tensor padded =
        pad(part, {left, size.width - own.width - left, top, size.height - own.height - top});
    parts.push_back(argmax(logits_for(run, padded, sample), 1)
                        .narrow(1, top, own.height)
                        .narrow(2, left, own.width));
  }
  const Tensor mask = cat(parts);
  const Tensor first_channel = slices.select(1, 0);
  const Tensor grey = where(first_channel == 0, 0, clamp(128 + 45 * first_channel, 0, 255));
  return from_mask(run, sample, mask, data::overlay_mask(tiled(grey).unsqueeze(0), tiled(mask)));
}

}  // namespace

std::vector<std::string> Run::samples_in(const std::string& path) const {
  if (!images || !is_folder(path)) return {path};
  std::vector<std::string> samples = data::find_images(path);
  std::map<std::string, std::vector<std::string>> scans;
  for (const std::string& file : segments ? detail::channels_in(path) : std::vector<std::string>())
    scans[fs::path(file).parent_path()].push_back(file);
  const int64_t channels = channels_of(*this);
  for (const auto& [folder, files] : scans) {
    const bool is_one_scan =
        channels > 1 && std::ssize(files) == channels && data::read_nifti(files[0]).size(0) == 1;
    if (is_one_scan && detail::numbered_channels(files[0]).size() == 1) {
      samples.push_back(folder);
      continue;
    }
    for (std::size_t i = 0; i < files.size(); i += detail::numbered_channels(files[i]).size())
      samples.push_back(files[i]);
  }
  std::vector<std::string> others = detail::files_below(path);
  std::erase_if(others, [&](const std::string& name) {
    const detail::FileKind kind = detail::kind_of(name);
    return kind == detail::FileKind::image || (kind == detail::FileKind::volume && segments);
  });
  if (!others.empty())
    notify(formatted(
        "'{}' has {} file(s) not named as a JPEG, PNG or WebP, which get no prediction: {}.", path,
        others.size(), some_of(others, 3)));
  if (samples.empty()) fail<FileError>("'{}' has no images.", path);
  return samples;
}

std::vector<std::string> recipe::volumes_of(const std::string& sample) {
  if (is_folder(sample)) return detail::channels_in(sample);
  return detail::kind_of(sample) == detail::FileKind::volume ? detail::numbered_channels(sample)
                                                             : std::vector<std::string>();
}

Prediction recipe::predict_image(const Run& run, const std::string& sample) {
  if (!run.segments)
    return predictions_of(
        run, {&sample, 1},
        logits_for(run, data::load_image(sample, *run.images).unsqueeze(0), sample))[0];
  const std::vector<std::string> volumes = volumes_of(sample);
  return volumes.empty() ? segment_photo(run, sample) : segment_scan(run, sample, volumes);
}

}  // namespace stretto
