"""The `make` step."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kitbuild.core.process import ExitStatus
from kitbuild.host import environment
from kitbuild.recipe.model import MakeStep, ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.steps import commands, staging
from kitbuild.steps.kind import StepKind

_USUAL_COMPILERS = {"CC": ("cc", "gcc"), "CXX": ("c++", "g++")}
_FLAGS = {"CC": "CFLAGS", "CXX": "CXXFLAGS"}
# The flags come last, so that the project's own directories are searched first.
_WRAPPER = """\
#!/bin/sh
case " $* " in *{cppflags_text}*) ;; *) set -- "$@" {cppflags} ;; esac
case " $* " in *{cflags_text}*) ;; *) set -- "$@" {cflags} ;; esac
case " $* " in
  *{ldflags_text}* | *" -"[cESMr]" "* | *" -MM "*) ;;
  *" -o"*) set -- "$@" {ldflags} ;;
esac
PATH={path} exec {compiler} "$@"
"""


class MakeKind(StepKind[MakeStep]):
    """Builds and optionally installs a project that has a plain makefile.

    Example: {make: {install: true}, in: src}
    Effect: $OUT/bin/main
    Failure: {make: {targets: missing}, in: src}
    """

    def title(self, step: MakeStep) -> str:
        return f"make {step.directory}".strip()

    def required_tools(self, step: MakeStep) -> list[ToolRequirement]:
        return commands.with_compilers("make", *(staging.TOOLS if step.make.install else []))

    def run(self, step: MakeStep, context: StepContext) -> ExitStatus:
        variables = {**_defaults(context.env, install=step.make.install), **step.make.variables}
        context, variables = _with_flags_enforced(context, variables)
        make = ["make", *(f"{name}={value}" for name, value in variables.items())]
        ended = build(context, make, step.make.targets)
        if not (ended.ok and step.make.install):
            return ended
        _require_install_into_kit(context, make)
        return install(context, make)


def build(context: StepContext, make: Sequence[str], targets: Sequence[str] = ()) -> ExitStatus:
    """Makes the targets one after another: in parallel, `clean all` would be a race."""
    for goal in [[target] for target in targets] or [[]]:
        ended = commands.run(context, [*make, f"-j{context.env['JOBS']}", *goal])
        if not ended.ok:
            break
    return ended


def install(context: StepContext, make: Sequence[str]) -> ExitStatus:
    """Runs one job only, because few install rules are safe in parallel."""
    return staging.install(context, _install_command(context, make))


def _install_command(context: StepContext, make: Sequence[str]) -> list[str]:
    # A DESTDIR in the recipe's variables comes later, and so it wins.
    return [make[0], f"DESTDIR={staging.directory(context)}", *make[1:], "install"]


def _defaults(env: Mapping[str, str], *, install: bool) -> dict[str, str]:
    """Only the command line overrides `CC = gcc`. Without need, that would lose the flags in such a line."""
    chosen = {name: env[name] for name, usual in _USUAL_COMPILERS.items() if env[name] not in usual}
    # The build gets the prefix too: it may write it into a pkg-config file.
    return {**chosen, **({"PREFIX": env["OUT"], "prefix": env["OUT"]} if install else {})}


def _with_flags_enforced(
    context: StepContext, variables: dict[str, str]
) -> tuple[StepContext, dict[str, str]]:
    """Many makefiles ignore the flags in the environment, so scripts in front of the compilers add them."""
    env, wrappers, variables = context.env, context.scratch / "compilers", dict(variables)
    # kitbuild's own -O2 must not override the makefile's choice, nor `env` the step's `variables`.
    chosen = [
        name for name in _FLAGS.values() if env[name] != environment.FIXED[name] and name not in variables
    ]
    if not (chosen or env["CPPFLAGS"] or env["LDFLAGS"]):
        return context, variables
    wrappers.mkdir()
    for name, usual in _USUAL_COMPILERS.items():
        flags = {}
        for field, variable in ("cppflags", "CPPFLAGS"), ("cflags", _FLAGS[name]), ("ldflags", "LDFLAGS"):
            words = commands.split(context, variable) if field != "cflags" or variable in chosen else []
            words = [word for word in words if "$" not in word]  # only make can expand those
            flags[field], flags[f"{field}_text"] = shlex.join(words), shlex.quote(f" {' '.join(words)} ")
        program, space, arguments = variables.get(name, "").partition(" ")
        for each in [program] if program else usual:
            if compiler := shutil.which(each, path=env["PATH"]):
                script = _WRAPPER.format(
                    **flags, path=shlex.quote(env["PATH"]), compiler=shlex.quote(compiler)
                )
                wrapper = wrappers / os.path.basename(each)
                wrapper.write_bytes(os.fsencode(script))
                wrapper.chmod(0o755)
                if program:
                    variables[name] = f"{wrapper.name}{space}{arguments}"
    return replace(context, env={**env, "PATH": f"{wrappers}{os.pathsep}{env['PATH']}"}), variables


def _require_install_into_kit(context: StepContext, make: Sequence[str]) -> None:
    """A makefile that knows neither PREFIX nor DESTDIR would install onto the host."""
    trial = replace(context, log=context.scratch / "dry-run.log", on_output=None)
    ended = trial.run([*_install_command(context, make), "--dry-run", "--no-print-directory"])
    planned = os.fsdecode(trial.log.read_bytes())
    if ended.ok and context.env["OUT"] not in planned and str(staging.directory(context)) not in planned:
        context.log_line(planned)
        raise commands.error(
            context,
            "`make install` would not install into the kit: it uses neither PREFIX, prefix nor DESTDIR",
            "Set the makefile's own variable to ${OUT} in `variables`, or use `artifacts`.",
        )
