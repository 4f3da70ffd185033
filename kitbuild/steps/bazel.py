"""The `bazel` step."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError
from kitbuild.core.files import key_of, sha256_file, write_atomically
from kitbuild.core.process import ExitStatus
from kitbuild.core.stored_keys import masked_for_key
from kitbuild.host import environment, facts, tools
from kitbuild.recipe.model import Bazel, BazelStep, ToolRequirement
from kitbuild.recipe.variables import for_display
from kitbuild.runtime.config import load_config
from kitbuild.runtime.context import StepContext
from kitbuild.steps.define import preprocessor_flags
from kitbuild.steps.early.bazel import compile_patched
from kitbuild.steps.kind import Prefetcher, StepKind

_FLAG_OPTIONS = {"CFLAGS": "--conlyopt", "CXXFLAGS": "--cxxopt", "LDFLAGS": "--linkopt"}
# Bazel's embedded Java has its own trust store, without the certificate authorities added on this host.
_TRUST_STORES = ("/etc/pki/ca-trust/extracted/java/cacerts", "/etc/ssl/certs/java/cacerts")
_HTTP_URL = re.compile(r"https?://")


class _RepositoryPrefetcher(Prefetcher[BazelStep]):
    """Fills Bazel's repository cache, which stores only downloads that declare a checksum."""

    tool = "Bazel"
    file_names = r"content_addressable/[a-z0-9]{1,16}/[0-9a-f]{1,128}/(file|id-[0-9a-f]{1,128})"
    offline_hint = (
        "Bazel caches only downloads that declare a checksum, and nothing that it fetches with git or pip. "
        "Add a sha256 with a patch, or make the download a source and pass --override_repository."
    )

    def key(self, step: BazelStep) -> str:
        # `args` is left out: it contains host paths more often than it affects the downloads.
        return key_of(masked_for_key(for_display([step.directory, step.bazel.targets, step.bazel.defines])))

    def directory(self, cache: Cache) -> Path:
        return cache.area("bazel") / "repository"

    def count(self, files: Iterable[str]) -> int:
        return sum(name.endswith("/file") for name in files)

    def fetch(self, step: BazelStep, context: StepContext, directory: Path) -> ExitStatus:
        # Use a new output root: Bazel does not fetch the archive of a repository that is already unpacked.
        root = context.scratch / "bazel"
        options = ["--nobuild", "--experimental_convenience_symlinks=ignore"]
        return _build(step.bazel, context, directory.absolute(), options, root=root)


class BazelKind(StepKind[BazelStep]):
    """Builds Bazel targets, with kitbuild's caches and without a server.

    Example: {bazel: {targets: "//:main"}, in: src}
    Effect: src/bazel-bin/main
    Failure: {bazel: {targets: "//:missing"}, in: src}
    """

    prefetcher: Prefetcher[BazelStep] = _RepositoryPrefetcher()

    def title(self, step: BazelStep) -> str:
        return f"bazel {' '.join(step.bazel.targets[:1])}".strip()

    def required_tools(self, step: BazelStep) -> list[ToolRequirement]:
        program = for_display(step.bazel.program)
        if os.sep in program and not os.path.isabs(program):  # the build itself provides Bazel
            return [ToolRequirement(tool="$CC")]
        hint = "Get Bazel from https://github.com/bazelbuild/bazel/releases and put it on PATH."
        return [ToolRequirement(tool=program, hint=hint), ToolRequirement(tool="$CC")]

    def preflight(self, step: BazelStep, work: Path) -> None:
        _require_supported_path(work)

    def survives_kill(self, step: BazelStep) -> bool:
        return True  # Bazel validates an output by its recorded checksum, not by its timestamp

    def run(self, step: BazelStep, context: StepContext) -> ExitStatus:
        repository, disk = self.prefetcher.directory(context.cache), context.cache.area("bazel") / "disk"
        options = [*_job_options(step.bazel, context), *_cache_options(step.bazel, context, disk)]

        def build(*more: str) -> ExitStatus:
            return _build(step.bazel, context, repository, [*options, *more], writable=[disk])

        # Compiling patched files first costs a second Bazel start, so do it only until one build succeeds.
        finished = _output_root(context) / f"finished-{key_of(step.bazel.targets, str(context.cwd))[:16]}"
        ended = ExitStatus(0) if finished.exists() else compile_patched(context, build)
        if ended.ok and (ended := build()).ok:
            write_atomically(finished, b"")
        return ended


def _require_supported_path(work: Path) -> None:
    if " " in str(work) or not str(work).isascii():
        raise HostError(
            f"Bazel cannot work in a path with spaces or non-ASCII characters, such as {work}",
            "Set KITBUILD_HOME to a path without such characters.",
        )


def _build(
    bazel: Bazel,
    context: StepContext,
    repository_cache: Path,
    options: Sequence[str],
    *,
    root: Path | None = None,
    writable: Sequence[Path] = (),
) -> ExitStatus:
    work = Path(context.env["WORK"])
    _require_supported_path(work)
    mirrors = [rule for rule in load_config().mirror_rules() if all(map(_HTTP_URL.match, rule))]
    command = [
        str(work / bazel.program) if os.sep in bazel.program else bazel.program,
        *("--batch", "--nohome_rc", "--nosystem_rc", f"--output_user_root={root or _output_root(context)}"),
        *_trust_store_options(),
        *("build", "--color=no", "--curses=no", "--compilation_mode=opt"),
        f"--repository_cache={repository_cache}",
        *(["--experimental_repository_disable_download"] if context.offline else []),
        *_mirror_options(mirrors, context.scratch / "downloader.cfg"),
        *options,
        *_compiler_options(bazel, context),
        *(f"--define={name}={value}" for name, value in bazel.defines.items()),
        *bazel.args,
        *("--", *bazel.targets),
    ]
    context.log_line(f"$ {shlex.join(command)}")
    env = {
        "PATH": _path(context),
        "CC": _compiler(context),
        "TMPDIR": str(_marked_tmpdir(context)),
        # Bazel prints URLs that fail. Credentials in a command's environment are masked in its log.
        "KITBUILD_MIRRORS": " ".join(mirror for _, mirror in mirrors),
    }
    return context.run(command, env=env, writable=[repository_cache, *writable])


def _output_root(context: StepContext) -> Path:
    return Path(context.env["WORK"]).parent / "bazel"


def _path(context: StepContext) -> str:
    return context.path_without_ccache or context.env["PATH"]  # ccache cannot write in Bazel's sandbox


def _compiler(context: StepContext) -> str:
    """The value of CC for Bazel. A cross compiler gets a wrapper that selects the target's linker.

    Bazel makes the compiler look for a linker in the compiler's directory, where it would find the host's.
    """
    env = context.env
    path = shutil.which(env["CC"], path=_path(context))
    if env["ARCH"] == env["HOST_ARCH"] or not path:
        return env["CC"]
    linker = process.capture([path, "-print-prog-name=ld"], env=env, timeout=60).text
    wrapper = Path(env["WORK"]).parent / "bin" / "bazel" / os.path.basename(path)
    flags = [f"-B{os.path.dirname(os.path.normpath(linker))}"] if os.path.isabs(linker) else []
    tools.write_wrapper(wrapper, tools.Tool(path), flags=flags)
    return str(wrapper)


def _marked_tmpdir(context: StepContext) -> Path:
    """A TMPDIR whose name contains the process mark, to find actions that survive a SIGKILL.

    Actions run in their own sessions. TMPDIR is the only variable that reaches them and is in no cache key.
    """
    directory = context.scratch / f"{process.MARK}={context.mark}"
    directory.mkdir(exist_ok=True)
    return directory


def _job_options(bazel: Bazel, context: StepContext) -> list[str]:
    jobs = local = int(context.env["JOBS"])
    memory = facts.memory_gb()
    if bazel.memory_per_job_gb * jobs > memory:
        local = max(1, int(memory / bazel.memory_per_job_gb))
        context.log_line(f"Jobs on this host: {local}, not {jobs}, because it has {memory:.0f} GB of memory.")
    if bazel.remote_executor and not context.offline:
        return [f"--jobs={jobs}", f"--local_cpu_resources={local}"]
    return [f"--jobs={local}"]


def _cache_options(bazel: Bazel, context: StepContext, disk_cache: Path) -> list[str]:
    """The cache and remote execution flags. An empty value overrides the workspace's .bazelrc."""
    options = [f"--disk_cache={disk_cache if context.compiler_caches else ''}"]
    if context.offline:
        return [*options, "--remote_cache=", "--remote_executor="]
    if bazel.remote_executor:
        options.append(f"--remote_executor={bazel.remote_executor}")
    if not context.compiler_caches:  # an executor is a cache too
        return [*options, "--remote_cache=", "--noremote_accept_cached"]
    return [*options, f"--remote_cache={bazel.remote_cache}"] if bazel.remote_cache else options


def _compiler_options(bazel: Bazel, context: StepContext) -> list[str]:
    env, tuned_mark = context.env, Path(context.env["WORK"]).parent / tools.TUNED_MARK
    if _rc_files_ask_for_tuning(bazel, context.cwd):
        tuned_mark.touch()
    # Bazel's caches identify the compiler only by its path, and would return stale objects after an upgrade.
    identity = f"KITBUILD_COMPILER={_compiler_identity(context)}"
    identity += f"-{facts.tuning().key[:16]}" if tuned_mark.exists() else ""
    options = [f"--action_env={identity}", f"--host_action_env={identity}"]
    options += [f"--copt={flag}" for flag in preprocessor_flags(env)]
    for name, option in _FLAG_OPTIONS.items():
        # The default, -O2, is also Bazel's, and here it would override a workspace's own -O3.
        if env[name] != environment.FIXED[name]:
            options += [f"{option}={flag}" for flag in shlex.split(env[name])]
    return options


def _rc_files_ask_for_tuning(bazel: Bazel, workspace: Path) -> bool:
    """Whether a line that applies to this build has a flag like -march=native."""
    texts = (file.read_text(errors="replace") for file in workspace.glob("*bazelrc*") if file.is_file())
    lines = [line.partition("#")[0].split() for text in texts for line in text.splitlines()]
    flags, sections, done = list(bazel.args), {"common", "build"}, set[str]()
    while sections := sections - done:
        done |= sections
        flags += [flag for line in lines if line and line[0] in sections for flag in line[1:]]
        configs = re.findall(r"--config[= ](\S+)", " ".join([*flags, "--config=linux"]))
        sections = {f"{command}:{name}" for command in ("common", "build") for name in configs}
    return any(tools.TUNING_FLAG in flag for flag in flags)


def _compiler_identity(context: StepContext) -> str:
    env = {**context.env, "PATH": _path(context)}
    compiler = shutil.which(env["CC"], path=env["PATH"])
    if not compiler:
        return "none"
    version = process.capture([compiler, "--version"], env=env, timeout=60).text
    return key_of(version, sha256_file(compiler))[:16]


def _trust_store_options() -> list[str]:
    stores = [store for store in _TRUST_STORES if os.access(store, os.R_OK)]
    return [f"--host_jvm_args=-Djavax.net.ssl.trustStore={store}" for store in stores[:1]]


def _mirror_options(mirrors: Sequence[tuple[str, str]], file: Path) -> list[str]:
    """The flags for mirrors. Bazel tries, in order, every rule that matches a URL without its scheme."""
    if not mirrors:
        return []
    lines = []
    for prefix, mirror in mirrors:
        pattern = re.escape(prefix.partition("://")[2].replace(" ", "%20"))
        replacement = re.sub(r"[$\\]", r"\\\g<0>", mirror.replace(" ", "%20"))
        lines.append(f"rewrite {pattern}(.*) {replacement}$1\n")
    file.write_text("".join([*lines, "rewrite (.*) $1\n"]), encoding="utf-8")
    return [f"--experimental_downloader_config={file}"]
