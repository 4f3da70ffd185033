# What TensorFlow's headers need once the series eigen-kblas has replaced their contraction kernel.
format: 1
extends: [parts/cxx, parts/blas]

options:
  blas:
    default: kblas
    help: The library that multiplies the float blocks
    choices:
      kblas: {blas_library: kblas, blas_sgemm: cblas_sgemm, blas_license: LicenseRef-Kunpeng-KML}
      openblas: {blas_library: scipy_openblas, blas_sgemm: scipy_cblas_sgemm, blas_license: "${openblas_license}"}
  kml: {}  # keeps `blas` first in the name of a kit

sources:
  shim: {path: kblas-shim, when: {blas: openblas}}

prepare:
  - {copy: shim/kblas.h, to: blas/include, when: {blas: openblas}}

build:
  - define:
      TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL: ""
      TENSORFLOW_USE_MKLDNN_CONTRACTION_KERNEL_KML: ""
