"""The `elf` check."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Collection
from pathlib import Path

from kitbuild.checks.calls import PROBE
from kitbuild.checks.kind import CheckKind
from kitbuild.checks.outcome import Findings, Outcome
from kitbuild.core.arch import normal_arch
from kitbuild.core.report import counted
from kitbuild.formats import elf
from kitbuild.recipe.model import Elf, ElfCheck
from kitbuild.runtime.context import StepContext


class ElfKind(CheckKind[ElfCheck]):
    """Checks a binary's architecture, symbols and needed libraries.

    Example: {elf: {file: lib/libanswer.so, exports: answer}}
    """

    def title(self, check: ElfCheck) -> str:
        return f"elf {check.elf.file}"

    def run(self, check: ElfCheck, kit: Path, context: StepContext) -> Outcome:
        findings = Findings()
        check_binaries(check.elf, kit, "the kit", context.env["ARCH"], findings)
        return findings.outcome()


def files_matching(root: Path, pattern: str) -> list[str]:
    """The matching paths, relative to `root`. A file with several symlinks to it is listed once."""
    paths = glob.glob(os.path.join(glob.escape(str(root)), pattern), recursive=True)
    files = {os.path.realpath(path): path for path in sorted(paths, reverse=True) if not os.path.isdir(path)}
    return sorted({os.path.relpath(path, root) for path in files.values()} - {PROBE})


def check_binaries(wanted: Elf, root: Path, place: str, arch: str, findings: Findings) -> None:
    """Checks each matching file against `wanted`. `place` is the name of `root` in messages."""
    names = files_matching(root, wanted.file)
    if not names:
        findings.problems.append(f"no binary in {place} matches '{wanted.file}'")
        return
    arch = normal_arch(wanted.arch or arch)
    for name in names:
        try:
            binary = _read(root, name, place, symbols=bool(wanted.exports or wanted.imports))
        except elf.NotElf as error:
            findings.problems.append(f"{name} {error}")
            continue
        findings.problems += [f"{name} {mismatch}" for mismatch in _mismatches(wanted, binary, arch)]
        findings.details.setdefault("files", {})[name] = {
            "arch": ", ".join(sorted(binary.archs)),
            "needed": list(binary.needed),
            "runpath": [*binary.rpath, *binary.runpath],
        }
    claims = {"exports": wanted.exports, "imports": wanted.imports, "needs": wanted.needed}
    proved = [f"{verb} {', '.join(items)}" for verb, items in claims.items() if items]
    subject = names[0] if len(names) == 1 else counted(len(names), "file")
    findings.proved.append("; ".join([f"{subject}: {arch}", *proved]))


def _read(root: Path, name: str, place: str, symbols: bool) -> elf.Binary:
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root.resolve()) or not path.is_file():
        raise elf.NotElf(f"is a link that does not point to a file in {place}")
    with open(path, "rb") as file:
        return elf.read(file, symbols=symbols)


def _mismatches(wanted: Elf, binary: elf.Binary, arch: str) -> list[str]:
    """How `binary` differs from `wanted`. Each text completes a sentence that starts with the file name."""
    found = []
    if binary.archs != {arch}:
        found.append(f"is built for {' and '.join(sorted(binary.archs))}, not {arch}")
    for name in wanted.exports:
        if not _has(binary.exports, name):
            found.append(
                f"does not export {name}{_symbol_hint(name, binary.exports, binary.imports, 'imports')}"
            )
    for name in wanted.imports:
        if not _has(binary.imports, name):
            found.append(
                f"does not import {name}{_symbol_hint(name, binary.imports, binary.exports, 'defines')}"
            )
    needed = [os.path.basename(name) for name in binary.needed]
    for name in wanted.needed:
        # libfoo is libfoo.so.3 and a wheel's libfoo-1a2b3c.so, but not libfoobar.so.
        if not any(_has(needed, name + suffix) for suffix in ("", ".*", "-[0-9a-f]" + "[0-9a-f.]" * 3 + "*")):
            found.append(f"does not need {name}; it needs {', '.join(needed) or 'no library'}")
    return found


def _has(names: Collection[str], pattern: str) -> bool:
    return pattern in names or (glob.has_magic(pattern) and bool(fnmatch.filter(names, pattern)))


def _symbol_hint(name: str, sought: Collection[str], opposite: Collection[str], verb: str) -> str:
    if _has(opposite, name):
        return f": it {verb} it"
    mangled = sorted(fnmatch.filter(sought, f"_Z*{len(name)}{name}*"))
    return f"; it has the C++ name {mangled[0]}" if mangled else ""
