// Encoded texts as batches.
#include <algorithm>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/tokenizer.h"

namespace stretto::data {

Batch pad_batch(const std::vector<Encoding>& samples) {
  std::vector<int64_t> lengths;
  for (const Encoding& sample : samples) lengths.push_back(std::ssize(sample.ids));
  const int64_t longest = samples.empty() ? 0 : *std::max_element(lengths.begin(), lengths.end());
  const Tensor ids = zeros({std::ssize(samples), longest}, DType::i64);
  const Tensor types = zeros_like(ids);
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const Encoding& sample = samples[i];
    std::copy_n(sample.ids.begin(), lengths[i], ids.data<int64_t>() + i * longest);
    std::copy_n(sample.type_ids.begin(), std::min<int64_t>(lengths[i], std::ssize(sample.type_ids)),
                types.data<int64_t>() + i * longest);
  }
  return {{"inputs", ids}, {"token_type_ids", types}, {"lengths", tensor(lengths)}};
}

Dataset from_encodings(std::vector<Encoding> samples, const Tensor& labels,
                       std::vector<std::string> class_names) {
  const int64_t count = std::ssize(samples);
  if (labels.defined() && (labels.dim() == 0 || labels.size(0) != count))
    fail<ShapeError>("from_encodings: {} texts need as many labels; got {}.", count,
                     labels.shape());
  auto read = [samples = std::move(samples), labels](const std::vector<int64_t>& indices) {
    std::vector<Encoding> chosen;
    for (const int64_t index : indices) chosen.push_back(samples[index]);
    Batch batch = pad_batch(chosen);
    if (labels.defined()) batch.set("labels", labels[tensor(indices)]);
    return batch;
  };
  return {count, std::move(read), std::move(class_names)};
}

}  // namespace stretto::data
