"""The `calls` key: verifies at run time that a library function was called. probe.c counts the calls."""

from __future__ import annotations

import os
import re
import shlex
import struct
from collections.abc import Sequence
from pathlib import Path

from kitbuild.checks.outcome import Findings
from kitbuild.core.errors import BuildError
from kitbuild.core.files import remove
from kitbuild.core.report import counted
from kitbuild.formats import wheels
from kitbuild.recipe.model import Call
from kitbuild.runtime.context import StepContext
from kitbuild.trees.index import inside

PROBE = "tests/kitbuild/probe.so"
COUNTS_VARIABLE = "KITBUILD_CALLS"  # names the file that the probe counts in
_WATCH = struct.Struct("=qQ1024s256s256s256s")  # struct watch of probe.c
# The flags of probe.c. CROWDED: it ran out of slots. SEVERAL: more than one library has the function.
_STARTED, _LOADED, _EXPORTED, _CROWDED, _SEVERAL = 1, 2, 4, 8, 16
# Counting stops here, so that threads do not contend for the counter while a speed is measured.
_MAX_COUNT = 10_000
_LIST_SEPARATORS = re.compile(r"[\s:,$]")  # LD_PRELOAD and QEMU_SET_ENV have no way to quote these


def install_probe(kit: Path, context: StepContext) -> None:
    probe = kit / PROBE
    if probe.exists():
        return
    probe.parent.mkdir(parents=True, exist_ok=True)
    # For a reproducible probe: none of the recipe's flags, and nothing that records a path or a time.
    flags = ["-std=gnu11", "-O1", "-shared", "-fPIC", "-s", "-Wl,-z,now", "-Wl,--build-id=none"]
    source = Path(__file__).with_name("probe.c")
    ended = context.run([*shlex.split(context.env["CC"]), *flags, source, "-o", probe], writable=[kit])
    if not ended.ok:
        raise BuildError(
            f"cannot compile the probe for `calls`: {context.env['CC']} {ended}",
            "It needs GCC or Clang for x86_64 or aarch64, with glibc's headers.",
            log=str(context.log),
        )


class CallCounter:
    """Counts calls in all processes that are started with `env`, through a file that they share."""

    def __init__(self, calls: Sequence[Call], kit: Path, context: StepContext) -> None:
        self.env: dict[str, str] = {}
        self.writable: list[Path] = []
        self._calls, self._kit, self._probe, self._context = calls, kit, kit / PROBE, context
        self._file = context.scratch / ".calls"
        self._link_dir: Path | None = None

    def __enter__(self) -> CallCounter:
        if self._calls and self._probe.is_file():
            self._file.write_bytes(b"".join(_pack_watch(call) for call in self._calls))
            self.writable.append(self._context.scratch)
            self.env = {COUNTS_VARIABLE: str(self._file), **self._preload(self._preloadable_path())}
        return self

    def __exit__(self, *error: object) -> None:
        if self._link_dir:
            remove(self._link_dir)

    def _preloadable_path(self) -> Path:
        if not _LIST_SEPARATORS.search(str(self._probe)):
            return self._probe
        import tempfile

        parent = "/tmp" if _LIST_SEPARATORS.search(tempfile.gettempdir()) else None
        self._link_dir = Path(tempfile.mkdtemp(prefix="kitbuild-", dir=parent))
        self.writable.append(self._link_dir)
        (self._link_dir / "probe.so").symlink_to(self._probe)
        return self._link_dir / "probe.so"

    def _preload(self, probe: Path) -> dict[str, str]:
        env = self._context.env
        preload = ":".join(filter(None, [env.get("LD_PRELOAD"), str(probe)]))
        if not self._context.runner:
            return {"LD_PRELOAD": preload}
        # Preload only in emulated programs: the host's loader warns about a library for another architecture.
        settings = [env.get("QEMU_SET_ENV"), f"LD_PRELOAD={preload}", "KITBUILD_CALLS_EMULATED=1"]
        return {"QEMU_SET_ENV": ",".join(filter(None, settings))}

    def evaluate(self, findings: Findings) -> None:
        if not self._calls:
            return
        if not self.env or not self._file.is_file():
            lost = "the script deleted the counter file" if self.env else f"the kit has no {PROBE}"
            findings.problems.append(f"calls cannot be counted: {lost}")
            return
        findings.details["calls"] = []
        for call, watch in zip(self._calls, _WATCH.iter_unpack(self._file.read_bytes())):
            remaining, seen = watch[:2]
            path, other_library = (name.partition(b"\0")[0].decode(errors="replace") for name in watch[-2:])
            loaded, path = os.path.basename(path), self._shown(path)
            count = _limit(call) - max(remaining, 0)
            findings.details["calls"].append(
                {
                    "function": call.function,
                    "library": call.library,
                    "file": loaded or None,
                    "path": path or None,
                    "count": count,
                }
            )
            if count < call.min:
                findings.problems.append(_explain_too_few_calls(call, count, seen, loaded, other_library))
            elif call.origin == "kit" and not self._is_in_kit(path):
                findings.problems.append(
                    f"{call.function} was called in {path}, which is not the kit's library"
                )
            elif call.origin == "kit" and seen & _SEVERAL:
                findings.problems.append(
                    f"{call.function} was counted in {path} and in another {call.library}"
                )
            else:
                times = ("at least " if remaining <= 0 else "") + counted(count, "time")
                findings.proved.append(f"{call.function} of {loaded} called {times} ({path})")

    def _shown(self, path: str) -> str:
        """A path in the kit starts with $OUT, because the kit is moved after its checks."""
        if "/" not in path:  # the probe of a kit from release 0.1.0 records only the name
            return path
        kit = self._context.env["OUT"]
        name = inside(os.path.relpath(path, kit)) or inside(os.path.relpath(os.path.realpath(path), kit))
        return f"$OUT/{name}" if name else os.path.normpath(path)

    def _is_in_kit(self, path: str) -> bool:
        """Also true for a library that was installed from one of the kit's wheels."""
        _, is_installed, name = path.partition("-packages/")
        for file in self._kit.rglob("*.whl") if is_installed else ():
            with wheels.opened(file) as wheel:
                if name in map(wheels.installed_path, wheel.namelist()):
                    return True
        return path.startswith("$OUT/")


def _limit(call: Call) -> int:
    return max(call.min, _MAX_COUNT)


def _pack_watch(call: Call) -> bytes:
    library = os.path.basename(call.library) + "*"
    return _WATCH.pack(_limit(call), 0, call.function.encode()[:1023], library.encode()[:255], b"", b"")


def _explain_too_few_calls(call: Call, count: int, seen: int, loaded: str, other_library: str) -> str:
    if seen & _CROWDED:
        return f"'{call.function}' matches too many functions of {loaded} to count their calls"
    if count:
        return (
            f"{call.function} of {loaded} was called {counted(count, 'time')}; expected at least {call.min}"
        )
    if not seen & _STARTED:
        cause = "no program loaded the probe; run a dynamically linked program, and start it with $RUNNER"
    elif not seen & _LOADED:
        cause = "no such library was loaded"
    elif not seen & _EXPORTED:
        cause = f"{loaded} exports no such function"
    else:
        cause = f"{loaded} was only loaded"
    also = f"; {other_library} has a function of that name" if other_library else ""
    return f"{call.function} of {call.library} was never called: {cause}{also}"
