// Softmax and cross-entropy over each row of a matrix of logits.
#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

struct Logits {
  Source values;
  int64_t rows;
  int64_t classes;
};

// y = softmax(x), or its logarithm.
void softmax(const Context& context, const Logits& x, bool logarithm, Target y);

// The target is (1 - smoothing) on the label plus smoothing / classes everywhere.
struct Labels {
  const int64_t* values;
  int64_t ignore_index;  // rows with this label give no loss and no gradient
  double smoothing;
};

// One loss for each row, in the compute type. A label out of range throws. If `dx` is given, it
// gets the gradient of the losses' sum, and may be the logits themselves.
void cross_entropy_forward(const Context& context, const Logits& x, const Labels& labels,
                           Target losses, Target dx = {});
// Computes the softmax again, so that the forward pass need store nothing.
void cross_entropy_backward(const Context& context, const Logits& x, const Labels& labels,
                            Source dlosses, Target dx);

}  // namespace stretto::kernels
