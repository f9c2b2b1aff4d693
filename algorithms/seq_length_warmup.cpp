#include "algorithms/common.h"
#include "stretto/algorithms/transformers.h"
#include "stretto/kernels/array.h"

namespace stretto {
namespace {

constexpr const char* kWarmup = "seq_length_warmup";

Batch truncated(const Batch& batch, const Tensor& lengths, int64_t length, bool keeps_end) {
  const Tensor places = arange(length).expand({lengths.numel(), length});
  const Tensor kept = keeps_end ? where(places == length - 1,
                                        clamp_min(lengths - 1, length - 1).unsqueeze(1), places)
                                : places;
  Batch result = batch;
  for (const auto& [name, values] : batch.tensors()) {
    if (values.shape() == batch["inputs"].shape()) result.set(name, gather(values, 1, kept));
  }
  if (batch.contains("lengths")) result.set("lengths", clamp_max(lengths, length));
  return result;
}

// Pieces that would be all padding are left out.
Batch recut(const Batch& batch, const Tensor& lengths, int64_t length) {
  const Shape shape = batch["inputs"].shape();
  const int64_t pieces = kernels::divide_up(shape[1], length);
  const Tensor piece_lengths =
      clamp_max(lengths.unsqueeze(1) - arange(pieces) * length, length).flatten();
  const Tensor is_real = piece_lengths > 0;
  Batch result{{"lengths", piece_lengths[is_real]}};
  for (const auto& [name, values] : batch.tensors()) {
    if (name != "lengths")
      result.set(name, pad(values, {0, pieces * length - shape[1]}).reshape({-1, length})[is_real]);
  }
  return result;
}

}  // namespace

void fields(SeqLengthWarmupOptions& o, Fields& list) {
  list.add("duration", o.duration, "the share of the run that it takes").within(0, 1);
  list.add("min_seq_length", o.min_seq_length, "the first length").at_least(1);
  list.add("max_seq_length", o.max_seq_length, "the last; by default the data's")
      .at_least(1)
      .null_is(0);
  list.add("step_size", o.step_size, "tokens to grow by").at_least(1);
  list.add("truncate", o.truncate, "if false, a language model's rows are cut into more rows");
  list.add("preserve_end_of_sequence", o.preserve_end_of_sequence,
           "whether a truncated text keeps its last token");
}

Batch functional::set_batch_sequence_length(const Batch& batch, int64_t length, bool truncate,
                                            bool preserve_end_of_sequence) {
  detail::require_at_least(kWarmup, "the length", static_cast<double>(length), 1);
  const Tensor& ids = batch["inputs"];
  if (ids.dim() != 2 || is_floating(ids.dtype()))
    fail<ShapeError>("{} takes token ids [batch, length]; got inputs {} {}.", kWarmup, ids.dtype(),
                     ids.shape());
  for (const auto& [name, values] : batch.tensors()) {
    if (!truncate && name != "lengths" && values.shape() != ids.shape())
      fail<ShapeError>(
          "{}: '{}' belongs to whole texts, so they can't be cut into pieces. Set truncate.",
          kWarmup, name);
  }
  if (length >= ids.size(1)) return batch;
  const Tensor lengths =
      batch.contains("lengths") ? batch["lengths"] : full({ids.size(0)}, ids.size(1));
  return truncate ? truncated(batch, lengths, length, preserve_end_of_sequence)
                  : recut(batch, lengths, length);
}

algorithms::SeqLengthWarmup::SeqLengthWarmup(const SeqLengthWarmupOptions& options)
    : options_(check_fields(kWarmup, options)) {
  if (options.max_seq_length != 0)
    detail::require_at_least(kWarmup, "max_seq_length", static_cast<double>(options.max_seq_length),
                             static_cast<double>(options.min_seq_length));
}

void algorithms::SeqLengthWarmup::on(Event event, State& state) {
  const SeqLengthWarmupOptions& o = options_;
  const auto cut = [&](const Batch& batch, int64_t length) {
    return functional::set_batch_sequence_length(batch, length, o.truncate,
                                                 o.preserve_end_of_sequence);
  };
  detail::try_on_data(event, state, [&](const Batch& batch) { cut(batch, 1); });
  if (event != Event::after_dataloader) return;
  int64_t length = o.max_seq_length > 0 ? o.max_seq_length : state.batch["inputs"].size(1);
  if (const double done = state.clock().fraction();
      done < o.duration && length > o.min_seq_length) {
    const auto growth = static_cast<int64_t>(
        static_cast<double>(length - o.min_seq_length) * done / o.duration + 1e-9);
    length = o.min_seq_length + growth / o.step_size * o.step_size;
  }
  state.batch = cut(state.batch, length);
  state.log("seq_length_warmup/length", static_cast<double>(length));
}

}  // namespace stretto
