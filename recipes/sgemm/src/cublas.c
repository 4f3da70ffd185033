/* cuBLAS on the caller's current device. There is no device code here, so nvcc is not needed. */
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <pthread.h>

#include "backend.h"

/* A handle takes milliseconds to make, so one is kept. It belongs to a device, and to one caller at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cublasHandle_t handle;
static int handle_device = -1;

static bool cuda_ok(cudaError_t error, const char *call) {
  if (error != cudaSuccess) sgemm_fail(SGEMM_BACKEND_FAILED, call, cudaGetErrorString(error));
  return error == cudaSuccess;
}

static bool cublas_ok(cublasStatus_t status, const char *call) {
  if (status != CUBLAS_STATUS_SUCCESS) sgemm_fail(SGEMM_BACKEND_FAILED, call, cublasGetStatusString(status));
  return status == CUBLAS_STATUS_SUCCESS;
}

static bool have_handle(void) {
  int device;
  if (!cuda_ok(cudaGetDevice(&device), "cudaGetDevice")) return false;
  if (device == handle_device) return true;
  if (handle_device >= 0) cublasDestroy(handle);
  handle_device = cublas_ok(cublasCreate(&handle), "cublasCreate") ? device : -1;
  return handle_device >= 0;
}

static bool allocate(float **matrix, int rows, int columns) {
  return cuda_ok(cudaMalloc((void **)matrix, sizeof(float) * rows * columns), "cudaMalloc");
}

/* On the device, a matrix is dense. */
static bool upload(float *device, const float *host, int rows, int columns, int ld) {
  return cublas_ok(cublasSetMatrix(rows, columns, sizeof(float), host, ld, device, rows), "cublasSetMatrix");
}

sgemm_status sgemm_backend_run(const struct sgemm_product *p) {
  const int a_rows = p->transpose_a ? p->k : p->m, a_columns = p->transpose_a ? p->m : p->k;
  const int b_rows = p->transpose_b ? p->n : p->k, b_columns = p->transpose_b ? p->k : p->n;
  float *a = NULL, *b = NULL, *c = NULL;
  pthread_mutex_lock(&lock);
  const bool done =
      have_handle() && allocate(&a, p->m, p->k) && allocate(&b, p->k, p->n) && allocate(&c, p->m, p->n) &&
      upload(a, p->a, a_rows, a_columns, p->lda) && upload(b, p->b, b_rows, b_columns, p->ldb) &&
      (p->beta == 0 || upload(c, p->c, p->m, p->n, p->ldc)) &&
      cublas_ok(cublasSgemm(handle, p->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                            p->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N, p->m, p->n, p->k, &p->alpha, a, a_rows, b,
                            b_rows, &p->beta, c, p->m),
                "cublasSgemm") &&
      cublas_ok(cublasGetMatrix(p->m, p->n, sizeof(float), c, p->m, p->c, p->ldc), "cublasGetMatrix");
  cudaFree(a);
  cudaFree(b);
  cudaFree(c);
  pthread_mutex_unlock(&lock);
  return done ? SGEMM_OK : SGEMM_BACKEND_FAILED;
}
