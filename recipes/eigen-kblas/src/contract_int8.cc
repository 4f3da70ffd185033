#include "contract.h"

eigen_kblas_status eigen_kblas_contract_int8(eigen_kblas_pool* pool, int transpose_a, int transpose_b, int m,
                                             int n, int k, const int8_t* a, const uint8_t* b, int32_t* c) {
  return contract(pool, transpose_a, transpose_b, m, n, k, reinterpret_cast<const Eigen::QInt8*>(a),
                  reinterpret_cast<const Eigen::QUInt8*>(b), reinterpret_cast<Eigen::QInt32*>(c));
}
