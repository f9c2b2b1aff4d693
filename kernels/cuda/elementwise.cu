// Element-wise ops: out = formula(up to three inputs), with any strides, types and broadcasting.
// The formulas are the CPU's own source.
//
// The host first merges the dimensions that are contiguous in every operand. Then a thread takes
// one Pack of the output, and turns its index into an offset in each operand. Threads follow the
// output's order in memory, so stores coalesce. Aligned rows are vectorized.
#include "kernels/cuda/values.cuh"

namespace stretto::kernels::cuda {
namespace {

#include "kernels/integer_formulas-inl.h"

constexpr int kOperands = kMaxMapInputs + 1;  // the output is the last

// The dimensions, from the output's innermost outwards. Neighbours that are contiguous in every
// operand are merged into one.
struct Geometry {
  int rank = 0;
  int64_t sizes[Shape::kMaxRank] = {1};
  int64_t strides[Shape::kMaxRank][kOperands] = {};
};

template <class T>
struct Operands {
  Source inputs[kMaxMapInputs];
  T constants[kMaxMapInputs] = {};
  Target out;
};

Geometry geometry_of(const Shape& shape, std::span<const MapInput> inputs,
                     const Shape& out_strides) {
  Geometry g;
  const Shape order = out_strides.descending_order();
  for (int64_t i = shape.size() - 1; i >= 0; --i) {
    const int64_t dim = order[i];
    if (shape[dim] == 1) continue;
    int64_t* strides = g.strides[g.rank];
    bool is_contiguous = g.rank > 0;
    for (std::size_t k = 0; k < kOperands; ++k) {
      strides[k] = k == kMaxMapInputs                      ? out_strides[dim]
                   : k < inputs.size() && inputs[k].values ? inputs[k].strides[dim]
                                                           : 0;
      is_contiguous = is_contiguous && strides[k] == g.strides[g.rank - 1][k] * g.sizes[g.rank - 1];
    }
    if (is_contiguous) g.sizes[g.rank - 1] *= shape[dim];
    else g.sizes[g.rank++] = shape[dim];
  }
  return g;
}

// An operand that is broadcast along the innermost dimension needs no alignment.
bool has_aligned_rows(const Geometry& g, const Operands<float>& operands) {
  for (int k = 0; k < kOperands; ++k) {
    if (k < kMaxMapInputs && g.strides[0][k] == 0) continue;
    int64_t steps = 0;
    for (int dim = 1; dim < g.rank; ++dim) steps |= g.strides[dim][k];
    if (g.strides[0][k] != 1 ||
        !can_vectorize(steps, {k < kMaxMapInputs ? operands.inputs[k] : Source(operands.out)}))
      return false;
  }
  return true;
}

template <class Formula, class T>
__device__ T evaluate(Formula formula, T a, T b, T c) {
  if constexpr (std::is_invocable_v<Formula, T>) return formula(a);
  else if constexpr (std::is_invocable_v<Formula, T, T>) return formula(a, b);
  else return formula(a, b, c);
}

template <class P>
__device__ P apply_formula(MapOp op, const P (&x)[kMaxMapInputs], FaultFlag flag) {
  using T = typename P::Value;
  P y{};
  const auto apply = [&](auto formula) {
    y = P::of([&](int i) { return evaluate(formula, x[0].at[i], x[1].at[i], x[2].at[i]); });
  };
  if constexpr (std::is_integral_v<T>)
    with_integer_formula(op, apply,
                         [&] { raise(flag, op == MapOp::pow ? Fault::power : Fault::division); });
  else with_formula<T>(op, apply);
  return y;
}

// The elements from `begin` up to `end`, in the output's order.
template <class P>
void map_range(const Context& context, MapOp op, const Geometry& g,
               const Operands<typename P::Value>& operands, int64_t begin, int64_t end) {
  using T = typename P::Value;
  const FaultFlag flag = std::is_integral_v<T> ? fault_flag(context, "") : FaultFlag{};
  for_each_index(context, (end - begin) / P::kSize, [=] __device__(int64_t pack) {
    int64_t rest = begin + pack * P::kSize;
    int64_t offsets[kOperands] = {};
#pragma unroll
    for (int dim = 0; dim < Shape::kMaxRank; ++dim) {
      if (dim >= g.rank) break;
      const int64_t coordinate = dim + 1 < g.rank ? take(rest, g.sizes[dim]) : rest;
#pragma unroll
      for (int k = 0; k < kOperands; ++k) offsets[k] += coordinate * g.strides[dim][k];
    }
    P x[kMaxMapInputs];
#pragma unroll
    for (int k = 0; k < kMaxMapInputs; ++k) {
      const Source input = operands.inputs[k];
      if (!input) x[k] = P::all(operands.constants[k]);
      else if (P::kSize > 1 && g.strides[0][k] == 0)
        x[k] = P::all(load_one<T, Types::any>(input, offsets[k]));
      else x[k] = load<P, Types::any>(input, offsets[k]);
    }
    store<Types::any>(operands.out, offsets[kMaxMapInputs], apply_formula(op, x, flag));
  });
}

}  // namespace

void map(const Context& context, MapOp op, DType dtype, const Shape& shape,
         std::span<const MapInput> inputs, Target out, const Shape& out_strides) {
  const Geometry g = geometry_of(shape, inputs, out_strides);
  const int64_t count = shape.numel();
  with_compute_type(dtype, [&]<class T>(T) {
    Operands<T> operands{.out = out};
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      operands.inputs[k] = inputs[k].values;
      operands.constants[k] = inputs[k].template constant_as<T>();
    }
    int64_t done = 0;
    if constexpr (std::is_same_v<T, float>) {
      if ((g.rank == 1 || g.sizes[0] % kVector == 0) && has_aligned_rows(g, operands))
        done = count / kVector * kVector;
      map_range<Pack<float, kVector>>(context, op, g, operands, 0, done);
    }
    map_range<Pack<T, 1>>(context, op, g, operands, done, count);
  });
}

}  // namespace stretto::kernels::cuda
