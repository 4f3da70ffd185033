"""What a bisection searches: the commits of a git source, or the patches of a series."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Optional

from kitbuild.commands.bisect.git_bisect import GitBisect
from kitbuild.core.errors import FlagError, UsageError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.request import Request
from kitbuild.recipe.model import Series
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.repository import Repository

Point = dict[str, Optional[str]]  # a commit or a patch, as reports show it


class Range(ABC):
    """A history for `git bisect`, and the build that each of its commits stands for."""

    search: GitBisect
    bad: str
    starts: list[str]  # the first of these that builds is the good end

    @abstractmethod
    def request(self, commit: str) -> Request: ...

    @abstractmethod
    def points(self, commits: list[str]) -> list[Point]: ...

    def name(self, commit: str) -> str:
        return describe(self.points([commit])[0])


class Commits(Range):
    """The commits of a git source."""

    def __init__(
        self, request: Request, source: str, ends: tuple[str, str], directory: Path, reporter: Reporter
    ) -> None:
        if source in request.refs:
            raise FlagError("--ref", f"the search chooses the commits of {source}", "Remove it.")
        self._request = request
        self._flags = _ways_to(Job.resolve(request), source, "--in")
        (good, _, _), (self.bad, owner, name) = (self._resolve(ref, reporter) for ref in ends)
        self.starts = [good]
        fetch = Fetch(name, owner.cache, reporter, offline=request.offline)
        self._repository = Repository(owner.sources.origins[name].location, fetch)
        with fetch.running():
            self._repository.deepen(good, self.bad)
        self.search = GitBisect(directory, self._repository.directory)
        if not self.search.git("rev-list", "--max-count=1", f"{good}..{self.bad}"):
            raise UsageError(
                f"--bad {ends[1]} has no commit that --good {ends[0]} lacks", "Are they swapped?"
            )

    def request(self, commit: str) -> Request:
        self._repository.keep(commit)
        return self._at(commit)

    def points(self, commits: list[str]) -> list[Point]:
        command = ("rev-list", "--no-walk=unsorted", "--pretty=oneline", "--stdin")
        lines = self.search.git(*command, stdin="\n".join(commits).encode()).split("\n") if commits else []
        return [{"commit": line[:40], "subject": line[41:240]} for line in lines]

    def _at(self, ref: str) -> Request:
        return replace(self._request, refs={**self._request.refs, **dict.fromkeys(self._flags, ref)})

    def _resolve(self, ref: str, reporter: Reporter) -> tuple[str, Job, str]:
        try:
            owner, name = Job.resolve(self._at(ref), reporter).owner_of(self._flags[0])
        except FlagError as error:
            raise FlagError("--in", error.problem, "Name a git source, or give one with --source.") from None
        assert owner
        return owner.sources.subset([name]).records()[0].commit, owner, name


class Patches(Range):
    """A series. Each of its commits is empty, and stands for the patches up to one."""

    def __init__(self, request: Request, series: str, ends: tuple[str, str], directory: Path) -> None:
        job = Job.resolve(request)
        self._request, self._flags = request, _ways_to(job, series, "--series")
        owner, name = job.owner_of(series)
        assert owner
        entry = next(each for each in owner.plan.recipe.prepare if getattr(each, "series", "") == name)
        self._names = [each.input.name for each in Preparer(owner).operations if each.entry is entry]
        first, last = (self._count(flag, patch) for flag, patch in zip(("--good", "--bad"), ends))
        last = last or len(self._names)
        if first >= last:
            raise UsageError(f"the series {series} has no patch to search", "--good must come before --bad.")
        self.search = GitBisect(directory)
        commit = b"commit refs/heads/series\ncommitter kitbuild <> 0 +0000\ndata 0\n"
        self.search.git("fast-import", "--quiet", stdin=commit * (last + 1))
        self._commits = self.search.git("rev-list", "--reverse", "series").split()
        self.bad = self._commits[-1]
        self.starts = self._commits[first:]  # a recipe may not build at all without some of its patches

    def request(self, commit: str) -> Request:
        return replace(self._request, patch_counts=dict.fromkeys(self._flags, self._commits.index(commit)))

    def points(self, commits: list[str]) -> list[Point]:
        last_patch = dict(zip(self._commits[1:], self._names))
        return [{"patch": last_patch.get(commit)} for commit in commits]

    def _count(self, flag: str, patch: str) -> int:
        if patch and patch not in self._names:
            raise FlagError(flag, f"the series has no patch '{patch}'", spelling_hint(patch, self._names))
        return self._names.index(patch) + 1 if patch else 0


def describe(point: Point) -> str:
    if commit := point.get("commit"):
        return f"{commit[:12]} ({point['subject']})"
    return point["patch"] or "the source without the series"


def _ways_to(root: Job, flag: str, kind: str) -> list[str]:
    """Every name that this source or series has. A need that is shared has several."""

    def named(prefix: str, job: Job) -> Iterator[tuple[str, tuple[Path, str]]]:
        recipe = job.plan.recipe
        own = (
            recipe.sources if kind == "--in" else [e.series for e in recipe.prepare if isinstance(e, Series)]
        )
        yield from ((prefix + name, (job.out, name)) for name in own)
        for name, need in job.needs.items():
            yield from named(f"{prefix}{name}.", need)

    known = dict(named("", root))
    if flag not in known:
        what = "source" if kind == "--in" else "series"
        raise FlagError(kind, f"this build has no {what} '{flag}'", spelling_hint(flag, known))
    return [name for name, target in known.items() if target == known[flag]]
