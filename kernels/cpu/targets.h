// Chooses the instruction sets that Highway compiles for, and picks one at run time.
//
// Every file is built with baseline flags: Highway marks only the functions between
// HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE. Its own dispatcher would need libhwy, which
// Debian ships only as a shared library, so STRETTO_SIMD stands in for it.
#pragma once

#include "build_config.h"

#define HWY_IS_DEBUG_BUILD 0  // its assertions live in libhwy too
#define HWY_DISABLE_PCLMUL_AES

#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_SSE4  // older processors run the reference loops
#define HWY_DISABLED_TARGETS (~(HWY_SSE4 | HWY_AVX2 | (STRETTO_HAS_AVX512 ? HWY_AVX3 : 0)))
#define STRETTO_SIMD(context, function)                     \
  ((context).isa == Isa::avx512 ? HWY_CHOOSE_AVX3(function) \
   : (context).isa == Isa::avx2 ? HWY_CHOOSE_AVX2(function) \
                                : HWY_CHOOSE_SSE4(function))
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define STRETTO_SIMD(context, function) \
  ((context).isa == Isa::neon ? &HWY_STATIC_DISPATCH(function) : nullptr)
#endif

// Standard headers come first, so that their inline functions stay baseline code.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "kernels/parallel.h"
