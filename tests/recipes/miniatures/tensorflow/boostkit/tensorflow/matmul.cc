#ifdef ENABLE_KDNN
#include "third_party/KDNN/kdnn_adapter.h"
#endif

void Contract(const float *a, const float *b, float *c, int m, int k, int n);

extern "C" void MatMul(const float *a, const float *b, float *c, int m, int k, int n) {
#ifdef ENABLE_KDNN
  if (IsKdnnEnabled() && m > 1 && k > 1 && n > 1) return KDNN::Gemm(m, k, n).Run(a, b, c);
#endif
  Contract(a, b, c, m, k, n);
}
