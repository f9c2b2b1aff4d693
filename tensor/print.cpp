#include <algorithm>
#include <ostream>

#include "base/format.h"
#include "tensor/raw.h"

namespace stretto {
namespace {

constexpr int64_t kLargestShownWhole = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr std::size_t kLineWidth = 80;
constexpr std::string_view kOpening = "tensor(";

class Printer {
 public:
  explicit Printer(const Tensor& tensor)
      : layout_(detail::layout_of(tensor)), values_(array_of(tensor)) {
    std::vector<int64_t> shown;
    collect(0, 0, shown);
    choose_notation(shown);
    for (const int64_t offset : shown) width_ = std::max(width_, number(offset).size());
  }

  std::string block(int64_t dim, int64_t offset) const {
    if (dim == layout_.shape.size()) return formatted("{:>{}}", number(offset), width_);
    const int64_t inner_dims = layout_.shape.size() - dim - 1;
    const std::size_t indent = kOpening.size() + dim + 1;
    const std::size_t per_line =
        inner_dims > 0 ? 1 : std::max<std::size_t>(1, (kLineWidth - indent) / (width_ + 2));
    const std::string line_break =
        std::string(std::max<int64_t>(inner_dims, 1), '\n') + std::string(indent, ' ');
    std::string text = "[";
    std::size_t count = 0;
    for (const int64_t i : positions(dim)) {
      if (count > 0) text += count % per_line == 0 ? "," + line_break : ", ";
      text += i < 0 ? "..." : block(dim + 1, offset + i * layout_.strides[dim]);
      ++count;
    }
    return text + "]";
  }

 private:
  // The positions shown along a dimension, with -1 for a gap.
  std::vector<int64_t> positions(int64_t dim) const {
    const int64_t size = layout_.shape[dim];
    const bool has_gap = layout_.shape.numel() > kLargestShownWhole && size > 2 * kEdgeItems;
    std::vector<int64_t> result;
    for (int64_t i = 0; i < size; ++i) {
      const bool at_gap = has_gap && i == kEdgeItems;
      result.push_back(at_gap ? -1 : i);
      if (at_gap) i = size - kEdgeItems - 1;
    }
    return result;
  }

  void collect(int64_t dim, int64_t offset, std::vector<int64_t>& offsets) const {
    if (dim == layout_.shape.size()) return offsets.push_back(offset);
    for (const int64_t i : positions(dim)) {
      if (i >= 0) collect(dim + 1, offset + i * layout_.strides[dim], offsets);
    }
  }

  void choose_notation(const std::vector<int64_t>& offsets) {
    double smallest = INFINITY;
    double largest = 0;
    for (const int64_t offset : offsets) {
      const double magnitude = std::abs(values_[offset]);
      if (!std::isfinite(magnitude) || magnitude == 0) continue;
      smallest = std::min(smallest, magnitude);
      largest = std::max(largest, magnitude);
      all_whole_ &= magnitude == std::floor(magnitude);
    }
    scientific_ = largest >= 1e8 || smallest < 1e-4;
  }

  std::string number(int64_t offset) const {
    const double value = values_[offset];
    if (values_.dtype == DType::boolean) return value != 0 ? "true" : "false";
    if (values_.dtype == DType::i64) return std::to_string(values_.as<int64_t>()[offset]);
    if (std::isnan(value)) return "nan";
    if (!is_floating(values_.dtype) || std::isinf(value)) return formatted("{:.0f}", value);
    if (scientific_) return formatted("{:.4e}", value);
    return all_whole_ ? formatted("{:.0f}.", value) : formatted("{:.4f}", value);
  }

  detail::Layout layout_;
  kernels::Source values_;
  std::size_t width_ = 0;
  bool all_whole_ = true;
  bool scientific_ = false;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "tensor(undefined)";
  const int64_t count = tensor.numel();
  const Tensor on_host = detail::moved_to(tensor, Device::cpu());
  std::string text = std::string(kOpening) + (count == 0 ? "[]" : Printer(on_host).block(0, 0));
  if (detail::is_gpu(tensor.device())) text += ", device=" + to_string(tensor.device());
  if (count == 0 || count > kLargestShownWhole) text += ", shape=" + to_string(tensor.shape());
  const DType dtype = tensor.dtype();
  const bool is_evident =
      dtype == DType::f32 || (count > 0 && (dtype == DType::i64 || dtype == DType::boolean));
  return text + (is_evident ? ")" : ", dtype=" + to_string(dtype) + ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}
std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

}  // namespace stretto
