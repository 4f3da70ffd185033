"""Converts YAML nodes to typed values. The field decides a scalar's type. Errors name a file and line."""

from __future__ import annotations

import functools
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec import Meta
from msgspec.structs import FieldInfo, fields

from kitbuild.core.errors import spelling_hint
from kitbuild.recipe.document import YamlNode, load
from kitbuild.recipe.model import Conditional, Entry, Part, Script, Value, kinds_of
from kitbuild.trees.index import inside

P = TypeVar("P", bound=Part)

TRUE, FALSE = ("true", "yes", "on"), ("false", "no", "off")
DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|h|)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


class Scope:
    """Defines how `${name}` and `when` are evaluated. This base class has no variables."""

    reads_unkeyed = True  # whether to read the keys that cannot change a result

    def text(self, node: YamlNode, written: str) -> str | None:
        """`written` with variables replaced; None when their values are not known yet."""
        return written

    def script(self, node: YamlNode, written: str) -> None:
        """Called for each script. Variables in scripts are not substituted."""

    def relative(self, path: str) -> str:
        """`path` without the leading variable that names its root directory."""
        return path

    def is_active(self, when: YamlNode | None, unless: YamlNode | None) -> bool:
        """Whether an entry with these conditions is active."""
        return True


def read_typed(path: Path, kind: type[P]) -> P:
    return cast(P, read(load(path), kind, Scope()))


def read(node: YamlNode, kind: Any, scope: Scope) -> Any:
    meta = None
    if get_origin(kind) is Annotated:
        kind, meta = get_args(kind)
    if type_tag(meta) == "conditional":
        return read(node, Value, scope).value
    origin = get_origin(kind)
    if kinds := alternatives(kind):
        return _read_union(node, kinds, scope)
    if origin is list:
        return _read_list(node, get_args(kind)[0], scope)
    if origin is dict:
        key_kind, value_kind = get_args(kind)
        return {
            read(YamlNode(key, item.file, item.key_line), key_kind, scope): read(item, value_kind, scope)
            for key, item in mapping(node).items()
            if _active(item, value_kind, scope)
        }
    if is_part(kind):
        return _read_part(node, kind, scope)
    if not isinstance(node.value, str):
        raise node.error(f"expected one value, found {_shape(node)}", "If it is meant as text, quote it.")
    return _read_scalar(node, node.value, kind, meta, scope)


def mapping(node: YamlNode) -> dict[str, YamlNode]:
    if node.value == "":
        return {}
    if not isinstance(node.value, dict):
        hint = "Write them as `key: value`, with a plain colon and a space after it."
        raise node.error(f"expected keys and values, found {_shape(node)}", hint)
    return node.value


def items(node: YamlNode) -> list[YamlNode]:
    """The items of a list. A file may give one item alone."""
    return node.value if isinstance(node.value, list) else [] if node.value == "" else [node]


@functools.cache
def is_part(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Part)


def alternatives(kind: Any) -> list[Any]:
    """The types that a union, or a base class such as Step, stands for."""
    if get_origin(kind) is Union:
        return [each for each in get_args(kind) if each is not type(None)]
    return kinds_of(kind) if is_part(kind) and not kind.kind else []


def has_shape_of(node: YamlNode, kind: Any) -> bool:
    """Whether the node is a text, a list or a mapping, as the type is."""
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    return type(node.value) is (dict if is_part(kind) else get_origin(kind) or kind)


def type_tag(meta: Meta | None) -> str:
    """The tag of a special scalar type, such as "script" or "duration"; otherwise empty."""
    return str(meta.extra["is"]) if meta and meta.extra else ""


@functools.cache
def fields_of(kind: type[Part]) -> dict[str, FieldInfo]:
    return {field.encode_name: field for field in fields(kind) if field.name != "defined_in"}


def to_data(value: Any, *, keyed_only: bool = False) -> Any:
    """Converts a typed value back to JSON data, without the keys that have their default value."""
    if isinstance(value, Part):
        given = msgspec.to_builtins(value).keys() - (value.unkeyed if keyed_only else ())
        value = {
            key: getattr(value, each.name) for key, each in fields_of(type(value)).items() if key in given
        }
    if isinstance(value, dict):
        return {key: to_data(item, keyed_only=keyed_only) for key, item in value.items()}
    return [to_data(item, keyed_only=keyed_only) for item in value] if isinstance(value, list) else value


def scripts_in(part: Part) -> list[str]:
    """The bash scripts of a step or check."""
    found = []
    for field in fields_of(type(part)).values():
        value = getattr(part, field.name)
        if isinstance(value, Part):
            found += scripts_in(value)
        elif field.type == Script and value:
            found.append(value)
    return found


def seconds_in(text: str) -> float | None:
    duration = DURATION.fullmatch(text)
    return float(duration[1]) * _SECONDS[duration[2]] if duration else None


def _shape(node: YamlNode) -> str:
    if isinstance(node.value, str):
        return f"the text '{node.value[:60]}'"
    return "a list" if isinstance(node.value, list) else "keys and values"


def _active(node: YamlNode, kind: Any, scope: Scope) -> bool:
    if not isinstance(node.value, dict):
        return True
    first = get_args(kind)[0] if get_origin(kind) is Union else kind
    if first == Conditional or (is_part(first) and issubclass(first, Entry)):
        return scope.is_active(node.value.get("when"), node.value.get("unless"))
    return True


def active_items(node: YamlNode, kind: Any, scope: Scope) -> list[YamlNode]:
    return [item for item in items(node) if _active(item, kind, scope)]


def _read_list(node: YamlNode, kind: Any, scope: Scope) -> list[Any]:
    values = ((item, read(item, kind, scope)) for item in active_items(node, kind, scope))
    # An item that consists only of an empty variable is dropped.
    return [value for item, value in values if value != "" or item.value == ""]


def _read_union(node: YamlNode, kinds: list[Any], scope: Scope) -> Any:
    if len(kinds) == 1:
        return read(node, kinds[0], scope)
    if not is_part(kinds[0]):
        return read(node, next((kind for kind in kinds if has_shape_of(node, kind)), kinds[0]), scope)
    keys = mapping(node)
    named = [kind for kind in kinds if kind.kind in keys]
    if len(named) == 1:
        return _read_part(node, named[0], scope)
    if named:
        both = " and ".join(f"'{kind.kind}'" for kind in named)
        raise node.error(f"one entry cannot have both {both}", "Make them separate entries.")
    _reject_unknown_keys(keys, {key for kind in kinds for key in fields_of(kind)})
    raise node.error(
        "this entry has no kind", f"Add one of these keys: {', '.join(kind.kind for kind in kinds)}."
    )


def _read_part(node: YamlNode, kind: type[Part], scope: Scope) -> Part:
    known = fields_of(kind)
    keys = {kind.kind: node} if kind.shorthand and not isinstance(node.value, dict) else mapping(node)
    _reject_unknown_keys(keys, set(known))
    for key, field in known.items():
        if field.required and key not in keys:
            raise node.error(f"the key '{key}' is missing", "Add it; `kitbuild schema` lists the keys.")
    wanted = {key: item for key, item in keys.items() if scope.reads_unkeyed or key not in kind.unkeyed}
    values = {known[key].name: read(item, known[key].type, scope) for key, item in wanted.items()}
    if issubclass(kind, Entry):
        values["defined_in"] = keys[kind.kind].file
    return kind(**values)


def _reject_unknown_keys(keys: dict[str, YamlNode], known: set[str]) -> None:
    for key, item in keys.items():
        if key not in known:
            raise item.error(f"unknown key '{key}'", spelling_hint(key, known), at_key=True)


def _read_scalar(node: YamlNode, written: str, kind: Any, meta: Meta | None, scope: Scope) -> Any:
    if type_tag(meta) == "script":
        scope.script(node, written)
        return written
    text = scope.text(node, written)
    return written if text is None else _convert(node, text, kind, meta, scope)


def _convert(node: YamlNode, text: str, kind: Any, meta: Meta | None, scope: Scope) -> Any:
    def invalid(expected: str, hint: str = "") -> Exception:
        shown = text.replace("\0", "")
        return node.error(
            f"expected {expected}, found '{shown}'", hint or "Correct the value, or the option that sets it."
        )

    if get_origin(kind) is Literal:
        if text not in get_args(kind):
            raise invalid(" or ".join(get_args(kind)), spelling_hint(text, get_args(kind)))
    elif kind is bool:
        if text.lower() not in TRUE + FALSE:
            raise invalid("true or false")
        return text.lower() in TRUE
    elif type_tag(meta) == "duration":
        if not (seconds := seconds_in(text)):
            raise invalid("a time such as 90s, 15m or 2h")
        return seconds
    elif kind in (int, float):
        minimum = meta.ge if meta and meta.ge else 0
        digits = r"[0-9]{1,18}" if kind is int else r"[0-9]+(\.[0-9]+)?"
        if not re.fullmatch(digits, text) or not minimum <= kind(text) < math.inf:
            raise invalid(f"a {'whole ' if kind is int else ''}number of at least {minimum}")
        return kind(text)
    elif type_tag(meta) == "inner":
        path = inside(scope.relative(text))
        if path is None or path.startswith("\0"):
            raise invalid("a relative path that stays in its directory")
        return path
    elif type_tag(meta) == "regex":
        try:
            re.compile(text)
        except re.error as error:
            raise invalid(
                "a regular expression", f"{str(error).capitalize()}. Escape special characters with \\."
            ) from None
    elif type_tag(meta) == "versions" and text:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        text = f"=={text}.*" if text[0].isdigit() else text
        try:
            SpecifierSet(text)
        except InvalidSpecifier:
            raise invalid('versions such as ">=3.22,<4"') from None
    elif meta and meta.pattern and not re.search(meta.pattern.replace("$", r"\Z"), text):
        raise invalid(str(meta.description))
    return text
