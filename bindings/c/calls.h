// What the C API's functions share: errors as codes, and the host's tensors and options.
#pragma once

#include "base/format.h"
#include "stretto/c_api.h"
#include "stretto/tensor/scope.h"
#include "stretto/tensor/tensor.h"

namespace stretto::detail::c_api {

// In a handler: keeps the exception's message for `stretto_last_error`, and returns its code.
stretto_status status_of_exception() noexcept;

template <class Body>
stretto_status guarded(const Body& body) noexcept {
  try {
    body();
    return STRETTO_OK;
  } catch (...) {
    return status_of_exception();
  }
}

template <class Pointer>
Pointer required(Pointer pointer, const char* name) {
  if (pointer == nullptr) fail<ValueError>("`{}` is null.", name);
  return pointer;
}

NamedTensors tensors_of(const stretto_tensor* tensors, size_t count);
stretto_options options_or_defaults(const stretto_options* options);
Scope scope_of(const stretto_options& o);

}  // namespace stretto::detail::c_api
