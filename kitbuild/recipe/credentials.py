"""Removes the credentials that are written in a recipe, for the copies in a manifest and an image context."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from kitbuild.core.redaction import MASK, is_set, map_strings, redact
from kitbuild.recipe.model import Option
from kitbuild.recipe.variables import is_secret_option

_REFERENCE = re.compile(r"""["']*\$(?:\{.*|\(.*|[A-Za-z_]\w*["';)]*)""")
_EXPRESSIONS = ("expect", "reject", "figures")


def without_credentials(written: dict[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
    """A recipe's sections as written, without secret defaults and the credentials in URLs."""
    recipe = {name: map_strings(section, redact_written) for name, section in written.items()}
    if checks := written.get("verify"):
        recipe["verify"] = list(map(_check, checks)) if isinstance(checks, list) else _check(checks)
    for name, keys in (written.get("options") or {}).items():
        default = keys.get("default", "") if isinstance(keys, dict) else keys
        is_secret = is_secret_option(name, options.get(name, Option()))
        if is_secret and is_set(default) and not re.fullmatch(r"\$\{\w+\}", default):
            keys = recipe["options"][name]
            recipe["options"][name] = {**(keys if isinstance(keys, dict) else {}), "default": MASK}
    return recipe


def redact_written(text: str, expected: str = "") -> str:
    """`redact` for a recipe or a script. It keeps references such as ${token}, and what is in `expected`."""
    return redact(text, lambda credential: bool(_REFERENCE.fullmatch(credential)) or credential in expected)


def _check(check: dict[str, Any]) -> dict[str, Any]:
    """A check keeps its expressions. What they name is test data, so the rest of the check keeps it too."""
    expressions = {key: check[key] for key in _EXPRESSIONS if key in check}
    expected = str(expressions).replace("\\", "")
    return {**map_strings(check, lambda text: redact_written(text, expected)), **expressions}
