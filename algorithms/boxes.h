#pragma once

#include <algorithm>

#include "stretto/autograd/ops.h"
#include "stretto/tensor/random.h"

namespace stretto::detail {

// One side of a box of `length` about a random centre, clipped to the image.
struct Span {
  int64_t begin;
  int64_t end;

  Span(RandomStream& rng, int64_t side, int64_t length, bool may_start_outside) {
    const int64_t margin = may_start_outside ? length / 2 : 0;
    const int64_t centre = rng.integer(-margin, side + margin);
    begin = std::clamp<int64_t>(centre - length / 2, 0, side);
    end = std::clamp<int64_t>(centre + length / 2, 0, side);
  }
};

// Which of a side's positions each span covers: [spans, side].
inline Tensor covered(const std::vector<Span>& spans, int64_t side) {
  std::vector<std::uint8_t> marks(spans.size() * side);
  for (int64_t i = 0; i < std::ssize(spans); ++i)
    std::fill(marks.data() + i * side + spans[i].begin, marks.data() + i * side + spans[i].end, 1);
  return tensor(marks, DType::boolean).view({std::ssize(spans), side});
}

// Labels such as a segmentation's, which must move with the pixels.
inline bool is_per_pixel(const Tensor& labels, const Tensor& images) {
  return labels.dim() >= 3 && labels.size(-1) == images.size(-1) &&
         labels.size(-2) == images.size(-2);
}

}  // namespace stretto::detail
