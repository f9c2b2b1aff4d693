// The parts of stretto/kernels/array.h and context.h that need not be inline: access to single
// elements of any type, and the allocation of scratch memory.
#include "stretto/kernels/array.h"

#include "stretto/kernels/context.h"

namespace stretto {

int64_t Scalar::integer() const {
  return is_floating(dtype_) ? kernels::convert<int64_t>(real_) : integer_;
}

double kernels::Source::operator[](int64_t index) const {
  return with_type(dtype, [&]<class T>(T) { return convert<double>(as<T>()[index]); });
}

void kernels::Target::set(int64_t index, double value) const {
  with_type(dtype, [&]<class T>(T) { as<T>()[index] = convert<T>(value); });
}

void* detail::allocate_scratch(kernels::Workspace* workspace, int64_t count, int64_t element_size) {
  if (workspace == nullptr)
    throw ValueError("this Context has no workspace for scratch memory. Use a KernelCall.");
  int64_t bytes = 0;
  if (__builtin_mul_overflow(count, element_size, &bytes))
    throw ValueError("the size of a kernel's scratch memory overflows 64 bits.");
  return workspace->allocate(bytes);
}

}  // namespace stretto
