"""Usage: register.py OPERATORS SHARED_LIB. Makes CATLASS build and declare the operators copied into it.

Releases find sources in three ways: a list in CMakeLists.txt, a glob of src/host, or a glob of src/kernels.
"""

import re
import sys
from pathlib import Path

HEADER = "catlass_kernel.h"


def insert(file, place, line):
    """Puts `line` after the last match of `place`, once."""
    text, added = file.read_bytes(), f"\n{line}\n".encode()
    if added not in text:
        end = list(re.finditer(place, text, re.MULTILINE))[-1].end()
        file.write_bytes(text[:end] + added + text[end:])


def add_source(shared_lib, source):
    cmake = shared_lib / "CMakeLists.txt"
    rules = cmake.read_text(encoding="utf-8")
    if re.search(r"^catlass_add_kernel\(", rules, re.MULTILINE):
        if f"/src/host/{source.name}" not in rules:
            path = f"${{CMAKE_CURRENT_SOURCE_DIR}}/src/host/{source.name}"
            insert(
                cmake, rb"^catlass_add_kernel\([^)]*\)", f"catlass_add_kernel({source.stem} dav-c220 {path})"
            )
    elif "src/kernels/*.cpp" in rules:
        (shared_lib / "src/kernels" / source.name).write_text(f'#include "../host/{source.name}"\n', "utf-8")
    elif "src/host/*.cpp" not in rules:
        sys.exit(f"error: cannot tell how {cmake} finds its sources; add a CMakeLists.txt to the operators")


def main(operators, shared_lib):
    sources = sorted(operators.glob("src/host/*.cpp"))
    headers = sorted(operators.glob("include/*.h"))
    none_given = [file.name for file in operators.iterdir()] == ["OPERATORS.md"]
    if not none_given and not (sources and headers):
        sys.exit("error: the folder of operators must hold src/host/NAME.cpp and include/NAME.h")
    for source in [] if (operators / "CMakeLists.txt").exists() else sources:
        add_source(shared_lib, source)
    for header in headers:
        if header.name != HEADER:  # inside its guard, and after the types that declarations use
            insert(shared_lib / "include" / HEADER, rb"^(?=#endif)", f'#include "{header.name}"')


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
