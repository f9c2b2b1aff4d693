#include "kernels/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace stretto::kernels {
namespace {

struct Features {
  bool avx512_vnni = false;
  bool avx_vnni = false;
  bool avx512_bf16 = false;
  bool amx_bf16 = false;
  bool has_fast_bf16 = false;
  bool has_two_integer_multipliers = false;  // of 256 bits
};

// The operating system's support for the registers is already settled by the choice of Isa.
Features read_features() {
  Features found;
#ifdef __x86_64__
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const auto bit = [](unsigned word, unsigned place) { return (word >> place & 1U) != 0; };
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) return found;
  found.avx512_vnni = bit(ecx, 11);
  found.amx_bf16 = bit(edx, 22);
  if (eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0) {
    found.avx_vnni = bit(eax, 4);
    found.avx512_bf16 = bit(eax, 5);
  }
  __builtin_cpu_init();
  // On Intel's cores the bf16 instruction is reported to be no faster than FMA.
  found.has_fast_bf16 = __builtin_cpu_is("amd") != 0;
  found.has_two_integer_multipliers = !__builtin_cpu_is("haswell") &&
                                      !__builtin_cpu_is("broadwell") &&
                                      !__builtin_cpu_is("znver1") && !__builtin_cpu_is("znver2");
#endif
  return found;
}

const Features& features() {
  static const Features known = read_features();
  return known;
}

}  // namespace

bool has_dot_instructions(Isa isa, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::bf16) return isa == Isa::avx512 && features().avx512_bf16;
  return arithmetic == Arithmetic::int12 && ((isa == Isa::avx512 && features().avx512_vnni) ||
                                             (isa == Isa::avx2 && features().avx_vnni));
}

// Without VNNI a step is a multiplication and an addition. That gains only where the addition has a
// port of its own, which it doesn't in AVX-512, or where f32 has no FMA either. NEON multiplies no
// more 16-bit integers at once than floats.
bool beats_f32(Isa isa, Arithmetic arithmetic, bool may_use_dot_instructions) {
  const bool has_dot = may_use_dot_instructions && has_dot_instructions(isa, arithmetic);
  if (arithmetic == Arithmetic::bf16) return has_dot && features().has_fast_bf16;
  return arithmetic == Arithmetic::int12 &&
         (has_dot || isa == Isa::sse4 ||
          (isa == Isa::avx2 && features().has_two_integer_multipliers));
}

bool has_amx() { return features().amx_bf16; }

}  // namespace stretto::kernels
