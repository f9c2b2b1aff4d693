// The tape: a node for each leaf and each recorded op.
#pragma once

#include "stretto/autograd/tape.h"
#include "tensor/raw.h"

namespace stretto::detail {

// A tensor kept for the backward pass, or a way to make it again.
class SavedValue {
 public:
  SavedValue() = default;
  explicit SavedValue(const Tensor& tensor);
  explicit SavedValue(std::function<Tensor()> make) : make_(std::move(make)) {}

  // Throws, naming `op`, if the tensor was changed in place since it was saved.
  Tensor get(const char* op) const;

 private:
  Tensor tensor_;
  std::uint64_t version_ = 0;
  std::function<Tensor()> make_;
};

// Takes over the saving of tensors while it is installed in the scope.
class SaveHook {
 public:
  virtual ~SaveHook() = default;
  virtual SavedValue save(const char* op, const Tensor& tensor) = 0;
  // Receives every input of a recorded op, saved or not.
  virtual void note_input(const Tensor& /*input*/) {}
};

// Keeps a tensor in the cheapest way there is. With `is_reused`, one that is rebuilt then stays for
// the other ops that need it.
SavedValue save_value(const char* op, const Tensor& tensor, bool is_reused = true);
// How many passes that way takes to get it back: 0 if it is kept, or more if it is rebuilt.
int passes_to_rebuild(const Tensor& tensor);
[[noreturn]] void refuse_changed_value(const char* op);

struct TapeNode {
  const char* name = "leaf";
  // The tensor's own, to which its gradient must conform.
  Shape shape;
  Shape order;
  DType dtype;
  Device device;

  std::vector<std::shared_ptr<TapeNode>> inputs;  // null where no gradient is required
  std::vector<SavedValue> saved;
  Backward backward;
  Rebuild rebuild;
  Precision product_precision = scope().product_precision;  // for both of those
  int rebuild_passes = 1;
  Tensor rebuilt;  // from its first use until this node runs, so that it is computed only once
  std::uint64_t output_version = 0;
  bool released = false;

  bool is_leaf = false;
  bool requires_grad = true;
  Tensor grad;
  RowGradient sparse_grad;  // never beside `grad`
  std::vector<std::function<void(const Tensor&)>> hooks;

  explicit TapeNode(const Tensor& tensor) { describe(tensor); }
  TapeNode(const TapeNode&) = delete;
  TapeNode& operator=(const TapeNode&) = delete;
  ~TapeNode();

  void describe(const Tensor& tensor);
  std::vector<Tensor> saved_tensors() const;
  // Lets go of what only the backward pass needs.
  void drop_saved();
};

// Sorts the indices, and adds up the rows of each.
RowGradient merge_rows(const Tensor& indices, const Tensor& rows);

// Sums over the dimensions along which `shape` was broadcast.
Tensor sum_to_shape(const Tensor& gradient, const Shape& shape);

}  // namespace stretto::detail
