// Compares a contraction with a plain loop, over odd sizes and every transposition.
#ifndef EIGEN_KBLAS_CASES_H
#define EIGEN_KBLAS_CASES_H

#include <cstdio>
#include <random>
#include <vector>

struct Case {
  int m, n, k;
  bool transpose_a, transpose_b, row_major;
};

struct Tally {
  int passed = 0, total = 0;

  int report() const {
    std::printf("%d of %d passed\n", passed, total);
    return passed == total ? 0 : 1;
  }
};

// Whole numbers keep every sum exact in a float, in any order. Eleven bits are more than bfloat16 holds.
struct Range {
  int low, high;
};
constexpr Range kWide = {-2047, 2047}, kNarrow = {-3, 3}, kInt8 = {-128, 127}, kUint8 = {0, 255};

template <typename Scalar>
std::vector<Scalar> random_values(int count, Range range, std::minstd_rand& random) {
  std::vector<Scalar> values(count);
  for (Scalar& value : values) value = range.low + static_cast<int>(random() % (range.high - range.low + 1));
  return values;
}

template <typename A, typename B, typename C>
int count_wrong(const Case& c, const A* a, const B* b, const C* product) {
  const bool a_by_rows = c.row_major != c.transpose_a, b_by_rows = c.row_major != c.transpose_b;
  int wrong = 0;
  for (int i = 0; i < c.m; ++i) {
    for (int j = 0; j < c.n; ++j) {
      int sum = 0;
      for (int p = 0; p < c.k; ++p) {
        sum += int(a[a_by_rows ? i * c.k + p : i + p * c.m]) * int(b[b_by_rows ? p * c.n + j : p + j * c.k]);
      }
      wrong += product[c.row_major ? i * c.n + j : i + j * c.m] != C(sum);
    }
  }
  return wrong;
}

template <typename A, typename B, typename C, typename Contract>
void run_cases(Tally& tally, bool row_major, Range a_range, Range b_range, Contract contract) {
  // Vectors take another path in Eigen; a long k is split into blocks, and shared out by the pool.
  constexpr int kShapes[][3] = {{1, 1, 1},   {2, 3, 1},    {1, 37, 19},    {37, 1, 19},
                                {7, 5, 3},   {33, 17, 65}, {9, 11, 2503},  {211, 131, 67}};
  std::minstd_rand random(1);
  for (const auto& shape : kShapes) {
    for (int transposes = 0; transposes < 4; ++transposes) {
      const Case c = {shape[0], shape[1], shape[2], (transposes & 1) != 0, (transposes & 2) != 0, row_major};
      const auto a = random_values<A>(c.m * c.k, a_range, random);
      const auto b = random_values<B>(c.k * c.n, b_range, random);
      std::vector<C> product(c.m * c.n, C(123456789));  // shows a value that was never written
      const bool ran = contract(c, a.data(), b.data(), product.data());
      const int wrong = ran ? count_wrong(c, a.data(), b.data(), product.data()) : c.m * c.n;
      ++tally.total;
      tally.passed += wrong == 0;
      if (wrong) {
        std::printf("FAILED m=%d n=%d k=%d transposes=%c%c %s-major: %d wrong values\n", c.m, c.n, c.k,
                    "NT"[c.transpose_a], "NT"[c.transpose_b], row_major ? "row" : "column", wrong);
      }
    }
  }
}

#endif
