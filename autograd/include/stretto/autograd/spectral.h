// Fourier transforms of real signals. There is no complex type, so a complex tensor has a last
// dimension of two, real and imaginary, as PyTorch's `view_as_real` gives it. They compute in f32
// or f64, whatever the scope's precision.
#pragma once

#include <optional>

#include "stretto/autograd/ops.h"

namespace stretto {

/// From [..., n] to [..., n / 2 + 1, 2]. Given `n`, the signal is first cut or padded with zeros.
Tensor rfft(const Tensor& x, std::optional<int64_t> n = {});
/// Its inverse. By default the signal's length is even.
Tensor irfft(const Tensor& spectrum, std::optional<int64_t> n = {});

/// A raised cosine. The periodic form suits `stft`, and the symmetric one a filter.
Tensor hann_window(int64_t length, bool periodic = true, const TensorOptions& options = {});
/// The same on a pedestal of 0.08.
Tensor hamming_window(int64_t length, bool periodic = true, const TensorOptions& options = {});

/// The settings of `stft`.
struct StftOptions {
  std::optional<int64_t> hop_length;  ///< A quarter of `n_fft` by default.
  Tensor window;  ///< Optional. One shorter than `n_fft` is padded on both sides.
  bool center =
      true;  ///< Whether the signal is padded, so that frame t is centred on t * hop_length.
  PadMode pad_mode = PadMode::reflect;
  bool normalized = false;  ///< Whether to divide by the root of `n_fft`.
};

/// The short-time Fourier transform: from [..., samples] to [..., n_fft / 2 + 1, frames, 2].
Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options = {});

}  // namespace stretto
