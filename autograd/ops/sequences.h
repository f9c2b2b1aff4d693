// What the ops on samples of several rows share.
#pragma once

#include "autograd/ops/common.h"
#include "kernels/random.h"
#include "kernels/sequences.h"
#include "tensor/random_key.h"

namespace stretto::detail {

inline kernels::Sequences sequences_of(const Packing& packing) {
  return {packing.size(), packing.starts().data()};
}

// Whether the rows of `x` are the tokens of the scope's packing.
inline bool is_packed(const Tensor& x) {
  return scope().packing.defined() && x.dim() > 0 && x.size(0) == scope().packing.tokens();
}

// A mask [sequences, length] of the places that are not padding.
Tensor real_tokens(const Packing& packing, int64_t length);

// Takes the next random key, unless nothing is dropped.
inline kernels::DropoutMask next_mask(const char* op, double p, bool training = true) {
  if (!(p >= 0 && p <= 1))
    fail<ValueError>("{}: the probability of dropping must be from 0 to 1; got {}.", op, p);
  if (p == 0 || !training) return {};
  const RandomKey random = next_random_key(true);
  return {p, random.key, random.first_sample};
}

// dropout(x), off the tape. x is cut into as many equal rows as `samples` has.
Tensor dropped(const kernels::DropoutMask& mask, const Packing& samples, const Tensor& x);

}  // namespace stretto::detail
