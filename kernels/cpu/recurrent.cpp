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
// Read forward_cell and backward_cell first, and then recurrent_forward.
#include "kernels/recurrent.h"

#include <memory>

#include "build_config.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent.cpp"
#include "stretto/kernels/simd.h"

#include "kernels/cpu/packing-inl.h"
#include "kernels/cpu/simd_maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::kernels::HWY_NAMESPACE {
namespace {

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

// Where one vector of one sample's units lies at one step.
struct UnitPlace {
  int64_t lanes;
  int64_t in_state;  // within one time's state
  int64_t state;     // and within all the times'
  int64_t gates;
  bool is_padding;
  const float* earlier_h;
  const float* earlier_c;

  UnitPlace(const Recurrence& r, int64_t step, int64_t row, int64_t unit)
      : lanes(std::min(kLanes, r.hidden - unit)),
        in_state(row * r.hidden + unit),
        state(r.time_of(step) * r.batch * r.hidden + in_state),
        gates((state - unit) * gate_count(r.cell) + unit),
        is_padding(r.lengths != nullptr && r.time_of(step) >= r.lengths[row]) {
    const int64_t earlier = r.time_of(step - 1) * r.batch * r.hidden + in_state;
    earlier_h = step > 0 ? r.h + earlier : r.first_h + in_state;
    earlier_c = r.cell != Cell::lstm ? nullptr
                : step > 0           ? r.cells + earlier
                                     : r.first_c + in_state;
  }

  HWY_INLINE Vec get(const float* from) const {
    return lanes == kLanes ? load(from) : load(from, lanes);
  }
  HWY_INLINE void set(float* to, Vec x) const {
    lanes == kLanes ? store(x, to) : store(x, to, lanes);
  }
};

// `products` has the earlier state's part of each gate, a panel apart.
HWY_FLATTEN void forward_cell(const Recurrence& r, const UnitPlace& at, const float* products,
                              const float* bias) {
  const auto from_input = [&](int64_t gate) {
    return at.get(r.gates + at.gates + gate * r.hidden);
  };
  const auto from_state = [&](int64_t gate) {
    const Vec product = load(products + gate * kPanelWidth);
    return bias != nullptr ? product + at.get(bias + gate * r.hidden) : product;
  };
  const auto kept = [&](int64_t gate, Vec value) {
    at.set(r.gates + at.gates + gate * r.hidden, value);
    return value;
  };
  const auto sigmoid_gate = [&](int64_t gate) {
    return kept(gate, sigmoid(from_input(gate) + from_state(gate)));
  };
  Vec h;
  if (at.is_padding) {
    h = at.get(at.earlier_h);
    if (r.cell == Cell::lstm) at.set(r.cells + at.state, at.get(at.earlier_c));
  } else if (r.cell == Cell::lstm) {
    const Vec candidate = kept(2, tanh(from_input(2) + from_state(2)));
    const Vec c = fma(sigmoid_gate(1), at.get(at.earlier_c), sigmoid_gate(0) * candidate);
    at.set(r.cells + at.state, c);
    h = sigmoid_gate(3) * tanh(c);
  } else if (r.cell == Cell::gru) {
    at.set(r.cells + at.state, from_state(2));
    const Vec candidate = kept(2, tanh(fma(sigmoid_gate(0), from_state(2), from_input(2))));
    h = fma(sigmoid_gate(1), at.get(at.earlier_h) - candidate, candidate);
  } else {
    const Vec sum = from_input(0) + from_state(0);
    h = r.cell == Cell::tanh ? tanh(sum) : relu(sum);
  }
  at.set(r.h + at.state, h);
}

// `from_later` is what reaches h through the next step's gates. Until the first step is done,
// d_first_h and d_first_c hold what reaches the state past those gates.
HWY_FLATTEN void backward_cell(const Recurrence& r, const RecurrentGradients& d,
                               const UnitPlace& at, Vec from_later) {
  const Vec one(1);
  const Vec dh = at.get(d.dh + at.state) + at.get(d.d_first_h + at.in_state) + from_later;
  std::array<Vec, 4> gates{};  // read first, since their gradients may take their place
  for (int64_t i = 0; i < gate_count(r.cell); ++i)
    gates[i] = at.get(r.gates + at.gates + i * r.hidden);
  const auto gate = [&](int64_t index) { return gates[index]; };
  const auto set_gate = [&](int64_t index, Vec gradient) {
    at.set(d.d_projected + at.gates + index * r.hidden, gradient);
    if (r.cell == Cell::gru) at.set(d.d_recurrent + at.gates + index * r.hidden, gradient);
  };
  const auto set_sigmoid_gate = [&](int64_t index, Vec gradient) {
    set_gate(index, gradient * gate(index) * (one - gate(index)));
  };
  Vec bypass(0);
  if (at.is_padding) {
    for (int64_t index = 0; index < gate_count(r.cell); ++index) set_gate(index, Vec(0));
    bypass = dh;
  } else if (r.cell == Cell::lstm) {
    const Vec squashed = tanh(at.get(r.cells + at.state));
    const Vec dc =
        fma(dh * gate(3), fnma(squashed, squashed, one), at.get(d.d_first_c + at.in_state));
    set_sigmoid_gate(0, dc * gate(2));
    set_sigmoid_gate(1, dc * at.get(at.earlier_c));
    set_gate(2, dc * gate(0) * fnma(gate(2), gate(2), one));
    set_sigmoid_gate(3, dh * squashed);
    at.set(d.d_first_c + at.in_state, dc * gate(1));
  } else if (r.cell == Cell::gru) {
    const Vec d_candidate = dh * (one - gate(1)) * fnma(gate(2), gate(2), one);
    set_sigmoid_gate(0, d_candidate * at.get(r.cells + at.state));
    set_sigmoid_gate(1, dh * (at.get(at.earlier_h) - gate(2)));
    at.set(d.d_projected + at.gates + 2 * r.hidden, d_candidate);
    at.set(d.d_recurrent + at.gates + 2 * r.hidden, d_candidate * gate(0));
    bypass = dh * gate(1);
  } else {
    const Vec h = at.get(r.h + at.state);
    set_gate(0, r.cell == Cell::tanh ? dh * fnma(h, h, one) : relu_backward(dh, h));
  }
  at.set(d.d_first_h + at.in_state, bypass);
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
          forward_cell(r, UnitPlace(r, step, block.row + row, block.unit + i), products + i,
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
          const UnitPlace at(r, std::max<int64_t>(step, 0), block.row + row, block.unit + i);
          const Vec from_later = is_last ? Vec(0) : load(products + i);
          if (step >= 0) backward_cell(r, d, at, from_later);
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
  STRETTO_SIMD(context, recurrent_forward)(context, r, bias);
}

void recurrent_backward(const Context& context, const Recurrence& r, const RecurrentGradients& d) {
  STRETTO_SIMD(context, recurrent_backward)(context, r, d);
}

}  // namespace stretto::kernels
#endif
