# Fetches a built OpenBLAS as the source `openblas`, if the recipe's option or variable `blas` is `openblas`.
format: 1

variables:
  # The wheel also holds GCC's libgfortran and libquadmath.
  openblas_license: BSD-3-Clause AND GPL-3.0-or-later WITH GCC-exception-3.1 AND LGPL-2.1-or-later
  openblas_sha256:
    by: ARCH
    values:
      x86_64: b3e980185ab7d959c75c7f0f49b15209ec85434a09144f6cbfe3a45fa825b436
      aarch64: 0e11bea60c54c595b3d0ca02111c6b12d93adcf46e7d8b6b599b85b451974e3e
    former_option: wheel_arch

requires:
  - {library: libz.so.1, runtime: true, dnf: zlib, apt: zlib1g, when: {blas: openblas, ARCH: "${HOST_ARCH}"}}

sources:
  openblas:
    pypi: scipy-openblas32==0.3.30.0.8
    sha256: ${openblas_sha256}
    license: ${openblas_license}
    when: {blas: openblas}

build:
  # The wheel's libgfortran names zlib but uses none of it, and a cross compiler brings no zlib.
  - name: empty zlib for the emulator
    run: |
      mkdir -p build/emulator
      $CC -shared -x c /dev/null -Wl,-soname,libz.so.1 -o build/emulator/libz.so.1
    when: &emulated {blas: openblas, ARCH: aarch64, HOST_ARCH: x86_64}

artifacts:
  - {copy: build/emulator, to: tests, when: *emulated}
