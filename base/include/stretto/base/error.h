#pragma once

#include <stdexcept>

namespace stretto {

/// The base of everything that Stretto throws.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The base of the errors that the caller's arguments or files caused.
struct InputError : Error {
  using Error::Error;
};

/// Sizes or ranks that don't fit together.
struct ShapeError : InputError {
  using InputError::InputError;
};

/// An element type that the op doesn't take.
struct DTypeError : InputError {
  using InputError::InputError;
};

/// An index, dimension or label out of range.
struct IndexError : InputError {
  using InputError::InputError;
};

/// An argument or setting whose value is not allowed.
struct ValueError : InputError {
  using InputError::InputError;
};

/// A file that is missing, cut short or malformed.
struct FileError : InputError {
  using InputError::InputError;
};

/// A file that could not be written.
struct WriteError : Error {
  using Error::Error;
};

/// A gradient that cannot be computed, or would be wrong.
struct AutogradError : Error {
  using Error::Error;
};

/// A GPU, its driver or one of its libraries failed.
struct DeviceError : Error {
  using Error::Error;
};

/// The allocator's limit or the system refused a request.
struct OutOfMemoryError : Error {
  using Error::Error;
};

}  // namespace stretto
