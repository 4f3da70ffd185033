"""A tree with one source in it, and patches made by the real tools."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from kitbuild.core.errors import PatchError
from kitbuild.patching import Patch, apply
from kitbuild.trees.disk import scan
from kitbuild.trees.index import EXECUTABLE, LINK
from kitbuild.trees.tree import Tree
from tests.support import commit, git, write


class Link(str):
    """Stands for a link's target among a tree's files."""


def lay(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if os.path.lexists(root / name):
            (root / name).unlink()
        if isinstance(content, Link):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(content)
        elif content is not None:
            write(root, {name: content})
    return root


def numbered(count, **replaced):
    """`line 1` to `line COUNT`; `l5="x"` replaces the fifth."""
    return "".join(replaced.get(f"l{number}", f"line {number}") + "\n" for number in range(1, count + 1))


class PatchingHarness:
    def __init__(self, root):
        self.root = root

    def directory(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def load(self, files):
        self.source = lay(self.directory(), files)
        self.tree = Tree(self.directory())
        self.tree.mount("app", scan(self.source))
        return self

    def apply(self, content, directory="app", **options):
        data = content if isinstance(content, bytes) else content.encode()
        return apply(self.tree, directory, Patch("fix.patch", data, **options))

    def refuse(self, content, cause, **options):
        before = self.tree.index()
        with pytest.raises(PatchError) as caught:
            self.apply(content, **options)
        error = caught.value
        assert self.tree.index() == before
        assert error.details["cause"] == cause, error.message
        assert error.details["patch"] == "fix.patch" and "fix.patch" in error.message and error.hint
        return error

    @property
    def files(self):
        found = {}
        for name, node in self.tree.below("app").items():
            text = self.tree.read(f"app/{name}").decode("utf-8", "surrogateescape")
            found[name] = f"-> {text}" if node.entry.mode == LINK else text
        return found

    @property
    def executables(self):
        return {name for name, node in self.tree.below("app").items() if node.entry.mode == EXECUTABLE}

    def git_patch(self, old, *steps, flags=()):
        """`git format-patch` of one commit per step: a mapping of files, or a function of the directory."""
        repo = lay(self.directory(), old)
        base = commit(repo, {})
        for step in steps:
            step(repo) if callable(step) else lay(repo, step)
            commit(repo, {})
        file = self.directory() / "patch"
        git(repo, "format-patch", "-M", "--binary", *flags, f"--output={file}", base)
        return file.read_bytes()

    def gnu_diff(self, old, new, *flags, names=("a", "b"), zone="UTC"):
        directory = self.directory()
        lay(directory / names[0], old), lay(directory / names[1], new)
        env = {**os.environ, "TZ": zone, "LC_ALL": "C"}
        return subprocess.run(
            ["diff", "-r", *flags, *names], cwd=directory, env=env, capture_output=True
        ).stdout
