format: 1
name: tensorflow-kblas-op
version: 2.15.0
summary: A wheel with a MatMul op on KBLAS or OpenBLAS, for stock TensorFlow 2.15

options:
  blas:
    default: kblas
    help: The library that multiplies the float blocks
    choices:
      kblas:
        blas_library: kblas
        blas_sgemm: cblas_sgemm
        blas_own_symbol: KBLASGetVersion
      openblas:
        blas_library: scipy_openblas
        blas_sgemm: scipy_cblas_sgemm
        blas_own_symbol: scipy_openblas_get_config
  python:
    default: 3.11
    help: The Python in which the wheel is checked; the one wheel serves all three
    choices: [3.9, 3.10, 3.11]
  kml:
    help: The directory of KML, with include/ and lib/
    find: [/usr/local/kml, /opt/HPCKit/latest/kml/gcc]
    hint: Install KML from Kunpeng BoostKit or HPCKit, or use -o blas=openblas
  kml_isa:
    default: sve
    help: The instruction set of KML's kernels; the original Kunpeng 920 needs neon
    choices:
      neon: {kml_cpu_flag: asimd}
      sve: {kml_cpu_flag: sve}
      sme: {kml_cpu_flag: sme}
      matrix: {kml_cpu_flag: sme}
  kml_lib:
    help: The directory of libkblas.so
    find:  # Eigen calls it from many threads: best is `locking`, and `nolocking` is unsafe
      - ${kml}/lib/${kml_isa}/kblas/locking
      - ${kml}/lib/kblas/locking
      - ${kml}/lib/${kml_isa}/kblas/multi
  wheel_arch:
    default: ${ARCH}
    help: Follows the host; it selects the pinned wheels
    choices:
      x86_64:
        tensorflow_package: tensorflow-cpu
        tensorflow_sha256: f46c795177f6311c83562e05d38dc7d4618f8d3150e6902a4499b875f3f97270
        openblas_sha256: b3e980185ab7d959c75c7f0f49b15209ec85434a09144f6cbfe3a45fa825b436
      aarch64:
        tensorflow_package: tensorflow-cpu-aws  # what `pip install tensorflow` brings there
        tensorflow_sha256: e60763a3140306f9d6a793fbe888cea0f7da158f1c1fb4984a6e050aa75d5ce9
        openblas_sha256: 0e11bea60c54c595b3d0ca02111c6b12d93adcf46e7d8b6b599b85b451974e3e

requires:
  - arch: ${HOST_ARCH}
    hint: The check installs TensorFlow beside the wheel, so build on the architecture that will run it
  - {tool: make, dnf: make, apt: make}
  - {tool: readelf, dnf: binutils, apt: binutils}
  - {tool: python3, dnf: python3, apt: python3}
  - {disk_gb: 3}  # the check installs TensorFlow
  - {library: libstdc++.so.6, runtime: true, dnf: libstdc++, apt: libstdc++6}
  - compiles: {name: a C++ compiler whose programs start, run: true}
    hint: Put the system's GCC first on PATH; a toolset's LD_LIBRARY_PATH does not reach a build
  - library: libz.so.1
    runtime: true
    dnf: zlib
    apt: zlib1g
    when: {blas: openblas, ARCH: "${HOST_ARCH}"}
  - arch: aarch64
    hint: KML is for Kunpeng processors; elsewhere use -o blas=openblas
    when: {blas: kblas}
  - cpu: ${kml_cpu_flag}
    hint: On the original Kunpeng 920, use -o kml_isa=neon
    when: {blas: kblas}
  - file: ${kml}/include/kblas.h
    when: {blas: kblas}
  - file: ${kml_lib}/libkblas.so
    when: {blas: kblas}
  - library: libgomp.so.1  # for the `multi` variant
    runtime: true
    dnf: libgomp
    apt: libgomp1
    when: {blas: kblas}

sources:
  tensorflow:  # headers and the framework library, which do not depend on the Python version
    pypi: ${tensorflow_package}==2.15.0
    python: 3.11
    sha256: ${tensorflow_sha256}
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
  openblas:
    pypi: scipy-openblas32==0.3.30.0.8
    sha256: ${openblas_sha256}
    when: {blas: openblas}
  shim:
    path: ../eigen-kblas/openblas
    when: {blas: openblas}
  switch:
    path: ../eigen-kblas/src/kernel_switch.cc
  src:
    path: src

prepare:
  - series: eigen-kblas
    in: tensorflow/tensorflow/include
  - {copy: "${kml}/include/*.h", to: blas/include, when: {blas: kblas}}
  - {copy: "${kml_lib}/libkblas*.so*", to: blas/lib, when: {blas: kblas}}
  - {copy: shim/kblas.h, to: blas/include, when: {blas: openblas}}
  - {copy: "openblas/scipy_openblas32/include/*.h", to: blas/include, when: {blas: openblas}}
  - {copy: "openblas/scipy_openblas32/lib/*.so*", to: blas/lib, when: {blas: openblas}}
  - {copy: "tensorflow/*.dist-info/LICENSE", to: licenses}
  - {copy: tensorflow/tensorflow/THIRD_PARTY_NOTICES.txt, to: licenses}
  - {copy: "openblas/*.dist-info/licenses", to: licenses, when: {blas: openblas}}

incremental: true

build:
  - define:
      TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL: ""
      TENSORFLOW_USE_MKLDNN_CONTRACTION_KERNEL_KML: ""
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
