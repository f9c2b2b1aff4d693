// CPU GEMM: out = activation(A B + bias), with A [M, K] and B [K, N], in any strides.
//
// Blocking follows Goto and van de Geijn (2008). K is cut into blocks of at most 256 words. A block
// of B, 256 to 512 columns wide and sized to half of L2, is packed into panels; A streams past it
// 96 rows at a time. The micro-kernel (micro_kernel.cpp) keeps a tile of 6 rows by 2 or 4 vectors
// in registers. A low-rank term, bias and activation follow the last K block, while the result is
// in cache.
//
// One driver serves every type and arithmetic. Packing (packing.cpp) converts each block from the
// format that stores it to the one that is multiplied, and a 16-bit result is rounded only once,
// from sums in f32. So scratch memory is bounded by the block sizes.
//
// Threads split the work in one of three ways:
//   gemm_split_k     K, for a small result of a long sum (weight gradients)
//   gemm_by_rows     M, with a small B packed once
//   gemm_by_panels   N and row blocks, otherwise
//
// Partial sums add in a fixed order, so results repeat for a given thread count.
// Read reference_gemm first: it defines the result. Then read multiply_column_block.
#include "kernels/gemm.h"

#include <utility>

#include "build_config.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/converted.h"
#include "kernels/cpu/scalar_maths.h"
#include "kernels/cuda/cuda.h"
#include "kernels/onednn/onednn.h"
#include "kernels/quantized.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/memory-inl.h"
#include "kernels/cpu/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPackedRowStride = 8;  // a tile's 6 rows, padded so that one copy moves them

// Packed tiles of A are one cache line further apart than they need be, so that they fall in
// different cache sets.
int64_t packed_tile_stride(int64_t k_size) { return k_size * kPackedRowStride + kCacheLine; }

// A product with its block sizes. A packed block of B takes about half of L2, and blocks of A
// stream past it.
struct Blocked : Gemm {
  static constexpr int64_t kBlockSteps = 256;
  static constexpr int64_t kBlockRows = 16 * kTileRows;
  // Enough rows to amortise packing B again, which bounds the f32 sums behind a 16-bit result.
  static constexpr int64_t kMostBufferedRows = 12 * kBlockRows;

  Multiplier multiplier;
  int64_t block_k = multiplier.is_f32() ? kBlockSteps : 2 * kBlockSteps;
  int64_t block_columns = std::clamp<int64_t>(caches().l2 / 2 / 4 / kBlockSteps / 64, 4, 8) * 64;

  bool buffers_sums() const { return out.dtype != DType::f32; }
  // With one K block, each block of rows is finished before the next begins.
  int64_t buffered_rows() const {
    return std::min(m, k > block_k ? kMostBufferedRows : kBlockRows);
  }
  int64_t sum_stride() const {
    return std::min(round_up(n, kPanelWidth), block_columns) + kCacheLine;
  }

  // A thread's buffer holds these three in turn.
  int64_t a_size() const {
    return std::max(packed_a_size(multiplier, kBlockRows, block_k),
                    kBlockRows / kTileRows * packed_tile_stride(block_k));
  }
  int64_t sums_size() const { return buffers_sums() ? buffered_rows() * sum_stride() : 0; }
  int64_t b_size() const {
    return packed_b_size(multiplier, std::min(n, block_columns), std::min(k, block_k));
  }
  int64_t buffer_size() const { return a_size() + sums_size() + b_size(); }
};

// The size of the nearly equal steps, each at most `most`, that cover `size`.
int64_t even_step(int64_t size, int64_t most) { return divide_up(size, divide_up(size, most)); }

// The rectangle of one result matrix that one task computes.
struct Region {
  int64_t matrix;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  int64_t first_k = 0;  // where its sums start, under split-K
};

Lines rows_of(const Matrices& a, int64_t matrix) {
  return {a.values, a.row_stride, a.column_stride, matrix * a.batch_stride};
}

Lines columns_of(const Matrices& b, int64_t matrix) {
  return {b.values, b.column_stride, b.row_stride, matrix * b.batch_stride, b.quantization};
}

// In f32, A is read in place if its rows are contiguous. If it is transposed, each step along K
// would touch a new cache line, so the rows of each tile are packed side by side.
BlockA block_of_a(Multiplier multiplier, const Lines& lines, int64_t rows, int64_t k_size,
                  float* buffer) {
  if (!multiplier.is_f32() || !lines.is_f32() || lines.k_stride == 1 || lines.line_stride != 1)
    return pack_a(multiplier, lines, rows, k_size, buffer);
  const float* a = lines.values.as<float>() + lines.offset;
  const int64_t tile_stride = packed_tile_stride(k_size);
  for (int64_t k = 0; k < k_size; ++k, a += lines.k_stride) {
    float* to = buffer + k * kPackedRowStride;
    int64_t row = 0;
    for (; row + kPackedRowStride <= rows; row += kTileRows, to += tile_stride) {
      std::memcpy(to, a + row, kPackedRowStride * sizeof(float));
    }
    for (; row < rows; row += kTileRows, to += tile_stride)
      copy_row(a + row, to, std::min(kTileRows, rows - row));
  }
  return {buffer, 1, kPackedRowStride, tile_stride};
}

Prefetcher prefetcher_for(const Lines& m, int64_t lines, int64_t k_size, int64_t tiles) {
  if (lines == 0 || k_size == 0) return {};
  const int64_t bytes_in_block = m.quantization == Quantization::none
                                     ? kBlockValues * size_of(m.values.dtype)
                                     : block_bytes(m.quantization);
  const auto bytes = [&](int64_t values) { return values * bytes_in_block / kBlockValues; };
  const char* block = m.values.as<char>() + bytes(m.offset);
  const int64_t stops = tiles * kPrefetchesPerTile;
  if (m.k_stride == 1) return {block, lines, bytes(k_size), bytes(m.line_stride), stops};
  if (m.line_stride == 1) return {block, k_size, bytes(lines), bytes(m.k_stride), stops};
  return {};
}

// c += a b for the low-rank term, over one block of the result. Each panel of B is only a few rows,
// so it is packed on the stack.
void add_low_rank(const LowRankTerm& term, const Region& block, const BlockC& c) {
  alignas(kCacheLineBytes) float panel[kMaxFusedRank * kPanelWidth];
  const BlockA a{term.a.values.as<float>() + block.row * term.a.row_stride, term.a.row_stride,
                 term.a.column_stride};
  for (int64_t first = 0; first < block.columns; first += kPanelWidth) {
    const int64_t columns = std::min(kPanelWidth, block.columns - first);
    pack_panels(term.b.values.as<float>() + (block.column + first) * term.b.column_stride,
                term.b.row_stride, term.b.column_stride, term.rank, columns, panel, 0);
    gemm_block(a, {panel, kPanelWidth}, {c.data + first, c.row_stride, true}, block.rows, columns,
               term.rank);
  }
}

// Adds what follows the last K block to one block of the result.
void finish(const Blocked& p, const Region& block, const BlockC& sums) {
  if (p.low_rank.rank > 0) add_low_rank(p.low_rank, block, sums);
  const int64_t first = (block.matrix * p.m + block.row) * p.n + block.column;
  finish_block(
      sums.data, sums.row_stride, block.rows, block.columns,
      {p.out + first, p.n, p.bias ? p.bias.as<float>() + block.column : nullptr, p.activation,
       p.accumulate && p.buffers_sums(), p.activated ? p.activated + first : Target()});
}

// Computes a region that is at most one column block wide. It packs B one K block at a time, unless
// the caller has packed all of B already.
void multiply_column_block(const Blocked& p, const Region& region, float* buffer,
                           const PackedB* packed) {
  const Lines a = rows_of(p.a, region.matrix).from(region.row, region.first_k);
  const Lines b = columns_of(p.b, region.matrix).from(region.column, region.first_k);
  const auto sums_at = [&](int64_t row, int64_t k) -> BlockC {
    if (p.buffers_sums())
      return {buffer + p.a_size() + row % p.buffered_rows() * p.sum_stride(), p.sum_stride(),
              k > 0};
    return {p.out.as<float>() + (region.matrix * p.m + region.row + row) * p.n + region.column, p.n,
            p.accumulate || k > 0};
  };

  const int64_t k_step = round_up(even_step(p.k, p.block_k), p.multiplier.k_alignment());
  // Skip software prefetch when the operands and result fit in L2.
  const bool is_cached = 4 * (p.k * p.n + p.m * (p.k + p.n)) < caches().l2 && p.batch == 1;
  for (int64_t k = 0; k < p.k; k += k_step) {
    const int64_t k_size = std::min(k_step, p.k - k);
    const int64_t next_k_size = std::min(k_step, p.k - k - k_size);
    const auto tiles_in = [&](int64_t rows) {
      return tile_count(rows, region.columns) * divide_up(k_size, kScaleBlock);
    };
    const BlockB block_b = packed != nullptr ? packed->from(k, region.column)
                                             : pack_b(p.multiplier, b.from(0, k), region.columns,
                                                      k_size, buffer + p.a_size() + p.sums_size());
    Prefetchers next;
    if (packed == nullptr)
      next.b =
          prefetcher_for(b.from(0, k + k_size), region.columns, next_k_size, tiles_in(region.rows));
    for (int64_t row = 0; row < region.rows; row += Blocked::kBlockRows) {
      const int64_t rows = std::min(Blocked::kBlockRows, region.rows - row);
      const int64_t next_row = (row + rows) % region.rows;
      next.a = prefetcher_for(a.from(next_row, next_row > 0 ? k : k + k_size),
                              std::min(Blocked::kBlockRows, region.rows - next_row),
                              next_row > 0 ? k_size : next_k_size, tiles_in(rows));
      if (next_k_size == 0 && p.buffers_sums()) {  // no more of B is needed, but the result is
        const Lines out{p.out, p.n, 1, (region.matrix * p.m + region.row) * p.n + region.column};
        next.b = prefetcher_for(out.from(row, 0), rows, region.columns, tiles_in(rows));
      }
      const BlockC sums = sums_at(row, k);
      gemm_block(block_of_a(p.multiplier, a.from(row, k), rows, k_size, buffer), block_b, sums,
                 rows, region.columns, k_size, is_cached ? nullptr : &next);
      if (next_k_size == 0)
        finish(p, {region.matrix, region.row + row, rows, region.column, region.columns}, sums);
    }
  }
}

void multiply_region(const Blocked& p, const Region& region, float* buffer,
                     const PackedB* packed = nullptr) {
  const int64_t width = round_up(even_step(region.columns, p.block_columns), kPanelWidth);
  const int64_t height =
      p.buffers_sums() && p.k > p.block_k ? even_step(region.rows, p.buffered_rows()) : region.rows;
  for (int64_t column = 0; column < region.columns; column += width) {
    for (int64_t row = 0; row < region.rows; row += height) {
      multiply_column_block(
          p,
          {region.matrix, region.row + row, std::min(height, region.rows - row),
           region.column + column, std::min(width, region.columns - column), region.first_k},
          buffer, packed);
    }
  }
}

// The general case. The result is cut into row blocks, and the threads divide the panels of those.
// Each thread packs its own blocks, so none ever waits for another.
void gemm_by_panels(const Context& context, const Blocked& p) {
  const int64_t workers =
      worker_count(context, p.batch * tile_count(p.m, p.n), kTileRows * kTileVectors * p.k);
  const int64_t panels = divide_up(p.n, kPanelWidth);
  // Each extra row block packs B again, so add one only if the threads' ranges would otherwise be
  // uneven, or tall and narrow.
  const auto needs_more = [&](int64_t row_blocks) {
    const int64_t count = p.batch * row_blocks * panels;
    return (count % workers != 0 && count < 8 * workers) ||
           (p.batch * row_blocks < workers && p.m / row_blocks > 4 * count / workers * kPanelWidth);
  };
  int64_t row_blocks = 1;
  while (needs_more(row_blocks) && p.m / row_blocks > kTileRows) ++row_blocks;
  const int64_t rows = round_up(divide_up(p.m, row_blocks), kTileRows);
  row_blocks = divide_up(p.m, rows);

  const int64_t count = p.batch * row_blocks * panels;
  const int64_t work = rows * kTileVectors * p.k;
  const int64_t buffer_size = p.buffer_size();
  const Scratch<float> buffers(context, worker_count(context, count, work) * buffer_size);
  const auto multiply_panels = [&](Range range) {
    for (int64_t first = range.begin; first < range.end; first += panels - first % panels) {
      const int64_t row = first / panels % row_blocks * rows;
      const int64_t column = first % panels * kPanelWidth;
      multiply_region(p,
                      {first / panels / row_blocks, row, std::min(rows, p.m - row), column,
                       std::min((range.end - first) * kPanelWidth, p.n - column)},
                      &buffers[range.worker * buffer_size]);
    }
  };
  // Each chunk reads its whole row block of A, so it must be wide enough to amortise that.
  const auto chunks = std::bit_width<std::uint64_t>(count / workers * kPanelWidth / 128);
  balanced_for(context, count, work, multiply_panels, static_cast<int64_t>(chunks));
}

// For many rows and a small B, as when a layer's weights multiply a batch. B is packed only once,
// and the threads divide the rows.
void gemm_by_rows(const Context& context, const Blocked& p) {
  const PackedB packed(context, p.multiplier, columns_of(p.b, 0), p.n, p.k);
  const int64_t buffer_size = p.a_size() + p.sums_size();
  const int64_t tiles = divide_up(p.m, kTileRows);
  const int64_t work = kTileRows * p.k * divide_up(p.n, kLanes);
  const Scratch<float> buffers(context, worker_count(context, tiles, work) * buffer_size);
  balanced_for(context, tiles, work, [&](Range range) {
    const int64_t row = range.begin * kTileRows;
    multiply_region(p, {0, row, std::min(p.m, range.end * kTileRows) - row, 0, p.n},
                    &buffers[range.worker * buffer_size], &packed);
  });
}

// Split-K, for a small result of a long sum, such as a weight gradient. If the threads divided the
// result, each would read a whole operand. So each chunk takes a range of K and keeps its own
// partial sums, which are added up at the end.
void gemm_split_k(const Context& context, const Blocked& p) {
  const int64_t size = p.m * p.n;
  const int64_t sum_size = round_up(size, kCacheLine);
  const int64_t work = divide_up(size, kLanes);
  const int64_t max_chunks_per_worker = p.k / context.threads / (4 * std::max(p.m, p.n));
  const int64_t chunks = chunk_count(context, p.k, work, max_chunks_per_worker);
  const int64_t buffer_size = p.buffer_size();
  const Scratch<float> sums(context, chunks * sum_size);
  const Scratch<float> buffers(context, worker_count(context, p.k, work) * buffer_size);
  const auto sum_k_range = [&](Range range) {
    Blocked part = p;
    part.k = range.end - range.begin;
    part.out = {&sums[range.chunk * sum_size], DType::f32};
    part.accumulate = false;
    multiply_region(part, {0, 0, p.m, 0, p.n, range.begin}, &buffers[range.worker * buffer_size]);
  };
  balanced_for(context, p.k, work, sum_k_range, max_chunks_per_worker);
  parallel_for(context, size, chunks, [&](Range range) {
    const int64_t count = range.end - range.begin;
    sum_parts(&sums[range.begin], chunks, sum_size, count, &sums[range.begin], false);
    finish_block(&sums[range.begin], 0, 1, count,
                 {.out = p.out + range.begin, .accumulate = p.accumulate});
  });
}

void gemm(const Context& context, const Gemm& problem) {
  const Blocked p{problem, multiplier_for(context, problem.m, problem.n, problem.k)};
  if (p.batch > 1 || context.threads == 1) return gemm_by_panels(context, p);
  const bool is_plain = !p.bias && p.activation == Activation::none && p.low_rank.rank == 0;
  if (is_plain && p.k >= int64_t{4} * context.threads * std::max(p.m, p.n))
    return gemm_split_k(context, p);
  constexpr int64_t kMinRowsPerThread = 8 * kTileRows;  // amortises the wait while B is packed
  const bool has_small_b =
      p.k * p.n <= (1 << 20) && p.m >= p.n && p.m >= context.threads * kMinRowsPerThread;
  (has_small_b ? gemm_by_rows : gemm_by_panels)(context, p);
}

// Activates and rounds a result whose sums another library has made.
void finish_all(const Context& context, const Gemm& p, const float* sums) {
  parallel_for(context, p.batch * p.m, p.n, [&](Range rows) {
    const int64_t first = rows.begin * p.n;
    finish_block(sums + first, p.n, rows.end - rows.begin, p.n,
                 {p.out + first, p.n, nullptr, p.activation, false,
                  p.activated ? p.activated + first : Target()});
  });
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {
namespace {

template <class T>
void reference_gemm(const Context& context, const Gemm& p) {
  parallel_for(context, p.batch * p.m, p.n * p.k, [&](Range range) {
    for (int64_t line = range.begin; line < range.end; ++line) {
      const int64_t matrix = line / p.m;
      const auto at = [&](const Matrices& m, int64_t row, int64_t column) -> double {
        return m.values
            .as<T>()[matrix * m.batch_stride + row * m.row_stride + column * m.column_stride];
      };
      for (int64_t column = 0; column < p.n; ++column) {
        const int64_t i = line * p.n + column;
        double sum = (p.accumulate ? p.out[i] : 0) + (p.bias ? p.bias[column] : 0);
        for (int64_t k = 0; k < p.k; ++k) sum += at(p.a, line % p.m, k) * at(p.b, k, column);
        p.out.set(i, sum);
        (p.activated ? p.activated : p.out).set(i, reference::activate(p.activation, sum));
      }
    }
  });
}

// For the kernels that can't convert B as they pack it: calls `multiply` with all of B in f32.
template <class Multiply>
void with_f32_b(const Context& context, Gemm p, Multiply multiply) {
  const int64_t count = p.b.values.dtype == DType::f32 ? 0 : p.b.extent(p.batch, p.k, p.n);
  const Scratch<float> copy(context, count);
  if (p.b.quantization != Quantization::none)
    dequantize_rows(context, p.b.quantization, p.b.values.data, count, copy.data());
  else if (count > 0) cast(context, p.b.values, {copy.data(), DType::f32}, count);
  if (p.b.values.dtype != DType::f32) p.b.values = {copy.data(), DType::f32};
  p.b.quantization = Quantization::none;
  multiply(context, p);
}

void reference_in_f32(const Context& context, Gemm p) {
  const int64_t size = p.batch * p.m * p.n;
  const Converted a(context, DType::f32, p.a.values, p.a.extent(p.batch, p.m, p.k));
  const Converted out(context, DType::f32, p.out, size, p.accumulate);
  p.a.values = a.array();
  p.out = out.array();
  with_f32_b(context, p, reference_gemm<float>);
  out.write_back();
}

// oneDNN multiplies in f32 or in bf16. False, having changed nothing, if it doesn't take the case.
bool onednn_gemm(const Context& context, const Gemm& p) {
  if (context.backend != Backend::onednn || context.arithmetic == Arithmetic::int12) return false;
  const DType dtype = onednn::operand_type(context);
  const DType stored = p.b.values.dtype;
  // A compact weight would have to be widened whole.
  if (stored != DType::f32 && stored != dtype && stored != p.out.dtype) return false;
  const Converted a(context, dtype, p.a.values, p.a.extent(p.batch, p.m, p.k));
  const Converted b(context, dtype, p.b.values, p.b.extent(p.batch, p.k, p.n));
  const Converted sums(context, DType::f32, p.out, p.batch * p.m * p.n, p.accumulate);
  Gemm plain = p;
  plain.a.values = a.array();
  plain.b.values = b.array();
  plain.out = sums.array();
  if (!onednn::gemm(context, plain)) return false;
  STRETTO_SIMD(context, finish_all)(context, p, plain.out.as<float>());
  return true;
}

bool fuses_low_rank(const Context& context, const Gemm& p) {
  return !context.is_gpu() && context.backend != Backend::onednn && p.k > 0 &&
         context.uses_simd(p.out.dtype) && p.low_rank.rank <= kMaxFusedRank &&
         p.low_rank.a.values.dtype == DType::f32 && p.low_rank.b.values.dtype == DType::f32;
}

}  // namespace

void multiply_terms_apart(const Context& context, Gemm p,
                          void (*multiply)(const Context&, const Gemm&)) {
  const LowRankTerm term = std::exchange(p.low_rank, {});
  multiply(context, {1, p.m, p.n, term.rank, term.a, term.b, p.out, std::exchange(p.bias, {}),
                     Activation::none, p.accumulate});
  p.accumulate = true;
  multiply(context, p);
}

void gemm(const Context& context, const Gemm& problem) {
  Gemm p = problem;
  if (p.batch * p.m * p.n == 0) return;
  if (p.low_rank.rank > 0 && !fuses_low_rank(context, p))
    return multiply_terms_apart(context, p, gemm);
  if (context.is_gpu()) return cuda::gemm(context, p);
  if (p.out.dtype == DType::f64) return reference_gemm<double>(context, p);

  const Converted bias(context, DType::f32, p.bias, p.n);
  p.bias = bias.array();
  if (!context.uses_simd(DType::f32) || p.k == 0) reference_in_f32(context, p);
  else if (!onednn_gemm(context, p)) STRETTO_SIMD(context, gemm)(context, p);
}

}  // namespace stretto::kernels
#endif
