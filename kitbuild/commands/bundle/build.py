"""`kitbuild build --bundle`: uses the bundle's pins, and unpacks the files that the cache lacks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kitbuild import steps
from kitbuild.commands.bundle import archive, compatibility, overrides
from kitbuild.commands.bundle.archive import BundleReader
from kitbuild.commands.bundle.contents import Blob, Pinned, Replaced
from kitbuild.core.cache import Cache
from kitbuild.core.events import Reporter
from kitbuild.core.files import remove, sha256_file
from kitbuild.core.report import Report, counted
from kitbuild.engine.graph import Graph
from kitbuild.engine.job import Job
from kitbuild.recipe.model import PathSource
from kitbuild.sources import downloads
from kitbuild.sources.fetching import Fetch
from kitbuild.trees.hashing import hash_cache


class _Supply(NamedTuple):
    """What a bundle supplies to one job."""

    bundle: BundleReader
    pinned: dict[str, Pinned]
    replaced: dict[str, Replaced]


def build_from(file: Path, job: Job, *, dry_run: bool = False) -> Report:
    with archive.opened(file) as bundle:
        supplies: dict[Path, _Supply] = {}

        def with_bundle(each: Job) -> Job:
            supply = supplies[each.out] = _supply(compatibility.part_for(bundle, each, job), each)
            return _with_bundled_sources(each, supply.pinned, supply.replaced)

        graph = Graph([job], with_bundle)  # rejects a host that cannot build, before anything is unpacked
        if dry_run:
            return graph.combined(graph.explain())
        with job.cache.in_use():  # so that pruning leaves the unpacked files alone
            for out, report in graph.explain().items():
                if report["action"] not in ("nothing", "restore"):
                    _unpack(graph.builds[out].job, *supplies[out])
            return graph.combined(graph.run())


def _supply(bundle: BundleReader, job: Job) -> _Supply:
    wanted, contents = _required_sources(bundle, job), bundle.contents
    compatibility.require_compatible(bundle, job, wanted)
    replaced = {name: contents.replaced[name] for name in wanted if name in contents.replaced}
    pinned = {name: contents.pinned[name] for name in wanted if name not in replaced}
    compatibility.require_same_pins(bundle, job, pinned)
    return _Supply(bundle, pinned, replaced)


def offline_fetch(job: Job, name: str) -> Fetch:
    """An offline Fetch that shows no progress, for access to a source's cache entries."""
    return Fetch(name, job.cache, Reporter(), offline=True)


def _required_sources(bundle: BundleReader, job: Job) -> list[str]:
    """The sources that the bundle must supply: not those on this host or overridden for this build."""
    bundled, given = bundle.contents.replaced, {*job.own_flags.sources, *job.own_flags.refs}
    return [
        name
        for name, source in job.plan.recipe.sources.items()
        if (
            overrides.applies_to_build(bundled[name], name, job)
            if name in bundled
            else name not in given and not isinstance(source, PathSource)
        )
    ]


def _with_bundled_sources(job: Job, pinned: Mapping[str, Pinned], replaced: Mapping[str, Replaced]) -> Job:
    """The manifest records the bundle's --source and --ref as if this build had been given them."""
    options = job.sources.options
    addresses = {name: source.given for name, source in replaced.items() if source.given}
    refs = {name: source.given_ref for name, source in replaced.items() if source.given_ref}
    for name, source in replaced.items():
        job.reporter.note(
            f"source {name} is {source.address} {source.given_ref}".strip() + ", from the bundle"
        )
    sources = job.sources.with_origins(
        {name: overrides.BundledOrigin(source) for name, source in replaced.items()},
        {name: job.sources.locked_pin(name) or source.pin for name, source in pinned.items()},
        options._replace(replaced={**options.replaced, **addresses}, refs={**options.refs, **refs}),
    )
    return job.with_sources(sources)


def _unpack(
    job: Job, bundle: BundleReader, pinned: Mapping[str, Pinned], replaced: Mapping[str, Replaced]
) -> None:
    from kitbuild.commands.bundle import packages

    packages.require_same_python(bundle, job)
    for gap in bundle.contents.gaps:
        job.reporter.warn(f"not in the bundle: {gap}")
    with job.reporter.task("unpack the bundle") as task:
        count = 0
        sources: dict[str, Pinned | Replaced] = {**pinned, **replaced}
        for name, source in sources.items():
            task.progress(0, 0, name)
            fetch = offline_fetch(job, name)
            with fetch.running():
                count += _unpack_source(bundle, job, source, fetch)
        count += packages.unpack(bundle, job) + _unpack_prefetched(bundle, job.cache)
        task.outcome = counted(count, "file") if count else "all files are already in the cache"


def _unpack_source(bundle: BundleReader, job: Job, source: Pinned | Replaced, fetch: Fetch) -> int:
    if isinstance(source, Replaced):
        return _unpack_download(bundle, source.tree, "download", fetch) if source.tree else 0
    if source.download:
        return _unpack_download(bundle, source.download, source.pin.file or "download", fetch)
    from kitbuild.commands.bundle import commits

    address = job.sources.origins[fetch.name].location
    large = sum(_unpack_download(bundle, blob, blob.sha256, fetch) for blob in source.lfs)
    return large + sum(commits.unpack(bundle, commit, address, fetch) for commit in source.commits)


def _unpack_download(bundle: BundleReader, blob: Blob, name: str, fetch: Fetch) -> int:
    if downloads.cached(blob.sha256, fetch):
        return 0
    with fetch.cache.scratch() as scratch:
        downloads.store(bundle.extract(blob, scratch / name), blob.sha256, fetch)
    return 1


def _unpack_prefetched(bundle: BundleReader, cache: Cache) -> int:
    """Each file is renamed into place, so a tool that is using the directory is not disturbed."""
    count = 0
    for kind, prefetcher in steps.prefetchers().items():
        root = prefetcher.directory(cache)
        with hash_cache(cache, str(root), sha256_file) as digest, cache.scratch() as scratch:
            for name, blob in bundle.contents.prefetched[kind].files.items():
                target = root / name
                if target.is_file() and digest(str(target)) == blob.sha256:
                    continue
                if os.path.isdir(target):
                    remove(target)
                target.parent.mkdir(parents=True, exist_ok=True)
                bundle.extract(blob, scratch / "file").replace(target)
                count += 1
    return count
