#include "base/format.h"
#include "stretto/tensor/safetensors.h"
#include "tensor/raw.h"
#include "trainer/parallel/ranks.h"

namespace stretto {
namespace parallel {
namespace {

// In row-major order, since the ranks' own layouts may differ.
template <class Start>
void in_place(detail::Ranks* ranks, const Tensor& values, Start start) {
  if (ranks == nullptr) return;
  const Tensor dense = detail::conformed(values, values.dtype());
  ranks->wait(start(dense));
  if (!dense.is_same(values)) detail::copy_into(values, dense);
}

}  // namespace

int World::rank() const { return ranks_ ? ranks_->place().rank : 0; }
int World::size() const { return ranks_ ? ranks_->place().size : 1; }
int World::local_rank() const { return ranks_ ? ranks_->place().local_rank : 0; }
int World::local_size() const { return ranks_ ? ranks_->place().local_size : 1; }

void World::all_reduce(const Tensor& values) const {
  in_place(ranks(), values, [&](const Tensor& dense) { return ranks_->start_sum(dense); });
}

void World::broadcast(const Tensor& values, int root) const {
  if (root < 0 || root >= size())
    fail<IndexError>("broadcast: there is no rank {} among {}.", root, size());
  in_place(ranks(), values,
           [&](const Tensor& dense) { return ranks_->start_broadcast(dense, root); });
}

std::vector<std::string> World::all_gather(const std::string& own) const {
  return ranks_ ? ranks_->all_gather(own) : std::vector{own};
}

std::vector<NamedTensors> World::all_gather(const NamedTensors& own) const {
  std::vector<NamedTensors> all;
  for (const std::string& bytes : all_gather(encode_safetensors(own)))
    all.push_back(decode_safetensors(bytes));
  return all;
}

bool World::any(bool own) const {
  return ranks_ ? detail::summed(*this, {own ? 1.0 : 0.0})[0] > 0 : own;
}

}  // namespace parallel

std::vector<double> detail::summed(const parallel::World& world, std::vector<double> values) {
  if (world.size() > 1)
    world.all_reduce(from_blob(values.data(), {std::ssize(values)}, DType::f64));
  return values;
}

}  // namespace stretto
