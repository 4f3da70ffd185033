/* Arguments and empty products are settled here: the vendors differ on them, and some end the process. */
#include <stddef.h>
#include <stdio.h>

#include "backend.h"

static _Thread_local char last_error[256];

const char *sgemm_backend(void) { return SGEMM_BACKEND; }

const char *sgemm_error(void) { return last_error; }

sgemm_status sgemm_fail(sgemm_status status, const char *subject, const char *cause) {
  snprintf(last_error, sizeof last_error, "%s: %s", subject, cause);
  return status;
}

static sgemm_status refuse(const char *argument, const char *cause) {
  return sgemm_fail(SGEMM_BAD_ARGUMENT, argument, cause);
}

static bool is_transposed(char letter) { return letter == 'T' || letter == 't'; }

static bool is_known(char letter) { return letter == 'N' || letter == 'n' || is_transposed(letter); }

static void scale(int m, int n, float beta, float *c, int ldc) {
  for (int j = 0; j < n; ++j) {
    float *column = c + (size_t)j * ldc;
    for (int i = 0; i < m; ++i) column[i] = beta == 0 ? 0 : beta * column[i];
  }
}

sgemm_status sgemm_colmajor(char transa, char transb, int m, int n, int k, float alpha, const float *A, int lda,
                            const float *B, int ldb, float beta, float *C, int ldc) {
  const bool transpose_a = is_transposed(transa), transpose_b = is_transposed(transb);
  if (!is_known(transa)) return refuse("transa", "is neither 'N' nor 'T'");
  if (!is_known(transb)) return refuse("transb", "is neither 'N' nor 'T'");
  if (m < 0 || n < 0 || k < 0) return refuse("m, n or k", "is negative");
  if (lda < (transpose_a ? k : m)) return refuse("lda", "is less than the rows of A");
  if (ldb < (transpose_b ? n : k)) return refuse("ldb", "is less than the rows of B");
  if (ldc < m) return refuse("ldc", "is less than m");
  if (m == 0 || n == 0) return SGEMM_OK;
  if (!C) return refuse("C", "is NULL");
  if (k == 0 || alpha == 0) {
    scale(m, n, beta, C, ldc);
    return SGEMM_OK;
  }
  if (!A || !B) return refuse("A or B", "is NULL");
  const struct sgemm_product product = {transpose_a, transpose_b, m, n, k, lda, ldb, ldc, alpha, beta, A, B, C};
  return sgemm_backend_run(&product);
}

sgemm_status matrix_multiply(const float *A, const float *B, float *C, int m, int n, int k) {
  /* Read as column-major, each matrix is its own transpose: C' = B' A'. */
  return sgemm_colmajor('N', 'N', n, m, k, 1, B, n, A, k, 0, C, n);
}
