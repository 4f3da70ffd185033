// What the float and int8 halves share. They are two files so that they compile side by side.
#ifndef EIGEN_KBLAS_CONTRACT_H
#define EIGEN_KBLAS_CONTRACT_H

#include <algorithm>
#include <new>

#define EIGEN_USE_THREADS
#include "eigen_kblas.h"
#include "tsl/framework/contraction/eigen_contraction_kernel.h"

struct eigen_kblas_pool {
  explicit eigen_kblas_pool(int count) : threads(count), device(&threads, count) {}

  Eigen::ThreadPool threads;
  Eigen::ThreadPoolDevice device;
};

template <typename Scalar>
using Matrix = Eigen::TensorMap<Eigen::Tensor<Scalar, 2, Eigen::ColMajor>, Eigen::Unaligned>;

template <typename A, typename B, typename C>
eigen_kblas_status contract(eigen_kblas_pool* pool, bool transpose_a, bool transpose_b, int m, int n, int k,
                            const A* a, const B* b, C* c) {
  if (m < 0 || n < 0 || k < 0) return EIGEN_KBLAS_BAD_ARGUMENT;
  if (m == 0 || n == 0) return EIGEN_KBLAS_OK;
  if (!c || (k > 0 && (!a || !b))) return EIGEN_KBLAS_BAD_ARGUMENT;

  Matrix<C> product(c, m, n);
  if (k == 0) {  // with a custom kernel, Eigen would leave c unwritten
    std::fill_n(c, product.size(), C(0));
    return EIGEN_KBLAS_OK;
  }
  const Matrix<const A> left(a, transpose_a ? k : m, transpose_a ? m : k);
  const Matrix<const B> right(b, transpose_b ? n : k, transpose_b ? k : n);
  const Eigen::array<Eigen::IndexPair<int>, 1> over = {{{transpose_a ? 0 : 1, transpose_b ? 1 : 0}}};
  try {
    if (pool) {
      product.device(pool->device) = left.contract(right, over);
    } else {
      product = left.contract(right, over);
    }
  } catch (const std::bad_alloc&) {
    return EIGEN_KBLAS_NO_MEMORY;
  }
  return EIGEN_KBLAS_OK;
}

#endif
