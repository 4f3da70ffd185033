#!/bin/bash
# build.sh BACKEND SOURCE LIBRARIES [TOOLKIT]
# Runs in the work folder. The vendor's files are in blas/, or else in TOOLKIT, which is too big to copy.
# shellcheck disable=SC2086,SC2016  # flags are split on purpose, and $ORIGIN is for the loader
set -euo pipefail
backend=$1 source=$2 libraries=$3 toolkit=${4:-}

mkdir -p build/obj build/lib build/tests
compile=(-c -fPIC -pthread $CPPFLAGS -isystem "${toolkit:-blas}/include")
# An RPATH, unlike a RUNPATH, wins over LD_LIBRARY_PATH and also serves the vendor's libraries.
link=($LDFLAGS -pthread -Wl,--disable-new-dtags,--no-as-needed -Wl,-rpath-link,blas/lib:build/emulator)
if [[ $toolkit ]]; then
  link+=(-L"$toolkit/lib64" -Xlinker -rpath -Xlinker "$toolkit/lib64")
else
  link+=(-Lblas/lib)
fi

set -x
$CC -std=c11 $CFLAGS "${compile[@]}" -DSGEMM_BACKEND="\"$backend\"" src/sgemm.c -o build/obj/sgemm.o
$CC -std=c11 $CFLAGS "${compile[@]}" src/check.c -o build/obj/check.o
if [[ $source == *.cc ]]; then
  $CXX -std=c++17 $CXXFLAGS "${compile[@]}" -fvisibility-inlines-hidden "src/$source" -o build/obj/backend.o
else
  $CC -std=gnu11 $CFLAGS "${compile[@]}" "src/$source" -o build/obj/backend.o
fi

objects=(build/obj/sgemm.o build/obj/backend.o)
rm -f build/lib/libsgemm.a
$AR rcsD build/lib/libsgemm.a "${objects[@]}"
$CC -shared "${objects[@]}" -o build/lib/libsgemm.so -Wl,-soname,libsgemm.so -Wl,-z,defs \
  -Wl,-rpath,'$ORIGIN' "${link[@]}" $libraries

link=(-Wl,-rpath,'$ORIGIN/../lib:$ORIGIN/emulator' "${link[@]}" -lm)
$CC build/obj/check.o -o build/tests/check -Lbuild/lib -lsgemm "${link[@]}"
$CC build/obj/check.o -o build/tests/check-static build/lib/libsgemm.a "${link[@]}" $libraries
