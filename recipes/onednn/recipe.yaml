format: 1
name: onednn
version: &version 3.7.2
summary: Upstream oneDNN with benchdnn, on its own kernels, OpenBLAS or the Arm Compute Library
license: ${licenses}
extends: [parts/cxx, parts/dnnl-speed]

options:
  blas:
    default: none
    help: The library that does oneDNN's float GEMM
    choices:
      none: {blas_vendor: NONE, links_blas: false}
      openblas: {blas_vendor: OPENBLAS, links_blas: true}
  scope:
    default: full
    help: Every primitive with this processor's kernels, or only portable matmul for a quick build
    choices: [full, matmul]
  acl:
    default: ""
    path: true
    help: "aarch64: the directory of a built Arm Compute Library, 24.11 or later, with arm_compute/ and include/"
  acl_lib:
    help: "acl: the directory of libarm_compute.so"
    find: ["${acl}/build", "${acl}/lib"]

variables:
  licenses: {by: acl, values: {"": Apache-2.0}, default: Apache-2.0 AND MIT}
  independent_reference: --fast-ref=false
  # Upstream's CMake files name OpenBLAS and ACL without finding them, so no program could be linked with those.
  replace_cmake_files: {by: acl, values: {"": "${links_blas}"}, default: true}

requires:
  - {tool: cmake, version: ">=3.15"}
  - {memory_gb: 4}
  - {disk_gb: 3}
  - {library: libgomp.so.1, runtime: true, dnf: libgomp, apt: libgomp1}
  - {library: libopenblas.so, dnf: openblas-devel, apt: libopenblas-dev, when: {blas: openblas}}
  - {library: libopenblas.so.0, runtime: true, dnf: openblas, apt: libopenblas0, when: {blas: openblas}}
  - arch: aarch64
    hint: The Arm Compute Library is for Arm; give --target aarch64, or leave out -o acl
    unless: &no_acl {acl: ""}
  - {file: "${acl}/arm_compute/graph.h", unless: *no_acl}
  - {file: "${acl}/include/half/half.hpp", unless: *no_acl}
  - {file: "${acl_lib}/libarm_compute.so", unless: *no_acl}
  - {file: "${acl_lib}/libarm_compute_graph.so", unless: *no_acl}
  - compiles:
      name: an Arm Compute Library that links and runs
      code: |
        #include <arm_compute/core/Version.h>
        int main() { return arm_compute::build_information().empty(); }
      flags: ["-I${acl}", "-L${acl_lib}", "-Wl,-rpath,${acl_lib}", -larm_compute]
      run: true
    hint: It must be built for aarch64, with C and C++ libraries no newer than this compiler's
    unless: *no_acl

sources:
  onednn:
    git: https://github.com/uxlfoundation/oneDNN.git
    ref: v3.7.2
    license: Apache-2.0

prepare:
  - {series: onednn, in: onednn}
  - {series: onednn-acl, in: onednn, unless: *no_acl}

incremental: true

build:
  - name: compile
    cmake:
      source: onednn
      targets: [dnnl, benchdnn]
      install: true
      defines:
        DNNL_BLAS_VENDOR: ${blas_vendor}
        ONEDNN_BUILD_EXAMPLES: off
        CMAKE_BUILD_RPATH: $ORIGIN/../lib  # benchdnn is copied from the build tree into tests/

        CMAKE_CXX_FLAGS_RELEASE: {value: -O1 -DNDEBUG, when: {scope: matmul}}
        ONEDNN_BUILD_GRAPH: {value: off, when: {scope: matmul}}
        ONEDNN_ENABLE_WORKLOAD: {value: INFERENCE, when: {scope: matmul}}
        ONEDNN_ENABLE_PRIMITIVE: {value: MATMUL;REORDER, when: {scope: matmul}}
        DNNL_TARGET_ARCH: {value: ARCH_GENERIC, when: {scope: matmul, acl: ""}}

        DNNL_AARCH64_USE_ACL: {value: on, unless: *no_acl}
        ACL_INCLUDE_DIR: {value: "${acl}", unless: *no_acl}
        ACL_EXTRA_INCLUDE_DIR: {value: "${acl}/include", unless: *no_acl}
        ACL_LIBRARY: {value: "${acl_lib}/libarm_compute.so", unless: *no_acl}
        ACL_GRAPH_LIBRARY: {value: "${acl_lib}/libarm_compute_graph.so", unless: *no_acl}
  - package_files:
      name: dnnl
      version: *version
      description: oneDNN
      target: DNNL::dnnl
      cmake: ${replace_cmake_files}

artifacts:
  - {copy: "${acl_lib}/libarm_compute*.so*", to: lib, unless: *no_acl}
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
  # With SVE, oneDNN prefers its own brg kernels. Without --wtag, it needs ACL's optional fixed-format ones.
  - name: matmul on ACL
    unless: *no_acl
    timeout: 10m
    benchdnn:
      program: tests/benchdnn
      args: [--matmul, --fast-ref=false, --skip-impl=brg, --wtag=ab, "33x17:17x65", "128x256:256x64"]
      min_passed: 2
      implementation: ":acl$"
    calls: {function: "_ZN11arm_compute*Gemm*3run*", library: libarm_compute, min: 2}
  - name: convolution
    when: {scope: full}
    timeout: 10m
    benchdnn:
      program: tests/benchdnn
      args: [--conv, --fast-ref=false, "--dir=FWD_B,BWD_D,BWD_W", mb2ic16ih13oc32oh13kh3ph1, g4mb1ic16ih7oc16oh7kh1]
      min_passed: 6
