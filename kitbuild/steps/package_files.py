"""The `package_files` step."""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec.structs import replace

from kitbuild.core.process import ExitStatus
from kitbuild.core.templates import render
from kitbuild.recipe.model import PackageFilesStep
from kitbuild.runtime.context import StepContext
from kitbuild.steps.kind import StepKind

_TEMPLATES = Path(__file__).with_name("templates")
_FILTERS = {
    "pc": lambda text: re.sub(r"""[\s"'\\#]""", r"\\\g<0>", text),
    "cmake": lambda text: re.sub(r'["\\$;]', r"\\\g<0>", text),
    "line": lambda text: " ".join(text.split()).replace("#", r"\#"),
}


class PackageFilesKind(StepKind[PackageFilesStep]):
    """Describes the kit's library to pkg-config and CMake, with paths that are relative to the files.

    Example: {package_files: {name: answer, version: "1.2"}}
    Effect: grep -x 'Version. 1.2' "$OUT/lib/pkgconfig/answer.pc"
    """

    reads_work_dir = False

    def title(self, step: PackageFilesStep) -> str:
        return "package files"

    def survives_kill(self, step: PackageFilesStep) -> bool:
        return True

    def run(self, step: PackageFilesStep, context: StepContext) -> ExitStatus:
        package, name = step.package_files, step.package_files.name
        package = replace(
            package, libraries=package.libraries or [name], target=package.target or f"{name}::{name}"
        )
        files = {"package.pc": f"lib/pkgconfig/{name}.pc"}
        if package.cmake:
            files.update(
                {end: f"lib/cmake/{name}/{name}-{end}" for end in ("config.cmake", "config-version.cmake")}
            )
        for template, path in files.items():
            text = render(_TEMPLATES / template, _FILTERS, package=package)
            file = Path(context.env["OUT"], path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)  # an installed one may be a link, or read-only
            file.write_bytes(os.fsencode(text))
            file.chmod(0o644)
            context.log_line(f"wrote {path}")
        return ExitStatus(0)
