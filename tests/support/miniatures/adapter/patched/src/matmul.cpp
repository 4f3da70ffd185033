#include "kdnn.hpp"
#include "oneapi/dnnl/dnnl.h"

extern "C" int acl_has_kernel();

const char *dnnl_matmul_primitive_desc_create(const float *a, const float *b, float *c, int m, int k, int n) {
  if (m > 1) return KDNN::Gemm(m, k, n).Run(a, b, c), "kdnn";
  for (int i = 0; i < m * n; ++i) c[i] = 0;
  for (int i = 0; i < m; ++i)
    for (int p = 0; p < k; ++p)
      for (int j = 0; j < n; ++j) c[i * n + j] += a[i * k + p] * b[p * n + j];
  return acl_has_kernel() ? "gemm:acl" : "ref:any";
}
