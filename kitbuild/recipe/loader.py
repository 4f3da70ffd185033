"""Reads a recipe and checks all of it, inactive entries too, before any option has a value."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from kitbuild.core.arch import ARCHES
from kitbuild.core.errors import nearest
from kitbuild.recipe import document
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.model import FORMAT, Condition, Option, Recipe
from kitbuild.recipe.reader import Scope, fields_of, mapping, read
from kitbuild.recipe.variables import EARLY, LATE, Definition, substitute

# As an option, one of these would reach a step's programs only when its script happens to mention it.
_ENVIRONMENT = (
    "PATH",
    "HOME",
    "TMPDIR",
    "IFS",
    "LD_LIBRARY_PATH",
    "CPPFLAGS",
    "CFLAGS",
    "CXXFLAGS",
    "LDFLAGS",
)


class Loaded(NamedTuple):
    file: Path
    root: YamlNode
    recipe: Recipe  # as written: fields with variables still hold their text
    definitions: dict[str, Definition]
    scripts: list[YamlNode]

    @property
    def sections(self) -> dict[str, YamlNode]:
        return mapping(self.root)


def load(file: Path) -> Loaded:
    return from_node(document.load(file), file)


def from_node(root: YamlNode, file: Path) -> Loaded:
    sections = mapping(root)
    if "format" not in sections:
        raise root.error(
            "this is no kitbuild recipe: 'format' is missing", f"Begin it with `format: {FORMAT}`."
        )
    if sections["format"].value != str(FORMAT):
        message = f"format {sections['format'].plain()} is unknown; this kitbuild reads format {FORMAT}"
        raise sections["format"].error(message, "Correct it, or upgrade kitbuild.")
    definitions = _definitions(sections)
    scope = _NameCheck(definitions)
    return Loaded(file, root, read(root, Recipe, scope), definitions, scope.scripts)


def _definitions(sections: dict[str, YamlNode]) -> dict[str, Definition]:
    found: dict[str, Definition] = {}

    def define(name: str, definition: Definition) -> None:
        if name in (*EARLY, *LATE, *_ENVIRONMENT):
            raise definition.node.error(
                f"'{name}' is a built-in variable", "Choose another name.", at_key=True
            )
        earlier = found.get(name)
        if earlier and not (earlier.carriers and earlier.carriers == definition.carriers):
            line = earlier.node.key_line
            raise definition.node.error(
                f"'{name}' is already defined on line {line}", "Rename one.", at_key=True
            )
        found.setdefault(name, definition)

    for section in ("options", "variables"):
        if section not in sections:
            continue
        nodes = mapping(sections[section])
        for name, value in read(sections[section], fields_of(Recipe)[section].type, Scope()).items():
            if not isinstance(value, Option):
                define(name, Definition(nodes[name], template=value))
                continue
            _check_option(nodes[name], value)
            define(name, Definition(nodes[name], option=value))
            if isinstance(value.choices, dict):
                for choice in mapping(mapping(nodes[name])["choices"]).values():
                    for carried, node in mapping(choice).items():
                        define(carried, Definition(node, carriers=(name,)))
    return found


def _check_option(node: YamlNode, option: Option) -> None:
    if option.find and (option.default is not None or option.choices):
        raise node.error("an option with 'find' cannot have 'default' or 'choices'", "Remove one of them.")
    default = option.default
    if option.choices and default is not None and "${" not in default and default not in option.choices:
        raise node.error(
            f"the default '{default}' is not among the choices", nearest(default, option.choices)
        )


class _NameCheck(Scope):
    def __init__(self, definitions: dict[str, Definition]) -> None:
        self._definitions = definitions
        self.scripts: list[YamlNode] = []

    def script(self, node: YamlNode, written: str) -> None:
        self.scripts.append(node)

    def text(self, node: YamlNode, written: str) -> str | None:
        named = []

        def lookup(name: str) -> str:
            self._require(node, name, [*self._definitions, *EARLY, *LATE])
            named.append(name)
            return ""

        text = substitute(node, written, lookup)
        return None if named else text

    def admits(self, when: YamlNode | None, unless: YamlNode | None) -> bool:
        for condition in filter(None, (when, unless)):
            self._check_condition(condition)
        return True

    def _check_condition(self, condition: YamlNode) -> None:
        nodes = mapping(condition)
        for name, values in read(condition, Condition, Scope()).items():
            self._require(nodes[name], name, [*self._definitions, *EARLY])
            option = self._definitions[name].option if name in self._definitions else None
            choices = ARCHES if name in EARLY else option.choices if option else None
            for value in values:
                if choices and "${" not in value and value not in choices:
                    raise nodes[name].error(f"'{name}' is never '{value}'", nearest(value, choices))

    @staticmethod
    def _require(node: YamlNode, name: str, known: list[str]) -> None:
        if name not in known:
            raise node.error(f"unknown variable '{name}'", f"{nearest(name, known)} ($${{ is a literal ${{.)")
