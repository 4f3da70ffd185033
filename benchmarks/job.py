"""One job, laid out for each tool: clone a tag, apply patches, compile one file, check the result."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parent / ".tools"
KITBUILD = str(Path(sys.executable).with_name("kitbuild"))
PEERS = ("rattler-build", "easybuild", "buildstream")


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # of the largest process


def measure(command: list[str], directory: Path, status: int = 0) -> Cost:
    """Every cache is inside `directory`, so a new directory is a cold run."""
    env = {
        **os.environ,
        **dict.fromkeys(("XDG_CACHE_HOME", "RATTLER_CACHE_DIR"), str(directory / "cache")),
        "KITBUILD_HOME": str(directory / "cache/kitbuild"),
        "KITBUILD_CONFIG": str(directory / "config.yaml"),
        "LMOD_CMD": "/usr/share/lmod/lmod/libexec/lmod",
        "PATH": f"{TOOLS}/peers/bin:{TOOLS}/rattler/bin:{os.environ['PATH']}",
    }
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
    with open(directory / "output.log", "wb") as log:
        start = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=directory, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        _, ended, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(ended)
    if child.returncode != status:
        said = (directory / "output.log").read_text(errors="replace")[-3000:]
        sys.exit(f"{command[0]} exited with status {child.returncode}:\n{said}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def report(arguments: list[str], directory: Path) -> tuple[Any, Cost]:
    """Runs kitbuild, and returns its JSON document too."""
    cost = measure(["sh", "-c", '"$@" --json > report.json', "sh", KITBUILD, *arguments], directory)
    return json.loads((directory / "report.json").read_text()), cost


def make_upstream(parent: Path, files: int) -> Path:
    """A packed repository with `files` files of 1 kB, a hundred to a directory."""
    repository = parent / "job.git"
    contents = {"answer.c": "int answer(void) { return 0; }\n"}
    contents.update({f"data/{n // 100}/{n % 100}.txt": f"{n}\n{' ' * 1000}\n" for n in range(max(files, 1))})
    stream = ["commit refs/heads/main\ncommitter bench <bench@localhost> 0 +0000\ndata 0\n"]
    stream += [f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in contents.items()]
    stream += ["reset refs/tags/v1\nfrom refs/heads/main\n"]
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", repository], check=True)
    subprocess.run(
        ["git", "-C", repository, "fast-import", "--quiet"], input="".join(stream).encode(), check=True
    )
    subprocess.run(["git", "-C", repository, "repack", "-adfq"], check=True)
    return repository


class Job:
    def __init__(self, tool: str, directory: Path, upstream: Path, patches: int = 2) -> None:
        self.tool, self.directory = tool, directory
        shutil.copytree(HERE / "jobs" / tool, directory)
        commit = _output("git", "-C", str(upstream), "rev-parse", "v1")
        for file in (path for path in directory.rglob("*") if path.is_file()):
            text = file.read_text().replace("@UPSTREAM@", str(upstream)).replace("@COMMIT@", commit)
            file.write_text(text.replace("@PARENT@", str(upstream.parent)))
        self._series = directory / "patches/job"
        self._series.mkdir(parents=True)
        (self._series / "series").write_text("".join(f"{n:03}.patch\n" for n in range(patches)))
        self.set_answer(1)
        for n in range(patches - 1):
            name, blank = f"data/{n // 100}/{n % 100}.txt", " " * 1000
            patch = f"--- a/{name}\n+++ b/{name}\n@@ -1,2 +1,2 @@\n-{n}\n+patched\n {blank}\n"
            (self._series / f"{n + 1:03}.patch").write_text(patch)
        if tool == "buildstream":
            _copy_compiler(directory / "compiler")

    def set_answer(self, value: int) -> None:
        line = "int answer(void) {{ return {}; }}\n".format
        (self._series / "000.patch").write_text(
            f"--- a/answer.c\n+++ b/answer.c\n@@ -1 +1 @@\n-{line(0)}+{line(value)}"
        )

    def run(self, *, again: bool = False) -> Cost:
        """`again` adds the flag that two of the peers need before they notice an edited patch."""
        here = self.directory
        command = {
            "bash": ["bash", "build.sh"],
            "kitbuild": [KITBUILD, "build", "recipe.yaml"],
            "rattler-build": [
                *("rattler-build", "build", "--output-dir=out", f"--channel=file://{here}/channel"),
                *(["-r", "recipe.yaml"] if again else ["-r", "recipe.yaml", "--skip-existing=local"]),
            ],
            "easybuild": [
                *("eb", "job-1.eb", f"--prefix={here}/out", f"--sourcepath={here}/cache:{self._series}"),
                *("--allow-use-as-root-and-accept-consequences", *(["--rebuild"] if again else [])),
            ],
            "buildstream": ["bst", "--no-interactive", "build", "job.bst"],
        }[self.tool]
        return measure(command, here)


def _copy_compiler(root: Path) -> None:
    """As little of a Debian host as can compile and check one C file."""
    major = _output("gcc", "-dumpversion")
    listed = _output("dpkg", "-L", "libc6", "libc6-dev", f"libgcc-{major}-dev", "libgcc-s1").split()
    files = {path for path in listed if re.search(r"/lib(64)?/", path) and "gconv" not in path}
    programs = [
        "/bin/sh",
        "/bin/mkdir",
        "/bin/grep",
        *(f"/usr/bin/{name}" for name in ("gcc", "as", "ld", "nm")),
    ]
    programs += [_output("gcc", f"-print-prog-name={name}") for name in ("cc1", "collect2")]
    files.update(programs, re.findall(r"/[^\s:]+", _output("ldd", *programs)))
    files.add(_output("gcc", "-print-file-name=liblto_plugin.so"))
    for file in filter(os.path.isfile, files):
        copy = root / file.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def _output(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()
