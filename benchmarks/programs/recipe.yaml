# Two real programs. With work=10 in place of 9, each is 10% slower.
format: 1
name: verdicts
options:
  program: {choices: [sgemm, gzip]}
  work: {default: "9"}
requires:
  - {library: libopenblas.so, apt: libopenblas-dev, dnf: openblas-devel}
  - {library: libopenblas.so.0, runtime: true}
sources:
  src: {path: sgemm.c}
build:
  - run: |
      mkdir "$OUT/tests"
      $CC -O2 -DPRODUCTS="$work" src/sgemm.c -lopenblas -o "$OUT/tests/sgemm"
      for _ in $(seq "$work"); do seq 100000 125000; done > "$OUT/tests/numbers"
verify:
  - name: sgemm
    when: {program: sgemm}
    run: '"$OUT/tests/sgemm"'
    figures: {gflops: "([0-9.]+) GFLOPS"}
  - name: gzip
    when: {program: gzip}
    run: TIMEFORMAT='%R s'; time gzip < "$OUT/tests/numbers" > numbers.gz
    figures: {seconds: {match: "([0-9.]+) s", better: lower}}
