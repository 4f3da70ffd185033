"""Turns --patch and --env into one more layer of the recipe, so that they act as its own entries do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from kitbuild.core.errors import UsageError
from kitbuild.core.redaction import is_secret_name
from kitbuild.recipe.document import YamlNode, from_plain
from kitbuild.recipe.model import FORMAT
from kitbuild.recipe.variables import literal

COMMAND_LINE = "the command line"


def layers(patches: Sequence[tuple[str, str]], env: Mapping[str, str]) -> list[YamlNode]:
    """`patches` are pairs of a directory in the prepared tree and a file on this host."""
    for name in filter(is_secret_name, env):
        raise UsageError(
            f"--env {name} would be recorded in the kit, and its name says that it is a credential",
            f'Give the recipe an option {name.lower()} and `env: {{{name}: "${{{name.lower()}}}"}}`. '
            "The value of such an option is masked.",
        )
    prepare = [{"patch": literal(_existing(file)), "in": literal(source)} for source, file in patches]
    sections = {"prepare": prepare, "env": {name: literal(value) for name, value in env.items()}}
    given = {name: section for name, section in sections.items() if section}
    return [from_plain({"format": FORMAT, **given}, COMMAND_LINE)] if given else []


def _existing(file: str) -> str:
    path = os.path.abspath(os.path.expanduser(file))
    if not os.path.isfile(path):
        raise UsageError(f"--patch: {path} is not a file", "Write --patch SOURCE=FILE.")
    return path
