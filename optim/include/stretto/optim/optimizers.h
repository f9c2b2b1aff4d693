// The built-in optimizers. Their arguments have PyTorch's, Composer's and apex's names.
#pragma once

#include <array>

#include "stretto/optim/optimizer.h"

namespace stretto {
class Fields;
}

namespace stretto::optim {

/// The settings of `SGD` and `DecoupledSGDW`.
struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};
void fields(SgdOptions& o, Fields& list);

/// PyTorch's SGD: weight decay joins the gradient.
struct SGD : Optimizer {
  SGD(const std::vector<Parameter>& parameters, const SgdOptions& options);
};

/// Composer's: each step multiplies the weights by 1 - weight_decay * lr / initial_lr.
struct DecoupledSGDW : Optimizer {
  DecoupledSGDW(const std::vector<Parameter>& parameters, const SgdOptions& options);
};

/// How slowly Adam's two moments move: `{0.9, 0.999}`, or none.
struct OptionalBetas : std::optional<std::array<double, 2>> {
  OptionalBetas() = default;
  OptionalBetas(double first, double second) : optional(std::array{first, second}) {}
  OptionalBetas(const std::array<double, 2>& both) : optional(both) {}
};

/// What is left out takes the optimizer's own default, given below.
struct AdamOptions {
  double lr = 1e-3;
  OptionalBetas betas;
  double eps = 1e-8;
  std::optional<double> weight_decay;
  bool amsgrad = false;
};
void fields(AdamOptions& o, Fields& list);

/// PyTorch's Adam: weight decay (0) joins the gradient. The betas are 0.9 and 0.999.
struct Adam : Optimizer {
  explicit Adam(const std::vector<Parameter>& parameters, const AdamOptions& options = {});
};

/// PyTorch's AdamW: each step multiplies the weights by 1 - weight_decay (0.01) * lr.
struct AdamW : Optimizer {
  explicit AdamW(const std::vector<Parameter>& parameters, const AdamOptions& options = {});
};

/// Composer's: by 1 - weight_decay (1e-5) * lr / initial_lr. The betas are 0.9 and 0.95.
struct DecoupledAdamW : Optimizer {
  explicit DecoupledAdamW(const std::vector<Parameter>& parameters,
                          const AdamOptions& options = {});
};

/// The settings of `RMSprop`.
struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};
void fields(RMSpropOptions& o, Fields& list);

/// PyTorch's RMSprop: the gradient over the root of its moving mean square.
struct RMSprop : Optimizer {
  explicit RMSprop(const std::vector<Parameter>& parameters, const RMSpropOptions& options = {});
};

/// The settings of `Adagrad`.
struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};
void fields(AdagradOptions& o, Fields& list);

/// PyTorch's Adagrad: the gradient over the root of the sum of all its squares so far.
struct Adagrad : Optimizer {
  explicit Adagrad(const std::vector<Parameter>& parameters, const AdagradOptions& options = {});
};

/// The settings of `LAMB`.
struct LambOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-6;
  double weight_decay = 0.01;
  double max_grad_norm = 1;  ///< The gradients' joint norm is cut to this; 0 leaves them.
  bool bias_correction = true;
  bool grad_averaging = true;  ///< If false, a gradient joins the first moment with weight 1.
  bool adam_w_mode = true;     ///< If false, decay joins the gradient and not the update.
  bool use_nvlamb = false;     ///< Whether parameters without decay get the trust ratio too.
};
void fields(LambOptions& o, Fields& list);

/// apex's LAMB: Adam's update with decay, scaled for each tensor by |weights| / |update|.
struct LAMB : Optimizer {
  explicit LAMB(const std::vector<Parameter>& parameters, const LambOptions& options = {});
};

/// The settings of `Muon`.
struct MuonOptions {
  double lr = 0.02;
  double momentum = 0.95;
  double weight_decay = 0;
  bool nesterov = true;
  int64_t ns_steps = 5;  ///< Newton-Schulz iterations.
  /// The parameters that Muon takes; by default all of two or more dimensions.
  Selector matrices;
  /// For the others.
  AdamOptions adamw = {.lr = 3e-4, .betas = {0.9, 0.95}, .eps = 1e-10, .weight_decay = 0};
  /// If given, it makes the others' optimizer instead.
  std::function<Optimizer(const std::vector<Parameter>&)> others;
  /// Whether each step first scales a matrix so that its rows have a mean square norm of 1. Before
  /// a batch norm that changes nothing but the size of later steps, and so replaces weight decay.
  bool renormalize = false;
};
void fields(MuonOptions& o, Fields& list);

/// Momentum whose update is made nearly orthogonal, in bf16, for each matrix or filter bank.
struct Muon : Optimizer {
  explicit Muon(const std::vector<Parameter>& parameters, const MuonOptions& options = {});
};

/// The settings of `SparseAdam`.
struct SparseAdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
};
void fields(SparseAdamOptions& o, Fields& list);

/// PyTorch's SparseAdam: only the rows in a sparse gradient change, and their moments.
struct SparseAdam : Optimizer {
  explicit SparseAdam(const std::vector<Parameter>& parameters,
                      const SparseAdamOptions& options = {});
};

/// Whether a moment is one number for each row, or one for each element.
enum class Moment : std::uint8_t { row, element };

/// The settings of `RowwiseSparseAdam`.
struct RowwiseSparseAdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-5;
  /// With `row`, as in Caffe2's first form, all of a row moves by one amount.
  Moment first_moment = Moment::row;
};
void fields(RowwiseSparseAdamOptions& o, Fields& list);

/// Sparse Adam with one second moment for each row.
struct RowwiseSparseAdam : Optimizer {
  explicit RowwiseSparseAdam(const std::vector<Parameter>& parameters,
                             const RowwiseSparseAdamOptions& options = {});
};

/// The settings of `SAM`.
struct SamOptions {
  double rho = 0.05;
  double eps = 1e-12;
  int64_t interval = 1;  ///< Only every so many steps are sharpness-aware.
};
void fields(SamOptions& o, Fields& list);

/// Steps `base` with the gradient found a distance `rho` uphill. Its `step` needs `recompute`.
struct SAM : Optimizer {
  explicit SAM(const Optimizer& base, const SamOptions& options = {});
};

/// The settings of `Lookahead`.
struct LookaheadOptions {
  int64_t k = 5;
  double alpha = 0.8;
};
void fields(LookaheadOptions& o, Fields& list);

/// Every `k` steps of `base`, slow weights move by `alpha` towards the fast ones, and replace them.
struct Lookahead : Optimizer {
  explicit Lookahead(const Optimizer& base, const LookaheadOptions& options = {});
};

}  // namespace stretto::optim
