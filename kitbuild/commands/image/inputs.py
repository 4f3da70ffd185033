"""Copies a build's inputs from this host into a build context: project files and local sources."""

from __future__ import annotations

import os
import posixpath
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kitbuild.commands.image.recipe_files import recipe_files
from kitbuild.core.files import write_atomically, write_json
from kitbuild.engine.job import Job
from kitbuild.engine.packages import installers
from kitbuild.engine.prepare import Operation, Preparer
from kitbuild.kit.kit import Kit
from kitbuild.kit.purls import url_of
from kitbuild.recipe import model
from kitbuild.recipe.variables import for_display
from kitbuild.sources.addresses import local_path
from kitbuild.sources.origin import SourceRecord
from kitbuild.trees import disk as directories
from kitbuild.trees.index import Snapshot
from kitbuild.trees.patterns import Pattern

BUILT_KIT = "/build/kit"
EXPLANATION = "/build/why.json"
_SSH = ("ssh", "git+ssh", "ssh+git")
# Files in these directories are installed software. They are not copied: the builder must install them too.
_SYSTEM_DIRS = ("/usr", "/opt", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/dev", "/proc", "/sys")


def stack_inputs(top: Job) -> list[ContextInputs]:
    """The inputs of each need, in the order of building, and then those of `top`."""
    *needs, _ = top.stack().values()
    kits = {job.out: f"/build/needs/{number}/kit" for number, job in enumerate(needs, 1)}
    return [ContextInputs(job, {**kits, top.out: BUILT_KIT}) for job in (*needs, top)]


class ContextInputs:
    """The files that a recipe's build reads from this host, and their paths in the builder stage.

    Each job has a project of its own there, beside its kit. `kits` gives these by the jobs' directories.
    """

    def __init__(self, job: Job, kits: Mapping[Path, str]) -> None:
        self.job, self._plan, self._sources, self._kits = job, job.plan, job.sources, kits
        self.root = posixpath.dirname(kits[job.out])
        self._project, self._inputs = f"{self.root}/project", f"{self.root}/inputs"
        self._setting_prefix = "".join(f"{part}-" for part in self.root.split("/")[2:])
        self._files = {
            file: each._replace(setting=self._setting_prefix + each.setting)
            for file, each in recipe_files(job.plan.loaded, self._project).items()
        }
        self._preparer = Preparer(job)
        self._copied = [name for name in job.sources.origins if self._is_copied(name)]
        self._remote = [
            name
            for name, origin in job.sources.origins.items()
            if name not in self._copied and origin.pin_key
        ]
        local = job.sources.subset(self._copied, write_lock=False)
        self._snapshots = local.snapshots()
        self.copied_records = {record.name: record for record in local.records()}
        self._builder_paths = {name: self._builder_path(name) for name in self._copied}
        self.downloaded: Kit | None = None  # from a shared cache

    def require_pins(self) -> None:
        if self.unpinned:
            self._sources.ids()  # raises an error that names the missing pin

    def pin_floating_sources(self) -> None:
        """Pins the floating sources, so that a branch with new commits invalidates the layer cache."""
        self._sources.subset(self.floating).ids()

    @property
    def unpinned(self) -> list[str]:
        return [name for name in self._remote if not self._sources.locked_pin(name)]

    @property
    def floating(self) -> list[str]:
        """The sources that have no commit or checksum in either the lock file or the recipe."""
        return [name for name in self.unpinned if not self._sources.origins[name].declared_pin()]

    def records(self) -> list[SourceRecord]:
        """The source records, with the details that are known before the build."""
        pinned = self._sources.subset(set(self._remote) - set(self.unpinned), write_lock=False)
        known = {**self.copied_records, **{record.name: record for record in pinned.records()}}
        return [
            known.get(name) or self._plan.secrets.public(_declared_record(name, each))
            for name, each in self._plan.recipe.sources.items()
        ]

    def credentials(self) -> dict[str, str]:
        """The files that the builder stage reads from settings/, because they contain credentials."""
        given = self._plan.given
        public = self._plan.secrets.public_options(given)
        files = {self._option_file(name): value for name, value in given.items() if public[name] != value}
        return {**files, **{each.setting: each.original for each in self._files.values() if each.original}}

    def remote_repositories(self) -> list[str]:
        origins = (self._sources.origins[name] for name in self._remote)
        return [each.location for each in origins if each.kind == "git"]

    def system_requirements(self) -> list[str]:
        """The RPMs and paths that only the base image or the vendor's RPMs can provide."""
        recipe = self._plan.recipe
        needs = [need for need in recipe.requires if not need.dnf and not need.apt]
        paths = [need.file for need in needs if isinstance(need, model.FileRequirement)]
        paths += [each.path for each in recipe.sources.values() if isinstance(each, model.PathSource)]
        paths += [each.script for each in recipe.activate]
        rpms = [f"the RPM {need.rpm}" for need in needs if isinstance(need, model.RpmRequirement)]
        return [*rpms, *dict.fromkeys(filter(self._is_installed, paths))]

    def command(self, *, explain: bool = False) -> str:
        """The shell command that builds the kit in the builder stage, or only writes EXPLANATION."""
        request, name, out = self.job.request, self._plan.recipe.name, self._kits[self.job.out]
        secret = self.credentials()
        options = "".join(
            f' -o "{key}=$(cat /build/settings/{self._option_file(key)})"'
            if self._option_file(key) in secret
            else f" -o {shlex.quote(f'{key}={value}')}"
            for key, value in self._plan.given.items()
        )
        waivers = [word for kind in request.waive for word in ("--waive", kind)]
        verify = f"kitbuild verify {shlex.join([out, *waivers])}{options}"
        kits = {need: self._kits[job.out] for need, job in {**self.job.needs, **self.job.indirect}.items()}
        kits.update({need: self._supplied_kit(need) for need in self.job.kits})
        options += "".join(f" --use {shlex.quote(f'{need}={kit}')}" for need, kit in kits.items())
        moved = {
            key: destination
            for key, destination in self._builder_paths.items()
            if not destination.startswith(self._project)
        }
        flags = [word for key, destination in moved.items() for word in ("--source", f"{key}={destination}")]
        flags += waivers + (["-j", str(request.jobs)] if request.jobs and not explain else [])
        commands = [
            shlex.join(["cp", f"/build/settings/{each.setting}", each.path])
            for each in self._files.values()
            if each.original
        ]
        # The builder stage may have another Python than this host, and so need other packages.
        if not self.unpinned and not any(installers(self._plan.recipe)):
            flags.insert(0, "--locked")
        elif not moved:  # `lock` would fetch the sources that these replace
            commands.append(f"kitbuild lock {shlex.quote(name)}{options}")
            flags.insert(0, "--locked")
        arguments = f"{shlex.quote(name)}{options} {shlex.join([*flags, '--out', out])}"
        if self.downloaded:  # the build then finds it up to date
            commands += [f"cp -a {self._inputs}/.downloaded {out}", verify]
        commands.append(
            f"kitbuild why {arguments} --json >{EXPLANATION}" if explain else f"kitbuild build {arguments}"
        )
        return " && ".join([*commands, "rm -rf /build/cache"])

    def write(self, context: Path) -> None:
        plan, recipe = self._plan, self._plan.recipe
        for each in self._files.values():
            write_atomically(_in_context(context, each.path), each.text.encode())
        # Only this recipe's pins, so that a new pin of another recipe causes no rebuild.
        write_json(_in_context(context, f"{self._project}/kitbuild.lock"), self._sources.lock.own_part())
        for name, destination in self._builder_paths.items():
            location = Path(self._sources.origins[name].location)
            if self._override_archive(name) or (destination.startswith(self._project) and location.is_file()):
                _copy_file(location, _in_context(context, destination))
            else:
                _export(self._snapshots[name], _in_context(context, destination))
        for name, kit in self.job.kits.items():
            kit.copy_to(_in_context(context, self._supplied_kit(name)))
        if self.downloaded:
            self.downloaded.copy_to(_in_context(context, f"{self._inputs}/.downloaded"))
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
                    _export(files, _in_context(context, Pattern(for_display(copy.copy), copy.exclude).base))
        for need in recipe.requires:
            if isinstance(need, model.FileRequirement):
                self._copy_host_path(context, need.file, need)
        for activation in recipe.activate:
            self._copy_host_path(context, activation.script, activation)
        paths = [value for name, value in plan.options.items() if recipe.options[name].is_path]
        for path in filter(os.path.isabs, [*(each.directory for each in recipe.path), *paths]):
            self._copy_host_path(context, path)

    def _option_file(self, option: str) -> str:
        return f"{self._setting_prefix}option-{option}"

    def _supplied_kit(self, need: str) -> str:
        return f"{self._inputs}/{need}"

    def _directory_of(self, entry: model.Entry) -> str:
        """Where the entry's relative paths start in the builder stage."""
        return self._files[entry.defined_in].directory

    def _write_patch(self, context: Path, operation: Operation) -> None:
        entry, patch = operation.entry, operation.patch
        if patch and isinstance(entry, model.Series):
            series = self._preparer.series_dir(entry)
            # Two files of a recipe may each have their own series with one name.
            root_dir = self._directory_of(entry) if len(self._files) > 1 else self._project
            destination = posixpath.join(root_dir, "patches", entry.series)
            for name in ("series", patch.name):
                _copy_file(series / name, _in_context(context, f"{destination}/{name}"))
        elif patch and isinstance(entry, model.PatchFile) and not self._is_installed(entry.patch):
            beside = (entry.base / entry.patch).is_file()
            root, destination = (
                (entry.base, self._directory_of(entry)) if beside else (self.job.project, self._project)
            )
            _copy_file(root / entry.patch, _in_context(context, posixpath.join(destination, entry.patch)))

    def _copy_host_path(self, context: Path, written: str, entry: model.Entry | None = None) -> None:
        """A relative path needs the entry that has it."""
        path = entry.locate(for_display(written)) if entry else Path(for_display(written))
        if self._is_installed(written):
            return
        # The builder stage runs as root, so ~ is /root.
        destination = posixpath.join(
            self._directory_of(entry) if entry else "/",
            f"/root{written[1:]}" if written[:2] == "~/" else written,
        )
        if path.is_file():
            _copy_file(path, _in_context(context, destination))
        elif path.is_dir():
            skipped = {os.path.realpath(each) for each in self._sources.options.target.skip}
            _export(directories.select(path, skip=skipped.__contains__), _in_context(context, destination))

    def _builder_path(self, name: str) -> str:
        """Returns a source's path in the builder stage.

        A path source in or next to the recipe's directory keeps its relative path. Any other source is passed
        with --source.
        """
        source = self._plan.recipe.sources[name]
        if (
            isinstance(source, model.PathSource)
            and not self._sources.options.overrides(name)
            and source.path[:1] != "~"
        ):
            directory = self._directory_of(source)
            destination = posixpath.normpath(posixpath.join(directory, source.path))
            leaves_dir = posixpath.normpath(source.path).startswith("..")
            in_own_dir = Path(destination).is_relative_to(directory)
            if destination.startswith(f"{posixpath.dirname(directory)}/") and leaves_dir != in_own_dir:
                return destination
        file = self._override_archive(name)
        return f"{self._inputs}/{name}/{file.name}" if file else f"{self._inputs}/{name}"

    def _override_archive(self, name: str) -> Path | None:
        """The archive given with --source, if any. It is copied as is, so the manifest keeps its checksum."""
        record = self.copied_records[name]
        return Path(record.address) if record.kind == "path" and record.sha256 else None

    def _is_copied(self, name: str) -> bool:
        """Whether a source is copied into the context, because the builder stage could not fetch it."""
        source, location = self._plan.recipe.sources[name], self._sources.origins[name].location
        if self._sources.options.overrides(name):
            return True
        if isinstance(source, model.PathSource):
            return not self._is_installed(source.path)
        # The builder stage gets no SSH key.
        return bool(location and (local_path(location) or url_of(location).partition(":")[0] in _SSH))

    def _is_installed(self, written: str) -> bool:
        path = Path(os.path.normpath(written))
        own = (self.job.project, *(Path(file).parent for file in self._files))
        return any(map(path.is_relative_to, _SYSTEM_DIRS)) and not any(map(path.is_relative_to, own))


def _declared_record(name: str, source: model.Source) -> SourceRecord:
    declared: dict[str, Any] = {field: getattr(source, field, "") for field in ("ref", "commit", "sha256")}
    return SourceRecord(name=name, kind=source.kind, address=getattr(source, source.kind), **declared)


def _in_context(context: Path, destination: str) -> Path:
    """Maps a path in the builder stage to its location in the context."""
    path = Path(posixpath.normpath(destination))
    own = any(map(path.is_relative_to, ("/build/project", "/build/inputs", "/build/needs")))
    return context / path.relative_to("/build") if own else context / "host" / path.relative_to("/")


def _copy_file(file: Path, copy: Path) -> None:
    if not os.path.lexists(copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        copy.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)


def _export(snapshot: Snapshot, directory: Path) -> None:
    """Skips files that already exist, because two entries of a recipe may name the same file."""
    directory.mkdir(parents=True, exist_ok=True)
    snapshot.export(
        {name: name for name in snapshot.index() if not os.path.lexists(directory / name)}, directory
    )
