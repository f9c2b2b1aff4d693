// A mock of cuBLASLt, from its header: D = epilogue(alpha op(A) op(B) + beta C), column-major.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <numbers>
#include <optional>

#include "tests/cuda/emulator/counting.h"
#include "tests/cuda/emulator/mock.h"
#include "tests/cuda/emulator/stream.h"

namespace stretto::emulator {
namespace {

struct Layout {
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  std::int32_t batch = 1;
  int64_t batch_stride = 0;

  int64_t extent() const { return (batch - 1) * batch_stride + (columns - 1) * leading + rows; }
  int64_t at(int64_t matrix, int64_t row, int64_t column, bool transposed = false) const {
    return matrix * batch_stride + (transposed ? row * leading + column : column * leading + row);
  }
};

struct Matmul {
  cublasComputeType_t compute;
  cudaDataType_t scale;
  std::int32_t transpose_a = CUBLAS_OP_N;
  std::int32_t transpose_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
  void* aux = nullptr;
  int64_t aux_leading = 0;

  bool has(cublasLtEpilogue_t part) const { return (epilogue & part) == part; }
};

struct Preference {
  std::uint64_t workspace = 0;
  std::uint32_t reduction_mask = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

template <class Own, class Handle>
Own& own(Handle handle) {
  return *reinterpret_cast<Own*>(handle);
}

template <class Handle, class Own>
cublasStatus_t create(Handle* handle, const Own& value) {
  *handle = reinterpret_cast<Handle>(new Own(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Own, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &own<Own>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, std::size_t size) {
  if (size != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, size);
  return CUBLAS_STATUS_SUCCESS;
}

bool is_valid(const Matmul& m, const Layout& a, const Layout& b, const Layout& d) {
  const auto [a_rows, a_k] =
      m.transpose_a == CUBLAS_OP_T ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
  const auto [b_k, b_columns] =
      m.transpose_b == CUBLAS_OP_T ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
  const bool is_wide = d.dtype == DType::f64;
  for (const Layout& each : {a, b, d}) {
    if (each.leading < each.rows || each.batch != d.batch) return false;
  }
  // The manual's table of types: the result may be f32 when the operands are 16-bit.
  if (a.dtype != b.dtype ||
      (d.dtype != a.dtype && (size_of(a.dtype) != 2 || d.dtype != DType::f32)))
    return false;
  if (m.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.dtype != DType::f32) return false;
  return a_rows == d.rows && b_columns == d.columns && a_k == b_k &&
         is_wide == (m.compute == CUBLAS_COMPUTE_64F) &&
         m.scale == (is_wide ? CUDA_R_64F : CUDA_R_32F) &&
         m.has(CUBLASLT_EPILOGUE_BIAS) == (m.bias != nullptr) &&
         (!m.has(CUBLASLT_EPILOGUE_GELU_AUX) ||
          (m.aux_leading % 8 == 0 && m.aux_leading >= d.rows));
}

double activated(const Matmul& m, double x) {
  if (m.has(CUBLASLT_EPILOGUE_RELU)) return std::max(x, 0.0);
  if (!m.has(CUBLASLT_EPILOGUE_GELU)) return x;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

struct Matrix {
  const Layout& layout;
  Numbers values;

  Matrix(const void* data, const Layout& own_layout)
      : layout(own_layout), values(data, layout.dtype, layout.extent()) {}
};

void multiply(const Matmul& m, double alpha, const Matrix& a, const Matrix& b, double beta,
              const Matrix& c, const Matrix& d) {
  const Layout& out = d.layout;
  const std::vector<double> left =
      a.values.read(a.layout.extent(), m.compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  const std::vector<double> right =
      b.values.read(b.layout.extent(), m.compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  std::optional<Numbers> bias;
  std::optional<Numbers> aux;
  if (m.bias != nullptr) bias.emplace(m.bias, out.dtype, out.rows);
  if (m.has(CUBLASLT_EPILOGUE_GELU_AUX))
    aux.emplace(m.aux, out.dtype, (out.columns - 1) * m.aux_leading + out.rows);
  const int64_t k_size = m.transpose_a == CUBLAS_OP_T ? a.layout.rows : a.layout.columns;
  for (int64_t i = 0; i < out.batch * out.columns * out.rows; ++i) {
    const int64_t matrix = i / out.rows / out.columns;
    const int64_t column = i / out.rows % out.columns;
    const int64_t row = i % out.rows;
    double sum = 0;
    for (int64_t k = 0; k < k_size; ++k)
      sum += left[a.layout.at(matrix, row, k, m.transpose_a == CUBLAS_OP_T)] *
             right[b.layout.at(matrix, k, column, m.transpose_b == CUBLAS_OP_T)];
    sum = alpha * sum + (beta != 0 ? beta * c.values[c.layout.at(matrix, row, column)] : 0) +
          (bias ? (*bias)[row] : 0);
    if (aux) aux->set(column * m.aux_leading + row, sum);
    d.values.set(out.at(matrix, row, column), activated(m, sum));
  }
}

// cuBLAS's fast kernels need each operand's columns to start and end on 16 bytes.
void count_matmul(const Matmul& m, const std::array<Layout, 3>& layouts, bool is_aligned,
                  bool reads_result) {
  const auto bytes = [](const Layout& x) {
    return static_cast<double>(x.batch * x.rows * x.columns * size_of(x.dtype));
  };
  const auto& [a, b, d] = layouts;
  for (const Layout& x : layouts)
    is_aligned = is_aligned && (x.rows | x.leading) * size_of(x.dtype) % 16 == 0;
  const int64_t k = m.transpose_a == CUBLAS_OP_T ? a.rows : a.columns;
  count_product(
      "cuBLASLt",
      bytes(a) + bytes(b) + bytes(d) * (reads_result || m.has(CUBLASLT_EPILOGUE_GELU_AUX) ? 2 : 1),
      2 * static_cast<double>(d.batch * d.rows * d.columns * k),
      is_aligned && size_of(a.dtype) == 2);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "the mock refused it"; }
std::size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, 0); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          int64_t leading) {
  const DType dtype = std::map<cudaDataType, DType>{
      {CUDA_R_16F, DType::f16},
      {CUDA_R_16BF, DType::bf16},
      {CUDA_R_32F, DType::f32},
      {CUDA_R_64F,
       DType::f64}}.at(type);
  return create(layout,
                Layout{dtype, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmul, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create(matmul, Matmul{compute, scale});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmul) {
  return destroy<Matmul>(matmul);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t which,
                                                const void* value, std::size_t size) {
  if (which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assign(own<Layout>(layout).batch, value, size);
  if (which == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return assign(own<Layout>(layout).batch_stride, value, size);
  return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmul,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void* value, std::size_t size) {
  auto& m = own<Matmul>(matmul);
  switch (which) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(m.transpose_a, value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(m.transpose_b, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(m.epilogue, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(m.bias, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER: return assign(m.aux, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD: return assign(m.aux_leading, value, size);
    default: return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void* value, std::size_t size) {
  auto& p = own<Preference>(preference);
  if (which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(p.workspace, value, size);
  if (which == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(p.reduction_mask, value, size);
  return assign(p.alignments.at(which - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), value, size);
}

// The algorithm that it gives relies on all the alignment and workspace that it was promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t matmul, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int /*wanted*/,
    cublasLtMatmulHeuristicResult_t results[], int* count) {
  ++machine().heuristic_queries;
  if (!is_valid(own<Matmul>(matmul), own<Layout>(a), own<Layout>(b), own<Layout>(d)))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (current_support() == Support::nothing) return CUBLAS_STATUS_NOT_SUPPORTED;
  *count =
      current_support() == Support::all || own<Matmul>(matmul).epilogue == CUBLASLT_EPILOGUE_DEFAULT
          ? 1
          : 0;
  results[0] = {
      .workspaceSize = std::min(machine().workspace_bytes, own<Preference>(preference).workspace),
      .state = CUBLAS_STATUS_SUCCESS};
  std::copy_n(own<Preference>(preference).alignments.begin(), 4, results[0].algo.data);
  results[0].algo.data[4] = results[0].workspaceSize;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t matmul,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  ++machine().library_calls;
  const auto& m = own<Matmul>(matmul);
  const std::array<const void*, 4> matrices{a, b, c, d};
  for (std::size_t i = 0; i < matrices.size(); ++i)
    require(is_aligned(matrices[i], algorithm->data[i]),
            "a matrix is less aligned than was promised");
  require(stream != nullptr && workspace_bytes >= algorithm->data[4],
          "cuBLASLt was given no stream, or too little workspace");
  if (!is_valid(m, own<Layout>(a_layout), own<Layout>(b_layout), own<Layout>(d_layout)))
    return CUBLAS_STATUS_INVALID_VALUE;
  const auto factor = [&](const void* value) {
    return kernels::Source{value, m.scale == CUDA_R_64F ? DType::f64 : DType::f32}[0];
  };
  const std::array layouts{own<Layout>(a_layout), own<Layout>(b_layout), own<Layout>(d_layout)};
  enqueue(
      stream, 'k', [=, added = own<Layout>(c_layout), alpha = factor(alpha), beta = factor(beta)] {
        if (machine().only_counts)
          return count_matmul(
              m, layouts, is_aligned(a, 16) && is_aligned(b, 16) && is_aligned(d, 16), beta != 0);
        use_workspace(workspace, workspace_bytes);
        multiply(m, alpha, {a, layouts[0]}, {b, layouts[1]}, beta, {c, added}, {d, layouts[2]});
      });
  return CUBLAS_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace stretto::emulator
