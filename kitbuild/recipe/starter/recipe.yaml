format: 1
name: starter
version: 0.1
summary: A small C library, built and checked

options:
  answer: {default: 42, help: What answer() returns}

sources:
  # For real code:  {git: "https://example.org/app.git", ref: v1.0}
  app: {path: src}

# prepare:
#   - series: my-patches   # patches/my-patches/series
#     in: app

build:
  - define:
      ANSWER: ${answer}
  - name: compile
    in: app
    run: |
      $CC $CPPFLAGS $CFLAGS -shared -fPIC answer.c -o libanswer.so
      $CC $CFLAGS check.c -L. -lanswer -o check

artifacts:
  - {copy: app/libanswer.so, to: lib}
  - {copy: app/check, to: tests}

verify:
  - elf: {file: lib/libanswer.so, exports: [answer]}
  - run: $RUNNER "$OUT/tests/check"
    expect: ^the answer is ${answer}$
    calls: {function: answer, library: libanswer}
