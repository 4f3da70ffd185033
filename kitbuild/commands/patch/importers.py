"""Adds the changes of a fork, an mbox, a patch or a changed copy of the source to a history."""

from __future__ import annotations

import codecs
import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import UNKNOWN_AUTHOR, PatchHeader
from kitbuild.commands.patch.edit import History
from kitbuild.commands.patch.git_history import GitHistory, Step
from kitbuild.commands.patch.mails import read_mails
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core import git
from kitbuild.core.errors import FlagError, PatchError
from kitbuild.core.report import abbreviated
from kitbuild.patching import Patch
from kitbuild.patching.diff import SUBMODULE
from kitbuild.patching.sections import files_of, sections
from kitbuild.sources.addresses import can_unpack, file_name, local_path, resolve_address
from kitbuild.trees import disk
from kitbuild.trees.index import EMPTY_DIR, Snapshot, join
from kitbuild.trees.patterns import matches
from kitbuild.trees.tree import Node


class Importer:
    """A fork and a copy stand for a whole source. The paths in mails start at the series' directory."""

    def __init__(self, upstream: Upstream, origin: str, commits: str, exclude: Sequence[str]) -> None:
        self._upstream, self._reporter, self._exclude = upstream, upstream.job.reporter, exclude
        self._address = resolve_address(origin, Path.cwd())
        self._path = Path(local) if (local := local_path(self._address)) else None
        self.excluded: set[str] = set()
        self._name, self._commits = file_name(self._address), commits
        if self._path and not self._path.exists():
            raise FlagError("--from", f"there is no {self._path}", "Correct the path.")
        if commits and not self._is_repository():
            raise FlagError("--range", f"{self._name} is not a git repository", "Remove the flag.")
        if commits and not re.fullmatch(r"(?!-)((?!\.\.).)*\.\.(?![.-])((?!\.\.).)*", commits):
            raise FlagError("--range", f"'{commits}' is not a range", "Write A..B, A.. or ..B.")

    def add_to(self, history: History) -> None:
        self._history, self._left_out = history, set[str]()
        self._source, _, self._below = history.base.directory.partition("/")
        if self._path and self._path.is_file() and not can_unpack(self._name):
            self._add_file(self._path.read_bytes().removeprefix(codecs.BOM_UTF8))
        elif self._source not in self._upstream.recipe.sources:
            raise FlagError(
                "--in", "the series does not apply inside one source", "Name the source of the fork."
            )
        elif not (self._is_repository() and self._add_fork()):
            self._add_copy()
        if self._left_out:
            names = abbreviated(sorted(self._left_out))
            self._reporter.warn(f"left out what a patch of this series cannot reach: {names}")

    def _is_repository(self) -> bool:
        if not self._path:
            return not can_unpack(self._name)
        return any((self._path / each).is_file() for each in (".git", ".git/HEAD", "HEAD"))

    def _add_file(self, content: bytes) -> None:
        if lacking := [os.fsdecode(each) for each in re.findall(rb"(?m)^Only in (.*: [^\r\n]*)", content)]:
            self._reporter.warn(
                f"{self._name} has no data for {abbreviated(lacking)}; ask for one made with `diff -ruN`"
            )
        if not content.startswith(b"From "):
            self._add(Patch(self._name, content), None)
            return
        for mail in read_mails(content, self._history.base.tree.new_dir()):
            if re.search(rb"(?m)^(diff |--- |Index: |@@ )", mail.diff):
                self._add(Patch(f"'{mail.description.subject}'", mail.diff), mail.description, mail.commit)
            else:
                self._reporter.note(f"left out '{mail.description.subject}', which has no diff")

    def _add_fork(self) -> bool:
        """False for a clone that has no commit of its own, whose files are then compared."""
        job, (start, _, end) = self._history.base.job, self._commits.partition("..")
        start = start or job.sources.subset([self._source]).records()[0].commit
        if not start:
            raise FlagError("--range", f"the source {self._source} has no commit to start from", "Give A..B.")
        ends = (start, end or "HEAD")
        fork = GitHistory(self._path, *ends) if self._path else GitHistory.fetched(job, self._address, *ends)
        is_clone = self._path and not self._commits and (self._path / ".git").exists()
        if not (steps := fork.line()):
            return not is_clone
        if is_clone and git.run(["--no-optional-locks", "status", "--porcelain"], self._path).stdout:
            self._reporter.warn(f"{self._path} has uncommitted changes, which are not imported")
        for step in steps:
            self._add_commit(fork, step)
        return True

    def _add_commit(self, fork: GitHistory, step: Step) -> None:
        renames = fork.renames(step.parent, step.commit) if self._exclude else []
        excluded = {name for pair in renames if any(map(self._is_excluded, pair)) for name in pair}
        self.excluded.update(name.removeprefix(f"{self._below}/") for name in excluded)
        diff, wanted = fork.diff(step.parent, step.commit), b""
        for change, text in sections(diff) if diff else ():
            (name,) = files_of(change, 1)
            if not self._is_reachable(name) or SUBMODULE in (change.old_mode, change.new_mode):
                self._left_out.add(name)
            elif name not in excluded:
                wanted += text
        if not wanted:
            return
        description = fork.description(step.commit)
        name = f"{step.commit[:12]} ({description.subject})"
        if step.is_merge:
            _, *joined = (
                " ".join([commit[:12], *message.splitlines()[:1]])
                for commit, message in fork.messages(step.parent, step.commit).items()
            )
            self._reporter.warn(f"the merge {name} becomes one patch, which holds {abbreviated(joined, 3)}")
            message = "\n".join([description.message, "", "This patch holds:", *joined])
            description = description._replace(message=message)
        self._add(Patch(name, wanted, 1 + len(Path(self._below).parts)), description, step.commit)

    def _add_copy(self) -> None:
        (_, tree, directory), prefix = self._history.base, len(self._below) + bool(self._below)
        snapshot = self._copy()
        theirs = {
            path[prefix:]: Node(each, snapshot, path)
            for path, each in snapshot.index().items()
            if self._is_reachable(path)
        }
        old, new = (
            {path: node for path, node in nodes.items() if _is_compared(path, node)}
            for nodes in (tree.below(directory), theirs)
        )
        wanted = {path for path in old if not matches(path, self._exclude)}
        if len(wanted & new.keys()) * 2 < len(wanted):
            problem = f"{self._name} lacks most files of the source {self._source}, so it is not a copy of it"
            raise FlagError(
                "--from", problem, "Name the copy's top directory. Join patch files into one mbox."
            )
        changed = [
            path
            for path in {*old, *new}
            if path not in old or path not in new or old[path].entry != new[path].entry
        ]
        self.excluded = {path for path in changed if matches(path, self._exclude)}
        changed = [path for path in changed if path not in self.excluded]
        if undone := sorted(path for path in changed if join(directory, path) in tree.changed_in):
            self._reporter.warn(
                f"the copy differs from what earlier `prepare` entries made of {abbreviated(undone)}"
            )
        for path in old.keys() & changed:
            tree.delete(join(directory, path))
        for path in new.keys() & changed:
            tree.put(join(directory, path), new[path])
        if changed:
            self._history.add(PatchHeader(UNKNOWN_AUTHOR, "", f"Changes in {self._name}"), changed)

    def _copy(self) -> Snapshot:
        if self._path and self._path.is_dir():
            return disk.scan(self._path)
        request = self._upstream.job.request
        request = dataclasses.replace(
            request, sources={**request.sources, self._source: self._address}, refs={}
        )
        return (
            Upstream.of(request, self._reporter).job.sources.subset([self._source]).snapshots()[self._source]
        )

    def _is_reachable(self, path: str) -> bool:
        """For a path from the top of the source."""
        only = [f"/{each}" for each in getattr(self._upstream.recipe.sources[self._source], "only", ())]
        is_below = not self._below or path.startswith(f"{self._below}/")
        return is_below and (not only or matches(path, only))

    def _is_excluded(self, path: str) -> bool:
        """For a path from the top of the source."""
        return matches(path.removeprefix(f"{self._below}/"), self._exclude)

    def _add(self, patch: Patch, description: PatchHeader | None, commit: str = "") -> None:
        if description and commit.strip("0") and not dep3.field(description.message, "Origin"):
            description = description._replace(
                message=f"{description.message}\n\nOrigin: vendor, commit:{commit}"
            )
        try:
            applied = self._history.add_patch(patch._replace(exclude=self._exclude), description)
        except PatchError as error:
            if error.details["cause"] != "malformed":
                error.hint = "Give the source that it was made for with --ref or --source, or use --exclude."
            raise
        self.excluded.update(applied.excluded)
        if applied.excluded and not applied.files:
            self._history.drafts.pop()
            self._reporter.note(f"left out {patch.name}, which changes only excluded files")


def _is_compared(path: str, node: Node) -> bool:
    return node.entry.mode != EMPTY_DIR and not matches(path, [".git"])
