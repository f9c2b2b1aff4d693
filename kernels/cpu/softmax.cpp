// Softmax, log-softmax and cross-entropy with label smoothing, over each row of logits.
//
// All are made of two row operations, and only those differ between the reference and SIMD:
//   normaliser   finds the largest logit and the sum of exp(x - largest), which cannot overflow
//   map_row      writes a function of each logit
// The gradient of cross-entropy is the softmax less the target distribution, so it is one more
// map_row, and no one-hot or probability matrix is stored. Threads divide the rows.
//
// Read reference_normaliser first, then cross_entropy_forward.
#include "kernels/softmax.h"

#include "base/format.h"
#include "build_config.h"
#include "kernels/cuda/cuda.h"

#ifndef STRETTO_SOFTMAX_TYPES
#define STRETTO_SOFTMAX_TYPES
namespace stretto::kernels {
namespace {

// softmax(x) = exp(x - largest) / total
struct Normaliser {
  double largest;
  double total;
  double sum_of_logits;  // of x - largest, for label smoothing
};

// y = scale * f(x - largest) + offset, where f is exp or the identity
struct RowMap {
  bool exponential;
  double largest;
  double scale;
  double offset;
};

}  // namespace
}  // namespace stretto::kernels
#endif

#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

Normaliser normaliser(Source row, int64_t count) {
  Normaliser result{};
  with_simd_type(row.dtype, [&]<class T>(T) {
    const T* x = row.as<T>();
    Vec largest(-INFINITY);
    for_each_vector(count, [&](int64_t i, auto lanes) {
      largest = hn::Max(largest.raw, fill_tail(load(x + i, lanes), lanes, -INFINITY).raw);
    });
    largest = hn::MaxOfLanes(F32Tag(), largest.raw);
    result = {
        hn::GetLane(largest.raw),
        sum_row(count, [&](int64_t i, auto lanes) { return exp(load(x + i, lanes) - largest); }),
        sum_row(count, [&](int64_t i, auto lanes) { return load(x + i, lanes) - largest; })};
  });
  return result;
}

void map_row(Source row, int64_t count, RowMap map, Target out) {
  with_simd_type(row.dtype, [&]<class T>(T) {
    const Vec largest(map.largest);
    const Vec scale(map.scale);
    const Vec offset(map.offset);
    for_each_vector(count, [&](int64_t i, auto lanes) {
      const Vec shifted = load(row.as<T>() + i, lanes) - largest;
      store(fma(map.exponential ? exp(shifted) : shifted, scale, offset), out.as<T>() + i, lanes);
    });
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

Normaliser reference_normaliser(Source row, int64_t count) {
  Normaliser result{-INFINITY, 0, 0};
  for (int64_t i = 0; i < count; ++i) result.largest = std::max(result.largest, row[i]);
  for (int64_t i = 0; i < count; ++i) {
    result.total += std::exp(row[i] - result.largest);
    result.sum_of_logits += row[i] - result.largest;
  }
  return result;
}

void reference_map_row(Source row, int64_t count, RowMap map, Target out) {
  for (int64_t i = 0; i < count; ++i) {
    const double shifted = row[i] - map.largest;
    out.set(i, map.scale * (map.exponential ? std::exp(shifted) : shifted) + map.offset);
  }
}

struct RowKernels {
  decltype(&reference_normaliser) normaliser = reference_normaliser;
  decltype(&reference_map_row) map_row = reference_map_row;
};

// Calls `visit(row number, its logits, kernels)` for each row, in parallel.
template <class Visit>
void for_each_row(const Context& context, const Logits& x, Visit visit) {
  RowKernels kernels;
  if (context.uses_simd(x.values.dtype))
    kernels = {STRETTO_SIMD(context, normaliser), STRETTO_SIMD(context, map_row)};
  balanced_for(context, x.rows, 8 * x.classes, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row)
      visit(row, x.values + row * x.classes, kernels);
  });
}

void write_gradient(const RowKernels& kernels, Source logits, int64_t classes, const Normaliser& n,
                    int64_t label, double smoothing, double dloss, Target out) {
  const double uniform = smoothing / static_cast<double>(classes);
  const double probability = std::exp(logits[label] - n.largest) / n.total;
  kernels.map_row(logits, classes, {true, n.largest, dloss / n.total, -dloss * uniform}, out);
  out.set(label, dloss * (probability - uniform - (1 - smoothing)));
}

void clear_row(Target rows, int64_t row, int64_t classes) {
  std::memset((rows + row * classes).data, 0, classes * size_of(rows.dtype));
}

}  // namespace

void softmax(const Context& context, const Logits& x, bool logarithm, Target y) {
  if (context.is_gpu()) return cuda::softmax(context, x, logarithm, y);
  for_each_row(context, x, [&](int64_t row, Source logits, const RowKernels& kernels) {
    const Normaliser n = kernels.normaliser(logits, x.classes);
    const RowMap map = logarithm ? RowMap{false, n.largest, 1, -std::log(n.total)}
                                 : RowMap{true, n.largest, 1 / n.total, 0};
    kernels.map_row(logits, x.classes, map, y + row * x.classes);
  });
}

void cross_entropy_forward(const Context& context, const Logits& x, const Labels& labels,
                           Target losses, Target dx) {
  if (context.is_gpu()) return cuda::cross_entropy_forward(context, x, labels, losses, dx);
  for_each_row(context, x, [&](int64_t row, Source logits, const RowKernels& kernels) {
    const int64_t label = labels.values[row];
    if (label == labels.ignore_index) {
      if (dx) clear_row(dx, row, x.classes);
      return losses.set(row, 0);
    }
    if (label < 0 || label >= x.classes) {
      fail<IndexError>(
          "cross_entropy: label {} at position {} is not one of the {} classes. Number labels from "
          "0, or give the model more outputs.",
          label, row, x.classes);
    }
    const Normaliser n = kernels.normaliser(logits, x.classes);
    double expected_logit = (1 - labels.smoothing) * (logits[label] - n.largest);
    // Without smoothing, a masked logit of -inf must not turn the loss into NaN.
    if (labels.smoothing > 0)
      expected_logit += labels.smoothing * n.sum_of_logits / static_cast<double>(x.classes);
    losses.set(row, std::log(n.total) - expected_logit);
    if (dx)
      write_gradient(kernels, logits, x.classes, n, label, labels.smoothing, 1,
                     dx + row * x.classes);
  });
}

void cross_entropy_backward(const Context& context, const Logits& x, const Labels& labels,
                            Source dlosses, Target dx) {
  if (context.is_gpu()) return cuda::cross_entropy_backward(context, x, labels, dlosses, dx);
  for_each_row(context, x, [&](int64_t row, Source logits, const RowKernels& kernels) {
    const int64_t label = labels.values[row];
    if (label == labels.ignore_index) return clear_row(dx, row, x.classes);
    write_gradient(kernels, logits, x.classes, kernels.normaliser(logits, x.classes), label,
                   labels.smoothing, dlosses[row], dx + row * x.classes);
  });
}

}  // namespace stretto::kernels
#endif
