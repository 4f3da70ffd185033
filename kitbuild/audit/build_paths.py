"""Recognizes paths into the cache, and finds where in the kit their files are now."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from kitbuild.core.cache import AREAS, Cache
from kitbuild.trees.index import inside, join, parents

# A work directory of any cache, such as that of the host that built the kit. See engine/workdir.py.
_ANY_WORK_DIR = re.compile(rb"-[0-9a-f]{8}-[0-9a-f]{8}/live(?![\w.-])")
_REST_OF_PATH = r"""(?![\w.-])(?:/[^\s"'`;:,()<>$\\\0]*)?"""


class BuildPaths:
    """The paths that exist only on the build host. `out` is ${OUT}, and `origins` has each file's source."""

    def __init__(
        self, cache: Cache, out: Path | None = None, origins: Mapping[str, str] | None = None
    ) -> None:
        self._cache_root, self._out = str(cache.root), out
        self.pattern = re.compile(rf"{re.escape(self._cache_root)}/(?:{'|'.join(AREAS)}){_REST_OF_PATH}")
        self._copied_to: dict[str, set[str]] = {}
        for name, origin in (origins or {}).items():
            self._note_copy(os.path.normpath(origin), name)

    def contains(self, path: str) -> bool:
        forms = (os.path.normpath(path), os.path.realpath(path)) if os.path.isabs(path) else ()
        return any(self.pattern.match(form) or _ANY_WORK_DIR.search(os.fsencode(form)) for form in forms)

    def are_mentioned(self, content: bytes) -> bool:
        if os.fsencode(self._cache_root) in content and self.pattern.search(os.fsdecode(content)):
            return True
        return b"/live" in content and _ANY_WORK_DIR.search(content) is not None

    def shortened(self, text: str) -> str:
        """Names the build's directories as a recipe does, so that a manifest has no path into the cache."""
        own = rf"{re.escape(self._cache_root)}/work/[^/]+/live/(work|out)\b"
        return re.sub(own, lambda match: f"${match[1].upper()}", text)

    def in_kit(self, path: str, kit: Path) -> str | None:
        """The kit's name for a file or directory of the build, if it has exactly one."""
        path = os.path.normpath(path)
        if self._out and (name := inside(os.path.relpath(path, self._out))) is not None:
            return name
        for start in (path, *parents(path)):
            if len(places := self._copied_to.get(start, set())) == 1:
                name = join(min(places), path[len(start) + 1 :])
                return name if os.path.lexists(kit / name) else None
        return None

    def _note_copy(self, origin: str, name: str) -> None:
        """From `stage/lib/x` copied to `lib/x`, learns that `stage/lib` is `lib` and `stage` the kit."""
        self._copied_to.setdefault(origin, set()).add(name)
        while name:
            (origin, _, _), (name, _, _) = origin.rpartition("/"), name.rpartition("/")
            self._copied_to.setdefault(origin, set()).add(name)
            if os.path.basename(origin) != os.path.basename(name):
                break
