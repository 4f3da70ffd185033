# The host on which the vendor's guides build with KDNN.
format: 1

variables:
  kdnn_arch_hint: KDNN is for Kunpeng processors

requires:
  - arch: aarch64
    hint: ${kdnn_arch_hint}
  - arch: ${HOST_ARCH}
    hint: This recipe cannot build with --target; build on the Kunpeng host
    when: {ARCH: aarch64, HOST_ARCH: x86_64}
  - cpu: sve
    runtime: true
    hint: KDNN needs a new-model Kunpeng 920, such as the 7280Z, or a later one
  - {library: libgomp.so.1, runtime: true, dnf: libgomp, apt: libgomp1}
