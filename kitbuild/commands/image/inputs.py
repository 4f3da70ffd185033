"""Carries into a context all that a build reads from this host: the project's part, and local sources."""

from __future__ import annotations

import json
import os
import posixpath
import shlex
import shutil
from pathlib import Path
from typing import Any

from kitbuild.core.files import write_json
from kitbuild.core.redaction import is_secret_name, redact
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Operation, Preparer
from kitbuild.recipe import model
from kitbuild.recipe.variables import shown
from kitbuild.sources.addresses import local_path
from kitbuild.sources.origin import SourceRecord
from kitbuild.trees import disk as directories
from kitbuild.trees.index import Snapshot
from kitbuild.trees.patterns import Pattern

BUILT_KIT = "/build/kit"
_PROJECT = "/build/project"
# What lies here was installed on this host, and must be installed in the builder too.
_SYSTEM = ("/usr", "/opt", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/dev", "/proc", "/sys")


class ContextInputs:
    """What a recipe's build reads from this host, and where the builder stage gets each part."""

    def __init__(self, job: Job) -> None:
        self._job, self._plan, self._sources = job, job.plan, job.sources
        self._recipe_dir = f"{_PROJECT}/recipes/{job.plan.recipe.name}"
        self._preparer = Preparer(job)
        self._carried = [name for name in job.sources.origins if self._is_carried(name)]
        self._remote = [
            name
            for name, origin in job.sources.origins.items()
            if name not in self._carried and origin.request
        ]
        local = job.sources.subset(self._carried, write_lock=False)
        self._snapshots = local.snapshots()
        self.carried_records = {record.name: record for record in local.records()}
        self._places = {name: self._place_of(name) for name in self._carried}

    def pin_moving_sources(self) -> None:
        """So that an engine's layer cache cannot stand in for a branch that has moved."""
        self._sources.subset(self.moving).ids()

    @property
    def unpinned(self) -> list[str]:
        return [name for name in self._remote if not self._sources.locked_pin(name)]

    @property
    def moving(self) -> list[str]:
        """Sources whose content neither the lock nor the recipe states."""
        return [name for name in self.unpinned if not self._sources.origins[name].stated()]

    def records(self) -> list[SourceRecord]:
        """The sources, as far as they are known before the build."""
        pinned = self._sources.subset(set(self._remote) - set(self.unpinned), write_lock=False)
        known = {**self.carried_records, **{record.name: record for record in pinned.records()}}
        return [
            known.get(name) or _as_written(name, each) for name, each in self._plan.recipe.sources.items()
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
            location = Path(self._sources.origins[name].location)
            if self._replacing_file(name) or (place.startswith(_PROJECT) and location.is_file()):
                _copy_file(location, _in_context(context, place))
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
        for need in recipe.requires:
            if isinstance(need, model.FileRequirement):
                self._write_named(context, need.file, need.base)
        for activation in recipe.activate:
            self._write_named(context, activation.script, activation.base)
        paths = [value for name, value in plan.options.items() if recipe.options[name].is_path]
        for path in filter(os.path.isabs, [*(each.directory for each in recipe.path), *paths]):
            self._write_named(context, path, Path("/"))

    def _write_lock(self, file: Path) -> None:
        """This recipe's part alone: another recipe's new pin must not cost a rebuild."""
        from kitbuild.sources.lock import FORMAT

        lock, name = self._sources.lock.path, self._plan.recipe.name
        recipes = (
            json.loads(lock.read_bytes().decode("utf-8-sig")).get("recipes", {}) if self._has_lock else {}
        )
        write_json(file, {"format": FORMAT, "recipes": {name: recipes[name]} if name in recipes else {}})

    @property
    def _has_lock(self) -> bool:
        return bool(self._remote) and self._sources.lock.path.exists()

    def _write_patch(self, context: Path, operation: Operation) -> None:
        entry, patch = operation.entry, operation.patch
        if patch and isinstance(entry, model.Series):
            series, place = (
                self._preparer.series_dir(entry),
                posixpath.join(_PROJECT, "patches", entry.series),
            )
            for name in ("series", patch.name):
                _copy_file(series / name, _in_context(context, f"{place}/{name}"))
        elif patch and isinstance(entry, model.PatchFile) and not self._is_installed(entry.patch):
            beside = (entry.base / entry.patch).is_file()
            root, place = (entry.base, self._recipe_dir) if beside else (self._job.project, _PROJECT)
            _copy_file(root / entry.patch, _in_context(context, posixpath.join(place, entry.patch)))

    def _write_named(self, context: Path, written: str, base: Path) -> None:
        path = base / os.path.expanduser(shown(written))
        if self._is_installed(written):
            return
        # The builder runs as root.
        place = posixpath.join(self._recipe_dir, f"/root{written[1:]}" if written[:2] == "~/" else written)
        if path.is_file():
            _copy_file(path, _in_context(context, place))
        elif path.is_dir():
            skipped = {os.path.realpath(each) for each in self._sources.options.target.skip}
            _export(directories.select(path, skip=skipped.__contains__), _in_context(context, place))

    def _place_of(self, name: str) -> str:
        """A path source stays beside the recipe, or beside its directory. Any other becomes a --source."""
        source = self._plan.recipe.sources[name]
        if (
            isinstance(source, model.PathSource)
            and not self._sources.options.overrides(name)
            and source.path[:1] != "~"
        ):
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
        return Path(record.address) if record.kind == "path" and record.sha256 else None

    def _is_carried(self, name: str) -> bool:
        """Whether a source travels in the context, because the builder could not fetch it."""
        source, location = self._plan.recipe.sources[name], self._sources.origins[name].location
        if self._sources.options.overrides(name):
            return True
        if isinstance(source, model.PathSource):
            return not self._is_installed(source.path)
        return bool(location and local_path(location))

    def _is_installed(self, written: str) -> bool:
        path = Path(os.path.normpath(written))
        own = (self._job.project, self._plan.loaded.file.parent)
        return any(map(path.is_relative_to, _SYSTEM)) and not any(map(path.is_relative_to, own))


def _as_written(name: str, source: model.Source) -> SourceRecord:
    stated: dict[str, Any] = {field: getattr(source, field, "") for field in ("ref", "commit", "sha256")}
    return SourceRecord(name=name, kind=source.kind, address=getattr(source, source.kind), **stated)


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
