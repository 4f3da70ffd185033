/* What each back end implements. */
#ifndef SGEMM_BACKEND_H
#define SGEMM_BACKEND_H

#include <stdbool.h>

#include "sgemm.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

/* The arguments of sgemm_colmajor: valid, with no size of 0 and alpha not 0. */
struct sgemm_product {
  bool transpose_a, transpose_b;
  int m, n, k, lda, ldb, ldc;
  float alpha, beta;
  const float *a, *b;
  float *c;
};

sgemm_status sgemm_backend_run(const struct sgemm_product *product);

/* Keeps the cause for sgemm_error(), and returns `status`. */
sgemm_status sgemm_fail(sgemm_status status, const char *subject, const char *cause);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
