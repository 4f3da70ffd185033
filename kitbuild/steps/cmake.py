"""The `cmake` step."""

from __future__ import annotations

import glob
import shlex
from pathlib import Path

from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import CMakeStep, ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.steps import commands
from kitbuild.steps.early import ninja
from kitbuild.steps.kind import StepKind

_GENERATORS = {"ninja": "Ninja", "make": "Unix Makefiles"}


class CMakeKind(StepKind[CMakeStep]):
    """Configures, builds and optionally installs a CMake project.

    Example: {cmake: {source: src, install: true}}
    Effect: $OUT/bin/main
    Failure: {cmake: {source: src, targets: missing}}
    """

    def title(self, step: CMakeStep) -> str:
        return f"cmake {step.cmake.source}"

    def required_tools(self, step: CMakeStep) -> list[ToolRequirement]:
        return [
            ToolRequirement(tool="cmake", version=">=3.15"),
            *commands.with_compilers(step.cmake.generator),
        ]

    def survives_kill(self, step: CMakeStep) -> bool:
        # Ninja logs each output once it is complete; make would trust a half-written one by its timestamp.
        return step.cmake.generator == "ninja"

    def run(self, step: CMakeStep, context: StepContext) -> ExitStatus:
        cmake, env = step.cmake, context.env
        source, build = Path(env["WORK"], cmake.source), Path(env["WORK"], cmake.build)
        # CMake's cache would keep the old value of a default that a patch or edit changed. Objects are kept.
        (build / "CMakeCache.txt").unlink(missing_ok=True)
        defines = {**_defaults(env), **cmake.defines}
        flags = {name: f"{env['CPPFLAGS']} {env[name]}".strip() for name in ("CFLAGS", "CXXFLAGS")}

        def call(*arguments: str) -> ExitStatus:
            return commands.run(context, ["cmake", *arguments], env=flags)

        configure = ["-S", str(source), "-B", str(build), "-G", _GENERATORS[cmake.generator]]
        ended = call(
            *configure, "--no-warn-unused-cli", *(f"-D{name}={value}" for name, value in defines.items())
        )
        if ended.ok:
            targets = ["--target", *cmake.targets] if cmake.targets else []
            order = ninja.patched_first(build, cmake.targets, context) if cmake.generator == "ninja" else []
            ended = call("--build", str(build), "--parallel", env["JOBS"], *targets, *order)
        return call("--install", str(build)) if ended.ok and cmake.install else ended


def _defaults(env: dict[str, str]) -> dict[str, str]:
    return {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": env["OUT"],
        "CMAKE_INSTALL_LIBDIR": "lib",
        "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
        "CMAKE_INSTALL_RPATH": "$ORIGIN/../lib",
        **(cross_defines(env) if commands.is_cross(env) else {}),
    }


def cross_defines(env: dict[str, str]) -> dict[str, str]:
    # On Fedora and openEuler, the host's own libraries are where CMake also looks for the target's.
    # It derives lib64 from lib after it has dropped the ignored directories, so both must be listed.
    host_dirs = ["/usr/lib64", "/lib64", "/usr/lib", "/lib"] if glob.glob("/usr/lib64/libc.so*") else []
    packages = [path for each in host_dirs for path in sorted(glob.glob(f"{each}/cmake/*"))]
    return {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": env["ARCH"],
        # The cross compiler's own libraries, such as libm, for find_library.
        "CMAKE_SYSTEM_LIBRARY_PATH": f"/usr/{env['ARCH']}-linux-gnu/lib",
        "CMAKE_CROSSCOMPILING_EMULATOR": ";".join(shlex.split(env["RUNNER"])),
        "CMAKE_SYSTEM_IGNORE_PATH": ";".join([*host_dirs, *packages]),
    }
