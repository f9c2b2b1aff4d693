// The attention kernels, at real head sizes, against the reference loops in f64.
#include "tests/cuda/gpu.h"
#include "tests/kernels/op_checks.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

struct AttentionCase {
  const char* name;
  int64_t head_size;
  std::vector<int64_t> queries;  // each sample's
  AttentionOptions options;
  std::vector<int64_t> keys = queries;
  bool masks_keys = false;

  // Its inputs are exact in `dtype`.
  OpCase as_op(DType dtype) const {
    const Packing query_rows(queries);
    const Packing key_rows(keys);
    const int64_t key_width = options.kv_heads.value_or(options.heads) * head_size;
    AttentionOptions all = options;
    all.key_packing = key_rows;
    if (masks_keys) all.key_mask = arange(key_rows.tokens()) % 7 > 2;
    const auto run = [=](const std::vector<Tensor>& x) {
      const Override packed(scope().packing, query_rows);
      const Override same_dropout(scope().random, {.seed = 4, .first_sample = 2});
      return attention(x[0], x[1], x[2], all);
    };
    return {.name = name,
            .run = run,
            .inputs = rounded_to(
                dtype, {randn({query_rows.tokens(), options.heads * head_size}, DType::f64),
                        randn({key_rows.tokens(), key_width}, DType::f64),
                        randn({key_rows.tokens(), key_width}, DType::f64)})};
  }
};

const std::vector<AttentionCase> kCases = {
    {"packed", 64, {1, 130, 0, 63, 64, 65}, {.heads = 2}},
    {"causal", 64, {200, 17}, {.heads = 2, .causal = true}},
    {"causal and wide", 128, {131, 32}, {.causal = true}},
    {"grouped", 64, {70, 129}, {.heads = 6, .causal = true, .kv_heads = 2}},
    {"grouped and wide, with dropout", 128, {97}, {.heads = 2, .dropout = 0.2, .kv_heads = 1}},
    {"dropout", 64, {3, 150}, {.heads = 2, .causal = true, .dropout = 0.3}},
    {"a window", 64, {300}, {.causal = true, .sliding_window = 70}},
    {"a window to both sides", 64, {333}, {.sliding_window = 129}},
    {"a window and a cache", 128, {40, 3}, {.causal = true, .sliding_window = 33}, {190, 100}},
    {"more queries than keys", 64, {140, 5, 0}, {.causal = true}, {9, 0, 70}},
    {"ALiBi and masked keys",
     32,
     {90, 3},
     {.heads = 2, .alibi_slopes = {0.25, 0.01}},
     {90, 3},
     true},
    {"a padded head", 80, {66}, {.heads = 2, .scale = 0.3}},
};

TEST_SUITE_BEGIN("fast paths");

TEST_CASE("flash attention and its gradients match the reference" * needs_gpu()) {
  const Uncached memory;
  const int64_t fallbacks = fallbacks_so_far();
  for (const AttentionCase& each : kCases) {
    for (const DType dtype : {DType::bf16, DType::f16}) {
      INFO(std::string(each.name), " in ", to_string(dtype));
      const OpCase op = each.as_op(dtype);
      const std::vector<Tensor> expected = reference_results(op, op.inputs);
      std::vector<Tensor> first;
      in_each_order([&] {
        const std::vector<Tensor> actual = results(op, op.inputs, dtype, Layout::contiguous, kGpu);
        check_against(expected, actual, tolerance_in_16_bits(dtype) / 2);
        if (first.empty()) first = results(op, op.inputs, dtype, Layout::scattered, kGpu);
        for (std::size_t i = 0; i < actual.size(); ++i) CHECK(equal(actual[i], first[i]));
      });
    }
  }
  CHECK(fallbacks_so_far() == fallbacks);
}

TEST_CASE("the decoding kernel matches the reference" * needs_gpu()) {
  const Uncached memory;
  const auto guard = no_grad();
  const int64_t fallbacks = fallbacks_so_far();
  for (const AttentionCase& each : std::vector<AttentionCase>{
           {"grouped", 64, {1, 1, 1}, {.heads = 6, .causal = true, .kv_heads = 2}, {1, 257, 0}},
           {"a window", 256, {1}, {.causal = true, .sliding_window = 40}, {150}},
           {"ALiBi and masked keys",
            13,
            {1, 1},
            {.heads = 2, .alibi_slopes = {0.25, 0.01}},
            {3, 70},
            true}}) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      INFO(std::string(each.name), " in ", to_string(dtype));
      const OpCase op = each.as_op(dtype);
      std::vector<Tensor> inputs;
      for (const Tensor& x : op.inputs) inputs.push_back(x.to(dtype).to(kGpu));
      in_each_order([&] {
        CHECK(relative_error(op.run(inputs), op.run(op.inputs)) <
              (dtype == DType::f32 ? 1e-5 : 0x1p-8));
      });
    }
  }
  CHECK(fallbacks_so_far() == fallbacks);
}

TEST_CASE("a head with no fast path takes the slow one, and says so once" * needs_gpu()) {
  const Notes notes;
  const int64_t fallbacks = fallbacks_so_far();
  const OpCase op = AttentionCase{"", 136, {5}, {}}.as_op(DType::bf16);
  for (int time = 0; time < 2; ++time)
    check_against(reference_results(op, op.inputs),
                  results(op, op.inputs, DType::bf16, Layout::contiguous, kGpu),
                  tolerance_in_16_bits(DType::bf16));
  CHECK(fallbacks_so_far() == fallbacks + 2);
  CHECK(notes.text ==
        "Attention of [5, 136] takes a slow path on cuda:0: its heads have 136 values, and tensor "
        "cores take multiples of 8 up to 128.\n");
}

TEST_SUITE_END();

}  // namespace
}  // namespace stretto::testing
