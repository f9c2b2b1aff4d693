// What the emulated instructions need of the block that is running.
#pragma once

#include <array>
#include <cstddef>

namespace stretto::emulator {

constexpr unsigned kWarp = 32;

using Lanes = std::array<void*, kWarp>;  // each one's operands
using WarpInstruction = void (*)(const Lanes& lanes);

// Pauses this thread until its whole warp has come to the same instruction, and that has run.
void join_warp(WarpInstruction instruction, void* operands);
bool is_shared(const void* data, std::size_t bytes);
// Ends the kernel, whose launch then throws.
void trap(const char* what);

}  // namespace stretto::emulator
