#include "stretto/tensor/packing.h"

#include "base/format.h"

namespace stretto {

Packing::Packing(const std::vector<std::int64_t>& lengths) : starts_{0} {
  for (const std::int64_t length : lengths) {
    if (length < 0) fail<ValueError>("a sequence's length must not be negative; got {}.", length);
    starts_.push_back(starts_.back() + length);
  }
}

}  // namespace stretto
