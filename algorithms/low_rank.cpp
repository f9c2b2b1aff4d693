#include "algorithms/low_rank.h"

#define EIGEN_DONT_PARALLELIZE
#define EIGEN_DONT_VECTORIZE  // it runs once, and builds much faster so
#include <Eigen/Eigenvalues>

#include "stretto/autograd/ops.h"

namespace stretto::detail {

std::pair<Tensor, Tensor> eigenpairs(const Tensor& symmetric) {
  const int64_t size = symmetric.size(0);
  const Tensor values = symmetric.to(Device::cpu()).to(DType::f32).contiguous();
  const Eigen::MatrixXf copy = Eigen::Map<Eigen::MatrixXf>(values.data<float>(), size, size);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> solver(copy);
  const auto first = [](const float* data, int64_t count) {
    return tensor(std::vector(data, data + count));
  };
  return {first(solver.eigenvalues().data(), size),
          first(solver.eigenvectors().data(), size * size).view({size, size})};
}

// The left singular vectors are the eigenvectors of the smaller Gram matrix.
std::pair<Tensor, Tensor> low_rank_factors(const Tensor& matrix, int64_t rank) {
  const int64_t rows = matrix.size(0);
  if (rows > matrix.size(1)) {
    const auto [left, right] = low_rank_factors(matrix.t(), rank);
    return {right.t(), left.t()};
  }
  const Tensor values = matrix.detach().to(Device::cpu()).to(DType::f32);
  const auto [squares, directions] = eigenpairs(matmul(values, values.t()));
  const Tensor vectors = directions.slice(0, rows - rank);
  const Tensor scales = pow(clamp_min(squares.slice(0, rows - rank), 1e-20), 0.25).unsqueeze(1);
  return {(vectors * scales).t(), matmul(vectors, values) / scales};
}

}  // namespace stretto::detail
