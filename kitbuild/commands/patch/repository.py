"""The git repository in which a series is edited."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from kitbuild.commands.patch.descriptions import Description
from kitbuild.core import git
from kitbuild.core.errors import HostError, UsageError
from kitbuild.core.files import remove
from kitbuild.core.process import Captured
from kitbuild.patching.tools import WITHOUT_SETTINGS
from kitbuild.trees.index import EMPTY_DIR, LINK, Entry, Index, join
from kitbuild.trees.tree import Tree

_NAME, _ADDRESS = "kitbuild", "kitbuild@kitbuild.invalid"
KITBUILD = f"{_NAME} <{_ADDRESS}>"
# Outranks upstream's .gitattributes, so that files keep their bytes and text stays text in diffs.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n"
_SETTINGS = "[core]\n\tautocrlf = false\n\tquotePath = false\n[merge]\n\trenameLimit = 50000\n"
# No hook, no garbage collection left running, and no waiting for the disk over what can be made again.
_OWN_RUNS = ("-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0", "-c", "core.fsync=none")
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Commit(NamedTuple):
    id: str
    parents: list[str]
    description: Description


class Draft(NamedTuple):
    """A commit to be made, of content that is stored already."""

    description: Description
    files: dict[str, Entry | None]  # None deletes


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.private = root / ".git" / "kitbuild"

    def create(self) -> None:
        self.git("init", "--quiet", "--template=")
        self.git("symbolic-ref", "HEAD", "refs/heads/main")
        (self.root / ".git/info").mkdir(exist_ok=True)
        (self.root / ".git/info/attributes").write_text(_ATTRIBUTES)
        with open(self.root / ".git/config", "a") as config:
            config.write(_SETTINGS)

    def run(self, *arguments: str, stdin: bytes = b"", settings: bool = False) -> Captured:
        """The user's hooks and, unless `settings` is set, configuration have no say."""
        env = {"GIT_COMMITTER_NAME": _NAME, "GIT_COMMITTER_EMAIL": _ADDRESS}
        env |= {"GIT_CEILING_DIRECTORIES": str(self.root.parent), **({} if settings else WITHOUT_SETTINGS)}
        return git.run([*_OWN_RUNS, *arguments], self.root, stdin=stdin, env=env)

    def git(self, *arguments: str, stdin: bytes = b"", settings: bool = False) -> bytes:
        ran = self.run(*arguments, stdin=stdin, settings=settings)
        if ran.status:
            said = ran.stderr.decode(errors="replace").strip()[-500:]
            raise HostError(
                f"git {arguments[0]} failed in {self.root}: {said}",
                "Check that the directory is yours, and that its disk has room.",
            )
        return ran.stdout

    def store(self, tree: Tree, directory: str, paths: Iterable[str]) -> dict[str, Entry | None]:
        """Adds the content of `paths` below `directory`; one that is not in the tree counts as deleted."""
        nodes = {path: tree.nodes.get(join(directory, path)) for path in paths}
        if unfit := next((path for path in nodes if ".git" in path.lower().split("/")), None):
            raise UsageError(f"git cannot hold the path {unfit}", "Leave it out of the source with `only`.")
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
        self.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing)
        remove(scratch)
        return files

    def write_history(self, ref: str, drafts: list[Draft]) -> list[Commit]:
        """Makes one line of commits, from a new root."""
        stream = []
        for (author, date, message), files in drafts:
            text = message.replace("\0", "").encode(errors="surrogateescape") + b"\n"
            header = f"commit {ref}\nauthor {author} {date}\ncommitter {KITBUILD} {date}\ndata {len(text)}\n"
            stream += [header.encode(errors="surrogateescape"), text]
            stream += [b"D %s\n" % _quoted(path) for path, entry in files.items() if not entry]
            stream += [
                b"M %o %s %s\n" % (entry.mode, entry.digest.encode(), _quoted(path))
                for path, entry in files.items()
                if entry
            ]
        self.git("fast-import", "--quiet", stdin=b"".join(stream))
        return self.commits(ref)

    def commits(self, revisions: str) -> list[Commit]:
        """Oldest first."""
        form = "--format=%H%n%P%n%an <%ae>%n%ad%n%B"
        log = self.git("log", "-z", "--reverse", "--date=raw", "--no-notes", form, revisions, "--")
        records = (each.split("\n", 4) for each in log.decode(errors="surrogateescape").split("\0")[:-1])
        return [
            Commit(id, parents.split(), Description(author, date, message.strip()))
            for id, parents, author, date, message in records
        ]

    def changes(self, commit: str) -> dict[str, Entry | None]:
        """What a commit changes; for a root commit, all that it holds."""
        fields = self.git("diff-tree", "-r", "-z", "--root", "--no-commit-id", commit).split(b"\0")
        found: dict[str, Entry | None] = {}
        for about, path in zip(fields[::2], fields[1::2]):
            _, mode, _, digest, status = about.decode().split()
            found[os.fsdecode(path)] = None if status == "D" else Entry(int(mode, 8), digest)
        return found

    def diff(self, commit: str) -> bytes:
        return self.git("diff-tree", "--patch", "--binary", "--find-renames", "--no-commit-id", commit)

    def unfinished(self) -> str:
        """The git command that was stopped halfway, if any."""
        return next((name for file, name in _UNFINISHED.items() if (self.root / ".git" / file).exists()), "")

    def conflicts(self) -> list[str]:
        listing = self.git("ls-files", "--unmerged", "-z").split(b"\0")[:-1]
        return sorted({os.fsdecode(line.partition(b"\t")[2]) for line in listing})

    def uncommitted(self) -> list[str]:
        """The user's own list of files to ignore counts here, for editors' backups and the like."""
        flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        return [os.fsdecode(line[3:]) for line in self.git("status", *flags, settings=True).split(b"\0")[:-1]]

    def ignored(self) -> list[str]:
        """New files that only upstream's .gitignore hides."""
        flags = ("--others", "--ignored", "--exclude-per-directory=.gitignore", "--directory", "-z")
        return [os.fsdecode(path) for path in self.git("ls-files", *flags).split(b"\0")[:-1]]


class Blobs:
    """A repository's content as a snapshot."""

    def __init__(self, repository: Repository, files: Mapping[str, Entry | None]) -> None:
        self._repository = repository
        self._index = {path: entry for path, entry in files.items() if entry}

    def index(self) -> Index:
        return self._index

    def export(self, files: Mapping[str, str], directory: Path) -> None:
        ids = "".join(f"{self._index[origin].digest}\n" for origin in files.values())
        blobs, at = self._repository.git("cat-file", "--batch=%(objectsize)", stdin=ids.encode()), 0
        for name, origin in files.items():
            start = blobs.index(b"\n", at) + 1
            end = start + int(blobs[at:start])
            file, mode, at = directory / name, self._index[origin].mode, end + 1
            file.parent.mkdir(parents=True, exist_ok=True)
            if mode == LINK:
                file.symlink_to(os.fsdecode(blobs[start:end]))
            else:
                file.write_bytes(blobs[start:end])
                file.chmod(stat.S_IMODE(mode))


def _quoted(path: str) -> bytes:
    return b'"%s"' % re.sub(rb'["\\\n]', lambda found: b"\\%03o" % found[0][0], os.fsencode(path))
