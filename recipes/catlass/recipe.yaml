format: 1
name: catlass
version: &version 1.4.0
summary: CATLASS's matmul operators for Ascend NPUs, and your own, as a shared and a static library
license: LicenseRef-CANN-Open-Software-License

options:
  cann:
    help: The directory of the CANN toolkit, with set_env.sh
    find: [/usr/local/Ascend/ascend-toolkit]
    hint: Install the CANN toolkit, 8.2.RC1 or later, from https://www.hiascend.com/zh/cann/download
  npu_model:
    default: Ascend910B4
    help: The NPU to build for, an Atlas A2 or A3; naming it lets a host without a card build
  operators:
    default: no-operators
    path: true
    help: A directory of your own operators, with include/, src/host/ and src/kernel/

activate:
  - script: ${cann}/set_env.sh

requires:
  - arch: ${HOST_ARCH}
    hint: CATLASS cannot be built with --target; build on a host of that architecture
  - {tool: gcc, version: ">=7.5,<13"}
  - {tool: g++, version: ">=7.5,<13"}
  - {tool: cmake, version: ">=3.16"}
  - {tool: make}
  - {tool: python3, version: ">=3.8"}
  - {tool: nm}
  - {tool: nm, for: verify}
  - library: libascendcl.so
    runtime: true
    hint: It comes with the CANN toolkit

sources:
  catlass:
    git: https://gitcode.com/cann/catlass.git
    ref: v1.4.0
    license: LicenseRef-CANN-Open-Software-License
  operators:
    path: ${operators}
  src:
    path: src

prepare:
  - {copy: "operators/*", to: catlass/examples/shared_lib}

build:
  - name: register the operators
    run: python3 src/register.py operators catlass/examples/shared_lib
  # A declaration that differs from its definition builds, and fails only in the user's program.
  - name: list what the header declares
    run: |
      python3 src/declared.py operators >declared.cpp
      g++ -std=c++17 -c -Icatlass/examples/shared_lib/include -I"$ASCEND_HOME_PATH/include" declared.cpp
      nm --undefined-only --format=posix declared.o | cut -d ' ' -f 1 | grep -v '^_GLOBAL_' >declared.txt
  - name: compile
    in: catlass
    run: |
      # The script ends `cmake --build` with a bare -j, which means no limit.
      cmake() { if [ "${*: -1}" = -j ]; then command cmake "$@" "$JOBS"; else command cmake "$@"; fi; }
      export -f cmake
      bash scripts/build.sh -DNPU_MODEL="$npu_model" shared_lib
  - package_files: {name: catlass, version: *version, description: CATLASS's operators, libraries: catlass_kernel}

artifacts:
  - {copy: catlass/output/shared_lib/include}
  - {copy: catlass/output/shared_lib/lib/libcatlass_kernel.so, to: lib}
  - {copy: "catlass/output/shared_lib/lib/libcatlass_kernel*.a", to: lib}  # releases differ in its name
  - {copy: declared.txt, to: tests}

verify:
  - name: shared library
    elf:
      file: lib/libcatlass_kernel.so
      exports: &examples
        - _ZN13CatlassKernel11BasicMatmulE*
        - _ZN13CatlassKernel13GroupedMatmulE*
        - _ZN13CatlassKernel15OptimizedMatmulE*
  - name: static library
    elf: {file: "lib/libcatlass_kernel*.a", exports: *examples}
  - name: header and libraries agree
    run: |
      nm --dynamic --defined-only --format=posix "$OUT/lib/libcatlass_kernel.so" >shared
      nm --extern-only --defined-only --format=posix "$OUT"/lib/libcatlass_kernel*.a >static
      count=0
      while read -r symbol; do
        for library in shared static; do
          grep -q "^$symbol " $library || echo "the $library library lacks $(c++filt "$symbol")"
        done
        count=$((count + 1))
      done <"$OUT/tests/declared.txt"
      echo "$count operators are declared"
    expect: ^[1-9]\d* operators are declared
    reject: library lacks

image:
  base: docker.io/ascendai/cann:8.5.0-910b-ubuntu22.04-py3.11
