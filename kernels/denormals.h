#pragma once

#include <cstdint>

namespace stretto::kernels {

// While it lives, this thread treats denormal floats as zero. Computing with them is very slow.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t previous_mode_;
};

}  // namespace stretto::kernels
