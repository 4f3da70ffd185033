"""`${name}`: options, the variables that they carry, and the built-in ones."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct
from msgspec.structs import asdict

from kitbuild.core.errors import UsageError, nearest
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.model import Option

T = TypeVar("T")

EARLY = ("ARCH", "HOST_ARCH")
# These depend on where and how a build runs. A plan holds a placeholder for each, so keys leave them out.
LATE = ("WORK", "OUT", "JOBS", "CC", "CXX", "AR", "RUNNER")
MOST_CHARACTERS = 1 << 20
_MOST_DEPTH = 100

_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
_PLACEHOLDER = re.compile("\0([A-Z]+)\0")
_SHELL_VARIABLE = re.compile(r"\$\{?#?([A-Za-z_]\w*)|-v +(\w+)")
_SHELL_ARITHMETIC = re.compile(r"\(\((.*?)\)\)", re.DOTALL)
_READS_ANY_VARIABLE = re.compile(
    r"\$\{!|(?:^|[;&|({]|\b(?:then|do|else)\b)\s*(?:source|\.|eval)\s", re.MULTILINE
)


def placeholder(name: str) -> str:
    """No file, argument or variable can hold NUL, so no user's text can pass for one of these."""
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


def shown(value: T) -> T:
    """`value` with its placeholders as a recipe writes them."""
    return bind(value, {name: f"${{{name}}}" for name in LATE})


def in_work(path: str) -> str:
    """A path of `prepare` without a leading ${WORK}/, which is where it starts anyway."""
    return shown(path.removeprefix(placeholder("WORK") + "/"))


def substitute(node: YamlNode, text: str, lookup: Callable[[str], str]) -> str:
    """Replaces each `${name}` once: a value is never read again as a template."""
    room = MOST_CHARACTERS

    def replace(match: re.Match[str]) -> str:
        nonlocal room
        if match[1] is None:
            return "${"
        if not match[2]:
            raise node.error("a ${ is never closed", "Add the }, or write $${ for a literal ${.")
        value = lookup(match[1])
        room -= len(value)
        if room < 0:
            raise node.error("the variables make this value longer than 1 MiB", "Use fewer references.")
        return value

    return _REFERENCE.sub(replace, text) if "${" in text else text


class Definition(NamedTuple):
    node: YamlNode
    template: str = ""
    option: Option | None = None
    carriers: tuple[str, ...] = ()  # the options whose choices set it


class Variables:
    """Works values out on demand, and notes in `used` which variables were needed."""

    def __init__(
        self, definitions: Mapping[str, Definition], given: Mapping[str, str], early: Mapping[str, str]
    ) -> None:
        self.definitions = definitions
        self.used: set[str] = set()
        self.unfound: dict[str, list[str]] = {}  # `find` option -> the places tried
        self._given = given
        self._known: dict[str, tuple[str | None, set[str]]] = {
            **{name: (placeholder(name), set()) for name in LATE},
            **{name: (value, set()) for name, value in early.items()},
        }
        self._resolving: list[str] = []

    def expand(self, node: YamlNode, text: str) -> str:
        def lookup(name: str) -> str:
            value = self.value(name)
            if value is None:
                choices = ", ".join(f"{each}={self.value(each)}" for each in self.definitions[name].carriers)
                raise node.error(
                    f"'{name}' has no value with {choices}", "Set it in that choice, or add `when`."
                )
            return value

        return substitute(node, text, lookup)

    def value(self, name: str) -> str | None:
        """None for a variable that only other choices carry."""
        if name not in self._known:
            definition = self.definitions[name]
            if name in self._resolving or len(self._resolving) > _MOST_DEPTH:
                chain = " -> ".join([*self._resolving[-8:], name])
                raise definition.node.error(f"variables never come to a value: {chain}", "Break the circle.")
            outer, self.used = self.used, set()
            self._resolving.append(name)
            try:
                self._known[name] = (self._work_out(name, definition), self.used)
            finally:
                self._resolving.pop()
                self.used = outer
        value, needed = self._known[name]
        self.used |= {name, *needed}
        return value

    def for_script(self, script: str) -> dict[str, str]:
        """The variables that a script can read. It gets no others, so they need not be in its key."""
        names = {name for match in _SHELL_VARIABLE.findall(script) for name in match}
        names.update(re.findall(r"\w+", " ".join(_SHELL_ARITHMETIC.findall(script))))
        if _READS_ANY_VARIABLE.search(script):
            names.update(name for name in self.definitions if self._always_has_value(name))
        values = {name: self.value(name) for name in sorted(names & self.definitions.keys())}
        return {name: value for name, value in values.items() if value is not None}

    def _always_has_value(self, name: str) -> bool:
        option = self.definitions[name].option
        return option is not None and (option.default is not None or name in self._given)

    def _work_out(self, name: str, definition: Definition) -> str | None:
        if definition.option:
            return self._option_value(name, definition.node, definition.option)
        for carrier in definition.carriers:
            option = self.definitions[carrier].option
            assert option and isinstance(option.choices, dict)
            carried = option.choices[str(self.value(carrier))]
            if name in carried:
                return self.expand(definition.node, carried[name])
        return None if definition.carriers else self.expand(definition.node, definition.template)

    def _option_value(self, name: str, node: YamlNode, option: Option) -> str:
        given = self._given.get(name)
        if option.find:
            places = [given] if given else [self.expand(node, place) for place in option.find]
            for place in places:
                if found := [place] if os.path.exists(place) else sorted(glob.glob(place)):
                    return found[0]
            self.unfound[name] = places
            return places[0]
        if given is None and option.default is None:
            raise UsageError(f"the option '{name}' has no default", f"Give it with -o {name}=VALUE.")
        value = self.expand(node, str(option.default)) if given is None else given
        if option.choices and value not in option.choices:
            message = f"'{value}' is not a choice of the option '{name}' ({', '.join(option.choices)})"
            hint = nearest(value, option.choices)
            raise node.error(message, hint) if given is None else UsageError(message, hint)
        return value
