"""Runs a Python project's build backend through pypa's build, in a virtual environment of its own."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from kitbuild.core.files import fresh_dir, remove
from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import WheelBuild
from kitbuild.runtime import venvs
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.wheelhouse import project_name
from kitbuild.steps import commands, meson, wheel_cross

_JOB_VARIABLES = ("CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS", "MAX_JOBS", "NPY_NUM_BUILD_JOBS")
_MESON_BUILD_DIR = ".mesonpy-build"


class CommandFailed(Exception):
    """The backend or pip failed. The cause is in the log."""

    def __init__(self, status: ExitStatus) -> None:
        super().__init__(f"a command {status}")
        self.status = status


class Backend:
    """The backend of one project. Its commands run in the step's context, with its log and sandbox."""

    def __init__(self, wanted: WheelBuild, context: StepContext) -> None:
        from build import ProjectBuilder

        self._wanted, self._context = wanted, context
        self._source = commands.source_dir(context, wanted.source)
        self._venv = venvs.Environment(context.scratch / "venv", wanted.python, context)
        is_cross = commands.is_cross(context.env)
        self._cross_env = wheel_cross.environment(self._venv.interpreter.path, context) if is_cross else {}
        with self._reporting():
            self._builder = ProjectBuilder(self._source, self._venv.python, self._run_hook)
        self._declared = sorted({*self._builder.build_system_requires, *wanted.requires})

    def install_requirements(self) -> None:
        """Installs what the project declares, and then what the backend asks for."""
        _require_ok(self._venv.create(with_pip=False))
        self._install(self._declared)
        with self._reporting():
            asked = self._builder.get_requires_for_build("wheel", self._settings())
        if asked.difference(self._declared):
            self._install(sorted(asked.union(self._declared)))

    def build(self) -> Path:
        # Meson would keep the old value of a default that a patch or edit changed. Objects are kept.
        remove(self._source / _MESON_BUILD_DIR / "meson-private")
        directory = fresh_dir(self._context.scratch / "built")
        with self._reporting():
            wheel = Path(self._builder.build("wheel", directory, self._settings()))
        if not wheel.is_file():
            message = f"the build backend of '{self._wanted.source}' wrote no wheel"
            raise commands.error(self._context, message, "Look for the cause in the log.")
        return wheel

    def _install(self, requirements: list[str]) -> None:
        pinned = next(reversed(self._context.packages), None)  # a bundle's trial run has none
        if not pinned:
            _require_ok(self._venv.install(requirements, self._source))
        elif not (ended := self._venv.install_pinned(pinned, requirements, self._source)).ok:
            if ended.timed_out:
                raise CommandFailed(ended)
            message = f"the pinned packages do not include all of {', '.join(requirements)}"
            hint = "The log names the one that is missing. Add it to the step's `requires`."
            raise commands.error(self._context, message, hint)

    def _uses(self, project: str) -> bool:
        return project in map(project_name, self._declared)

    def _settings(self) -> dict[str, str | list[str]]:
        settings = dict(self._wanted.settings)
        if self._uses("meson-python"):
            # By default, it builds in a directory with a random name, and deletes it even after a failure.
            if "builddir" not in settings:
                settings.setdefault("build-dir", [_MESON_BUILD_DIR])
            settings["compile-args"] = [f"-j{self._context.env['JOBS']}", *settings.get("compile-args", [])]
            if self._cross_env:
                cross_file = f"--cross-file={meson.write_cross_file(self._context)}"
                settings["setup-args"] = [cross_file, *settings.get("setup-args", [])]
        return {name: values[0] if len(values) == 1 else values for name, values in settings.items()}

    def _environment(self) -> dict[str, str]:
        env, config = self._context.env, self._context.scratch / "setuptools.cfg"
        # setuptools would keep an extension whose headers changed, or that a killed compiler cut short.
        config.write_text("[build]\nforce = 1\n")
        defaults = {
            **dict.fromkeys(_JOB_VARIABLES, env["JOBS"]),
            "MAKEFLAGS": f"-j{env['JOBS']}",
            "DIST_EXTRA_CONFIG": str(config),
        }
        # setuptools drops Python's own flags once CFLAGS is set, and CMake does not read CPPFLAGS.
        own = "-DNDEBUG -fwrapv" if self._uses("setuptools") else ""
        flags = {name: f"{own} {env['CPPFLAGS']} {env[name]}".strip() for name in ("CFLAGS", "CXXFLAGS")}
        return {**defaults, **env, **flags, **self._cross_env, **venvs.activated(self._venv.directory, env)}

    def _run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        """pypa's build calls this to start the backend, which answers in the directory that ends `cmd`."""
        env = {**self._environment(), **(extra_environ or {})}
        _require_ok(self._context.run(cmd, env=env, cwd=self._source, writable=[Path(cmd[-1])]))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Converts the errors of pypa's build, and sends its warnings to the log."""
        from build import BuildBackendException, BuildException

        hint = "Check the step's `source`, and the `build-system` table of its pyproject.toml."
        with warnings.catch_warnings(record=True) as warned:
            try:
                yield
            except (BuildException, BuildBackendException) as error:
                if isinstance(cause := getattr(error, "exception", None), CommandFailed):
                    raise cause from None
                self._context.log_line(getattr(cause, "traceback", ""))
                message = f"cannot build a wheel of '{self._wanted.source}': {error}"
                raise commands.error(self._context, message, hint) from None
            finally:
                for each in warned:
                    self._context.log_line(f"warning: {each.message}")


def _require_ok(status: ExitStatus) -> None:
    if not status.ok:
        raise CommandFailed(status)
