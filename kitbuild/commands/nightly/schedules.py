"""`--emit`: generates the files that schedule a nightly run in systemd, GitHub Actions or GitLab CI."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from kitbuild.commands.nightly.matrix import Matrix
from kitbuild.core import templates
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError, spelling_hint
from kitbuild.core.files import expand_user, key_of, write_atomically
from kitbuild.core.redaction import redact

_TEMPLATES = Path(__file__).with_name("templates")
_GITLAB_FILE = ".gitlab-ci.yml"
KINDS = ("systemd", "github", "gitlab")


def emit(kind: str, matrix: Matrix, directory: Path, *, slurm: bool, to: Path | None) -> dict[str, Any]:
    if kind not in KINDS:
        raise UsageError(f"--emit takes {', '.join(KINDS)}, not '{kind}'", spelling_hint(kind, KINDS))
    settings = matrix.settings
    hour, minute = map(int, settings.schedule.at.split(":"))
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", matrix.name)[:60].strip("-") or key_of(matrix.name)[:8]
    name = f"kitbuild-{plain}"
    values: dict[str, Any] = {
        "name": name,
        "hour": hour,
        "minute": minute,
        "secrets": settings.webhook.variables if settings.webhook else [],
    }
    flags = ["--slurm"] if slurm else []
    if kind == "systemd":
        names = {f"{name}.{unit}": f"systemd.{unit}" for unit in ("service", "timer")}
        values.update(_systemd_values(matrix, directory, flags))
    else:
        names = {f"{name}.yml": f"{kind}.yml"}
        values.update(_ci_values(matrix, directory, flags))
    if kind == "gitlab":
        values["stage"] = _gitlab_stage(settings.schedule.stage)
    filters = {"quoted": _yaml, "word": _systemd_word}
    files = {file: templates.render(_TEMPLATES / each, filters, **values) for file, each in names.items()}
    return {"kind": kind, "files": files, "written": _write(files, expand_user(to)) if to else []}


def _systemd_values(matrix: Matrix, directory: Path, flags: list[str]) -> dict[str, Any]:
    arguments = ["nightly", matrix.file, "-C", matrix.project, "--report", os.path.abspath(directory), *flags]
    inherited = {
        name: os.environ[name] for name in ("PATH", "KITBUILD_CONFIG", "SLURM_CONF") if name in os.environ
    }
    return {
        "python": sys.executable,
        "arguments": [str(argument).replace("$", "$$") for argument in arguments],
        "variables": {**inherited, "KITBUILD_HOME": str(Cache.default().root)},
    }


def _ci_values(matrix: Matrix, directory: Path, flags: list[str]) -> dict[str, Any]:
    file, project, report = map(_repository_path, (matrix.file, matrix.project, directory))
    if report == ".":
        raise UsageError(
            "a CI job cannot keep the whole checkout as its report", "Pass a subdirectory to --report."
        )
    words = ["kitbuild", "nightly", file, *(["-C", project] if project != "." else []), "--report", report]
    schedule = matrix.settings.schedule
    if redact(schedule.install) != schedule.install or "${{" in schedule.install:
        raise UsageError(
            "`install` under `schedule` contains a credential or an expression",
            "Use a URL without them, and let the runner's git or pip settings supply the credential.",
        )
    return {
        "command": shlex.join([*words, *flags]),
        "report": report,
        "runner": schedule.runner,
        "server": schedule.server,
        "install": shlex.quote(schedule.install) if schedule.install else "",
    }


def _gitlab_stage(chosen: str | None) -> str:
    """GitLab refuses a whole pipeline if the stage of one job is not among its `stages`."""
    # A pipeline whose only job is in .pre or .post does not start.
    stages = [each for each in _pipeline_stages() if each not in (".pre", ".post")]
    if chosen in (".pre", ".post") or (chosen and stages and chosen not in stages):
        raise UsageError(
            f"the GitLab job cannot run in the stage '{chosen}'",
            f"Set `stage` under `schedule` to one of the pipeline's own: {', '.join(stages or ['test'])}.",
        )
    return chosen or (stages[0] if stages and "test" not in stages else "test")


def _pipeline_stages() -> list[str]:
    import yaml

    # Not the loader of recipes: GitLab allows tags, and a header document.
    try:
        with open(_GITLAB_FILE, "rb") as file:
            documents = list(yaml.load_all(file, yaml.BaseLoader))
    except FileNotFoundError:
        return []
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"cannot read the stages in {_GITLAB_FILE}: {error}", "Correct that file.") from None
    stages = documents[-1].get("stages") if documents and isinstance(documents[-1], dict) else None
    # An alias of another list nests it.
    groups = (
        [each if isinstance(each, list) else [each] for each in stages] if isinstance(stages, list) else []
    )
    return [name for group in groups for name in group if isinstance(name, str)]


def _repository_path(path: Path) -> str:
    relative = os.path.relpath(path.resolve())
    if relative.split(os.sep)[0] == "..":
        raise UsageError(
            f"{path} is outside this directory, so a CI job would not find it",
            "Run --emit at the top of the repository, with FILE and --report inside it.",
        )
    if found := re.search(r"[$*?\[\]{}\\\x00-\x1f]|^[-!#~]", relative):
        raise UsageError(
            f"CI would read the {found[0]!r} in {relative} as syntax", "Choose a name without that character."
        )
    return relative


def _write(files: dict[str, str], directory: Path) -> list[str]:
    contents = {directory / name: os.fsencode(text) for name, text in files.items()}
    for path, content in contents.items():
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
            raise UsageError(
                f"{path} exists and has different contents",
                "Delete it first, or omit --to to print the new contents.",
            )
    for path, content in contents.items():
        write_atomically(path, content)
    return [str(path) for path in contents]


def _yaml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


def _systemd_word(text: str) -> str:
    text = text.replace("%", "%%")
    if re.fullmatch(r"[\w%/.:=+-]+", text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
