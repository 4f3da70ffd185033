# For a kit with C++ code.
format: 1

variables:
  cxx_hint: Put the system's GCC first on PATH; a toolset's LD_LIBRARY_PATH does not reach a build

requires:
  - {library: libstdc++.so.6, runtime: true, dnf: libstdc++, apt: libstdc++6}
  - compiles: {name: a C++ compiler whose programs start, run: true}
    hint: ${cxx_hint}
