format: 1
name: tensorflow-kblas-op
version: 2.15.0
summary: A wheel with a MatMul op on KBLAS or OpenBLAS, for stock TensorFlow 2.15
license: Apache-2.0 AND MPL-2.0 AND ${blas_license}
extends: parts/eigen-contraction

options:
  blas:
    choices:
      kblas: {blas_own_symbol: KBLASGetVersion}
      openblas: {blas_own_symbol: scipy_openblas_get_config}
  python:
    default: 3.11
    help: The Python in which the wheel is checked; the one wheel serves all three
    choices: [3.9, 3.10, 3.11]
  kml: {}  # keeps `python` before it in the name of a kit

variables:
  tensorflow_package:
    by: ARCH
    values: {x86_64: tensorflow-cpu, aarch64: tensorflow-cpu-aws}  # what `pip install tensorflow` brings on Arm
    former_option: wheel_arch
  tensorflow_sha256:
    by: tensorflow_package
    values:
      tensorflow-cpu: f46c795177f6311c83562e05d38dc7d4618f8d3150e6902a4499b875f3f97270
      tensorflow-cpu-aws: e60763a3140306f9d6a793fbe888cea0f7da158f1c1fb4984a6e050aa75d5ce9

requires:
  - arch: ${HOST_ARCH}
    hint: The check installs TensorFlow beside the wheel, so build on the architecture that will run it
  - {tool: make, dnf: make, apt: make}
  - {tool: readelf, dnf: binutils, apt: binutils}
  - {tool: python3, dnf: python3, apt: python3}
  - {disk_gb: 3}  # the check installs TensorFlow

sources:
  tensorflow:  # headers and the framework library, which do not depend on the Python version
    pypi: ${tensorflow_package}==2.15.0
    python: 3.11
    sha256: ${tensorflow_sha256}
    license: Apache-2.0 AND MPL-2.0  # the second is Eigen's
    only:  # leaves out the second, unpatched copy of the header, under tensorflow/tsl
      - tensorflow/include/Eigen
      - tensorflow/include/absl
      - tensorflow/include/google
      - tensorflow/include/ml_dtypes/include
      - tensorflow/include/tensorflow/core/framework
      - tensorflow/include/tensorflow/core/lib
      - tensorflow/include/tensorflow/core/platform
      - tensorflow/include/tensorflow/core/protobuf
      - tensorflow/include/tensorflow/core/util
      - tensorflow/include/tsl
      - tensorflow/include/unsupported
      - tensorflow/libtensorflow_framework.so.2
      - tensorflow/THIRD_PARTY_NOTICES.txt
      - "*.dist-info/LICENSE"
  openblas: {}  # keeps `tensorflow` first in the manifest
  switch:
    path: ../eigen-kblas/src/kernel_switch.cc
  src:
    path: src

prepare:
  - series: eigen-kblas
    in: tensorflow/tensorflow/include
  - {copy: "tensorflow/*.dist-info/LICENSE", to: licenses}
  - {copy: tensorflow/tensorflow/THIRD_PARTY_NOTICES.txt, to: licenses}
  - {copy: "openblas/*.dist-info/licenses", to: licenses, when: {blas: openblas}}

incremental: true

build:
  - name: compile
    run: make -f src/Makefile -j"$JOBS" CXX="$CXX" BLAS="$blas_library"
  - name: pack
    run: python3 src/pack.py "$ARCH" "$blas_library"

artifacts:
  - {copy: "dist/*.whl"}
  - {copy: src/check.py, to: tests}

verify:
  - name: beside TensorFlow
    wheel:
      file: tensorflow_kblas_op-*.whl
      python: ${python}
      platform: linux_${ARCH}
      elf:
        - file: tensorflow_kblas_op/matmul_op.so
          imports: ["${blas_sgemm}"]
          needed: [libtensorflow_framework, "lib${blas_library}*"]
        - file: tensorflow_kblas_op/lib/lib${blas_library}*
          exports: ["${blas_sgemm}", "${blas_own_symbol}"]
      install: ["${tensorflow_package}==2.15.0"]
      run: python "$OUT/tests/check.py"
    env: {TF_CPP_MIN_LOG_LEVEL: 2}
    expect: ^36 of 36 passed
    calls: {function: "${blas_sgemm}", library: "lib${blas_library}", min: 50}
    figures:
      gflops: "^kblas op: ([0-9.]+)"
      tensorflow_gflops: "^tf.matmul: ([0-9.]+)"
    timeout: 30m
