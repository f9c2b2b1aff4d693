#pragma once

#include <cstdint>
#include <string>

namespace stretto::kernels {

// How many processors' time this process's control groups allow it, rounded up; 0 if unlimited.
// Tests pass a folder as `root`, in place of the file system's root.
std::int64_t cpu_quota(const std::string& root = "");

}  // namespace stretto::kernels
