# With `blas` set to `kblas`, puts KBLAS into blas/include and blas/lib, for a kit that carries it.
format: 1
extends: parts/kml

requires:
  - arch: aarch64
    hint: KML is for Kunpeng processors; elsewhere use ${without_kml}
    when: &kblas {blas: kblas}
  - cpu: ${kml_cpu_flag}
    hint: On the original Kunpeng 920, use -o kml_isa=neon
    when: *kblas
  - {library: libgomp.so.1, runtime: true, dnf: libgomp, apt: libgomp1, when: *kblas}  # for the threaded variants

prepare:
  - {copy: "${kml}/include/*.h", to: blas/include, when: *kblas}
  - {copy: "${kml_lib}/libkblas*.so*", to: blas/lib, when: *kblas}
