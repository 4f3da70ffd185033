"""The git repository in which a series is edited."""

from __future__ import annotations

import os
import re
import shlex
import stat
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kitbuild.commands.patch import merge_driver
from kitbuild.commands.patch.descriptions import PatchHeader
from kitbuild.core import git
from kitbuild.core.errors import HostError, UsageError
from kitbuild.core.files import remove, write_atomically
from kitbuild.patching.tools import NO_GIT_CONFIG_ENV
from kitbuild.trees.index import EMPTY_DIR, LINK, Index, IndexEntry, join
from kitbuild.trees.tree import Tree

if TYPE_CHECKING:
    from git import Repo

STATE_DIR = ".git/kitbuild"  # contains the state of the series, and backups
_NAME, _ADDRESS = "kitbuild", "kitbuild@kitbuild.invalid"
KITBUILD_AUTHOR = f"{_NAME} <{_ADDRESS}>"
# Overrides upstream's .gitattributes, so that files keep their bytes and text stays text in diffs.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n"
_SETTINGS = {"core.autocrlf": "false", "core.quotePath": "false", "merge.renameLimit": "50000"}
# No hooks, no background garbage collection, and no fsync, because the data can be created again.
_COMMAND_SETTINGS = (f"core.hooksPath={os.devnull}", "gc.auto=0", "core.fsync=none")
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Commit(NamedTuple):
    """A commit in the edit repository."""

    id: str
    parents: list[str]
    description: PatchHeader


class CommitDraft(NamedTuple):
    """A commit to create. Its file contents are already stored in the repository."""

    description: PatchHeader
    files: dict[str, IndexEntry | None]  # None deletes


class RebaseResult(NamedTuple):
    """How far a rebase came."""

    conflicts: list[str]  # the files at which it stopped
    deleted: list[str]  # those of them that upstream no longer has
    notices: list[str]  # about lines that upstream has adopted


class EditRepository:
    """A repository created by `patch edit` or `patch rebase`.

    Inside its `with` block, git's failures are converted to kitbuild errors.
    """

    def __init__(self, root: Path, *, create: bool = False) -> None:
        self.root, self.state_dir, self._create = root, root / STATE_DIR, create
        self._closing = ExitStack()

    def __enter__(self) -> EditRepository:
        self.repo = self._closing.enter_context(self._open(NO_GIT_CONFIG_ENV, create=self._create))
        if self._create:
            self.repo.git.symbolic_ref("HEAD", "refs/heads/main")
            write_atomically(self.root / ".git/info/attributes", _ATTRIBUTES.encode())
            for name, value in _SETTINGS.items():
                self.repo.git.config(name, value)
        return self

    def __exit__(self, *error: Any) -> None:
        self._closing.__exit__(*error)

    def _open(self, env: Mapping[str, str], *, create: bool = False) -> AbstractContextManager[Repo]:
        identity = {"GIT_COMMITTER_NAME": _NAME, "GIT_COMMITTER_EMAIL": _ADDRESS}
        return git.repository(self.root, _COMMAND_SETTINGS, {**identity, **env}, create=create)

    def _run_with_stdin(self, command: Callable[..., object], data: bytes, *arguments: str) -> None:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(data)
            stdin.seek(0)
            command(*arguments, istream=stdin)

    def store(self, tree: Tree, directory: str, paths: Iterable[str]) -> dict[str, IndexEntry | None]:
        """Adds the content of `paths` below `directory`; one that is not in the tree counts as deleted."""
        nodes = {path: tree.nodes.get(join(directory, path)) for path in paths}
        if invalid := next((path for path in nodes if ".git" in path.lower().split("/")), None):
            raise UsageError(
                f"git cannot store the path {invalid}", "Leave it out of the source with `only`."
            )
        files = {
            path: node.entry if node and node.entry.mode != EMPTY_DIR else None
            for path, node in nodes.items()
        }
        blobs = {entry.digest: join(directory, path) for path, entry in files.items() if entry}
        scratch = tree.new_dir()
        tree.export(blobs, scratch)
        for link in (
            scratch / digest for digest, path in blobs.items() if tree.nodes[path].entry.mode == LINK
        ):
            target = os.fsencode(os.readlink(link))
            link.unlink()
            link.write_bytes(target)
        listing = os.fsencode("".join(f"{scratch}/{digest}\n" for digest in blobs))
        self._run_with_stdin(self.repo.git.hash_object, listing, "-w", "--no-filters", "--stdin-paths")
        remove(scratch)
        return files

    def write_history(self, ref: str, drafts: list[CommitDraft]) -> list[Commit]:
        """Creates a linear history that starts at a new root commit."""
        stream = []
        for (author, date, message), files in drafts:
            text = message.replace("\0", "").encode(errors="surrogateescape") + b"\n"
            header = (
                f"commit {ref}\nauthor {author} {date}\n"
                f"committer {KITBUILD_AUTHOR} {date}\ndata {len(text)}\n"
            )
            stream += [header.encode(errors="surrogateescape"), text]
            stream += [b"D %s\n" % _quoted(path) for path, entry in files.items() if not entry]
            stream += [
                b"M %o %s %s\n" % (entry.mode, entry.digest.encode(), _quoted(path))
                for path, entry in files.items()
                if entry
            ]
        self._run_with_stdin(self.repo.git.fast_import, b"".join(stream), "--quiet")
        return self.commits(ref)

    def commits(self, revisions: str) -> list[Commit]:
        """Oldest first. GitPython's own Commit would replace the bytes of a message that is not UTF-8."""
        form = "--format=%H%n%P%n%an <%ae>%n%ad%n%B"
        log = self.repo.git.log(
            "-z", "--reverse", "--date=raw", "--no-notes", form, revisions, "--", stdout_as_string=False
        )
        records = (each.split("\n", 4) for each in _fields(log.decode(errors="surrogateescape")))
        return [
            Commit(id, parents.split(), PatchHeader(author, date, message.strip()))
            for id, parents, author, date, message in records
        ]

    def changes(self, commit: str) -> dict[str, IndexEntry | None]:
        """What a commit changes; for a root commit, all of its files."""
        fields = _fields(self.repo.git.diff_tree("-r", "-z", "--root", "--no-commit-id", commit))
        found: dict[str, IndexEntry | None] = {}
        for about, path in zip(fields[::2], fields[1::2]):
            _, mode, _, digest, status = about.split()
            found[path] = None if status == "D" else IndexEntry(int(mode, 8), digest)
        return found

    def diff(self, commit: str) -> bytes:
        flags = ("--patch", "--binary", "--find-renames", "--no-commit-id")
        return bytes(
            self.repo.git.diff_tree(*flags, commit, stdout_as_string=False, strip_newline_in_stdout=False)
        )

    def is_based_on(self, commit: str) -> bool:
        repo = self.repo
        return repo.is_valid_object(commit) and repo.is_ancestor(commit, "HEAD")  # type: ignore[arg-type]

    def rebase(self, picks: list[str], *, since: str, onto: str) -> RebaseResult:
        """Rebases `main`, and drops the commits that are not among `picks`."""
        self.repo.git.config("merge.kitbuild.driver", merge_driver.command())
        self.repo.git.config("merge.default", "kitbuild")
        subjects = {each.id: each.description.subject for each in self.commits(f"{since}..main")}
        lines = [f"{'pick' if id in picks else 'drop'} {id} {subject}\n" for id, subject in subjects.items()]
        write_atomically(todo := self.state_dir / "todo", os.fsencode("".join(lines) or "noop\n"))
        editor = {"GIT_SEQUENCE_EDITOR": shlex.join(["mv", "-f", str(todo)])}
        with self._open({**NO_GIT_CONFIG_ENV, **editor}) as repo:
            return self._rebase(repo, "--interactive", "--empty=drop", "--onto", onto, since, "main")

    def skip(self) -> RebaseResult:
        """Continues a rebase without the commit at which it stopped."""
        return self._rebase(self.repo, "--skip")

    def _rebase(self, repo: Repo, *arguments: str) -> RebaseResult:
        status, _, stderr = repo.git.rebase(*arguments, with_exceptions=False, with_extended_output=True)
        stages: dict[str, set[str]] = {}
        for line in _fields(self.repo.git.ls_files("--unmerged", "-z")):
            about, _, path = line.partition("\t")
            stages.setdefault(path, set()).add(about[-1])
        conflicts = sorted(stages)
        if status and not conflicts:
            raise HostError(f"git rebase failed: {stderr[-500:]}", "Rebasing needs git 2.26 or later.")
        return RebaseResult(
            conflicts,
            deleted=[path for path in conflicts if stages[path] == {"1", "3"}],  # no version of upstream's
            notices=re.findall(f"{merge_driver.NOTICE}(.*)", stderr),
        )

    def unfinished(self) -> str:
        """The git command that is still in progress, if any."""
        return next((name for file, name in _UNFINISHED.items() if (self.root / ".git" / file).exists()), "")

    def uncommitted(self) -> list[str]:
        """The changed and untracked files. The user's global ignore list applies, e.g. for editor backups."""
        with self._open({}) as with_settings:
            status = with_settings.git.status("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        return [line[3:] for line in _fields(status)]

    def ignored(self) -> list[str]:
        """New files that only upstream's .gitignore hides."""
        flags = ("--others", "--ignored", "--exclude-per-directory=.gitignore", "--directory", "-z")
        return _fields(self.repo.git.ls_files(*flags))


class BlobSnapshot:
    """A snapshot that reads its files from the repository's objects."""

    def __init__(self, repository: EditRepository, files: Mapping[str, IndexEntry | None]) -> None:
        self._repository = repository
        self._index = {path: entry for path, entry in files.items() if entry}

    def index(self) -> Index:
        return self._index

    def export(self, files: Mapping[str, str], directory: Path) -> None:
        for name, origin in files.items():
            file, (mode, digest) = directory / name, self._index[origin]
            content = self._repository.repo.odb.stream(bytes.fromhex(digest)).read()
            file.parent.mkdir(parents=True, exist_ok=True)
            if mode == LINK:
                file.symlink_to(os.fsdecode(content))
            else:
                file.write_bytes(content)
                file.chmod(stat.S_IMODE(mode))


def _fields(output: str) -> list[str]:
    """The items of what git printed with -z."""
    return output.split("\0")[:-1]


def _quoted(path: str) -> bytes:
    return b'"%s"' % re.sub(rb'["\\\n]', lambda found: b"\\%03o" % found[0][0], os.fsencode(path))
