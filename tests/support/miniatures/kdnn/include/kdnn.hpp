// A stand-in for KDNN's header, with the real names.
#pragma once

#include "service/kdnn_service.hpp"
#include "service/kdnn_threading.hpp"

namespace KDNN {
class PostOps;
class SparseGemm;
class ConcatLayer;
enum class BinaryFunction { FLOORMOD };

class Gemm {
 public:
  Gemm(int m, int k, int n) : m_(Positive(m)), k_(Positive(k)), n_(Positive(n)) {}
  void Run(const float *a, const float *b, float *c) const;

 private:
  int m_, k_, n_;
};
}  // namespace KDNN
