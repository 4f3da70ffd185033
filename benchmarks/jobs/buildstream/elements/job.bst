kind: manual
build-depends: [compiler.bst]
sources:
- {kind: git, url: "file://@UPSTREAM@", ref: "@COMMIT@"}
- {kind: patch, path: patches/job/000.patch}
- {kind: patch, path: patches/job/001.patch}
config:
  install-commands:
  - mkdir -p %{install-root}/lib
  - gcc -shared -fPIC answer.c -o %{install-root}/lib/libanswer.so
  - nm -D %{install-root}/lib/libanswer.so | grep -q answer
