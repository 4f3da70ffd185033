"""The `autotools` step."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import Autotools, AutotoolsStep, ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.steps import commands, make, staging
from kitbuild.steps.kind import StepKind

_GENERATORS = ["autoreconf", "automake", "libtoolize"]


class AutotoolsKind(StepKind[AutotoolsStep]):
    """Configures, builds and optionally installs a project that has a `configure` script.

    Example: {autotools: {source: src, install: true}}
    Effect: $OUT/bin/main
    Failure: {autotools: {source: src, reconf: true}}
    """

    def title(self, step: AutotoolsStep) -> str:
        return f"autotools {step.autotools.source}"

    def required_tools(self, step: AutotoolsStep) -> list[ToolRequirement]:
        # Without pkg-config, `configure` would silently leave features out.
        tools = ["make", "pkg-config", "$AR"]
        tools += _GENERATORS if step.autotools.reconf else []
        return commands.with_compilers(*tools, *(staging.TOOLS if step.autotools.install else []))

    def run(self, step: AutotoolsStep, context: StepContext) -> ExitStatus:
        settings = step.autotools
        source = commands.source_dir(context, settings.source)
        build = Path(context.env["WORK"], settings.build) if settings.build else source
        build.mkdir(parents=True, exist_ok=True)
        context = replace(context, cwd=build)
        if settings.reconf:
            ended = commands.run(context, ["autoreconf", "--force", "--install"], cwd=source)
            if not ended.ok:
                return ended
        else:
            _require_current_configure(context, source)
        earlier = _makefiles(build)
        ended = commands.run(context, _configure_command(settings, source, context))
        if ended.ok and earlier and earlier != _makefiles(build):
            # make does not notice that the objects were compiled with other flags.
            ended = commands.run(context, ["make", "clean"])
        if ended.ok:
            ended = make.build(context, ["make"])
        return make.install(context, ["make"]) if ended.ok and settings.install else ended


def _configure_command(settings: Autotools, source: Path, context: StepContext) -> list[str]:
    env, script = context.env, source / "configure"
    # A relative path keeps the work directory out of the compiled files.
    command = [os.path.join(os.path.relpath(source, context.cwd), "configure")]
    if not os.access(script, os.X_OK):  # as from a zip archive
        command.insert(0, "bash")
    command.append(f"--prefix={env['OUT']}")
    # A script that was written by hand may refuse the options that it does not know.
    text = script.read_bytes()
    if b"--libdir" in text:
        command.append(f"--libdir={env['OUT']}/lib")
    if b"--host" in text and commands.is_cross(env):
        command.append(f"--host={env['ARCH']}-linux-gnu")
        command += [f"--build={env['HOST_ARCH']}-linux-gnu"] if b"--build" in text else []
    for argument in settings.args:
        # Such an argument would replace the macros and search paths in the environment.
        name, _, value = argument.partition("=")
        adds_to_env = name in ("CPPFLAGS", "LDFLAGS") and env[name]
        command.append(f"{name}={env[name]} {value}" if adds_to_env else argument)
    return command


def _makefiles(build: Path) -> dict[Path, bytes]:
    """The makefiles that an earlier `configure` wrote."""
    is_configured = (build / "config.status").exists()
    return {file: file.read_bytes() for file in build.rglob("Makefile") if is_configured and file.is_file()}


def _require_current_configure(context: StepContext, source: Path) -> None:
    if not (source / "configure").is_file():
        can_generate = any((source / name).exists() for name in ("configure.ac", "configure.in"))
        hint = "Add `reconf: true` to generate it." if can_generate else "Correct `source`."
        raise commands.error(context, f"there is no configure script in '{source.name}'", hint)
    for path in _patched_inputs(context, source):
        message = f"a patch changes {path}, but not the file that is generated from it"
        raise commands.error(context, message, "Add `reconf: true`, so that the patch takes effect.")


def _patched_inputs(context: StepContext, source: Path) -> Iterator[str]:
    """The patched inputs of autoconf and automake whose outputs are not patched."""
    patched = {Path(context.env["WORK"], path): path for path in context.patched}
    for file, path in patched.items():
        if file.name in ("configure.ac", "configure.in"):
            output = file.with_name("configure")
        elif file.suffix == ".m4" and (file.parent == source or file.parent.name == "m4"):
            output = source / "configure"
        elif file.suffix == ".am":
            output = file.with_name("Makefile.in")
        else:
            continue
        if file.is_relative_to(source) and output not in patched:
            yield path
