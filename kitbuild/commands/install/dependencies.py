"""The dependencies of a kit's RPM or deb: its run-time requirements, its floor and the host's libraries."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet

from kitbuild.audit import floor
from kitbuild.audit.auditor import Auditor
from kitbuild.audit.contents import Contents
from kitbuild.core.errors import RecipeError
from kitbuild.core.events import Reporter
from kitbuild.core.report import abbreviated
from kitbuild.host import tools
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import is_test
from kitbuild.recipe.model import Requirement, RpmRequirement, ToolRequirement
from kitbuild.recipe.plan import Plan

# The floor covers these.
_STANDARD = re.compile(r"(ld-linux[\w-]*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|gcc_s|stdc\+\+))\.so")
_NAME = {"rpm": re.compile(r"[\w/][\w.+:~()/-]*", re.ASCII), "deb": re.compile(r"[a-z0-9][a-z0-9.+-]+")}
# The first GCC with each GLIBCXX_3.4.N. A deb cannot name a symbol version.
_GCC = dict(
    enumerate(("5", "6", "7", "7.2", "8", "9", "9.2", "9.3", "11", "12", "13", "13.2", "14", "15"), 21)
)
_OPERATORS = {">=": ">=", ">": ">", "<=": "<=", "<": "<", "==": "=", "~=": ">="}


def dependencies(kit: Kit, plan: Plan, kind: str, scratch: Path, reporter: Reporter) -> list[str]:
    """`kind` is rpm or deb. Warns of what the package cannot depend on."""
    parts = Auditor(kit.path, scratch, kit.manifest.arch).parts
    # Each thing that the kit needs, with the dependencies that provide it.
    wanted = {f"library {name}": found for name, found in _host_libraries(kit, parts, kind)}
    for need in plan.recipe.requires:
        if need.runtime:
            value = getattr(need, need.kind)
            label = f"{need.kind} {value}" if isinstance(value, str) else f"its `{need.kind}` requirement"
            wanted[label] = _packages(need, kind) or wanted.get(label, [])
    if processor := kit.manifest.floor.processor:
        wanted[f"a processor like {processor.name}"] = []
    if unnamed := [label for label, found in wanted.items() if not found]:
        reporter.warn(f"the package cannot depend on {abbreviated(unnamed)}; `kitbuild verify` tests a host")
    least = list(_floor(floor.measure(parts, None), kind))
    others = {each for found in wanted.values() for each in found} - {each.split()[0] for each in least}
    return sorted([*least, *others])


def _host_libraries(kit: Kit, parts: Sequence[Contents], kind: str) -> Iterator[tuple[str, list[str]]]:
    """Those that the kit's files name. An RPM can ask for a library, whatever its package is called."""
    owners = {each.name: each.package for each in kit.manifest.host_libraries}
    for user, binary in (each for part in parts for each in part.dynamic()):
        for name in (each for each in binary.needed if not _STANDARD.match(each)):
            copies = [copy for part in parts for copy in part.libraries_named(name, binary.archs)]
            if not any(is_test(user) or not is_test(copy) for copy in copies):
                owner = owners.get(name)
                by_name = [f"{name}()(64bit)"] if owner and kind == "rpm" else []
                yield name, [owner.name] if owner and owner.kind == kind else by_name


def _floor(least: floor.Floor, kind: str) -> Iterator[str]:
    if least.glibc:
        yield f"glibc >= {least.glibc}" if kind == "rpm" else f"libc6 (>= {least.glibc})"
    if least.libstdcxx and kind == "rpm":
        yield f"libstdc++.so.6(GLIBCXX_{least.libstdcxx})(64bit)"
    elif least.libstdcxx:
        number = int((*least.libstdcxx.split("."), "0")[2])
        yield f"libstdc++6 (>= {_GCC[min(max(number, min(_GCC)), max(_GCC))]})"


def _packages(need: Requirement, kind: str) -> list[str]:
    need = tools.with_packages(need) if isinstance(need, ToolRequirement) else need
    names, bounds = need.dnf if kind == "rpm" else need.apt, []
    if kind == "rpm" and isinstance(need, RpmRequirement):
        names = [need.rpm]
        bounds = [
            f"{need.rpm} {_OPERATORS[each.operator]} {each.version}"
            for each in SpecifierSet(need.version)
            if each.operator in _OPERATORS and "*" not in each.version
        ]
    for name in names:
        if not _NAME[kind].fullmatch(name):
            raise RecipeError(
                f"a package cannot depend on {name!r}", "Give plain names under `dnf` and `apt`."
            )
    return bounds or names
