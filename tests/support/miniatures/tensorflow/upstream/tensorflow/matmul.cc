#include <iostream>  // so that the wheel needs its compiler's libstdc++

#include "tensorflow/core/kernels/matmul_op_impl.h"

extern "C" void MatMul(const float *a, const float *b, float *c, int m, int k, int n) {
  Run(a, b, c, m, k, n, false, false, false, false, 1);
}
