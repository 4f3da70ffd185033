"""`kitbuild new --from-source`: recognizes a source's build system, and writes a recipe for it."""

from __future__ import annotations

import difflib
import json
import os
import re
import tempfile
from pathlib import Path

from kitbuild.core.arch import host_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.recipe.model import FORMAT, PathSource, UrlSource
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.kinds import origin_of
from kitbuild.sources.origin import Target
from kitbuild.trees.tree import Tree

_RECIPE = """\
format: {format}
name: {name}
sources:
  src: {source}
build:
  - {step}
{artifacts}verify:  # Add a test of what you need from the kit.
  - {check}
"""
# The audit then shows that these files load.
_INSTALLED = """\
run: cd "$OUT" && find . -type f -not -path './tests/*'
    expect: ^./(lib|include|s?bin)/.*"""
_IMPORTS = """\
wheel: {{file: wheels/*.whl}}
  - {{wheel: {{file: wheels/*.whl, run: python -c 'import {package}'}}, when: {{ARCH: "${{HOST_ARCH}}"}}}}"""
_WITHOUT_INSTALL = """\
{make: {}, in: src}
  - name: collect  # The makefile has no install rule. Add the programs and headers that you need.
    run: |
      mkdir -p "$OUT/lib"
      find src \\( -name 'lib*.so*' -o -name 'lib*.a' \\) -exec cp -P {} "$OUT/lib" \\;"""
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_NOT_INSTALLED = {"test", "tests", "testing", "docs", "examples", "benchmarks", "tools"}


def recipe_for(path: Path, recipe_file: Path, project: Path) -> str:
    if not path.exists():
        raise UsageError(f"--from-source: {path} does not exist", "Give a source directory or an archive.")
    name, address = recipe_file.parent.name, os.path.abspath(path)
    source = PathSource(path=address) if path.is_dir() else UrlSource(url=address, unpack=True)
    cache = Cache.default()
    origin = origin_of("src", source, Target(host_arch(), [cache.root]))
    fetch = Fetch("src", cache, Reporter(), offline=True)
    with tempfile.TemporaryDirectory() as scratch, fetch.running():
        files = Tree(Path(scratch))
        files.mount("", origin.snapshot(origin.resolve(fetch), fetch))
        step = _step(files, path)
        check = _wheel_check(files, name) if step.startswith("wheel") else _INSTALLED
        artifacts = "" if step.startswith("wheel") else _licence(files)  # a wheel holds its own
    if Path(address).is_relative_to(project):
        address = os.path.relpath(address, recipe_file.parent)
    written = json.dumps(address.replace("${", "$${"), ensure_ascii=False)
    keys = f"{{path: {written}}}" if path.is_dir() else f"{{url: {written}, unpack: true}}"
    return _RECIPE.format(format=FORMAT, name=name, source=keys, step=step, artifacts=artifacts, check=check)


def _step(files: Tree, path: Path) -> str:
    """Many projects have several build systems. The order takes the one that is most often complete."""
    wheel = "wheel: {source: src, repair: true}"
    is_python = "setup.py" in files.nodes or b"[build-system]" in _text(files, "pyproject.toml")
    # A Python package may be built by Meson or CMake, and a C library may have a binding's setup.py.
    if is_python and ("PKG-INFO" in files.nodes or b"[project]" in _text(files, "pyproject.toml")):
        return wheel
    if "meson.build" in files.nodes:
        return "meson: {source: src, install: true}"
    if "configure" in files.nodes and "Makefile.in" in files.nodes:
        return "autotools: {source: src, install: true}"
    if "CMakeLists.txt" in files.nodes:
        return "cmake: {source: src, install: true, defines: {BUILD_SHARED_LIBS: ON}}"
    if files.nodes.keys() & {"configure.ac", "configure.in"}:
        return "autotools: {source: src, install: true, reconf: true}"
    if is_python or b"[project]" in _text(files, "pyproject.toml"):
        return wheel
    if "configure" in files.nodes:
        return "autotools: {source: src, install: true}"
    if makefile := next(filter(files.nodes.__contains__, _MAKEFILES), None):
        installs = re.search(rb"(?m)^([\w-]+ +)*install( +[\w-]+)* *:", _text(files, makefile))
        return "{make: {install: true}, in: src}" if installs else _WITHOUT_INSTALL
    raise UsageError(
        f"--from-source: the top directory of {path} has no file of Meson, CMake, Autotools, make or Python",
        "Give the directory that has the build file. For another build system, run `kitbuild new NAME`.",
    )


def _licence(files: Tree) -> str:
    found = sorted(name for name in files.nodes if re.fullmatch(r"(LICEN[CS]E|COPYING)[\w.-]*", name, re.I))
    return f"artifacts: [{{copy: src/{found[0]}, to: licenses}}]\n" if found else ""


def _wheel_check(files: Tree, name: str) -> str:
    """Imports the package whose name is closest to the recipe's."""
    found = (re.fullmatch(r"(?:src/|lib/)?([A-Za-z]\w*)/__init__\.py", path) for path in files.nodes)
    packages = sorted({match[1] for match in found if match} - _NOT_INSTALLED)
    closest = difflib.get_close_matches(name, packages, n=1, cutoff=0)
    return _IMPORTS.format(package=closest[0]) if closest else "wheel: {file: wheels/*.whl}"


def _text(files: Tree, path: str) -> bytes:
    return files.read(files.resolve(path) or path) if path in files.nodes else b""
