// Checks the C interface: check-library float | pool | int8
#include <memory>
#include <string>

#include "cases.h"
#include "eigen_kblas.h"

namespace {

void check_float(Tally& tally, eigen_kblas_pool* pool) {
  for (const auto layout : {EIGEN_KBLAS_COL_MAJOR, EIGEN_KBLAS_ROW_MAJOR}) {
    const auto contract = [&](const Case& c, const float* a, const float* b, float* product) {
      return eigen_kblas_contract(pool, layout, c.transpose_a, c.transpose_b, c.m, c.n, c.k, a, b, product) ==
             EIGEN_KBLAS_OK;
    };
    run_cases<float, float, float>(tally, layout == EIGEN_KBLAS_ROW_MAJOR, kWide, kNarrow, contract);
  }
}

void check_int8(Tally& tally, eigen_kblas_pool* pool) {
  const auto contract = [&](const Case& c, const int8_t* a, const uint8_t* b, int32_t* product) {
    return eigen_kblas_contract_int8(pool, c.transpose_a, c.transpose_b, c.m, c.n, c.k, a, b, product) ==
           EIGEN_KBLAS_OK;
  };
  run_cases<int8_t, uint8_t, int32_t>(tally, false, kInt8, kUint8, contract);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string part = argc == 2 ? argv[1] : "";
  const std::unique_ptr<eigen_kblas_pool, void (*)(eigen_kblas_pool*)> pool(eigen_kblas_pool_create(3),
                                                                            eigen_kblas_pool_destroy);
  if (!pool) {
    std::puts("FAILED to make a thread pool");
    return 1;
  }
  Tally tally;
  if (part == "float") {
    check_float(tally, nullptr);
  } else if (part == "pool") {
    check_float(tally, pool.get());
  } else if (part == "int8") {
    check_int8(tally, nullptr);
    check_int8(tally, pool.get());
  } else {
    std::fputs("usage: check-library float | pool | int8\n", stderr);
    return 2;
  }
  return tally.report();
}
