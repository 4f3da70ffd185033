#!/bin/bash
# As the vendor's: bash only, unknown options ignored, out/ deleted, relative paths, fixed prefixes.
set -euo pipefail
source ./prefixes
root=$(readlink -e "$(dirname "$0")") static=off
export CC=gcc CXX=g++
for option in "$@"; do
  case $option in
    --compiler=clang) CC=clang CXX=clang++ ;;
    --use_static_kdnn=*) static=${option#*=} ;;
  esac
done
function build() {
  cmake -S "$1" -B "$2" -DCMAKE_BUILD_TYPE=Release "${@:3}"
  cmake --build "$2" --parallel "$(nproc --all)"
}
echo "jobs: $(nproc --all), open files: $(ulimit -n)"
rm -rf "$root/out" && mkdir "$root/out"
acl=$root/out/ComputeLibrary-23.11
tar -zxf dependencies/ComputeLibrary-23.11.tar.gz -C "$root/out"
build "$acl" "$acl/build"
build "$root/oneDNN-open" "$root/out/oneDNN-open/build" -DACL="$acl" -DKDNN="$kdnn" -DSTATIC_KDNN="$static"
cp -r "$root/llt" "$root/out"
