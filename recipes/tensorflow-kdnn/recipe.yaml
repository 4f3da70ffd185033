format: 1
name: tensorflow-kdnn
version: 2.15.0
summary: A TensorFlow wheel whose MatMul runs on Kunpeng's KDNN
license: ${licenses}
extends: [parts/kdnn-host, parts/gcc-toolset, parts/kml]
remove: {options: kml_isa}

options:
  patchset:
    default: guide
    help: The vendor's guide's patch, for the old KDNN; or its maintained set, for KDNN 3.1.0 and later
    choices:
      guide:
        boostkit_commit: d66d8cfcd98356c558ef23831509f910424a5513
        kdnn_interface: ${guide_interface}
      maintained:
        boostkit_commit: 57f7dee6fbbf78facf7b089e926a85b610fd880e
        kdnn_interface: ${maintained_interface}
  compiler:
    choices:
      gcc: {compiler_rpath: "", host_rpath: ""}
      gcc-toolset-12:
        compiler_rpath: -Wl,-rpath,${compiler_lib}
        host_rpath: --host_linkopt=-Wl,-rpath,${compiler_lib}
  python:
    default: 3.9
    help: The Python version of the wheel
    choices: [3.9, 3.10, 3.11]
  kdnn_from:
    default: host
    help: Use an installed KDNN, or unpack the vendor's zip or RPM, which needs no root
    choices: [host, package]
  kdnn_variant:
    default: sve/threadpool
    help: "package: its directory of libkdnn.a, below lib/"
  kdnn:
    help: The directory of KDNN, with include/ and lib/
    find: [/usr/local/kdnn]
    hint: >-
      Install the RPM boostcore-kdnn from the releases of https://gitcode.com/boostkit/boostsra:
      best is 3.3.0, in v1.5.0, with -o patchset=maintained. Without root, give -o kdnn_from=package
  kdnn_lib:
    help: The directory of the libkdnn.a that uses its caller's thread pool
    find: ["${kdnn}/lib/threadpool", "${kdnn}/lib/sve/threadpool", "${kdnn}/lib/sve2/threadpool"]
  header_fuzz:
    default: 0
    help: The fuzz allowed to the vendor's patch of KDNN's headers, should they have moved
    choices: [0, 1, 2]
  contraction:
    default: eigen
    help: What multiplies the float matrices that KDNN does not take
    choices: [eigen, kblas]
  kml: {}  # keeps the options above before it in the name of a kit
  bazel:
    default: pinned
    help: Download Bazel 6.5.0, or use the one on PATH
    choices:
      pinned: {bazel_program: bazel/bazel}
      host: {bazel_program: bazel}
  remote_cache: {default: "", help: The address of a Bazel cache}
  remote_executor: {default: "", help: The address of a Bazel cluster}

variables:
  licenses:
    by: contraction
    values: {kblas: Apache-2.0 AND LicenseRef-Kunpeng-KDNN AND LicenseRef-Kunpeng-KML}
    default: Apache-2.0 AND LicenseRef-Kunpeng-KDNN
  blas: ${contraction}
  without_kml: -o contraction=eigen
  kml_isa: sve  # as for KDNN
  bazel_platform:
    by: HOST_ARCH
    values: {aarch64: linux-arm64, x86_64: linux-x86_64}
    former_option: bazel_arch
  bazel_sha256:
    by: bazel_platform
    values:
      linux-arm64: 5afe973cadc036496cac66f1414ca9be36881423f576db363d83afc9084c0c2f
      linux-x86_64: a40ac69263440761199fcb8da47ad4e3f328cbe79ffbf4ecc14e5ba252857307
  kdnn_copy: tensorflow/third_party/KDNN
  features: boostkit/patches/Tensorflow_V2.15.0/feature
  header_patch: tensorflow_kdnn_include_adapter.patch
  tsl: tensorflow/third_party/xla/third_party/tsl
  # Code that compiles only with a suitable KDNN. Each patch set implements the thread pool of its own KDNN.
  kdnn_operations: using KDNN::PostOps, KDNN::SparseGemm;
  guide_interface: |
    struct : KDNN::Threading::ThreadpoolIface {
      int GetNumThreads() const override { return 1; }
      bool IsInParallel() const override { return false; }
      uint64_t GetFlags() const override { return 0; }
      void ParallelFor(int, const std::function<void(int, int)>&) override {}
    } pool;
  maintained_interface: |
    struct : KDNN::Threading::ThreadpoolIface {
      int GetNumThreads() const override { return 1; }
      bool IsInParallel() const override { return false; }
      void ParallelFor(int, int64_t, const std::function<void(int, int)>&) override {}
    } pool;
    using KDNN::ConcatLayer;
    auto floor_mod = KDNN::BinaryFunction::FLOORMOD;

requires:
  - {memory_gb: 16}
  - {disk_gb: 30}
  # libtensorflow_cc has more code than an Arm branch can span. Bazel takes gold wherever it works.
  - compiles: {name: the gold linker, language: c, flags: -fuse-ld=gold}
    hint: Install ld.gold
    dnf: binutils
    apt: binutils
  - {tool: patchelf}
  - {tool: perl}
  - {tool: zip}
  - {tool: unzip}
  - {tool: find, dnf: findutils, apt: findutils}
  - {tool: sed, dnf: sed, apt: sed}
  - {tool: nm, for: verify}
  - {tool: python3.9, runtime: true, dnf: python3, hint: Install Python 3.9, when: {python: 3.9}}
  # Bazel finds these two by glob, and without them fails only when it links.
  - {file: "${kdnn}/include/kdnn.hpp", when: {kdnn_from: host}}
  - {file: "${kdnn_lib}/libkdnn.a", when: {kdnn_from: host}}
  - compiles:
      name: a KDNN with post-operations and sparse products
      flags: &kdnn_flags [-std=c++17, -isystem, "${kdnn}/include", -include, bits/stdc++.h, -include, kdnn.hpp]
      code: ${kdnn_operations}
    hint: This KDNN suits neither patch set. Install 3.3.0, and give -o patchset=maintained
    when: {kdnn_from: host}
  - compiles: {name: a KDNN that suits patchset=guide, flags: *kdnn_flags, code: "${kdnn_interface}"}
    hint: Give -o patchset=maintained, which is for KDNN 3.1.0 and later
    when: {patchset: guide, kdnn_from: host}
  - compiles: {name: a KDNN that suits patchset=maintained, flags: *kdnn_flags, code: "${kdnn_interface}"}
    hint: Install KDNN 3.3.0. One that is older than 3.1.0 needs -o patchset=guide
    when: {patchset: maintained, kdnn_from: host}
  - tool: bazel
    version: ">=6.1,<7,!=6.3.*,!=6.4.*"  # TensorFlow 2.15 does not link under 6.3 and 6.4
    hint: Get 6.5.0 from https://github.com/bazelbuild/bazel/releases, or leave out -o bazel=host
    when: {bazel: host}

sources:
  tensorflow:
    git: https://github.com/tensorflow/tensorflow.git
    ref: v2.15.0
    commit: 6887368d6d46223f460358323c4b76d61d1558a8
    license: Apache-2.0
    describe: false  # its version is in its sources
  boostkit:
    git: https://gitcode.com/boostkit/tensorflow.git
    commit: ${boostkit_commit}
    lfs: false  # only patches are used
    describe: false
  kdnn:
    url: https://gitcode.com/boostkit/boostsra/releases/download/v1.2.0/BoostKit-boostcore-kdnn_3.1.0.zip
    sha256: 61a4b0b55a80ca742b43dde638b7fdd63c7ef36f26f3615e4f1ad008750217a8
    license: LicenseRef-Kunpeng-KDNN
    inner: "*.rpm"
    strip: 3  # usr/local/kdnn
    only: [include, lib]
    when: {kdnn_from: package}
  bazel:
    url: https://github.com/bazelbuild/bazel/releases/download/6.5.0/bazel-6.5.0-${bazel_platform}
    sha256: ${bazel_sha256}
    file: bazel
    executable: true
    when: {bazel: pinned}
  src:
    path: src

prepare:
  - patch: boostkit/0001-boostsra-tensorflow.patch
    in: tensorflow
    keep_modes: true  # it would take the executable bit from configure and the packaging script
    when: {patchset: guide}
  - {series: tensorflow-kdnn, in: tensorflow, when: {patchset: guide}}
  - {patch: "${features}/0001-tensorflow_2.15.0-common.patch", in: tensorflow, when: {patchset: maintained}}
  - {patch: "${features}/0002-tensorflow_2.15.0-kdnn.patch", in: tensorflow, when: {patchset: maintained}}
  - {copy: src/feature_copts.bzl, to: tensorflow/tensorflow, when: {patchset: maintained}}
  - {copy: "${kdnn}/include/*", to: "${kdnn_copy}/include", when: {kdnn_from: host}}
  - {copy: "${kdnn_lib}/libkdnn.a", to: "${kdnn_copy}/src", when: {kdnn_from: host}}
  - {copy: "kdnn/include/*", to: "${kdnn_copy}/include", when: {kdnn_from: package}}
  - {copy: "kdnn/lib/${kdnn_variant}/libkdnn.a", to: "${kdnn_copy}/src", when: {kdnn_from: package}}
  # One revision of the guide's patch puts this one in TensorFlow's root.
  - {copy: "tensorflow/**/${header_patch}", to: vendor, rename: "${header_patch}"}
  - patch: vendor/${header_patch}  # TensorFlow has no exceptions
    in: ${kdnn_copy}
    strip: 0
    fuzz: ${header_fuzz}
  - {series: eigen-kblas, in: "${tsl}", when: {contraction: kblas}}
  - {series: tensorflow-kblas, in: "${tsl}", when: {contraction: kblas}}
  - {copy: "${kml}/include/*.h", to: "${tsl}/tsl/framework/contraction", when: {contraction: kblas}}
  - {copy: "${kml_lib}/libkblas.so", to: vendor, when: {contraction: kblas}}

path:
  - {folder: bazel, when: {bazel: pinned}}  # configure asks for its version
env:
  CC: gcc
  CXX: g++
  LDFLAGS: ${compiler_rpath}
  RULES_PYTHON_PIP_ISOLATED: 0  # or Bazel's pip would ignore PIP_INDEX_URL
  TF_PYTHON_VERSION: ${python}
  USE_BAZEL_VERSION: 6.5.0  # Bazelisk would obey .bazelversion, which names another
incremental: true

build:
  # As the requirements do for an installed KDNN. They are tested before a package is fetched.
  - name: check KDNN
    when: {kdnn_from: package}
    run: |
      g++ -std=c++17 -isystem kdnn/include -include bits/stdc++.h -include kdnn.hpp -fsyntax-only -xc++ - \
        <<<"$kdnn_operations $kdnn_interface" ||
        { echo "error: this KDNN does not suit patchset=$patchset; 3.1.0 and later need maintained"; exit 1; }
  - venv:
      python: ${python}
      install:
        - numpy==1.24.3
        - certifi==2023.7.22
        - requests==2.31.0
        - grpcio==1.59.0
        - packaging==23.1
        - wheel==0.38.4
    network: true
  - name: configure
    in: tensorflow
    env:
      PYTHON_BIN_PATH: ${WORK}/venv/bin/python
      USE_DEFAULT_PYTHON_LIB_PATH: 1
      TF_NEED_ROCM: 0
      TF_NEED_CUDA: 0
      TF_NEED_CLANG: 0  # the default answer is yes
      CC_OPT_FLAGS: -Wno-sign-compare
      TF_SET_ANDROID_WORKSPACE: 0
    run: ./configure
  # The wheel gets a copy under a name of its own, which no LD_LIBRARY_PATH or upgrade of KML can replace.
  - name: rename KBLAS
    when: {contraction: kblas}
    run: |
      install -D vendor/libkblas.so kblas/libkblas-tensorflow.so
      patchelf --set-soname libkblas-tensorflow.so kblas/libkblas-tensorflow.so
      ln -sf libkblas-tensorflow.so kblas/libkblas.so
  - name: compile
    in: tensorflow
    network: true
    bazel:
      program: ${bazel_program}
      targets: //tensorflow/tools/pip_package:build_pip_package
      defines: {enable_kdnn: true}  # any other spelling builds too, without KDNN
      args:
        - ${host_rpath}
        - {value: "--linkopt=-L${WORK}/kblas", when: {contraction: kblas}}
        - {value: "--linkopt=-Wl,-rpath,$ORIGIN", when: {contraction: kblas}}
        # Programs that generate TensorFlow's code link the kernel too.
        - {value: "--host_linkopt=-L${WORK}/kblas", when: {contraction: kblas}}
        - {value: "--host_linkopt=-Wl,-rpath,${WORK}/kblas", when: {contraction: kblas}}
      remote_cache: ${remote_cache}
      remote_executor: ${remote_executor}
  - name: pack
    in: tensorflow
    run: |
      # In coreutils 9.3 and 9.4, as on openEuler 24.03, the script's `cp -n` fails when it skips a file.
      if cp --update=none --version &>/dev/null; then
        cp() { if [ "$1" = -RLn ]; then command cp -RL --update=none "${@:2}"; else command cp "$@"; fi; }
        export -f cp
      fi
      ./bazel-bin/tensorflow/tools/pip_package/build_pip_package ./output-kdnn
  - name: add KBLAS to the wheel
    when: {contraction: kblas}
    run: |
      unpacked=$(mktemp -d)
      python -m wheel unpack tensorflow/output-kdnn/*.whl --dest "$unpacked"
      cp kblas/libkblas-tensorflow.so "$unpacked"/*/tensorflow/
      python -m wheel pack "$unpacked"/* --dest-dir tensorflow/output-kdnn
      rm -r "$unpacked"

artifacts:
  - {copy: "tensorflow/output-kdnn/*.whl"}
  - {copy: src/check.py, to: tests}

verify:
  - name: wheel
    wheel:
      file: tensorflow-*.whl
      python: ${python}
      platform: linux_${ARCH}
      install: [numpy==1.24.3]
      run: python "$OUT/tests/check.py"
    expect:
      - "^KDNN on: 60 of 60 passed"
      - "^KDNN off: 60 of 60 passed"
      - ^KDNN runs MatMul and fused MatMul, and neither when off
    reject: ["^failed: .*"]
    figures:
      gflops: "^KDNN on: ([0-9.]+) GFLOPS"
      kdnn_off_gflops: "^KDNN off: ([0-9.]+) GFLOPS"
    calls: {function: cblas_sgemm, library: libkblas, when: {contraction: kblas}}
    timeout: 1h

image:
  base: docker.io/openeuler/openeuler:22.03-lts-sp4
