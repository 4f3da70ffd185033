format: 1
name: onednn
version: 3.7.2
summary: Upstream oneDNN with benchdnn, on its own GEMM or on OpenBLAS

options:
  blas:
    default: none
    help: The library that does oneDNN's float GEMM
    choices:
      none: {blas_vendor: NONE}
      openblas: {blas_vendor: OPENBLAS}
  scope:
    default: full
    help: Every primitive with this processor's kernels, or only portable matmul for a quick build
    choices: [full, matmul]

requires:
  - {tool: cmake, version: ">=3.15"}
  - {memory_gb: 4}
  - {disk_gb: 3}
  - {library: libgomp.so.1, runtime: true, dnf: libgomp, apt: libgomp1}
  - {library: libstdc++.so.6, runtime: true, dnf: libstdc++, apt: libstdc++6}
  - {library: libopenblas.so, dnf: openblas-devel, apt: libopenblas-dev, when: {blas: openblas}}
  - {library: libopenblas.so.0, runtime: true, dnf: openblas, apt: libopenblas0, when: {blas: openblas}}

sources:
  onednn:
    git: https://github.com/uxlfoundation/oneDNN.git
    ref: v3.7.2

prepare:
  - series: onednn
    in: onednn

incremental: true

build:
  - name: compile
    when: {scope: full}
    cmake: &cmake
      source: onednn
      targets: [dnnl, benchdnn]
      install: true
      defines: &defines
        DNNL_BLAS_VENDOR: ${blas_vendor}
        ONEDNN_BUILD_EXAMPLES: off
        # benchdnn is copied from the build tree into tests/.
        CMAKE_BUILD_RPATH: $ORIGIN/../lib
  - name: compile
    when: {scope: matmul}
    cmake:
      <<: *cmake
      defines:
        <<: *defines
        CMAKE_CXX_FLAGS_RELEASE: -O1 -DNDEBUG
        DNNL_TARGET_ARCH: ARCH_GENERIC
        ONEDNN_BUILD_GRAPH: off
        ONEDNN_ENABLE_WORKLOAD: INFERENCE
        ONEDNN_ENABLE_PRIMITIVE: MATMUL;REORDER

artifacts:
  - {copy: build/tests/benchdnn/benchdnn, to: tests}
  - {copy: onednn/tests/benchdnn/inputs, to: tests, when: {scope: full}}
  - {copy: onednn/tests/benchdnn/inputs/matmul, to: tests/inputs, when: {scope: matmul}}

# --fast-ref=false: otherwise benchdnn may take its expected values from the library under test.
verify:
  - elf: {file: lib/libdnnl.so, exports: [dnnl_matmul_primitive_desc_create, dnnl_sgemm]}
  - name: linked to OpenBLAS
    when: {blas: openblas}
    elf: {file: lib/libdnnl.so, imports: [cblas_sgemm], needed: [libopenblas]}
  - name: float matmul
    timeout: 10m
    benchdnn:
      program: tests/benchdnn
      args: [--matmul, --fast-ref=false, --batch=inputs/matmul/shapes_2d]
      min_passed: 9
  - name: matmul regressions
    timeout: 10m
    benchdnn:
      program: tests/benchdnn
      args: [--matmul, --fast-ref=false, --batch=inputs/matmul/harness_matmul_regression_f32]
      min_passed: 7
  - name: int8 matmul
    timeout: 10m
    benchdnn:
      program: tests/benchdnn
      args: [--matmul, --fast-ref=false, "--dt=u8:s8:s32", "33x17:17x65", "10x30:30x20"]
      min_passed: 2
  # oneDNN calls this path gemm:jit whichever library does the work, so only a count of calls proves it.
  - name: matmul on OpenBLAS
    when: {blas: openblas}
    timeout: 10m
    benchdnn:
      program: tests/benchdnn
      args: [--matmul, --fast-ref=false, "--skip-impl=brg,acl", "33x17:17x65", "128x256:256x64"]
      min_passed: 2
      implementation: ^gemm
    calls: {function: cblas_sgemm, library: libopenblas, min: 2}
  - name: convolution
    when: {scope: full}
    timeout: 10m
    benchdnn:
      program: tests/benchdnn
      args: [--conv, --fast-ref=false, "--dir=FWD_B,BWD_D,BWD_W", mb2ic16ih13oc32oh13kh3ph1, g4mb1ic16ih7oc16oh7kh1]
      min_passed: 6
