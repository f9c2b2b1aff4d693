// Attention for one query of each sample, as in generation. The work is reading the cached keys and
// values, and a block for each head would leave most of a GPU idle.
//
// So the keys are split, as in Flash-Decoding (Dao et al., 2023). A warp takes 32 of them, with a
// lane for each score, and then a lane for each column of their weighted sum. A second launch
// merges the splits by their log-sum-exps.
#include "kernels/cuda/attention.cuh"

namespace stretto::kernels::cuda {
namespace {

// A split's softmax, and after it the sum of its values under weights that aren't normalised.
enum SplitField : std::uint8_t { kLargest, kTotal, kSums };

template <class P>
void attend_to_splits(const Context& context, const Problem<float>& p, int64_t splits,
                      float* results) {
  const Grid grid{.tasks = p.queries.count * p.heads * splits, .threads = kWarp, .loops = false};
  for_each_task(context, grid, [=] __device__(int64_t task) {
    float* result = results + task * (kSums + p.head_size);
    const int first = static_cast<int>(take(task, splits)) * kWarp;
    const auto head = static_cast<int>(take(task, p.heads));
    const Sample<float> s{p, task};
    const int key = first + static_cast<int>(threadIdx.x);
    float score = -INFINITY;
    if (s.sees(0, key)) {
      float dot = 0;
      for (int64_t column = 0; column < p.head_size; column += P::kSize)
        dot += (load<P>(p.q, s.query_offset(0, head, p.row_stride) + column) *
                load<P>(p.k, s.key_offset(key, head) + column))
                   .sum();
      score = dot * p.scale - p.slope(head) * s.distance(0, key);
    }
    const float largest =
        std::fmax(warp_reduce<kWarp>(score, Larger{}), std::numeric_limits<float>::lowest());
    const float weight = exp(score - largest);
    const float total = warp_reduce<kWarp>(weight, Plus{});
    if (threadIdx.x == 0) {
      result[kLargest] = largest;
      result[kTotal] = total;
    }
    for (int64_t start = 0; start < p.head_size; start += kWarp) {
      const int64_t column = std::min<int64_t>(start + threadIdx.x, p.head_size - 1);
      float sum = 0;
      for (int i = 0; i < kWarp && first + i < s.keys; ++i)
        sum = fma(__shfl_sync(kAllLanes, weight, i),
                  load_one<float>(p.v, s.key_offset(first + i, head) + column), sum);
      if (start + threadIdx.x < p.head_size) result[kSums + column] = sum;
    }
  });
}

void merge_splits(const Context& context, const Attention& a, int64_t splits, const float* results,
                  Target out) {
  const int64_t size = a.head_size;
  for_each_index(context, a.queries.count * a.width(), [=] __device__(int64_t index) {
    int64_t head = index;
    const int64_t column = take(head, size);
    const auto field = [&](int64_t split, int64_t which) {
      return results[(head * splits + split) * (kSums + size) + which];
    };
    float largest = -INFINITY;
    for (int64_t i = 0; i < splits; ++i) largest = std::fmax(largest, field(i, kLargest));
    float total = 0;
    float sum = 0;
    for (int64_t i = 0; i < splits; ++i) {
      const float shrink = exp(field(i, kLargest) - largest);
      total = fma(field(i, kTotal), shrink, total);
      sum = fma(field(i, kSums + column), shrink, sum);
    }
    store_one(out, index, total == 0 ? 0 : sum / total);
  });
}

}  // namespace

void decode_attention(const Context& context, const Attention& a, Target out) {
  const UploadedProblem<float> uploaded(context, a);
  const int64_t splits = divide_up(a.keys.longest(), kWarp);
  const Scratch<float> results(context, a.queries.count * a.heads * splits * (kSums + a.head_size));
  (can_vectorize(a.head_size, {a.q, a.k})
       ? attend_to_splits<Pack<float, kVector>>
       : attend_to_splits<Pack<float, 1>>)(context, uploaded.problem, splits, results.data());
  merge_splits(context, a, splits, results.data(), out);
}

}  // namespace stretto::kernels::cuda
