"""Runs podman or Docker through its command line."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kitbuild.audit.floor import newest
from kitbuild.commands.image.normalize import normalize
from kitbuild.commands.image.options import ENGINES, ImageOptions, is_oci_archive
from kitbuild.core import errors, process
from kitbuild.core.arch import DEBIAN_NAMES, host_arch, normal_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import BuildError, HostError, KitbuildError, SourceError
from kitbuild.core.events import Reporter, Task
from kitbuild.core.files import key_of, read_cached_json, remove, write_json
from kitbuild.core.redaction import Secrets
from kitbuild.engine.logs import clean_line, slug, tail
from kitbuild.host.tools import version_in

_PLATFORMS = {arch: f"linux/{name}" for arch, name in DEBIAN_NAMES.items()}
_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy")
_STEP = re.compile(rb"^(?:(?:\[\d+/\d+\] )?STEP|Step) (\d+)/(\d+) ?: (.*)", re.MULTILINE)
# How podman, BuildKit and Docker's older builder report a failed RUN
_STATUS = re.compile(r"(?:exit status|exit code:|non-zero code:) (\d+)\D*$")
_ERROR_TYPES = (errors.UsageError, HostError, SourceError, errors.PatchError, errors.VerifyError)


class ContainerEngine:
    """Runs podman or Docker for one architecture. Each long command writes a log file in `logs`."""

    def __init__(self, options: ImageOptions, arch: str, reporter: Reporter, logs: Path) -> None:
        self._options, self._arch, self._reporter, self._logs = options, arch, reporter, logs
        self._platform = [] if arch == host_arch() else [f"--platform={_PLATFORMS[arch]}"]
        wanted, problems = [options.engine] if options.engine else list(ENGINES), []
        for self.name in filter(shutil.which, wanted):
            try:
                self._require_usable()
                break
            except HostError as error:
                problems.append(error)
        else:
            hint = "Install podman, or write the context with --emit DIR and build it on another host."
            raise problems[0] if problems else HostError(f"this host has no {' or '.join(wanted)}", hint)
        for problem in problems:
            reporter.warn(f"using {self.name}, because {problem.message}")

    def _require_usable(self) -> None:
        version = version_in(process.capture([self.name, "--version"]).text)
        # Older podman ignores --timestamp and --pull-never. Older Docker has no stages, or no --platform.
        least = "3.1" if self._is_podman else "20.10" if self._platform else "17.09"
        if version and newest([version, least]) != version:
            hint = "Upgrade it, or write the context with --emit DIR and build it on another host."
            raise HostError(f"{self.name} {version} is too old for this image: it needs {least}", hint)
        # This also starts rootless podman's background process, which a logged command would kill.
        self._run_captured(
            "info", hint=f"Make `{self.name} info` work for this user, or choose another --engine."
        )

    @property
    def _is_podman(self) -> bool:
        return self.name == "podman"

    def ensure_base(self, base: str) -> None:
        """Makes the base image available. Builds never pull, so this is the only place that fetches it."""
        found = self.inspect(base)
        usable = found is not None and normal_arch(found["Architecture"]) == self._arch
        may_pull = self._options.pull != "never" and not base.startswith("localhost/")
        if may_pull and (not usable or self._options.pull == "always"):
            hint = "Check the name, or load the image from an archive and pass its name to --base."
            argv = ["pull", *self._platform, *self._tls_flags(), base]
            self._run_logged(
                f"pull {base}", argv, lambda log: SourceError(f"cannot pull the base image {base}", hint)
            )
        elif not usable:
            problem = f"is for {found['Architecture']}, not {self._arch}" if found else "is not on this host"
            raise HostError(
                f"the base image {base} {problem}", f"Load it into {self.name}, or choose another --base."
            )

    def build(self, title: str, context: Path, stage: str, private: Mapping[str, str], *, cache: bool) -> str:
        """Builds one stage and returns the id of the untagged image. The log masks the `private` values."""
        id_file = context.parent / f"{stage}.id"
        argv = ["build", f"--file={context}/Containerfile", f"--target={stage}", f"--iidfile={id_file}"]
        argv += ["--network=host", *self._platform, *([] if cache else ["--no-cache"])]
        if self._is_podman:
            argv += ["--pull-never", "--layers", "--timestamp=0"]
        else:
            passed = [name for name in os.environ if name.lower() in _PROXIES]
            argv += [f"--build-arg={name}" for name in ("SOURCE_DATE_EPOCH=0", *passed)]
        self._run_logged(title, [*argv, context], lambda log: self._build_failure(title, log), private)
        return id_file.read_text().strip()

    def normalized(self, image: str, base: str, scratch: Path) -> str:
        """The id of a copy that is the same for every user. Docker's images differ anyway."""
        if not self._is_podman:
            return image
        known = Cache.default().area("digests") / f"normalized-{key_of(image)[:32]}"
        if (copy := read_cached_json(known)) and self.inspect(copy):
            return str(copy)
        name = f"kitbuild-{os.urandom(8).hex()}"  # podman names the copy after its directory
        with self._reporter.task("normalize the image"):
            self._run_captured("push", "--quiet", image, f"dir:{name}", cwd=scratch)
            normalize(scratch / name, len((self.inspect(base) or {})["RootFS"]["Layers"]))
            copy = f"sha256:{self._run_captured('pull', '--quiet', f'dir:{name}', cwd=scratch).split()[-1]}"
            remove(scratch / name)
            if self.inspect(f"localhost/{name}"):
                self._run_captured("untag", copy, f"localhost/{name}")
        write_json(known, copy)
        return copy

    def inspect(self, image: str) -> dict[str, Any] | None:
        done = process.capture([self.name, "image", "inspect", image])
        return None if done.status else dict(json.loads(done.stdout)[0])

    @contextmanager
    def container(self, image: str, command: Sequence[str], options: Sequence[str] = ()) -> Iterator[str]:
        """Creates a container without starting it, yields its name, and removes it afterwards."""
        name = f"kitbuild-{os.urandom(8).hex()}"
        try:
            own = ["--name", name, "--stop-timeout=0", *self._platform, *(["--pull=never"] * self._is_podman)]
            self._run_captured("create", *own, *options, image, *command)
            yield name
        finally:
            process.capture([self.name, "rm", "--force", "--volumes", name])

    def copy(self, origin: str | Path, target: str | Path) -> None:
        self._run_captured("cp", origin, target)

    def tag(self, image: str, tag: str) -> None:
        self._run_captured("tag", image, tag)

    def export(self, image: str, file: Path) -> str:
        """Writes an OCI archive, and returns the digest of its manifest."""
        import tarfile

        def failure(log: Path) -> KitbuildError:
            return HostError("cannot export the image", "Check the free disk space in the cache directory.")

        form = ["--format=oci-archive"] if self._is_podman else []
        self._run_logged("export the image", ["save", *form, "--output", file, image], failure)
        if not is_oci_archive(file):  # Docker before version 25
            saved = file.rename(file.with_name("saved.tar"))
            done = process.capture(
                ["skopeo", "copy", f"docker-archive:{saved.name}", f"oci-archive:{file.name}"],
                cwd=file.parent,
            )
            if done.status:
                raise HostError(f"skopeo cannot convert Docker's archive: {done.text}", "Use podman.")
        with tarfile.open(file) as archive:
            index = archive.extractfile(next(each for each in archive if each.name.endswith("index.json")))
            assert index
            return str(json.load(index)["manifests"][0]["digest"])

    def push(self, tag: str, scratch: Path) -> str:
        """Pushes the image and returns its digest in the registry."""

        def failure(log: Path) -> KitbuildError:
            hint = f"The image is ready. Check the registry and `{self.name} login`, then run this again."
            lacks_tls = "HTTP response to HTTPS" in "".join(tail(log, 5))
            return BuildError(
                f"cannot push {tag}",
                "For a registry without TLS, add --no-tls-verify." if lacks_tls else hint,
            )

        file = scratch / "digest"
        flags = [*self._tls_flags(), "--digestfile", str(file)] if self._is_podman else []
        self._run_logged(f"push {tag}", ["push", *flags, tag], failure)
        if self._is_podman:
            return file.read_text().strip()
        digests = (self.inspect(tag) or {}).get("RepoDigests") or []
        repository = re.sub(r":[^/]*$", "", tag)
        return next(
            (str(each).partition("@")[2] for each in digests if each.startswith(f"{repository}@")), ""
        )

    def _tls_flags(self) -> list[str]:
        """The TLS flags for podman. Docker configures TLS in its daemon's settings."""
        return ["--tls-verify=false"] if self._is_podman and not self._options.tls_verify else []

    def _run_captured(self, *argv: str | Path, hint: str = "", cwd: Path | None = None) -> str:
        done = process.capture([self.name, *argv], cwd=cwd)
        if done.status:
            stderr = "\n  ".join(done.stderr.decode(errors="replace").strip().splitlines()[-5:])
            raise HostError(
                f"`{self.name} {argv[0]}` failed: {stderr}", hint or f"Check {self.name}'s set-up."
            )
        return os.fsdecode(done.stdout)

    def _run_logged(
        self,
        title: str,
        argv: Sequence[str | Path],
        failure: Callable[[Path], KitbuildError],
        private: Mapping[str, str] | None = None,
    ) -> None:
        log = self._logs / f"{slug(title)}.log"
        with self._reporter.task(title) as task:
            ended = process.run_logged(
                [self.name, *argv],
                cwd=self._logs,
                env=os.environ,
                log=log,
                on_output=_step_reader(task),
                secrets=Secrets((private or {}).items()),
            )
            if not ended.ok:
                error = failure(log)
                error.details.update(log=str(log), excerpt=tail(log, 20))
                raise error

    def _build_failure(self, title: str, log: Path) -> KitbuildError:
        """Chooses the error from the log: the Containerfile's commands use kitbuild's exit codes."""
        last = tail(log, 8)
        if any("exec format error" in line.lower() for line in last):
            hint = f"Build on an {self._arch} host, or register qemu-user-static with binfmt_misc."
            return HostError(f"this host cannot run {self._arch} containers", hint)
        status = next((int(found[1]) for line in reversed(last) if (found := _STATUS.search(line))), 1)
        kind = next((each for each in _ERROR_TYPES if each.exit_code == status), BuildError)
        hint = (
            "List the recipe's packages under `dnf` and `apt`, add --rpms DIR, or choose another --base."
            if kind is HostError
            else "Fix the cause, then run this command again. Paths under /build are in the container."
        )
        return kind(f"{self.name} could not {title}", hint)


def _step_reader(task: Task) -> Callable[[bytes], None]:
    def observe(chunk: bytes) -> None:
        for number, total, text in _STEP.findall(chunk)[-1:]:
            task.progress(int(number), int(total), clean_line(text)[:80])

    return observe
