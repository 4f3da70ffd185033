"""Hosts that share a cache. Each has its own project, cache directory and configuration."""

import json
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from kitbuild.core.events import Reporter
from tests.support import Project
from tests.support.demo import RECIPE, Demo


def make_key(file):
    """Returns the public key."""
    file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", file], check=True)
    return Path(f"{file}.pub").read_text().strip()


class Fleet:
    """Its hosts sign as builder@fleet, trust only that key, and have the same recipe `demo`."""

    def __init__(self, root):
        self.root, self.directory, self.key = root, root / "shared kits", root / "keys/builder"
        self.directory.mkdir()
        self.allowed = root / "keys/allowed_signers"
        public = make_key(self.key)
        self.allowed.write_text(f"builder@fleet {public}\n")
        self.demo = Demo(root / "first")
        self.demo.recipe(
            RECIPE.replace(
                "  - {copy: second, to: share}", "  - {copy: second, to: share}\n  - {copy: first, to: tests}"
            )
        )

    def host(self, name, *, project=True, **settings):
        root = self.root / name
        if project and name != "first":
            shutil.copytree(self.demo.root, root / "project", ignore=shutil.ignore_patterns("out"))
        return Host(
            root,
            {
                "caches": [self.directory],
                "signing_key": self.key,
                "allowed_signers": self.allowed,
                **settings,
            },
        )

    def tarballs(self):
        return sorted(self.directory.glob("*.tar.gz"))


class Host(Project):
    def __init__(self, root, settings):
        super().__init__(root / "project")
        self.cache, self.config, self.kit = root / "cache", root / "config.yaml", self.root / "out/demo"
        self.config.write_text(json.dumps(settings, default=str))
        self.env = {"KITBUILD_HOME": str(self.cache), "KITBUILD_CONFIG": str(self.config)}

    def start(self, *args, env=None, **options):
        return super().start(*args, env={**self.env, **(env or {})}, **options)

    def json(self, *args, status=0):
        return self.run(*args, "--json", status=status).json

    def become(self, monkeypatch):
        """For calls in this process. Returns a reporter, and the list that gets its warnings."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        warnings = []
        return Reporter(lambda event: event.kind == "warning" and warnings.append(event.text)), warnings


@contextmanager
def repacked(tarball):
    """Yields the kit's directory, and then writes it back in the same order, with new files last."""
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(tarball) as archive:
            order = archive.getnames()
        subprocess.run(["tar", "-xf", tarball, "-C", scratch], check=True)
        yield Path(scratch, order[0])
        present = [str(path.relative_to(scratch)) for path in Path(scratch).rglob("*")]
        with tarfile.open(tarball, "w:gz") as archive:
            for name in dict.fromkeys([*(each for each in order if each in present), *present]):
                archive.add(Path(scratch, name), name, recursive=False)
