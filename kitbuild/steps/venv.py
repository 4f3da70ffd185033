"""The `venv` step."""

from __future__ import annotations

from kitbuild.core.errors import RecipeError
from kitbuild.core.files import read_cached_json, remove, write_json
from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import ToolRequirement, VenvStep
from kitbuild.runtime import venvs
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.kind import PythonEnv
from kitbuild.runtime.wheelhouse import is_wheel_file
from kitbuild.steps.kind import StepKind

_RECORD = "kitbuild.json"


class VenvKind(StepKind[VenvStep]):
    """Creates a virtual environment in ${WORK}/venv, and puts it first on PATH for later steps.

    Example: {venv: {install: demo-lib}}
    Effect: python -c "import demo_lib"
    Failure: {venv: {install: missing}}
    """

    def required_tools(self, step: VenvStep) -> list[ToolRequirement]:
        return [venvs.requirement(step.venv.python)]

    def python_env(self, step: VenvStep) -> PythonEnv:
        return PythonEnv(step.venv.python, step.venv.install, needs_packages=bool(step.venv.install))

    def survives_kill(self, step: VenvStep) -> bool:
        return True  # an environment that was not recorded as complete is recreated

    def extend_env(self, step: VenvStep, env: dict[str, str]) -> None:
        env.update(venvs.activated(venvs.shared_dir(env), env))

    def run(self, step: VenvStep, context: StepContext) -> ExitStatus:
        directory = venvs.shared_dir(context.env)
        record = directory / _RECORD
        if not record.exists() and any(directory.glob("[!.]*")):
            raise RecipeError(
                f"the venv step needs {directory}, which is already in use",
                "Rename that source or directory.",
            )
        environment = venvs.Environment(directory, step.venv.python, context)
        version = environment.interpreter.version
        pins = [dict(each.wheelhouse.pins) for each in context.packages]
        wanted = [str(context.cwd / entry) if is_wheel_file(entry) else entry for entry in step.venv.install]
        before = read_cached_json(record) or {}
        # The package lists of earlier venv steps, which do not run again when this one is resumed.
        lists: list[list[str]] = before["lists"] if before.get("python") == version else []
        has_files = any(map(is_wheel_file, wanted)) or any(each.from_needs for each in context.packages)
        is_pinned_alike = before.get("pins", [])[: len(pins)] == pins
        if wanted in lists and before["whole"] and is_pinned_alike and not has_files:
            context.log_line("The environment is up to date.")  # so its headers keep their timestamps
            return ExitStatus(0)

        write_json(record, {"python": version, "lists": lists, "whole": False})
        for entry in set(directory.iterdir()) - {record}:
            remove(entry)
        lists = lists if wanted in lists else [*lists, wanted]
        ended = environment.create(with_pip=True)
        for entries in lists:
            if ended.ok:
                ended = environment.install(entries, context.cwd)
        if ended.ok:
            write_json(record, {"python": version, "lists": lists, "pins": pins, "whole": True})
        return ended
