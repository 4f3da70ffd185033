# For one new-model Kunpeng 920, or a Slurm cluster of them, with openEuler 22.03, gcc-toolset-12,
# KDNN 3.1.0 or later, and KML.
# `kitbuild doctor RECIPE` says what a host lacks.
#   kitbuild nightly examples/nightly-kunpeng.yaml --report out/nightly [--slurm]
format: 1
name: kunpeng
builds:
  # Pinned: rebuilt only when a patch, KDNN or a tool changes.
  - recipe: onednn-kdnn
    options: {compiler: gcc-toolset-12}

  # The vendor's latest patches. They suit the same KDNN as onednn-kdnn; the guide's patch does not.
  - recipe: tensorflow-kdnn
    options: {patchset: maintained, compiler: gcc-toolset-12}
    track: {boostkit: master}
    matrix: {contraction: [eigen, kblas]}
    slurm: {cpus: 64, memory: 128G, time: 8h}
    # image:
    #   tag: registry.example.org/ai/tensorflow:${contraction}-${date}
    #   push: true
    #   rpms: /srv/boostkit

  - recipe: eigen-kblas
  - recipe: sgemm
    options: {backend: kblas}  # kudnn needs another processor, and another host

keep: {kits: 5, nights: 60}
speed: {threshold_percent: 5}
# bisect: {time_limit: 4h}
# webhook: {env: NIGHTLY_WEBHOOK}
schedule:
  at: "01:30"
  runner: [self-hosted, linux, ARM64]
slurm:
  # partition: kunpeng
  cpus: 32
  memory: 32G
  time: 3h
