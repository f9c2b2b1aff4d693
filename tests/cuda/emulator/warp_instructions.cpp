// Shuffles, mma and ldmatrix, from the PTX manual. Each takes all 32 lanes of a warp.
#include <array>

#include "stretto/base/dtype.h"
#include "tests/cuda/emulator/counting.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/emulator/mock.h"
#include "tests/cuda/emulator/warps.h"

namespace stretto::emulator {
namespace {

template <class Operands>
Operands& of_lane(const Lanes& lanes, unsigned lane) {
  return *static_cast<Operands*>(lanes[lane]);
}

struct Shuffle {
  std::uint64_t sent;
  unsigned from;
  std::uint64_t received = 0;
};

void exchange(const Lanes& lanes) {
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    auto& own = of_lane<Shuffle>(lanes, lane);
    own.received = of_lane<Shuffle>(lanes, own.from).sent;
  }
}

struct Mma {
  float* sums;
  const std::uint32_t* a;
  std::array<std::uint32_t, 2> b;
};

// The manual numbers a lane's elements from the low half of its first register.
template <class Half>
float element(const std::uint32_t* registers, unsigned i) {
  return static_cast<float>(
      std::bit_cast<Half>(static_cast<std::uint16_t>(registers[i / 2] >> (i % 2 * 16))));
}

// "Matrix Fragments for mma.m16n8k16 with floating point type".
template <class Half>
void multiply_fragments(const Lanes& lanes) {
  std::array<std::array<float, 16>, 16> a{};
  std::array<std::array<float, 16>, 8> b_columns{};
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    const Mma& own = of_lane<Mma>(lanes, lane);
    const unsigned group = lane >> 2U;
    const unsigned in_group = lane % 4;
    for (unsigned i = 0; i < 8; ++i)
      a[group + (i < 2 || (i >= 4 && i < 6) ? 0 : 8)][in_group * 2 + (i & 1U) + (i < 4 ? 0 : 8)] =
          element<Half>(own.a, i);
    for (unsigned i = 0; i < 4; ++i)
      b_columns[group][in_group * 2 + (i & 1U) + (i < 2 ? 0 : 8)] = element<Half>(own.b.data(), i);
  }
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    for (unsigned i = 0; i < 4; ++i) {
      float& sum = of_lane<Mma>(lanes, lane).sums[i];
      for (unsigned k = 0; k < 16; ++k)
        sum += a[(lane >> 2U) + (i < 2 ? 0 : 8)][k] * b_columns[lane % 4 * 2 + (i & 1U)][k];
    }
  }
  count_mma();
}

struct Ldmatrix {
  const std::uint16_t* row;
  std::uint32_t* registers;
};

// Lanes 8 m to 8 m + 7 give the rows of matrix m, and four lanes take each row, or each column.
template <bool kTransposes>
void load_matrices(const Lanes& lanes) {
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto at = [&](unsigned line, unsigned place) -> std::uint32_t {
      return of_lane<Ldmatrix>(lanes, 8 * matrix + (kTransposes ? place : line))
          .row[kTransposes ? line : place];
    };
    for (unsigned lane = 0; lane < kWarp; ++lane)
      of_lane<Ldmatrix>(lanes, lane).registers[matrix] =
          at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16U;
  }
}

}  // namespace

// Our kernels shuffle only whole warps, so any other mask is taken as a lane that never comes.
std::uint64_t shuffle_bits(unsigned mask, std::uint64_t bits, unsigned lane) {
  Shuffle own{bits, lane};
  join_warp(mask == ~0U ? exchange : nullptr, &own);
  return own.received;
}

void mma(bool is_f16, float (&sums)[4], const std::uint32_t (&a)[4],
         std::array<std::uint32_t, 2> b) {
  Mma own{sums, a, b};
  join_warp(is_f16 ? multiply_fragments<Float16> : multiply_fragments<BFloat16>, &own);
}

void ldmatrix(bool transposes, const void* row, std::uint32_t (&registers)[4]) {
  if (!is_aligned(row, 16) || !is_shared(row, 16))
    trap("a row of ldmatrix must be 16 aligned bytes of shared memory");
  Ldmatrix own{static_cast<const std::uint16_t*>(row), registers};
  join_warp(transposes ? load_matrices<true> : load_matrices<false>, &own);
}

}  // namespace stretto::emulator
