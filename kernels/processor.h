// What this processor can multiply faster than f32.
#pragma once

#include "stretto/kernels/context.h"

namespace stretto::kernels {

// Whether it has VNNI for int12, or AVX-512 BF16 for bf16, in this instruction set.
bool has_dot_instructions(Isa isa, Arithmetic arithmetic);
// Whether the native micro-kernel is faster in that arithmetic than in f32.
bool beats_f32(Isa isa, Arithmetic arithmetic, bool may_use_dot_instructions);
// Whether it has Intel's matrix tiles for bf16, which only oneDNN uses.
bool has_amx();

}  // namespace stretto::kernels
