// The op table's rows for the ops that are composed from others.
#include "tests/kernels/op_rows.h"

namespace stretto::testing {
namespace {

Tensor reduce_both_ways(In x, ScatterReduction reduce) {
  return stack({scatter_reduce(x[0], 1, x[1], x[2], reduce),
                scatter_reduce(x[0], 1, x[1], x[2], reduce, false)});
}

}  // namespace

// clang-format off
Rows composed_rows() {
  const InputSets scattered = {{{3, 5}, integer({3, 7}, 0, 5), {3, 7}}, {integer({3, 5}, -9, 9), integer({3, 7}, 0, 5), integer({3, 7}, -9, 9)}};
  const InputSets indexed = {{{4, 5, 6}, integer({3, 1}, -4, 4), integer({7}, -5, 5, DType::i32)}};
  const InputSets planes = {{{2, 3, 8, 7}}, {{1, 19, 5, 10}}};
  const InputSets volumes = {{{2, 3, 5, 6, 7}}, {{0, 2, 4, 4, 4}}};
  return {
      {"x[0].tan()", [](In x) { return tan(x[0]); }, each(-1.3, 1.3)},
      {"x[0].asin()", [](In x) { return asin(x[0]); }, each(-0.9, 0.9)},
      {"x[0].acos()", [](In x) { return acos(x[0]); }, each(-0.9, 0.9)},
      {"x[0].atan()", [](In x) { return atan(x[0]); }, each(-9, 9)},
      {"x[0].sinh()", [](In x) { return sinh(x[0]); }, each(-4, 4)},
      {"x[0].cosh()", [](In x) { return cosh(x[0]); }, each(-4, 4)},
      {"x[0].asinh()", [](In x) { return asinh(x[0]); }, each(-9, 9)},
      {"x[0].acosh()", [](In x) { return acosh(x[0]); }, each(1.2, 9)},
      {"x[0].atanh()", [](In x) { return atanh(x[0]); }, each(-0.9, 0.9)},
      {"F.relu6(x[0])", [](In x) { return relu6(x[0]); }, each(-8, 8)},
      {"F.selu(x[0])", [](In x) { return selu(x[0]); }, each(-8, 8)},
      {"F.mish(x[0])", [](In x) { return mish(x[0]); }, each(-8, 8)},
      {"F.softsign(x[0])", [](In x) { return nn::Softsign().forward(x[0]); }, each(-8, 8)},
      {"F.logsigmoid(x[0])", [](In x) { return logsigmoid(x[0]); }, each(-8, 8)},
      {"F.hardswish(x[0])", [](In x) { return hardswish(x[0]); }, each(-8, 8)},
      {"F.hardtanh(x[0], -0.5, 1)", [](In x) { return hardtanh(x[0], -0.5, 1); }, each()},
      {"F.relu6(x[0] + 3) / 6", [](In x) { return hardsigmoid(x[0]); }, each(-5, 5)},
      {"F.elu(x[0], 0.5)", [](In x) { return elu(x[0], 0.5); }, each()},
      {"F.celu(x[0], 2)", [](In x) { return celu(x[0], 2); }, each()},
      {"F.prelu(*x)", [](In x) { return prelu(x[0], x[1]); }, {{{2, 3, 19}, {3}}, {{19}, {1}}}},
      {"F.glu(x[0], 1)", [](In x) { return glu(x[0], 1); }, {{{3, 4, 19}}}},
      {"# feature dropout", [](In x) { manual_seed(1); return feature_dropout(x[0], 0.5); }, {{{3, 5, 7}}}},
      {"torch.atan2(*x)", [](In x) { return atan2(x[0], x[1]); }, pairs(0.5, 2) + InputSets{{real({37}), real({37}, -2, -0.5)}}},
      {"torch.fmod(*x)", [](In x) { return fmod(x[0], x[1]); }, {{real({37}, -9, 9), real({37}, -2, -1)}, {integer({37}, -9, 9), integer({37}, 1, 5)}}},
      {"torch.fmod(x[0], 1.5)", [](In x) { return fmod(x[0], 1.5); }, each(-9, 9)},
      {"torch.logaddexp(*x)", [](In x) { return logaddexp(x[0], x[1]); }, pairs()},
      {"F.cosine_similarity(*x)", [](In x) { return cosine_similarity(x[0], x[1]); }, {{{3, 19, 2}, {1, 19, 2}}}},
      {"x[0].cumprod(1)", [](In x) { return cumprod(x[0], 1); }, {{{0, 3}}, {{2, 1}}, {real({3, 11, 5}, -1.2, 1.2)}, {integer({3, 5}, -3, 4)}}},
      {"F.relu(x[0]).cumprod(0)", [](In x) { return cumprod(relu(x[0]), 0); }, {{{4, 19}}}},
      {"x[0].logcumsumexp(1)", [](In x) { return logcumsumexp(x[0], 1); }, {{{0, 3}}, {{3, 37}}}},
      {"torch.stack([x[0].scatter_reduce(1, x[1], x[2], 'sum', include_self=s) for s in (True, False)])", [](In x) { return reduce_both_ways(x, ScatterReduction::sum); }, scattered},
      {"torch.stack([x[0].scatter_reduce(1, x[1], x[2], 'prod', include_self=s) for s in (True, False)])", [](In x) { return reduce_both_ways(x, ScatterReduction::prod); }, scattered},
      {"torch.stack([x[0].scatter_reduce(1, x[1], x[2], 'mean', include_self=s) for s in (True, False)])", [](In x) { return reduce_both_ways(x, ScatterReduction::mean); }, scattered},
      {"torch.stack([x[0].scatter_reduce(1, x[1], x[2], 'amax', include_self=s) for s in (True, False)])", [](In x) { return reduce_both_ways(x, ScatterReduction::amax); }, scattered},
      {"torch.stack([x[0].scatter_reduce(1, x[1], x[2], 'amin', include_self=s) for s in (True, False)])", [](In x) { return reduce_both_ways(x, ScatterReduction::amin); }, scattered},
      {"x[0][x[1], x[2]]", [](In x) { return x[0][{x[1], x[2]}]; }, indexed + InputSets{{{4, 5, 6}, integer({0}, 0, 4), integer({0}, 0, 4)}}},
      {"x[0][:, x[1], x[2]]", [](In x) { return x[0][{Tensor(), x[1], x[2]}]; }, indexed},
      {"x[0][x[1], :, x[2]]", [](In x) { return x[0][{x[1], Tensor(), x[2]}]; }, indexed},
      {"x[0][:, x[1]]", [](In x) { return x[0][{Tensor(), x[1]}]; }, {{{2, 5, 6}, mask({5, 6})}}},
      {"x[0].index_put((x[1], x[2]), x[3], True)", [](In x) { return index_put(x[0], {x[1], x[2]}, x[3], true); }, {{{4, 5, 6}, integer({3, 1}, -4, 4), integer({7}, 0, 5), {7, 6}}}},
      {"x[0].index_put((x[1],), x[2])", [](In x) { return index_put(x[0], {x[1]}, x[2]); }, {{{4, 5, 6}, mask({4, 5}), {6}}}},
      {"torch.cat(x[0].split([2, 0, 5], 1)[::-1], 1)", [](In x) { return [](const auto& p) { return cat({p[2], p[1], p[0]}, 1); }(split(x[0], {2, 0, 5}, 1)); }, {{{3, 7}}}},
      {"x[0].repeat_interleave(3, 1)", [](In x) { return repeat_interleave(x[0], 3, 1); }, {{{2, 5, 3}}}},
      {"x[0].unfold(1, 4, 3)", [](In x) { return unfold(x[0], 1, 4, 3); }, {{{2, 12, 3}}, {{0, 4}}}},
      {"F.pixel_shuffle(x[0], 2)", [](In x) { return pixel_shuffle(x[0], 2); }, {{{2, 12, 3, 5}}}},
      {"F.pixel_unshuffle(x[0], 2)", [](In x) { return pixel_unshuffle(x[0], 2); }, {{{2, 3, 4, 6}}}},
      {"F.pad(x[0], (-2, 3, 2, -1), 'circular')", [](In x) { return pad(x[0], {-2, 3, 2, -1}, PadMode::circular); }, {{{2, 3, 5, 7}}}},
      {"torch.einsum('bhqd,bhkd->bhqk', *x)", [](In x) { return einsum("bhqd,bhkd->bhqk", x); }, {{{2, 3, 4, 5}, {2, 1, 7, 5}}}},
      {"torch.einsum('...ij,...jk', *x)", [](In x) { return einsum("...ij,...jk", x); }, {{{2, 1, 4, 5}, {3, 5, 2}}}},
      {"torch.einsum('ibi->b', *x)", [](In x) { return einsum("ibi->b", x); }, {{{3, 4, 3}}}},
      {"torch.einsum('i,j', *x)", [](In x) { return einsum("i,j", x); }, {{{3}, {19}}}},
      {"torch.einsum('bn,anm,bm->ba', *x)", [](In x) { return einsum("bn,anm,bm->ba", x); }, {{{2, 5}, {3, 5, 4}, {2, 4}}}},
      {"torch.einsum('ab,cb->', *x)", [](In x) { return einsum("ab,cb->", x); }, {{{3, 4}, {5, 4}}}},
      {"torch.einsum('j...i->...ij', *x)", [](In x) { return einsum("j...i->...ij", x); }, {{{2, 3, 4, 5}}}},
      {"F.conv3d(*x, (2, 1, 2), (1, 0, 1), (2, 1, 1), 2)", [](In x) { return conv3d(x[0], x[1], x[2], {{2, 1, 2}, {1, 0, 1}, {2, 1, 1}, 2}); }, {{{2, 4, 7, 5, 6}, {6, 2, 3, 2, 3}, {6}}}},
      {"F.conv3d(*x, padding=1)", [](In x) { return conv3d(x[0], x[1], {}, {.padding = 1}); }, {{{1, 3, 4, 5, 6}, {5, 3, 3, 3, 3}}, {{0, 3, 4, 5, 6}, {5, 3, 3, 3, 3}}}},
      {"F.conv_transpose1d(*x, 3, 1, 2, 2, 2)", [](In x) { return conv_transpose1d(x[0], x[1], x[2], {3, 1, 2, 2, 2}); }, {{{2, 4, 7}, {4, 3, 3}, {6}}}},
      {"F.max_pool2d(x[0], 3, 2, 1, ceil_mode=True)", [](In x) { return max_pool2d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true}); }, planes},
      {"F.max_pool2d(x[0], 2, 3, 1, ceil_mode=True)", [](In x) { return max_pool2d(x[0], 2, {.stride = 3, .padding = 1, .ceil_mode = true}); }, planes},
      {"F.max_pool2d(x[0], (2, 3), 2, 1, (3, 2), True)", [](In x) { return max_pool2d(x[0], {2, 3}, {2, 1, {3, 2}, true}); }, planes},
      {"F.max_pool1d(x[0], 3, 1, 0, 2)", [](In x) { return max_pool1d(x[0], 3, {1, 0, 2}); }, {{{2, 3, 11}}}},
      {"F.avg_pool2d(x[0], 3, 2, 1, True)", [](In x) { return avg_pool2d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true}); }, planes},
      {"F.avg_pool2d(x[0], 3, 2, 1, True, False)", [](In x) { return avg_pool2d(x[0], 3, {2, 1, 1, true, false}); }, planes},
      {"F.avg_pool2d(x[0], 2, divisor_override=3)", [](In x) { return avg_pool2d(x[0], 2, {.divisor_override = 3}); }, planes},
      {"F.max_pool3d(x[0], (2, 3, 2), 2, 1)", [](In x) { return max_pool3d(x[0], {2, 3, 2}, {2, 1}); }, volumes},
      {"F.avg_pool3d(x[0], 3, 2, 1, True, False)", [](In x) { return avg_pool3d(x[0], 3, {2, 1, 1, true, false}); }, volumes},
      {"F.avg_pool3d(x[0], 2, divisor_override=3)", [](In x) { return avg_pool3d(x[0], 2, {.divisor_override = 3}); }, volumes},
      {"F.adaptive_avg_pool3d(x[0], (2, 4, 3))", [](In x) { return adaptive_avg_pool3d(x[0], {2, 4, 3}); }, volumes},
      {"F.adaptive_max_pool3d(x[0], (2, 4, 1))", [](In x) { return adaptive_max_pool3d(x[0], {2, 4, 1}); }, volumes},
      {"F.adaptive_max_pool2d(x[0], (3, 9))", [](In x) { return adaptive_max_pool2d(x[0], {3, 9}); }, planes},
      {"F.adaptive_max_pool1d(x[0], 4)", [](In x) { return adaptive_max_pool1d(x[0], 4); }, {{{2, 3, 11}}}},
      {"F.huber_loss(*x, delta=0.7)", [](In x) { return huber_loss(x[0], x[1], Reduction::mean, 0.7); }, {{{3, 19}, {3, 19}}}},
      {"F.smooth_l1_loss(*x, reduction='none', beta=0.5)", [](In x) { return smooth_l1_loss(x[0], x[1], Reduction::none, 0.5); }, {{{3, 19}, {3, 19}}}},
      {"F.kl_div(*x, reduction='batchmean')", [](In x) { return kl_div(x[0], x[1], Reduction::batchmean); }, {{{3, 19}, unit({3, 19})}}},
      {"F.kl_div(*x, reduction='sum', log_target=True)", [](In x) { return kl_div(x[0], x[1], Reduction::sum, true); }, {{{3, 19}, {3, 19}}}},
      {"F.nll_loss(*x, torch.arange(1., 6).double(), ignore_index=2)", [](In x) { return nll_loss(x[0], x[1], {arange(1, 6, 1, x[0].device()).to(x[0].dtype()), 2}); }, {{{7, 5}, integer({7}, 0, 5)}, {{2, 5, 3, 4}, integer({2, 3, 4}, 0, 5)}}},
  };
}
// clang-format on

}  // namespace stretto::testing
