/* Single-precision matrix products, the same over OpenBLAS, KBLAS, KuDNN and cuBLAS.
 * Matrices are in host memory, C overlaps no input, and any thread may call. */
#ifndef SGEMM_H
#define SGEMM_H

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { SGEMM_OK, SGEMM_BAD_ARGUMENT, SGEMM_BACKEND_FAILED } sgemm_status;

/* C (m x n) = A (m x k) times B (k x n), all dense and row-major. */
sgemm_status matrix_multiply(const float *A, const float *B, float *C, int m, int n, int k);

/* C = alpha op(A) op(B) + beta C, column-major, as in BLAS: op(A) is m x k, op(B) is k x n, and
 * `transa` and `transb` are 'N' or 'T'. With beta = 0, C need not be initialised. */
sgemm_status sgemm_colmajor(char transa, char transb, int m, int n, int k, float alpha, const float *A, int lda,
                            const float *B, int ldb, float beta, float *C, int ldc);

/* "openblas", "kblas", "kudnn" or "cublas". */
const char *sgemm_backend(void);

/* Why this thread's last failed call failed. */
const char *sgemm_error(void);

#ifdef __cplusplus
}
#endif

#endif
