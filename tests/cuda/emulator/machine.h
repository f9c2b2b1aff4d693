// The emulated machine's switches, counters and memory.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace stretto::emulator {

// What the vendor libraries' mocks say that they support.
enum class Support : std::uint8_t { all, unfused, nothing };

struct TracedLaunch {
  const char* name;
  std::uint64_t start_ns;
  std::uint64_t end_ns;
};

// Of one kind of kernel. Only products have FLOPs.
struct Work {
  std::int64_t launches = 0;
  double bytes = 0;
  double tensor_core_flops = 0;
  double other_flops = 0;
};

struct Collective {
  int launches_before;
  std::size_t bytes_per_value;
};

struct Machine {
  bool reverse = false;  // the last block, warp and lane first, and buffers at the lower guard page
  bool has_driver = true;
  bool has_lost_a_peer = false;
  bool has_silent_peer = false;  // so that a collective never ends
  int devices = 3;
  int architecture = 8;
  std::size_t cudnn_version = 91900;
  std::size_t workspace_bytes = 512;  // of the libraries' first choices
  std::size_t free_bytes = std::size_t{1} << 30;
  std::map<int, Support> support{{1, Support::unfused}, {2, Support::nothing}};  // by device

  int launches = 0;
  int submissions = 0;  // kernels, libraries' calls and graphs that are sent to the device
  int graphs_made = 0;
  int host_waits = 0;
  int endless_waits = 0;
  double uploaded_bytes = 0;
  std::vector<Collective> collectives;
  bool only_counts = false;  // see counting.h
  std::map<std::string, Work> work;
  int library_calls = 0;
  int heuristic_queries = 0;
  bool is_tracing = false;  // the mock of CUPTI sets this, and reads the trace
  std::vector<TracedLaunch> trace;
  std::map<const void*, int> shared_limits;  // by kernel

  std::recursive_mutex mutex;
};

Machine& machine();
Support current_support();

inline void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(std::string("emulator: ") + what);
}

constexpr unsigned char kPoison = 0xFF;  // NaN in every floating type

// Pages between two that can't be touched.
class GuardedPages {
 public:
  explicit GuardedPages(std::size_t least_bytes);
  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;
  ~GuardedPages();

  void set_open(bool is_open) const;

  unsigned char* begin;
  unsigned char* end;
};

// Device memory starts as NaN, and the host can't touch it.
void* allocate_on_device(std::size_t bytes);
void free_on_device(void* memory);

// Opens some device memory while it lives.
class Access {
 public:
  // Throws unless all these bytes are in one allocation.
  Access(const void* data, std::size_t bytes);
  // All that a kernel's arguments lead to. Throws if one points into the host's memory.
  explicit Access(std::span<const std::uintptr_t> words);
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access();

  // Throws if this block has changed a byte that another one changed.
  void note_stores();
  // Throws if anything was stored just outside an allocation.
  void check_margins() const;
  // Lets later kernels follow the pointers that this memory holds.
  void mark_as_table() const;

 private:
  struct Opened {
    struct Allocation* allocation;
    std::vector<unsigned char> seen;
    std::vector<bool> was_changed;
  };
  void open(Allocation& allocation);
  void follow(std::span<const std::uintptr_t> words, bool refuses_host);

  std::vector<Opened> opened_;
};

}  // namespace stretto::emulator
