format: 1
name: eigen-kblas
version: 2.15.0
summary: Eigen tensor contraction on KBLAS or OpenBLAS, as patched headers and a C library

options:
  blas:
    default: kblas
    help: The library that multiplies the float blocks
    choices:
      kblas: {blas_library: kblas, blas_sgemm: cblas_sgemm}
      openblas: {blas_library: scipy_openblas, blas_sgemm: scipy_cblas_sgemm}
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
  baseline_flags:
    default: ""
    help: More compiler flags for the stock Eigen that the speed is compared with, such as -march=native
  wheel_arch:
    default: ${ARCH}
    help: Follows --target; it selects the pin of the OpenBLAS wheel
    choices:
      x86_64: {openblas_sha256: b3e980185ab7d959c75c7f0f49b15209ec85434a09144f6cbfe3a45fa825b436}
      aarch64: {openblas_sha256: 0e11bea60c54c595b3d0ca02111c6b12d93adcf46e7d8b6b599b85b451974e3e}

variables:
  include: tensorflow/tensorflow/include

requires:
  - {tool: make, dnf: make, apt: make}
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
  tensorflow:  # only headers are taken, and they serve every architecture
    pypi: tensorflow-cpu==2.15.0
    platform: manylinux2014_x86_64
    python: 3.11
    sha256: f46c795177f6311c83562e05d38dc7d4618f8d3150e6902a4499b875f3f97270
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
  openblas:
    pypi: scipy-openblas32==0.3.30.0.8
    sha256: ${openblas_sha256}
    when: {blas: openblas}
  shim:
    path: openblas
    when: {blas: openblas}
  src:
    path: src

prepare:
  - series: eigen-kblas
    in: ${include}
  - {copy: "${kml}/include/*.h", to: blas/include, when: {blas: kblas}}
  - {copy: "${kml_lib}/libkblas*.so*", to: blas/lib, when: {blas: kblas}}
  - {copy: shim/kblas.h, to: blas/include, when: {blas: openblas}}
  - {copy: openblas/scipy_openblas32/include/cblas.h, to: blas/include, when: {blas: openblas}}
  - {copy: openblas/scipy_openblas32/include/openblas_config.h, to: blas/include, when: {blas: openblas}}
  - {copy: "openblas/scipy_openblas32/lib/*.so*", to: blas/lib, when: {blas: openblas}}

incremental: true

build:
  - define:
      TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL: ""
      TENSORFLOW_USE_MKLDNN_CONTRACTION_KERNEL_KML: ""
  # The wheel's libgfortran names zlib but uses none of it, and a cross compiler brings no zlib.
  - name: empty zlib for the emulator
    run: |
      mkdir -p build/emulator
      $CC -shared -x c /dev/null -Wl,-soname,libz.so.1 -o build/emulator/libz.so.1
    when: {blas: openblas, ARCH: aarch64, HOST_ARCH: x86_64}
  - name: compile
    run: make -f src/Makefile -j"$JOBS" CXX="$CXX" BLAS="$blas_library" VERSION=2.15.0
    env: {BASELINE_FLAGS: "${baseline_flags}"}

artifacts:
  - {copy: build/lib}
  - {copy: build/tests}
  - {copy: build/emulator, to: tests, when: {blas: openblas, ARCH: aarch64, HOST_ARCH: x86_64}}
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
