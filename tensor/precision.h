// What each Precision means on a device, under this thread's scope.
#pragma once

#include "stretto/kernels/context.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {

// Replaces `automatic` by its choice. A GPU has no int12 kernels, so there it becomes bf16.
Precision resolved(Precision precision, Device device);

// What a CPU multiplies in that precision.
kernels::Arithmetic arithmetic_of(Precision precision);

// Tells the log if the precision is no faster than fp32 here, or is replaced by another.
void note_if_no_faster(Precision precision, Device device);

// `parse_backend`, except that "auto" is oneDNN where that can take amp_bf16 to AMX.
Backend backend_named(std::string_view name, Precision precision);

}  // namespace stretto::detail
