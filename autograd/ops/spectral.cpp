// Fourier transforms as matrix products, so they need no kernel of their own on any device, and
// have gradients and ONNX forms for free.
//
// A short transform is one GEMM with the DFT matrix. A long one of n = a * b points is cut into a
// matrix, whose columns and then rows are transformed (Cooley and Tukey, 1965; Bailey's four
// steps). A long prime length becomes a convolution of a power of two (Bluestein, 1970).
#include "stretto/autograd/spectral.h"

#include <bit>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>

#include "autograd/ops/common.h"

namespace stretto {
namespace {

// Up to this length, one GEMM is faster than several small ones with copies between them.
constexpr int64_t kLongestDirectTransform = 256;

// [rows, columns, 2], with exp(-2 pi i k / n) for k = step(row, column). Each k is reduced and
// looked up, so the angles stay exact.
template <class Step>
Tensor roots_of_unity(int64_t rows, int64_t columns, int64_t n, const Tensor& like, Step step) {
  std::vector<std::complex<double>> roots(n);
  for (int64_t k = 0; k < n; ++k)
    roots[k] =
        std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n));
  const Tensor matrix = empty({rows, columns, 2}, like.dtype());
  const auto fill = [&](auto* to) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) *to++ = roots[step(row, column) % n];
    }
  };
  if (like.dtype() == DType::f64) fill(array_of(matrix).as<std::complex<double>>());
  else fill(array_of(matrix).as<std::complex<float>>());
  return matrix.to(like.device());
}

Tensor dft_matrix(int64_t rows, int64_t columns, int64_t n, const Tensor& like) {
  return roots_of_unity(rows, columns, n, like, std::multiplies());
}

Tensor conjugate(const Tensor& z) { return stack({z.select(-1, 0), -z.select(-1, 1)}, -1); }
Tensor times_i(const Tensor& z) { return stack({-z.select(-1, 1), z.select(-1, 0)}, -1); }

Tensor complex_product(const Tensor& a, const Tensor& b) {
  return a.slice(-1, 0, 1) * b + a.slice(-1, 1, 2) * times_i(b);
}

// From [batch, n, 2] to the same.
Tensor complex_fft(const Tensor& z) {
  const int64_t batch = z.size(0);
  const int64_t n = z.size(1);
  if (n <= kLongestDirectTransform) {
    const Tensor roots = dft_matrix(n, n, n, z);
    return matmul(z.flatten(1), stack({roots, times_i(roots)}, 1).view({2 * n, 2 * n}))
        .view(z.shape());
  }
  auto rows = static_cast<int64_t>(std::sqrt(n));
  while (n % rows != 0) --rows;
  if (rows > 1) {
    const int64_t columns = n / rows;
    const Tensor by_column =
        complex_fft(z.reshape({batch, rows, columns, 2}).transpose(1, 2).flatten(0, 1));
    const Tensor turned = complex_product(by_column.reshape({batch, columns, rows, 2}),
                                          dft_matrix(columns, rows, n, z));
    return complex_fft(turned.transpose(1, 2).flatten(0, 1))
        .reshape({batch, rows, columns, 2})
        .transpose(1, 2)
        .flatten(1, 2);
  }
  const auto size = static_cast<int64_t>(std::bit_ceil<std::uint64_t>(2 * n));
  // exp(-pi i k^2 / n), where from `wrap` on, k counts back from the end.
  const auto chirp_of = [&](int64_t count, int64_t wrap) {
    return roots_of_unity(1, count, 2 * n, z, [=](int64_t /*row*/, int64_t k) {
      return k < wrap ? k * k : (count - k) * (count - k);
    });
  };
  const Tensor chirp = chirp_of(n, n);
  const Tensor filter = conjugate(chirp_of(size, size / 2));
  const Tensor spectrum = complex_product(
      complex_fft(pad(complex_product(z, chirp), {0, 0, 0, size - n})), complex_fft(filter));
  return complex_product(conjugate(complex_fft(conjugate(spectrum))).slice(1, 0, n), chirp) / size;
}

// The first sizes of `x`, and then these.
Shape with_tail(const Tensor& x, int64_t dropped, const Shape& tail) {
  Shape shape = x.shape().slice(0, x.dim() - dropped);
  for (const int64_t size : tail) shape.push_back(size);
  return shape;
}

Tensor cosine_window(const char* op, int64_t length, bool periodic, double pedestal,
                     const TensorOptions& options) {
  if (length < 0) fail<ValueError>("{}: the length must not be negative; got {}.", op, length);
  if (length <= 1) return ones({length}, options);
  const Tensor turns = arange(length).to(DType::f64) / (periodic ? length : length - 1);
  return empty({length}, options)
      .copy_(
          (pedestal + (1 - pedestal) * square(sin(std::numbers::pi * turns))).to(options.device));
}

}  // namespace

Tensor rfft(const Tensor& x, std::optional<int64_t> n) {
  if (x.dim() == 0 || n.value_or(x.size(-1)) < 1)
    fail<ShapeError>("rfft: a signal needs at least one sample; got shape {}.", x.shape());
  const int64_t length = n.value_or(x.size(-1));
  const int64_t bins = length / 2 + 1;
  const Override exact(scope().precision, Precision::fp32);
  const auto transform = [&](const Tensor& given) {
    const Tensor v = n ? pad(given, {0, length - given.size(-1)}) : given;
    if (length <= 2 * kLongestDirectTransform)  // real input and half the output quarter the matrix
      return matmul(v, dft_matrix(length, bins, length, v).flatten(1));
    return complex_fft(pad(v.reshape({v.numel() / length, length, 1}), {0, 1})).slice(1, 0, bins);
  };
  return detail::composed(transform, x).reshape(with_tail(x, 1, {bins, 2}));
}

Tensor irfft(const Tensor& spectrum, std::optional<int64_t> n) {
  if (spectrum.dim() < 2 || spectrum.size(-1) != 2 || n.value_or(spectrum.size(-2) - 1) < 1)
    fail<ShapeError>("irfft: needs [..., bins, 2], and at least one sample to give; got {}.",
                     spectrum.shape());
  const int64_t length = n.value_or(2 * (spectrum.size(-2) - 1));
  const Override exact(scope().precision, Precision::fp32);
  const auto transform = [&](const Tensor& given) {
    const int64_t bins = length / 2 + 1;
    const Tensor half = pad(given, {0, 0, 0, bins - given.size(-2)})
                            .reshape({with_tail(given, 2, {}).numel(), bins, 2});
    // A real signal's upper frequencies mirror its lower ones. This is that whole, conjugated.
    const Tensor whole = cat({conjugate(half), flip(half.slice(1, 1, length - bins + 1), 1)}, 1);
    return complex_fft(whole).select(2, 0) / length;
  };
  return detail::composed(transform, spectrum).reshape(with_tail(spectrum, 2, {length}));
}

Tensor hann_window(int64_t length, bool periodic, const TensorOptions& options) {
  return cosine_window("hann_window", length, periodic, 0, options);
}

Tensor hamming_window(int64_t length, bool periodic, const TensorOptions& options) {
  return cosine_window("hamming_window", length, periodic, 0.08, options);
}

Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  const int64_t hop = options.hop_length.value_or(n_fft / 4);
  const int64_t border = options.center ? n_fft / 2 : 0;
  if (n_fft < 1 || hop < 1 || x.dim() == 0 || x.size(-1) + 2 * border < n_fft)
    fail<ShapeError>(
        "stft: n_fft and hop_length must be positive, and a frame must fit the signal; got {}, {} "
        "and shape {}.",
        n_fft, hop, x.shape());
  const Tensor& window = options.window;
  if (window.defined() && (window.dim() != 1 || window.size(0) > n_fft))
    fail<ShapeError>("stft: the window must be a list of at most n_fft, {}; got {}.", n_fft,
                     window.shape());
  const auto transform = [&](const Tensor& v) {
    Tensor frames = unfold(pad(v, {border, border}, options.pad_mode), -1, n_fft, hop);
    if (window.defined()) {
      const int64_t spare = n_fft - window.size(0);
      frames = frames * pad(window.to(v.dtype()), {spare / 2, spare - spare / 2});
    }
    return rfft(options.normalized ? frames / std::sqrt(n_fft) : frames).transpose(-2, -3);
  };
  return detail::composed(transform, x);
}

}  // namespace stretto
