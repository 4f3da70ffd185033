"""Two machines for tests: each a project and a cache of its own."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import kitbuild
from kitbuild.commands.bundle.create import pack
from kitbuild.core.arch import host_arch
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from tests.support import KITBUILD, Project

HOST = host_arch()
FOREIGN = "x86_64" if HOST == "aarch64" else "aarch64"
COPY_APP = "artifacts: {copy: app/*}\n"


class Machine:
    def __init__(self, root, monkeypatch):
        self.project, self.cache = Project(root / "project"), root / "cache"
        self.lock, self.file = self.project.root / "kitbuild.lock", root / "my kit.bundle"
        self.env = {"KITBUILD_HOME": str(self.cache)}
        self.events = []
        self._monkeypatch = monkeypatch

    def pack(self, recipe="demo", *, to=None, host=None, python="", partial=False, **request):
        self._enter()
        request = Request(recipe, project=self.project.root, **request)
        reporter = Reporter(self.events.append)
        return pack(request, to or self.file, reporter, host=host, python=python, partial=partial)

    def build(self, bundle, recipe="demo", **flags):
        self._enter()
        flags = {"offline": True, "bundle": bundle, "on_event": self.events.append, **flags}
        return kitbuild.build(recipe, project=self.project.root, **flags)

    def run(self, *args, status=0):
        return self.project.run(*args, status=status, env=self.env)

    def build_with_no_network(self, bundle, *args, recipe="demo"):
        assert not self.cache.exists() and not self.lock.exists()
        command = ["unshare", "-rn", *KITBUILD, "build", recipe, "--offline", "--bundle", bundle, "--json"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
        done = subprocess.run(
            [*command, *args], cwd=self.project.root, env={**env, **self.env}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def said(self, kind):
        """The texts of one kind of event in the latest command."""
        return [event.text for event in self.events if event.kind == kind]

    def unpacked(self):
        """The outcome of unpacking in the latest build; None when it was left out."""
        ends = (each.text for each in self.events if each.kind == "done" and each.task == "unpack the bundle")
        return next(ends, None)

    def _enter(self):
        self.events.clear()
        self._monkeypatch.setenv("KITBUILD_HOME", str(self.cache))


def text_in(report, name):
    return Path(report["kit"], name).read_text()


def manifest_of(report):
    return json.loads(text_in(report, "manifest.json"))


def table_of(bundle):
    with tarfile.open(bundle) as archive:
        return json.load(archive.extractfile("kitbuild-bundle.json"))


def blob_of(data):
    return {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}


def rewrite(bundle, change=lambda table: None, files=None, header=lambda info: None):
    """Writes a bundle again with right checksums, after `change` to its table, and with other `files`."""
    with tarfile.open(bundle) as archive:
        members = {info.name: archive.extractfile(info).read() for info in archive}
    table = json.loads(members.pop("kitbuild-bundle.json"))
    del members["kitbuild-bundle.sha256"]
    if files is not None:
        members = {f"files/{blob_of(data)['sha256']}": data for data in files}
    change(table)
    text = json.dumps(table).encode()
    seal = f"{blob_of(text)['sha256']}  kitbuild-bundle.json\n".encode()
    output = io.BytesIO()
    for name, data in [
        ("kitbuild-bundle.json", text),
        ("kitbuild-bundle.sha256", seal),
        *sorted(members.items()),
    ]:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        if name.startswith("files/"):
            header(info)
        output.write(info.tobuf(tarfile.GNU_FORMAT)[-512:] + data + bytes(-len(data) % 512))
    bundle.write_bytes(output.getvalue() + bytes(1024))
