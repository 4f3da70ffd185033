package: {name: job, version: "1"}
source:
  git: file://@UPSTREAM@
  tag: v1
  patches: [patches/job/000.patch, patches/job/001.patch]
build:
  script: mkdir -p $PREFIX/lib && gcc -shared -fPIC answer.c -o $PREFIX/lib/libanswer.so
tests:
  - script: nm -D $PREFIX/lib/libanswer.so | grep -q answer
