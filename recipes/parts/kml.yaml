# Finds KBLAS in Huawei's KML, if the recipe's option or variable `blas` is `kblas`.
format: 1

options:
  kml:
    help: "kblas: the directory of KML, with include/ and lib/"
    find: [/usr/local/kml, /opt/HPCKit/latest/kml/gcc]
    hint: Install KML from Kunpeng BoostKit or HPCKit, or use ${without_kml}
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
    find:  # for a caller with many threads, such as Eigen, best is `locking`; `nolocking` is unsafe
      - ${kml}/lib/${kml_isa}/kblas/locking
      - ${kml}/lib/kblas/locking
      - ${kml}/lib/${kml_isa}/kblas/multi

variables:
  without_kml: -o blas=openblas

requires:
  - {file: "${kml}/include/kblas.h", when: {blas: kblas}}
  - {file: "${kml_lib}/libkblas.so", when: {blas: kblas}}
