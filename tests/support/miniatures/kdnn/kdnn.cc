// A stand-in for libkdnn. It is wrong while the file SPOILER exists.
#include "kdnn.hpp"

#include <unistd.h>

void KDNN::Gemm::Run(const float *a, const float *b, float *c) const {
  for (int i = 0; i < m_; ++i) {
    for (int j = 0; j < n_; ++j) c[i * n_ + j] = 0;
    for (int p = 0; p < k_; ++p)
      for (int j = 0; j < n_; ++j) c[i * n_ + j] += a[i * k_ + p] * b[p * n_ + j];
  }
  if (!access(SPOILER, F_OK)) c[0] += 1;
}
