format: 1
name: openblas
version: 0.3.29
summary: OpenBLAS from source, for one processor or for all
license: BSD-3-Clause

options:
  cpu:
    default: all
    help: The processor to build for; `all` has every kernel, and chooses when it is loaded
    choices:
      all: {core: "${oldest_core}", dynamic: 1, cpu_arch: "${ARCH}", cpu_flag: ""}
      kunpeng920: {core: TSV110, dynamic: "", cpu_arch: aarch64, cpu_flag: asimddp}
      armv8sve: {core: ARMV8SVE, dynamic: "", cpu_arch: aarch64, cpu_flag: sve}
      armv8: {core: ARMV8, dynamic: "", cpu_arch: aarch64, cpu_flag: asimd}
      haswell: {core: HASWELL, dynamic: "", cpu_arch: x86_64, cpu_flag: avx2}
      skylakex: {core: SKYLAKEX, dynamic: "", cpu_arch: x86_64, cpu_flag: avx512vl}
  threads:
    default: on
    help: Use threads of its own, those of OpenMP, or none
    choices:
      on: {use_thread: 1, use_openmp: 0, parallel: pthreads}
      openmp: {use_thread: 1, use_openmp: 1, parallel: OpenMP}
      off: {use_thread: 0, use_openmp: 0, parallel: none}
  max_threads:
    default: 256
    help: The most threads that it can use
  lapack:
    default: off
    help: Add LAPACK and LAPACKE, which need gfortran
    choices:
      on: {blas_only: 0}
      off: {blas_only: 1}

variables:
  oldest_core: {by: ARCH, values: {x86_64: PRESCOTT, aarch64: ARMV8}}  # for the code that all kernels share

requires:
  - arch: ${cpu_arch}
    hint: Choose a processor of this architecture with -o cpu, or give --target
  - cpu: ${cpu_flag}
    runtime: true
    hint: This processor cannot run those kernels; use -o cpu=all
    unless: {cpu: all}
  - {tool: gcc}  # builds the programs that OpenBLAS runs to configure itself, also in a cross build
  - {library: libgomp.so.1, runtime: true, dnf: libgomp, apt: libgomp1, when: {threads: openmp}}
  - {tool: gfortran, dnf: gcc-gfortran, apt: gfortran, when: {lapack: on}}
  - {library: libgfortran.so.5, runtime: true, dnf: libgfortran, apt: libgfortran5, when: {lapack: on}}
  - arch: ${HOST_ARCH}
    hint: LAPACK cannot be built with --target; build on a host of that architecture
    when: {lapack: on}

sources:
  openblas:
    url: https://github.com/OpenMathLib/OpenBLAS/releases/download/v0.3.29/OpenBLAS-0.3.29.tar.gz
    sha256: 38240eee1b29e2bde47ebb5d61160207dc68668a54cac62c076bb5032013b1eb
    license: BSD-3-Clause
  src:
    path: src

build:
  - name: check max_threads
    run: '[[ $max_threads =~ ^[1-9][0-9]*$ ]] || { echo "error: max_threads must be a number from 1"; exit 1; }'
  # make would notice only after it has compiled the whole BLAS.
  - name: find LAPACK
    when: {lapack: on}
    run: |
      if [ ! -f openblas/lapack-netlib/Makefile ]; then
        echo "error: this source has no lapack-netlib, which Debian removes; use upstream's, or -o lapack=off"
        exit 1
      fi
  - name: compile
    in: openblas
    make:
      targets: shared
      install: true
      # Without these, OpenBLAS takes the processor, the threads and the jobs from the host that builds it.
      variables:
        TARGET: ${core}
        DYNAMIC_ARCH: ${dynamic}
        NUM_THREADS: ${max_threads}
        MAKE_NB_JOBS: 0
        USE_THREAD: ${use_thread}
        USE_OPENMP: ${use_openmp}
        USE_LOCKING: 1  # or a build without threads gives wrong results to callers that have them
        NO_LAPACK: ${blas_only}
        NOFORTRAN: ${blas_only}
        HOSTCC: gcc
        HOSTARCH: none  # or a helper gets -march=native, and the kit counts as tuned to this host
  - name: add a run path  # or a program that is built with pkg-config would load the host's OpenBLAS
    run: sed -i '/^Libs:/s/$/ -Wl,-rpath,${libdir}/' "$OUT/lib/pkgconfig/openblas.pc"
  - name: compile the tests
    run: |
      mkdir -p "$OUT/tests"
      link="-L$OUT/lib -lopenblas -lm"  # upstream would test the static library, which few programs load
      programs=$(echo x{s,d,c,z}cblat{1,2,3})
      make -C openblas/ctest -j"$JOBS" CC="$CC" HOSTCC=gcc HOSTARCH=none TARGET="$core" MAKE_NB_JOBS=0 NOFORTRAN=1 \
        LIB="$link" LIBNAME=libopenblas.a $programs  # the library's own name depends on cpu and threads
      for program in $programs; do cp "openblas/ctest/$program" "$OUT/tests"; done
      $CC $CFLAGS -I"$OUT/include" src/speed.c $link -o "$OUT/tests/speed"
      if [ "$lapack" = on ]; then $CC $CFLAGS -I"$OUT/include" src/solve.c $link -o "$OUT/tests/solve"; fi

artifacts:
  - {copy: openblas/LICENSE, to: licenses}
  - {copy: "openblas/ctest/[sdcz]in[23]", to: tests}

verify:
  - name: library
    elf: {file: lib/libopenblas.so, exports: [cblas_sgemm, sgemm_, openblas_get_config]}
  # These programs exit 0 when a routine is wrong.
  - name: CBLAS tests, level 1
    run: for type in s d c z; do $RUNNER "$OUT/tests/x${type}cblat1"; done | tee output; grep -c -e '- PASS -' output
    expect: ^42$
    reject: FAIL
    calls: {function: cblas_sdot, library: libopenblas, from: kit}
    timeout: 10m
  - name: CBLAS tests, levels 2 and 3
    run: |
      for type in s d c z; do
        for level in 2 3; do $RUNNER "$OUT/tests/x${type}cblat$level" <"$OUT/tests/${type}in$level"; done
      done | tee output
      echo "$(grep -c 'PASSED THE' output) passed"
    expect: ^288 passed
    reject: FAIL|FATAL|SUSPECT
    calls: {function: cblas_sgemm, library: libopenblas, from: kit}
    timeout: 1h
  - name: LAPACK
    when: {lapack: on}
    run: '"$OUT/tests/solve"'
    expect: ["^solution: 1.000 2.000$", "^eigenvalues: 1.000 3.000$"]
    calls: {function: dsyev_, library: libopenblas, from: kit}
  # Upstream's matrices are too small for the blocked kernels and for threads, so this product is checked too.
  - name: speed
    run: $RUNNER "$OUT/tests/speed" ${RUNNER:+256}  # a smaller size under an emulator
    expect: ["^kernels: .*, threads: ${parallel}$", "^[0-9.]+ GFLOPS"]
    figures: {gflops: "^([0-9.]+) GFLOPS"}
    timeout: 10m
