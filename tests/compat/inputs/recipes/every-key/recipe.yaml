# Every key of the release; record.py holds this file to the release's schema. It is read, never built.
format: 1
name: every-key
version: 1
summary: Every key
options:
  short: text
  mode: {default: a, help: Help, choices: [a, b]}
  vendor: {find: /opt/vendor-*, hint: Hint, path: true}
variables: {literal: "$${short}"}
requires:
  - {arch: [x86_64, aarch64], <<: &need {when: {mode: a}, hint: Hint, dnf: a, apt: a, runtime: no, for: verify}}
  - {<<: *need, cpu: {implementer: 0x48, part: [0xd22], flags: [sme]}}
  - {<<: *need, cpu: [sve]}
  - {<<: *need, tool: cmake, version: ">=3.22", match: cmake}
  - {<<: *need, file: /opt/a.h}
  - {<<: *need, library: liba.so.1}
  - {<<: *need, rpm: a, version: ">=1"}
  - {<<: *need, memory_gb: 1}
  - {<<: *need, disk_gb: 1}
  - {<<: *need, open_files: 1}
sources:
  app: {git: a, ref: v1, commit: 0123456789012345678901234567890123456789, submodules: on, when: &a {mode: a}}
  archive: {url: a.tar, unpack: true, strip: 1, only: a, when: *a,
            sha256: &sum 0123456789012345678901234567890123456789012345678901234567890123}
  tool: {url: tool-linux, file: tool, executable: true}
  wheel: {pypi: a==1, python: 3.10, platform: any, only: a, sha256: *sum, when: *a}
  here: {path: ., when: *a}
prepare:
  - {series: demo, <<: &patch {name: Name, in: app, strip: 1, fuzz: 2, keep_modes: true, when: *a}}
  - {<<: *patch, patch: patches/demo/first.patch}
  - &copy {name: Name, copy: here/*.h, to: app, exclude: b.h, rename: a.h, when: *a}
  - {series: eigen-kblas}  # the release shipped these three
  - {series: onednn}
  - {series: tensorflow-kblas}
env: {A: a}
path: [/opt/bin, {folder: tool, when: *a}]
activate: [/opt/a.sh, {script: /opt/b.sh, args: a, hint: Hint, when: *a}]
incremental: true
build:
  - {run: "true", <<: &step {name: Name, in: app, env: {A: a}, timeout: 15m, network: true, when: *a}}
  - {<<: *step, define: {A: 1}}
  - {<<: *step, cmake: {source: app, build: b, defines: {A: off}, targets: a, generator: make, install: true}}
  - {<<: *step, venv: {python: 3.9, install: a==1}}
  - <<: *step
    bazel: {targets: "//:a", defines: {a: true}, args: -s, program: bazel, memory_per_job_gb: 0.5,
            remote_cache: "grpc://127.0.0.1", remote_executor: "grpc://127.0.0.1"}
artifacts: *copy
verify:
  - <<: &check {<<: *step, in: tests, expect: a, reject: b, figures: {a: (1)}, calls: {function: a, library: a, min: 2}}
    run: "true"
  - {<<: *check, benchdnn: {program: a, args: --matmul, min_passed: 9, implementation: ^a}}
  - {<<: *step, elf: &elf {file: a.so, arch: aarch64, exports: a, imports: a, needed: a}}
  - {<<: *check, wheel: {file: a.whl, python: 3.9, platform: any, elf: *elf, install: a==1, run: "true"}}
image: {base: localhost/base}
