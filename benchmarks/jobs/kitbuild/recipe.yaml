format: 1
name: job
incremental: true
sources:
  job: {git: "file://@UPSTREAM@", ref: v1}
prepare:
  - {series: job, in: job}
build:
  - run: gcc -shared -fPIC job/answer.c -o libanswer.so
artifacts:
  - {copy: libanswer.so, to: lib}
verify:
  - run: nm -D "$OUT/lib/libanswer.so" | grep -q answer
