/* The kit's checks: check known | shapes | threads | speed N */
#define _POSIX_C_SOURCE 200809L
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "sgemm.h"

enum { SHAPES = 200, THREADS = 4, SHAPES_PER_THREAD = 10 };

/* Not exit(): that would unload the vendor's library under the threads that still use it. */
static _Noreturn void fail(const char *cause) {
  flockfile(stdout); /* one thread speaks */
  printf("FAILED: %s\n", cause);
  fflush(stdout);
  _Exit(1);
}

static void insist(sgemm_status status) {
  if (status != SGEMM_OK) fail(sgemm_error());
}

/* Not rand(): every host must see the same cases. */
static int below(uint64_t *seed, int limit) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  return (int)((*seed >> 33) % limit);
}

static float *random_values(uint64_t *seed, size_t count) {
  float *values = malloc(sizeof(float) * (count + 1));
  if (!values) fail("out of memory");
  for (size_t i = 0; i < count; ++i) values[i] = below(seed, 1 << 24) / (float)(1 << 23) - 1;
  return values;
}

/* An operand as the plain loop reads it. */
struct view {
  const float *values;
  size_t row_step, column_step;
};

/* Within the rounding that any order of float sums allows; TF32 or bfloat16 arithmetic is not. */
static bool is_right(float found, struct view a, struct view b, int i, int j, int k, float alpha, double added) {
  double sum = 0, magnitude = 0;
  for (int p = 0; p < k; ++p) {
    const double left = a.values[i * a.row_step + p * a.column_step];
    const double term = alpha * left * b.values[p * b.row_step + j * b.column_step];
    sum += term;
    magnitude += fabs(term);
  }
  return fabs(found - (sum + added)) <= (k + 3) * (double)FLT_EPSILON * (magnitude + fabs(added));
}

/* One size in five is 0, 1 or 2, where libraries take other paths. */
static int random_size(uint64_t *seed) { return below(seed, 5) ? 1 + below(seed, 70) : below(seed, 3); }

static bool row_major_case(uint64_t *seed) {
  const int m = random_size(seed), n = random_size(seed), k = random_size(seed);
  float *a = random_values(seed, m * k), *b = random_values(seed, k * n), *c = random_values(seed, m * n);
  insist(matrix_multiply(a, b, c, m, n, k));
  int wrong = 0;
  for (int i = 0; i < m * n; ++i) {
    wrong += !is_right(c[i], (struct view){a, k, 1}, (struct view){b, n, 1}, i / n, i % n, k, 1, 0);
  }
  if (wrong) printf("FAILED matrix_multiply m=%d n=%d k=%d: %d wrong values\n", m, n, k, wrong);
  free(a), free(b), free(c);
  return !wrong;
}

static bool column_major_case(uint64_t *seed) {
  static const float alphas[] = {1, 1, -0.75f, 2.5f}, betas[] = {0, 0, 1, -0.5f};
  const int m = random_size(seed), n = random_size(seed), k = random_size(seed);
  const bool ta = below(seed, 2), tb = below(seed, 2);
  const float alpha = alphas[below(seed, 4)], beta = betas[below(seed, 4)];
  const int lda = (ta ? k : m) + 3 * below(seed, 2), ldb = (tb ? n : k) + 5 * below(seed, 2);
  const int ldc = m + 2 * below(seed, 2);
  float *a = random_values(seed, lda * (ta ? m : k)), *b = random_values(seed, ldb * (tb ? k : n));
  float *before = random_values(seed, ldc * n), *c = random_values(seed, ldc * n);
  /* With beta = 0, what C held must not matter. */
  for (int i = 0; i < ldc * n; ++i) c[i] = beta == 0 && i % ldc < m ? NAN : before[i];
  insist(sgemm_colmajor("NT"[ta], "NT"[tb], m, n, k, alpha, a, lda, b, ldb, beta, c, ldc));

  const struct view op_a = {a, ta ? lda : 1, ta ? 1 : lda}, op_b = {b, tb ? ldb : 1, tb ? 1 : ldb};
  int wrong = 0;
  for (int i = 0; i < ldc * n; ++i) {
    const bool padding = i % ldc >= m;
    wrong += padding ? c[i] != before[i]
                     : !is_right(c[i], op_a, op_b, i % ldc, i / ldc, k, alpha, (double)beta * before[i]);
  }
  if (wrong) {
    printf("FAILED sgemm_colmajor %c%c m=%d n=%d k=%d alpha=%g beta=%g lda=%d ldb=%d ldc=%d: %d wrong values\n",
           "NT"[ta], "NT"[tb], m, n, k, alpha, beta, lda, ldb, ldc, wrong);
  }
  free(a), free(b), free(before), free(c);
  return !wrong;
}

struct batch {
  uint64_t seed;
  int total, passed;
};

static void *run_batch(void *argument) {
  struct batch *batch = argument;
  for (int i = 0; i < batch->total; ++i) {
    batch->passed += i % 4 ? column_major_case(&batch->seed) : row_major_case(&batch->seed);
  }
  return NULL;
}

static int report(int passed, int total) {
  printf("%d of %d passed\n", passed, total);
  return passed != total;
}

static int shapes(void) {
  struct batch batch = {1, SHAPES, 0};
  run_batch(&batch);
  return report(batch.passed, batch.total);
}

static int threads(void) {
  pthread_t callers[THREADS];
  struct batch batches[THREADS];
  int started = 0, passed = 0;
  for (; started < THREADS; ++started) {
    batches[started] = (struct batch){2 + started, SHAPES_PER_THREAD, 0};
    if (pthread_create(&callers[started], NULL, run_batch, &batches[started])) break;
  }
  for (int i = 0; i < started; ++i) {
    pthread_join(callers[i], NULL);
    passed += batches[i].passed;
  }
  return report(passed, THREADS * SHAPES_PER_THREAD);
}

static void print_product(const char *name, const float *c) {
  printf("%s: %g %g %g %g %g %g\n", name, c[0], c[1], c[2], c[3], c[4], c[5]);
}

/* The recipe holds the answers. */
static int known(void) {
  const float counting[] = {0, 1, 2, 3, 4, 5};
  float c[6];
  insist(sgemm_colmajor('N', 'N', 3, 2, 2, 1, counting, 3, counting, 2, 0, c, 3));
  print_product("NN", c);
  insist(sgemm_colmajor('T', 'T', 3, 2, 2, 1, counting, 2, counting, 2, 0, c, 3));
  print_product("TT", c);
  insist(matrix_multiply(counting, counting, c, 3, 2, 2));
  print_product("row-major", c);
  return 0;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* The best of as many runs as fit in half a second, so that an emulator does just one. */
static int speed(int n) {
  uint64_t seed = 1;
  const size_t count = (size_t)n * n;
  float *a = random_values(&seed, count), *b = random_values(&seed, count), *c = random_values(&seed, count);
  insist(matrix_multiply(a, b, c, 2, 2, 2)); /* the first call starts the library */
  const double end = now() + 0.5;
  double best = INFINITY;
  do {
    const double start = now();
    insist(matrix_multiply(a, b, c, n, n, n));
    best = fmin(best, now() - start);
  } while (now() < end);
  int wrong = 0;
  for (int sample = 0; sample < 100; ++sample) {
    const int i = below(&seed, n), j = below(&seed, n);
    wrong += !is_right(c[(size_t)i * n + j], (struct view){a, n, 1}, (struct view){b, n, 1}, i, j, n, 1, 0);
  }
  if (wrong) {
    printf("FAILED: %d of 100 sampled values are wrong\n", wrong);
  } else {
    printf("%s, %d x %d x %d: %.3f GFLOPS\n", sgemm_backend(), n, n, n, 2e-9 * n * n * n / best);
  }
  free(a), free(b), free(c);
  return wrong != 0;
}

int main(int argc, char **argv) {
  if (argc == 2 && !strcmp(argv[1], "known")) return known();
  if (argc == 2 && !strcmp(argv[1], "shapes")) return shapes();
  if (argc == 2 && !strcmp(argv[1], "threads")) return threads();
  if (argc == 3 && !strcmp(argv[1], "speed") && atoi(argv[2]) >= 2) return speed(atoi(argv[2]));
  fputs("usage: check known | shapes | threads | speed N\n", stderr);
  return 2;
}
