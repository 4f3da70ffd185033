format: 1
name: demo
version: 1.10
summary: A patched library
options:
  speed: {default: 100, help: What the check prints}
  flavor:
    default: plain
    choices:
      plain: {extra: 0}
      sweet: {extra: 1}
variables: {library: libanswer.so}
requires:
  - {tool: bash, version: ">=3", runtime: true}
sources:
  app: {git: "file:///upstream/app", ref: v1}
  data: {url: "file:///upstream/data.tar"}
  src: {path: src}
prepare:
  - {series: demo, in: app}
  - {copy: src/*.c, to: app}
build:
  - define: {EXTRA: "${extra}"}
  - name: compile
    in: app
    run: |
      $CC -shared -fPIC $CPPFLAGS answer.c -o $library
      $CC check.c -L. -lanswer -o check
artifacts:
  - {copy: "app/${library}", to: lib}
  - {copy: app/check, to: tests}
  - {copy: data/data.txt, to: share}
verify:
  - elf: {file: "lib/${library}", exports: answer}
  - name: answer
    run: $RUNNER "$OUT/tests/check"; echo "$speed GFLOPS"
    expect: ^answer 42$
    reject: nan
    figures: {gflops: "([0-9.]+) GFLOPS"}
    calls: {function: answer, library: libanswer}
image: {base: localhost/base}
