# TensorFlow's own contraction kernel and its test, for aarch64, with both shipped series.
# Debian's 2.14.1 keeps tsl/ under tensorflow/, and its header differs from 2.15.0's in three includes.
format: 1
name: contraction
options:
  kml: {path: true}
  debian: {path: true, help: Debian's unpacked packages of Bazel rules and googletest}
sources:  # given with --source
  tensorflow: {path: tensorflow}
  abseil: {path: abseil}
  wheel: {pypi: tensorflow-cpu==2.15.0, only: [tensorflow/include/Eigen, tensorflow/include/unsupported]}
  src: {path: src}
prepare:
  - {series: eigen-kblas, in: tensorflow/tensorflow, fuzz: 2}
  - {series: tensorflow-kblas, in: tensorflow/tensorflow}
  - {copy: "${kml}/include/*.h", to: tensorflow/tensorflow/tsl/framework/contraction}
  - {copy: "src/*", to: tensorflow}
  - {copy: tensorflow/tensorflow/core/kernels/eigen_mkldnn_contraction_kernel_test.cc, to: tensorflow/rehearsal}
  - {copy: "${debian}/usr/share/bazel"}
  - {copy: "${debian}/usr/src/googletest/googletest"}
env:
  TF_SYSTEM_LIBS: com_google_protobuf,com_github_grpc_grpc  # their rules only have to load
build:
  - in: tensorflow
    bazel:
      targets: //rehearsal:test
      args: [--cpu=aarch64, --crosstool_top=//rehearsal:toolchains, --copt=-O1, "--linkopt=-L${kml}/lib"]
artifacts:
  - {copy: tensorflow/bazel-bin/rehearsal/test, to: tests}
  - {copy: "${kml}/lib/*", to: lib}
verify:
  - name: TensorFlow's test
    run: $RUNNER "$OUT/tests/test"
    expect: 'PASSED +\] 3 tests'
    calls: {function: cblas_sgemm, library: libkblas}
