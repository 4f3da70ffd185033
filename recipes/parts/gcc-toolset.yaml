# GCC 10 or later: the host's, or the toolset of openEuler 22.03. `compiler_lib` is its own libstdc++'s directory.
format: 1
extends: parts/cxx

options:
  compiler:
    default: gcc
    help: The GCC on PATH, or openEuler 22.03's gcc-toolset-12 with its own libstdc++
    choices:
      gcc: {compiler_lib: ""}
      gcc-toolset-12: {compiler_lib: "${toolset}/lib64"}
  toolset:
    help: "gcc-toolset-12: its directory, with bin/ and lib64/"
    find: [/opt/openEuler/gcc-toolset-12/root/usr]
    hint: Install gcc-toolset-12-gcc, gcc-toolset-12-gcc-c++ and gcc-toolset-12-libstdc++-static

variables:
  cxx_hint: With gcc-toolset-12, give -o compiler=gcc-toolset-12; LD_LIBRARY_PATH does not reach a build

requires:
  - {tool: gcc, version: ">=10"}
  - {tool: g++, version: ">=10"}
  - {file: "${toolset}/bin/g++", when: {compiler: gcc-toolset-12}}
  - {file: "${toolset}/lib64/libstdc++.so.6", runtime: true, when: {compiler: gcc-toolset-12}}

path:
  - {folder: "${toolset}/bin", when: {compiler: gcc-toolset-12}}
env:
  LD_LIBRARY_PATH: ${compiler_lib}
