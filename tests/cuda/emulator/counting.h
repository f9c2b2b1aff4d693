// Counts the work of a step at full size, without doing it.
//
// While `machine().only_counts` is set, new device memory is untouched pages of zeros, and the
// mocks of the libraries count their operands and products from the sizes alone. Of each launch of
// our own kernels, an even sample of blocks really runs. The compiler reports their loads and
// stores, through the hooks that it has for ThreadSanitizer, and the counts are scaled to the whole
// grid.
//
// A block reads a 32-byte sector at most once, and a launch an array, as if the caches held
// whatever one launch uses again. Nothing stays in cache between launches.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace stretto::emulator {

bool is_counted(const void* memory);
void* allocate_counted(std::size_t bytes);
void free_counted(void* memory);

// `words` are the kernel's arguments.
void count_launch(const char* mangled_name, unsigned blocks, std::span<const std::uintptr_t> words,
                  const std::function<void(unsigned block)>& run_block);
void count_access(const void* memory, std::size_t bytes, bool is_store);
void count_mma();
void count_product(const std::string& library, double bytes, double flops, bool on_tensor_cores);

}  // namespace stretto::emulator
