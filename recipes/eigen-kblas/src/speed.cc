// One thread's GFLOPS beside stock Eigen's: speed [N]
#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "cases.h"
#include "eigen_kblas.h"

void stock_contract(int n, const float* a, const float* b, float* c);

namespace {

// The best of as many runs as fit in a quarter of a second, so that an emulator does just one.
template <typename Product>
double gflops(int n, Product product) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::milliseconds(250);
  auto best = Clock::duration::max();
  do {
    const auto start = Clock::now();
    product();
    best = std::min(best, Clock::now() - start);
  } while (Clock::now() < end);
  return 2e-9 * n * n * n / std::chrono::duration<double>(best).count();
}

}  // namespace

int main(int argc, char** argv) {
  const int n = argc > 1 ? std::atoi(argv[1]) : 512;
  if (n < 2 || n > 2048) {  // beyond that, the sums could stop being exact
    std::fputs("usage: speed [N], with N from 2 to 2048\n", stderr);
    return 2;
  }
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
  std::printf("swapped: %.3f GFLOPS (%s)\n", swapped, SWAPPED_FLAGS);
  std::printf("stock: %.3f GFLOPS (%s)\n", stock, STOCK_FLAGS);
  return 0;
}
