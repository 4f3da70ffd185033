# Puts KBLAS or OpenBLAS, as `blas` says, into blas/include and blas/lib, for a kit that carries its BLAS.
format: 1
extends: [parts/kblas, parts/openblas-wheel]

prepare:
  - {copy: openblas/scipy_openblas32/include/cblas.h, to: blas/include, when: &openblas {blas: openblas}}
  - {copy: openblas/scipy_openblas32/include/openblas_config.h, to: blas/include, when: *openblas}
  - {copy: "openblas/scipy_openblas32/lib/*.so*", to: blas/lib, when: *openblas}
