/* KBLAS and OpenBLAS. Their headers share an include guard, so only one can be used. */
#ifdef SGEMM_OPENBLAS
#include "cblas.h"
#define cblas_sgemm scipy_cblas_sgemm /* the scipy-openblas32 wheel puts a prefix on its names */
#else
#include "kblas.h"
#endif

#include "backend.h"

sgemm_status sgemm_backend_run(const struct sgemm_product *p) {
  cblas_sgemm(CblasColMajor, p->transpose_a ? CblasTrans : CblasNoTrans,
              p->transpose_b ? CblasTrans : CblasNoTrans, p->m, p->n, p->k, p->alpha, p->a, p->lda, p->b, p->ldb,
              p->beta, p->c, p->ldc);
  return SGEMM_OK;
}
