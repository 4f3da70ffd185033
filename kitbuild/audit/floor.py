"""The `floor` rule, and the record of the oldest host on which a kit can run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Optional

import msgspec

from kitbuild.audit.contents import Contents
from kitbuild.audit.rule import Problem, Rule, Surroundings
from kitbuild.host.facts import Tuning

# Other symbol versions, each with the first GLIBC or GLIBCXX version of the releases that have it.
_CAME_WITH = {
    "GLIBC_ABI_DT_RELR": "GLIBC_2.36",
    **{
        f"CXXABI_1.3.{number}": f"GLIBCXX_3.4.{other}"
        for number, other in enumerate((18, 20, 21, 22, 23, 26, 29, 31, 33), 7)
    },
}


class Floor(msgspec.Struct, frozen=True, kw_only=True):
    """The least that a host must have. A value is None if the kit has no such need."""

    glibc: Optional[str] = None
    libstdcxx: Optional[str] = msgspec.field(default=None, name="libstdc++")  # the version of GLIBCXX
    processor: Optional[Tuning] = None


class FloorRule(Rule):
    """The libraries on this host must have the symbol versions that the kit needs.

    Example:
      run: |
        echo 'V2 { global: answer; };' >new; echo 'V1 { global: answer; };' >old
        $CC -shared -fPIC src/answer.c -Wl,--version-script=new -o $OUT/lib/libanswer.so
        $CC src/caller.c -L$OUT/lib -lanswer -o $OUT/tests/main
        $CC -shared -fPIC src/answer.c -Wl,--version-script=old -o $OUT/lib/libanswer.so
    Level: warning
    """

    def problems(self, contents: Contents, around: Surroundings) -> Iterator[Problem]:
        for name, binary in contents.dynamic():
            for library, versions in binary.needed_versions.items():
                found = around.loader.find_in_checks(library, contents.root / name, binary)
                defined = found.binary.defined_versions if found else ()
                if found and defined and (lacking := set(versions) - set(defined)):
                    shown = contents.name_of(found.path) or found.path
                    yield Problem(name, f"needs {newest(lacking)}, which {shown} does not have")


def measure(parts: Sequence[Contents], processor: Tuning | None) -> Floor:
    """The floor of a kit and its wheels. A library that they ship themselves sets no floor."""
    needed = [
        _CAME_WITH.get(version, version)
        for part in parts
        for _, binary in part.dynamic()
        for library, versions in binary.needed_versions.items()
        if part.arch in binary.archs and not part.libraries_named(library, binary.archs)
        for version in versions
    ]

    def least(prefix: str) -> str | None:
        return newest(each for each in needed if re.match(rf"{prefix}\d", each)).removeprefix(prefix) or None

    return Floor(glibc=least("GLIBC_"), libstdcxx=least("GLIBCXX_"), processor=processor)


def newest(versions: Iterable[str]) -> str:
    return max(versions, key=lambda text: [int(number) for number in re.findall(r"\d+", text)], default="")
