// A stand-in for KDNN's matrix product.
#pragma once

#include <cstdint>

namespace KDNN {
struct Gemm {
  int64_t m, k, n;
  bool transposed;  // the right operand
  void Run(const float* a, const float* b, float* c) const;
};
}  // namespace KDNN
