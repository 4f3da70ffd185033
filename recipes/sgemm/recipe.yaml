format: 1
name: sgemm
version: 1
summary: One small sgemm library over OpenBLAS, KBLAS, KuDNN or cuBLAS

options:
  backend:
    default: openblas
    help: The vendor's library that does the work
    choices:
      openblas:
        backend_source: cblas.c
        backend_libraries: -lscipy_openblas
        vendor_library: libscipy_openblas
        vendor_function: scipy_cblas_sgemm
        speed_size: 512
      kblas:
        backend_source: cblas.c
        backend_libraries: -lkblas
        vendor_library: libkblas
        vendor_function: cblas_sgemm
        speed_size: 512
      kudnn:
        backend_source: kudnn.cc
        backend_libraries: -lkudnn -lkblas -lkupl -lstdc++
        vendor_library: libkudnn
        vendor_function: _ZNK5KuDNN4Gemm3Run*  # KuDNN::Gemm::Run
        speed_size: 512
      cublas:
        backend_source: cublas.c
        backend_libraries: -lcublas -lcudart
        vendor_library: libcublas
        vendor_function: cublasSgemm_v2
        speed_size: 4096
  kml:
    help: "kblas: the directory of KML, with include/ and lib/"
    find: [/usr/local/kml, /opt/HPCKit/latest/kml/gcc]
    hint: Install KML from Kunpeng BoostKit or HPCKit
  kml_isa:
    default: sve
    help: "kblas: the instruction set of KML's kernels; the original Kunpeng 920 needs neon"
    choices:
      neon: {kml_cpu_flag: asimd}
      sve: {kml_cpu_flag: sve}
      sme: {kml_cpu_flag: sme}
      matrix: {kml_cpu_flag: sme}
  kml_lib:
    help: "kblas: the directory of libkblas.so"
    find:  # threaded variants first, since nothing else spreads the work; `nolocking` is unsafe
      - ${kml}/lib/${kml_isa}/kblas/multi
      - ${kml}/lib/${kml_isa}/kblas/omp
      - ${kml}/lib/kblas/omp
      - ${kml}/lib/${kml_isa}/kblas/locking
      - ${kml}/lib/kblas/locking
  hpckit:
    help: "kudnn: the directory HPCKit/latest"
    find: [/opt/HPCKit/latest]
    hint: Install Kunpeng HPCKit with KuDNN, KML and KUPL
  hpckit_build:
    default: gcc
    help: "kudnn: which of HPCKit's two builds to use"
    choices: [gcc, bisheng]
  kudnn_kblas:
    help: "kudnn: the directory of the libkblas.so that KuDNN calls"
    find:
      - ${hpckit}/kudnn/${hpckit_build}/lib/matrix/kblas/multi
      - ${hpckit}/kml/${hpckit_build}/lib/matrix/kblas/multi
      - ${hpckit}/kml/${hpckit_build}/lib/sme/kblas/multi
  kudnn_threads:
    default: 1
    help: "kudnn: threads for each product; 0 means all"
  cuda:
    help: "cublas: the directory of the CUDA toolkit"
    find: [/usr/local/cuda, /opt/cuda]
    hint: Install NVIDIA's CUDA toolkit, 11.4.2 or newer
  wheel_arch:
    default: ${ARCH}
    help: Follows --target; it selects the pin of the OpenBLAS wheel
    choices:
      x86_64: {openblas_sha256: b3e980185ab7d959c75c7f0f49b15209ec85434a09144f6cbfe3a45fa825b436}
      aarch64: {openblas_sha256: 0e11bea60c54c595b3d0ca02111c6b12d93adcf46e7d8b6b599b85b451974e3e}

variables:
  kudnn: ${hpckit}/kudnn/${hpckit_build}
  kupl: ${hpckit}/kupl/${hpckit_build}/release

requires:
  - library: libz.so.1
    runtime: true
    dnf: zlib
    apt: zlib1g
    when: {backend: openblas, ARCH: "${HOST_ARCH}"}

  - arch: aarch64
    hint: KBLAS and KuDNN are for Kunpeng processors; elsewhere use -o backend=openblas
    when: {backend: [kblas, kudnn]}
  - {library: libgomp.so.1, runtime: true, dnf: libgomp, apt: libgomp1, when: {backend: [kblas, kudnn]}}

  - cpu: ${kml_cpu_flag}
    hint: On the original Kunpeng 920, use -o kml_isa=neon
    when: {backend: kblas}
  - {file: "${kml}/include/kblas.h", when: {backend: kblas}}
  - {file: "${kml_lib}/libkblas.so", when: {backend: kblas}}

  - cpu: {implementer: "0x48", part: "0xd22"}
    hint: KuDNN is built for the Kunpeng with a matrix unit (920 Pro); on other models use -o backend=kblas
    when: {backend: kudnn}
  - {file: "${kudnn}/include/kudnn.hpp", when: {backend: kudnn}}
  - {file: "${kudnn}/lib/libkudnn.so", when: {backend: kudnn}}
  - {file: "${kudnn_kblas}/libkblas.so", when: {backend: kudnn}}
  - {file: "${kupl}/lib/libkupl.so", when: {backend: kudnn}}
  - {library: libnuma.so.1, runtime: true, dnf: numactl-libs, apt: libnuma1, when: {backend: kudnn}}  # for KUPL
  - {file: "${hpckit}/compiler/bisheng/lib/libomp.so", when: {backend: kudnn, hpckit_build: bisheng}}
  - {library: libstdc++.so.6, runtime: true, dnf: libstdc++, apt: libstdc++6, when: {backend: kudnn}}

  - {file: "${cuda}/include/cublas_v2.h", when: {backend: cublas}}
  - {file: "${cuda}/lib64/libcublas.so", when: {backend: cublas}}
  - {file: "${cuda}/lib64/libcudart.so", when: {backend: cublas}}
  - library: libcuda.so.1
    runtime: true
    hint: The checks run on an NVIDIA GPU; install its driver
    when: {backend: cublas}

sources:
  openblas:
    pypi: scipy-openblas32==0.3.30.0.8
    sha256: ${openblas_sha256}
    when: {backend: openblas}
  src:
    path: src

prepare:
  - {copy: "openblas/scipy_openblas32/include/*.h", to: vendor/include, when: {backend: openblas}}
  - {copy: "openblas/scipy_openblas32/lib/*.so*", to: vendor/lib, when: {backend: openblas}}

  - {copy: "${kml}/include/*.h", to: vendor/include, when: {backend: kblas}}
  - {copy: "${kml_lib}/libkblas*.so*", to: vendor/lib, when: {backend: kblas}}

  - {copy: "${kudnn}/include/**", to: vendor/include, when: {backend: kudnn}}
  - {copy: "${kudnn}/lib/libkudnn*.so*", to: vendor/lib, when: {backend: kudnn}}
  - {copy: "${kudnn_kblas}/libkblas*.so*", to: vendor/lib, when: {backend: kudnn}}
  - {copy: "${kupl}/lib/libkupl*.so*", to: vendor/lib, when: {backend: kudnn}}
  - copy: ${hpckit}/compiler/bisheng/lib/libomp.so*
    to: vendor/lib
    when: {backend: kudnn, hpckit_build: bisheng}

incremental: true  # every run compiles all of it, which takes a second

build:
  - define: {SGEMM_OPENBLAS: ""}
    when: {backend: openblas}
  - define: {SGEMM_KUDNN_THREADS: "${kudnn_threads}"}
    when: {backend: kudnn}
  # The wheel's libgfortran names zlib but uses none of it, and a cross compiler brings no zlib.
  - name: empty zlib for the emulator
    run: |
      mkdir -p build/emulator
      $CC -shared -x c /dev/null -Wl,-soname,libz.so.1 -o build/emulator/libz.so.1
    when: {backend: openblas, ARCH: aarch64, HOST_ARCH: x86_64}
  - name: compile
    run: CC="$CC" CXX="$CXX" AR="$AR" bash src/build.sh "$backend" "$backend_source" "$backend_libraries"
    when: {backend: [openblas, kblas, kudnn]}
  - name: compile
    run: CC="$CC" CXX="$CXX" AR="$AR" bash src/build.sh "$backend" "$backend_source" "$backend_libraries" "$cuda"
    when: {backend: cublas}

artifacts:
  - {copy: src/sgemm.h, to: include}
  - {copy: build/lib}
  - {copy: build/tests}
  - {copy: build/emulator, to: tests, when: {backend: openblas, ARCH: aarch64, HOST_ARCH: x86_64}}
  - {copy: "vendor/lib/*", to: lib, when: {backend: [openblas, kblas, kudnn]}}
  - {copy: "openblas/*.dist-info/licenses", to: licenses, when: {backend: openblas}}

verify:
  - name: library
    elf:
      file: lib/libsgemm.so
      exports: [matrix_multiply, sgemm_colmajor, sgemm_backend, sgemm_error]
      imports: ["${vendor_function}"]
      needed: ["${vendor_library}*"]
  - name: the BLAS is Huawei's
    elf: {file: lib/libkblas.so, exports: [cblas_sgemm, KBLASGetVersion]}
    when: {backend: kblas}
  - name: known answers
    run: $RUNNER "$OUT/tests/check" known
    expect: ["^NN: 3 4 5 9 14 19$", "^TT: 2 6 10 3 11 19$", "^row-major: 2 3 6 11 10 19$"]
    calls: {function: "${vendor_function}", library: "${vendor_library}", min: 3}
    timeout: 10m
  - name: random shapes
    run: $RUNNER "$OUT/tests/check" shapes
    expect: ^200 of 200 passed
    calls: {function: "${vendor_function}", library: "${vendor_library}", min: 150}  # the rest are empty
    timeout: 10m
  - name: static library, from four threads
    run: $RUNNER "$OUT/tests/check-static" threads
    expect: ^40 of 40 passed
    calls: {function: "${vendor_function}", library: "${vendor_library}", min: 25}
    timeout: 10m
  - name: speed
    run: |
      if [[ $RUNNER ]]; then speed_size=128; fi  # an emulator is a thousand times slower
      $RUNNER "$OUT/tests/check" speed "$speed_size"
    expect: ^${backend}, .* GFLOPS
    figures: {gflops: "([0-9.]+) GFLOPS"}
    timeout: 10m
