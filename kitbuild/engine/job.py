"""A job: a request resolved into a plan, sources and directories. It checks no host requirements."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from kitbuild.core import arch
from kitbuild.core.cache import Cache
from kitbuild.core.events import Reporter
from kitbuild.core.files import key_of
from kitbuild.core.redaction import is_secret_name
from kitbuild.engine.request import Request, require_project
from kitbuild.engine.workdir import WorkDir
from kitbuild.recipe import catalog, copies, flags, loader
from kitbuild.recipe.model import PathSource
from kitbuild.recipe.plan import Plan, resolve
from kitbuild.sources.addresses import local_path
from kitbuild.sources.lock import Lock
from kitbuild.sources.origin import Target
from kitbuild.sources.source_set import SourceOptions, SourceSet

LOCK_NAME = "kitbuild.lock"
_PLAIN_VALUE = re.compile(r"[A-Za-z0-9_.+-]{1,32}")


@dataclass(frozen=True)
class Job:
    """One recipe with one set of options. It is immutable: the `with_` methods return a new job."""

    request: Request
    reporter: Reporter
    cache: Cache
    project: Path
    plan: Plan
    sources: SourceSet
    out: Path
    work_dir: WorkDir

    @classmethod
    def resolve(cls, request: Request, reporter: Reporter | None = None, *, host_arch: str = "") -> Job:
        """`host_arch` is the build host's architecture, if another machine will run the build."""
        reporter, cache = reporter or Reporter(), Cache.default()
        project = require_project(request.project).resolve()
        file = catalog.find_recipe(request.recipe, project)
        loaded = loader.load(file, project, flags.layers(request.patches, request.env))
        target = arch.target_arch(request.target)
        host_arch = host_arch or arch.host_arch()
        plan = resolve(loaded, request.options, arch=target, host_arch=host_arch, secrets=reporter.secrets)
        for copy in copies.in_use(plan, project):
            reporter.note(f"using the project's copy of the shipped {copy.kind} {copy.name}")
        out = Path(os.path.realpath(os.path.expanduser(request.out or project / "out" / _kit_name(plan))))
        definitions, fixed = plan.source_definitions(), plan.sources_without_variables()
        lock = Lock(project / LOCK_NAME, plan.recipe.name, definitions, cache, fixed, plan.secrets)
        # A path source that contains the project excludes what a build writes or hashes separately.
        files = [Path(layer.file) for layer in loaded.layers]
        skip = [cache.root, project / "out", out, lock.path, *files, *request.skip]
        options = SourceOptions(
            Target(plan.arch, skip),
            cache,
            reporter,
            replaced={name: _absolute(where) for name, where in request.sources.items()},
            refs=request.refs,
            offline=request.offline,
            locked=request.locked,
            write_lock=request.write_lock,
        )
        sources = SourceSet.of(plan.recipe.sources, lock, options)
        variant = key_of(plan.arch, plan.build_options)[:8]
        work_dir = WorkDir(cache, f"{plan.recipe.name}-{_owner(project, plan)}-{variant}")
        return cls(request, reporter, cache, project, plan, sources, out, work_dir)

    def with_plan(self, plan: Plan) -> Job:
        """Returns a job with another plan, but the same sources and directories."""
        return replace(self, plan=plan)

    def with_sources(self, sources: SourceSet) -> Job:
        listed = {name: self.plan.recipe.sources[name] for name in sources.origins}
        return replace(self, plan=self.plan.with_recipe(sources=listed), sources=sources)

    def without_sources(self, names: Collection[str]) -> Job:
        return self.with_sources(self.sources.subset(self.sources.origins.keys() - set(names)))

    @property
    def kit_name(self) -> str:
        return _kit_name(self.plan)

    @property
    def project_id(self) -> str:
        """A hash of the project and recipe paths. It is part of the names of their work directories."""
        return _owner(self.project, self.plan)

    def work_dirs(self, *, any_project: bool = False) -> list[WorkDir]:
        """This recipe's work directories, for all options, most recently used first."""
        pattern = f"{self.plan.recipe.name}-{'?' * 8 if any_project else self.project_id}-{'?' * 8}"
        found = [WorkDir(self.cache, path.name) for path in self.cache.area("work").glob(pattern)]
        return sorted(found, key=WorkDir.last_used, reverse=True)

    def path_sources(self) -> dict[str, PathSource]:
        """The recipe's path sources that are not overridden. They are read from the build host."""
        return {
            name: source
            for name, source in self.plan.recipe.sources.items()
            if isinstance(source, PathSource) and not self.sources.options.overrides(name)
        }

    def absent_sources(self) -> list[str]:
        """The path sources that this host lacks."""
        return [name for name, each in self.path_sources().items() if not each.locate(each.path).exists()]


def _kit_name(plan: Plan) -> str:
    """Joins the recipe's name, each non-default option and, in a cross build, the target."""
    parts, options = [plan.recipe.name], plan.recipe.options
    # After a hyphen in a value, one of these would read as the start of the next part.
    reserved = {*arch.ARCHES, *(name for name, each in options.items() if not each.is_path)}
    for name, value in plan.chosen.items():
        unambiguous = _PLAIN_VALUE.fullmatch(value) and reserved.isdisjoint(value.split("-")[1:])
        parts += [name, value if unambiguous and not is_secret_name(name) else key_of(value)[:8]]
    return "-".join(parts if plan.arch == arch.host_arch() else [*parts, plan.arch])


def _owner(project: Path, plan: Plan) -> str:
    return key_of(str(project), str(plan.loaded.file))[:8]


def _absolute(address: str) -> str:
    """Resolves a --source path against the current directory. A remote address is unchanged."""
    is_path = address and (os.path.exists(address) or local_path(address) == address)
    return os.path.abspath(os.path.expanduser(address)) if is_path else address
