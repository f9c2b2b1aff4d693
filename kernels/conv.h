// Convolution, channels-last. Weights are [out][tap row][tap column][in / groups].
#pragma once

#include "kernels/window.h"
#include "stretto/kernels/context.h"

namespace stretto::kernels {

struct ConvShape {
  int64_t batch;
  int64_t in_channels;
  int64_t out_channels;
  int64_t groups;
  Window rows;
  Window columns;

  int64_t group_inputs() const { return in_channels / groups; }
  int64_t group_outputs() const { return out_channels / groups; }
  int64_t taps() const { return rows.taps * columns.taps; }
  int64_t in_pixels() const { return batch * rows.in * columns.in; }
  int64_t out_pixels() const { return batch * rows.out() * columns.out(); }
  int64_t filter_size() const { return taps() * group_inputs(); }
};

// On a CPU each array may be f32 or 16-bit. On a GPU, and in f64, all have one type.
struct ConvForward {
  Source x;
  Source weight;
  Source bias;  // optional
  Target y;
};

// Both gradients come from one call, since they can share work. Each is optional.
struct ConvBackward {
  Source x;       // needed for dweight
  Source weight;  // needed for dx
  Source dy;
  Target dx;
  Target dweight;
  bool accumulate_dweight = false;
  bool accumulate_dx = false;
};

void conv_forward(const Context& context, const ConvShape& shape, const ConvForward& arrays);
void conv_backward(const Context& context, const ConvShape& shape, const ConvBackward& arrays);

}  // namespace stretto::kernels
