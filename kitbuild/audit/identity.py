"""The `identity` rule."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator

from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.audit.loading import can_serve
from kitbuild.audit.rule import Problem, Rule, Surroundings
from kitbuild.runtime.loads import Load


class IdentityRule(Rule):
    """Where the kit ships a library, the checks must have loaded that copy, and not the host's.

    Example: {run: mkdir $OUT/opt; $CC -shared -fPIC src/answer.c -o $OUT/opt/libz.so.1}
    Check: {run: python3 -c "import ctypes; ctypes.CDLL('libz.so.1')"}
    Level: error
    """

    def problems(self, contents: Contents, around: Surroundings) -> Iterator[Problem]:
        by_name: dict[str, list[Load]] = {}
        for load in around.loads:
            by_name.setdefault(os.path.basename(load.path), []).append(load)
        # Only a check that installed a wheel can load its libraries.
        is_wheel = isinstance(contents, WheelContents)
        able = {load.check for load in around.loads if load.is_temporary or not is_wheel}
        for file_name, loads in by_name.items():
            shipped = contents.libraries_named(file_name, frozenset([contents.arch]))
            copies = [name for name in shipped if can_serve(name, "")]
            own = [load for load in loads if any(_is_copy(load, contents, name) for name in copies)]
            others = [load for load in loads if load not in own and not load.by_host_program]
            own = [load for load in own if not load.by_host_program]
            others = [load for load in others if load.check in able - {each.check for each in own}]
            if copies and others:
                yield Problem(
                    copies[0],
                    f"was not tested by the check '{others[0].check}', which loaded {others[0].path} instead",
                    "make the check load the kit's copy",
                    is_error=not own,
                )


def _is_copy(load: Load, contents: Contents, name: str) -> bool:
    return load.is_temporary or (
        os.path.isfile(load.path) and filecmp.cmp(load.path, contents.root / name, shallow=False)
    )
