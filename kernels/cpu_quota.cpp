// Reads the CPU quota of Linux's control groups (cgroups), versions 1 and 2. In a container it is
// often far below the number of cores, and threads beyond it would only be throttled.
#include "kernels/cpu_quota.h"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/files.h"

namespace stretto::kernels {
namespace {

// This uses stdio, since iostreams would add their locales to every static program.
detail::FileHandle open_to_read(const std::string& path) {
  return detail::FileHandle{std::fopen(path.c_str(), "re")};
}

// The first two in a file, or zeros.
std::array<std::int64_t, 2> numbers_in(const std::string& path) {
  std::array<char, 64> text{};
  const detail::FileHandle file = open_to_read(path);
  if (!file || std::fgets(text.data(), text.size(), file.get()) == nullptr) return {};
  char* rest = nullptr;
  const std::int64_t first = std::strtoll(text.data(), &rest, 10);
  return {first, std::strtoll(rest, nullptr, 10)};
}

// Version 2 has both numbers in one file, and version 1 in two. "max" and -1 mean no quota.
std::int64_t quota_in(const std::string& folder) {
  auto [quota, period] = numbers_in(folder + "/cpu.max");
  if (period == 0) {
    quota = numbers_in(folder + "/cpu.cfs_quota_us")[0];
    period = numbers_in(folder + "/cpu.cfs_period_us")[0];
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

}  // namespace

// Each line is "number:controllers:path", and every group on the path may have a quota.
std::int64_t cpu_quota(const std::string& root) {
  std::int64_t least = 0;
  const detail::FileHandle groups = open_to_read(root + "/proc/self/cgroup");
  std::array<char, 4096> buffer{};
  while (groups && std::fgets(buffer.data(), buffer.size(), groups.get()) != nullptr) {
    const std::string line = buffer.data();
    const std::size_t first = line.find(':') + 1;
    const std::size_t last = line.find(':', first);
    if (last == std::string::npos) continue;
    const std::string controllers = line.substr(first, last - first);
    const std::string path = line.substr(last + 1, line.find('\n') - last - 1) + '/';
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
      continue;
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (std::size_t end = path.find('/'); end != std::string::npos;
         end = path.find('/', end + 1)) {
      const std::int64_t quota = quota_in(mount + path.substr(0, end));
      if (quota > 0 && (least == 0 || quota < least)) least = quota;
    }
  }
  return least;
}

}  // namespace stretto::kernels
