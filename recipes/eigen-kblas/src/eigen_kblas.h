/* Matrix products by Eigen's tensor contraction, with float blocks multiplied by the kit's BLAS. */
#ifndef EIGEN_KBLAS_H
#define EIGEN_KBLAS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { EIGEN_KBLAS_OK, EIGEN_KBLAS_BAD_ARGUMENT, EIGEN_KBLAS_NO_MEMORY } eigen_kblas_status;
typedef enum { EIGEN_KBLAS_COL_MAJOR, EIGEN_KBLAS_ROW_MAJOR } eigen_kblas_layout;
typedef struct eigen_kblas_pool eigen_kblas_pool;

/* NULL if `threads` is below 1 or memory runs out. Several callers may use one pool at the same time. */
eigen_kblas_pool *eigen_kblas_pool_create(int threads);
void eigen_kblas_pool_destroy(eigen_kblas_pool *pool);

/* c (m x n) = a (m x k) times b (k x n). A transposed operand is stored with its two sizes exchanged.
 * The matrices are dense, need no special alignment, and c overlaps neither input.
 * With a NULL pool the calling thread does the work. */
eigen_kblas_status eigen_kblas_contract(eigen_kblas_pool *pool, eigen_kblas_layout layout, int transpose_a,
                                        int transpose_b, int m, int n, int k, const float *a, const float *b,
                                        float *c);

/* The same for column-major 8-bit matrices. It is exact, and does not use the BLAS. */
eigen_kblas_status eigen_kblas_contract_int8(eigen_kblas_pool *pool, int transpose_a, int transpose_b, int m,
                                             int n, int k, const int8_t *a, const uint8_t *b, int32_t *c);

#ifdef __cplusplus
}
#endif

#endif
