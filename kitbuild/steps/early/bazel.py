"""Builds the objects of patched files first under Bazel, which has no order of its own to set."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

from kitbuild.core.process import ExitStatus
from kitbuild.runtime.context import StepContext
from kitbuild.steps.early.trial import compile_first, patched_code

_REPOSITORY = "kitbuild_patched"
# With these, the build may leave out the targets' own files.
_OTHER_OUTPUTS = ("--output_groups", "--compile_one_dependency")


def compile_patched(context: StepContext, build: Callable[..., ExitStatus]) -> ExitStatus:
    """Ends well unless the whole build is certain to fail. `build` runs Bazel with more options."""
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
    return compile_first(context, lambda: build(*options), is_final=lambda: _is_final(events, options))


def _is_final(file: Path, own_options: list[str]) -> bool:
    """Whether an action failed that the build needs. Any other failure may be the aspect's own."""
    lines = file.read_bytes().splitlines() if file.exists() else []
    # Bazel reports only the actions that fail.
    if not any(line.startswith(b'{"id":{"actionCompleted"') for line in lines):
        return False
    parsed = next(json.loads(line) for line in lines if line.startswith(b'{"id":{"optionsParsed"'))
    others = set(parsed["optionsParsed"]["cmdLine"]) - set(own_options)  # from .bazelrc too
    return not any(option.startswith(_OTHER_OUTPUTS) for option in others)
