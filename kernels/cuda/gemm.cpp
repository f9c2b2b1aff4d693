// GEMM through cuBLASLt: out = activation(A B + bias), with A [M, K] and B [K, N], in batches.
//
// cuBLASLt is column-major, and a row-major matrix is its own transpose in that order. So we ask it
// for out^T = B^T A^T, which moves no data. The library chooses the kernel and divides the work;
// its choice is cached for each shape and alignment. The attempts, in order:
//
//   1. the GEMM with bias and activation fused, as cuBLASLt's epilogue
//   2. with only the bias fused, or nothing, followed by our own epilogue kernel
//   3. our tiled GEMM, in own_gemm.cu, which is slow
#include <cublasLt.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "base/format.h"
#include "kernels/cuda/dense.h"
#include "kernels/cuda/own.h"
#include "kernels/cuda/runtime.h"

namespace stretto::kernels::cuda {
namespace {

constexpr std::uint64_t kMostWorkspace = 32 << 20;
constexpr std::uint32_t kFullAlignment = 256;
constexpr std::size_t kMostCached = 4096;  // packed text brings new sizes without end

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail<DeviceError>("cuBLASLt failed in {}: {}.", call, cublasLtGetStatusString(status));
}

cudaDataType type_of(DType dtype) {
  if (dtype == DType::f64) return CUDA_R_64F;
  return dtype == DType::f32 ? CUDA_R_32F : dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

// A batch of column-major matrices, as they are stored.
struct Operand {
  Source values;
  int64_t rows;
  int64_t columns;
  int64_t leading;  // the leading dimension: the stride between columns
  int64_t batch_stride;
  cublasOperation_t operation = CUBLAS_OP_N;

  std::uint32_t alignment() const {
    return alignment_of((values + batch_stride).data, alignment_of(values.data, kFullAlignment));
  }
};

// The transpose of rows x columns matrices, if the library can read them in place.
std::optional<Operand> transpose_of(const Matrices& m, int64_t batch, int64_t rows,
                                    int64_t columns) {
  const int64_t batch_stride = batch > 1 ? m.batch_stride : 0;
  if ((columns == 1 || m.column_stride == 1) && (rows == 1 || m.row_stride >= columns))
    return Operand{m.values, columns, rows, rows == 1 ? columns : m.row_stride, batch_stride};
  if ((rows == 1 || m.row_stride == 1) && (columns == 1 || m.column_stride >= rows))
    return Operand{m.values,     rows,       columns, columns == 1 ? rows : m.column_stride,
                   batch_stride, CUBLAS_OP_T};
  return std::nullopt;
}

// The same for any strides: if cuBLASLt can't read them, it gets a contiguous copy.
class Transposed {
 public:
  Transposed(const Context& context, const Matrices& m, int64_t batch, int64_t rows,
             int64_t columns)
      : operand_(transpose_of(m, batch, rows, columns)) {
    if (operand_) return;
    copy_.emplace(context, m.values, Shape{batch, rows, columns},
                  Shape{m.batch_stride, m.row_stride, m.column_stride});
    operand_ = transpose_of({copy_->values(), rows * columns, columns, 1}, batch, rows, columns);
  }
  const Operand& operator*() const { return *operand_; }

 private:
  std::optional<Operand> operand_;
  std::optional<Dense> copy_;
};

// One of the library's descriptors.
template <class Handle, cublasStatus_t (*kDestroy)(Handle), auto kSet>
class Descriptor {
 public:
  template <class Create, class... Arguments>
  explicit Descriptor(Create create, Arguments... arguments) {
    check(create(&handle_, arguments...), "making a descriptor");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { kDestroy(handle_); }

  // The value's type must be exactly the one that the header documents.
  template <class Attribute, class T>
  void set(Attribute attribute, T value) const {
    check(kSet(handle_, attribute, &value, sizeof value), "setting an attribute");
  }
  Handle get() const { return handle_; }

 private:
  Handle handle_ = nullptr;
};

using Matmul =
    Descriptor<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy, cublasLtMatmulDescSetAttribute>;
using Preference = Descriptor<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy,
                              cublasLtMatmulPreferenceSetAttribute>;

struct Layout : Descriptor<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy,
                           cublasLtMatrixLayoutSetAttribute> {
  Layout(const Operand& m, int64_t batch)
      : Descriptor(cublasLtMatrixLayoutCreate, type_of(m.values.dtype), m.rows, m.columns,
                   m.leading) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, m.batch_stride);
  }
};

struct Library {
  cublasLtHandle_t handle = nullptr;
  std::map<std::vector<int64_t>, std::optional<cublasLtMatmulHeuristicResult_t>> algorithms;
};

// The epilogue that applies both the bias and the activation, if cuBLASLt has one. Its GELU is the
// tanh form, and may be too inexact for f32.
std::optional<cublasLtEpilogue_t> epilogue_for(const Gemm& p) {
  if (p.batch > 1 || p.out.dtype == DType::f64 || (p.bias && p.bias.dtype != p.out.dtype))
    return std::nullopt;
  unsigned epilogue = p.bias ? CUBLASLT_EPILOGUE_BIAS : 0;
  if (p.activation == Activation::relu && !p.activated) epilogue |= CUBLASLT_EPILOGUE_RELU;
  else if (p.activation == Activation::gelu_tanh && size_of(p.out.dtype) == 2 && p.n % 8 == 0 &&
           !p.accumulate)
    epilogue |= p.activated ? CUBLASLT_EPILOGUE_GELU_AUX : CUBLASLT_EPILOGUE_GELU;
  else if (p.activation != Activation::none) return std::nullopt;
  return epilogue != 0 ? std::optional(static_cast<cublasLtEpilogue_t>(epilogue)) : std::nullopt;
}

class LtGemm {
 public:
  LtGemm(const Context& context, const Gemm& p, const Operand& first, const Operand& second,
         cublasLtEpilogue_t epilogue)
      : context_(context),
        p_(p),
        epilogue_(epilogue),
        is_wide_(p.out.dtype == DType::f64),
        compute_(is_wide_                                         ? CUBLAS_COMPUTE_64F
                 : context.tf32 && p.a.values.dtype == DType::f32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                  : CUBLAS_COMPUTE_32F),
        result_(is_fused() && p.activated ? p.activated : p.out),
        operands_{first, second, Operand{result_, p.n, p.m, p.n, p.batch > 1 ? p.m * p.n : 0}},
        layouts_{Layout(first, p.batch), Layout(second, p.batch), Layout(operands_[2], p.batch)},
        matmul_(cublasLtMatmulDescCreate, compute_, is_wide_ ? CUDA_R_64F : CUDA_R_32F) {
    matmul_.set(CUBLASLT_MATMUL_DESC_TRANSA, static_cast<std::int32_t>(first.operation));
    matmul_.set(CUBLASLT_MATMUL_DESC_TRANSB, static_cast<std::int32_t>(second.operation));
    matmul_.set(CUBLASLT_MATMUL_DESC_EPILOGUE, static_cast<std::uint32_t>(epilogue));
    if (is_fused() && p.bias) matmul_.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias.data);
    if (is_fused() && p.activated) {
      matmul_.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, p.out.data);
      matmul_.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, p.n);
    }
  }

  // False if the library has no algorithm for it. If memory is short, it takes one with no
  // workspace.
  bool run() const {
    try {
      return run(choose(kMostWorkspace, false));
    } catch (const OutOfMemoryError&) {
      if (!run(choose(0, true))) throw;
      return true;
    }
  }

 private:
  using Choice = std::optional<cublasLtMatmulHeuristicResult_t>;

  bool run(const std::pair<cublasLtHandle_t, Choice>& choice) const {
    const auto& [handle, chosen] = choice;
    if (!chosen) return false;
    const Scratch<std::byte> workspace(context_, static_cast<int64_t>(chosen->workspaceSize));
    const std::array<double, 2> wide{1, p_.accumulate ? 1.0 : 0.0};
    const std::array<float, 2> narrow{1, p_.accumulate ? 1.0F : 0.0F};
    const auto factor = [&](int which) {
      return is_wide_ ? static_cast<const void*>(&wide[which]) : &narrow[which];
    };
    const cublasStatus_t status =
        cublasLtMatmul(handle, matmul_.get(), factor(0), operands_[0].values.data,
                       layouts_[0].get(), operands_[1].values.data, layouts_[1].get(), factor(1),
                       result_.data, layouts_[2].get(), result_.data, layouts_[2].get(),
                       &chosen->algo, workspace.data(), chosen->workspaceSize, stream_of(context_));
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, "cublasLtMatmul");
    return status == CUBLAS_STATUS_SUCCESS;
  }

  bool is_fused() const { return epilogue_ != CUBLASLT_EPILOGUE_DEFAULT; }

  std::pair<cublasLtHandle_t, Choice> choose(std::uint64_t most_workspace, bool replaces) const {
    static std::mutex mutex;
    static auto& libraries = *new std::map<int, Library>();
    std::vector<int64_t> key{p_.batch,
                             static_cast<int64_t>(p_.out.dtype),
                             static_cast<int64_t>(p_.a.values.dtype),
                             compute_,
                             epilogue_,
                             alignment_of(p_.bias.data, kFullAlignment),
                             alignment_of(p_.out.data, kFullAlignment)};
    for (const Operand& m : operands_)
      key.insert(key.end(),
                 {m.rows, m.columns, m.leading, m.batch_stride, m.operation, m.alignment()});
    const std::lock_guard lock(mutex);
    Library& library = libraries[context_.device.index];
    if (library.handle == nullptr) check(cublasLtCreate(&library.handle), "cublasLtCreate");
    if (library.algorithms.size() > kMostCached) library.algorithms.clear();
    if (const auto known = library.algorithms.find(key);
        known != library.algorithms.end() && !replaces)
      return {library.handle, known->second};
    const Choice choice = query_heuristic(library.handle, most_workspace);
    if (choice || !replaces) library.algorithms[key] = choice;
    return {library.handle, choice};
  }

  Choice query_heuristic(cublasLtHandle_t handle, std::uint64_t most_workspace) const {
    const Preference preference(cublasLtMatmulPreferenceCreate);
    preference.set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
    // Partial sums stay in f32, whatever the output's type.
    preference.set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                   std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, operands_[0].alignment());
    preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, operands_[1].alignment());
    preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, operands_[2].alignment());
    preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, operands_[2].alignment());
    cublasLtMatmulHeuristicResult_t result{};
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle, matmul_.get(), layouts_[0].get(), layouts_[1].get(), layouts_[2].get(),
        layouts_[2].get(), preference.get(), 1, &result, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    return count > 0 && result.state == CUBLAS_STATUS_SUCCESS ? Choice(result) : std::nullopt;
  }

  const Context& context_;
  const Gemm& p_;
  cublasLtEpilogue_t epilogue_;
  bool is_wide_;
  cublasComputeType_t compute_;
  Target result_;
  std::array<Operand, 3> operands_;
  std::array<Layout, 3> layouts_;
  Matmul matmul_;
};

// False if cuBLASLt takes none of the attempts.
bool through_library(const Context& context, const Gemm& p) {
  const Transposed first(context, p.b, p.batch, p.k, p.n);
  const Transposed second(context, p.a, p.batch, p.m, p.k);
  const auto runs_fused = [&](const Gemm& part) {
    const auto epilogue = epilogue_for(part);
    return epilogue && LtGemm(context, part, *first, *second, *epilogue).run();
  };
  if (runs_fused(p)) return true;
  Gemm with_bias = p;
  with_bias.activation = Activation::none;
  with_bias.activated = {};
  Gemm rest = p;
  if (p.activation != Activation::none && runs_fused(with_bias)) rest.bias = {};
  else if (!LtGemm(context, p, *first, *second, CUBLASLT_EPILOGUE_DEFAULT).run()) return false;
  own::gemm_epilogue(context, rest);
  return true;
}

// For operands of one type.
void multiply(const Context& context, const Gemm& p) {
  const DType dtype = p.a.values.dtype;
  const bool has_types = p.out.dtype == dtype || (p.out.dtype == DType::f32 && size_of(dtype) == 2);
  const bool fits = std::max({p.batch, p.m, p.n, p.k}) <= std::numeric_limits<std::int32_t>::max();
  if (p.k > 0 && has_types && fits && through_library(context, p)) return;
  if (p.k > 0)
    note_fallback(
        context, formatted("A GEMM of {} x {} by {} x {}", p.m, p.k, p.k, p.n),
        fits ? formatted("cuBLASLt has no algorithm for it from {} to {}", dtype, p.out.dtype)
             : "cuBLASLt takes no size beyond 32 bits");
  own::gemm(context, p);
}

}  // namespace

void gemm(const Context& context, const Gemm& p) {
  const DType dtype = p.a.values.dtype;
  if (p.b.values.dtype == dtype) return multiply(context, p);
  if (own::suits_gemv(p)) return own::gemv(context, p);
  const int64_t count = p.b.extent(p.batch, p.k, p.n);
  const Scratch<std::byte> memory(context, count * size_of(dtype));
  const Target expanded{memory.data(), dtype};
  if (p.b.quantization == Quantization::none) cast(context, p.b.values, expanded, count);
  else dequantize(context, p.b.quantization, p.b.values, count, expanded);
  Gemm alike = p;
  alike.b = {expanded, p.b.batch_stride, p.b.row_stride, p.b.column_stride};
  multiply(context, alike);
}

}  // namespace stretto::kernels::cuda
