format: 1
name: sgemm
version: &version 1
summary: One small sgemm library over OpenBLAS, KBLAS, KuDNN or cuBLAS
license: Apache-2.0${vendor_license}
extends: [parts/blas, parts/kml-threaded]

options:
  backend:
    default: openblas
    help: The vendor's library that does the work
    choices:
      openblas:
        backend_source: cblas.c
        backend_libraries: -lscipy_openblas
        vendor_library: libscipy_openblas
        vendor_license: " AND ${openblas_license}"
        vendor_function: scipy_cblas_sgemm
        speed_size: 512
      kblas:
        backend_source: cblas.c
        backend_libraries: -lkblas
        vendor_library: libkblas
        vendor_license: " AND LicenseRef-Kunpeng-KML"
        vendor_function: cblas_sgemm
        speed_size: 512
      kudnn:
        backend_source: kudnn.cc
        backend_libraries: -lkudnn -lkblas -lkupl -lstdc++
        vendor_library: libkudnn
        vendor_license: " AND LicenseRef-Kunpeng-HPCKit"
        vendor_function: _ZNK5KuDNN4Gemm3Run*  # KuDNN::Gemm::Run
        speed_size: 512
      cublas:
        backend_source: cublas.c
        backend_libraries: -lcublas -lcudart
        vendor_library: libcublas
        vendor_license: ""
        vendor_function: cublasSgemm_v2
        speed_size: 4096
  kml: {}  # keeps `backend` first in the name of a kit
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

variables:
  blas: ${backend}
  without_kml: -o backend=openblas
  kudnn: ${hpckit}/kudnn/${hpckit_build}
  kupl: ${hpckit}/kupl/${hpckit_build}/release
  toolkit: {by: backend, values: {cublas: "${cuda}"}, default: ""}

requires:
  - arch: aarch64
    hint: KuDNN is for Kunpeng processors; elsewhere use -o backend=openblas
    when: {backend: kudnn}
  - cpu: {implementer: "0x48", part: "0xd22"}
    hint: KuDNN is built for the Kunpeng with a matrix unit (920 Pro); on other models use -o backend=kblas
    when: {backend: kudnn}
  - {file: "${kudnn}/include/kudnn.hpp", when: {backend: kudnn}}
  - {file: "${kudnn}/lib/libkudnn.so", when: {backend: kudnn}}
  - {file: "${kudnn_kblas}/libkblas.so", when: {backend: kudnn}}
  - {file: "${kupl}/lib/libkupl.so", when: {backend: kudnn}}
  - {library: libnuma.so.1, runtime: true, dnf: numactl-libs, apt: libnuma1, when: {backend: kudnn}}  # for KUPL
  - {file: "${hpckit}/compiler/bisheng/lib/libomp.so", when: {backend: kudnn, hpckit_build: bisheng}}
  - {library: libgomp.so.1, runtime: true, dnf: libgomp, apt: libgomp1, when: {backend: kudnn}}
  - {library: libstdc++.so.6, runtime: true, dnf: libstdc++, apt: libstdc++6, when: {backend: kudnn}}

  - {file: "${cuda}/include/cublas_v2.h", when: {backend: cublas}}
  - {file: "${cuda}/lib64/libcublas.so", when: {backend: cublas}}
  - {file: "${cuda}/lib64/libcudart.so", when: {backend: cublas}}
  - library: libcuda.so.1
    runtime: true
    hint: The checks run on an NVIDIA GPU; install its driver
    when: {backend: cublas}

sources:
  src:
    path: src

prepare:
  - {copy: "${kudnn}/include/**", to: blas/include, when: {backend: kudnn}}
  - {copy: "${kudnn}/lib/libkudnn*.so*", to: blas/lib, when: {backend: kudnn}}
  - {copy: "${kudnn_kblas}/libkblas*.so*", to: blas/lib, when: {backend: kudnn}}
  - {copy: "${kupl}/lib/libkupl*.so*", to: blas/lib, when: {backend: kudnn}}
  - copy: ${hpckit}/compiler/bisheng/lib/libomp.so*
    to: blas/lib
    when: {backend: kudnn, hpckit_build: bisheng}

incremental: true  # every run compiles all of it, which takes a second

build:
  - define: {SGEMM_OPENBLAS: ""}
    when: {backend: openblas}
  - define: {SGEMM_KUDNN_THREADS: "${kudnn_threads}"}
    when: {backend: kudnn}
  - name: compile
    run: CC="$CC" CXX="$CXX" AR="$AR" bash src/build.sh "$backend" "$backend_source" "$backend_libraries" "$toolkit"
  - package_files:
      name: sgemm
      version: *version
      description: Single-precision matrix products on ${backend}
      static_flags: ${backend_libraries} -pthread
      static_dirs: {value: "${cuda}/lib64", when: {backend: cublas}}

artifacts:
  - {copy: src/sgemm.h, to: include}
  - {copy: build/lib}
  - {copy: build/tests}
  - {copy: "blas/lib/*", to: lib, when: {backend: [openblas, kblas, kudnn]}}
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
