# Runs on any Linux host with a C++ compiler and a package index for pip:
#   kitbuild nightly examples/nightly.yaml --report out/nightly
format: 1
name: openblas
builds:
  - recipe: sgemm
    options: {backend: openblas}
  - recipe: eigen-kblas
    options: {blas: openblas}

keep: {kits: 3, nights: 30}
speed: {threshold_percent: 10}
schedule: {at: "02:00"}
