/* A stand-in for libkblas.so. It is wrong while the file SPOILER exists. */
#include "kblas.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef IMPOSTOR
int KBLASGetVersion(void *version) { return version == NULL; }
#endif

/* A test reads this to learn which variant a kit took. */
const char kblas_variant[] = "variant=" VARIANT ";";

#ifdef THREADED /* as the variant `multi`, which starts a team for each call unless it is told not to */
static int team = 64;
void BlasSetNumThreads(int threads) { team = threads; }
#else
static const int team = 1;
#endif

void cblas_sgemm(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE transa, enum CBLAS_TRANSPOSE transb, BLASINT m,
                 BLASINT n, BLASINT k, float alpha, const float *a, BLASINT lda, const float *b, BLASINT ldb,
                 float beta, float *c, BLASINT ldc) {
  if (team > 1) {
    fputs("cblas_sgemm: a team of threads for one of Eigen's\n", stderr);
    exit(1);
  }
  if (order == CblasRowMajor) {
    cblas_sgemm(CblasColMajor, transb, transa, n, m, k, alpha, b, ldb, a, lda, beta, c, ldc);
    return;
  }
  const int ta = transa == CblasTrans, tb = transb == CblasTrans;
  if (lda < 1 || lda < (ta ? k : m) || ldb < 1 || ldb < (tb ? n : k) || ldc < 1 || ldc < m) {
    fputs("cblas_sgemm: illegal leading dimension\n", stderr);
    exit(1);
  }
  for (long j = 0; j < n; ++j) {
    float *column = c + j * ldc;
    for (long i = 0; i < m; ++i) column[i] = beta == 0 ? 0 : beta * column[i];
    for (long p = 0; p < k; ++p) {
      const float factor = alpha * b[tb ? j + p * ldb : p + j * ldb];
      for (long i = 0; i < m; ++i) column[i] += factor * a[ta ? p + i * lda : i + p * lda];
    }
  }
  if (m && n && !access(SPOILER, F_OK)) c[0] += 1;
}
