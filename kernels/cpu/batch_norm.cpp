#include "kernels/batch_norm.h"

#include "kernels/cpu/scalar_maths.h"
#include "kernels/cpu/targets.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/column_sums-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// One pass. Distances are taken from a rough mean, so that a large mean can't cancel the variance.
void moments(const Context& context, Source values, int64_t rows, int64_t channels, Target mean,
             Target variance) {
  const Scratch<float> centre(context, round_up(channels, kLanes));
  const Scratch<double> sums(context, 2 * channels);
  with_simd_type(values.dtype, [&]<class T>(T) {
    const T* x = values.as<T>();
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
                    const Vec distance = load(x + i, lanes) - origin;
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

template <class T, class Lanes>
HWY_INLINE Vec activation_input(const Channels& channels, Vec centred, const T* residual, int64_t i,
                                Lanes lanes) {
  const Vec normalised = fma(centred, channels.scale, channels.bias);
  return residual ? normalised + load(residual + i, lanes) : normalised;
}

void forward(const Context& context, const BatchNorm& n, Target out) {
  const ChannelTable table(context, n);
  with_simd_type(n.x.dtype, [&]<class T>(T) {
    for_each_strip(
        context, n.rows, n.channels, [&](int64_t first, int64_t last, int64_t c, auto lanes) {
          const T* x = n.x.as<T>();
          const T* residual = n.residual.as<T>();
          T* y = out.as<T>();
          const Activation activation = n.activation;
          const Channels channels = table.at(c);
          for (int64_t step = n.channels, i = first * step + c; i < last * step; i += step) {
            const Vec input =
                activation_input(channels, load(x + i, lanes) - channels.mean, residual, i, lanes);
            store(fused_activate(activation, input), y + i, lanes);
          }
        });
  });
}

// The gradient at the activation's input, which is recomputed rather than read from memory.
template <class T>
struct InnerGradient {
  const T* x;
  const T* residual;
  const T* dy;
  Activation activation;

  // Returns the gradient, and x - mean.
  template <class Lanes>
  HWY_INLINE SumPair at(const Channels& channels, int64_t i, Lanes lanes) const {
    const Vec centred = load(x + i, lanes) - channels.mean;
    const Vec input = activation_input(channels, centred, residual, i, lanes);
    return {fused_activate_backward(activation, load(dy + i, lanes), input), centred};
  }
};

template <class T>
void backward_as(const Context& context, const BatchNorm& n, const BatchNormGradients& g) {
  const ChannelTable table(context, n);
  InnerGradient<T> inner{n.x.as<T>(), n.residual.as<T>(), g.dy.as<T>(), n.activation};
  // Where the first pass leaves the inner gradient, if that is needed or too dear to compute twice.
  const bool is_cheap = n.activation == Activation::none || n.activation == Activation::relu;
  T* const kept = g.dresidual || is_cheap ? g.dresidual.as<T>() : g.dx.as<T>();
  const Scratch<double> sums(context, 2 * n.channels);
  column_sums(context, n.rows, n.channels, sums.data(),
              [&](int64_t first, int64_t last, int64_t c, auto lanes) {
                const InnerGradient<T> source = inner;
                const Channels channels = table.at(c);
                T* const to = kept;
                SumPair pair{Vec(0), Vec(0)};
                for (int64_t step = n.channels, i = first * step + c; i < last * step; i += step) {
                  const auto [gradient, centred] = source.at(channels, i, lanes);
                  if (to) store(gradient, to + i, lanes);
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
  if (kept) inner = {inner.x, nullptr, kept, Activation::none};
  for_each_strip(
      context, n.rows, n.channels, [&](int64_t first, int64_t last, int64_t c, auto lanes) {
        const InnerGradient<T> source = inner;
        const Channels channels = table.at(c);
        const Vec offset = load(&terms[c]);
        const Vec slope = load(&terms[width + c]);
        T* dx = g.dx.as<T>();
        for (int64_t step = n.channels, i = first * step + c; i < last * step; i += step) {
          const auto [gradient, centred] = source.at(channels, i, lanes);
          store(channels.scale * fnma(slope, centred, gradient - offset), dx + i, lanes);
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

void forward(const BatchNorm& n, Target y) {
  for (int64_t i = 0; i < n.rows * n.channels; ++i)
    y.set(i, activate(n.activation, activation_input(n, i, i % n.channels)));
}

void backward(const BatchNorm& n, const BatchNormGradients& g) {
  const int64_t size = n.rows * n.channels;
  for (int64_t c = 0; c < n.channels; ++c) {
    const auto gradient = [&](int64_t i) {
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
