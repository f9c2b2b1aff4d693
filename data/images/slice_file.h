// A scan's slices in the cache. To reach one slice of a gzipped volume, all of it must be unpacked.
#pragma once

#include "data/images/cases.h"

namespace stretto::detail {

class SliceFile {
 public:
  SliceFile() = default;
  // Makes the file, unless the cache has it from these same sources.
  SliceFile(const Case& scan, const data::MaskOptions& options);

  struct Header {
    int64_t slices, channels, height, width, largest_label;
  } header{};

  // f32 [channels, height, width], and i32 labels.
  std::pair<Tensor, Tensor> read(int64_t slice) const;

 private:
  // The header is followed by f16 [slices, height, width, channels + 1]: the label comes last.
  int64_t slice_values() const { return header.height * header.width * (header.channels + 1); }
  bool read_header();
  void write(const Case& scan, const data::MaskOptions& options);

  std::string path_;
};

}  // namespace stretto::detail
