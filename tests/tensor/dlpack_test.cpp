#include <dlpack/dlpack.h>

#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

TEST_CASE("DLPack shares memory both ways, and frees it once") {
  std::array<float, 7> values{-1, 0, 1, 2, 3, 4, 5};
  std::array<int64_t, 2> shape{2, 3};
  int deletions = 0;
  DLManagedTensor given{
      {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)},
      &deletions,
      [](DLManagedTensor* done) { ++*static_cast<int*>(done->manager_ctx); }};
  DLManagedTensor* lent = to_dlpack(from_dlpack(&given).t().slice(0, 1));
  CHECK(deletions == 0);
  CHECK(lent->dl_tensor.data == &values[2]);
  CHECK(lent->dl_tensor.strides[1] == 3);
  CHECK(relative_error(from_dlpack(lent).mul_(2), {2, 8, 4, 10}) == 0);
  CHECK(values[6] == 10);
  CHECK(deletions == 1);

  given.dl_tensor.dtype = {kDLInt, 16, 1};
  CHECK_ERROR(from_dlpack(&given), DTypeError, "16 bits");
  CHECK(deletions == 2);
  for (const DType dtype : {DType::boolean, DType::u8, DType::i64, DType::f16, DType::bf16})
    CHECK(from_dlpack(to_dlpack(ones({2}, dtype))).dtype() == dtype);
}

TEST_CASE("versioned capsules share memory too, unless they are read-only") {
  const Tensor values = tensor({1.0F, 2.0F});
#ifdef DLPACK_MAJOR_VERSION
  from_dlpack_versioned(to_dlpack_versioned(values)).mul_(2);
  DLManagedTensorVersioned* fixed = to_dlpack_versioned(values);
  fixed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  CHECK(relative_error(from_dlpack_versioned(fixed).mul_(2), {4, 8}) == 0);
  CHECK(relative_error(values, {2, 4}) == 0);
#else
  CHECK_ERROR(to_dlpack_versioned(values), Error, "dlpack.h 1.0");
#endif
}

}  // namespace
}  // namespace stretto::testing
