#include "algorithms/low_rank.h"

#define EIGEN_DONT_PARALLELIZE
#define EIGEN_DONT_VECTORIZE  // it runs once, and builds much faster so
#include <Eigen/Eigenvalues>

#include "stretto/autograd/ops.h"

namespace stretto::detail {

// The left singular vectors are the eigenvectors of the smaller Gram matrix.
std::pair<Tensor, Tensor> low_rank_factors(const Tensor& matrix, int64_t rank) {
  const int64_t rows = matrix.size(0);
  if (rows > matrix.size(1)) {
    const auto [left, right] = low_rank_factors(matrix.t(), rank);
    return {right.t(), left.t()};
  }
  const Tensor values = matrix.detach().to(Device::cpu()).to(DType::f32);
  const Tensor gram = matmul(values, values.t());
  const Eigen::MatrixXf copy = Eigen::Map<Eigen::MatrixXf>(gram.data<float>(), rows, rows);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> solver(copy);
  // They come in rising order, a column after a column.
  const auto last = [&](const float* data, int64_t width) {
    return tensor(std::vector(data + (rows - rank) * width, data + rows * width))
        .view({rank, width});
  };
  const Tensor vectors = last(solver.eigenvectors().data(), rows);
  const Tensor scales = pow(clamp_min(last(solver.eigenvalues().data(), 1), 1e-20), 0.25);
  return {(vectors * scales).t(), matmul(vectors, values) / scales};
}

}  // namespace stretto::detail
