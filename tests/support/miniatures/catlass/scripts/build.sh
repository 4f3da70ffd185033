#!/bin/bash
# As CATLASS's: it needs CANN's variables, gives -D to CMake and takes any other word as the one target.
set -euo pipefail
[[ -v ASCEND_HOME_PATH ]] || { echo "error: ASCEND_HOME_PATH is not set"; exit 1; }
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..") defines=() targets=()
for word in "$@"; do
  if [[ $word == -D* ]]; then defines+=("$word"); else targets+=("$word"); fi
done
[[ ${#targets[@]} == 1 ]] || { echo "error: give one target"; exit 1; }
cmake -S "$root" -B "$root/build" -DCMAKE_INSTALL_PREFIX="$root/output" "${defines[@]}"
cmake --build "$root/build" --target "${targets[0]}" -j
cmake --install "$root/build" --component "${targets[0]}"
