// Packing for the micro-kernel, from any stored format to any multiplier's.
//
// A matrix is read in runs: its lines if they are contiguous, and otherwise the values that lie
// side by side across them. f32 and bf16 runs are read in place. Any other format, and a matrix
// with no contiguous side, is converted to f32 a piece at a time, into a buffer that stays in L1.
// So a weight is never held whole in a second format.
//
// B's lines end up side by side, so contiguous ones must be transposed. For int12 and bf16 that is
// done after rounding (pair_packing-inl.h), when there are half as many words to move.
//
// Read pack_panels first, then pack_b.
#include "build_config.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/packing.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/packing-inl.h"
#include "kernels/cpu/pair_packing-inl.h"
#include "kernels/cpu/stored_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

// Loads a vector from groups of four floats that are `stride` apart.
template <class Tag>
HWY_INLINE auto load_fours(Tag tag, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_fours(half, from + hn::Lanes(half) / 4 * stride, stride),
                       load_fours(half, from, stride));
  }
}

// Transposes four values from each of a vector's worth of columns into four rows of a panel.
template <class Tag>
HWY_INLINE void transpose_fours(Tag tag, const float* from, int64_t stride, float* to) {
  const auto column = [&](int64_t i) { return load_fours(tag, from + i * stride, 4 * stride); };
  const auto low02 = hn::InterleaveLower(tag, column(0), column(2));
  const auto low13 = hn::InterleaveLower(tag, column(1), column(3));
  const auto high02 = hn::InterleaveUpper(tag, column(0), column(2));
  const auto high13 = hn::InterleaveUpper(tag, column(1), column(3));
  hn::StoreU(hn::InterleaveLower(tag, low02, low13), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, low02, low13), tag, to + kPanelWidth);
  hn::StoreU(hn::InterleaveLower(tag, high02, high13), tag, to + 2 * kPanelWidth);
  hn::StoreU(hn::InterleaveUpper(tag, high02, high13), tag, to + 3 * kPanelWidth);
}

// Packs one panel of a matrix whose rows are not contiguous, which usually means a transposed one.
void pack_columns(const float* from, int64_t k_stride, int64_t column_stride, int64_t k_size,
                  int64_t columns, float* to) {
  const int64_t whole_k = k_stride == 1 ? k_size / 4 * 4 : 0;
  int64_t whole_columns = 0;
  for (; whole_columns + kLanes <= columns; whole_columns += kLanes) {
    for (int64_t k = 0; k < whole_k; k += 4)
      transpose_fours(F32Tag(), from + whole_columns * column_stride + k, column_stride,
                      to + k * kPanelWidth + whole_columns);
  }
  for (; whole_columns + 4 <= columns; whole_columns += 4) {
    for (int64_t k = 0; k < whole_k; k += 4)
      transpose_fours(hn::Full128<float>(), from + whole_columns * column_stride + k, column_stride,
                      to + k * kPanelWidth + whole_columns);
  }
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t k = column < whole_columns ? whole_k : 0; k < k_size; ++k) {
      to[k * kPanelWidth + column] = from[k * k_stride + column * column_stride];
    }
  }
}

// Converts `count` values that are `step` apart, from value `first` on. Quantised values are
// contiguous, and are converted in whole blocks, so the first lands at to[first %
// kValuesIn<Stored>].
template <class Stored>
HWY_INLINE void unpack_run(const Stored* values, int64_t first, int64_t step, int64_t count,
                           float* to) {
  if constexpr (kValuesIn<Stored> > 1) {
    const Stored* const end = values + divide_up(first + count, kBlockValues);
    for (const Stored* block = values + first / kBlockValues; block < end; ++block) {
      const Vec scale = broadcast_scale(block->scale);  // a level times a scale is exact in f32
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlockValues; i += kLanes, to += kLanes)
        store(unscaled(block, i) * scale, to);
    }
  } else if (step == 1) {
    for_each_vector(count,
                    [&](int64_t i, auto lanes) { store(load(values + first + i, lanes), to + i); });
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<float>(values[first + i * step]);
  }
}

bool runs_along_k(const Lines& m) { return m.k_stride == 1 || m.line_stride != 1; }

// Converts a block to f32, with its runs `stride` apart, and returns where it is.
Lines unpack(const Lines& m, int64_t lines, int64_t k_size, float* to, int64_t stride) {
  const bool along_k = runs_along_k(m);
  const auto [runs, length] = along_k ? std::pair(lines, k_size) : std::pair(k_size, lines);
  const auto [run_stride, step] =
      along_k ? std::pair(m.line_stride, m.k_stride) : std::pair(m.k_stride, m.line_stride);
  with_format(m, [&, runs = runs, length = length, run_stride = run_stride,
                  step = step](const auto* values) {
    for (int64_t run = 0; run < runs; ++run)
      unpack_run(values, m.offset + run * run_stride, step, length, to + run * stride);
  });
  return {{to, DType::f32},
          along_k ? stride : 1,
          along_k ? 1 : stride,
          m.quantization == Quantization::none ? 0 : m.offset % kBlockValues};
}

// Calls `pack(piece, line, lines, k, k_size)` for pieces that cover the matrix. Each has contiguous
// runs of f32 or, if `reads_bf16`, of bf16. Each is one block of scales deep.
template <class Pack>
void for_each_piece(const Lines& m, int64_t lines, int64_t k_size, bool reads_bf16,
                    const Pack& pack) {
  const bool is_readable = (m.k_stride == 1 || m.line_stride == 1) &&
                           (m.is_f32() || (reads_bf16 && m.values.dtype == DType::bf16));
  // A quantised run along K may start and end inside a block. One across K lies within a block.
  const int64_t stride = runs_along_k(m) ? kScaleBlock + kBlockValues : kBlockValues;
  const int64_t width = runs_along_k(m) ? kLanes
                        : is_readable   ? pairs::kMostLinesAcross
                                        : std::min(kBlockValues, kPanelWidth);
  alignas(kCacheLineBytes) float buffer[kScaleBlock * kBlockValues];
  for (int64_t line = 0; line < lines; line += width) {
    const int64_t count = std::min(width, lines - line);
    for (int64_t k = 0; k < k_size; k += kScaleBlock) {
      const int64_t depth = std::min(kScaleBlock, k_size - k);
      const Lines piece = m.from(line, k);
      pack(is_readable ? piece : unpack(piece, count, depth, buffer, stride), line, count, k,
           depth);
    }
  }
}

// Rounds a piece to pairs. Contiguous lines go to to[line][step], with the lines `stride` apart;
// the others go to to[panel][step][kPanelWidth], with the steps `stride` apart.
void pack_pairs(Multiplier multiplier, const Lines& piece, int64_t lines, int64_t k_size, float* to,
                int64_t stride, int64_t panel_stride) {
  const auto pack = [&]<Arithmetic kArithmetic>(const auto* from) {
    if (piece.k_stride == 1)
      return pairs::pack_along_k<kArithmetic>(from, piece.line_stride, lines, k_size, to, stride);
    pairs::pack_across_k<kArithmetic>(from, piece.k_stride, lines, k_size, to, stride,
                                      panel_stride);
  };
  const auto pack_from = [&](const auto* values) {
    if (multiplier.arithmetic == Arithmetic::int12)
      pack.template operator()<Arithmetic::int12>(values + piece.offset);
    else pack.template operator()<Arithmetic::bf16>(values + piece.offset);
  };
  if (piece.is_f32()) pack_from(piece.values.as<float>());
  else pack_from(piece.values.as<BFloat16>());
}

// An odd number of cache lines, so that a block's runs fall in different cache sets.
int64_t spread_stride(int64_t length) { return (divide_up(length, kCacheLine) | 1) * kCacheLine; }

}  // namespace

void pack_panels(const float* from, int64_t k_stride, int64_t column_stride, int64_t k_size,
                 int64_t columns, float* to, int64_t panel_stride) {
  if (k_size == 0) return;      // `to` may then be null
  if (columns % kLanes != 0) {  // the last vector is padded with zeros
    float* last =
        to + columns / kPanelWidth * panel_stride + columns % kPanelWidth / kLanes * kLanes;
    for (int64_t k = 0; k < k_size; ++k) store(Vec(0), last + k * kPanelWidth);
  }
  if (column_stride != 1) {
    for (int64_t first = 0; first < columns; first += kPanelWidth, to += panel_stride) {
      pack_columns(from + first * column_stride, k_stride, column_stride, k_size,
                   std::min(kPanelWidth, columns - first), to);
    }
    return;
  }
  constexpr int64_t kRowsAtOnce = 8;  // so reads and writes both cover several cache lines
  for (int64_t start = 0; start < k_size; start += kRowsAtOnce) {
    for (int64_t first = 0; first < columns; first += kPanelWidth) {
      float* panel = to + first / kPanelWidth * panel_stride;
      for (int64_t k = start; k < std::min(start + kRowsAtOnce, k_size); ++k) {
        copy_row(from + k * k_stride + first, panel + k * kPanelWidth,
                 std::min(kPanelWidth, columns - first));
      }
    }
  }
}

BlockA pack_a(Multiplier multiplier, const Lines& a, int64_t rows, int64_t k_size, float* buffer) {
  if (multiplier.is_f32() && a.is_f32())
    return {a.values.as<float>() + a.offset, a.line_stride, a.k_stride};
  const bool along_k = runs_along_k(a);
  // A line's last vector may overhang its words.
  const int64_t stride = spread_stride(along_k ? multiplier.steps(k_size) + kLanes - 1 : rows);
  const BlockA packed{buffer, along_k ? stride : 1, along_k ? 1 : stride};
  if (multiplier.is_f32()) {
    unpack(a, rows, k_size, buffer, stride);
    return packed;
  }
  for_each_piece(a, rows, k_size, true,
                 [&](const Lines& piece, int64_t row, int64_t count, int64_t k, int64_t depth) {
                   pack_pairs(
                       multiplier, piece, count, depth,
                       buffer + row * packed.row_stride + multiplier.steps(k) * packed.k_stride,
                       stride, kPanelWidth);
                 });
  return packed;
}

BlockB pack_b(Multiplier multiplier, const Lines& b, int64_t columns, int64_t k_size, float* to,
              int64_t panel_stride) {
  if (panel_stride == 0) panel_stride = multiplier.steps(k_size) * kPanelWidth;
  const BlockB packed{to, kPanelWidth, panel_stride, multiplier};
  if (multiplier.is_f32() && b.is_f32()) {
    pack_panels(b.values.as<float>() + b.offset, b.k_stride, b.line_stride, k_size, columns, to,
                panel_stride);
    return packed;
  }
  constexpr int64_t kStride = kScaleBlock / 2 + kCacheLine;
  alignas(kCacheLineBytes) float words[kLanes * kStride];
  for_each_piece(b, columns, k_size, !multiplier.is_f32(),
                 [&](const Lines& piece, int64_t column, int64_t count, int64_t k, int64_t depth) {
                   float* place = to + column / kPanelWidth * panel_stride +
                                  multiplier.steps(k) * kPanelWidth + column % kPanelWidth;
                   if (multiplier.is_f32()) {
                     pack_panels(piece.values.as<float>() + piece.offset, piece.k_stride,
                                 piece.line_stride, depth, count, place, panel_stride);
                   } else if (piece.k_stride == 1) {
                     pack_pairs(multiplier, piece, count, depth, words, kStride, 0);
                     pack_panels(words, 1, kStride, multiplier.steps(depth), count, place,
                                 panel_stride);
                   } else {
                     pack_pairs(multiplier, piece, count, depth, place, kPanelWidth, panel_stride);
                   }
                 });
  return packed;
}

}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
