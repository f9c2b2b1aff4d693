#include "kernels/array.h"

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

}  // namespace stretto
