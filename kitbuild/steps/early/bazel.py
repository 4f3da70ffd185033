"""Builds the objects of patched files first under Bazel, which has no order of its own to set."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

from kitbuild.commands import Context
from kitbuild.process import Ended
from kitbuild.recipe.model import Bazel
from kitbuild.steps.early.trial import compile_first, patched_code

_REPOSITORY = "kitbuild_patched"
# With these, the build itself makes other files than the targets' own.
_OTHER_OUTPUTS = ("--output_groups", "--nobuild", "--compile_one_dependency", "--aspects")


def compile_patched(bazel: Bazel, context: Context, build: Callable[..., Ended]) -> Ended:
    """Ends well unless the whole build is certain to fail. `build` runs Bazel with more options."""
    patched: dict[str, list[str]] = {}
    for path in patched_code(context):
        patched.setdefault(os.path.basename(path), []).append(path)
    if not patched or any(argument.startswith(_OTHER_OUTPUTS) for argument in bazel.args):
        return Ended(0)
    folder, events = context.scratch / _REPOSITORY, context.scratch / "events.json"
    folder.mkdir()
    aspect = Path(__file__).with_name("patched.bzl").read_text(encoding="utf-8")
    text = f"{aspect}\nPATCHED = {json.dumps(patched, ensure_ascii=False)}\n"
    for name, content in {"WORKSPACE": "", "BUILD": "", "patched.bzl": text}.items():
        (folder / name).write_bytes(os.fsencode(content))
    options = [
        f"--override_repository={_REPOSITORY}={folder}",
        f"--aspects=@{_REPOSITORY}//:patched.bzl%patched",
        "--output_groups=patched",
        f"--build_event_json_file={events}",
    ]
    return compile_first(context, lambda: build(*options), is_final=lambda: _an_action_failed(events))


def _an_action_failed(events: Path) -> bool:
    """Bazel reports only the actions that fail. Any other failure may be the aspect's own."""
    return events.exists() and b'{"id":{"actionCompleted"' in events.read_bytes()
