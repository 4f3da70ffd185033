"""Small real inputs for tests: files, git repositories, patches and projects."""

import difflib
import json
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
KITBUILD = [sys.executable, "-m", "kitbuild"]


def write(root, files):
    """`files` maps paths to text, bytes or None (delete). Text that starts with #! is made executable."""
    for name, content in files.items():
        path = Path(root) / name
        if content is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
    return Path(root)


def conda_prefix(name):
    prefix = ROOT / ".tools" / name
    assert prefix.is_dir(), f"this test needs {name} from scripts/install-test-tools"
    return prefix.resolve()


def git(repo, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "protocol.file.allow=always"]
    done = subprocess.run(["git", *identity, "-C", str(repo), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(repo, files, tag=None):
    """Commits `files`, making the repository if need be, and returns the commit id."""
    repo = write(repo, files)
    if not (repo / ".git").exists():
        git(repo, "init", "-q")
        git(repo, "symbolic-ref", "HEAD", "refs/heads/main")
    git(repo, "add", "-Af")
    git(repo, "commit", "-q", "--allow-empty", "-m", tag or "change")
    if tag:
        git(repo, "tag", "-f", tag)
    return git(repo, "rev-parse", "HEAD")


def diff(name, old, new):
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{name}", f"b/{name}"))


def _default_signals():
    """Tests that run in the background or under nohup would pass on ignored signals."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Project:
    """A project directory, driven through the real command."""

    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        write(self.root, files)

    def recipe(self, body, name="demo"):
        self.write({f"recipes/{name}/recipe.yaml": f"format: 1\nname: {name}\n{textwrap.dedent(body)}"})

    def command(self):
        return KITBUILD

    def start(self, *args, env=None, **options):
        return subprocess.Popen(
            [*self.command(), *map(str, args)],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            **{"preexec_fn": _default_signals, **options},
        )

    def run(self, *args, status=0, env=None):
        """Runs kitbuild, and requires its exit status and the absence of a traceback."""
        process = self.start(*args, env=env)
        stdout, stderr = process.communicate()
        assert process.returncode == status, f"exit {process.returncode}\n{stdout}\n{stderr}"
        assert f'File "{ROOT}/kitbuild/' not in stderr, stderr
        return Run(process.returncode, stdout, stderr)

    def build(self, *args, recipe="demo", status=0, env=None):
        """What `kitbuild build --json` prints."""
        return self.run("build", recipe, "--json", *args, status=status, env=env).json
