// Recurrent layers, after Appleyard et al., "Optimizing Performance of Recurrent Neural Networks on
// GPUs" (2016). The caller multiplies the inputs of all the times in one GEMM, and likewise sums
// the weights' gradients. What is left for each step is the state times the recurrent weights, and
// the gates, which are computed while that product is in cache.
//
// The weights are packed once for the whole sequence. Threads divide the hidden units, a panel at a
// time, and keep the same ones at every step, so each thread's weights stay in its own L2. They
// meet after each step, since the next needs the whole state. The gates are overwritten in place,
// first by their activations and then by their gradients, and are prefetched during each product.
//
// Read recurrent_formulas-inl.h first, and then recurrent_forward.
#include "kernels/recurrent.h"

#include <memory>

#include "build_config.h"
#include "kernels/cuda/cuda.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/packing-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

#include "kernels/recurrent_formulas-inl.h"

constexpr int64_t kTaskRows = 8 * kTileRows;  // whose products for four gates fit in L1

constexpr int64_t kMostProducts = kTaskRows * 4 * kPanelWidth;

Multiplier multiplier_of(const Context& context, const Recurrence& r) {
  return multiplier_for(context, r.batch, r.hidden, r.hidden);
}

// One task: a panel of hidden units, for some samples.
struct UnitBlock {
  int64_t unit;
  int64_t units;
  int64_t row;
  int64_t rows;
};

// Calls `body(block, products)`, with room for kMostProducts, and after them for packing.
class UnitBlocks {
 public:
  UnitBlocks(const Context& context, const Recurrence& r)
      : context_(context),
        r_(r),
        panels_(divide_up(r.hidden, kPanelWidth)),
        rows_(std::min(kTaskRows, round_up(divide_up(r.batch, divide_up(context.threads, panels_)),
                                           kTileRows))),
        row_blocks_(divide_up(r.batch, rows_)),
        room_(kMostProducts + packed_a_size(multiplier_of(context, r), kTaskRows, r.hidden)),
        // With few rows the time goes on loading the weights, as if there were a whole tile.
        work_(rows_ * gate_count(r.cell) * r.hidden * kTileVectors),
        products_(context, worker_count(context, panels_ * row_blocks_, work_) * room_) {}

  template <class Body>
  void for_each(int64_t step, const Body& body) const {
    parallel_for(context_, panels_ * row_blocks_, work_, [&](Range range) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        // Back and forth, so that a step starts on the weights that are still in cache.
        const int64_t task = step % 2 == 0 ? i : range.begin + range.end - 1 - i;
        const int64_t unit = task / row_blocks_ * kPanelWidth;
        const int64_t row = task % row_blocks_ * rows_;
        body(UnitBlock{unit, std::min(kPanelWidth, r_.hidden - unit), row,
                       std::min(rows_, r_.batch - row)},
             &products_[range.worker * room_]);
      }
    });
  }

 private:
  const Context& context_;
  const Recurrence& r_;
  int64_t panels_, rows_, row_blocks_, room_, work_;
  Scratch<float> products_;
};

struct UnitVector : UnitPlace {
  int64_t lanes;

  UnitVector(const Recurrence& r, int64_t step, int64_t row, int64_t unit)
      : UnitPlace(r, step, row, unit), lanes(std::min(kLanes, r.hidden - unit)) {}

  HWY_INLINE Vec get(const float* from) const {
    return lanes == kLanes ? load(from) : load(from, lanes);
  }
  HWY_INLINE void set(float* to, Vec x) const {
    lanes == kLanes ? store(x, to) : store(x, to, lanes);
  }
};

// `products` has the earlier state's part of each gate, a panel apart.
HWY_FLATTEN void forward_units(const Recurrence& r, const UnitVector& at, const float* products,
                               const float* bias) {
  forward_cell<Vec>(r, at, [&](int64_t gate) {
    const Vec product = load(products + gate * kPanelWidth);
    return bias != nullptr ? product + at.get(bias + gate * r.hidden) : product;
  });
}

HWY_FLATTEN void backward_units(const Recurrence& r, const RecurrentGradients& d,
                                const UnitVector& at, Vec from_later) {
  backward_cell(r, d, at, from_later);
}

// For a block's part of an array whose rows are `width` long, to be fetched during a product.
Prefetcher block_prefetcher(const float* array, int64_t width, const UnitBlock& block) {
  constexpr int64_t kBytes = sizeof(float);
  return {reinterpret_cast<const char*>(array + block.row * width + block.unit), block.rows,
          block.units * kBytes, width * kBytes,
          tile_count(block.rows, block.units) * kPrefetchesPerTile};
}

// The recurrent weights, packed gate by gate.
class GateWeights {
 public:
  // The forward pass multiplies by their transpose.
  GateWeights(const Context& context, const Recurrence& r, bool transposes) : hidden_(r.hidden) {
    for (int64_t gate = 0; gate < gate_count(r.cell); ++gate) {
      const Lines lines{{r.weight, DType::f32},
                        transposes ? r.hidden : 1,
                        transposes ? 1 : r.hidden,
                        gate * r.hidden * r.hidden};
      packed_.at(gate) =
          std::make_unique<PackedB>(context, multiplier_of(context, r), lines, r.hidden, r.hidden);
    }
  }

  // The block's rows of `values`, as the left side of a product.
  BlockA pack(const float* values, int64_t width, const UnitBlock& block, float* room) const {
    return pack_a(packed_[0]->multiplier(), {{values, DType::f32}, width, 1, block.row * width},
                  block.rows, hidden_, room + kMostProducts);
  }

  void multiply(const BlockA& rows, int64_t gate, const UnitBlock& block, const BlockC& products,
                Prefetchers next) const {
    gemm_block(rows, packed_.at(gate)->from(0, block.unit), products, block.rows,
               round_up(block.units, kLanes), hidden_, &next);
  }

 private:
  int64_t hidden_;
  std::array<std::unique_ptr<PackedB>, 4> packed_;
};

void recurrent_forward(const Context& context, const Recurrence& r, const float* bias) {
  const int64_t gates = gate_count(r.cell);
  const GateWeights weights(context, r, /*transposes=*/true);
  const UnitBlocks blocks(context, r);
  for (int64_t step = 0; step < r.steps; ++step) {
    blocks.for_each(step, [&](const UnitBlock& block, float* products) {
      const BlockA state =
          weights.pack(UnitPlace(r, step, 0, 0).earlier_h, r.hidden, block, products);
      const int64_t now = r.time_of(step) * r.batch * r.hidden;
      for (int64_t gate = 0; gate < gates; ++gate) {
        Prefetchers next{
            block_prefetcher(r.gates + now * gates + gate * r.hidden, gates * r.hidden, block)};
        if (gate < 2) next.b = block_prefetcher((gate == 0 ? r.h : r.cells) + now, r.hidden, block);
        weights.multiply(state, gate, block, {products + gate * kPanelWidth, gates * kPanelWidth},
                         next);
      }
      for (int64_t row = 0; row < block.rows; ++row, products += gates * kPanelWidth) {
        for (int64_t i = 0; i < block.units; i += kLanes)
          forward_units(r, UnitVector(r, step, block.row + row, block.unit + i), products + i,
                        bias != nullptr ? bias + block.unit + i : nullptr);
      }
    });
  }
}

void recurrent_backward(const Context& context, const Recurrence& r, const RecurrentGradients& d) {
  const int64_t gates = gate_count(r.cell);
  const int64_t width = gates * r.hidden;
  const GateWeights weights(context, r, /*transposes=*/false);
  const UnitBlocks blocks(context, r);
  // Step -1 only finishes the first state's gradient.
  for (int64_t step = r.steps - 1; step >= -1; --step) {
    blocks.for_each(step, [&](const UnitBlock& block, float* products) {
      const bool is_last = step == r.steps - 1;
      const int64_t now = r.time_of(std::max<int64_t>(step, 0)) * r.batch * r.hidden;
      for (int64_t gate = 0; !is_last && gate < gates; ++gate) {
        Prefetchers next{block_prefetcher(r.gates + now * gates + gate * r.hidden, width, block)};
        if (gate < 2)
          next.b = block_prefetcher((gate == 0 ? d.dh : r.cells) + now, r.hidden, block);
        const float* later =
            d.d_recurrent + r.time_of(step + 1) * r.batch * width + gate * r.hidden;
        weights.multiply(weights.pack(later, width, block, products), gate, block,
                         {products, kPanelWidth, gate > 0}, next);
      }
      for (int64_t row = 0; row < block.rows; ++row, products += kPanelWidth) {
        for (int64_t i = 0; i < block.units; i += kLanes) {
          const UnitVector at(r, std::max<int64_t>(step, 0), block.row + row, block.unit + i);
          const Vec from_later = is_last ? Vec(0) : load(products + i);
          if (step >= 0) backward_units(r, d, at, from_later);
          else at.set(d.d_first_h + at.in_state, at.get(d.d_first_h + at.in_state) + from_later);
        }
      }
    });
  }
}

}  // namespace
}  // namespace stretto::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::kernels {

void recurrent_forward(const Context& context, const Recurrence& r, const float* bias) {
  if (context.is_gpu()) return cuda::recurrent_forward(context, r, bias);
  STRETTO_SIMD(context, recurrent_forward)(context, r, bias);
}

void recurrent_backward(const Context& context, const Recurrence& r, const RecurrentGradients& d) {
  if (context.is_gpu()) return cuda::recurrent_backward(context, r, d);
  STRETTO_SIMD(context, recurrent_backward)(context, r, d);
}

}  // namespace stretto::kernels
#endif
