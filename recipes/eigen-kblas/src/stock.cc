// The baseline: the same contraction without the patched header.
#include "unsupported/Eigen/CXX11/Tensor"

void stock_contract(int n, const float* a, const float* b, float* c) {
  const Eigen::TensorMap<Eigen::Tensor<const float, 2>> left(a, n, n), right(b, n, n);
  const Eigen::array<Eigen::IndexPair<int>, 1> over = {{{1, 0}}};
  Eigen::TensorMap<Eigen::Tensor<float, 2>>(c, n, n) = left.contract(right, over);
}
