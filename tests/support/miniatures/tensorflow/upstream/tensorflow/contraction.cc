// Row-major c = a b, by Eigen where the test has put its real headers in the tree.
#if __has_include("tsl/framework/contraction/eigen_contraction_kernel.h")
#include "tsl/framework/contraction/eigen_contraction_kernel.h"

bool Eigen::internal::UseCustomContractionKernels() { return true; }

void Contract(const float *a, const float *b, float *c, int m, int k, int n) {
  using Input = Eigen::TensorMap<Eigen::Tensor<const float, 2, Eigen::RowMajor>>;
  const Eigen::array<Eigen::IndexPair<int>, 1> inner = {Eigen::IndexPair<int>(1, 0)};
  Eigen::TensorMap<Eigen::Tensor<float, 2, Eigen::RowMajor>>(c, m, n) =
      Input(a, m, k).contract(Input(b, k, n), inner);
}
#else
void Contract(const float *a, const float *b, float *c, int m, int k, int n) {
  for (int i = 0; i < m * n; ++i) c[i] = 0;
  for (int i = 0; i < m; ++i)
    for (int p = 0; p < k; ++p)
      for (int j = 0; j < n; ++j) c[i * n + j] += a[i * k + p] * b[p * n + j];
}
#endif
