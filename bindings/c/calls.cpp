#include "bindings/c/calls.h"

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstring>

#include "stretto/tensor/factories.h"

namespace stretto::detail::c_api {
namespace {

// It is of a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 1024> last_error{};

stretto_status failed(stretto_status status, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

Tensor wrapped(const stretto_tensor& given) {
  constexpr std::array kTypes = {DType::f32, DType::i64, DType::i32, DType::u8};
  std::underlying_type_t<stretto_dtype> type = 0;  // C may hold any number in an enum
  std::memcpy(&type, &given.dtype, sizeof type);
  if (type >= kTypes.size() || given.rank < 1)
    fail<ValueError>(
        "the tensor '{}' needs a stretto_dtype and a rank of at least 1; got {} and {}.",
        given.name, type, given.rank);
  Shape shape;
  for (int dim = 0; dim < given.rank; ++dim) shape.push_back(required(given.shape, "shape")[dim]);
  return from_blob(const_cast<void*>(given.data), shape, kTypes[type]);
}

}  // namespace

stretto_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const InputError& error) {
    return failed(STRETTO_BAD_INPUT, error.what());
  } catch (const OutOfMemoryError& error) {
    return failed(STRETTO_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return failed(STRETTO_OUT_OF_MEMORY, "out of memory.");
  } catch (const std::exception& error) {
    return failed(STRETTO_FAILED, error.what());
  } catch (...) {
    return failed(STRETTO_FAILED, "an unknown exception was thrown.");
  }
}

NamedTensors tensors_of(const stretto_tensor* tensors, size_t count) {
  NamedTensors named;
  for (const stretto_tensor& given : std::span(required(tensors, "batch"), count)) {
    const std::string name = required(given.name, "name");
    named[name] = wrapped(given);
  }
  return named;
}

// A program that was compiled for the first release has a shorter struct.
stretto_options options_or_defaults(const stretto_options* options) {
  stretto_options known{};
  if (options == nullptr) return known;
  if (options->size < offsetof(stretto_options, memory_limit))
    fail<ValueError>("the options' size is {}. Set it to sizeof(stretto_options).", options->size);
  std::memcpy(&known, options, std::min(options->size, sizeof known));
  return known;
}

Scope scope_of(const stretto_options& o) {
  if (o.threads < 0 || o.threads > 4096)
    fail<ValueError>("threads must be from 0 to 4096; got {}.", o.threads);
  Scope settings;
  if (o.threads > 0) settings.threads = o.threads;
  if (o.log != nullptr)
    settings.log = [o](const std::string& line) { o.log(o.user, line.c_str()); };
  HostMemory memory;
  if (o.allocate != nullptr)
    memory.allocate = [o](int64_t bytes) { return o.allocate(o.user, bytes); };
  if (o.deallocate != nullptr)
    memory.deallocate = [o](void* data, int64_t bytes) { o.deallocate(o.user, data, bytes); };
  settings.allocator = Allocator(memory);
  settings.allocator.set_limit(
      static_cast<int64_t>(std::min<std::uint64_t>(o.memory_limit, INT64_MAX)));
  return settings;
}

}  // namespace stretto::detail::c_api

const char* stretto_last_error() { return stretto::detail::c_api::last_error.data(); }
