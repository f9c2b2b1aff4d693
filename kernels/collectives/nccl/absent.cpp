// Takes the place of nccl.cpp in a build without NCCL.
#include "kernels/collectives/collectives.h"

namespace stretto::kernels {

std::unique_ptr<Collectives> join_nccl(int /*device*/, int /*rank*/, int /*size*/,
                                       const std::function<void(std::string&)>& /*broadcast*/,
                                       const std::function<void(const Pending&)>& /*wait*/) {
  return nullptr;
}

}  // namespace stretto::kernels
