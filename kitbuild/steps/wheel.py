"""The `wheel` step."""

from __future__ import annotations

import os
import re
import shutil
import site
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kitbuild.core.files import fresh_dir
from kitbuild.core.process import ExitStatus
from kitbuild.formats import wheels
from kitbuild.host.buildenv import LIBRARY_DIRS
from kitbuild.host.toolchain import sysroots_of
from kitbuild.recipe.model import ToolRequirement, WheelStep
from kitbuild.runtime import venvs
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.kind import PythonEnv
from kitbuild.steps import commands, wheel_cross
from kitbuild.steps.kind import StepKind
from kitbuild.steps.wheel_backend import Backend, CommandFailed

_COMPILER_ERROR = re.compile(r"\S+: (fatal )?error: ")  # also the linker's


class WheelKind(StepKind[WheelStep]):
    """Builds a Python project's wheel with pypa's build, and optionally repairs it with auditwheel.

    Example: {wheel: {source: src}}
    Effect: ls $OUT/wheels/sample-1.0+kb.0.0.*.whl
    Failure: {wheel: {source: src, settings: {fail: "yes"}}}
    """

    def title(self, step: WheelStep) -> str:
        return f"wheel {step.wheel.source}"

    def required_tools(self, step: WheelStep) -> list[ToolRequirement]:
        for_repair = [ToolRequirement(tool="patchelf", version=">=0.14")] if step.wheel.repair else []
        return [venvs.requirement(step.wheel.python), *commands.with_compilers("$RUNNER"), *for_repair]

    def python_env(self, step: WheelStep) -> PythonEnv:
        wheel = step.wheel
        return PythonEnv(wheel.python, wheel.requires, needs_packages=True, project=wheel.source)

    def run(self, step: WheelStep, context: StepContext) -> ExitStatus:
        context = _without_venv(context)
        try:
            backend = Backend(step.wheel, context)
            backend.install_requirements()
            wheel = backend.build()
        except CommandFailed as failure:
            return failure.status
        _warn_of_fallback(context)
        if commands.is_cross(context.env):
            wheel_cross.require_target(wheel, context)
        wheel = wheels.add_local_version(wheel, _local_version(step, context))
        if step.wheel.repair and not wheel.stem.endswith("-any"):
            repaired = fresh_dir(context.scratch / "repaired")
            ended = _repair(wheel, repaired, context)
            if not ended.ok:
                return ended
            wheel = next(repaired.glob("*.whl"), wheel)
        destination = Path(context.env["OUT"], "wheels")
        destination.mkdir(exist_ok=True)
        shutil.move(wheel, destination / wheel.name)
        context.task.outcome = wheel.name
        return ExitStatus(0)


def _without_venv(context: StepContext) -> StepContext:
    """Hides the environment of an earlier `venv` step, so that only the build requirements are installed."""
    path = venvs.other_path_entries(venvs.shared_dir(context.env), context.env)
    return replace(context, env={**context.env, "PATH": os.pathsep.join(path)})


def _warn_of_fallback(context: StepContext) -> None:
    """A setup.py may take slow Python code if an extension fails, or may only be testing for a feature."""
    with open(context.log, errors="replace") as log:
        if line := next(filter(_COMPILER_ERROR.match, log), ""):
            context.task.warn(f"the wheel may lack an extension, because a compiler failed: {line.strip()}")


def _local_version(step: WheelStep, context: StepContext) -> str:
    """pip compares the parts from the left, and numbers by value. A checksum has no order, so it is last."""
    # Without a letter, a checksum of digits would be a number, and lose its leading zeros.
    return f"kb.{step.wheel.revision}.{context.inputs.patches}.h{context.inputs.key[:8]}"


def _repair(wheel: Path, destination: Path, context: StepContext) -> ExitStatus:
    env = {
        "LD_LIBRARY_PATH": os.pathsep.join(_library_dirs(context)),
        "PYTHONPATH": "",
        "PYTHONUSERBASE": site.getuserbase(),  # kitbuild's auditwheel may be there, and HOME differs
    }
    command = [sys.executable, "-m", "auditwheel", "repair", "--plat=auto", f"--wheel-dir={destination}"]
    return commands.run(context, [*command, str(wheel)], env=env, cwd=context.scratch)


def _library_dirs(context: StepContext) -> list[str]:
    """Where the linker looked. auditwheel searches as the loader does, and could take the host's copy."""
    env = context.env
    flags = commands.split(context, "LDFLAGS")
    found = [flag[2:] or value for flag, value in zip(flags, [*flags[1:], ""]) if flag.startswith("-L")]
    found += [str(Path(each).parent) for each in _path_list(env, "PKG_CONFIG_PATH")]
    found += [*_path_list(env, "LIBRARY_PATH"), *_path_list(env, "LD_LIBRARY_PATH")]
    found += [f"{root}/{each}" for root in (env["OUT"], *sysroots_of(env["ARCH"])) for each in LIBRARY_DIRS]
    return list(dict.fromkeys(filter(os.path.isabs, found)))


def _path_list(env: Mapping[str, str], variable: str) -> list[str]:
    return env.get(variable, "").split(os.pathsep)
