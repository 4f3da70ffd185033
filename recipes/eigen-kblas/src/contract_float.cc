#include "contract.h"

eigen_kblas_pool* eigen_kblas_pool_create(int threads) {
  try {
    return threads < 1 ? nullptr : new eigen_kblas_pool(threads);
  } catch (const std::exception&) {
    return nullptr;
  }
}

void eigen_kblas_pool_destroy(eigen_kblas_pool* pool) { delete pool; }

eigen_kblas_status eigen_kblas_contract(eigen_kblas_pool* pool, eigen_kblas_layout layout, int transpose_a,
                                        int transpose_b, int m, int n, int k, const float* a, const float* b,
                                        float* c) {
  switch (layout) {
    case EIGEN_KBLAS_COL_MAJOR:
      return contract(pool, transpose_a, transpose_b, m, n, k, a, b, c);
    case EIGEN_KBLAS_ROW_MAJOR:  // read as column-major, each matrix is its own transpose: c' = b' a'
      return contract(pool, transpose_b, transpose_a, n, m, k, b, a, c);
  }
  return EIGEN_KBLAS_BAD_ARGUMENT;
}
