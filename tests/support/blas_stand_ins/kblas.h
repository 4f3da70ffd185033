/* A stand-in for the part of KML's kblas.h that the recipes use, with the real one's guard and types. */
#ifndef CBLAS_H
#define CBLAS_H

#ifdef __cplusplus
extern "C" {
#endif

typedef int BLASINT;
typedef enum CBLAS_ORDER { CblasRowMajor = 101, CblasColMajor } CBLAS_ORDER;
typedef enum CBLAS_TRANSPOSE { CblasNoTrans = 111, CblasTrans } CBLAS_TRANSPOSE;

void BlasSetNumThreads(int threads);
void cblas_sgemm(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE transa, enum CBLAS_TRANSPOSE transb, BLASINT m,
                 BLASINT n, BLASINT k, float alpha, const float *a, BLASINT lda, const float *b, BLASINT ldb,
                 float beta, float *c, BLASINT ldc);

#ifdef __cplusplus
}
#endif

#endif
