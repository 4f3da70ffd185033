// A stand-in for libkudnn.so. Like the real one, it needs KBLAS and KUPL and reports errors by throwing.
#include "kudnn.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

#include "kblas.h"

extern "C" int kupl_stand_in();

// Like the CUDA runtime, it does not survive being unloaded while other threads run.
__attribute__((destructor)) static void unload() {
  if (syscall(SYS_gettid) != getpid()) std::abort();
}

namespace KuDNN {

Gemm::Gemm(const TensorInfo& a, const TensorInfo& b, const TensorInfo& c, int threads)
    : m_(a.shape.rows), n_(b.shape.columns), k_(a.shape.columns) {
  if (b.shape.rows != a.shape.columns || c.shape.rows != a.shape.rows || c.shape.columns != b.shape.columns) {
    throw std::logic_error("the shapes do not fit");
  }
  if (threads < 0 || kupl_stand_in()) throw std::logic_error("a negative number of threads");
}

void Gemm::Run(const void* a, const void* b, void* c, float alpha, float beta, int) const {
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m_, n_, k_, alpha, static_cast<const float*>(a), k_,
              static_cast<const float*>(b), n_, beta, static_cast<float*>(c), n_);
}

}  // namespace KuDNN
