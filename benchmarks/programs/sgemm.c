/* The best of ten timings of OpenBLAS on all cores. It does PRODUCTS products, and counts nine. */
#include <cblas.h>
#include <stdio.h>
#include <time.h>

enum { N = 256 };
static float a[N * N], c[N * N];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(void) {
  for (int i = 0; i < N * N; ++i) a[i] = i % 7;
  double best = 1e9;
  for (int timing = 0; timing < 10; ++timing) {
    const double start = now();
    for (int product = 0; product < PRODUCTS; ++product)
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, a, N, a, N, 0, c, N);
    const double seconds = now() - start;
    if (seconds < best) best = seconds;
  }
  printf("%.3f GFLOPS\n", 9 * 2e-9 * N * N * N / best);
}
