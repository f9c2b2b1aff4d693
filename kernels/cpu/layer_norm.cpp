// Layer normalisation (Ba, Kiros and Hinton, 2016): each row is shifted to mean 0 and scaled to
// variance 1, and then multiplied by a weight and added to a bias. RMS normalisation (Zhang and
// Sennrich, 2019) is the same without the shift.
//
// Threads divide the rows. A row takes several passes, which is cheap because it stays in cache.
// The forward pass saves only each row's mean and inverse standard deviation. The gradients of the
// weight and the bias are sums down the columns, so they take a pass of their own
// (column_sums-inl.h).
//
// Read reference::forward and reference::backward first: they define the result.
#include "kernels/layer_norm.h"

#include "build_config.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/layer_norm.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/column_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

template <class Lanes>
HWY_INLINE Vec weighted(const LayerNorm& n, Vec x, int64_t column, Lanes lanes) {
  return n.weight ? x * load(n.weight.as<float>() + column, lanes) : x;
}

template <class T, class Lanes>
HWY_INLINE Vec standardised(const LayerNorm& n, int64_t row, int64_t column, Lanes lanes) {
  const Vec x = load(n.x.as<T>() + row * n.columns + column, lanes);
  const Vec centred = n.mean ? x - Vec(n.mean.as<float>()[row]) : x;
  return centred * Vec(n.inverse_deviation.as<float>()[row]);
}

// The variance is taken about the mean in a second pass, which avoids catastrophic cancellation.
template <class T>
void forward_row(const LayerNorm& n, int64_t row, const float* bias, double eps, T* y) {
  const T* x = n.x.as<T>() + row * n.columns;
  const auto count = static_cast<double>(n.columns);
  const auto value = [&](int64_t i, auto lanes) { return load(x + i, lanes); };
  const double mean = n.mean ? sum_row(n.columns, value) / count : 0;
  const double squares = sum_row(n.columns, [&](int64_t i, auto lanes) {
    const Vec centred = load(x + i, lanes) - Vec(mean);
    return centred * centred;
  });
  if (n.mean) n.mean.as<float>()[row] = static_cast<float>(mean);
  n.inverse_deviation.as<float>()[row] = static_cast<float>(1 / std::sqrt(squares / count + eps));
  for_each_vector(n.columns, [&](int64_t i, auto lanes) {
    const Vec scaled = weighted(n, standardised<T>(n, row, i, lanes), i, lanes);
    store(bias ? scaled + load(bias + i, lanes) : scaled, y + i, lanes);
  });
}

template <class T>
void backward_row(const LayerNorm& n, int64_t row, const T* dy, T* dx) {
  const auto gradient = [&](int64_t i, auto lanes) {
    return weighted(n, load(dy + i, lanes), i, lanes);
  };
  const auto along_x = [&](int64_t i, auto lanes) {
    return gradient(i, lanes) * standardised<T>(n, row, i, lanes);
  };
  const Vec offset(n.mean ? sum_row(n.columns, gradient) / static_cast<double>(n.columns) : 0);
  const Vec slope(sum_row(n.columns, along_x) / static_cast<double>(n.columns));
  const Vec scale(n.inverse_deviation.as<float>()[row]);
  for_each_vector(n.columns, [&](int64_t i, auto lanes) {
    store(scale * fnma(slope, standardised<T>(n, row, i, lanes), gradient(i, lanes) - offset),
          dx + i, lanes);
  });
}

void forward(const Context& context, const LayerNorm& n, Source bias, double eps, Target y) {
  with_simd_type(y.dtype, [&]<class T>(T) {
    balanced_for(context, n.rows, n.columns, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row)
        forward_row(n, row, bias.as<float>(), eps, y.as<T>() + row * n.columns);
    });
  });
}

void backward(const Context& context, const LayerNorm& n, Source dy, Target dx, Target dweight,
              Target dbias) {
  const Scratch<double> sums(context, 2 * n.columns);
  with_simd_type(dy.dtype, [&]<class T>(T) {
    balanced_for(context, dx ? n.rows : 0, n.columns, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row)
        backward_row(n, row, dy.as<T>() + row * n.columns, dx.as<T>() + row * n.columns);
    });
    if (!dweight && !dbias) return;
    column_sums(context, n.rows, n.columns, sums.data(),
                [&](int64_t first, int64_t last, int64_t c, auto lanes) {
                  SumPair pair{Vec(0), Vec(0)};
                  for (int64_t row = first; row < last; ++row) {
                    const Vec gradient = load(dy.as<T>() + row * n.columns + c, lanes);
                    pair = {pair.first + gradient,
                            fma(gradient, standardised<T>(n, row, c, lanes), pair.second)};
                  }
                  return pair;
                });
  });
  if (dbias) std::copy_n(sums.data(), n.columns, dbias.as<float>());
  if (dweight) std::copy_n(sums.data() + n.columns, n.columns, dweight.as<float>());
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace reference {
namespace {

double standardised(const LayerNorm& n, int64_t row, int64_t c) {
  return (n.x[row * n.columns + c] - (n.mean ? n.mean[row] : 0)) * n.inverse_deviation[row];
}

template <class Term>
double sum_of(int64_t count, Term term) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

void forward(const LayerNorm& n, Source bias, double eps, Target y) {
  const auto count = static_cast<double>(n.columns);
  for (int64_t row = 0; row < n.rows; ++row) {
    const Source x = n.x + row * n.columns;
    const double mean = n.mean ? sum_of(n.columns, [&](int64_t c) { return x[c]; }) / count : 0;
    const double variance =
        sum_of(n.columns, [&](int64_t c) { return std::pow(x[c] - mean, 2); }) / count;
    if (n.mean) n.mean.set(row, mean);
    n.inverse_deviation.set(row, 1 / std::sqrt(variance + eps));
    for (int64_t c = 0; c < n.columns; ++c)
      y.set(row * n.columns + c,
            standardised(n, row, c) * (n.weight ? n.weight[c] : 1) + (bias ? bias[c] : 0));
  }
}

void backward(const LayerNorm& n, Source dy, Target dx, Target dweight, Target dbias) {
  const auto count = static_cast<double>(n.columns);
  for (int64_t row = 0; dx && row < n.rows; ++row) {
    const auto gradient = [&](int64_t c) {
      return dy[row * n.columns + c] * (n.weight ? n.weight[c] : 1);
    };
    const double offset = n.mean ? sum_of(n.columns, gradient) / count : 0;
    const double slope =
        sum_of(n.columns, [&](int64_t c) { return gradient(c) * standardised(n, row, c); }) / count;
    for (int64_t c = 0; c < n.columns; ++c)
      dx.set(row * n.columns + c,
             n.inverse_deviation[row] * (gradient(c) - offset - slope * standardised(n, row, c)));
  }
  for (int64_t c = 0; c < n.columns; ++c) {
    const auto gradient = [&](int64_t row) { return dy[row * n.columns + c]; };
    if (dbias) dbias.set(c, sum_of(n.rows, gradient));
    if (dweight)
      dweight.set(
          c, sum_of(n.rows, [&](int64_t row) { return gradient(row) * standardised(n, row, c); }));
  }
}

}  // namespace
}  // namespace reference

void layer_norm_forward(const Context& context, const LayerNorm& norm, Source bias, double eps,
                        Target y) {
  if (context.is_gpu()) return cuda::layer_norm_forward(context, norm, bias, eps, y);
  if (!context.uses_simd(y.dtype)) return reference::forward(norm, bias, eps, y);
  STRETTO_SIMD(context, forward)(context, norm, bias, eps, y);
}

void layer_norm_backward(const Context& context, const LayerNorm& norm, Source dy, Target dx,
                         Target dweight, Target dbias) {
  if (!context.uses_simd(dy.dtype) || norm.columns == 0)
    return reference::backward(norm, dy, dx, dweight, dbias);
  STRETTO_SIMD(context, backward)(context, norm, dy, dx, dweight, dbias);
}

}  // namespace stretto::kernels
#endif
