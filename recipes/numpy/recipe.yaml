format: 1
name: numpy
version: 1.26.4
summary: A NumPy wheel that holds its own OpenBLAS or KBLAS
license: ${licenses}
extends: [parts/cxx, parts/kblas, parts/kml-threaded]

options:
  blas:
    default: openblas
    help: The library that multiplies matrices
    choices:
      openblas: {lapack_library: openblas, pkg_config_path: ""}  # NumPy has a slow LAPACK for when it has none
      kblas: {lapack_library: none, pkg_config_path: "${WORK}/blas/lib/pkgconfig"}
  python:
    default: ""
    help: The Python version of the wheel; by default, that of python3
    choices: ["", 3.9, 3.10, 3.11, 3.12]

variables:
  licenses: {by: blas, values: {kblas: BSD-3-Clause AND LicenseRef-Kunpeng-KML}, default: BSD-3-Clause}

requires:
  - {tool: python3, version: ">=3.9,<3.13", hint: "Give another, as in -o python=3.11", when: {python: ""}}
  - {tool: pkg-config, dnf: pkgconf, apt: pkgconf}

needs:
  blas: {recipe: openblas, when: {blas: openblas}}

sources:
  numpy:
    pypi: numpy==1.26.4
    sdist: true
    sha256: 2a02aba9ed12e4ac4eb3ea9421c420301a0c6460d9830d74a9df87efa4912010
    license: BSD-3-Clause
  src:
    path: src

prepare:
  - {copy: src/kblas.pc, to: blas/lib/pkgconfig, when: {blas: kblas}}

env:
  PKG_CONFIG_PATH: ${pkg_config_path}
incremental: true

build:
  - name: compile
    wheel:
      source: numpy
      python: ${python}
      repair: true
      settings:
        setup-args: ["-Dblas=${blas}", "-Dlapack=${lapack_library}"]

artifacts:
  - {copy: src/speed.py, to: tests}

verify:
  # If NumPy does not find the BLAS, it builds all the same and passes its tests.
  - name: linked to the BLAS
    wheel:
      file: wheels/numpy-*.whl
      python: ${python}
      elf:
        - {file: "numpy/core/_multiarray_umath.*.so", imports: [cblas_sgemm]}
        - {file: "numpy.libs/lib${blas}*", exports: [cblas_sgemm]}
  - name: NumPy's tests
    when: &native {ARCH: "${HOST_ARCH}"}
    wheel:
      file: wheels/numpy-*.whl
      python: ${python}
      install: [pytest==7.4.0, hypothesis==6.81.1]
      run: |
        suite() { python -m pytest -q -p no:cacheprovider -m 'not slow' --pyargs "$@"; }
        suite numpy.core.tests.test_multiarray -k 'TestMatmul or TestDot or TestInner or TestVdot'
        suite numpy.linalg
    expect: ^\d+ passed
    calls: {function: cblas_sgemm, library: "lib${blas}", from: kit}
    timeout: 30m
  - name: speed
    when: *native
    wheel: {file: wheels/numpy-*.whl, python: "${python}", run: python "$OUT/tests/speed.py"}
    calls: {function: cblas_sgemm, library: "lib${blas}", from: kit, min: 5}
    figures: {gflops: "^([0-9.]+) GFLOPS"}
    timeout: 10m
