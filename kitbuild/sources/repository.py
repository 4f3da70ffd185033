"""Fetches git commits into the cache, which has one bare repository for each address."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from kitbuild.core import git
from kitbuild.core.files import key_of, read_cached_json, remove, write_atomically, write_json
from kitbuild.core.process import CommandResult
from kitbuild.core.redaction import redact
from kitbuild.sources.addresses import local_path
from kitbuild.sources.fetching import Fetch, FetchError, mark_used

T = TypeVar("T")

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",  # one pack, not a file for each object
    "fetch.writeCommitGraph=false",
    "http.lowSpeedLimit=1",
)
# Git's search order for a short name, then the remote-tracking branches of a clone.
_REF_PREFIXES = ("", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/", "refs/remotes/origin/")
_UNSUPPORTED_REQUEST = re.compile(r"not our ref|unadvertised|support (shallow|--depth)|remote ref|not valid")
_PERMANENT_ERROR = re.compile(
    r"not found|Authentication failed|could not read (Username|Password)|Permission denied|error: 40[13]"
    r"|does not appear to be|dubious ownership|Host key verification|certificate|not allowed|remote helper"
)
_TRANSIENT_ERROR = re.compile(
    r"unable to (access|connect|look up)|Could not read from remote|timed out|early EOF|RPC failed|hung up"
    r"|unexpected disconnect|index-pack"
)
_DEEPEN_BY = (128, 1024, 8192)  # commits; after that, the whole history
_PROGRESS = re.compile(rb"([A-Z][a-z]+ [a-z]+): +\d+% \((\d+)/(\d+)\)")


class Repository:
    """The cache's bare repository for one git address.

    `local_copy` is a local repository that may have the same commits. It is tried first.
    """

    def __init__(self, address: str, fetch: Fetch, local_copy: str = "") -> None:
        self.address = address
        self._fetch = fetch
        self.local_copy = local_copy
        self._known_intact = False  # git fsck passed, so retries need not run it again
        plain = redact(local_path(address) or address).rstrip("/").removesuffix(".git")
        label = re.sub(r"[^A-Za-z0-9_-]", "", plain.rpartition("/")[2])[:40]
        self.directory = fetch.cache.area("git") / f"{label or 'git'}-{key_of(plain)[:24]}"

    def command(self, *arguments: str) -> list[str]:
        return ["--no-replace-objects", f"--git-dir={self.directory}", *arguments]

    def read(self, commit: str, ref: str, *arguments: str, stdin: bytes = b"") -> bytes:
        """The output of a git command that reads `commit`. Repairs the repository if necessary."""
        # Git does not verify the trees that it reads, so compare with the checksum of the first output.
        checksum_file = self.directory / "answers" / key_of(arguments, *stdin.decode().split())[:32]
        first = read_cached_json(checksum_file)
        done = self._run(*arguments, stdin=stdin)
        if (
            done.status
            or done.stdout.endswith(b" missing\n")
            or first not in (None, hashlib.sha256(done.stdout).hexdigest())
        ):
            first = None
            self.repair(commit, ref)
            done = self._run(*arguments, stdin=stdin)
        if done.status:
            stderr = done.stderr.decode(errors="replace").strip()
            raise self._fetch.error(
                f"git cannot read commit {commit} of {self.address}: {stderr}",
                "Choose another commit.",
            )
        if first is None:
            with self._fetch.lock_entry(self.directory):
                write_json(checksum_file, hashlib.sha256(done.stdout).hexdigest())
        return done.stdout

    def has(self, commit: str) -> bool:
        """Whether the commit was fetched completely.

        Such a commit has a ref in `refs/pins/`, which also keeps it after upstream deletes it.
        """
        ref = f"refs/pins/{commit}"
        if (self.directory / "packed-refs").exists():
            return self._run("rev-parse", "--verify", "--quiet", ref).status == 0
        return (self.directory / ref).is_file()

    def resolve_ref(self, ref: str, expected: str = "") -> str:
        """The commit that a tag, a branch or an abbreviated id names now."""
        self._fetch.progress(0, 0, f"looking up {ref}")

        def attempt(address: str) -> str:
            commit = self._find_remote_ref(address, ref) or self._expand_short_id(address, ref)
            if not commit:
                raise FetchError(
                    f"it has no tag or branch '{ref}'",
                    hint=f"Correct the ref; `git ls-remote {address}` lists the valid refs.",
                )
            if len(commit) != 40:
                raise FetchError("it uses SHA-256 object ids, which kitbuild does not support")
            if expected and commit != expected:
                raise FetchError(
                    f"{ref} is commit {commit}, but the recipe says {expected}",
                    hint="Find out why upstream moved the ref. "
                    "Then correct `commit`, or remove `ref` to keep that commit.",
                )
            return commit

        return self._fetch.try_addresses(self.address, attempt)

    def ensure_commit(self, commit: str, ref: str = "") -> None:
        """Fetches the commit if it is missing. Uses `ref` if the server rejects fetching by commit id."""
        if not self.has(commit):
            self._fetch.progress(0, 0, f"fetching {ref or commit[:12]}")
            self._fetch.try_addresses(
                self.address,
                lambda address: self._with_write_lock(lambda: self._fetch_commit(address, commit, ref)),
                self.local_copy,
            )
        mark_used(self.directory)

    def repair(self, commit: str, ref: str = "") -> None:
        self._fetch.progress(0, 0, "checking the cached repository")
        with self._fetch.lock_entry(self.directory):
            # Another process may have repaired it already.
            # Offline, do not delete it: its other commits may still be usable.
            if not self._is_intact():
                if not self.local_copy and not self._fetch.candidate_addresses(self.address):
                    raise self._fetch.offline_error(self.address)
                self._discard()
        self.ensure_commit(commit, ref)

    def remote_tags(self) -> dict[str, tuple[str, bool]]:
        """The commit of each tag, and whether the tag is annotated."""
        listed = self._fetch.try_addresses(
            self.address, lambda address: self._list_remote(address, "refs/tags/*"), self.local_copy
        )
        return {
            name.removeprefix("refs/tags/"): (listed.get(f"{name}^{{}}", target), f"{name}^{{}}" in listed)
            for name, target in listed.items()
            if name.startswith("refs/tags/") and not name.endswith("^{}")
        }

    def fetch_tagged_history(self) -> None:
        refs = ["+refs/tags/*:refs/tags/*", "+refs/heads/*:refs/upstream/heads/*"]

        def attempt(address: str) -> None:
            with self._fetch.lock_entry(self.directory):
                self._download_history(address, refs)

        self._fetch.try_addresses(self.address, attempt, self.local_copy)

    def deepen(self, good: str, bad: str) -> None:
        """Fetches history until no commit between the two lacks its parents. Both must be here already."""

        def is_cut() -> bool:
            shallow = self.directory / "shallow"
            between = self._run("rev-list", f"{good}..{bad}").stdout.split()
            return shallow.exists() and not set(shallow.read_bytes().split()).isdisjoint(between)

        def attempt(address: str) -> None:
            for count in _DEEPEN_BY:
                if self._download(address, f"--deepen={count}", "--", address, good, bad).status:
                    break  # some servers accept only the names of refs
                if not is_cut():
                    return
            self._download_history(address)

        if is_cut():
            self._fetch.progress(0, 0, "fetching more history")
            with self._fetch.lock_entry(self.directory):
                self._fetch.try_addresses(self.address, attempt)

    def keep(self, commit: str) -> None:
        """Records a commit that came with the history as fetched, so that building it needs no network."""
        with self._fetch.lock_entry(self.directory):
            self._create_pin_ref(commit)

    def write_pack(self, commit: str, ref: str, file: Path) -> Path:
        """Writes the objects of one commit, without its history, and the pack's index beside them."""
        listed = self.read(commit, ref, "rev-list", "--objects", "--no-walk", commit)
        packing = self.command("pack-objects", "--stdout", "--quiet", "--delta-base-offset", "--threads=1")
        for _ in range(2):
            with git.output(packing, stdin=listed) as stream, open(file, "wb") as output:
                shutil.copyfileobj(stream, output)
            checked = self._run("index-pack", str(file))
            if not checked.status:
                return file
            self.repair(commit, ref)
        raise self._fetch.error(f"git cannot pack commit {commit}: {checked.text}", "Run the command again.")

    def _list_remote(self, address: str, *patterns: str) -> dict[str, str]:
        done = self.run_remote(address, ["ls-remote", "--", address, *patterns], timeout_factor=1)
        if done.status:
            raise self._fetch_error(address, done)
        return dict(line.split("\t")[::-1] for line in os.fsdecode(done.stdout).splitlines() if "\t" in line)

    def _find_remote_ref(self, address: str, ref: str) -> str | None:
        listed = self._list_remote(address, ref, f"{ref}^{{}}")
        names = (f"{prefix}{ref}{peeled}" for prefix in _REF_PREFIXES for peeled in ("^{}", ""))
        return next((listed[name] for name in names if name in listed), None)

    def _expand_short_id(self, address: str, ref: str) -> str | None:
        if not re.fullmatch(r"[0-9a-fA-F]{4,39}", ref):
            return None

        def search() -> str:
            self._download_history(address)
            found = self._run("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
            return found.stdout.decode().strip()

        return self._with_write_lock(search)

    def _fetch_commit(self, address: str, commit: str, ref: str) -> None:
        if self.has(commit):
            return
        for wanted in filter(None, [commit, ref]):
            done = self._download(address, "--depth=1", "--", address, wanted)
            if not done.status and self._create_pin_ref(commit):
                return
            stderr = done.stderr.decode(errors="replace")
            if done.status and not _UNSUPPORTED_REQUEST.search(stderr):
                error = self._fetch_error(address, done)
                if done.timed_out or _PERMANENT_ERROR.search(stderr) or _TRANSIENT_ERROR.search(stderr):
                    raise error
        self._download_history(address)
        if not self._create_pin_ref(commit):
            raise FetchError(
                f"it has no commit {commit}",
                hint="If upstream rewrote its history, run `kitbuild lock --update` to pin it again.",
            )

    def _download_history(self, address: str, refs: Sequence[str] = ("+refs/*:refs/upstream/*",)) -> None:
        everything = ["--prune", "--update-shallow", "--", address, *refs]
        # A server with git's dumb HTTP protocol rejects --unshallow.
        if (self.directory / "shallow").exists() and not self._download(
            address, "--unshallow", *everything
        ).status:
            return
        done = self._download(address, *everything)
        if done.status:
            raise self._fetch_error(address, done)

    def _download(self, address: str, *arguments: str) -> CommandResult:
        options = ["--progress", "--no-tags", "--no-recurse-submodules"]
        # Git prints nothing while it checks a large pack, so wait longer. It detects HTTP stalls itself.
        done = self.run_remote(address, self.command("fetch", *options, *arguments), timeout_factor=10)
        remove(self.directory / "FETCH_HEAD")  # contains the address, including any token
        return done

    def _create_pin_ref(self, commit: str) -> bool:
        return self._run("update-ref", f"refs/pins/{commit}", f"{commit}^{{commit}}").status == 0

    def _with_write_lock(self, action: Callable[[], T]) -> T:
        """Runs `action` under the lock. If it fails and the repository is damaged, retries in a new one."""
        with self._fetch.lock_entry(self.directory):
            if self.directory.is_dir():
                for leftover in [*self.directory.rglob("*.lock"), *self.directory.glob("objects/pack/tmp_*")]:
                    remove(leftover)  # left by a killed git process
                try:
                    return action()
                except FetchError:
                    self._known_intact = self._known_intact or self._is_intact()
                    if self._known_intact:
                        raise
            self._discard()
            self.directory.mkdir(parents=True)
            done = self._run("init", "--quiet", "--bare", "--template=")
            if done.status:
                raise self._fetch_error(str(self.directory), done)
            try:
                return action()
            except FetchError:
                self._discard()
                raise

    def _is_intact(self) -> bool:
        done = self._run("fsck", "--no-dangling", "--no-progress")
        # "error in commit ..." is an upstream defect, such as a malformed date. Fetching cannot fix it.
        findings = [line for line in done.text.splitlines() if not line.startswith(("notice", "warning"))]
        return not done.status or (bool(findings) and all(line.startswith("error in ") for line in findings))

    def _discard(self) -> None:
        """Deletes the repository. Moves it first, so that an interrupt cannot leave part of it in place."""
        if os.path.lexists(self.directory):
            with self._fetch.cache.scratch() as scratch:
                self.directory.rename(scratch / "repository")

    def _run(self, *arguments: str, stdin: bytes = b"") -> CommandResult:
        return git.run(
            ["-c", _SETTINGS[0], *self.command(*arguments)], stdin=stdin, cancel=self._fetch.cancel
        )

    def run_remote(self, address: str, arguments: Sequence[str], timeout_factor: int | None) -> CommandResult:
        """Runs a command that contacts `address`. Without `timeout_factor`, it must notice a stall itself."""
        timeout = self._fetch.config().timeout
        settings = [*_SETTINGS, f"http.lowSpeedTime={max(1, round(timeout))}"]

        def run(**env: str) -> CommandResult:
            return git.run(
                # Run in /, so that git reads no settings from a repository that contains the project.
                ["-C", "/", *(part for setting in settings for part in ("-c", setting)), *arguments],
                env={**env, **({"GIT_ALLOW_PROTOCOL": "file"} if self._fetch.offline else {})},
                cancel=self._fetch.cancel,
                idle_timeout=timeout * timeout_factor if timeout_factor and not local_path(address) else None,
                on_stderr=self._report_progress,
            )

        done = run()
        # Git ignores SSL_CERT_FILE. It comes second, because it would replace what git's own settings trust.
        if done.status and b"certificate" in done.stderr and os.environ.get("SSL_CERT_FILE"):
            return run(GIT_SSL_CAINFO=os.environ["SSL_CERT_FILE"])
        return done

    def _report_progress(self, stderr: bytes) -> None:
        for text, done, total in _PROGRESS.findall(stderr)[-1:]:
            self._fetch.progress(int(done), int(total), text.decode().lower())

    def _fetch_error(self, address: str, done: CommandResult) -> FetchError:
        stderr = done.stderr.decode(errors="replace")
        if done.disk_full:
            raise self._fetch.disk_full()
        if foreign := re.search(r"dubious ownership in repository at '(.*)'", stderr):
            return _ownership_error(foreign[1])
        lines = [line.strip() for line in stderr.splitlines() if line.strip() and "% (" not in line]
        causes = [line for line in lines if not line.startswith(("remote: ", "hint: ", "warning: "))] or lines
        reason = "; ".join(line.removeprefix("fatal: ") for line in causes[:2])
        hint = ""
        if re.search(r"Authentication failed|could not read (Username|Password)|\(publickey", stderr):
            hint = (
                "kitbuild never prompts. Check the address, and set up a git credential helper or an SSH key."
            )
        elif "certificate" in stderr:
            hint = "If a private authority signed the certificate, set SSL_CERT_FILE or GIT_SSL_CAINFO to it."
        retryable = not local_path(address) and not _PERMANENT_ERROR.search(stderr)
        return FetchError(reason or f"git exited with status {done.status}", retryable=retryable, hint=hint)


def init_repository(root: Path, commit: str) -> Path:
    """Creates an empty .git in `root`. Unlike `git init`, it gives the same files on every host."""
    for name in ("objects/pack", "refs"):
        (root / ".git" / name).mkdir(parents=True)
    write_atomically(root / ".git/HEAD", f"{commit}\n".encode())
    write_atomically(root / ".git/config", b"[core]\n\tlogAllRefUpdates = false\n")
    return root / ".git"


def _ownership_error(path: str) -> FetchError:
    import pwd
    import shlex

    owner = "another user"
    with suppress(OSError, KeyError):
        owner = f"user {os.stat(path).st_uid}"
        owner = f"user {pwd.getpwuid(os.stat(path).st_uid).pw_name}"
    return FetchError(
        f"git will not read {path}, which belongs to {owner}",
        hint=f"If you trust it, run: git config --global --add safe.directory {shlex.quote(path)}",
    )
