#pragma once

#include <cstdint>
#include <string>

namespace stretto::kernels {

// How many processors' time this process's control groups allow it, rounded up; 0 if unlimited.
// `root` stands for the file system's.
std::int64_t cpu_quota(const std::string& root = "");

}  // namespace stretto::kernels
