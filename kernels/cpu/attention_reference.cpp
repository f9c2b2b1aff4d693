// The reference for attention: plain loops in double precision, one head of one query at a time, on
// one thread. It defines what attention.cpp and the CUDA kernels must compute.
//
// Read attention_weights first: scores, masks, softmax and dropout are all there.
#include <cmath>
#include <vector>

#include "kernels/attention.h"

namespace stretto::kernels::reference {
namespace {

// One head of one query, with its softmax weights and what dropout multiplies each by.
struct Query {
  int64_t q;             // offset in q
  int64_t out;           // in the output
  int64_t key;           // of the first key, in k and v
  int64_t key_gradient;  // and in dk and dv
  std::vector<double> weights;
  std::vector<double> gains;
};

double dot(Source a, Source b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void add_scaled(Target to, double factor, Source from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to.set(i, to[i] + factor * from[i]);
}

void clear(Target to, int64_t rows, int64_t row_stride, int64_t width) {
  for (int64_t i = 0; i < rows * width; ++i) to.set(i / width * row_stride + i % width, 0);
}

Query attention_weights(const Context& context, const Attention& a, int64_t row, int64_t head) {
  const int64_t sample = a.queries.sample_of(row);
  const int64_t index = row - a.queries.starts[sample];
  const int64_t column = head * a.head_size;
  Query query{row * a.row_stride + column, row * a.width() + column, a.key_offset(sample, head),
              a.key_gradient_offset(sample, head)};
  double largest = -INFINITY;
  for (int64_t j = 0; j < a.reach(sample, index); ++j) {
    double score = a.scale * dot(a.q + query.q, a.k + query.key + j * a.key_stride, a.head_size);
    if (a.slopes != nullptr)
      score -= a.slopes[head] * static_cast<double>(std::abs(a.position(sample, index) - j));
    if (a.key_mask != nullptr && !a.key_mask[a.keys.starts[sample] + j]) score = -INFINITY;
    if (j < a.first_seen(sample, index)) score = -INFINITY;
    query.weights.push_back(score);
    largest = std::max(largest, score);
    float random = 0;
    a.dropout.fill_random(context, sample, Attention::first_random_index(head, index) + j, 1,
                          &random);
    query.gains.push_back(a.dropout.drops(random) ? 0 : a.dropout.gain());
  }
  double total = 0;
  for (double& weight : query.weights)
    total += weight = weight == -INFINITY ? 0 : std::exp(weight - largest);
  for (double& weight : query.weights) weight = total == 0 ? 0 : weight / total;
  return query;
}

}  // namespace

void attention_forward(const Context& context, const Attention& a, Target out) {
  clear(out, a.queries.rows(), a.width(), a.width());
  for (int64_t task = 0; task < a.queries.rows() * a.heads; ++task) {
    const Query query = attention_weights(context, a, task / a.heads, task % a.heads);
    for (int64_t j = 0; j < std::ssize(query.weights); ++j) {
      add_scaled(out + query.out, query.weights[j] * query.gains[j],
                 a.v + query.key + j * a.key_stride, a.head_size);
    }
  }
}

void attention_backward(const Context& context, const Attention& a, const AttentionGradients& g) {
  clear(g.dq, a.queries.rows(), a.row_stride, a.width());
  for (const Target to : {g.dk, g.dv}) clear(to, a.keys.rows(), a.row_stride, a.width());
  for (int64_t task = 0; task < a.queries.rows() * a.heads; ++task) {
    const Query query = attention_weights(context, a, task / a.heads, task % a.heads);
    const auto key = [&](int64_t j) { return query.key + j * a.key_stride; };
    const auto dweight = [&](int64_t j) {
      return query.gains[j] * dot(g.dout + query.out, a.v + key(j), a.head_size);
    };
    double mean = 0;
    for (int64_t j = 0; j < std::ssize(query.weights); ++j) mean += query.weights[j] * dweight(j);
    for (int64_t j = 0; j < std::ssize(query.weights); ++j) {
      const double dscore = a.scale * query.weights[j] * (dweight(j) - mean);
      add_scaled(g.dq + query.q, dscore, a.k + key(j), a.head_size);
      const int64_t key_gradient = query.key_gradient + j * a.row_stride;
      add_scaled(g.dk + key_gradient, dscore, a.q + query.q, a.head_size);
      add_scaled(g.dv + key_gradient, query.weights[j] * query.gains[j], g.dout + query.out,
                 a.head_size);
    }
  }
}

}  // namespace stretto::kernels::reference
