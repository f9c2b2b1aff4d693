// Everything needed to write an op with its own kernel, as Stretto's own ops are written:
//
//   KernelCall, array_of    the kernel's context and arrays (tensor/kernel_call.h)
//   kernels::parallel_for   threads (kernels/parallel.h)
//   kernels::Scratch        scratch memory that counts towards the limit (kernels/context.h)
//   record, gradcheck       the gradient, and its test (autograd/tape.h, gradcheck.h)
//
// For SIMD, include <stretto/kernels/simd.h> too. examples/own_op.cpp uses all of these.
#pragma once

#include "stretto/autograd/gradcheck.h"
#include "stretto/autograd/ops.h"
#include "stretto/autograd/tape.h"
#include "stretto/kernels/parallel.h"
#include "stretto/tensor/factories.h"
#include "stretto/tensor/kernel_call.h"
