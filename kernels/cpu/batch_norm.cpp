// Batch normalisation (Ioffe and Szegedy, 2015) of a [rows][channels] matrix, fused with a residual
// sum and an activation. Channels-last images are such a matrix, with a row for each pixel.
//
// These kernels are bound by memory, so they make as few passes over it as they can:
//   moments    One pass finds each channel's mean and variance.
//   forward    One pass normalises, adds the residual and activates.
//   backward   One pass sums the gradients of the weight and the bias, and a second writes dx.
// The backward pass computes the activation's input again, or for ReLU may read a mask of one bit
// for each value, so the forward pass saves no output.
//
// Each SIMD lane takes a channel, and threads divide the rows; column_sums-inl.h has the blocking.
// Read the functions in `reference` first: they define the result.
#include "kernels/batch_norm.h"

#include "build_config.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/batch_norm.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/column_sums-inl.h"
#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// Stores a mask as the bits of a row from `first` on, which is a multiple of kLanes. With 4 lanes
// two masks share a byte, so a row must be written in order.
HWY_INLINE void store_bits(Mask mask, std::uint8_t* row, int64_t first) {
  std::array<std::uint8_t, 8> bits{};
  hn::StoreMaskBits(F32Tag(), mask, bits.data());
  if (kLanes < 8 && first % 8 != 0) row[first / 8] |= bits[0] << (first % 8);
  else std::memcpy(row + first / 8, bits.data(), divide_up(kLanes, 8));
}

HWY_INLINE Mask load_bits(const std::uint8_t* row, int64_t first) {
  std::array<std::uint8_t, 8> bits{};
  std::memcpy(bits.data(), row + first / 8, divide_up(kLanes, 8));
  if (kLanes < 8) bits[0] >>= first % 8;
  return hn::LoadMaskBits(F32Tag(), bits.data());
}

// The variance comes from E[d^2] - E[d]^2 in one pass, where d = x - centre. The centre is the mean
// of up to 16 sampled rows; without it, a large mean would cause catastrophic cancellation.
void moments(const Context& context, Source values, int64_t rows, int64_t channels, Target mean,
             Target variance) {
  const Scratch<float> centre(context, round_up(channels, kLanes));
  const Scratch<double> sums(context, 2 * channels);
  with_simd_type(values.dtype, [&]<class T>(T) {
    const T* x = values.as<T>();
    const int64_t ahead = prefetch_distance(channels);
    const int64_t probes = std::min<int64_t>(rows, 16);
    for_each_vector(channels, [&](int64_t c, auto lanes) {
      Vec sum(0);
      for (int64_t i = 0; i < probes; ++i)
        sum += load(x + (rows / probes * i + i % (rows / probes)) * channels + c, lanes);
      store(sum / Vec(probes), &centre[c]);
    });
    column_sums(context, rows, channels, sums.data(),
                [&](int64_t first, int64_t last, int64_t c, auto lanes) {
                  const Vec origin = load(&centre[c]);
                  SumPair pair{Vec(0), Vec(0)};
                  for (int64_t i = first * channels + c; i < last * channels; i += channels) {
                    const Vec distance = load_and_prefetch(x + i, ahead, lanes) - origin;
                    pair = {pair.first + distance, fma(distance, distance, pair.second)};
                  }
                  return pair;
                });
  });
  for (int64_t c = 0; c < channels; ++c) {
    const double shift = sums[c] / static_cast<double>(rows);
    mean.as<float>()[c] = static_cast<float>(centre[c] + shift);
    variance.as<float>()[c] = static_cast<float>(
        std::max(sums[channels + c] / static_cast<double>(rows) - shift * shift, 0.0));
  }
}

// What one vector of channels needs: the activation's input is (x - mean) * scale + bias +
// residual.
struct Channels {
  Vec mean;
  Vec scale;
  Vec bias;
};

class ChannelTable {
 public:
  ChannelTable(const Context& context, const BatchNorm& n)
      : width_(round_up(n.channels, kLanes)), table_(context, 4 * width_) {
    for_each_vector(n.channels, [&](int64_t c, auto lanes) {
      const Vec inverse = Vec(1) / sqrt(load(n.variance.as<float>() + c, lanes) + Vec(n.eps));
      store(load(n.mean.as<float>() + c, lanes), &table_[c]);
      store(n.weight ? inverse * load(n.weight.as<float>() + c, lanes) : inverse,
            &table_[width_ + c]);
      store(n.bias ? load(n.bias.as<float>() + c, lanes) : Vec(0), &table_[2 * width_ + c]);
      store(inverse, &table_[3 * width_ + c]);
    });
  }

  HWY_INLINE Channels at(int64_t c) const {
    return {load(&table_[c]), load(&table_[width_ + c]), load(&table_[2 * width_ + c])};
  }
  double inverse_deviation(int64_t c) const { return table_[3 * width_ + c]; }

 private:
  int64_t width_;
  Scratch<float> table_;
};

// Computes the activation's input, or the gradient with respect to it. Neither is saved.
template <class T>
struct Inputs {
  const T* x;
  const T* residual;
  const T* dy;
  std::uint8_t* relu_mask;
  Activation activation;
  int64_t row_length;
  int64_t ahead = prefetch_distance(row_length);

  Inputs(const BatchNorm& n, Source gradient)
      : x(n.x.as<T>()),
        residual(n.residual.as<T>()),
        dy(gradient.as<T>()),
        relu_mask(n.relu_mask),
        activation(n.activation),
        row_length(n.channels) {}

  HWY_INLINE std::uint8_t* mask_row(int64_t row) const {
    return relu_mask + row * relu_mask_bytes(row_length);
  }

  // Returns the activation's input, and x - mean.
  template <class Lanes>
  HWY_INLINE SumPair value(const Channels& channels, int64_t i, Lanes lanes) const {
    const Vec centred = load_and_prefetch(x + i, ahead, lanes) - channels.mean;
    const Vec normalised = fma(centred, channels.scale, channels.bias);
    return {residual ? normalised + load_and_prefetch(residual + i, ahead, lanes) : normalised,
            centred};
  }

  // Returns the gradient, and x - mean.
  template <class Lanes>
  HWY_INLINE SumPair gradient(const Channels& channels, int64_t row, int64_t c, Lanes lanes) const {
    const auto [input, centred] = value(channels, row * row_length + c, lanes);
    const Vec outer = load_and_prefetch(dy + row * row_length + c, ahead, lanes);
    return {relu_mask ? select(load_bits(mask_row(row), c), outer, Vec(0))
                      : fused_activate_backward(activation, outer, input),
            centred};
  }
};

void forward(const Context& context, const BatchNorm& n, Target out) {
  const ChannelTable table(context, n);
  with_simd_type(n.x.dtype, [&]<class T>(T) {
    const Inputs<T> inputs(n, {});
    for_each_row_block(context, n.rows, n.channels,
                       [&](int64_t first, int64_t last, int64_t c, auto lanes) {
                         const Inputs<T> in = inputs;  // a copy, which no store can change
                         T* y = out.as<T>();
                         const Channels channels = table.at(c);
                         for (int64_t row = first; row < last; ++row) {
                           const int64_t i = row * in.row_length + c;
                           const Vec input = in.value(channels, i, lanes).first;
                           __builtin_prefetch(y + i + in.ahead, 1, 2);
                           store(fused_activate(in.activation, input), y + i, lanes);
                           if (in.relu_mask)
                             store_bits(hn::Not(input <= Vec(0)), in.mask_row(row), c);
                         }
                       });
  });
}

template <class T>
void backward_as(const Context& context, const BatchNorm& n, const BatchNormGradients& g) {
  const ChannelTable table(context, n);
  Inputs<T> inputs(n, g.dy);
  // The first pass stores the gradient of the activation's input only if computing it again in the
  // second would be expensive.
  const bool is_cheap = n.relu_mask || (!n.residual && n.activation == Activation::relu) ||
                        n.activation == Activation::none;
  T* const kept = is_cheap && g.dx ? nullptr : (g.dresidual ? g.dresidual : g.dx).as<T>();
  const Scratch<double> sums(context, 2 * n.channels);
  column_sums(context, n.rows, n.channels, sums.data(),
              [&](int64_t first, int64_t last, int64_t c, auto lanes) {
                const Inputs<T> in = inputs;
                const Channels channels = table.at(c);
                T* const to = kept;
                SumPair pair{Vec(0), Vec(0)};
                for (int64_t row = first; row < last; ++row) {
                  const auto [gradient, centred] = in.gradient(channels, row, c, lanes);
                  if (to) store(gradient, to + row * in.row_length + c, lanes);
                  pair = {pair.first + gradient, fma(gradient, centred, pair.second)};
                }
                return pair;
              });

  // dx = scale * (gradient - offset - slope * (x - mean))
  const int64_t width = round_up(n.channels, kLanes);
  const Scratch<float> terms(context, 2 * width);
  std::fill_n(terms.data(), 2 * width, 0.0F);
  for (int64_t c = 0; c < n.channels; ++c) {
    const double dweight = sums[n.channels + c] * table.inverse_deviation(c);
    if (g.dbias) g.dbias.as<float>()[c] = static_cast<float>(sums[c]);
    if (g.dweight) g.dweight.as<float>()[c] = static_cast<float>(dweight);
    if (!g.through_moments) continue;
    terms[c] = static_cast<float>(sums[c] / static_cast<double>(n.rows));
    terms[width + c] =
        static_cast<float>(dweight * table.inverse_deviation(c) / static_cast<double>(n.rows));
  }
  if (!g.dx) return;
  if (kept) {
    inputs.dy = kept;
    inputs.residual = nullptr;
    inputs.activation = Activation::none;
  }
  for_each_row_block(
      context, n.rows, n.channels, [&](int64_t first, int64_t last, int64_t c, auto lanes) {
        const Inputs<T> in = inputs;
        const Channels channels = table.at(c);
        const Vec offset = load(&terms[c]);
        const Vec slope = load(&terms[width + c]);
        T* dx = g.dx.as<T>();
        T* dresidual = kept ? nullptr : g.dresidual.as<T>();
        for (int64_t row = first; row < last; ++row) {
          const int64_t i = row * in.row_length + c;
          const auto [gradient, centred] = in.gradient(channels, row, c, lanes);
          store(channels.scale * fnma(slope, centred, gradient - offset), dx + i, lanes);
          if (dresidual == nullptr) continue;
          __builtin_prefetch(dresidual + i + in.ahead, 1, 2);
          store(gradient, dresidual + i, lanes);
        }
      });
}

void backward(const Context& context, const BatchNorm& n, const BatchNormGradients& g) {
  with_simd_type(n.x.dtype, [&]<class T>(T) { backward_as<T>(context, n, g); });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace reference {
namespace {

void moments(Source x, int64_t rows, int64_t channels, Target mean, Target variance) {
  for (int64_t c = 0; c < channels; ++c) {
    double sum = 0;
    double squares = 0;
    for (int64_t row = 0; row < rows; ++row) sum += x[row * channels + c];
    const double centre = sum / static_cast<double>(rows);
    for (int64_t row = 0; row < rows; ++row) squares += pow(x[row * channels + c] - centre, 2);
    mean.set(c, centre);
    variance.set(c, squares / static_cast<double>(rows));
  }
}

double standardised(const BatchNorm& n, int64_t i, int64_t c) {
  return (n.x[i] - n.mean[c]) / sqrt(n.variance[c] + n.eps);
}

double activation_input(const BatchNorm& n, int64_t i, int64_t c) {
  return standardised(n, i, c) * (n.weight ? n.weight[c] : 1) + (n.bias ? n.bias[c] : 0) +
         (n.residual ? n.residual[i] : 0);
}

std::uint8_t& mask_byte(const BatchNorm& n, int64_t i) {
  return n.relu_mask[i / n.channels * relu_mask_bytes(n.channels) + i % n.channels / 8];
}
unsigned mask_bit(const BatchNorm& n, int64_t i) { return 1U << (i % n.channels % 8); }

void forward(const BatchNorm& n, Target y) {
  if (n.relu_mask != nullptr) std::fill_n(n.relu_mask, n.rows * relu_mask_bytes(n.channels), 0);
  for (int64_t i = 0; i < n.rows * n.channels; ++i) {
    const double input = activation_input(n, i, i % n.channels);
    y.set(i, activate(n.activation, input));
    if (n.relu_mask != nullptr && !(input <= 0)) mask_byte(n, i) |= mask_bit(n, i);
  }
}

void backward(const BatchNorm& n, const BatchNormGradients& g) {
  const int64_t size = n.rows * n.channels;
  for (int64_t c = 0; c < n.channels; ++c) {
    const auto gradient = [&](int64_t i) {
      if (n.relu_mask != nullptr) return (mask_byte(n, i) & mask_bit(n, i)) != 0 ? g.dy[i] : 0;
      return activate_backward(n.activation, g.dy[i], activation_input(n, i, c));
    };
    double dbias = 0;
    double dweight = 0;
    for (int64_t i = c; i < size; i += n.channels) {
      dbias += gradient(i);
      dweight += gradient(i) * standardised(n, i, c);
      if (g.dresidual) g.dresidual.set(i, gradient(i));
    }
    if (g.dbias) g.dbias.set(c, dbias);
    if (g.dweight) g.dweight.set(c, dweight);
    const double scale = (n.weight ? n.weight[c] : 1) / sqrt(n.variance[c] + n.eps);
    for (int64_t i = c; g.dx && i < size; i += n.channels) {
      const double through_moments =
          (dbias + dweight * standardised(n, i, c)) / static_cast<double>(n.rows);
      g.dx.set(i, scale * (gradient(i) - (g.through_moments ? through_moments : 0)));
    }
  }
}

}  // namespace
}  // namespace reference

void channel_moments(const Context& context, Source x, int64_t rows, int64_t channels, Target mean,
                     Target variance) {
  if (context.is_gpu()) return cuda::channel_moments(context, x, rows, channels, mean, variance);
  if (!context.uses_simd(x.dtype) || rows * channels == 0)
    return reference::moments(x, rows, channels, mean, variance);
  STRETTO_SIMD(context, moments)(context, x, rows, channels, mean, variance);
}

void batch_norm_forward(const Context& context, const BatchNorm& norm, Target y) {
  if (context.is_gpu()) return cuda::batch_norm_forward(context, norm, y);
  if (!context.uses_simd(y.dtype) || norm.channels == 0) return reference::forward(norm, y);
  STRETTO_SIMD(context, forward)(context, norm, y);
}

void batch_norm_backward(const Context& context, const BatchNorm& norm,
                         const BatchNormGradients& gradients) {
  if (context.is_gpu()) return cuda::batch_norm_backward(context, norm, gradients);
  if (!context.uses_simd(norm.x.dtype) || norm.channels == 0)
    return reference::backward(norm, gradients);
  STRETTO_SIMD(context, backward)(context, norm, gradients);
}

}  // namespace stretto::kernels
#endif
