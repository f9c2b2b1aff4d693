// Takes the place of this folder's other files in a build without oneDNN.
#include "kernels/onednn/onednn.h"
#include "stretto/base/error.h"

namespace stretto::kernels::onednn {
namespace {

[[noreturn]] void refuse() {
  throw ValueError(
      "this build has no oneDNN back end. Use the native one, or install oneDNN and build with "
      "-Donednn=enabled.");
}

}  // namespace

bool available() { return false; }
void require() { refuse(); }
bool gemm(const Context& /*context*/, const Gemm& /*problem*/) { refuse(); }
bool conv_forward(const Context& /*context*/, const ConvShape& /*shape*/,
                  const ConvForward& /*arrays*/) {
  refuse();
}
bool conv_backward(const Context& /*context*/, const ConvShape& /*shape*/,
                   const ConvBackward& /*arrays*/) {
  refuse();
}

}  // namespace stretto::kernels::onednn
