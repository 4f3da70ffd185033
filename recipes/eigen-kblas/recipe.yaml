format: 1
name: eigen-kblas
version: &version 2.15.0
summary: Eigen tensor contraction on KBLAS or OpenBLAS, as patched headers and a C library
license: Apache-2.0 AND MPL-2.0 AND ${blas_license}
extends: parts/eigen-contraction

options:
  baseline_flags:
    default: ""
    help: More compiler flags for the stock Eigen that the speed is compared with, such as -march=native

variables:
  include: tensorflow/tensorflow/include

requires:
  - {tool: make, dnf: make, apt: make}

sources:
  tensorflow:  # only headers are taken, and they serve every architecture
    pypi: tensorflow-cpu==2.15.0
    platform: manylinux2014_x86_64
    python: 3.11
    sha256: f46c795177f6311c83562e05d38dc7d4618f8d3150e6902a4499b875f3f97270
    license: Apache-2.0 AND MPL-2.0  # the second is Eigen's
    only:
      - tensorflow/include/Eigen
      - tensorflow/include/unsupported
      - tensorflow/include/tsl/framework/contraction
      - tensorflow/include/tsl/framework/fixedpoint
      - tensorflow/include/tsl/framework/fixedpoint_types.h
      - tensorflow/include/tsl/platform/platform.h
      - tensorflow/include/tsl/platform/dynamic_annotations.h
      - tensorflow/include/tsl/platform/default/dynamic_annotations.h
      - tensorflow/THIRD_PARTY_NOTICES.txt
      - "*.dist-info/LICENSE"
  openblas: {}  # keeps `tensorflow` first in the manifest
  src:
    path: src

prepare:
  - series: eigen-kblas
    in: ${include}

incremental: true

build:
  - name: compile
    run: make -f src/Makefile -j"$JOBS" CXX="$CXX" BLAS="$blas_library"
    env: {BASELINE_FLAGS: "${baseline_flags}"}
  - package_files:
      name: eigen-kblas
      version: *version
      description: Eigen tensor contraction on ${blas_library}
      libraries: [eigen_kblas, "${blas_library}"]
      include: [include, include/blas]
      defines: [TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL, TENSORFLOW_USE_MKLDNN_CONTRACTION_KERNEL_KML]
      flags: -pthread
      cxx_standard: 14

artifacts:
  - {copy: build/lib}
  - {copy: build/tests}
  - {copy: "blas/lib/*", to: lib}
  - {copy: "blas/include/*", to: include/blas}
  - {copy: "src/eigen_kblas*.h", to: include}
  - {copy: "${include}"}
  # TensorFlow's wheel has the header under this name too, with the same include guard.
  - copy: ${include}/tsl/framework/contraction/eigen_contraction_kernel.h
    to: include/tensorflow/tsl/framework/contraction
  - {copy: "tensorflow/*.dist-info/LICENSE", to: licenses}
  - {copy: tensorflow/tensorflow/THIRD_PARTY_NOTICES.txt, to: licenses}
  - {copy: "openblas/*.dist-info/licenses", to: licenses, when: {blas: openblas}}

verify:
  - name: library
    elf:
      file: lib/libeigen_kblas.so
      exports: [eigen_kblas_contract, eigen_kblas_contract_int8, eigen_kblas_pool_create]
      imports: ["${blas_sgemm}"]
      needed: ["lib${blas_library}*"]
  - name: the BLAS is Huawei's
    elf: {file: lib/libkblas.so, exports: [cblas_sgemm, KBLASGetVersion]}
    when: {blas: kblas}
  - name: float
    run: $RUNNER "$OUT/tests/check-library" float
    expect: ^64 of 64 passed
    calls: {function: "${blas_sgemm}", library: "lib${blas_library}"}
    timeout: 10m
  - name: float on a thread pool
    run: $RUNNER "$OUT/tests/check-library" pool
    expect: ^64 of 64 passed
    calls: {function: "${blas_sgemm}", library: "lib${blas_library}"}
    timeout: 10m
  - name: int8
    run: $RUNNER "$OUT/tests/check-library" int8
    expect: ^64 of 64 passed
    timeout: 10m
  - name: headers
    run: $RUNNER "$OUT/tests/check-headers"
    expect: ^64 of 64 passed
    calls: {function: "${blas_sgemm}", library: "lib${blas_library}"}
    timeout: 10m
  - name: speed
    run: $RUNNER "$OUT/tests/speed" ${RUNNER:+128}  # a smaller size under an emulator
    expect: ["^swapped: .*", "^stock: .*"]
    figures:
      gflops: "^swapped: ([0-9.]+)"
      stock_gflops: "^stock: ([0-9.]+)"
    timeout: 10m
