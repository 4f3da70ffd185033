"""A request resolved: its plan, its sources and its directories. Makes no demand on the host."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path

from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import key_of
from kitbuild.core.redaction import is_secret_name
from kitbuild.engine.request import Request
from kitbuild.engine.workdir import WorkDir
from kitbuild.host import facts
from kitbuild.recipe import catalog, loader
from kitbuild.recipe.model import ARCHES
from kitbuild.recipe.plan import resolve
from kitbuild.sources import SourceSet, addresses

LOCK_NAME = "kitbuild.lock"
_PLAIN_VALUE = re.compile(r"[A-Za-z0-9_.+-]{1,32}")


class Job:
    def __init__(
        self,
        request: Request,
        reporter: Reporter | None = None,
        cache: Cache | None = None,
        host_arch: str | None = None,  # of the machine that will build, when it is not this one
    ) -> None:
        self.request = request
        self.reporter = reporter or Reporter()
        self.cache = cache or Cache.default()
        self.project = request.project.resolve()
        if not self.project.is_dir():
            raise UsageError(f"the project directory {request.project} does not exist", "Check -C.")
        loaded = loader.load(catalog.find_recipe(request.recipe, self.project))
        arch = facts.target_arch(request.target)
        self.plan = resolve(loaded, request.options, arch=arch, host_arch=host_arch or facts.arch())
        self.lock = self.project / LOCK_NAME

    @cached_property
    def kit_name(self) -> str:
        """NAME, then each option that differs from its default, then a foreign target."""
        parts = [self.plan.recipe.name]
        # After a hyphen in a value, one of these would read as the start of the next part.
        options = self.plan.recipe.options
        reserved = {*ARCHES, *(name for name, each in options.items() if not (each.path or each.find))}
        for name, value in self.plan.chosen.items():
            clear = _PLAIN_VALUE.fullmatch(value) and reserved.isdisjoint(value.split("-")[1:])
            parts += [name, value if clear and not is_secret_name(name) else key_of(value)[:8]]
        return "-".join(parts if self.plan.arch == facts.arch() else [*parts, self.plan.arch])

    @cached_property
    def out(self) -> Path:
        out = self.request.out or self.project / "out" / self.kit_name
        return Path(os.path.realpath(os.path.expanduser(out)))

    @cached_property
    def owner(self) -> str:
        """Tells this project's work directories for this recipe from others'."""
        return key_of(str(self.project), str(self.plan.loaded.file))[:8]

    @cached_property
    def work_dir(self) -> WorkDir:
        variant = key_of(self.plan.arch, self.plan.build_options)[:8]
        return WorkDir(self.cache, f"{self.plan.recipe.name}-{self.owner}-{variant}")

    def work_dirs(self, *, any_project: bool = False) -> list[WorkDir]:
        """This recipe's work directories, whatever the options, the latest first."""
        pattern = f"{self.plan.recipe.name}-{'?' * 8 if any_project else self.owner}-{'?' * 8}"
        found = [WorkDir(self.cache, path.name) for path in self.cache.area("work").glob(pattern)]
        return sorted(found, key=WorkDir.last_used, reverse=True)

    @cached_property
    def replaced_sources(self) -> dict[str, str]:
        return {
            name: os.path.abspath(os.path.expanduser(where))
            if os.path.exists(where) or addresses.local_path(where) == where
            else where
            for name, where in self.request.sources.items()
        }

    @cached_property
    def sources(self) -> SourceSet:
        request = self.request
        return SourceSet(
            self.plan.recipe.name,
            self.plan.recipe.sources,
            definitions=self.plan.source_definitions(),
            lock=self.lock,
            base=self.plan.directory,
            cache=self.cache,
            reporter=self.reporter,
            arch=self.plan.arch,
            replaced=self.replaced_sources,
            refs=request.refs,
            offline=request.offline,
            locked=request.locked,
            write_lock=request.write_lock,
            skip=[*self._own_files(), *request.skip],
        )

    def _own_files(self) -> list[Path]:
        """What a build writes, or keys in other ways, and a path source around it must leave out."""
        return [
            self.cache.root,
            self.project / "out",
            self.out,
            self.project / LOCK_NAME,
            self.plan.loaded.file,
        ]
