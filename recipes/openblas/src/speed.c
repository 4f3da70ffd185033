// Times a square cblas_sgemm, and fails if the product is wrong. Usage: speed [SIZE]
#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

// Small whole numbers, so that every sum is exact in any order.
static float *random_matrix(size_t n) {
  float *matrix = malloc(n * n * sizeof *matrix);
  if (!matrix) abort();
  for (size_t i = 0; i < n * n; i++) matrix[i] = rand() % 9 - 4;
  return matrix;
}

static void apply(size_t n, const float *matrix, const double *vector, double *result) {
  for (size_t row = 0; row < n; row++) {
    result[row] = 0;
    for (size_t column = 0; column < n; column++) result[row] += matrix[row * n + column] * vector[column];
  }
}

// Freivalds' test: if C = AB, then Cx = A(Bx). It reads every element, in quadratic time.
static int is_product(size_t n, const float *a, const float *b, const float *c) {
  double x[n], bx[n], abx[n], cx[n];
  for (size_t i = 0; i < n; i++) x[i] = 1 + rand() % 1000;
  apply(n, b, x, bx);
  apply(n, a, bx, abx);
  apply(n, c, x, cx);
  for (size_t i = 0; i < n; i++)
    if (abx[i] != cx[i]) return 0;
  return 1;
}

int main(int argc, char **argv) {
  const char *threads[] = {"none", "pthreads", "OpenMP"};
  int n = argc > 1 ? atoi(argv[1]) : 2000;
  float *a = random_matrix(n), *b = random_matrix(n), *c = random_matrix(n);
  double best = INFINITY;
  for (int round = 0; round < 5; round++) {
    double start = now();
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
    best = fmin(best, now() - start);
  }
  printf("kernels: %s, threads: %s\n", openblas_get_corename(), threads[openblas_get_parallel()]);
  if (!is_product(n, a, b, c)) {
    puts("error: the product is wrong");
    return 1;
  }
  printf("%.2f GFLOPS\n", 2e-9 * n * n * n / best);
  return 0;
}
