// Packing: copying a block of A or B into the layout and the number format that the micro-kernel
// reads. packing.cpp explains how, and multiplier.h has the formats.
#if defined(STRETTO_PACKING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef STRETTO_PACKING_INL
#undef STRETTO_PACKING_INL
#else
#define STRETTO_PACKING_INL
#endif

#include "kernels/cpu/micro_kernel-inl.h"
#include "stretto/base/quantization.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {

// Rows of A, or columns of B, in any stored format. Strides and the offset count values.
struct Lines {
  Source values;
  int64_t line_stride;
  int64_t k_stride;
  int64_t offset = 0;
  Quantization quantization = Quantization::none;

  Lines from(int64_t line, int64_t k) const {
    return {values, line_stride, k_stride, offset + line * line_stride + k * k_stride,
            quantization};
  }
  bool is_f32() const { return values.dtype == DType::f32; }
};

// The floats of buffer that `pack_a` may need.
inline int64_t packed_a_size(Multiplier multiplier, int64_t rows, int64_t k_size) {
  return (round_up(rows, kCacheLine) + kCacheLine) *
         (round_up(multiplier.steps(k_size), kCacheLine) + 2 * kCacheLine);
}

// If the values and the multiplier are both f32, it copies nothing: A is read in place.
BlockA pack_a(Multiplier multiplier, const Lines& a, int64_t rows, int64_t k_size, float* buffer);

inline int64_t packed_b_size(Multiplier multiplier, int64_t columns, int64_t k_size) {
  return multiplier.steps(k_size) * round_up(columns, kPanelWidth);
}

// Packs into to[panel][step][kPanelWidth], with the panels `panel_stride` apart. By default they
// have no gaps.
BlockB pack_b(Multiplier multiplier, const Lines& b, int64_t columns, int64_t k_size, float* to,
              int64_t panel_stride = 0);

// B from f32 rows that are in cache, and are whole vectors long. In f32 they are read in place.
inline BlockB rows_as_b(Multiplier multiplier, const float* rows, int64_t row_stride,
                        int64_t columns, int64_t k_size, float* buffer) {
  if (multiplier.is_f32()) return {rows, row_stride};
  return pack_b(multiplier, {{rows, DType::f32}, 1, row_stride}, columns, k_size, buffer);
}

// `pack_b` from f32 to f32.
void pack_panels(const float* from, int64_t k_stride, int64_t column_stride, int64_t k_size,
                 int64_t columns, float* to, int64_t panel_stride);

// A whole [k_size][columns] matrix, packed once and shared by all the threads.
class PackedB {
 public:
  PackedB(const Context& context, Multiplier multiplier, const Lines& b, int64_t columns,
          int64_t k_size)
      : panels_(context, packed_b_size(multiplier, columns, k_size)),
        whole_{panels_.data(), kPanelWidth, multiplier.steps(k_size) * kPanelWidth, multiplier},
        columns_(columns) {
    parallel_for(context, divide_up(columns, kPanelWidth), k_size * kPanelWidth, [&](Range panels) {
      const int64_t first = panels.begin * kPanelWidth;
      pack_b(multiplier, b.from(first, 0), std::min(columns, panels.end * kPanelWidth) - first,
             k_size, panels_.data() + panels.begin * whole_.panel_stride);
    });
  }

  int64_t columns() const { return columns_; }
  Multiplier multiplier() const { return whole_.multiplier; }
  BlockB from(int64_t k, int64_t column = 0) const { return whole_.from(k, column); }

 private:
  Scratch<float> panels_;
  BlockB whole_;
  int64_t columns_;
};

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
