// Apart from the plug-in, so that this loop is optimised and the breakpoint has a function to stop in.
#include "gemm.h"

void KDNN::Gemm::Run(const float* a, const float* b, float* c) const {
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) c[i * n + j] = 0;
    for (int64_t p = 0; p < k; ++p)
      for (int64_t j = 0; j < n; ++j) c[i * n + j] += a[i * k + p] * b[transposed ? j * k + p : p * n + j];
  }
}
