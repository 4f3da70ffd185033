"""The `run-paths` rule."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from kitbuild.audit.rule import AuditedKit, Rule


class RunPathsRule(Rule):
    """Rejects ELF files that look for a library or the dynamic loader in a build directory.

    Example: {run: $CC src/main.c -Xlinker -rpath=$WORK -o $OUT/main}
    """

    def problems(self, subject: AuditedKit) -> Iterator[str]:
        for name, binary, _ in subject.binaries:
            fields = {
                "RPATH": binary.rpath,
                "RUNPATH": binary.runpath,
                "needed library": binary.needed,
                "interpreter": (binary.interpreter,),
            }
            yield from (
                f"{name} has the {field} {path}, which is in a build directory; "
                "link it with a run path relative to $ORIGIN"
                for field, paths in fields.items()
                for path in paths
                if os.path.isabs(path) and any(_is_inside(path, str(each)) for each in subject.build_dirs)
            )


def _is_inside(path: str, directory: str) -> bool:
    return any(
        Path(form(path)).is_relative_to(form(directory)) for form in (os.path.normpath, os.path.realpath)
    )
