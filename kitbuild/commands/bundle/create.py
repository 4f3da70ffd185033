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
    # These are read from the host that builds, and need not exist here.
    host_sources = {name: source.path for name, source in job.path_sources().items()}
    job = job.without_sources(host_sources)
    with job.cache.in_use(), job.cache.scratch() as scratch:
        # Created first, so that a tool that this machine lacks is reported early.
        tools = {kind: prefetch.Collector(job, kind, host, partial=partial) for kind in steps.prefetchers()}
        from_pip = packages.PackageCollector(job, host, python, fresh_dir(scratch / "packages"))
        pinned, replaced = _sources(job, writer, scratch / "sources")
        wheelhouses = from_pip.collect(writer)
        prefetched = {kind: collector.collect(writer) for kind, collector in tools.items()}
        gaps = [
            *_network_step_gaps(job),
            *from_pip.gaps,
            *(gap for each in tools.values() for gap in each.gaps),
        ]
        contents = Contents(
            format=FORMAT,
            kitbuild=__version__,
            recipe=job.plan.recipe.name,
            options=dependencies.chosen_options(job.plan),
            target=job.plan.arch,
            host=host,
            pinned=pinned,
            replaced=replaced,
            packages=wheelhouses,
            prefetched=prefetched,
            gaps=[redact(gap) for gap in gaps],
        )
        with reporter.task("write the bundle") as task:
            writer.write(contents, task.progress)
    if unpacked_bytes(contents) > load_config().unpack_limit_gb * 2**30:
        reporter.warn("the bundle is larger than unpack_limit_gb; raise that on the host that builds")
    return _report(job, contents, writer.destination, host_sources)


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
                    given_ref=job.request.refs.get(name, ""),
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


def _report(job: Job, contents: Contents, file: Path, host_sources: dict[str, str]) -> dict[str, Any]:
    return {
        "recipe": contents.recipe,
        "bundle": str(file),
        "bytes": file.stat().st_size,
        "sha256": sha256_file(file),
        "options": contents.options,
        "target": contents.target,
        "host": contents.host,
        "sources": msgspec.to_builtins(job.sources.records()),
        "packages": sorted(
            {name for each in contents.packages for name in each.files if name.endswith(".whl")}
        ),
        **{
            f"{kind}_downloads": prefetcher.count(contents.prefetched[kind].files)
            for kind, prefetcher in steps.prefetchers().items()
        },
        "gaps": contents.gaps,
        # Relative paths are copied together with the recipe.
        "host_sources": {
            name: path for name, path in host_sources.items() if os.path.isabs(os.path.expanduser(path))
        },
    }
