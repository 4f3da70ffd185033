"""Reads and validates a whole recipe, including inactive entries, before any option has a value."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.arch import ARCHES
from kitbuild.core.errors import spelling_hint
from kitbuild.core.files import sha256_file
from kitbuild.recipe import catalog, document
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.merging import merge
from kitbuild.recipe.model import FORMAT, Condition, Option, Recipe, Table
from kitbuild.recipe.reader import Scope, fields_of, items, mapping, read
from kitbuild.recipe.variables import EARLY_BUILTINS, LATE_BUILTINS, Definition, substitute

# An option with one of these names would reach a step's programs only if the script mentioned it.
_RESERVED_ENV_NAMES = (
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


class LoadedRecipe(NamedTuple):
    """A parsed and validated recipe whose options are not resolved yet."""

    file: Path
    layers: list[YamlNode]  # each file as written, after those that it extends
    root: YamlNode  # the layers, merged
    recipe: Recipe  # as written: ${name} is not substituted yet
    definitions: dict[str, Definition]
    scripts: list[YamlNode]

    @property
    def sections(self) -> dict[str, YamlNode]:
        return mapping(self.root)

    def checksums(self) -> list[tuple[str, str]]:
        """Of its files, each named without the part of its path that is particular to this host."""
        files = [Path(layer.file).absolute() for layer in self.layers if os.path.isfile(layer.file)]
        return [(f"{file.parent.name}/{file.name}", sha256_file(file)) for file in files]


def load(file: Path, project: Path | None = None) -> LoadedRecipe:
    layers: dict[Path, YamlNode] = {}
    _add_layers(file, project or file.parent, layers, [])
    own = layers[file.resolve()]
    if "name" not in mapping(own):
        raise own.error("the key 'name' is missing", "Add it. Only a file that others extend needs no name.")
    return from_layers(list(layers.values()), file)


def from_layers(layers: list[YamlNode], file: Path) -> LoadedRecipe:
    root = _with_former_options(functools.reduce(merge, layers, YamlNode({}, str(file), 0)))
    definitions = _definitions(mapping(root))
    scope = _NameCheck(definitions)
    for definition in definitions.values():
        scope.check_table(definition)
    return LoadedRecipe(file, layers, root, read(root, Recipe, scope), definitions, scope.scripts)


def parents(layer: YamlNode, project: Path) -> list[tuple[YamlNode, Path]]:
    """Each item of a file's `extends`, with the file that it names."""
    written = mapping(layer).get("extends")
    if written is None:
        return []
    read(written, fields_of(Recipe)["extends"].type, Scope())
    return [(each, catalog.find_named_in(each, project)) for each in items(written)]


def _add_layers(file: Path, project: Path, layers: dict[Path, YamlNode], children: list[Path]) -> None:
    """A file that is extended twice is merged once."""
    layer, chain = document.load(file), [*children, file.resolve()]
    _require_known_format(layer)
    for written, parent in parents(layer, project):
        if parent.resolve() in chain or len(chain) > document.MAX_DEPTH:
            circle = " -> ".join(map(str, [*chain, parent]))
            raise written.error(f"circular or too deeply nested 'extends': {circle}", "Remove one of them.")
        if parent.resolve() not in layers:
            _add_layers(parent, project, layers, chain)
    layers[file.resolve()] = layer


def _require_known_format(layer: YamlNode) -> None:
    sections = mapping(layer)
    if "format" not in sections:
        raise layer.error(
            "this is not a kitbuild recipe: 'format' is missing", f"Begin the file with `format: {FORMAT}`."
        )
    if sections["format"].value != str(FORMAT):
        message = f"format {sections['format'].plain()} is unknown; this kitbuild reads format {FORMAT}"
        raise sections["format"].error(message, "Correct it, or upgrade kitbuild.")


def _with_former_options(root: YamlNode) -> YamlNode:
    """Defines the options that tables have replaced, so that a command line with one keeps its effect."""
    written = mapping(root).get("variables")
    variables = read(written, fields_of(Recipe)["variables"].type, Scope()) if written else {}
    for name, table in variables.items():
        options = mapping(mapping(root)["options"]) if "options" in mapping(root) else {}
        if isinstance(table, Table) and table.former_option and table.former_option not in options:
            rows = list(table.values) if table.default is None else []
            option = {"default": f"${{{table.by}}}", "choices": rows}
            file = mapping(mapping(root)["variables"])[name].file
            root = merge(root, document.from_plain({"options": {table.former_option: option}}, file))
    return root


def _definitions(sections: dict[str, YamlNode]) -> dict[str, Definition]:
    found: dict[str, Definition] = {}

    def define(name: str, definition: Definition) -> None:
        if name in (*EARLY_BUILTINS, *LATE_BUILTINS, *_RESERVED_ENV_NAMES):
            raise definition.node.error(
                f"'{name}' is a built-in variable", "Choose another name.", at_key=True
            )
        earlier = found.get(name)
        if earlier and not (earlier.set_by and earlier.set_by == definition.set_by):
            where = f"on line {earlier.node.key_line}"
            where += f" of {earlier.node.file}" if earlier.node.file != definition.node.file else ""
            raise definition.node.error(
                f"'{name}' is already defined {where}", "Rename one of them.", at_key=True
            )
        found.setdefault(name, definition)

    for section in ("options", "variables"):
        if section not in sections:
            continue
        nodes = mapping(sections[section])
        for name, value in read(sections[section], fields_of(Recipe)[section].type, Scope()).items():
            if isinstance(value, Table):
                define(name, Definition(nodes[name], table=value))
                continue
            if not isinstance(value, Option):
                define(name, Definition(nodes[name], template=value))
                continue
            _check_option(nodes[name], value)
            define(name, Definition(nodes[name], option=value))
            if isinstance(value.choices, dict):
                for choice in mapping(mapping(nodes[name])["choices"]).values():
                    for variable, node in mapping(choice).items():
                        define(variable, Definition(node, set_by=(name,)))
    return found


def _check_option(node: YamlNode, option: Option) -> None:
    if option.find and (option.default is not None or option.choices):
        raise node.error("an option with 'find' cannot have 'default' or 'choices'", "Remove one of them.")
    default = option.default
    if option.choices and default is not None and "${" not in default and default not in option.choices:
        raise node.error(
            f"the default '{default}' is not among the choices", spelling_hint(default, option.choices)
        )


class _NameCheck(Scope):
    """A scope that rejects unknown variables and impossible conditions, and collects the scripts."""

    def __init__(self, definitions: dict[str, Definition]) -> None:
        self._definitions = definitions
        self.scripts: list[YamlNode] = []

    def script(self, node: YamlNode, written: str) -> None:
        self.scripts.append(node)

    def text(self, node: YamlNode, written: str) -> str | None:
        named = []

        def lookup(name: str) -> str:
            self._require(node, name, [*self._definitions, *EARLY_BUILTINS, *LATE_BUILTINS])
            named.append(name)
            return ""

        text = substitute(node, written, lookup)
        return None if named else text

    def is_active(self, when: YamlNode | None, unless: YamlNode | None) -> bool:
        for condition in filter(None, (when, unless)):
            self._check_condition(condition)
        return True

    def check_table(self, definition: Definition) -> None:
        if definition.table:
            keys = mapping(definition.node)
            self._require(keys["by"], definition.table.by, [*self._definitions, *EARLY_BUILTINS])
            for value, row in mapping(keys["values"]).items():
                self._require_possible(row, definition.table.by, value)

    def _check_condition(self, condition: YamlNode) -> None:
        nodes = mapping(condition)
        for name, values in read(condition, Condition, Scope()).items():
            self._require(nodes[name], name, [*self._definitions, *EARLY_BUILTINS])
            for value in values:
                self._require_possible(nodes[name], name, value)

    def _require_possible(self, node: YamlNode, name: str, value: str) -> None:
        option = self._definitions[name].option if name in self._definitions else None
        choices = ARCHES if name in EARLY_BUILTINS else option.choices if option else None
        if choices and "${" not in value and value not in choices:
            raise node.error(f"'{name}' is never '{value}'", spelling_hint(value, choices))

    @staticmethod
    def _require(node: YamlNode, name: str, known: list[str]) -> None:
        if name not in known:
            raise node.error(
                f"unknown variable '{name}'", f"{spelling_hint(name, known)} ($${{ is a literal ${{.)"
            )
