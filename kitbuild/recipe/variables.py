"""Substitutes `${name}`: options, variables that an option's choices set, and built-in variables."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct
from msgspec.structs import asdict

from kitbuild.core.errors import RecipeError, UsageError, spelling_hint
from kitbuild.core.redaction import Secrets, is_secret_name
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.model import Option, Table

T = TypeVar("T")

EARLY_BUILTINS = ("ARCH", "HOST_ARCH")
# These depend on where and how a build runs. A plan has placeholders for them, so they are not in cache keys.
LATE_BUILTINS = ("WORK", "OUT", "JOBS", "CC", "CXX", "AR", "RUNNER")
MAX_CHARACTERS = 1 << 20  # in one value
MAX_TOTAL_CHARACTERS = 32 << 20  # in all the values of one plan
_MAX_DEPTH = 100

_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
_PLACEHOLDER = re.compile("\0([A-Z]+)\0")
_SHELL_VARIABLE = re.compile(r"\$\{?#?([A-Za-z_]\w*)|-v +(\w+)")
_SHELL_ARITHMETIC = re.compile(r"\(\((.*?)\)\)", re.DOTALL)
# These commands take the name of a variable without a $.
_NAMING_COMMAND = re.compile(r"\b(?:export|declare|typeset|readonly|let)[ \t]((?:\\\n|[^\n;])*)")
_APPENDED_TO = re.compile(r"\b(\w+)\+=")
_READS_ANY_VARIABLE = re.compile(
    r"\$\{!|(?:^|[;&|({]|\b(?:then|do|else)\b)[^\S\n]*(?:(?:source|\.|eval)\s|export[ \t]+[\"']?\$)",
    re.MULTILINE,
)


def placeholder(name: str) -> str:
    """The marker for a late built-in variable. User input cannot contain NUL, so it cannot imitate one."""
    return f"\0{name}\0"


def placeholders_in(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


def bind(value: T, values: Mapping[str, str]) -> T:
    """`value` with its placeholders replaced, at any depth."""
    bound: Any = value
    if isinstance(value, str):
        bound = _PLACEHOLDER.sub(lambda match: values[match[1]], value)
    elif isinstance(value, list):
        bound = [text for item in value if (text := bind(item, values)) != "" or item == ""]
    elif isinstance(value, dict):
        bound = {bind(key, values): bind(item, values) for key, item in value.items()}
    elif isinstance(value, Struct):
        bound = type(value)(**bind(asdict(value), values))
    return cast(T, bound)


def for_display(value: T) -> T:
    """`value` with its placeholders written as `${NAME}`, for display."""
    return bind(value, {name: f"${{{name}}}" for name in LATE_BUILTINS})


def literal(text: str) -> str:
    """How a recipe writes this text, so that nothing in it is replaced."""
    return text.replace("${", "$${")


def strip_work_prefix(path: str) -> str:
    """A path in `prepare` without its leading ${WORK}/, since such paths are relative to it anyway."""
    return for_display(path.removeprefix(placeholder("WORK") + "/"))


def is_secret_option(name: str, option: Option) -> bool:
    """The choices of an option are in the recipe for all to read, so they are never secret."""
    return is_secret_name(name) and not option.choices


def substitute(node: YamlNode, text: str, lookup: Callable[[str], str]) -> str:
    """Replaces each `${name}` once. Substituted values are not expanded again."""
    remaining = MAX_CHARACTERS

    def replace(match: re.Match[str]) -> str:
        nonlocal remaining
        if match[1] is None:
            return "${"
        if not match[2]:
            raise node.error("a ${ is never closed", "Add the }, or write $${ for a literal ${.")
        value = lookup(match[1])
        remaining -= len(value)
        if remaining < 0:
            raise node.error("the variables make this value longer than 1 MiB", "Use fewer references.")
        return value

    return _REFERENCE.sub(replace, text) if "${" in text else text


class Definition(NamedTuple):
    """The definition of one variable: a template, a table, an option, or a value in an option's choices."""

    node: YamlNode
    template: str = ""
    option: Option | None = None
    set_by: tuple[str, ...] = ()  # the options whose choices set it
    table: Table | None = None


class Variables:
    """Evaluates variables on demand, and records in `used` which ones were needed.

    It adds the secret options, and every value that it makes from them, to `secrets`.
    """

    def __init__(
        self,
        definitions: Mapping[str, Definition],
        given: Mapping[str, str],
        early: Mapping[str, str],
        secrets: Secrets | None = None,
    ) -> None:
        self.definitions = definitions
        self.used: set[str] = set()
        self.not_found: dict[str, list[str]] = {}  # `find` option -> the places tried
        self._given = given
        self._known: dict[str, tuple[str | None, set[str]]] = {
            **{name: (placeholder(name), set()) for name in LATE_BUILTINS},
            **{name: (value, set()) for name, value in early.items()},
        }
        self._resolving: list[str] = []
        self._characters = 0
        self._secrets = secrets or Secrets()
        self._secrets.add_options(given, self._is_secret)

    def expand(self, node: YamlNode, text: str) -> str:
        def lookup(name: str) -> str:
            value = self.value(name)
            if value is None:
                raise self._no_value(node, name)
            self._count(node, len(value))
            return value

        expanded = substitute(node, text, lookup)
        masked = substitute(node, text, lambda name: self._secrets.masked_form(str(self.value(name))))
        self._secrets.add_derived(expanded, masked)
        return expanded

    def value(self, name: str) -> str | None:
        """The variable's value, or None if the selected choice or row does not set it."""
        if name not in self._known:
            definition = self.definitions[name]
            if name in self._resolving or len(self._resolving) > _MAX_DEPTH:
                chain = " -> ".join([*self._resolving[-8:], name])
                raise definition.node.error(
                    f"circular or too deeply nested variables: {chain}", "Remove one of the references."
                )
            outer, self.used = self.used, set()
            self._resolving.append(name)
            try:
                self._known[name] = (self._evaluate(name, definition), self.used)
            finally:
                self._resolving.pop()
                self.used = outer
        value, needed = self._known[name]
        self.used |= {name, *needed}
        return value

    def for_script(self, script: str) -> dict[str, str]:
        """The variables that a script can read. It gets no others, so only these are in its cache key."""
        names = {name for match in _SHELL_VARIABLE.findall(script) for name in match}
        arithmetic = _SHELL_ARITHMETIC.findall(script, 0, script.rfind("))") + 2)
        names.update(re.findall(r"\w+", " ".join([*arithmetic, *_NAMING_COMMAND.findall(script)])))
        names.update(_APPENDED_TO.findall(script))
        if _READS_ANY_VARIABLE.search(script):
            names.update(name for name in self.definitions if self._always_has_value(name))
        values = {name: self.value(name) for name in sorted(names & self.definitions.keys())}
        for name, value in values.items():
            self._count(self.definitions[name].node, len(name) + len(value or ""))
        return {name: value for name, value in values.items() if value is not None}

    def _no_value(self, node: YamlNode, name: str) -> RecipeError:
        table = self.definitions[name].table
        selectors = [table.selector] if table else self.definitions[name].set_by
        chosen = ", ".join(f"{each}={self.value(each) or ''}" for each in selectors)
        hint = "Add that row or a `default` to its table" if table else "Set it in that choice"
        return node.error(f"'{name}' has no value with {chosen}", f"{hint}, or add `when`.")

    def _count(self, node: YamlNode, characters: int) -> None:
        self._characters += characters
        if self._characters > MAX_TOTAL_CHARACTERS:
            raise node.error(
                f"the variables expand to more than {MAX_TOTAL_CHARACTERS >> 20} MiB in all",
                "Move long texts to separate files.",
            )

    def _is_secret(self, name: str) -> bool:
        option = self.definitions[name].option
        return option is not None and is_secret_option(name, option)

    def _always_has_value(self, name: str) -> bool:
        option = self.definitions[name].option
        return option is not None and (option.default is not None or name in self._given)

    def _evaluate(self, name: str, definition: Definition) -> str | None:
        if definition.option:
            return self._option_value(name, definition.node, definition.option)
        if table := definition.table:
            selected = self.value(table.selector)
            row = table.default if selected is None else table.values.get(selected, table.default)
            return None if row is None else self.expand(definition.node, row)
        for option_name in definition.set_by:
            option = self.definitions[option_name].option
            assert option and isinstance(option.choices, dict)
            choice_variables = option.choices[str(self.value(option_name))]
            if name in choice_variables:
                return self.expand(definition.node, choice_variables[name])
        return None if definition.set_by else self.expand(definition.node, definition.template)

    def _option_value(self, name: str, node: YamlNode, option: Option) -> str:
        given = self._given.get(name)
        if option.find:
            places = [given] if given else [self.expand(node, place) for place in option.find]
            for place in places:
                if found := [place] if os.path.exists(place) else sorted(glob.glob(place)):
                    return found[0]
            self.not_found[name] = places
            return places[0]
        if given is None and option.default is None:
            raise UsageError(f"the option '{name}' has no default", f"Set it with -o {name}=VALUE.")
        value = self.expand(node, str(option.default)) if given is None else given
        self._secrets.add_options({name: value}, self._is_secret)
        if option.choices and value not in option.choices:
            message = f"'{value}' is not a choice of the option '{name}' ({', '.join(option.choices)})"
            hint = spelling_hint(value, option.choices)
            raise node.error(message, hint) if given is None else UsageError(message, hint)
        return value
