# Prefers the variants of KBLAS that have threads, for a caller that does not spread the work itself.
format: 1
extends: parts/kml
remove: {options: kml_lib}

options:
  kml_lib:
    help: "kblas: the directory of libkblas.so"
    find:  # `nolocking` is unsafe
      - ${kml}/lib/${kml_isa}/kblas/multi
      - ${kml}/lib/${kml_isa}/kblas/omp
      - ${kml}/lib/kblas/omp
      - ${kml}/lib/${kml_isa}/kblas/locking
      - ${kml}/lib/kblas/locking
