#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "tests/cuda/emulator/counting.h"
#include "tests/cuda/emulator/machine.h"

namespace stretto::emulator {

struct Allocation {
  GuardedPages pages;
  unsigned char* data;
  std::size_t size;
  int openings = 0;
  bool is_table = false;

  explicit Allocation(std::size_t bytes)
      : pages(bytes + 1),
        data(machine().reverse ? pages.begin : pages.end - (bytes + 255) / 256 * 256),
        size(bytes) {}
};

namespace {

const auto kPage = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

std::map<std::uintptr_t, std::unique_ptr<Allocation>>& heap() {
  static auto& allocations = *new std::map<std::uintptr_t, std::unique_ptr<Allocation>>();
  return allocations;
}

Allocation* find(std::uintptr_t address) {
  const auto after = heap().upper_bound(address);
  if (after == heap().begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return address - start <= allocation->size ? allocation.get() : nullptr;
}

bool is_mapped(std::uintptr_t address) {
  unsigned char resident = 0;
  return address >> 40U != 0 &&
         mincore(reinterpret_cast<void*>(address / kPage * kPage), 1, &resident) == 0;
}

}  // namespace

Machine& machine() {
  static auto& state = *new Machine();
  return state;
}

GuardedPages::GuardedPages(std::size_t least_bytes) {
  const std::size_t span = (least_bytes + kPage - 1) / kPage * kPage;
  void* memory = mmap(nullptr, span + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "out of memory");
  begin = static_cast<unsigned char*>(memory) + kPage;
  end = begin + span;
}

// The addresses stay reserved, so a use after this always faults.
GuardedPages::~GuardedPages() {
  mmap(begin, end - begin, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

void GuardedPages::set_open(bool is_open) const {
  mprotect(begin, end - begin, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void* allocate_on_device(std::size_t bytes) {
  if (machine().only_counts) return allocate_counted(bytes);
  if (bytes > machine().free_bytes) return nullptr;
  machine().free_bytes -= bytes;
  auto allocation = std::make_unique<Allocation>(bytes);
  const GuardedPages& pages = allocation->pages;
  pages.set_open(true);
  std::fill(pages.begin, pages.end, kPoison);
  pages.set_open(false);
  void* data = allocation->data;
  heap().emplace(reinterpret_cast<std::uintptr_t>(data), std::move(allocation));
  return data;
}

void free_on_device(void* memory) {
  if (is_counted(memory)) return free_counted(memory);
  const auto entry = heap().extract(reinterpret_cast<std::uintptr_t>(memory));
  require(!entry.empty(), "this is not an allocation's start");
  machine().free_bytes += entry.mapped()->size;
}

Access::Access(const void* data, std::size_t bytes) {
  if (is_counted(data)) return;
  Allocation* allocation = find(reinterpret_cast<std::uintptr_t>(data));
  require(allocation != nullptr && static_cast<const unsigned char*>(data) + bytes <=
                                       allocation->data + allocation->size,
          "these bytes are not device memory");
  open(*allocation);
}

Access::Access(std::span<const std::uintptr_t> words) {
  follow(words, true);
  for (Opened& each : opened_) {
    each.seen.assign(each.allocation->data, each.allocation->data + each.allocation->size);
    each.was_changed.resize(each.seen.size());
  }
}

Access::~Access() {
  for (const Opened& each : opened_) {
    if (--each.allocation->openings == 0) each.allocation->pages.set_open(false);
  }
}

void Access::open(Allocation& allocation) {
  if (allocation.openings++ == 0) allocation.pages.set_open(true);
  opened_.push_back({&allocation});
}

void Access::follow(std::span<const std::uintptr_t> words, bool refuses_host) {
  for (const std::uintptr_t word : words) {
    Allocation* allocation = find(word);
    require(allocation != nullptr || !refuses_host || !is_mapped(word),
            "a kernel was given a pointer to the host's memory");
    if (allocation == nullptr ||
        std::any_of(opened_.begin(), opened_.end(),
                    [&](const Opened& each) { return each.allocation == allocation; }))
      continue;
    open(*allocation);
    if (allocation->is_table)
      follow({reinterpret_cast<const std::uintptr_t*>(allocation->data),
              allocation->size / sizeof word},
             false);
  }
}

void Access::note_stores() {
  constexpr std::size_t kChunk = 256;
  for (auto& [allocation, seen, was_changed] : opened_) {
    for (std::size_t first = 0; first < seen.size(); first += kChunk) {
      const std::size_t end = std::min(first + kChunk, seen.size());
      if (std::memcmp(&seen[first], allocation->data + first, end - first) == 0) continue;
      for (std::size_t i = first; i < end; ++i) {
        if (seen[i] == allocation->data[i]) continue;
        require(!was_changed[i], "two blocks store to one address");
        was_changed[i] = true;
        seen[i] = allocation->data[i];
      }
    }
  }
}

void Access::check_margins() const {
  const auto is_poison = [](unsigned char byte) { return byte == kPoison; };
  for (const Opened& each : opened_) {
    const Allocation& a = *each.allocation;
    require(
        std::all_of(std::max(a.pages.begin, a.data - 256), a.data, is_poison) &&
            std::all_of(a.data + a.size, std::min(a.pages.end, a.data + a.size + 256), is_poison),
        "a store fell outside its buffer");
  }
}

void Access::mark_as_table() const {
  constexpr std::size_t kLargestTable = 1 << 20;
  if (opened_.empty()) return;
  opened_[0].allocation->is_table = opened_[0].allocation->size <= kLargestTable;
}

}  // namespace stretto::emulator
