"""The `architecture` rule."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from kitbuild.audit.contents import Contents
from kitbuild.audit.rule import Problem, Rule, Surroundings
from kitbuild.core.arch import ARCHES

# Any other ELF file is for an accelerator or a virtual machine, and may be in a kit of any architecture.
_PROCESSORS = frozenset([*ARCHES, "386", "arm", "ppc64", "riscv", "s390", "loongarch"])
_LARGEST_ARM_PAGE = 64 * 1024


class ArchitectureRule(Rule):
    """Each ELF file must be for the kit's architecture, and loadable on every host of that architecture.

    Example: {run: $CC -shared -fPIC -z execstack src/answer.c -o $OUT/lib/libstack.so}
    Level: warning
    """

    def problems(self, contents: Contents, around: Surroundings) -> Iterator[Problem]:
        native = {
            posixpath.dirname(name) for name, each in contents.binaries.items() if contents.arch in each.archs
        }
        for name, binary in contents.binaries.items():
            if contents.arch and (others := binary.archs & _PROCESSORS - {contents.arch}):
                directory = posixpath.dirname(name)
                yield Problem(
                    name,
                    f"is built for {' and '.join(sorted(others))}, not {contents.arch}",
                    "build it with $CC or $CXX",
                    # Elsewhere it may be deliberate, like a code generator for the build host.
                    is_error=directory in ("lib", "lib64") and directory in native,
                )
            if binary.is_dynamic and "aarch64" in binary.archs and binary.alignment < _LARGEST_ARM_PAGE:
                yield Problem(
                    name,
                    f"is aligned to {binary.alignment >> 10} KiB, so hosts with 64 KiB pages cannot load it",
                    "link it with -Wl,-z,max-page-size=65536",
                )
            if binary.executable_stack and not binary.interpreter:
                yield Problem(
                    name,
                    "asks for an executable stack, so glibc 2.41 and later refuse to dlopen it",
                    "link it with -Wl,-z,noexecstack",
                )
