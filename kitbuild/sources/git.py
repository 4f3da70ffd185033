"""`git:` sources."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import to_builtins
from msgspec.structs import replace

from kitbuild.core.errors import UsageError
from kitbuild.core.files import key_of
from kitbuild.recipe.model import GitSource, ToolRequirement
from kitbuild.sources.addresses import resolve_address
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.lock import Pin
from kitbuild.sources.origin import Origin, Target
from kitbuild.sources.pin_keys import address_key

if TYPE_CHECKING:
    from kitbuild.sources.commits import CommitSnapshot, Module

_INVALID_REF = re.compile(r"^[-+]|[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{")


class GitOrigin(Origin):
    """A commit of a git repository.

    Example: {git: repository, ref: v1}
    """

    kind = "git"
    required_tools = (ToolRequirement(tool="git"),)

    def __init__(self, name: str, source: GitSource, target: Target) -> None:
        if _INVALID_REF.search(source.ref):
            raise UsageError(
                f"source {name}: {source.ref!r} is not a valid git ref",
                "Give a tag, a branch or a commit id.",
            )
        self.address, self.ref = source.git, source.ref
        self._source = source
        self.location = resolve_address(source.git, source.base)
        self._ref, self._commit = source.ref, source.commit.lower()
        if re.fullmatch(r"[0-9a-fA-F]{40}", source.ref):
            if self._commit not in ("", source.ref.lower()):
                raise UsageError(
                    f"source {name}: `ref` and `commit` name different commits", "Remove one of them."
                )
            self._ref, self._commit = "", source.ref.lower()
        extras = {name: bool(getattr(source, name)) for name in ("submodules", "lfs", "describe")}
        self.pin_key = address_key("git", source.git, ref=self._ref, commit=self._commit, **extras)
        self._has_extras = any(extras.values())
        self._modules: list[Module] = []
        self._loaded: tuple[Pin, CommitSnapshot] | None = None

    def declared_pin(self) -> Pin | None:
        return Pin(commit=self._commit) if self._commit and not self._has_extras else None

    def resolve(self, fetch: Fetch) -> Pin:
        from kitbuild.sources import describe, lfs
        from kitbuild.sources.repository import Repository

        commit, source = self._commit, self._source
        # Offline, the recipe's commit is not checked against the ref, and its tags are unknown.
        is_reachable = bool(fetch.candidate_addresses(self.location))
        if not commit or (self._ref and is_reachable):
            commit = Repository(self.location, fetch).resolve_ref(self._ref or "HEAD", commit)
        modules = self._load(commit, fetch)
        large = [(each, lfs.pointers(each, fetch)) for each in modules if source.lfs is not False]
        for module, pointers in large:
            lfs.ensure_objects(module, pointers, fetch)
        detect = source.describe is None and is_reachable
        return Pin(
            commit=commit,
            submodules=_submodules(modules),
            lfs=any(pointers for _, pointers in large),
            describe={
                each.path or ".": describe.nearest_tags(each)
                for each in modules
                if source.describe or (detect and describe.asks_for_version(each))
            },
        )

    def id(self, pin: Pin) -> str:
        pin = self._without_unwanted(pin)
        extras = (pin.lfs, to_builtins(pin.describe))  # left out if unused, so that stored ids stay valid
        return key_of("git", pin.commit, pin.submodules, *(extras if any(extras) else ()))

    def snapshot(self, pin: Pin, fetch: Fetch) -> CommitSnapshot:
        from kitbuild.sources.commits import CommitSnapshot

        pin, modules = self._without_unwanted(pin), self._load(pin.commit, fetch)
        if _submodules(modules) != pin.submodules:
            raise fetch.error(
                f"the submodules in the lock file do not match commit {pin.commit}",
                "Restore the lock file from version control, or pin again with `kitbuild lock --update`.",
            )
        if not self._loaded or self._loaded[0] != pin:
            self._loaded = pin, CommitSnapshot(modules, pin, fetch)
            for gap in self._gaps(modules, pin, fetch):
                fetch.reporter.warn(f"source {fetch.name}: {gap}")
        return self._loaded[1]

    def cache_entries(self, pin: Pin, fetch: Fetch) -> list[Path]:
        snapshot = self.snapshot(pin, fetch)
        for module in snapshot.modules:
            module.repository.repair(module.commit, module.ref)
        repositories = [module.repository.directory for module in snapshot.modules]
        return [*repositories, *(file.parent for file in snapshot.lfs_files.values())]

    def submodule_addresses(self, pin: Pin, fetch: Fetch) -> dict[str, str]:
        modules = self._load(pin.commit, fetch)[1:] if pin.submodules else []
        return {each.path: each.repository.address for each in modules}

    def _without_unwanted(self, pin: Pin) -> Pin:
        tags = {} if self._source.describe is False else pin.describe
        return replace(pin, lfs=pin.lfs and self._source.lfs is not False, describe=tags)

    def _gaps(self, modules: list[Module], pin: Pin, fetch: Fetch) -> Iterator[str]:
        """What the build may miss, unless the recipe says that it does not need it."""
        from kitbuild.sources import describe, lfs
        from kitbuild.sources.commits import declared_submodules

        source, top = self._source, modules[0]
        declared = declared_submodules(top) if top.links and source.submodules is None else {}
        if empty := [
            path for path, each in declared.items() if path in top.links and each.get("update") != "none"
        ]:
            names = ", ".join(empty[:5]) + (", ..." if empty[5:] else "")
            yield f"its submodules are left empty ({names}). Add `submodules: true`, or `submodules: false`"
        update = f"Run `kitbuild lock --update --only {fetch.name}`, or add"
        if source.lfs is None and not pin.lfs and any(lfs.pointers(each, fetch) for each in modules):
            yield f"its pin has no Git LFS content, so those files are only pointers. {update} `lfs: false`"
        if source.describe is None and not pin.describe and any(map(describe.asks_for_version, modules)):
            yield f"its pin has no tags, so it gets no .git for `git describe`. {update} `describe: false`"

    def _load(self, commit: str, fetch: Fetch) -> list[Module]:
        from kitbuild.sources.commits import load_modules
        from kitbuild.sources.repository import Repository

        if not self._modules or self._modules[0].commit != commit:
            repository = Repository(self.location, fetch)
            self._modules = load_modules(repository, commit, self._ref, bool(self._source.submodules), fetch)
        return self._modules


def _submodules(modules: list[Module]) -> dict[str, str]:
    return dict(sorted((each.path, each.commit) for each in modules[1:]))
