#include "data/images/slice_file.h"

#include "base/files.h"
#include "base/format.h"
#include "data/cache.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/volumes.h"

namespace stretto::detail {
namespace {

constexpr int kFormatVersion = 2;
constexpr int64_t kLargestExactHalf = 2048;
constexpr int64_t kValueBytes = sizeof(Float16);

}  // namespace

SliceFile::SliceFile(const Case& scan, const data::MaskOptions& options) {
  std::uint64_t key =
      mix_key(mix_key(kFormatVersion, options.ignore_index), options.reduce_zero_label ? 1 : 0);
  for (const int64_t value : options.values) key = mix_key(key, value);
  for (const std::string& path : scan.inputs) key = key_with_file(key, path);
  path_ =
      formatted("{}/slices-{:016x}", cache_folder(options.cache), key_with_file(key, scan.mask));
  if (read_header()) return;
  const FileLock lock(path_ + ".lock");
  if (!read_header()) write(scan, options);
}

bool SliceFile::read_header() {
  if (!is_present(path_)) return false;
  const InputFile file(path_);
  if (file.size() < int64_t{sizeof header}) return false;
  file.read(0, &header, sizeof header);
  return file.size() == int64_t{sizeof header} + header.slices * slice_values() * kValueBytes;
}

void SliceFile::write(const Case& scan, const data::MaskOptions& options) {
  const Tensor inputs = data::load_slices(scan.inputs);
  const Tensor mask = data::read_nifti(scan.mask);
  if (mask.shape() != Shape{1, inputs.size(0), inputs.size(2), inputs.size(3)})
    fail<FileError>("the mask '{}' is {}, but its scan is {}.", scan.mask,
                    mask.shape().slice(mask.size(0) == 1 ? 1 : 0, 4), inputs.select(1, 0).shape());
  if (!allclose(mask, round(mask), 0, 0.05))
    fail<FileError>("the mask '{}' has values that aren't whole numbers.", scan.mask);
  const Tensor labels = labels_of(round(mask[0]), scan.mask, options);
  header = {inputs.size(0), inputs.size(1), inputs.size(2), inputs.size(3),
            labels.max().item<int64_t>()};
  if (header.largest_label > kLargestExactHalf)
    fail<FileError>("the mask '{}' has the class {}, and a volume's go up to {}.", scan.mask,
                    header.largest_label, kLargestExactHalf);
  const AtomicFile file(path_);
  file.write({reinterpret_cast<const char*>(&header), sizeof header});
  for (int64_t z = 0; z < header.slices; ++z) {
    const Tensor slice =
        cat({inputs[z].permute({1, 2, 0}), labels[z].unsqueeze(2).to(DType::f32)}, 2)
            .to(DType::f16)
            .contiguous();
    file.write({reinterpret_cast<const char*>(slice.data<Float16>()),
                static_cast<std::size_t>(slice.numel() * kValueBytes)});
  }
  file.commit();
}

std::pair<Tensor, Tensor> SliceFile::read(int64_t slice) const {
  const Tensor values = empty({header.height, header.width, header.channels + 1}, DType::f16);
  InputFile(path_).read(int64_t{sizeof header} + slice * slice_values() * kValueBytes,
                        values.data<Float16>(), slice_values() * kValueBytes);
  return {values.narrow(2, 0, header.channels).permute({2, 0, 1}).to(DType::f32),
          values.select(2, header.channels).to(DType::i32).contiguous()};
}

}  // namespace stretto::detail
