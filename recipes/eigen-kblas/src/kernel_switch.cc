// The contraction header only declares this function, and TensorFlow's definition needs Abseil.
#include <cstdlib>
#include <cstring>

#include "kblas.h"

// Weak, so that a single-threaded build of the BLAS may lack it.
extern "C" void BlasSetNumThreads(int) __attribute__((weak));

namespace {

bool start() {
  const char* wanted = std::getenv("TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL");
  if (wanted && (!std::strcmp(wanted, "0") || !std::strcmp(wanted, "false"))) return false;

  // Eigen already spreads the blocks over its pool; the BLAS's own threads would compete with it.
  const char* setting = std::getenv("EIGEN_KBLAS_BLAS_THREADS");
  const int threads = setting ? std::atoi(setting) : 1;
  if (threads > 0 && BlasSetNumThreads) BlasSetNumThreads(threads);
  return true;
}

}  // namespace

namespace Eigen::internal {

bool UseCustomContractionKernels() {
  static const bool on = start();
  return on;
}

}  // namespace Eigen::internal
