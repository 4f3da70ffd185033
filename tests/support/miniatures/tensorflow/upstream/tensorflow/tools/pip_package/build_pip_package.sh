#!/usr/bin/env bash
# As TensorFlow's: it needs the source root, bazel-bin and patchelf, and its tag follows TF_PYTHON_VERSION.
set -eu
built=bazel-bin/tensorflow/tools/pip_package/build_pip_package.runfiles/org_tensorflow/tensorflow
version=$(cat $built/version.txt) python=${TF_PYTHON_VERSION:-3.7} stage=$(mktemp -d)
cp -R tensorflow/package "$stage/tensorflow"
cp -RLn tensorflow/package/python "$stage/tensorflow"
install -m 755 $built/libtensorflow_cc.so.2 "$stage/tensorflow"
patchelf --shrink-rpath "$stage/tensorflow/libtensorflow_cc.so.2"
info=$stage/tensorflow-$version.dist-info
mkdir -p "$info" "$1"
printf 'Metadata-Version: 2.1\nName: tensorflow\nVersion: %s\nRequires-Dist: numpy\n' "$version" >"$info/METADATA"
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp%s-cp%s-linux_%s\n' \
  "${python/./}" "${python/./}" "$(uname -m)" >"$info/WHEEL"
python -m wheel pack "$stage" --dest-dir "$1"
