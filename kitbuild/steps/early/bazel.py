"""Compiles patched files first in a Bazel build. Bazel has no way to set the order, so it runs twice."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

from kitbuild.core.process import ExitStatus
from kitbuild.runtime.context import StepContext
from kitbuild.steps.early.trial import compile_first, patched_code

_REPOSITORY = "kitbuild_patched"
# With these flags, Bazel may not build the targets' default outputs.
_OTHER_OUTPUTS = ("--output_groups", "--compile_one_dependency")


def compile_patched(context: StepContext, build: Callable[..., ExitStatus]) -> ExitStatus:
    """Compiles the patched files, and fails only if the full build is certain to fail too.

    `build` runs Bazel with extra options.
    """
    patched: dict[str, list[str]] = {}
    for path in patched_code(context):
        patched.setdefault(os.path.basename(path), []).append(path)
    if not patched:
        return ExitStatus(0)
    directory, events = context.scratch / _REPOSITORY, context.scratch / "events.json"
    directory.mkdir()
    aspect = Path(__file__).with_name("patched.bzl").read_text(encoding="utf-8")
    text = f"{aspect}\nPATCHED = {json.dumps(patched, ensure_ascii=False)}\n"
    for name, content in {"WORKSPACE": "", "BUILD": "", "patched.bzl": text}.items():
        (directory / name).write_bytes(os.fsencode(content))
    options = [
        f"--override_repository={_REPOSITORY}={directory}",
        f"--aspects=@{_REPOSITORY}//:patched.bzl%patched",
        "--output_groups=patched",
        f"--build_event_json_file={events}",
    ]
    return compile_first(context, lambda: build(*options), is_fatal=lambda: _is_fatal(events, options))


def _is_fatal(file: Path, own_options: list[str]) -> bool:
    """Whether an action that the full build needs has failed. The aspect may cause any other failure."""
    lines = file.read_bytes().splitlines() if file.exists() else []
    # Bazel reports only the actions that fail.
    if not any(line.startswith(b'{"id":{"actionCompleted"') for line in lines):
        return False
    parsed = next(json.loads(line) for line in lines if line.startswith(b'{"id":{"optionsParsed"'))
    others = set(parsed["optionsParsed"]["cmdLine"]) - set(own_options)  # from .bazelrc too
    return not any(option.startswith(_OTHER_OUTPUTS) for option in others)
