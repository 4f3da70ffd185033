// Prints what benchdnn does. Any problem that is no matrix shape stands for an 8x8 product.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>  // so that it needs its compiler's libstdc++
#include <vector>

#include "oneapi/dnnl/dnnl.h"

static bool own_template = false;

static bool Passes(const char *problem, bool timed) {
  int m = 8, k = 8, n = 8;
  std::sscanf(problem, "%dx%d:%*dx%d", &m, &k, &n);
  std::vector<float> a(m * k, 2), b(k * n, 3), c(m * n);
  const auto start = std::chrono::steady_clock::now();
  const char *name = dnnl_matmul_primitive_desc_create(a.data(), b.data(), c.data(), m, k, n);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  const double gflops = 2.0 * m * k * n / time.count();
  if (timed && own_template) std::printf("gflops,%g\n", gflops);
  if (timed && !own_template)
    std::printf("Output template: perf,%%prb%%,%%-time%%,%%-Gflops%%\nperf,%s,%g,%g\n", problem, time.count() / 1e6, gflops);
  std::printf("create: %s\noneDNN implementation: %s\n", problem, name);
  return timed || c == std::vector<float>(m * n, 6.0f * k);
}

int main(int count, char **arguments) {
  int tests = 0, passed = 0, skipped = 0, layouts = 1;
  bool timed = false;
  for (int i = 1; i < count; ++i) {
    const char *word = arguments[i];
    if (!std::strcmp(word, "--mode=P")) timed = true;
    if (!std::strncmp(word, "--perf-template=", 16)) own_template = true;
    if (!std::strcmp(word, "--wtag=ab,ba")) layouts = 2;
    if (!std::strncmp(word, "--batch=", 8)) {
      static char problem[64];
      FILE *batch = std::fopen(word + 8, "r");
      if (!batch || std::fscanf(batch, "%63s", problem) != 1) return 1;
      word = problem;
    }
    if (!std::strcmp(word, "crash")) std::_Exit(139);
    for (int layout = 0; *word != '-' && layout < layouts; ++layout) {
      const bool skip = !std::strcmp(word, "unsupported"), pass = !skip && Passes(word, timed);
      std::printf("%d:%s __REPRO: %s\n", tests++, skip ? "SKIPPED" : pass ? "PASSED" : "FAILED", word);
      passed += pass, skipped += skip;
    }
  }
  const int failed = tests - passed - skipped;
  std::printf("tests:%d passed:%d skipped:%d mistrusted:0 unimplemented:0 invalid_arguments:0 failed:%d "
              "listed:0\n", tests, passed, skipped, failed);
  return failed > 0;
}
