// Writes GGUF, version 3: a header, typed keys, a table of tensors, and then their aligned data.
// The specification is docs/gguf.md in the ggml repository.
#pragma once

#include <functional>

#include "stretto/base/quantization.h"
#include "stretto/tensor/tensor.h"

namespace stretto::recipe {

class GgufFile {
 public:
  // Gives so many of a tensor's rows, from the first, in any floating type.
  using RowReader = std::function<Tensor(int64_t first, int64_t count)>;

  // Readers insist on each key's type, so each has a function of its own.
  void add_bool(const std::string& key, bool value);
  void add_u32(const std::string& key, int64_t value);
  void add_i32(const std::string& key, int64_t value);
  void add_f32(const std::string& key, double value);
  void add_string(const std::string& key, const std::string& value);
  void add_array(const std::string& key, const std::vector<std::string>& values);
  void add_array(const std::string& key, const std::vector<std::int32_t>& values);
  void add_array(const std::string& key, const std::vector<float>& values);

  // A vector is stored as f32, and a matrix as f16 unless it is quantised. `read` is called during
  // `write`, for `step` rows at a time.
  void add_tensor(const std::string& name, const Shape& shape, Quantization format, int64_t step,
                  RowReader read);

  void write(const std::string& path) const;

 private:
  struct Entry {
    std::string name;
    Shape shape;
    Quantization format;
    int64_t step;
    RowReader read;
  };

  void begin_key(const std::string& key, std::uint32_t type);
  void begin_array(const std::string& key, std::uint32_t type, std::size_t count);

  std::string keys_;
  std::uint64_t key_count_ = 0;
  std::vector<Entry> tensors_;
};

}  // namespace stretto::recipe
