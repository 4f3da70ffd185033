// Eigen's Tensor module with the BLAS contraction kernel. Include it in every file that calls contract().
// The mistakes refused here would otherwise give right answers without one call to the BLAS.
#ifndef EIGEN_KBLAS_TENSOR_H
#define EIGEN_KBLAS_TENSOR_H

#if !defined(TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL) || !defined(TENSORFLOW_USE_MKLDNN_CONTRACTION_KERNEL_KML)
#error "The contraction macros are missing: use `pkg-config --cflags eigen-kblas` or the CMake target"
#else
#include "tsl/framework/contraction/eigen_contraction_kernel.h"
#if !defined(TENSORFLOW_CONTRACTION_KERNEL_IS_KBLAS)
#error "An unpatched eigen_contraction_kernel.h came first: include this file before TensorFlow's headers"
#endif
#endif

#endif
