// Reads the CPU quota of Linux's control groups (cgroups), versions 1 and 2. In a container it is
// often far below the number of cores, and threads beyond it would only be throttled.
#include "kernels/cpu_quota.h"

#include <fstream>

namespace stretto::kernels {
namespace {

// Version 2 has both numbers in one file, and version 1 in two. "max" and -1 mean no quota.
std::int64_t quota_in(const std::string& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  std::ifstream(folder + "/cpu.max") >> quota >> period;
  std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
  std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

}  // namespace

// Each line is "number:controllers:path", and every group on the path may have a quota.
std::int64_t cpu_quota(const std::string& root) {
  std::int64_t least = 0;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
      continue;
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    path += '/';
    for (std::size_t end = path.find('/'); end != std::string::npos;
         end = path.find('/', end + 1)) {
      const std::int64_t quota = quota_in(mount + path.substr(0, end));
      if (quota > 0 && (least == 0 || quota < least)) least = quota;
    }
  }
  return least;
}

}  // namespace stretto::kernels
