# Fills every section of a bundle.
format: 1
name: carried
sources:
  app: {git: "file:///upstream/app", ref: v1}
  data: {url: "file:///upstream/data.tar"}
  replaced: {url: "file:///upstream/absent.tar", strip: 1}
  tools: {path: tools}
build:
  - venv: {install: tiny==1}
  - run: python -c 'import tiny; print(tiny.NAME)' > "$OUT/package.txt"
  - bazel: {program: tools/bazel, targets: "//:all", defines: {fast: true}}
artifacts:
  - copy: app/answer.c
  - copy: data/data.txt
  - copy: replaced/replaced.txt
  - copy: download.txt
