"""Merges a recipe file into the files that it extends. Every node keeps its own file and line."""

from __future__ import annotations

from typing import Annotated, Any, get_args, get_origin

from kitbuild.core.errors import spelling_hint
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.model import CONDITIONS, Option, Recipe, Source, Table
from kitbuild.recipe.reader import Scope, alternatives, fields_of, has_shape_of, is_part, items, mapping, read

_PLACES = ("before", "after")
# If a file sets the first key, the inherited second one no longer describes the same thing.
_OUTDATED = {"ref": "commit", "commit": "ref"}


def merge(inherited: YamlNode, own: YamlNode) -> YamlNode:
    """Returns one recipe, without `extends`, `remove`, `before` and `after`."""
    sections = dict(mapping(own))
    sections.pop("extends", None)
    if removals := sections.pop("remove", None):
        inherited = _without(inherited, removals)
    return _merge(inherited, own._replace(value=sections), Recipe)


def _without(recipe: YamlNode, removals: YamlNode) -> YamlNode:
    sections = dict(mapping(recipe))
    read(removals, fields_of(Recipe)["remove"].type, Scope())
    for section, names in mapping(removals).items():
        if section not in sections or not (kind := _collection(fields_of(Recipe)[section].type)):
            known = [name for name in sections if _collection(fields_of(Recipe)[name].type)]
            raise names.error(f"no entries of '{section}' are inherited", spelling_hint(section, known))
        node = sections[section]
        if get_origin(kind) is list:
            gone = {at for name in items(names) for at in _find(name, items(node), kind)}
            sections[section] = node._replace(value=[e for at, e in enumerate(items(node)) if at not in gone])
            continue
        kept = dict(mapping(node))
        for name in items(names):
            if kept.pop(str(name.value), None) is None:
                raise name.error(
                    f"no entry '{name.value}' is inherited", spelling_hint(str(name.value), kept)
                )
        sections[section] = node._replace(value=kept)
    return recipe._replace(value=sections)


def _collection(kind: Any) -> Any:
    return kind if get_origin(kind) in (list, dict) else None


def _merge(old: YamlNode | None, new: YamlNode, kind: Any) -> YamlNode:
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    if get_origin(kind) is list:
        merged = _merge_lists(items(old) if old else [], items(new), kind)
        return new if merged == items(new) else new._replace(value=merged)
    if old is None:
        return new
    if kinds := alternatives(kind):
        if not is_part(kinds[0]):
            shared = [each for each in kinds if has_shape_of(old, each) and has_shape_of(new, each)]
        else:
            shared = [each for each in kinds if _is_a(old, each) and _is_a(new, each, kinds)]
        return _merge(old, new, shared[0]) if shared else new
    if get_origin(kind) is dict:
        own = {key: _merge(mapping(old).get(key), e, get_args(kind)[1]) for key, e in mapping(new).items()}
        merged_keys = {**mapping(old), **own}
        if get_args(kind)[1] in (Option, Source):
            merged_keys = {key: merged_keys[key] for key in _order(list(mapping(old)), list(own))}
        return new._replace(value=merged_keys)
    return _merge_parts(old, new, kind) if is_part(kind) else new


def _order(inherited: list[str], own: list[str]) -> list[str]:
    """A new entry goes before the next inherited one that the file names. Names and manifests follow it."""
    order, waiting = list(inherited), []
    for name in own:
        if name not in inherited:
            waiting.append(name)
        elif waiting:
            at = order.index(name)
            order[at:at], waiting = waiting, []
    return order + waiting


def _is_a(node: YamlNode, kind: Any, others: list[Any] | None = None) -> bool:
    """Whether the node is this member of a union. An entry with no key of the `others` is any of them."""
    keys = mapping(node)
    return kind.kind in keys or bool(others and not any(each.kind in keys for each in others))


def _merge_parts(old: YamlNode, new: YamlNode, kind: Any) -> YamlNode:
    if new.value == {}:
        return old  # so that `show` names the file that wrote it
    keys, own = (
        {kind.kind: node} if kind.shorthand and not isinstance(node.value, dict) else dict(mapping(node))
        for node in (old, new)
    )
    if kind is Table and "by" in own:
        return new  # the inherited rows may be for another variable
    for key in own.keys() & _OUTDATED.keys():
        keys.pop(_OUTDATED[key], None)
    if kind is Option and "find" in keys and "default" in own and "find" not in own:
        del keys["find"]  # as with -o, this is now the only place to look
        own["find"] = own.pop("default")
    elif kind is Option and "find" in own:
        keys.pop("default", None)
    known = fields_of(kind)
    for key, node in own.items():
        is_merged = key in known and key not in CONDITIONS
        keys[key] = _merge(keys.get(key), node, known[key].type) if is_merged else node
    return new._replace(value=keys)


def _merge_lists(old: list[YamlNode], new: list[YamlNode], kind: Any) -> list[YamlNode]:
    """Several entries may have one name, with different conditions. They are replaced together."""
    merged, inherited = list(old), {id(each) for each in old}
    last_at: dict[tuple[str, object], YamlNode] = {}  # so that entries with one place keep their order
    for entry in new:
        keys = dict(entry.value) if isinstance(entry.value, dict) else {}
        places = {key: keys.pop(key) for key in _PLACES if key in keys and "before" in _keys_of(kind)}
        if len(places) > 1:
            raise entry.error("one entry cannot have both 'before' and 'after'", "Keep one of them.")
        entry = entry._replace(value=keys) if places else entry
        name = keys["name"].value if "name" in keys else ""
        same = [at for at, each in enumerate(merged) if id(each) in inherited and name in _names(each, kind)]
        merged = [each for at, each in enumerate(merged) if at not in same]
        place, position = ("name", name), same[0] if same else len(merged)
        for key, neighbor in places.items():
            found = _find(neighbor, merged, kind)
            place, position = (key, str(neighbor.value)), found[0] if key == "before" else found[-1] + 1
        if place in last_at:
            position = 1 + next(at for at, each in enumerate(merged) if each is last_at[place])
        if same or places:
            last_at[place] = entry
        merged.insert(position, entry)
    return merged


def _find(name: YamlNode, entries: list[YamlNode], kind: Any) -> list[int]:
    found = [at for at, each in enumerate(entries) if name.value in _names(each, kind)]
    if not found:
        known = {text for each in entries for text in _names(each, kind) if len(text) < 80}
        raise name.error(f"there is no earlier entry '{name.plain()}'", spelling_hint(str(name.value), known))
    return found


def _names(entry: YamlNode, kind: Any) -> list[str]:
    """An entry without a `name` answers to its kind and to that key's value: `series` and `ours`."""
    if not isinstance(entry.value, dict):
        nodes = [entry]
    elif "name" in entry.value:
        nodes = [entry.value["name"]]
    else:
        kinds = [each.kind for each in _entry_kinds(kind) if each.kind in entry.value]
        nodes = [*(entry._replace(value=each) for each in kinds), *(entry.value[each] for each in kinds)]
    return [node.value for node in nodes if node.value and isinstance(node.value, str)]


def _entry_kinds(kind: Any) -> list[Any]:
    [item] = get_args(kind)
    return [each for each in alternatives(item) or [item] if is_part(each)]


def _keys_of(kind: Any) -> set[str]:
    return {key for each in _entry_kinds(kind) for key in fields_of(each)}
