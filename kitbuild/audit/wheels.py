"""The `wheels` rule."""

from __future__ import annotations

import itertools
import re
import shutil
from collections.abc import Iterator
from functools import partial

from kitbuild.audit import floor, manylinux
from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.audit.loading import patchelf, shipped_copy
from kitbuild.audit.rule import Problem, RepairFailed, Rule, Surroundings
from kitbuild.core.files import sha256_file
from kitbuild.formats import elf

_MANYLINUX = re.compile(r"\b(manylinux(?:_\d+_)?\d+)_(\w+)")
_COMPILER_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")  # a process must have only one copy


class WheelsRule(Rule):
    """A wheel must work without the rest of the kit, and its platform tag must be true.

    Example:
      run: |
        $CC src/caller.c -L$OUT/lib -lanswer -o caller
        python3 -c "import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'a').write('caller')" $OUT/*.whl
        mv $OUT/*.whl $OUT/demo-1.0-py3-none-linux_$ARCH.whl
    Level: repaired
    """

    def problems(self, contents: Contents, around: Surroundings) -> Iterator[Problem]:
        if not isinstance(contents, WheelContents):
            return
        platforms = contents.wheel.stem.rpartition("-")[2]
        for name, binary in contents.dynamic():
            if platforms == "any" or (platforms.startswith("musllinux") and "libc.so.6" in binary.needed):
                text = f"has {name}, which does not run on every host that accepts the tag {platforms}"
                yield Problem("", text, f"tag the wheel linux_{min(binary.archs)}")
                break
        for name, binary in contents.dynamic():
            outside = [each for each in binary.needed if not contents.libraries_named(each, binary.archs)]
            for library in outside:
                in_kit = contents.kit and shipped_copy(contents.kit, library, "", binary)
                if in_kit and library not in _COMPILER_RUNTIME:
                    text = f"needs {library}, which is in the kit but not in the wheel"
                    repair = partial(_add, contents, name, library, in_kit, around)
                    yield Problem(name, text, "add it to the wheel", repair=repair)
            yield from _tag_problems(contents, name, binary, outside, around)


def _add(contents: WheelContents, user: str, library: str, in_kit: str, around: Surroundings) -> None:
    """As auditwheel does, renames the library. Else a copy that Python has loaded already would be used."""
    assert contents.kit
    source, (stem, dot, rest) = contents.kit.root / in_kit, library.partition(".")
    unique = f"{stem}-{sha256_file(source)[:8]}{dot}{rest}"
    patchelf(contents, user, around, "--replace-needed", library, unique)
    name = f"{contents.wheel.name.partition('-')[0]}.libs/{unique}"
    if name not in contents.files:
        (contents.root / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source, contents.root / name)
        patchelf(contents, name, around, "--set-soname", unique)


def _tag_problems(
    contents: WheelContents, name: str, binary: elf.Binary, outside: list[str], around: Surroundings
) -> Iterator[Problem]:
    advice = f"tag the wheel linux_{min(binary.archs)}, or build it on an older host"
    tag, arch = _oldest_tag(contents, binary)
    if not tag:
        return
    policy = manylinux.policies()[tag]
    for library in outside:
        if policy.has_library(library):
            versions = binary.needed_versions.get(library, ())
            if too_new := [each for each in versions if not policy.has_version(each, arch)]:
                text = f"needs {floor.newest(too_new)}, which is newer than the tag {tag} allows"
                repair = partial(_raise_tag, contents, binary, too_new) if contents.is_added(name) else None
                yield Problem(name, text, advice, is_error=True, repair=repair)
        elif around.loader.find(library, contents.root / name, binary):  # if not, another package may have it
            text = f"needs the host's {library}, which the tag {tag} does not promise"
            yield Problem(name, text, "run `auditwheel repair` on the wheel")


def _oldest_tag(contents: WheelContents, binary: elf.Binary) -> tuple[str, str]:
    """The wheel's oldest manylinux tag for the binary, and its architecture. Both are empty without one."""
    archs = dict(_MANYLINUX.findall(contents.wheel.name))
    return next(
        ((tag, archs[tag]) for tag in manylinux.policies() if archs.get(tag) in binary.archs), ("", "")
    )


def _raise_tag(contents: WheelContents, binary: elf.Binary, versions: list[str]) -> None:
    """The tag was true until the audit added a library, such as a zlib that auditwheel leaves to the host."""
    (current, arch), policies = _oldest_tag(contents, binary), manylinux.policies()
    for tag in itertools.dropwhile(lambda tag: policies[tag] != policies[current], policies):
        if all(policies[tag].has_version(each, arch) for each in versions):
            return contents.retag(f"{tag}_{arch}")
    raise RepairFailed("no manylinux tag allows it; build on an older host")
