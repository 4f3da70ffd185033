"""`git:` sources."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from kitbuild.core.errors import UsageError
from kitbuild.core.files import key_of
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import GitSource, ToolRequirement
from kitbuild.sources.addresses import resolve_address
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.lock import Pin
from kitbuild.sources.origin import Origin, Target

if TYPE_CHECKING:
    from kitbuild.sources.commits import CommitSnapshot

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
        requested: dict[str, str | bool] = {
            "ref": self._ref,
            "commit": self._commit,
            "submodules": source.submodules,
        }
        self.pin_key = {
            "git": redact(source.git),
            **{key: value for key, value in requested.items() if value},
        }
        self._loaded: CommitSnapshot | None = None

    def declared_pin(self) -> Pin | None:
        return Pin(commit=self._commit) if self._commit and not self._source.submodules else None

    def resolve(self, fetch: Fetch) -> Pin:
        from kitbuild.sources.repository import Repository

        commit = self._commit
        # Offline, the recipe's commit is trusted without checking it against the ref.
        if not commit or (self._ref and fetch.candidate_addresses(self.location)):
            commit = Repository(self.location, fetch).resolve_ref(self._ref or "HEAD", commit)
        return _pin(self._load(commit, fetch))

    def id(self, pin: Pin) -> str:
        return key_of("git", pin.commit, pin.submodules)

    def snapshot(self, pin: Pin, fetch: Fetch) -> CommitSnapshot:
        snapshot = self._load(pin.commit, fetch)
        if _pin(snapshot).submodules != pin.submodules:
            raise fetch.error(
                f"the submodules in the lock file do not match commit {pin.commit}",
                "Restore the lock file from version control, or pin again with `kitbuild lock --update`.",
            )
        return snapshot

    def cache_entries(self, pin: Pin, fetch: Fetch) -> list[Path]:
        modules = self.snapshot(pin, fetch).modules
        for module in modules:
            module.repository.repair(module.commit, module.ref)
        return [module.repository.directory for module in modules]

    def _load(self, commit: str, fetch: Fetch) -> CommitSnapshot:
        from kitbuild.sources.commits import CommitSnapshot
        from kitbuild.sources.repository import Repository

        if self._loaded is None or self._loaded.modules[0].commit != commit:
            repository = Repository(self.location, fetch)
            self._loaded = CommitSnapshot(repository, commit, self._ref, self._source.submodules, fetch)
        return self._loaded


def _pin(snapshot: CommitSnapshot) -> Pin:
    top, *others = snapshot.modules
    return Pin(commit=top.commit, submodules=dict(sorted((each.path, each.commit) for each in others)))
