#include "tests/kernels/op_table.h"

#include <cmath>

#include "base/format.h"
#include "tests/kernels/op_rows.h"

namespace stretto::testing {
namespace {

// One row to a line reads best, whatever its width.
// clang-format off
Rows unary_rows() {
  const InputSets integers = {{integer({19}, -9, 9)}, {integer({19}, -9, 9, DType::i32)}};
  const InputSets large = {{{3, 23'003}}};  // enough for two threads
  return {
      {"-x[0]", [](In x) { return neg(x[0]); }, each() + integers},
      {"x[0].abs()", [](In x) { return abs(x[0]); }, each() + integers},
      {"x[0].sign()", [](In x) { return sign(x[0]); }, each() + integers},
      {"x[0].square()", [](In x) { return square(x[0]); }, each() + integers},
      {"x[0].reciprocal()", [](In x) { return reciprocal(x[0]); }, each(0.3, 3)},
      {"x[0].sqrt()", [](In x) { return sqrt(x[0]); }, each(0.1, 9)},
      {"x[0].rsqrt()", [](In x) { return rsqrt(x[0]); }, each(0.1, 9)},
      {"x[0].exp()", [](In x) { return exp(x[0]); }, each(-5, 5) + large},
      {"x[0].expm1()", [](In x) { return expm1(x[0]); }, each()},
      {"x[0].log()", [](In x) { return log(x[0]); }, each(0.1, 9)},
      {"x[0].log1p()", [](In x) { return log1p(x[0]); }, each(-0.8, 9)},
      {"x[0].log2()", [](In x) { return log2(x[0]); }, each(0.1, 9)},
      {"x[0].log10()", [](In x) { return log10(x[0]); }, each(0.1, 9)},
      {"x[0].sin()", [](In x) { return sin(x[0]); }, each(-9, 9)},
      {"x[0].cos()", [](In x) { return cos(x[0]); }, each(-9, 9)},
      {"x[0].tanh()", [](In x) { return tanh(x[0]); }, each(-4, 4)},
      {"x[0].sigmoid()", [](In x) { return sigmoid(x[0]); }, each(-6, 6)},
      {"x[0].erf()", [](In x) { return erf(x[0]); }, each(-3, 3)},
      {"x[0].floor()", [](In x) { return floor(x[0]); }, each() + integers},
      {"x[0].ceil()", [](In x) { return ceil(x[0]); }, each()},
      {"x[0].round()", [](In x) { return round(x[0]); }, each()},
      {"x[0].trunc()", [](In x) { return trunc(x[0]); }, each()},
      {"x[0].clamp(-1, 0.5)", [](In x) { return clamp(x[0], -1, 0.5); }, each()},
      {"x[0].clamp_min(1)", [](In x) { return clamp_min(x[0], 1); }, each() + integers},
      {"x[0].clamp_max(1)", [](In x) { return clamp_max(x[0], 1); }, each()},
      {"F.relu(x[0])", [](In x) { return relu(x[0]); }, each() + integers},
      {"F.leaky_relu(x[0], 0.2)", [](In x) { return leaky_relu(x[0], 0.2); }, each()},
      {"F.gelu(x[0])", [](In x) { return gelu(x[0]); }, each(-5, 5)},
      {"F.gelu(x[0], approximate='tanh')", [](In x) { return gelu_tanh(x[0]); }, each(-5, 5)},
      {"F.silu(x[0])", [](In x) { return silu(x[0]); }, each(-5, 5)},
      {"F.softplus(x[0])", [](In x) { return softplus(x[0]); }, each(-9, 9)},
      {"x[0].to(torch.int32)", [](In x) { return x[0].to(DType::i32); }, each(-9, 9)},
      {"x[0].to(torch.float32)", [](In x) { return x[0].to(DType::f32); }, {{integer({37}, 0, 256, DType::u8)}, {mask({37})}}},
      {"x[0].clone()", [](In x) { return x[0].clone(); }, each() + integers},
      {"x[0].contiguous()", [](In x) { return x[0].contiguous(MemoryFormat::channels_last); }, each()},
      {"# dropout", [](In x) { return dropout(x[0], 0.25); }, each() + large},
  };
}

Rows binary_rows() {
  const InputSets integers = {{integer({3, 7}, -9, 9), integer({7}, 1, 5, DType::i32)}};
  const InputSets ties = {{integer({41}, 0, 3), integer({41}, 0, 3, DType::u8)}};
  const InputSets masks = {{mask({0}), mask({0})}, {mask({3, 37}), mask({37})}};
  const InputSets bytes = {{integer({37}, 0, 256, DType::u8), integer({37}, 0, 256, DType::u8)}};
  return {
      {"x[0] + x[1]", [](In x) { return x[0] + x[1]; }, pairs() + integers + masks + bytes + InputSets{{{701, 101}, {101}}}},
      {"x[0] - x[1]", [](In x) { return x[0] - x[1]; }, pairs() + integers + bytes},
      {"x[0] * x[1]", [](In x) { return x[0] * x[1]; }, pairs() + integers + InputSets{{{5, 9}, mask({9})}}},
      {"x[0] / x[1]", [](In x) { return x[0] / x[1]; }, pairs(0.5, 2) + integers},
      {"1.5 - 2 / x[0] * 3", [](In x) { return 1.5 - 2 / x[0] * 3; }, each(0.5, 2)},
      {"torch.div(x[0], x[1], rounding_mode='floor')", [](In x) { return floor_divide(x[0], x[1]); }, integers + InputSets{{real({37}, -9, 9), real({37}, -2, -1)}}},
      {"x[0] % x[1]", [](In x) { return x[0] % x[1]; }, integers + InputSets{{real({37}, -9, 9), real({37}, 1, 2)}}},
      {"x[0] ** x[1]", [](In x) { return pow(x[0], x[1]); }, pairs(0.3, 2) + integers},
      {"x[0] ** 2.5 + 2 ** x[0]", [](In x) { return pow(x[0], 2.5) + pow(2, x[0]); }, each(0.3, 2)},
      {"torch.stack([x[0] ** p for p in (1, 2, 3, 0.5, -0.5, -1)])", [](In x) { return stack({x[0].pow(1), x[0].pow(2), x[0].pow(3), x[0].pow(0.5), x[0].pow(-0.5), x[0].pow(-1)}); }, each(0.3, 2)},
      {"torch.maximum(x[0], x[1])", [](In x) { return maximum(x[0], x[1]); }, pairs() + integers},
      {"torch.minimum(x[0], x[1])", [](In x) { return minimum(x[0], x[1]); }, pairs() + integers},
      {"torch.lerp(x[0], x[1], 0.25)", [](In x) { return lerp(x[0], x[1], 0.25); }, pairs()},
      {"torch.where(x[0], x[1], x[2])", [](In x) { return where(x[0], x[1], x[2]); }, {{mask({0}), {0}, {1}}, {mask({3, 37}), {37}, {3, 1}}}},
      {"x[0].masked_fill(x[1], 7)", [](In x) { return masked_fill(x[0], x[1], 7); }, {{{3, 37}, mask({37})}}},
      {"x[0] == x[1]", [](In x) { return x[0] == x[1]; }, pairs() + ties},
      {"x[0] != x[1]", [](In x) { return x[0] != x[1]; }, pairs() + ties},
      {"x[0] < x[1]", [](In x) { return x[0] < x[1]; }, pairs() + ties + bytes},
      {"x[0] <= x[1]", [](In x) { return x[0] <= x[1]; }, pairs() + ties},
      {"x[0] > x[1]", [](In x) { return x[0] > x[1]; }, pairs() + ties},
      {"x[0] >= x[1]", [](In x) { return x[0] >= x[1]; }, pairs() + ties},
      {"x[0] & x[1]", [](In x) { return x[0] & x[1]; }, masks},
      {"x[0] | x[1]", [](In x) { return x[0] | x[1]; }, masks},
      {"x[0] ^ ~x[1]", [](In x) { return x[0] ^ ~x[1]; }, masks},
      {"torch.isclose(x[0], x[1], 0.5, 0.25)", [](In x) { return isclose(x[0], x[1], 0.5, 0.25); }, pairs()},
      {"torch.stack([f(x[0] / x[1]) for f in (torch.isnan, torch.isinf, torch.isfinite)])", [](In x) { const Tensor q = x[0] / x[1]; return stack({isnan(q), isinf(q), isfinite(q)}); }, ties},
      {"(x[0].detach().clone().add_(x[1].detach()).mul_(2).sub_(1).div_(4).clamp_(-1, 0.5)).lerp_(x[1].detach(), 0.25)", [](In x) { const auto guard = no_grad(); return x[0].clone().add_(x[1]).mul_(2).sub_(1).div_(4).clamp_(-1, 0.5).lerp_(x[1], 0.25); }, {{{0, 3}, {3}}, {{5, 37}, {37}}}},
  };
}

Rows reduction_rows() {
  const InputSets blocks = {{{0, 3, 2}}, {{1, 1, 1}}, {{4, 7, 19}}, {{2, 3, 131}}};
  const InputSets filled = {{{1, 1, 1}}, {{4, 7, 19}}, {integer({4, 7, 5}, -4, 4)}};
  const InputSets long_axis = {{{1, 9001, 9}}};
  const InputSets masks = {{mask({0, 2})}, {mask({37, 2})}};
  return {
      {"x[0].sum()", [](In x) { return sum(x[0]); }, each() + long_axis + masks},
      {"x[0].sum(1)", [](In x) { return sum(x[0], 1); }, blocks + long_axis + InputSets{{integer({4, 7, 5}, 0, 256, DType::u8)}}},
      {"x[0].sum((0, 2), True)", [](In x) { return sum(x[0], {0, 2}, true); }, blocks},
      {"x[0].mean(-1)", [](In x) { return mean(x[0], -1); }, blocks},
      {"x[0].mean((0, 1))", [](In x) { return mean(x[0], {0, 1}); }, blocks},
      {"x[0].prod(1)", [](In x) { return prod(x[0], 1); }, blocks + InputSets{{integer({4, 3, 5}, -2, 3)}}},
      {"F.relu(x[0]).prod(1)", [](In x) { return prod(relu(x[0]), 1); }, {{{19, 2}}}},
      {"x[0].amax((0, 2))", [](In x) { return amax(x[0], {0, 2}); }, filled},
      {"x[0].amin(1, True)", [](In x) { return amin(x[0], 1, true); }, filled},
      {"x[0].max() - x[0].min()", [](In x) { return max(x[0]) - min(x[0]); }, filled},
      {"x[0].all(1)", [](In x) { return all(x[0], 1); }, masks},
      {"x[0].any(1)", [](In x) { return any(x[0], 1); }, masks},
      {"torch.linalg.vector_norm(x[0], dim=(1, 2))", [](In x) { return norm(x[0], 2, {1, 2}); }, blocks + long_axis},
      {"torch.stack([x[0].norm(p, 1) for p in (1, 3, torch.inf)])", [](In x) { return stack({x[0].norm(1, 1), x[0].norm(3, 1), x[0].norm(INFINITY, 1)}); }, {{{4, 7, 19}}}},
      {"x[0].logsumexp(1)", [](In x) { return logsumexp(x[0], 1); }, blocks},
      {"x[0].var(1)", [](In x) { return var(x[0], 1); }, {{{0, 3, 2}}, {{4, 7, 19}}}},
      {"x[0].std((0, 2), correction=0)", [](In x) { return stddev(x[0], {0, 2}, 0); }, {{{4, 7, 19}}}},
      {"x[0].cumsum(1)", [](In x) { return cumsum(x[0], 1); }, blocks + masks},
      {"x[0].sort(dim=1, stable=True).values", [](In x) { return sort(x[0], 1).values; }, blocks},
      {"x[0].argsort(dim=1, descending=True, stable=True)", [](In x) { return argsort(x[0], 1, true); }, filled},
      {"x[0].topk(2, 1).values", [](In x) { return topk(x[0], 2, 1).values; }, {{{0, 3}}, {{4, 7, 19}}}},
      {"x[0].topk(3, -1, False).indices", [](In x) { return topk(x[0], 3, -1, false).indices; }, {{{4, 7, 19}}}},
      {"x[0].max(1).values", [](In x) { return max(x[0], 1).values; }, filled},
      {"x[0].min(2, True).values", [](In x) { return min(x[0], 2, true).values; }, filled},
      {"x[0].argmax(1)", [](In x) { return argmax(x[0], 1); }, filled},
      {"x[0].argmin()", [](In x) { return argmin(x[0]); }, filled},
  };
}

Rows shape_rows() {
  const InputSets blocks = {{{0, 4, 6}}, {{3, 4, 6}}, {integer({3, 4, 6}, 0, 256, DType::u8)}};
  const InputSets indexed = {{{3, 5, 4}, integer({0}, 0, 5)}, {{3, 5, 4}, integer({7}, 0, 5, DType::i32)}};
  const InputSets scattered = {{{3, 5, 4}, integer({3, 0, 4}, 0, 5), {3, 0, 4}}, {{3, 5, 4}, integer({2, 7, 3}, 0, 5), {3, 7, 4}}};
  return {
      {"x[0].reshape(-1, 3, 2)", [](In x) { return x[0].reshape({-1, 3, 2}); }, blocks},
      {"x[0].flatten(1).unsqueeze(1).squeeze(1)", [](In x) { return x[0].flatten(1).unsqueeze(1).squeeze(1); }, blocks},
      {"x[0].permute(2, 0, 1).transpose(0, 1)", [](In x) { return x[0].permute({2, 0, 1}).transpose(0, 1); }, blocks},
      {"x[0].expand(2, -1, 5)", [](In x) { return x[0].expand({2, -1, 5}); }, {{{0, 1}}, {{3, 1}}}},
      {"x[0][:, 1:, -5:9:2]", [](In x) { return x[0].slice(1, 1).slice(2, -5, 9, 2); }, blocks},
      {"x[0].narrow(2, 1, 3).select(1, -1)", [](In x) { return x[0].narrow(2, 1, 3).select(1, -1); }, blocks},
      {"x[0][1:, ..., None, -2]", [](In x) { return x[0].index({Slice{1}, ellipsis, new_axis, -2}); }, blocks},
      {"torch.cat([x[0], x[1], x[0]], 1)", [](In x) { return cat({x[0], x[1], x[0]}, 1); }, {{{2, 0, 3}, {2, 5, 3}}, {{2, 19, 3}, {2, 1, 3}}}},
      {"torch.stack([x[0], x[1]], -1)", [](In x) { return stack({x[0], x[1]}, -1); }, {{{0}, {0}}, {{3, 19}, {3, 19}}}},
      {"x[0].split(4, 2)[1] * x[0].chunk(3, 2)[0]", [](In x) { return split(x[0], 4, 2)[1] * chunk(x[0], 3, 2)[0]; }, blocks},
      {"x[0].unbind(1)[2]", [](In x) { return unbind(x[0], 1)[2]; }, blocks},
      {"F.pad(x[0], (2, -1, 0, 3), value=5)", [](In x) { return pad(x[0], {2, -1, 0, 3}, PadMode::constant, 5); }, blocks},
      {"F.pad(x[0], (2, 5, 3, 0), 'reflect')", [](In x) { return pad(x[0], {2, 5, 3, 0}, PadMode::reflect); }, {{{3, 4, 6}}}},
      {"F.pad(x[0], (7, 1), 'replicate')", [](In x) { return pad(x[0], {7, 1}, PadMode::replicate); }, {{{3, 4, 6}}}},
      {"F.pad(x[0], (2, 6), 'circular')", [](In x) { return pad(x[0], {2, 6}, PadMode::circular); }, {{{3, 4, 6}}}},
      {"x[0].flip(0, 2)", [](In x) { return flip(x[0], {0, 2}); }, blocks},
      {"x[0].roll(-7, 1)", [](In x) { return roll(x[0], -7, 1); }, blocks},
      {"x[0].repeat(2, 2, 1, 3)", [](In x) { return repeat(x[0], {2, 2, 1, 3}); }, blocks},
      {"x[0].tril(1)", [](In x) { return tril(x[0], 1); }, blocks},
      {"x[0].triu(-1)", [](In x) { return triu(x[0], -1); }, blocks},
      {"x[0].index_select(1, x[1])", [](In x) { return index_select(x[0], 1, x[1]); }, indexed},
      {"x[0][x[1]]", [](In x) { return x[0][x[1]]; }, {{{5, 4}, integer({2, 3}, -5, 5)}, {{5, 4, 3}, mask({5, 4})}, {{90, 300}, integer({230}, 0, 90)}}},
      {"F.embedding(x[1], x[0])", [](In x) { return embedding(x[1], x[0]); }, {{{5, 4}, integer({0}, 0, 5)}, {{5, 19}, integer({3, 4}, 0, 5, DType::i32)}}},
      {"x[0].index_add(1, x[1], x[2])", [](In x) { return index_add(x[0], 1, x[1], x[2]); }, {{{3, 5, 4}, integer({7}, 0, 5), {3, 7, 4}}}},
      {"x[0].gather(1, x[1])", [](In x) { return gather(x[0], 1, x[1]); }, {{{3, 5, 4}, integer({3, 0, 4}, 0, 5)}, {{3, 5, 4}, integer({2, 7, 3}, 0, 5)}}},
      {"x[0].scatter(1, x[1], x[2])", [](In x) { return scatter(x[0], 1, x[1], x[2]); }, {{{3, 5, 4}, integer({2, 1, 3}, 0, 5), {2, 1, 3}}}},
      {"# scatter with repeats", [](In x) { return scatter(x[0], 1, x[1], x[2]); }, scattered},
      {"x[0].scatter(0, x[1], 9)", [](In x) { return scatter(x[0], 0, x[1], 9); }, {{{5, 4}, integer({3, 4}, 0, 5)}}},
      {"x[0].scatter_add(1, x[1], x[2])", [](In x) { return scatter_add(x[0], 1, x[1], x[2]); }, {{{3, 5, 4}, integer({2, 7, 3}, 0, 5), {2, 7, 3}}}},
      {"x[0].masked_select(x[1])", [](In x) { return masked_select(x[0], x[1]); }, {{{0, 4}, mask({4})}, {{5, 9}, mask({9})}}},
      {"x[0].nonzero()", [](In x) { return nonzero(x[0]); }, {{mask({0, 4})}, {integer({3, 4, 5}, -1, 2)}}},
      {"F.one_hot(x[0], 5)", [](In x) { return one_hot(x[0], 5); }, {{integer({0}, 0, 5)}, {integer({3, 4}, 0, 5)}}},
  };
}

Rows product_rows() {
  const InputSets dense = {{{0, 5}, {3, 5}, {3}}, {{5}, {3, 5}, {3}}, {{2, 7, 33}, {21, 33}, {21}}};
  return {
      {"x[0] @ x[1]", [](In x) { return matmul(x[0], x[1]); },
       {{{0, 3}, {3, 4}}, {{3, 0}, {0, 4}}, {{1, 1}, {1, 1}}, {{7}, {7}}, {{7}, {2, 7, 3}}, {{2, 3, 7}, {7}}, {{13, 17}, {17, 83}}, {{2, 3, 7}, {7, 5}},
        {{2, 1, 5, 7}, {3, 7, 9}}, {{103, 9}, {9, 65}}, {{11, 530}, {530, 35}}, {{8, 20}, {20, 1031}}}},
      {"x[0].T.mm(x[1].T)", [](In x) { return mm(x[0].t(), x[1].t()); }, {{{19, 107}, {37, 19}}, {{300, 14}, {48, 300}}}},
      {"x[0].bmm(x[1])", [](In x) { return bmm(x[0], x[1]); }, {{{0, 2, 3}, {0, 3, 2}}, {{5, 31, 47}, {5, 47, 50}}}},
      {"x[0].dot(x[1])", [](In x) { return dot(x[0], x[1]); }, {{{0}, {0}}, {{37}, {37}}}},
      {"x[0].outer(x[1])", [](In x) { return outer(x[0], x[1]); }, {{{5}, {37}}}},
      {"x[0][:, 1:10] @ x[1].expand(9, 4)", [](In x) { return matmul(x[0].slice(1, 1, 10), x[1].expand({9, 4})); }, {{{5, 13}, {4}}}},
      {"F.gelu(F.linear(*x), approximate='tanh')", [](In x) { return linear(x[0], x[1], x[2], Activation::gelu_tanh); }, {{{5, 9}, {16, 9}, {16}}, {{5, 9}, {7, 9}, {7}}}},
      {"F.linear(x[0], x[1])", [](In x) { return linear(x[0], x[1]); }, {{{9, 33}, {21, 33}}}},
      {"F.linear(x[0], x[1], x[2])", [](In x) { return linear(x[0], x[1], x[2]); }, dense},
      {"F.linear(x[0], x[1], x[2]).relu()", [](In x) { return linear(x[0], x[1], x[2], Activation::relu); }, dense},
      {"F.gelu(F.linear(x[0], x[1], x[2]))", [](In x) { return linear(x[0], x[1], x[2], Activation::gelu); }, dense},
      {"F.silu(F.linear(x[0], x[1], x[2])).detach()", [](In x) { const auto guard = no_grad(); return linear(x[0], x[1], x[2], Activation::silu); }, dense},
  };
}

OpRow conv(const ConvOptions<Size2d>& o, const InputSets& inputs) {
  const auto pair = [](Size2d size) { return formatted("({}, {})", size.height, size.width); };
  return {formatted("F.conv2d(*x, stride={}, padding={}, dilation={}, groups={})", pair(o.stride), pair(o.padding), pair(o.dilation), o.groups),
          [o](In x) { return conv2d(x[0], x[1], x.size() > 2 ? x[2] : Tensor(), o); }, inputs};
}

Rows image_rows() {
  const InputSets images = {{{0, 3, 5, 5}}, {{2, 19, 7, 9}}, {{3, 32, 13, 12}}};
  const InputSets sequences = {{{2, 19, 11}}};
  return {
      // Winograd: whole and ragged tiles and vectors, several blocks, two threads.
      conv({.padding = 1}, {{{0, 8, 4, 4}, {8, 8, 3, 3}}, {{2, 16, 8, 8}, {16, 16, 3, 3}}, {{3, 9, 7, 10}, {21, 9, 3, 3}, {21}}, {{2, 70, 3, 17}, {18, 70, 3, 3}}, {{3, 12, 33, 30}, {10, 12, 3, 3}}}),
      conv({.padding = {0, 2}}, {{{2, 11, 9, 6}, {8, 11, 3, 3}, {8}}}),
      // Winograd by filters, and 1x1 with the depth shared out.
      conv({.padding = {1, 2}}, {{{3, 9, 7, 6}, {75, 9, 3, 3}, {75}}, {{2, 128, 6, 5}, {8, 128, 3, 3}}}),
      conv({.dilation = 2}, {{{3, 17, 40, 41}, {9, 17, 1, 1}}}),
      // Patches: a first layer, 1x1, filters deeper than a block, two threads.
      conv({}, {{{2, 3, 9, 8}, {16, 3, 3, 3}, {16}}, {{1, 1, 1, 1}, {1, 1, 1, 1}}, {{2, 19, 5, 11}, {35, 19, 1, 1}, {35}}, {{1, 300, 3, 3}, {7, 300, 1, 1}}, {{1, 41, 6, 6}, {9, 41, 5, 4}}}),
      conv({.stride = 2, .padding = 1}, {{{2, 16, 8, 9}, {32, 16, 3, 3}}, {{3, 5, 41, 40}, {24, 5, 3, 3}}, {{1, 2, 1, 1}, {3, 2, 3, 3}}}),
      conv({.stride = 2}, {{{2, 16, 8, 7}, {9, 16, 1, 1}}}),
      conv({.stride = 2, .padding = 3}, {{{1, 3, 12, 13}, {8, 3, 7, 7}}}),
      conv({.stride = {3, 2}, .padding = {4, 1}, .dilation = {2, 4}}, {{{2, 5, 9, 13}, {7, 5, 3, 2}, {7}}}),
      conv({.padding = 2, .dilation = 2}, {{{2, 9, 7, 6}, {10, 9, 3, 3}}}),
      conv({.stride = {1, 2}, .padding = 1, .groups = 3}, {{{2, 6, 5, 7}, {15, 2, 3, 3}, {15}}, {{2, 3, 5, 7}, {6, 1, 3, 3}}, {{2, 27, 4, 4}, {6, 9, 1, 1}}}),
      // Depthwise.
      conv({.stride = {2, 1}, .padding = 2, .dilation = {1, 2}, .groups = 19}, {{{2, 19, 7, 8}, {19, 1, 5, 3}, {19}}, {{4, 19, 20, 20}, {19, 1, 3, 3}}}),
      {"F.conv_transpose2d(*x, stride=2)", [](In x) { return conv_transpose2d(x[0], x[1], x[2], {.stride = 2}); }, {{{0, 3, 2, 2}, {3, 2, 2, 2}, {2}}, {{2, 19, 5, 4}, {19, 9, 2, 2}, {9}}}},
      {"F.conv_transpose2d(*x, padding=1)", [](In x) { return conv_transpose2d(x[0], x[1], {}, {.padding = 1}); }, {{{2, 9, 7, 6}, {9, 12, 3, 3}}}},
      {"F.conv_transpose2d(*x, None, (3, 2), (1, 2), (2, 1), 2, (1, 2))", [](In x) { return conv_transpose2d(x[0], x[1], {}, {{3, 2}, {1, 2}, {2, 1}, 2, {1, 2}}); }, {{{2, 6, 4, 5}, {6, 5, 2, 3}}, {{2, 2, 4, 5}, {2, 1, 3, 3}}}},
      {"F.interpolate(x[0], (16, 5), mode='bilinear')", [](In x) { return interpolate(x[0], {16, 5}); }, images + InputSets{{{2, 3, 40, 31}}, {{1, 1, 1, 1}}}},
      {"F.interpolate(x[0], (4, 21), mode='bilinear', align_corners=True)", [](In x) { return interpolate(x[0], {4, 21}, {.align_corners = true}); }, {{{2, 12, 7, 9}}}},
      {"F.interpolate(x[0], (10, 6), mode='nearest')", [](In x) { return interpolate(x[0], {10, 6}, {Interpolation::nearest}); }, {{{2, 3, 7, 9}}}},
      {"F.interpolate(x[0], (10, 6), mode='bicubic')", [](In x) { return interpolate(x[0], {10, 6}, {Interpolation::bicubic}); }, {{{2, 3, 7, 9}}}},
      {"F.interpolate(x[0], (5, 12), mode='bilinear', antialias=True)", [](In x) { return interpolate(x[0], {5, 12}, {.antialias = true}); }, {{{2, 3, 17, 9}}}},
      {"F.interpolate(x[0], (5, 12), mode='bicubic', antialias=True)", [](In x) { return interpolate(x[0], {5, 12}, {Interpolation::bicubic, false, true}); }, {{{2, 3, 17, 9}}}},
      {"F.conv1d(*x, stride=2, padding=3, dilation=2, groups=2)", [](In x) { return conv1d(x[0], x[1], x[2], {2, 3, 2, 2}); }, {{{0, 4, 9}, {6, 2, 3}, {6}}, {{3, 4, 29}, {18, 2, 5}, {18}}}},
      {"F.max_pool2d(x[0], 2)", [](In x) { return max_pool2d(x[0], 2); }, images},
      {"F.max_pool2d(x[0], (3, 4), 2, 1)", [](In x) { return max_pool2d(x[0], {3, 4}, {.stride = 2, .padding = 1}); }, images + InputSets{{{4, 17, 22, 22}}}},
      {"F.avg_pool2d(x[0], 3, 2, 1)", [](In x) { return avg_pool2d(x[0], 3, {.stride = 2, .padding = 1}); }, {{{2, 8, 7, 6}}}},
      {"F.max_pool2d(x[0], 17)", [](In x) { return max_pool2d(x[0], 17); }, {{{1, 3, 18, 17}}}},
      {"F.max_pool1d(x[0], 3, 2, 1)", [](In x) { return max_pool1d(x[0], 3, {2, 1}); }, sequences},
      {"F.avg_pool2d(x[0], (3, 2), (2, 1), 1)", [](In x) { return avg_pool2d(x[0], {3, 2}, {.stride = Size2d{2, 1}, .padding = 1}); }, images},
      {"F.avg_pool1d(x[0], 2)", [](In x) { return avg_pool1d(x[0], 2); }, sequences},
      {"F.adaptive_avg_pool2d(x[0], 1)", [](In x) { return adaptive_avg_pool2d(x[0], 1); }, images},
      {"F.adaptive_avg_pool2d(x[0], (3, 10))", [](In x) { return adaptive_avg_pool2d(x[0], {3, 10}); }, images},
      {"F.adaptive_avg_pool1d(x[0], 4)", [](In x) { return adaptive_avg_pool1d(x[0], 4); }, sequences},
  };
}

Rows norm_rows() {
  const InputSets affine = {{{0, 3, 2, 2}, {3}, {3}}, {{9, 19}, {19}, {19}}, {{3, 37, 5, 3}, {37}, {37}}, {{3, 8, 21, 20}, {8}, {8}}};
  const InputSets residual = {{{3, 19, 5, 4}, {19}, {19}, {3, 19, 5, 4}}, {{3, 12, 2, 2}, {12}, {12}, {3, 12, 2, 2}}};
  const auto fused = [](Activation activation) {
    return [=](In x) { return batch_norm(x[0], {.weight = x[1], .bias = x[2], .residual = x.size() > 3 ? x[3] : Tensor(), .activation = activation}); };
  };
  const std::string norm = "F.batch_norm(x[0], None, None, x[1], x[2], True)";
  return {
      {"F.batch_norm(x[0], None, None, training=True)", [](In x) { return batch_norm(x[0]); }, {{{5, 3, 7}}, {{2, 33, 35, 31}}}},
      {norm, fused(Activation::none), affine},
      {"torch.cat([F.batch_norm(s, None, None, x[1], x[2], True) for s in x[0].split(3)]).add(x[3]).relu()", [](In x) { return batch_norm(x[0], {.weight = x[1], .bias = x[2], .residual = x[3], .activation = Activation::relu, .ghost_batch_size = 3}); }, {{{7, 12, 3, 2}, {12}, {12}, {7, 12, 3, 2}}}},
      {"F.relu(" + norm + ")", fused(Activation::relu), affine},
      {"F.gelu(" + norm + ")", fused(Activation::gelu), affine},
      {norm + " + x[3]", fused(Activation::none), residual},
      {"F.relu(" + norm + " + x[3])", fused(Activation::relu), residual},
      {"F.silu(" + norm + " + x[3])", fused(Activation::silu), residual},
      {"F.batch_norm(x[0], x[3].to(x[0].dtype), x[4].to(x[0].dtype), x[1], x[2], False)", [](In x) { return batch_norm(x[0], {x[3], x[4], x[1], x[2], false}); }, {{{1, 19, 3}, {19}, {19}, integer({19}, -2, 2), integer({19}, 1, 4)}}},
      {"F.group_norm(x[0], 3, x[1], x[2])", [](In x) { return group_norm(x[0], 3, x[1], x[2]); }, {{{2, 21, 5, 3}, {21}, {21}}, {{3, 12}, {12}, {12}}}},
      {"F.group_norm(x[0], 1)", [](In x) { return group_norm(x[0], 1); }, {{{2, 5, 7}}}},
      {"F.instance_norm(x[0], weight=x[1], bias=x[2]).relu()", [](In x) { return instance_norm(x[0], x[1], x[2], 1e-5, Activation::relu); }, {{{2, 19, 5, 3}, {19}, {19}}, {{7, 16, 26, 25}, {16}, {16}}}},
      {"F.layer_norm(x[0], x[1].shape, x[1], x[2])", [](In x) { return layer_norm(x[0], x[1].shape(), x[1], x[2]); }, {{{0, 5}, {5}, {5}}, {{2, 3, 37}, {37}, {37}}, {{4, 3, 7}, {3, 7}, {3, 7}}, {{61, 1100}, {1100}, {1100}}}},
      {"F.rms_norm(x[0], x[1].shape, x[1], 1e-6)", [](In x) { return rms_norm(x[0], x[1].shape(), x[1]); }, {{{0, 5}, {5}}, {{2, 3, 37}, {37}}, {{4, 3, 7}, {3, 7}}, {{61, 1100}, {1100}}}},
      {"F.rms_norm(x[0], (19,), eps=0.5)", [](In x) { return rms_norm(x[0], {19}, {}, 0.5); }, {{{5, 19}}}},
      {"F.layer_norm(x[0], (19,), eps=0.5)", [](In x) { return layer_norm(x[0], {19}, {}, {}, 0.5); }, {{{5, 19}}}},
  };
}

Rows loss_rows() {
  const InputSets logits = {{{0, 5}}, {{2, 1}}, {{3, 19, 4}}, {real({9, 1100}, -20, 20)}};
  const InputSets labelled = {{{1, 1}, integer({1}, 0, 1)}, {{7, 19}, integer({7}, 0, 19)}, {{2, 5, 3, 4}, integer({2, 3, 4}, 0, 5, DType::u8)}};
  const InputSets alike = {{{1}, {1}}, {{5, 19}, {5, 19}}};
  const auto mixed = [](In x) {
    Targets targets(x[1]);
    targets.partner_labels = x[2];
    targets.partner_weight = x[3];
    targets.smoothing = 0.2;
    return cross_entropy(x[0], targets);
  };
  return {
      {"x[0].softmax(1)", [](In x) { return softmax(x[0], 1); }, logits},
      {"x[0].log_softmax(1)", [](In x) { return log_softmax(x[0], 1); }, logits},
      {"F.cross_entropy(x[0], x[1].long(), torch.arange(1, x[0].size(1) + 1).double(), label_smoothing=0.25)", [](In x) { return cross_entropy(x[0], x[1], {.label_smoothing = 0.25, .weight = arange(1, x[0].size(1) + 1)}); }, labelled},
      {"F.normalize(x[0])", [](In x) { return normalize(x[0]); }, {{{3, 19}}, {{2, 5, 3}}}},
      {"F.cross_entropy(x[0], x[1].long())", [](In x) { return cross_entropy(x[0], x[1]); }, labelled},
      {"F.cross_entropy(x[0], x[1], reduction='none')", [](In x) { return cross_entropy_rows(x[0], x[1]); }, {{{0, 5}, integer({0}, 0, 5)}, {{9, 1100}, integer({9}, 0, 1100)}}},
      {"F.cross_entropy(x[0], x[1], ignore_index=1, label_smoothing=0.1)", [](In x) { return cross_entropy(x[0], x[1], {.ignore_index = 1, .label_smoothing = 0.1}); }, {{{19, 3}, integer({19}, 0, 3)}}},
      {"F.cross_entropy(x[0], x[1], label_smoothing=0.1)", [](In x) { return cross_entropy(x[0], x[1], {.label_smoothing = 0.1}); }, {{{7, 19}, unit({7, 19})}, {{2, 5, 3}, unit({2, 5, 3})}}},
      {"F.cross_entropy(x[0], torch.lerp(F.one_hot(x[1], 5).double(), F.one_hot(x[2], 5).double(), x[3][:, None]), label_smoothing=0.2)", mixed, {{{7, 5}, integer({7}, 0, 5), integer({7}, 0, 5), unit({7})}}},
      {"F.binary_cross_entropy(x[0], x[1])", [](In x) { return binary_cross_entropy(x[0], x[1]); }, {{unit({5, 19}), unit({5, 19})}}},
      {"F.binary_cross_entropy_with_logits(x[0], x[1], reduction='sum')", [](In x) { return binary_cross_entropy_with_logits(x[0], x[1], Reduction::sum); }, {{{0}, unit({0})}, {real({5, 19}, -30, 30), unit({5, 19})}}},
      {"dice(x[0], x[1])", [](In x) { return dice_loss(x[0], x[1]); }, {{{3, 5, 4, 6}, integer({3, 4, 6}, 0, 4)}}},
      {"F.mse_loss(x[0], x[1])", [](In x) { return mse_loss(x[0], x[1]); }, alike},
      {"F.l1_loss(x[0], x[1], reduction='none')", [](In x) { return l1_loss(x[0], x[1], Reduction::none); }, alike},
      {"(x[0] * x[1]).tanh().square()", [](In x) { return checkpoint([](In y) { return square(tanh(y[0] * y[1])); }, x); }, {{{5, 19}, positive({19})}}},
  };
}

// `attend` and `rotary` are the plain formulas, in make_fixtures.py. Dropout has no twin there.
Rows sequence_rows() {
  const InputSets apart = {{{0, 3, 8}, {0, 3, 8}, {0, 3, 8}}, {{1, 1, 2}, {1, 1, 2}, {1, 1, 2}}, {{2, 5, 38}, {2, 21, 38}, {2, 21, 38}}, {{2, 107, 32}, {2, 107, 32}, {2, 107, 32}}, {{1, 3, 144}, {1, 5, 144}, {1, 5, 144}}};
  const auto seeded = [](TensorFunction op) {
    return [op](In x) {
      const Override draws(scope().random, {.seed = 7});
      return op(x);
    };
  };
  const auto packed = [](In x) {
    const Override packing(scope().packing, Packing({1, 19, 4}));
    return self_attention(x[0], {.heads = 2, .causal = true});
  };
  const auto packed_apart = [](In x) {
    const Override packing(scope().packing, Packing({5, 0, 1, 2}));
    return attention(x[0], x[1], x[2], {.heads = 2, .causal = true, .kv_heads = 1, .key_packing = Packing({5, 3, 4, 19})});
  };
  // With a window, whole panels and tiles of keys are skipped. One query is a decoding step.
  const InputSets grouped = {{{0, 3, 12}, {0, 3, 4}, {0, 3, 4}}, {{2, 5, 42}, {2, 21, 14}, {2, 21, 14}}, {{1, 150, 18}, {1, 150, 6}, {1, 150, 6}}, {{2, 1, 96}, {2, 83, 32}, {2, 83, 32}}};
  const InputSets halves = {{{0, 3}, {0, 3}}, {real({3, 5, 37}, -5, 5), {3, 5, 37}}};
  const auto rotary = [](In x) {
    std::vector<double> frequencies(19);
    for (int i = 0; i < 19; ++i) frequencies[i] = std::pow(0.5, i);
    return rotary_embedding(x[0], x[1], frequencies);
  };
  const InputSets normed = {{{0, 5}, {0, 5}, {5}, {5}}, {{2, 3, 37}, {2, 3, 37}, {37}, {37}}, {{61, 1100}, {61, 1100}, {1100}, {1100}}};
  const InputSets scored = {{{0, 4}, {5, 4}, {5}, integer({0}, 0, 5)}, {{7, 9}, {37, 9}, {37}, integer({7}, 0, 37)}, {{3, 4}, {600, 4}, {600}, integer({3}, 0, 600)}, {{301, 3}, {19, 3}, {19}, integer({301}, 0, 19)}};
  return {
      {"attend(*x, 2)", [](In x) { return attention(x[0], x[1], x[2], {.heads = 2}); }, apart},
      {"attend(*x, 2, causal=True, scale=0.3)", [](In x) { return attention(x[0], x[1], x[2], {.heads = 2, .causal = true, .scale = 0.3}); }, apart},
      {"attend(*x, 2, slopes=[0.5, 0.125])", [](In x) { return attention(x[0], x[1], x[2], {.heads = 2, .alibi_slopes = {0.5, 0.125}}); }, apart},
      {"attend(*x[:3], 1, causal=True, keys=x[3])", [](In x) { return attention(x[0], x[1], x[2], {.causal = true, .key_mask = x[3]}); }, {{{5, 19, 7}, {5, 19, 7}, {5, 19, 7}, mask({5, 19})}}},
      {"torch.cat([attend(*s[None].chunk(3, -1), 2, causal=True)[0] for s in x[0].split([1, 19, 4])])", packed, {{{24, 30}}}},
      {"F.scaled_dot_product_attention(*x, is_causal=True)", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.causal = true}); }, {{{2, 3, 9, 5}, {2, 3, 9, 5}, {2, 3, 9, 5}}}},
      {"# attention with dropout", seeded([](In x) { return attention(x[0], x[1], x[2], {.heads = 2, .causal = true, .dropout = 0.3}); }), apart},
      {"attend(*x, 2, window=4)", [](In x) { return attention(x[0], x[1], x[2], {.heads = 2, .sliding_window = 4}); }, apart},
      {"attend(*x, 6, causal=True, slopes=[0.125] * 6, window=7, cap=1.5)", [](In x) { return attention(x[0], x[1], x[2], {.heads = 6, .causal = true, .alibi_slopes = std::vector(6, 0.125), .kv_heads = 2, .sliding_window = 7, .soft_cap = 1.5}); }, grouped},
      {"F.scaled_dot_product_attention(*x)", [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.attn_mask = x[3]}); }, {{{2, 3, 4, 5}, {2, 3, 9, 5}, {2, 3, 9, 2}, {3, 4, 9}}, {{2, 3, 4, 5}, {2, 3, 9, 5}, {2, 3, 9, 5}, mask({4, 9})}}},
      {"attend(*x, 6)", [](In x) { return attention(x[0], x[1], x[2], {.heads = 6, .kv_heads = 2}); }, grouped},
      {"attend(*x, 6, causal=True, window=7)", [](In x) { return attention(x[0], x[1], x[2], {.heads = 6, .causal = true, .kv_heads = 2, .sliding_window = 7}); }, grouped},
      {"# attention with a window and dropout", seeded([](In x) { return attention(x[0], x[1], x[2], {.heads = 6, .causal = true, .dropout = 0.3, .kv_heads = 2, .sliding_window = 7}); }), grouped},
      {"torch.cat([attend(q[None], k[None], v[None], 2, causal=True)[0] for q, k, v in zip(x[0].split([5, 0, 1, 2]), *(y.split([5, 3, 4, 19]) for y in x[1:]))])", packed_apart, {{{8, 32}, {31, 16}, {31, 16}}}},
      {"rotary(x[0], x[1], 0.5 ** torch.arange(19).double())", rotary, {{{0, 38}, integer({0}, 0, 9)}, {{2, 5, 114}, integer({5}, 0, 9, DType::i32)}, {{901, 76}, integer({901}, 0, 1000)}}},
      {"F.silu(x[0]) * x[1]", [](In x) { return gated_activation(x[0], x[1], Activation::silu); }, halves},
      {"F.gelu(x[0], approximate='tanh') * x[1]", [](In x) { return gated_activation(x[0], x[1], Activation::gelu_tanh); }, halves},
      {"F.gelu(x[0]) * x[1]", [](In x) { return gated_activation(x[0], x[1], Activation::gelu); }, halves},
      {"F.layer_norm(x[0] + x[1], x[2].shape, x[2], x[3])", [](In x) { return residual_layer_norm(x[0], x[1], {x[2], x[3]}); }, normed},
      {"# residual norm with dropout", seeded([](In x) { return residual_layer_norm(x[0], x[1], {.weight = x[2], .bias = x[3], .dropout = 0.3}); }), normed},
      {"F.cross_entropy(F.linear(*x[:3]), x[3], reduction='sum', label_smoothing=0.1)", [](In x) { return linear_cross_entropy(x[0], x[1], x[2], x[3], 0.1); }, scored},
      {"torch.cat([x[0][0, :2], x[0][1]])", [](In x) { return pack(x[0], Packing({2, 5})); }, {{{2, 5, 19}}}},
      {"torch.stack([F.pad(x[0][:2], (0, 0, 0, 3)), x[0][2:]])", [](In x) { return unpack(x[0], Packing({2, 5}), 5); }, {{{7, 19}}}},
  };
}
// clang-format on

}  // namespace

std::vector<OpRow> op_table() {
  Rows table;
  for (const Rows& rows :
       {unary_rows(), binary_rows(), reduction_rows(), shape_rows(), product_rows(), image_rows(),
        norm_rows(), loss_rows(), sequence_rows(), composed_rows(), signal_rows()})
    table.insert(table.end(), rows.begin(), rows.end());
  return table;
}

}  // namespace stretto::testing
