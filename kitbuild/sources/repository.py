"""The cache's bare repository for one git address."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from kitbuild.core import git
from kitbuild.core.files import key_of, read_cached_json, remove, write_json
from kitbuild.core.process import Captured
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
# Git's own order for a short name, then a checkout's branches that were never checked out.
_REF_PLACES = ("", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/", "refs/remotes/origin/")
_WRONG_WAY_TO_ASK = re.compile(r"not our ref|unadvertised|support (shallow|--depth)|remote ref|not valid")
_LASTING = re.compile(
    r"not found|Authentication failed|could not read (Username|Password)|Permission denied|error: 40[13]"
    r"|does not appear to be|dubious ownership|Host key verification|certificate|not allowed|remote helper"
)
_PASSING = re.compile(
    r"unable to (access|connect|look up)|Could not read from remote|timed out|early EOF|RPC failed|hung up"
    r"|unexpected disconnect|index-pack"
)
_PROGRESS = re.compile(rb"([A-Z][a-z]+ [a-z]+): +\d+% \((\d+)/(\d+)\)")


class Repository:
    """`nearby` is a local repository that may hold the same commits."""

    def __init__(self, address: str, fetch: Fetch, nearby: str = "") -> None:
        self.address = address
        self._fetch = fetch
        self._nearby = nearby
        self._examined = False  # and found sound; retries need not ask again
        plain = redact(local_path(address) or address).rstrip("/").removesuffix(".git")
        label = re.sub(r"[^A-Za-z0-9_-]", "", plain.rpartition("/")[2])[:40]
        self.directory = fetch.cache.area("git") / f"{label or 'git'}-{key_of(plain)[:24]}"

    def command(self, *arguments: str) -> list[str]:
        return ["--no-replace-objects", f"--git-dir={self.directory}", *arguments]

    def read(self, commit: str, ref: str, *arguments: str) -> bytes:
        """The output of a command that reads `commit`, after a repair if it takes one."""
        # Git does not check the trees it reads against their ids, so the first answer is remembered.
        seal = self.directory / "answers" / key_of(arguments)[:32]
        first = read_cached_json(seal)
        done = self._run(*arguments)
        if done.status or first not in (None, hashlib.sha256(done.stdout).hexdigest()):
            first = None
            self.repair(commit, ref)
            done = self._run(*arguments)
        if done.status:
            said = done.stderr.decode(errors="replace").strip()
            raise self._fetch.error(
                f"git cannot read commit {commit} of {self.address}: {said}",
                "Choose another commit.",
            )
        if first is None:
            with self._fetch.holding(self.directory):
                write_json(seal, hashlib.sha256(done.stdout).hexdigest())
        return done.stdout

    def has(self, commit: str) -> bool:
        """Each commit gets a ref once it has arrived whole, which also keeps it when upstream drops it."""
        ref = f"refs/pins/{commit}"
        if (self.directory / "packed-refs").exists():
            return self._run("rev-parse", "--verify", "--quiet", ref).status == 0
        return (self.directory / ref).is_file()

    def look_up(self, ref: str, expected: str = "") -> str:
        """The commit that a tag, a branch or an abbreviated id names now."""
        self._fetch.progress(0, 0, f"looking up {ref}")

        def ask(address: str) -> str:
            commit = self._advertised(address, ref) or self._abbreviated(address, ref)
            if not commit:
                raise FetchError(
                    f"it has no tag or branch '{ref}'",
                    hint=f"Correct the ref; `git ls-remote {address}` lists them.",
                )
            if len(commit) != 40:
                raise FetchError("it uses SHA-256 object ids, which kitbuild does not support")
            if expected and commit != expected:
                raise FetchError(
                    f"{ref} is commit {commit}, and the recipe says {expected}",
                    hint="Find out why upstream moved. Then correct `commit`, or remove `ref` to keep it.",
                )
            return commit

        return self._fetch.from_any(self.address, ask)

    def obtain(self, commit: str, ref: str = "") -> None:
        """Makes sure that the commit is here. `ref` may lead to it where a server takes no ids."""
        if not self.has(commit):
            self._fetch.progress(0, 0, f"fetching {ref or commit[:12]}")
            self._fetch.from_any(
                self.address,
                lambda address: self._writing(lambda: self._get(address, commit, ref)),
                self._nearby,
            )
        mark_used(self.directory)

    def repair(self, commit: str, ref: str = "") -> None:
        self._fetch.progress(0, 0, "checking the cached repository")
        with self._fetch.holding(self.directory):
            # Another process may have repaired it already. Offline, its other commits are worth keeping.
            if not self._sound():
                if not self._nearby and not self._fetch.reachable(self.address):
                    raise self._fetch.not_offline(self.address)
                self._discard()
        self.obtain(commit, ref)

    def _advertised(self, address: str, ref: str) -> str | None:
        done = self._ask(address, ["ls-remote", "--", address, ref, f"{ref}^{{}}"], patience=1)
        if done.status:
            raise self._refusal(address, done)
        listed = dict(
            line.split("\t")[::-1] for line in os.fsdecode(done.stdout).splitlines() if "\t" in line
        )
        names = (f"{place}{ref}{peeled}" for place in _REF_PLACES for peeled in ("^{}", ""))
        return next((listed[name] for name in names if name in listed), None)

    def _abbreviated(self, address: str, ref: str) -> str | None:
        if not re.fullmatch(r"[0-9a-fA-F]{4,39}", ref):
            return None

        def search() -> str:
            self._download_history(address)
            found = self._run("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
            return found.stdout.decode().strip()

        return self._writing(search)

    def _get(self, address: str, commit: str, ref: str) -> None:
        if self.has(commit):
            return
        for wanted in filter(None, [commit, ref]):
            done = self._download(address, "--depth=1", "--", address, wanted)
            if not done.status and self._keep(commit):
                return
            said = done.stderr.decode(errors="replace")
            if done.status and not _WRONG_WAY_TO_ASK.search(said):
                refusal = self._refusal(address, done)
                if _LASTING.search(said) or _PASSING.search(said):
                    raise refusal
        self._download_history(address)
        if not self._keep(commit):
            raise FetchError(
                f"it has no commit {commit}",
                hint="If upstream rewrote its history, `kitbuild lock --update` pins what is there now.",
            )

    def _download_history(self, address: str) -> None:
        everything = ["--prune", "--update-shallow", "--", address, "+refs/*:refs/upstream/*"]
        # A dumb server refuses --unshallow.
        if (self.directory / "shallow").exists() and not self._download(
            address, "--unshallow", *everything
        ).status:
            return
        done = self._download(address, *everything)
        if done.status:
            raise self._refusal(address, done)

    def _download(self, address: str, *arguments: str) -> Captured:
        options = ["--progress", "--no-tags", "--no-recurse-submodules"]
        # Git is silent while it checks a large pack; over HTTP it notices a stall by itself.
        done = self._ask(address, self.command("fetch", *options, *arguments), patience=10)
        remove(self.directory / "FETCH_HEAD")  # names the address, with any token
        return done

    def _keep(self, commit: str) -> bool:
        return self._run("update-ref", f"refs/pins/{commit}", f"{commit}^{{commit}}").status == 0

    def _writing(self, action: Callable[[], T]) -> T:
        """Runs `action` alone, and once more in a new repository if damage to this one may be the cause."""
        with self._fetch.holding(self.directory):
            if self.directory.is_dir():
                for leftover in [*self.directory.rglob("*.lock"), *self.directory.glob("objects/pack/tmp_*")]:
                    remove(leftover)  # from a git that was killed
                try:
                    return action()
                except FetchError:
                    self._examined = self._examined or self._sound()
                    if self._examined:
                        raise
            self._discard()
            self.directory.mkdir(parents=True)
            done = self._run("init", "--quiet", "--bare", "--template=")
            if done.status:
                raise self._refusal(str(self.directory), done)
            try:
                return action()
            except FetchError:
                self._discard()
                raise

    def _sound(self) -> bool:
        done = self._run("fsck", "--no-dangling", "--no-progress")
        # "error in commit ..." is upstream's own, such as a malformed date: a new copy would be no better.
        findings = [line for line in done.text.splitlines() if not line.startswith(("notice", "warning"))]
        return not done.status or (bool(findings) and all(line.startswith("error in ") for line in findings))

    def _discard(self) -> None:
        """Moved away first, so that an interrupt leaves no half of it in place."""
        if os.path.lexists(self.directory):
            with self._fetch.cache.scratch() as scratch:
                self.directory.rename(scratch / "repository")

    def _run(self, *arguments: str) -> Captured:
        return git.run(["-c", _SETTINGS[0], *self.command(*arguments)], cancel=self._fetch.cancel)

    def _ask(self, address: str, arguments: Sequence[str], patience: int) -> Captured:
        timeout = self._fetch.config().timeout
        settings = [*_SETTINGS, f"http.lowSpeedTime={max(1, round(timeout))}"]
        return git.run(
            # From the root, so that no repository around the project lends its settings.
            ["-C", "/", *(part for setting in settings for part in ("-c", setting)), *arguments],
            env={"GIT_ALLOW_PROTOCOL": "file"} if self._fetch.offline else None,
            cancel=self._fetch.cancel,
            silence=None if local_path(address) else timeout * patience,
            on_stderr=self._show,
        )

    def _show(self, said: bytes) -> None:
        for text, done, total in _PROGRESS.findall(said)[-1:]:
            self._fetch.progress(int(done), int(total), text.decode().lower())

    def _refusal(self, address: str, done: Captured) -> FetchError:
        said = done.stderr.decode(errors="replace")
        if "No space left on device" in said or "Disk quota exceeded" in said:
            raise self._fetch.disk_full()
        if foreign := re.search(r"dubious ownership in repository at '(.*)'", said):
            return _owned_by_another(foreign[1])
        lines = [line.strip() for line in said.splitlines() if line.strip() and "% (" not in line]
        causes = [line for line in lines if not line.startswith(("remote: ", "hint: ", "warning: "))] or lines
        reason = "; ".join(line.removeprefix("fatal: ") for line in causes[:2])
        hint = ""
        if re.search(r"Authentication failed|could not read (Username|Password)|\(publickey", said):
            hint = (
                "kitbuild never prompts. Check the address, and set up a git credential helper or an SSH key."
            )
        retryable = not local_path(address) and not _LASTING.search(said)
        return FetchError(reason or f"git exited with status {done.status}", retryable=retryable, hint=hint)


def _owned_by_another(path: str) -> FetchError:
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
