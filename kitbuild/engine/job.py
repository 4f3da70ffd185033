"""A job: a request resolved into a plan, sources and directories. It checks no host requirements."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kitbuild.core import arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import FlagError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user, key_of
from kitbuild.core.redaction import is_secret_name
from kitbuild.engine import needs
from kitbuild.engine.request import Request, require_project
from kitbuild.engine.workdir import WorkDir
from kitbuild.host.tools import KnownTools
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import NeedRecord, needs_of
from kitbuild.recipe import catalog, copies, flags, loader
from kitbuild.recipe.model import PathSource
from kitbuild.recipe.plan import Plan, resolve, sample_options
from kitbuild.sources.addresses import local_path
from kitbuild.sources.lock import Lock
from kitbuild.sources.origin import Target
from kitbuild.sources.source_set import SourceOptions, SourceSet

if TYPE_CHECKING:
    from kitbuild.shared.caches import SharedCaches

LOCK_NAME = "kitbuild.lock"
_MAX_DEPTH = 200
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
    needs: Mapping[str, Job]  # those that have to be built
    indirect: Mapping[str, Job]  # the needs of those, and so on, with names such as blas.zlib
    kits: Mapping[str, Kit]  # the needs of both kinds that are finished
    known_tools: KnownTools
    shared: Callable[[], SharedCaches]  # a run with nothing to do never calls it

    @classmethod
    def resolve(
        cls, request: Request, reporter: Reporter | None = None, *, host_arch: str = "", sample: bool = False
    ) -> Job:
        """`host_arch` is the build host's architecture, if another machine will run the build.

        With `sample`, a required option that is not given gets its first choice, or else <name>.
        """
        return _Resolver(request, reporter or Reporter(), host_arch or arch.host_arch(), sample).job(request)

    def stack(self) -> dict[str, Job]:
        """Everything that this job needs, each after its own needs, and then the job itself.

        The keys are the prefixes of their flags, such as `blas.`. A shared need has only its first one.
        """
        found: dict[str, Job] = {}
        seen: set[int] = set()

        def visit(prefix: str, job: Job) -> None:
            if id(job) not in seen:
                seen.add(id(job))
                for name, need in job.needs.items():
                    visit(f"{prefix}{name}.", need)
                found[prefix] = job

        visit("", self)
        return found

    def owner_of(self, flag: str) -> tuple[Job | None, str]:
        """The job that a flag's NAME is for, and the name there. None if that need is not built."""
        if not (need := needs.need_in(flag, self.plan.loaded.recipe)):
            return self, flag
        return self.needs[need].owner_of(flag.partition(".")[2]) if need in self.needs else (None, flag)

    def moved_to(self, out: Path) -> Job:
        return replace(self, out=out, request=replace(self.request, out=out, internal_out=True))

    def with_plan(self, plan: Plan) -> Job:
        """Returns a job with another plan, but the same sources and directories."""
        return replace(self, plan=plan)

    def with_sources(self, sources: SourceSet) -> Job:
        listed = {name: self.plan.recipe.sources[name] for name in sources.origins}
        return replace(self, plan=self.plan.with_recipe(sources=listed), sources=sources)

    def without_sources(self, names: Collection[str]) -> Job:
        return self.with_sources(self.sources.subset(self.sources.origins.keys() - set(names)))

    def need_records(self) -> list[NeedRecord]:
        """Those of the finished needs, and of everything that they were built on."""
        return needs_of(
            {name: self.kits[name].manifest for name in self.plan.recipe.needs if name in self.kits}
        )

    @property
    def patches_of_needs(self) -> int:
        return sum(len(each.patches) for each in self.need_records())

    @property
    def kit_name(self) -> str:
        return _kit_name(self.plan, self.request)

    @property
    def own_flags(self) -> Request:
        """The request without the flags that are for its needs."""
        return needs.own_flags(self.request, self.plan.loaded.recipe)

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


class _Resolver:
    """Resolves a request and, recursively, its needs. A need that is shared becomes one job."""

    def __init__(self, request: Request, reporter: Reporter, host_arch: str, sample: bool) -> None:
        self._reporter, self._host_arch, self._cache = reporter, host_arch, Cache.default()
        self._sample = sample
        self._project = require_project(request.project).resolve()
        self._load = functools.cache(lambda file: loader.load(file, self._project))
        self._resolved: dict[Path, Job] = {}  # by the kit's directory
        self._requested: dict[str, Job] = {}  # the needs, by their requests
        self._known_tools = KnownTools({}, {})
        self._shared = functools.cache(lambda: _shared_caches(self._cache, reporter, request))
        self._waiting: list[tuple[Path, dict[str, str]]] = []  # each recipe and its options, from the top

    def job(self, request: Request) -> Job:
        loaded = self._load(catalog.find_recipe(request.recipe, self._project))
        own = needs.own_flags(request, loaded.recipe)
        if extra := flags.layers(own.patches, own.env):
            loaded = loader.from_layers([*loaded.layers, *extra], loaded.file)
        target, reporter = arch.target_arch(request.target), self._reporter
        given = {**(sample_options(loaded.recipe) if self._sample else {}), **own.options}
        plan = resolve(loaded, given, arch=target, host_arch=self._host_arch, secrets=reporter.secrets)
        name = _kit_name(plan, request)
        out = Path(os.path.realpath(os.path.expanduser(request.out or self._project / "out" / name)))
        if earlier := self._resolved.get(out):
            require_same(earlier, request, plan)
            return earlier
        if request.part_of or plan.recipe.needs.keys() - own.use.keys():
            reporter = reporter.with_fields(kit=name)
        for copy in copies.in_use(plan, self._project):
            reporter.note(f"using the project's copy of the shipped {copy.kind} {copy.name}")
        for option in plan.unused_options:
            if option in own.options:  # not a sample
                reporter.warn(f"option {option} is not used with these options, so its value is ignored")
        needs.check_flags(request, plan, reporter)
        kits = {
            name: needs.supplied_kit(name, request, plan, self._cache, reporter)
            for name in plan.recipe.needs
            if name in own.use
        }
        jobs = {name: self._need(name, request, plan) for name in plan.recipe.needs if name not in kits}
        plan = plan.inheriting(
            [*(each.plan for each in jobs.values()), *(kit.plan({}) for kit in kits.values())]
        )
        below = _indirect_needs(jobs, {**kits, **needs.supplied_below(kits, request, self._cache, reporter)})
        plan = plan._replace(indirect_needs=list(below))
        kits.update({name: each for name, each in below.items() if isinstance(each, Kit)})
        indirect = {name: each for name, each in below.items() if isinstance(each, Job)}
        if request.out:
            _require_apart(out, {**jobs, **indirect, **kits})
        variant = key_of(plan.arch, {**plan.build_options, **_options_for_needs(plan, request)})[:8]
        work_dir = WorkDir(self._cache, f"{plan.recipe.name}-{_owner(self._project, plan)}-{variant}")
        sources = self._sources(own, plan, out, reporter)
        job = Job(
            request,
            reporter,
            self._cache,
            self._project,
            plan,
            sources,
            out,
            work_dir,
            jobs,
            indirect,
            kits,
            self._known_tools,
            self._shared,
        )
        return self._resolved.setdefault(out, job)

    def _need(self, name: str, request: Request, plan: Plan) -> Job:
        own = (plan.loaded.file, plan.options)
        if own in self._waiting or len(self._waiting) > _MAX_DEPTH:
            start = self._waiting.index(own) if own in self._waiting else -3
            circle = " -> ".join(self._load(file).recipe.name for file, _ in [*self._waiting[start:], own])
            raise plan.need_as_written(name).error(
                f"circular or too deeply nested 'needs': {circle}", "Remove one of them."
            )
        needed = self._load(needs.find_recipe(plan, name, self._project))
        wanted = needs.request_for(name, needed, request, plan, self._project)
        if (key := repr(wanted)) not in self._requested:
            self._waiting.append(own)
            self._requested[key] = self.job(wanted)
            self._waiting.pop()
        return self._requested[key]

    def _sources(self, request: Request, plan: Plan, out: Path, reporter: Reporter) -> SourceSet:
        cache, project = self._cache, self._project
        definitions, fixed = plan.source_definitions(), plan.sources_without_variables()
        lock = Lock(project / LOCK_NAME, plan.recipe.name, definitions, cache, fixed, plan.secrets)
        # A path source that contains the project excludes what a build writes or hashes separately.
        files = [Path(layer.file) for layer in plan.loaded.layers]
        top_out = filter(None, [request.part_of.out if request.part_of else None])
        skip = [
            cache.root,
            project / "out",
            out,
            *map(expand_user, top_out),
            lock.path,
            *files,
            *request.skip,
        ]
        options = SourceOptions(
            Target(plan.arch, skip),
            cache,
            reporter,
            replaced={name: _absolute(where) for name, where in request.sources.items()},
            refs=request.refs,
            offline=request.offline,
            locked=request.locked,
            write_lock=request.write_lock,
            licenses={name: each.license for name, each in plan.recipe.sources.items()},
        )
        return SourceSet.of(plan.recipe.sources, lock, options)


def _shared_caches(cache: Cache, reporter: Reporter, request: Request) -> SharedCaches:
    from kitbuild.shared.caches import SharedCaches

    return SharedCaches(cache, reporter, offline=request.offline or bool(request.bundle))


def require_same(job: Job, request: Request, plan: Plan) -> None:
    """Two requests with one kit's directory must be for the same build."""
    files = {str(each.loaded.file.resolve()) for each in (job.plan, plan)}
    if len(files) > 1:
        raise UsageError(
            f"{' and '.join(sorted(files))} would both be built into {job.out}", "Rename one recipe."
        )
    one, other = (
        (each.sources, each.refs, each.patches, each.env, each.use) for each in (job.request, request)
    )
    if one != other:
        raise UsageError(
            f"{job.kit_name} is needed twice, with different --source, --ref, --patch, --env or --use",
            "Give the same flags for each way to it, as in `--env low.X=1 --env up.low.X=1`. "
            "`kitbuild show` draws the ways.",
        )


def _indirect_needs(jobs: Mapping[str, Job], kits: Mapping[str, Kit]) -> dict[str, Job | Kit]:
    """Each once, and the nearest first. Without them, a static library would be linked with the host's."""
    reached: dict[str, Job | Kit] = {**jobs, **kits}
    for name, job in jobs.items():
        below: dict[str, Job | Kit] = {**job.needs, **job.indirect, **job.kits}
        reached.update({f"{name}.{inner}": below[inner] for inner in job.plan.all_needs})
    first: dict[Path, str] = {}
    for name in sorted(reached, key=lambda name: name.count(".")):
        first.setdefault(_place(reached[name]), name)
    return {name: reached[name] for name in first.values() if "." in name}


def _place(need: Job | Kit) -> Path:
    return need.out if isinstance(need, Job) else need.path


def _require_apart(out: Path, needed: Mapping[str, Job | Kit]) -> None:
    for name, kit in zip(needed, map(_place, needed.values())):
        if out.is_relative_to(kit) or kit.is_relative_to(out):
            raise FlagError(
                "--out", f"{out} overlaps {kit}, the kit of need {name}", "Choose another directory."
            )


def _options_for_needs(plan: Plan, request: Request) -> dict[str, str]:
    return {name: value for name, value in sorted(request.options.items()) if name not in plan.given}


def _kit_name(plan: Plan, request: Request) -> str:
    others = [name for name, each in plan.recipe.options.items() if not each.is_path]
    return kit_name(plan.recipe.name, {**plan.chosen, **_options_for_needs(plan, request)}, plan.arch, others)


def kit_name(recipe: str, chosen: Mapping[str, str], target: str, options: Collection[str]) -> str:
    """Joins the recipe's name, each non-default option and, in a cross build, the target."""
    parts = [recipe]
    # After a hyphen in a value, one of these would read as the start of the next part.
    reserved = {*arch.ARCHES, *options}
    for name, value in chosen.items():
        unambiguous = _PLAIN_VALUE.fullmatch(value) and reserved.isdisjoint(value.split("-")[1:])
        parts += [name, value if unambiguous and not is_secret_name(name) else key_of(value)[:8]]
    return "-".join(parts if target == arch.host_arch() else [*parts, target])


def _owner(project: Path, plan: Plan) -> str:
    return key_of(str(project), str(plan.loaded.file))[:8]


def _absolute(address: str) -> str:
    """Resolves a --source path against the current directory. A remote address is unchanged."""
    is_path = address and (os.path.exists(address) or local_path(address) == address)
    return os.path.abspath(os.path.expanduser(address)) if is_path else address
