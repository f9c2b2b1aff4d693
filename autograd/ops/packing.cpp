#include "autograd/ops/sequences.h"

namespace stretto {
namespace {

// The row of each token in the padded batch.
Tensor padded_rows(const char* op, const Packing& packing, int64_t count, int64_t length) {
  if (count != packing.size())
    fail<ShapeError>("{}: there are {} lengths for {} sequences.", op, packing.size(), count);
  std::vector<int64_t> rows;
  for (int64_t sequence = 0; sequence < count; ++sequence) {
    if (packing.length(sequence) > length)
      fail<ShapeError>("{}: sequence {} has length {}, but the padded batch only {} positions.", op,
                       sequence, packing.length(sequence), length);
    for (int64_t i = 0; i < packing.length(sequence); ++i) rows.push_back(sequence * length + i);
  }
  return tensor(rows);
}

}  // namespace

Tensor detail::real_tokens(const Packing& packing, int64_t length) {
  STRETTO_TRACE(real_tokens(packing, length), "real_tokens", {});
  std::vector<int64_t> lengths(packing.size());
  for (int64_t sequence = 0; sequence < packing.size(); ++sequence)
    lengths[sequence] = packing.length(sequence);
  return arange(length) < tensor(lengths).unsqueeze(1);
}

Tensor pack(const Tensor& padded, const Packing& packing) {
  STRETTO_TRACE(pack(padded, packing), "reshape", {padded});
  if (padded.dim() < 2)
    fail<ShapeError>("pack: needs [batch, length, ...]; got {}.", padded.shape());
  return index_select(padded.flatten(0, 1), 0,
                      padded_rows("pack", packing, padded.size(0), padded.size(1)));
}

Tensor unpack(const Tensor& packed, const Packing& packing, int64_t length) {
  STRETTO_TRACE(unpack(packed, packing, length), "unpack", {packed});
  if (packed.dim() < 1 || packed.size(0) != packing.tokens())
    fail<ShapeError>("unpack: needs a row for each of {} tokens; got {}.", packing.tokens(),
                     packed.shape());
  const Tensor rows = padded_rows("unpack", packing, packing.size(), length);
  Shape shape{packing.size(), length};
  for (int64_t dim = 1; dim < packed.dim(); ++dim) shape.push_back(packed.size(dim));
  const Tensor padding = zeros({}, options_of(packed))
                             .expand(detail::with_size(packed.shape(), 0, packing.size() * length));
  return index_add(padding, 0, rows, packed).reshape(shape);
}

}  // namespace stretto
