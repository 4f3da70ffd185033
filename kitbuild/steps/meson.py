"""The `meson` step."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from kitbuild.core.files import remove
from kitbuild.core.process import ExitStatus
from kitbuild.host.environment import FIXED
from kitbuild.recipe.model import MesonStep, ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.steps import commands, staging
from kitbuild.steps.kind import StepKind

# Meson ignores these environment variables once the option is set.
_FLAG_OPTIONS = {
    "c_args": ("CPPFLAGS", "CFLAGS"),
    "cpp_args": ("CPPFLAGS", "CXXFLAGS"),
    "c_link_args": ("LDFLAGS",),
    "cpp_link_args": ("LDFLAGS",),
}


class MesonKind(StepKind[MesonStep]):
    """Configures, builds and optionally installs a Meson project.

    Example: {meson: {source: src, install: true}}
    Effect: $OUT/bin/main
    Failure: {meson: {source: src, defines: {buildtype: missing}}}
    """

    def title(self, step: MesonStep) -> str:
        return f"meson {step.meson.source}"

    def required_tools(self, step: MesonStep) -> list[ToolRequirement]:
        # Without pkg-config, Meson would silently leave features out.
        tools = ["ninja", "pkg-config", "$AR", "$RUNNER", *(staging.TOOLS if step.meson.install else [])]
        return [ToolRequirement(tool="meson", version=">=0.55"), *commands.with_compilers(*tools)]

    def survives_kill(self, step: MesonStep) -> bool:
        # Each run configures and installs afresh, and Ninja logs an output only once it is complete.
        return True

    def run(self, step: MesonStep, context: StepContext) -> ExitStatus:
        meson, env = step.meson, context.env
        source, build = commands.source_dir(context, meson.source), Path(env["WORK"], meson.build)
        # Meson would keep the old value of a default that a patch or edit changed. Objects are kept.
        remove(build / "meson-private")
        # The default -O2 would override the build type.
        flags = {name: "" for name in ("CFLAGS", "CXXFLAGS") if env[name] == FIXED[name]}
        options = _options(meson.defines, {**env, **flags})
        setup = [
            "meson",
            "setup",
            str(build),
            str(source),
            *(f"-D{name}={options[name]}" for name in options),
        ]
        if commands.is_cross(env):
            setup += ["--cross-file", str(write_cross_file(context))]
        ended = commands.run(context, setup, env=flags)
        compile_all = ["meson", "compile", "-C", str(build), "-j", env["JOBS"]]
        if ended.ok and meson.targets:
            ended = commands.run(context, [*compile_all, *meson.targets], env=flags)
        if ended.ok and (meson.install or not meson.targets):
            ended = commands.run(context, compile_all, env=flags)
        if ended.ok and meson.install:
            ended = staging.install(context, ["meson", "install", "-C", str(build), "--no-rebuild"])
        return ended


def _options(defines: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    options = {
        "buildtype": "release",
        "prefix": env["OUT"],
        "libdir": "lib",
        "wrap_mode": "nodownload",  # a download would be in no lock file or bundle
        **defines,
    }
    for name in _FLAG_OPTIONS.keys() & defines.keys():
        inherited = " ".join(env[variable] for variable in _FLAG_OPTIONS[name])
        if defines[name].startswith("["):
            items = "".join(f"{word!r}, " for word in shlex.split(inherited))
            options[name] = f"[{items}{defines[name][1:]}"
        else:
            options[name] = f"{inherited} {defines[name]}".strip()
    return options


def write_cross_file(context: StepContext) -> Path:
    """Meson takes the compilers and their flags from the environment."""
    arch = context.env["ARCH"]
    lines = [
        "[binaries]",
        f"exe_wrapper = {context.runner!r}",
        "pkgconfig = 'pkg-config'",
        "pkg-config = 'pkg-config'",  # its name since Meson 1.3
        f"strip = '{arch}-linux-gnu-strip'",
        "[host_machine]",
        "system = 'linux'",
        f"cpu_family = '{arch}'",
        f"cpu = '{arch}'",
        "endian = 'little'",
    ]
    # A later step may run Meson again, so the file must outlive this one.
    file = Path(context.env["HOME"], "meson-cross.ini")
    file.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    return file
