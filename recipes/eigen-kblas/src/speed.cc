// One thread's GFLOPS beside stock Eigen's: speed [N]
#include <cmath>
#include <cstdlib>
#include <ctime>

#include "cases.h"
#include "eigen_kblas.h"

#define QUOTED(...) #__VA_ARGS__
#define TEXT_OF(macro) QUOTED(macro)

void stock_contract(int n, const float* a, const float* b, float* c);

namespace {

// This thread's processor time, which other jobs on a build host hardly disturb.
double seconds() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

// The best of as many runs as fit in a quarter of a second.
template <typename Product>
double gflops(int n, Product product) {
  const double end = seconds() + 0.25;
  double best = HUGE_VAL;
  do {
    const double start = seconds();
    product();
    best = std::fmin(best, seconds() - start);
  } while (seconds() < end);
  return 2e-9 * n * n * n / best;
}

}  // namespace

int main(int argc, char** argv) {
  const int n = argc > 1 ? std::atoi(argv[1]) : 512;
  if (n < 2 || n > 2048) {  // beyond that, the sums could stop being exact
    std::fputs("usage: speed [N], with N from 2 to 2048\n", stderr);
    return 2;
  }
  setenv("EIGEN_KBLAS_BLAS_THREADS", "1", 1);  // no work may go to a thread that is not timed
  std::minstd_rand random(1);
  const auto a = random_values<float>(n * n, kWide, random), b = random_values<float>(n * n, kNarrow, random);
  std::vector<float> ours(n * n), theirs(n * n);
  const double swapped = gflops(n, [&] {
    eigen_kblas_contract(nullptr, EIGEN_KBLAS_COL_MAJOR, 0, 0, n, n, n, a.data(), b.data(), ours.data());
  });
  const double stock = gflops(n, [&] { stock_contract(n, a.data(), b.data(), theirs.data()); });
  if (ours != theirs) {
    std::puts("FAILED: the result differs from stock Eigen's");
    return 1;
  }
  std::printf("%d x %d x %d, one thread\n", n, n, n);
  std::printf("swapped: %.3f GFLOPS (%s)\n", swapped, TEXT_OF(SWAPPED_FLAGS));
  std::printf("stock: %.3f GFLOPS (%s)\n", stock, TEXT_OF(STOCK_FLAGS));
  return 0;
}
