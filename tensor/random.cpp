#include "stretto/tensor/random.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "kernels/random.h"
#include "stretto/tensor/scope.h"
#include "tensor/random_key.h"
#include "tensor/raw.h"

namespace stretto {
namespace {

using kernels::MapOp;

DType real_type(const char* op, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::f32);
  if (!is_floating(dtype))
    fail<DTypeError>("{}: needs a floating type, not {}. For integers use randint.", op, dtype);
  return dtype;
}

// Rounding to 16 bits could reach 1, which the interval leaves out.
Tensor narrowed_below_one(const Tensor& random, DType dtype) {
  if (size_of(dtype) > 2) return detail::conformed(random, dtype);
  return detail::map("rand", MapOp::minimum, dtype,
                     {random, dtype == DType::f16 ? 1 - 0x1p-11 : 1 - 0x1p-8});
}

Tensor normal(const Shape& shape, const TensorOptions& options, bool per_sample) {
  const DType dtype = real_type("randn", options);
  detail::RandomKey random = detail::next_random_key(per_sample);
  const Tensor radius = random.uniform(shape, options.device);
  random.key = mix_key(random.key, "angle");
  return detail::map("randn", MapOp::box_muller, dtype,
                     {radius, random.uniform(shape, options.device)});
}

}  // namespace

Tensor detail::RandomKey::uniform(const Shape& shape, Device device) const {
  Tensor values = empty(shape, device);
  const bool has_rows = per_sample && !shape.empty();
  const int64_t samples = has_rows ? shape[0] : 1;
  if (values.numel() > 0) {
    kernels::random_uniform(KernelCall("rand", device), key, has_rows ? first_sample : 0, samples,
                            values.numel() / samples, array_of(values).as<float>());
  }
  return values;
}

detail::RandomKey detail::next_random_key(bool per_sample) {
  return {scope().random.next_key(), scope().random.first_sample, per_sample};
}

std::uint64_t mix_key(std::uint64_t key, std::uint64_t value) {
  // No tensor has a sample with this number, so keys and random numbers never coincide.
  const auto words = kernels::random_words(key, ~std::uint64_t{0}, value);
  return std::uint64_t{words[1]} << 32U | words[0];
}

std::uint64_t mix_key(std::uint64_t key, std::string_view name) {
  for (const char letter : name) key = mix_key(key, static_cast<unsigned char>(letter));
  return key;
}

std::uint64_t RandomState::next_key() {
  auto entry = std::find_if(calls.begin(), calls.end(),
                            [&](const auto& call) { return call.first == site; });
  if (entry == calls.end()) entry = calls.insert(entry, {site, 0});
  return mix_key(mix_key(mix_key(seed, step), site), entry->second++);
}

std::uint64_t RandomStream::bits() { return mix_key(key_, drawn_++); }

int64_t RandomStream::integer(int64_t low, int64_t high) {
  if (low >= high)
    fail<ValueError>("random integers: low must be below high; got {} and {}.", low, high);
  const std::uint64_t range = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  std::uint64_t value = bits();
  // Rejection sampling avoids modulo bias: the values that remain divide evenly among the results.
  while (value < -range % range) value = bits();
  return static_cast<int64_t>(static_cast<std::uint64_t>(low) + value % range);
}

std::vector<int64_t> RandomStream::permutation(int64_t count) {
  std::vector<int64_t> order(Shape{count}.numel());
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < count; ++i) std::swap(order[i], order[integer(i, count)]);
  return order;
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return narrowed_below_one(detail::next_random_key(false).uniform(shape, options.device),
                            real_type("rand", options));
}

Tensor rand_per_sample(const Shape& shape, const TensorOptions& options) {
  return narrowed_below_one(detail::next_random_key(true).uniform(shape, options.device),
                            real_type("rand_per_sample", options));
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return normal(shape, options, false);
}
Tensor randn_like(const Tensor& like) { return normal(like.shape(), options_of(like), true); }

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  RandomStream stream(scope().random.next_key());
  const Tensor values = empty(shape, DType::i64);
  std::generate_n(values.data<int64_t>(), values.numel(),
                  [&] { return stream.integer(low, high); });
  return detail::moved_to(detail::conformed(values, options.dtype.value_or(DType::i64)),
                          options.device);
}

Tensor randperm(int64_t count, const TensorOptions& options) {
  return tensor(RandomStream(scope().random.next_key()).permutation(count), options);
}

Tensor bernoulli(const Tensor& probabilities) {
  const DType dtype = real_type("bernoulli", options_of(probabilities));
  return detail::map(
      "bernoulli", MapOp::lt, dtype,
      {rand_per_sample(probabilities.shape(), probabilities.device()), probabilities});
}

}  // namespace stretto
