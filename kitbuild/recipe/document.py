"""Parses YAML into nodes with line numbers. Every scalar stays a string, as written."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Union

from kitbuild.core.errors import RecipeError

MAX_BYTES = 1 << 20
# These apply with every alias expanded.
MAX_DEPTH = 40
MAX_NODES = 100_000
MAX_CHARACTERS = 4 << 20


class YamlNode(NamedTuple):
    """A YAML scalar, list or mapping, with its file and line."""

    value: Union[str, list[YamlNode], dict[str, YamlNode]]
    file: str
    line: int
    key_line: int = 0  # for a value in a mapping
    # The totals of this node and all nodes in it.
    size: int = 1
    characters: int = 0
    levels: int = 0

    def error(self, message: str, hint: str = "", *, at_key: bool = False) -> RecipeError:
        return error_at(self.file, (at_key and self.key_line) or self.line, message, hint)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


def error_at(file: str, line: int, message: str, hint: str = "") -> RecipeError:
    return RecipeError(
        f"{file}:{line}: {message}" if line else f"{file}: {message}", hint, file=file, line=line
    )


def from_plain(data: Any, file: str) -> YamlNode:
    """The reverse of `YamlNode.plain`."""
    if isinstance(data, dict):
        return YamlNode({key: from_plain(value, file) for key, value in data.items()}, file, 0)
    if isinstance(data, list):
        return YamlNode([from_plain(item, file) for item in data], file, 0)
    return YamlNode(str(data), file, 0)


def load(path: Path) -> YamlNode:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise error_at(str(path), 0, f"cannot be read: {error.strerror}", "Check the path.") from None
    if len(content) > MAX_BYTES:
        raise error_at(str(path), 0, "is larger than 1 MiB", "Move long scripts and data to separate files.")
    try:
        return parse(content.decode("utf-8-sig"), str(path))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise error_at(str(path), line, "is not UTF-8 text", "Save the file as UTF-8.") from None


def parse(text: str, file: str) -> YamlNode:
    import yaml

    try:
        return _Composer(
            yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)), file
        ).document()
    except yaml.MarkedYAMLError as error:
        # A key with no colon is only noticed on the line after it.
        mark = error.context_mark if "simple key" in str(error.context) else error.problem_mark
        line = mark.line + 1 if mark else 0
        shown = text.split("\n")[max(line - 2, 0) : line]  # some errors are reported one line late
        raise error_at(file, line, f"not valid YAML: {error.problem}", _syntax_hint(shown)) from None
    except yaml.YAMLError as error:
        reason = str(error).splitlines()[0]
        raise error_at(file, 0, f"not valid YAML: {reason}", "Save the file as plain UTF-8 text.") from None


def _syntax_hint(lines: list[str]) -> str:
    line = "".join(lines[-1:])
    if line.startswith("```"):
        return "Remove the Markdown code fence."
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "Indent with spaces, not tabs."
    if any(character in "".join(lines) for character in "：\u3000\xa0"):
        return "There is a full-width colon or a special space here. Replace it with the ASCII character."
    if "${" in line:
        return 'Inside [...] or {...}, put a value with a variable in quotes: "${name}".'
    return "Check the indentation. Quote any value that contains ': ' or starts with one of * & ! % @ [ {."


class _Composer:
    """Builds nodes from the parser's events, so that limits are enforced before a large tree exists."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events, self._file = events, file
        self._anchors: dict[str, YamlNode] = {}

    def document(self) -> YamlNode:
        found = [self._node(next(self._events), 0) for event in self._events if _is(event, "DocumentStart")]
        found = [node for node in found if node.value != ""]
        if len(found) > 1:
            raise found[1].error("a second YAML document starts here", "Keep one document in a file.")
        return found[0] if found else YamlNode("", self._file, 1)

    def _node(self, event: Any, depth: int) -> YamlNode:
        here = YamlNode("", self._file, event.start_mark.line + 1)
        if _is(event, "Alias"):
            if event.anchor not in self._anchors:
                raise here.error(f"unknown alias *{event.anchor}", "Quote a value that starts with *.")
            if depth + self._anchors[event.anchor].levels > MAX_DEPTH:
                raise here.error(f"an alias nests more than {MAX_DEPTH} levels deep", "Use fewer aliases.")
            return self._anchors[event.anchor]
        if event.tag is not None:
            raise here.error(f"YAML tags are not allowed: {event.tag}", "Quote a value that starts with !.")
        if depth > MAX_DEPTH:
            raise here.error(f"nested more than {MAX_DEPTH} levels deep", "Check the brackets.")
        if _is(event, "Scalar"):
            if "\0" in event.value:
                raise here.error("a value cannot contain the character NUL", "Use single quotes around \\0.")
            node = here._replace(value=event.value, characters=len(event.value))
        else:
            node = self._collection(here, depth, is_mapping=_is(event, "MappingStart"))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, here: YamlNode, depth: int, *, is_mapping: bool) -> YamlNode:
        children = []
        size, characters, levels = 1, 0, 0
        while not _is(event := next(self._events), "SequenceEnd", "MappingEnd"):
            children.append(child := self._node(event, depth + 1))
            size, characters = size + child.size, characters + child.characters
            levels = max(levels, child.levels + 1)
            if size > MAX_NODES or characters > MAX_CHARACTERS:
                limit = f"{MAX_NODES} values" if size > MAX_NODES else f"{MAX_CHARACTERS >> 20} MiB of text"
                raise child.error(f"more than {limit} after expanding aliases", "Use fewer aliases.")
        value = _mapping(children) if is_mapping else children
        return here._replace(value=value, size=size, characters=characters, levels=levels)


def _mapping(children: list[YamlNode]) -> dict[str, YamlNode]:
    own: dict[str, YamlNode] = {}
    for key, value in zip(children[::2], children[1::2]):
        if not isinstance(key.value, str):
            raise key.error(
                "a key must be plain text", "Variables are written ${name}, in quotes inside {...}."
            )
        if key.value in own:
            first = own[key.value].key_line
            raise key.error(f"duplicate key '{key.value}', first given on line {first}", "Keep one of them.")
        own[key.value] = value._replace(key_line=key.line)
    merged = own.pop("<<", None)
    if merged is not None:
        for other in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(other.value, dict):
                raise merged.error("<< can merge only mappings", "Write <<: *anchor.")
            own = {**own, **{key: value for key, value in other.value.items() if key not in own}}
    return own


def _is(event: Any, *kinds: str) -> bool:
    return type(event).__name__.removesuffix("Event") in kinds
