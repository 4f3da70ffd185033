format: 1
name: onednn-kdnn
version: 3.1.0
summary: oneDNN 3.4 on Kunpeng's KDNN and the Arm Compute Library, through the vendor's adapter
license: Apache-2.0 AND MIT AND LicenseRef-Kunpeng-KDNN
extends: [parts/kdnn-host, parts/gcc-toolset, parts/dnnl-speed]

options:
  compiler:
    help: The GCC on PATH, openEuler 22.03's gcc-toolset-12, or BiSheng's clang
    choices:
      gcc: {cc: gcc, cxx: g++, vendor_compiler: gnu}
      gcc-toolset-12: {cc: gcc, cxx: g++, vendor_compiler: gnu}
      clang: {cc: clang, cxx: clang++, vendor_compiler: clang, compiler_lib: "${bisheng}/lib"}
  bisheng:
    help: "clang: the directory of the BiSheng compiler, with bin/ and lib/"
    find: [/opt/HPCKit/latest/compiler/bisheng, "/opt/BiShengCompiler-*", "/opt/*/BiShengCompiler-*"]
    hint: Unpack BiShengCompiler-4.2.0-aarch64-linux.tar.gz from the Kunpeng site, or use -o compiler=gcc
  static_kdnn:
    default: off
    help: Link KDNN into libdnnl.so
    choices: [on, off]
  kdnn:
    help: The directory in which the RPM put KDNN; the vendor's script builds against that one only
    find: [/usr/local/kdnn]
  kdnn_lib:
    help: The directory of the KDNN library that uses OpenMP
    find: ["${kdnn}/lib/omp", "${kdnn}/lib/sve/omp", "${kdnn}/lib/sve2/omp"]
  kml:
    default: ""
    path: true
    help: For a revision of the adapter that also needs KML, the directory in which the RPM put that
  suite:
    default: off
    help: Also run the vendor's test suite, whole or about 200 of its cases; changing this compiles nothing
    choices: [off, sample, full]
  suite_timeout:
    default: 24h
    help: The suite waits for ever while 40% of the host's memory is in use

variables:
  kdnn_arch_hint: KDNN is for Kunpeng processors; elsewhere use the recipe onednn
  acl: adapter/out/ComputeLibrary-23.11/build
  dnnl: adapter/out/oneDNN-open/build
  # The suite's cases may name their inputs by relative paths, so the kit keeps the vendor's layout.
  benchdnn: tests/oneDNN-open/build/tests/benchdnn

requires:
  - rpm: boostcore-kdnn  # the vendor's script asks rpm, so unpacked files are not enough
    hint: >-
      Install it from BoostKit-boostcore-kdnn_VERSION.zip: 3.1.0 is in release v1.2.0 of
      https://gitcode.com/boostkit/boostsra, and 3.3.0 in v1.5.0. BiSheng has a zip of its own
  - {file: "${kdnn}/include/kdnn.hpp"}
  - {file: "${kdnn_lib}/libkdnn.so", runtime: true, when: {static_kdnn: off}}
  - {file: "${kdnn_lib}/../*/libkdnn.a", when: {static_kdnn: on}}
  - {file: "${kml}/include/kblas.h", unless: &no_kml {kml: ""}}
  - {file: "${kml}/lib/kblas/omp/libkblas.so", runtime: true, unless: *no_kml}
  - {file: "${kml}/lib/libkfft*_omp.so", runtime: true, unless: *no_kml}
  - {file: "${kml}/lib/kvml/multi/libkvml.so", runtime: true, unless: *no_kml}
  - {file: "${kml}/lib/libkm.so", runtime: true, unless: *no_kml}
  - open_files: 262144
    hint: Raise `hard nofile` in /etc/security/limits.conf, and log in again
  - {disk_gb: 10}
  - {tool: clang, match: "(?i)bisheng", hint: It must be BiSheng's, when: {compiler: clang}}
  - {tool: clang++, match: "(?i)bisheng", hint: It must be BiSheng's, when: {compiler: clang}}
  - {file: "${bisheng}/lib/libomp.so", when: {compiler: clang}}
  - {tool: cmake, version: ">=3.22"}
  - {tool: make}
  - {tool: patchelf}
  - {tool: tar, dnf: tar, apt: tar}
  - {tool: python3, for: verify, when: {suite: [sample, full]}}
  - {tool: taskset, for: verify, dnf: util-linux, apt: util-linux, when: {suite: [sample, full]}}

sources:
  adapter:
    git: https://gitcode.com/openeuler/kail_dnn_adapter.git
    ref: v3.1.0
    submodules: true

prepare:
  - patch: adapter/0001-kdnn-adapter.patch
    in: adapter/oneDNN-open
    keep_modes: true

path:
  - {folder: "${bisheng}/bin", when: {compiler: clang}}
env:
  CC: ${cc}
  CXX: ${cxx}

build:
  # The vendor's script would look for KML's files only after it has built the Arm Compute Library.
  - name: does the adapter need KML
    when: {kml: ""}
    run: |
      if grep -qs KML_ROOT_DIR adapter/oneDNN-open/cmake/FindKDNN.cmake; then
        echo "error: this adapter needs KML too; install it, and give -o kml=/usr/local/kml"
        exit 1
      fi
  - name: compile
    in: adapter
    env:
      CMAKE_POLICY_VERSION_MINIMUM: 3.5  # CMake 4 refuses oneDNN 3.4 otherwise
    run: |
      export LD_LIBRARY_PATH=$kdnn_lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}  # as the RPM does for a login
      # The script takes its jobs from `nproc --all`, which ignores -j and a container's limits.
      nproc() { echo "$JOBS"; }
      export -f nproc
      bash build.sh --compiler="$vendor_compiler" --use_static_kdnn="$static_kdnn"
  - name: run paths
    run: |
      # Keeps the host's directories that the linker chose, so that the kit loads the KDNN it was built with.
      relocate() {
        local paths=$2 directory directories
        IFS=: read -ra directories <<<"$(patchelf --print-rpath "$1"):$kdnn_lib:$compiler_lib"
        for directory in "${directories[@]}"; do
          if [[ $directory == /* && $directory != "$WORK"/* && :$paths: != *:"$directory":* ]]; then paths+=:$directory; fi
        done
        patchelf --set-rpath "$paths" "$1"
      }
      for library in "$dnnl/src/libdnnl.so" "$acl"/libarm_compute*.so; do relocate "$library" '$ORIGIN'; done
      relocate "$dnnl/tests/benchdnn/benchdnn" '$ORIGIN/../../../../../lib'
  # The vendor's script installs nothing. The names are those of upstream's own CMake files.
  - package_files: {name: dnnl, version: 3.4, description: oneDNN on KDNN, target: "DNNL::dnnl"}

artifacts:
  - {copy: "${dnnl}/src/libdnnl.so*", to: lib}
  - {copy: "${acl}/libarm_compute*.so*", to: lib}
  - {copy: "${bisheng}/lib/libomp.so*", to: lib, when: {compiler: clang}}
  - {copy: adapter/oneDNN-open/include, exclude: ["*.in"]}
  - {copy: "${dnnl}/include"}  # dnnl_config.h and dnnl_version.h
  - {copy: "${dnnl}/tests/benchdnn/benchdnn", to: "${benchdnn}"}
  - {copy: "${dnnl}/tests/benchdnn/inputs", to: "${benchdnn}"}
  - {copy: adapter/out/llt, to: tests}

# build.sh ignores an option that it does not know, so the checks look for the effect of each.
verify:
  - name: library
    elf: {file: lib/libdnnl.so, exports: [dnnl_matmul_primitive_desc_create], needed: [libarm_compute]}
  - name: KDNN is a shared library
    when: {static_kdnn: off}
    elf: {file: lib/libdnnl.so, needed: [libkdnn]}
  - name: KDNN is linked in
    when: {static_kdnn: on}
    run: ldd "$OUT/lib/libdnnl.so"
    expect: libarm_compute
    reject: '^\s*libkdnn\.so'
  - name: compiled by clang
    when: {compiler: clang}
    run: grep -a -o -m 1 'clang version [0-9.]*' "$OUT/lib/libdnnl.so"
    expect: clang version .*
  # oneDNN falls back to other kernels without a word, so right results alone prove nothing.
  - name: matmul on KDNN
    timeout: 30m
    benchdnn:
      program: ${benchdnn}/benchdnn
      args: [--matmul, --mode=C, --stag=ab, --wtag=ab, --dtag=ab, "128x2048:2048x1024"]
      implementation: ^kdnn
    calls: {function: "_ZN*4KDNN*Gemm*3Run*", library: libkdnn, when: {static_kdnn: off}}
  - name: matmul shapes
    timeout: 30m
    benchdnn:
      program: ${benchdnn}/benchdnn
      args: [--matmul, --mode=C, "--wtag=ab,ba", "1x30:30x20", "33x17:17x65", "67x1031:1031x45"]
      min_passed: 6
  - name: convolution
    timeout: 30m
    benchdnn:
      program: ${benchdnn}/benchdnn
      args: [--conv, --mode=C, mb2ic16ih13oc32oh13kh3ph1, g4mb1ic16ih7oc16oh7kh1]
      min_passed: 2
  - name: speed
    timeout: 30m
    run: >-
      "$OUT/$benchdnn/benchdnn" --matmul --mode=P --perf-template=gflops,%Gflops%
      --stag=ab --wtag=ab --dtag=ab 128x2048:2048x1024
    figures: {gflops: "^gflops,([0-9][0-9.e+]*)"}
  # It exits 0 when every case fails, and counts a crash as a timeout.
  - name: vendor's suite
    when: {suite: [sample, full]}
    timeout: ${suite_timeout}
    run: |
      cp -a "$OUT/tests" .  # it writes beside itself
      cd tests/llt/scripts
      if [ "$suite" = sample ]; then
        mv daily_build_cases.txt all_cases.txt
        every=$(($(grep -c '[^[:space:]]' all_cases.txt) / 200 + 1))
        grep '[^[:space:]]' all_cases.txt | sed -n "1~${every}p" >daily_build_cases.txt
      fi
      python3 run_daily_build.py --working_dir=../../oneDNN-open/build/tests/benchdnn
      grep -a -m 20 -E '^[0-9]+:(FAILED|UNIMPLEMENTED)|error while loading' test_report.log || true
      echo "commands in which a case passed: $(grep -a -c -E '^tests:[0-9]+ passed:[1-9]' test_report.log)"
    expect:
      - '^Total commands: ([1-9]\d*)\nSuccess: \1 \| Failed: 0 \| Timeout: 0$'
      - '^commands in which a case passed: [1-9]\d*'
    reject: '^Success: \d+ \| (?!Failed: 0 \| Timeout: 0$)'

image:
  base: docker.io/openeuler/openeuler:22.03-lts-sp4
