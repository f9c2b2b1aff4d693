#include "tensor/pages.h"

#include <sys/mman.h>

#include <cstdlib>

namespace stretto::detail {

#ifdef __wasm__

// WebAssembly has one flat memory, with no pages to reserve or to give back.
std::byte* reserve_addresses(std::int64_t bytes) {
  return static_cast<std::byte*>(std::aligned_alloc(64, bytes));
}
bool commit_pages(std::byte* /*start*/, std::int64_t /*bytes*/) { return true; }
void discard_pages(std::byte* /*start*/, std::int64_t /*bytes*/) {}
void drop_mapped_pages(std::byte* /*start*/, std::int64_t /*bytes*/) {}
void release_addresses(std::byte* start, std::int64_t /*bytes*/) { std::free(start); }

#else

std::byte* reserve_addresses(std::int64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

bool commit_pages(std::byte* start, std::int64_t bytes) {
  return mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0;
}

void discard_pages(std::byte* start, std::int64_t bytes) {
  const auto skipped =
      static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(start) % kHugePage);
  if (bytes - skipped >= kHugePage)
    madvise(start + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_DONTNEED);
}

void drop_mapped_pages(std::byte* start, std::int64_t bytes) {
  madvise(start, bytes, MADV_DONTNEED);
}

void release_addresses(std::byte* start, std::int64_t bytes) { munmap(start, bytes); }

#endif

}  // namespace stretto::detail
