// Initialisers. Each fills a tensor in place, off the tape, and returns it.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::nn::init {

/// Which side of a weight [out, in, ...] sets its scale.
enum class Fan : std::uint8_t { in, out };

/// The settings of `kaiming_uniform_` and `kaiming_normal_`.
struct KaimingOptions {
  double negative_slope = 0;  ///< Of the rectifier that follows; PyTorch calls it `a`.
  Fan mode = Fan::in;
};

Tensor constant_(const Tensor& x, double value);                      ///< One value.
inline Tensor zeros_(const Tensor& x) { return constant_(x, 0); }     ///< All 0.
inline Tensor ones_(const Tensor& x) { return constant_(x, 1); }      ///< All 1.
Tensor uniform_(const Tensor& x, double low = 0, double high = 1);    ///< Uniform.
Tensor normal_(const Tensor& x, double mean = 0, double stddev = 1);  ///< Normal.
/// He's scale, for rectifiers, from a uniform distribution.
Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options = {});
/// The same from a normal one.
Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options = {});
Tensor xavier_uniform_(const Tensor& weight, double gain = 1);  ///< Glorot's scale, uniform.
Tensor xavier_normal_(const Tensor& weight, double gain = 1);   ///< And normal.
/// Makes a convolution pass its first channels through unchanged, and zeroes its other filters.
Tensor dirac_(const Tensor& weight);

/// How many inputs feed one output, or how many outputs one input feeds.
int64_t fan(const Tensor& weight, Fan mode);

}  // namespace stretto::nn::init
