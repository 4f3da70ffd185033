#!/bin/bash
# The job with no tool: clone, patch, compile, check, and a stamp that skips it next time.
set -euo pipefail
inputs=$({ git ls-remote "file://@UPSTREAM@" v1; cat patches/job/*.patch "$0"; } | sha256sum)
if [ "$(cat out/stamp 2>/dev/null)" = "$inputs" ]; then exit; fi
rm -rf out
git clone --quiet -c advice.detachedHead=false --branch v1 "file://@UPSTREAM@" out/job
for patch in "$PWD"/patches/job/*.patch; do git -C out/job apply "$patch"; done
gcc -shared -fPIC out/job/answer.c -o out/libanswer.so
nm -D out/libanswer.so | grep -q answer
echo "$inputs" > out/stamp
