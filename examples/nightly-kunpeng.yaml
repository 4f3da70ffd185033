# For a Kunpeng server, or a Slurm cluster of them, with KDNN, KML and HPCKit installed.
# `kitbuild doctor RECIPE` says what a host lacks.
#   kitbuild nightly examples/nightly-kunpeng.yaml --report out/nightly [--slurm]
format: 1
name: kunpeng
builds:
  # The vendor's latest adapter, with each compiler.
  - recipe: onednn-kdnn
    matrix: {compiler: [gcc, clang]}
    track: {adapter: master}

  # Pinned: rebuilt only when a patch, KDNN or a tool changes.
  - recipe: tensorflow-kdnn
    matrix: {contraction: [eigen, kblas]}
    slurm: {cpus: 64, memory: 128G, time: 8h}
    # image:
    #   tag: registry.example.org/ai/tensorflow:${contraction}-${date}
    #   push: true
    #   rpms: /srv/boostkit

  - recipe: eigen-kblas
  - recipe: sgemm
    matrix: {backend: [kblas, kudnn]}

keep: {kits: 5, nights: 60}
speed: {threshold_percent: 5}
# webhook: {env: NIGHTLY_WEBHOOK}
schedule:
  at: "01:30"
  runner: [self-hosted, linux, ARM64]
slurm:
  # partition: kunpeng
  cpus: 32
  memory: 32G
  time: 3h
