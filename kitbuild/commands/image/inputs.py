"""Carries into a context all that a build reads from this host: the project's part, and local sources."""

from __future__ import annotations

import json
import os
import posixpath
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from kitbuild.core.errors import SourceError
from kitbuild.core.files import write_json
from kitbuild.core.redaction import is_secret_name, redact
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Operation, Preparer
from kitbuild.kit.manifest import Record
from kitbuild.recipe import model
from kitbuild.recipe.variables import shown
from kitbuild.sources import SourceSet
from kitbuild.sources.addresses import anchored, local_path
from kitbuild.trees import disk as directories
from kitbuild.trees.index import Snapshot
from kitbuild.trees.patterns import Pattern

BUILT_KIT = "/build/kit"
_PROJECT = "/build/project"
# What lies here was installed on this host, and must be installed in the builder too.
_SYSTEM = ("/usr", "/opt", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/dev", "/proc", "/sys")


class Inputs:
    """`skip` names directories that a path source around them must leave out."""

    def __init__(self, job: Job, skip: Sequence[Path]) -> None:
        self._job, self._plan = job, job.plan
        self._skip = [job.cache.root, job.project / "out", job.lock, job.plan.loaded.file, *skip]
        self._recipe_dir = f"{_PROJECT}/recipes/{job.plan.recipe.name}"
        _ = job.sources  # refuses an unknown --source or --ref
        self._preparer = Preparer(job)
        sources = self._plan.recipe.sources
        self._replaced = {name for name in sources if name in job.request.sources or name in job.request.refs}
        self._carried = [name for name in sources if name in self._replaced or self._is_local(sources[name])]
        self._remote = [
            name for name, each in sources.items() if name not in self._carried and each.kind != "path"
        ]
        local = self._sources(self._carried)
        self._snapshots = local.snapshots()
        self.carried_records = {record["name"]: record for record in local.records()}
        self._places = {name: self._place_of(name) for name in self._carried}

    def pin_moving_sources(self) -> None:
        """So that an engine's layer cache cannot stand in for a branch that has moved."""
        self._sources(self.moving, write_lock=self._job.request.write_lock).ids()

    @property
    def unpinned(self) -> list[str]:
        return [name for name in self._remote if self._pinned_record(name) is None]

    @property
    def moving(self) -> list[str]:
        """Sources whose content neither the lock nor the recipe states."""
        return [name for name, known in self._sources(self._remote).known_ids().items() if known is None]

    def records(self) -> list[Record]:
        """The sources, as far as they are known before the build."""
        return [
            self.carried_records.get(name) or self._pinned_record(name) or _as_written(name, source)
            for name, source in self._plan.recipe.sources.items()
        ]

    def secret_options(self) -> dict[str, str]:
        given = self._plan.given.items()
        return {name: value for name, value in given if is_secret_name(name) or redact(value) != value}

    def installed_needs(self) -> list[str]:
        """What the builder can get only from its base or from the vendor's RPMs."""
        recipe = self._plan.recipe
        needs = [need for need in recipe.requires if not need.dnf and not need.apt]
        paths = [need.file for need in needs if isinstance(need, model.FileRequirement)]
        paths += [each.path for each in recipe.sources.values() if isinstance(each, model.PathSource)]
        paths += [each.script for each in recipe.activate]
        rpms = [f"the RPM {need.rpm}" for need in needs if isinstance(need, model.RpmRequirement)]
        return [*rpms, *dict.fromkeys(filter(self._is_installed, paths))]

    def command(self) -> str:
        """The builder's shell command."""
        request, name = self._job.request, self._plan.recipe.name
        secret = self.secret_options()
        options = "".join(
            f' -o "{key}=$(cat /build/settings/option-{key})"'
            if key in secret
            else f" -o {shlex.quote(f'{key}={value}')}"
            for key, value in self._plan.given.items()
        )
        moved = {key: place for key, place in self._places.items() if not place.startswith(_PROJECT)}
        flags = [word for key, place in moved.items() for word in ("--source", f"{key}={place}")]
        flags += [word for kind in request.waive for word in ("--waive", kind)]
        flags += ["-j", str(request.jobs)] if request.jobs else []
        commands = []
        if not self.unpinned:
            flags.insert(0, "--locked")
        elif not moved:  # `lock` would fetch the sources that these replace
            commands.append(f"kitbuild lock {shlex.quote(name)}{options}")
            flags.insert(0, "--locked")
        commands.append(
            f"kitbuild build {shlex.quote(name)}{options} {shlex.join([*flags, '--out', BUILT_KIT])}"
        )
        return " && ".join([*commands, "rm -rf /build/cache"])

    def write(self, context: Path) -> None:
        plan, recipe = self._plan, self._plan.recipe
        _copy_file(plan.loaded.file, _in_context(context, f"{self._recipe_dir}/recipe.yaml"))
        self._write_lock(_in_context(context, f"{_PROJECT}/kitbuild.lock"))
        for name, place in self._places.items():
            if file := self._replacing_file(name):
                _copy_file(file, _in_context(context, place))
            elif place.startswith(_PROJECT) and self._location(name).is_file():
                _copy_file(self._location(name), _in_context(context, place))
            else:
                _export(self._snapshots[name], _in_context(context, place))
        for operation in self._preparer.operations:
            self._write_patch(context, operation)
        for copy in (*recipe.prepare, *recipe.artifacts):
            if (
                isinstance(copy, model.Copy)
                and os.path.isabs(copy.copy)
                and not self._is_installed(copy.copy)
            ):
                files = self._preparer.host_files(copy)
                if files and files.index():
                    _export(files, _in_context(context, Pattern(shown(copy.copy), copy.exclude).base))
        named = [need.file for need in recipe.requires if isinstance(need, model.FileRequirement)]
        named += [each.script for each in recipe.activate]
        named += [each.directory for each in recipe.path if os.path.isabs(each.directory)]
        named += [
            value
            for name, value in plan.options.items()
            if (recipe.options[name].path or recipe.options[name].find) and os.path.isabs(value)
        ]
        for path in named:
            self._write_named(context, path)

    def _write_lock(self, file: Path) -> None:
        """This recipe's part alone: another recipe's new pin must not cost a rebuild."""
        from kitbuild.sources.lock import FORMAT

        lock, name = self._job.lock, self._plan.recipe.name
        recipes = (
            json.loads(lock.read_bytes().decode("utf-8-sig")).get("recipes", {}) if self._has_lock else {}
        )
        write_json(file, {"format": FORMAT, "recipes": {name: recipes[name]} if name in recipes else {}})

    @property
    def _has_lock(self) -> bool:
        return bool(self._remote) and self._job.lock.exists()

    def _write_patch(self, context: Path, operation: Operation) -> None:
        entry, patch = operation.entry, operation.patch
        if patch and isinstance(entry, model.SeriesStep):
            series, place = (
                self._preparer.series_dir(entry),
                posixpath.join(_PROJECT, "patches", entry.series),
            )
            for name in ("series", patch.name):
                _copy_file(series / name, _in_context(context, f"{place}/{name}"))
        elif patch and isinstance(entry, model.PatchStep) and not self._is_installed(entry.patch):
            beside = (self._plan.directory / entry.patch).is_file()
            root, place = (
                (self._plan.directory, self._recipe_dir) if beside else (self._job.project, _PROJECT)
            )
            _copy_file(root / entry.patch, _in_context(context, posixpath.join(place, entry.patch)))

    def _write_named(self, context: Path, written: str) -> None:
        path = self._plan.directory / os.path.expanduser(shown(written))
        if self._is_installed(written):
            return
        # The builder runs as root.
        place = posixpath.join(self._recipe_dir, f"/root{written[1:]}" if written[:2] == "~/" else written)
        if path.is_file():
            _copy_file(path, _in_context(context, place))
        elif path.is_dir():
            skipped = {os.path.realpath(each) for each in self._skip}
            _export(directories.select(path, skip=skipped.__contains__), _in_context(context, place))

    def _place_of(self, name: str) -> str:
        """A path source stays beside the recipe, or beside its directory. Any other becomes a --source."""
        source = self._plan.recipe.sources[name]
        if isinstance(source, model.PathSource) and name not in self._replaced and source.path[:1] != "~":
            place = posixpath.normpath(posixpath.join(self._recipe_dir, source.path))
            climbs = posixpath.normpath(source.path).startswith("..")
            in_own_dir = Path(place).is_relative_to(self._recipe_dir)
            if place.startswith(f"{_PROJECT}/recipes/") and climbs != in_own_dir:
                return place
        file = self._replacing_file(name)
        return f"/build/inputs/{name}/{file.name}" if file else f"/build/inputs/{name}"

    def _replacing_file(self, name: str) -> Path | None:
        """An archive from --source travels as it is, and keeps its checksum in the manifest."""
        record = self.carried_records[name]
        return Path(record["address"]) if record["kind"] == "path" and record["sha256"] else None

    def _location(self, name: str) -> Path:
        source = self._plan.recipe.sources[name]
        assert isinstance(source, model.PathSource)
        return self._plan.directory / source.path

    def _is_local(self, source: model.Source) -> bool:
        if isinstance(source, model.PypiSource):
            return False
        address = getattr(source, source.kind)
        if isinstance(source, model.PathSource):
            return not self._is_installed(address)
        return local_path(anchored(address, self._plan.directory)) is not None

    def _is_installed(self, written: str) -> bool:
        path = Path(os.path.normpath(written))
        own = (self._job.project, self._plan.directory)
        return any(map(path.is_relative_to, _SYSTEM)) and not any(map(path.is_relative_to, own))

    def _pinned_record(self, name: str) -> Record | None:
        if name not in self._remote:
            return None
        try:
            return self._sources([name], locked=True).records()[0]
        except SourceError:
            return None

    def _sources(self, names: Sequence[str], *, locked: bool = False, write_lock: bool = False) -> SourceSet:
        job = self._job
        return SourceSet(
            self._plan.recipe.name,
            {name: self._plan.recipe.sources[name] for name in names},
            definitions=self._plan.source_definitions(),
            lock=job.lock,
            base=self._plan.directory,
            cache=job.cache,
            reporter=job.reporter,
            arch=self._plan.arch,
            replaced={name: where for name, where in job.replaced_sources.items() if name in names},
            refs={name: ref for name, ref in job.request.refs.items() if name in names},
            locked=locked or job.request.locked,
            write_lock=write_lock,
            skip=self._skip,
        )


def _as_written(name: str, source: model.Source) -> Record:
    stated = {field: getattr(source, field, "") for field in ("ref", "commit", "sha256")}
    return {"name": name, "kind": source.kind, "address": getattr(source, source.kind), **stated}


def _in_context(context: Path, place: str) -> Path:
    """Where the context keeps what the builder has at `place`."""
    path = Path(posixpath.normpath(place))
    own = path.is_relative_to(_PROJECT) or path.is_relative_to("/build/inputs")
    return context / path.relative_to("/build") if own else context / "host" / path.relative_to("/")


def _copy_file(file: Path, copy: Path) -> None:
    if not os.path.lexists(copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        copy.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)


def _export(snapshot: Snapshot, directory: Path) -> None:
    """Two entries of a recipe may name the same file."""
    directory.mkdir(parents=True, exist_ok=True)
    snapshot.export(
        {name: name for name in snapshot.index() if not os.path.lexists(directory / name)}, directory
    )
