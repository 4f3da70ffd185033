// A stand-in for the vendor's adapter, on TensorFlow's real types.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "gemm.h"
#include "tensorflow/core/util/matmul_bcast.h"

namespace tensorflow {

inline bool KdnnIsOn() {
  static const bool on = [] {
    const char* wanted = std::getenv("TF_ENABLE_KDNN_OPTS");
    if (wanted && *wanted == '0') return false;
    LOG(INFO) << "KDNN custom operations are on.";
    return true;
  }();
  return on;
}

// Like the vendor's, it takes the sizes from the operands and `trans_y` alone. Where that one would read or
// write out of bounds, this one gives NaN.
inline void KdnnProducts(const Tensor& x, const Tensor& y, bool trans_y, const MatMulBCast& bcast, Tensor* out) {
  const KDNN::Gemm gemm = {x.dim_size(1), y.dim_size(trans_y ? 2 : 1), y.dim_size(trans_y ? 1 : 2), trans_y};
  float* c = out->flat<float>().data();
  if (gemm.k != x.dim_size(2) || gemm.m != out->dim_size(1) || gemm.n != out->dim_size(2)) {
    std::fill_n(c, out->NumElements(), NAN);
    return;
  }
  const bool spread = bcast.IsBroadcastingRequired();
  for (int64_t i = 0; i < out->dim_size(0); ++i) {
    gemm.Run(x.flat<float>().data() + (spread ? bcast.x_batch_indices()[i] : i) * gemm.m * gemm.k,
             y.flat<float>().data() + (spread ? bcast.y_batch_indices()[i] : i) * gemm.k * gemm.n,
             c + i * gemm.m * gemm.n);
  }
}

}  // namespace tensorflow
