// Checks the patched header as a program uses it. Eigen hands such tensors to the BLAS without packing them.
#include "cases.h"
#include "tsl/framework/contraction/eigen_contraction_kernel.h"

namespace {

template <int Layout>
bool contract(const Case& c, const float* a, const float* b, float* product) {
  using Tensor = Eigen::Tensor<float, 2, Layout>;
  Tensor left(c.transpose_a ? c.k : c.m, c.transpose_a ? c.m : c.k);
  Tensor right(c.transpose_b ? c.n : c.k, c.transpose_b ? c.k : c.n);
  std::copy_n(a, left.size(), left.data());
  std::copy_n(b, right.size(), right.data());
  const Eigen::array<Eigen::IndexPair<int>, 1> over = {{{c.transpose_a ? 0 : 1, c.transpose_b ? 1 : 0}}};
  Eigen::TensorMap<Tensor>(product, c.m, c.n) = left.contract(right, over);
  return true;
}

}  // namespace

int main() {
  Tally tally;
  run_cases<float, float, float>(tally, false, kWide, kNarrow, contract<Eigen::ColMajor>);
  run_cases<float, float, float>(tally, true, kWide, kNarrow, contract<Eigen::RowMajor>);
  return tally.report();
}
