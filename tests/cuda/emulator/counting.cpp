#include "tests/cuda/emulator/counting.h"

#include <cxxabi.h>
#include <sys/mman.h>
#include <utility>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numbers>
#include <set>
#include <unordered_map>

#include "tests/cuda/emulator/machine.h"

namespace stretto::emulator {
namespace {

constexpr std::uintptr_t kAddresses = std::uintptr_t{1} << 40;  // none is used twice
constexpr std::uintptr_t kPage = 4096;
constexpr std::uintptr_t kSector = 32;

std::uintptr_t first_address = 0;
std::uintptr_t used_addresses = 0;
auto& sizes = *new std::map<std::uintptr_t, std::size_t>();  // of the arrays, by address

enum Use : std::uint8_t { kFetched = 1, kStored = 2 };
thread_local std::unordered_map<std::uintptr_t, unsigned>* used_sectors =
    nullptr;  // of the running block
double mma_count = 0;

std::uintptr_t array_at(std::uintptr_t address) {
  return std::prev(sizes.upper_bound(address))->first;
}

// Most kernels are named after the function that holds their lambda, which takes a Context.
std::string short_name(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  const std::string name = text.get();
  std::size_t end = name.find("(stretto::kernels::Context const&");
  if (end == std::string::npos)
    return name.find("Problem<") != std::string::npos ? "flash_attention" : name;
  for (int depth = 0; depth > 0 || name[end - 1] == '>'; --end)
    depth += name[end - 1] == '>' ? 1 : name[end - 1] == '<' ? -1 : 0;
  const std::size_t start = name.rfind(':', end - 1) + 1;
  return name.substr(start, end - start);
}

}  // namespace

bool is_counted(const void* memory) {
  return reinterpret_cast<std::uintptr_t>(memory) - first_address < used_addresses;
}

void* allocate_counted(std::size_t bytes) {
  static void* const range = mmap(nullptr, kAddresses, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(range != MAP_FAILED && used_addresses + bytes < kAddresses, "out of addresses");
  first_address = reinterpret_cast<std::uintptr_t>(range);
  sizes[first_address + used_addresses] = bytes;
  return static_cast<char*>(range) +
         std::exchange(used_addresses, used_addresses + (bytes / kPage + 1) * kPage);
}

void free_counted(void* memory) {
  madvise(memory, sizes.extract(reinterpret_cast<std::uintptr_t>(memory)).mapped(), MADV_DONTNEED);
}

void count_launch(const char* mangled_name, unsigned blocks, std::span<const std::uintptr_t> words,
                  const std::function<void(unsigned block)>& run_block) {
  std::set<std::uintptr_t> named;
  for (const std::uintptr_t word : words) {
    if (word - first_address < used_addresses) named.insert(array_at(word));
  }
  std::map<std::uintptr_t, std::array<double, 2>> bytes;  // fetched and stored, by array
  mma_count = 0;
  // An optimizer's blocks reach arrays of all sizes through a table, so it needs a larger sample.
  const auto follows_table = [&] {
    return std::ranges::any_of(bytes,
                               [&](const auto& entry) { return !named.contains(entry.first); });
  };
  unsigned sampled = 0;
  for (; sampled < std::min(blocks, follows_table() ? 64U : 5U); ++sampled) {
    std::unordered_map<std::uintptr_t, unsigned> sectors;
    used_sectors = &sectors;
    // Multiples of the golden ratio spread evenly, whatever period the blocks' work has.
    run_block(blocks <= 5 ? sampled
                          : static_cast<unsigned>(std::fmod(0.5 + sampled * std::numbers::phi, 1) *
                                                  blocks));
    used_sectors = nullptr;
    for (const auto& [sector, uses] : sectors) {
      std::array<double, 2>& of_array = bytes[array_at(sector * kSector)];
      of_array[0] += (uses & kFetched) != 0 ? kSector : 0;
      of_array[1] += (uses & kStored) != 0 ? kSector : 0;
    }
  }
  const double scale = static_cast<double>(blocks) / sampled;
  Work& work = machine().work[short_name(mangled_name)];
  ++work.launches;
  work.tensor_core_flops += scale * mma_count * (2 * 16 * 8 * 16);
  for (const auto& [array, moved] : bytes) {
    for (const double part : moved)
      work.bytes += named.contains(array)
                        ? std::min(scale * part, static_cast<double>(sizes[array]))
                        : scale * part;
  }
}

void count_access(const void* memory, std::size_t bytes, bool is_store) {
  if (!is_counted(memory) || used_sectors == nullptr || bytes == 0) return;
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  for (std::uintptr_t sector = address / kSector; sector <= (address + bytes - 1) / kSector;
       ++sector) {
    unsigned& uses = (*used_sectors)[sector];
    uses |= is_store ? kStored : uses == 0 ? kFetched : 0;
  }
}

void count_mma() { ++mma_count; }

void count_product(const std::string& library, double bytes, double flops, bool on_tensor_cores) {
  Work& work = machine().work[library];
  ++work.launches;
  work.bytes += bytes;
  (on_tensor_cores ? work.tensor_core_flops : work.other_flops) += flops;
}

}  // namespace stretto::emulator

// What code that is compiled with -fsanitize=thread calls.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
using stretto::emulator::count_access;
#define STRETTO_ACCESS_HOOKS(size)                                            \
  void __tsan_read##size(void* memory) { count_access(memory, size, false); } \
  void __tsan_write##size(void* memory) { count_access(memory, size, true); }

extern "C" {
STRETTO_ACCESS_HOOKS(1)
STRETTO_ACCESS_HOOKS(2)
STRETTO_ACCESS_HOOKS(4)
STRETTO_ACCESS_HOOKS(8)
STRETTO_ACCESS_HOOKS(16)
void __tsan_read_range(void* memory, std::size_t bytes) { count_access(memory, bytes, false); }
void __tsan_write_range(void* memory, std::size_t bytes) { count_access(memory, bytes, true); }
void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void** /*place*/, void* /*table*/) {}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
