"""A kit directory to compile into, and the surroundings that the engine gives to a check."""

import base64
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from kitbuild import checks
from kitbuild.core.cache import Cache
from kitbuild.core.events import Task
from kitbuild.runtime.context import StepContext

HOST = platform.machine()
FOREIGN = "aarch64" if HOST == "x86_64" else "x86_64"
PYTHON = "{}.{}".format(*sys.version_info)


def make_wheel(
    directory, name="demo", files=None, version="1.0", tag="py3-none-any", requires=(), after=None
):
    """`after` adds, replaces or (with None) drops files once RECORD is written."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = {
        f"{name}/__init__.py": f"VERSION = '{version}'\n",
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {other}" for other in requires), ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **(files or {}),
    }
    record = ""
    for path, content in members.items():
        data = content.encode() if isinstance(content, str) else content
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(data)}\n"
    members = {**members, f"{info}/RECORD": f"{record}{info}/RECORD,,\n", **(after or {})}
    directory.mkdir(parents=True, exist_ok=True)
    wheel = directory / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in members.items():
            if content is not None:
                archive.writestr(path, content)
    return wheel


def local_index(directory, monkeypatch):
    """Makes `directory` the only place where the caller's pip finds packages."""
    directory.mkdir()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", directory.as_uri())
    return directory


class CheckHarness:
    def __init__(self, root, emulated=False, kit="kit"):
        self.root = root
        self.kit, self.work = root / kit, root / "work"
        for directory in (self.kit / "lib", self.kit / "tests", self.work):
            directory.mkdir(parents=True, exist_ok=True)
        prefix = f"{FOREIGN}-linux-gnu-" if emulated else ""
        self.env = {
            "PATH": f"{Path(os.path.realpath(sys.executable)).parent}:{os.environ['PATH']}",
            "OUT": str(self.kit),
            "WORK": str(self.work),
            "ARCH": FOREIGN if emulated else HOST,
            "HOST_ARCH": HOST,
            "RUNNER": f"qemu-{FOREIGN}-static -L /usr/{FOREIGN}-linux-gnu" if emulated else "",
            "CC": f"{prefix}gcc" if emulated else "cc",
            "CXX": f"{prefix}g++" if emulated else "c++",
            "LD_LIBRARY_PATH": f"{self.kit}/lib",
        }
        for tool in [self.env["CC"], *self.env["RUNNER"].split()[:1]]:
            assert shutil.which(tool), f"this test needs {tool}"

    def compile(self, name, source, flags="", cxx=False):
        """Makes a shared library, an object or a program, as its name says."""
        target = self.kit / name
        target.parent.mkdir(parents=True, exist_ok=True)
        kind = ["-shared"] if ".so" in target.name else ["-c"] if target.suffix == ".o" else []
        compiler = [self.env["CXX"], "-xc++"] if cxx else [self.env["CC"], "-xc"]
        search = [f"-L{self.kit}/lib", "-Xlinker", f"-rpath-link={self.kit}/lib", "-Wl,--no-as-needed"]
        command = [*compiler, "-", "-xnone", "-fPIC", *kind, *search, *shlex.split(flags), "-o", target]
        subprocess.run(command, input=source, text=True, check=True)
        return target

    def context(self, timeout=None, **fields):
        scratch = Path(tempfile.mkdtemp(dir=self.root))
        self.log = scratch.with_suffix(".log")
        self.log.touch()
        return StepContext(
            cwd=scratch,
            env=dict(self.env),
            log=self.log,
            task=Task("check", lambda event: None),
            cache=Cache(self.root / "cache"),
            scratch=scratch,
            deadline=timeout and time.monotonic() + timeout,
            **fields,
        )

    def run(self, check, **fields):
        kind = checks.kind_of(check)
        kind.add_to_kit(check, self.kit, self.context())
        before = sorted(self.kit.rglob("*"))
        outcome = kind.run(check, self.kit, self.context(check.timeout, **fields))
        assert sorted(self.kit.rglob("*")) == before
        assert outcome.passed == (not outcome.problems)
        return outcome

    def passes(self, check, **fields):
        outcome = self.run(check, **fields)
        assert outcome.passed, (outcome.problems, self.log.read_bytes()[-2000:])
        return outcome

    def fails(self, check, *phrases, **fields):
        outcome = self.run(check, **fields)
        assert not outcome.passed
        for phrase in phrases:
            assert phrase in "\n".join(outcome.problems)
        return outcome
