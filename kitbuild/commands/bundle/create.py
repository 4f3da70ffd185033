"""`kitbuild bundle`: collects everything that a build fetches, and writes it to one file."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from kitbuild import steps
from kitbuild._version import __version__
from kitbuild.commands.bundle import commits, dependencies, overrides, packages, prefetch
from kitbuild.commands.bundle.archive import BundleWriter, unpacked_bytes
from kitbuild.commands.bundle.build import offline_fetch
from kitbuild.commands.bundle.contents import FORMAT, Contents, Pinned, Replaced
from kitbuild.core.arch import target_arch
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import fresh_dir, sha256_file
from kitbuild.core.redaction import redact
from kitbuild.engine.graph import naming
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.runtime.config import load_config
from kitbuild.sources import downloads
from kitbuild.sources.commits import CommitSnapshot
from kitbuild.sources.lock import Pin


def pack(
    request: Request,
    destination: Path,
    reporter: Reporter,
    *,
    host: str | None = None,  # the architecture of the machine that will build; by default, the target
    python: str = "",  # the version of its python3
    partial: bool = False,
) -> dict[str, Any]:
    host = target_arch(host or request.target)
    if not re.fullmatch(r"(3\.\d+)?", python):
        raise UsageError(f"--python {python} is not a Python version", "Write it like 3.9.")
    job = Job.resolve(request, reporter, host_arch=host)
    writer = BundleWriter(destination)
    stack = job.stack()
    with job.cache.in_use(), job.cache.scratch() as scratch:
        packers, parts = {}, {}
        for number, (prefix, each) in enumerate(stack.items()):
            with naming(each, len(stack)):
                packers[prefix] = _Packer(each, host, python, fresh_dir(scratch / str(number)), partial)
        for prefix, packer in packers.items():
            with naming(packer.job, len(stack)):
                parts[prefix] = packer.collect(writer)
        contents = msgspec.structs.replace(parts[""], needs=list(parts.values())[:-1])
        with reporter.task("write the bundle") as task:
            writer.write(contents, task.progress)
    if unpacked_bytes(contents) > load_config().unpack_limit_gb * 2**30:
        reporter.warn("the bundle is larger than unpack_limit_gb; raise that on the host that builds")
    return _report(packers, parts, writer.destination)


class _Packer:
    """Collects what one job fetches. The constructor reports a tool that this machine lacks."""

    def __init__(self, job: Job, host: str, python: str, scratch: Path, partial: bool) -> None:
        # These are read from the host that builds, and need not exist here.
        self.host_sources = {name: source.path for name, source in job.path_sources().items()}
        self.job = job = job.without_sources(self.host_sources)
        self._host, self._scratch = host, scratch
        self._tools = {
            kind: prefetch.Collector(job, kind, host, partial=partial) for kind in steps.prefetchers()
        }
        self._pip = packages.PackageCollector(job, host, python, fresh_dir(scratch / "packages"))

    def collect(self, writer: BundleWriter) -> Contents:
        job = self.job
        pinned, replaced = _sources(job, writer, self._scratch / "sources")
        wheelhouses = self._pip.collect(writer)
        prefetched = {kind: collector.collect(writer) for kind, collector in self._tools.items()}
        gaps = [
            *_network_step_gaps(job),
            *(f"need {name}: the kit that --use gave" for name in job.kits),
            *self._pip.gaps,
            *(gap for each in self._tools.values() for gap in each.gaps),
        ]
        return Contents(
            format=FORMAT,
            kitbuild=__version__,
            recipe=job.plan.recipe.name,
            options=dependencies.chosen_options(job.plan),
            target=job.plan.arch,
            host=self._host,
            pinned=pinned,
            replaced=replaced,
            packages=wheelhouses,
            prefetched=prefetched,
            gaps=[redact(gap) for gap in gaps],
        )


def _sources(job: Job, writer: BundleWriter, scratch: Path) -> tuple[dict[str, Pinned], dict[str, Replaced]]:
    job.sources.cache_entries()  # verifies the entries that were already cached
    snapshots = job.sources.snapshots()
    pinned, replaced = {}, {}
    for record in job.sources.records():
        name = record.name
        snapshot, request = snapshots[name], dependencies.source_request(job.plan, name)
        fetch, directory = offline_fetch(job, name), fresh_dir(scratch / name)
        pin = job.sources.pin(name)
        with job.reporter.task(f"pack {name}"), fetch.running():
            if record.replaced or request is None:
                replaced[name] = Replaced(
                    given=redact(job.sources.options.replaced.get(name, "")),
                    given_ref=job.own_flags.refs.get(name, ""),
                    definition=dependencies.definition(job.plan.recipe.sources[name]),
                    **{key: getattr(record, key) for key in ("kind", "address", "ref", "file", "id")},
                    pin=Pin(pin.commit, pin.submodules, pin.sha256),
                    tree=writer.add(overrides.write_tree(snapshot, directory)) if snapshot.index() else None,
                )
            elif isinstance(snapshot, CommitSnapshot):
                large = [writer.add(file) for file in sorted(set(snapshot.lfs_files.values()))]
                packs = commits.pack(snapshot, writer, directory)
                pinned[name] = Pinned(request, pin, commits=packs, lfs=large)
            elif file := downloads.cached(pin.sha256, fetch):
                pinned[name] = Pinned(request, pin, download=writer.add(file))
            else:
                raise fetch.error(
                    "its file was removed from the cache during this run", "Run the command again."
                )
    return pinned, replaced


def _network_step_gaps(job: Job) -> list[str]:
    return [
        f"step '{name}': whatever it downloads itself (it has `network: true`)"
        for name, step in zip(steps.names(job.plan.recipe.build), job.plan.recipe.build)
        if step.network and not steps.kind_of(step).prefetcher and not steps.kind_of(step).python_env(step)
    ]


def _report(packers: dict[str, _Packer], parts: dict[str, Contents], file: Path) -> dict[str, Any]:
    """The keys of `packers` and `parts` are the prefixes of their flags."""
    top, wheelhouses = parts[""], [each for part in parts.values() for each in part.packages]
    return {
        "recipe": top.recipe,
        "bundle": str(file),
        "bytes": file.stat().st_size,
        "sha256": sha256_file(file),
        "options": top.options,
        "target": top.target,
        "host": top.host,
        "sources": [
            {**msgspec.to_builtins(record), "name": prefix + record.name}
            for prefix, packer in packers.items()
            for record in packer.job.sources.records()
        ],
        "packages": sorted({name for each in wheelhouses for name in each.files if name.endswith(".whl")}),
        **{
            f"{kind}_downloads": prefetcher.count(
                {name: blob for part in parts.values() for name, blob in part.prefetched[kind].files.items()}
            )
            for kind, prefetcher in steps.prefetchers().items()
        },
        "gaps": [
            f"{part.recipe}: {gap}" if prefix else gap for prefix, part in parts.items() for gap in part.gaps
        ],
        # Relative paths are copied together with the recipe.
        "host_sources": {
            prefix + name: path
            for prefix, packer in packers.items()
            for name, path in packer.host_sources.items()
            if os.path.isabs(os.path.expanduser(path))
        },
    }
