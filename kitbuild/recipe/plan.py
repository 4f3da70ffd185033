"""Resolves a recipe into a plan: options have values, variables are replaced, inactive entries removed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from kitbuild.core.errors import UsageError, spelling_hint
from kitbuild.core.files import key_of
from kitbuild.core.redaction import Secrets
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.loader import LoadedRecipe
from kitbuild.recipe.model import Command, Condition, Preparation, Recipe, Requirement
from kitbuild.recipe.reader import Scope, active_items, fields_of, mapping, read, scripts_in
from kitbuild.recipe.variables import LATE_BUILTINS, Variables, placeholder, placeholders_in

# The options that these sections use select the build's work directory.
_BUILD_SECTIONS = ("needs", "sources", "prepare", "env", "path", "activate", "build")
_KIT_SECTIONS = ("requires", "artifacts", "verify", "audit")  # the others that are in the kit's key
_LATE_VARIABLES = {
    "prepare": ("WORK",),
    "env": LATE_BUILTINS,
    "path": ("WORK", "OUT"),
    "build": LATE_BUILTINS,
    "artifacts": ("WORK", "OUT"),
    "verify": tuple(name for name in LATE_BUILTINS if name != "WORK"),
}


class MissingPath(NamedTuple):
    """A `find` option whose path was not found, with the places that were searched."""

    option: str
    places: list[str]
    hint: str


class Plan(NamedTuple):
    """A recipe that is resolved for one target architecture and one set of options."""

    loaded: LoadedRecipe
    recipe: Recipe
    arch: str
    options: dict[str, str]  # every option that has a value
    given: dict[str, str]
    chosen: dict[str, str]  # the given options that differ from their default
    build_options: dict[str, str]  # the options that the sources or the steps depend on
    unused_options: list[str]  # the chosen options that nothing reads
    unkeyed_options: list[str]  # all that cannot change the kit's key
    missing_paths: list[MissingPath]
    script_variables: dict[str, dict[str, str]]  # by script
    secrets: Secrets
    written_prepare: list[YamlNode]  # the entries of `recipe.prepare`, with their variables
    inherited: Sequence[Requirement] = ()  # the part of `requires` that comes from the needs
    indirect_needs: Sequence[str] = ()  # the needs of its needs, such as blas.zlib

    @property
    def all_needs(self) -> list[str]:
        """The directories of ${WORK} that hold kits, in the order in which they are searched."""
        return [*self.recipe.needs, *self.indirect_needs]

    def with_recipe(self, **sections: Any) -> Plan:
        return self._replace(recipe=replace(self.recipe, **sections))

    def inheriting(self, needs: Iterable[Plan]) -> Plan:
        """Adds the run-time requirements of the needs: the kit will hold their libraries."""
        requires = list(self.recipe.requires)
        for each in (each for plan in needs for each in plan.recipe.requires if each.runtime):
            if (plain := replace(each, when={}, unless={})) not in requires:
                requires.append(plain)
        return self.with_recipe(requires=requires)._replace(inherited=requires[len(self.recipe.requires) :])

    def need_as_written(self, name: str) -> YamlNode:
        return mapping(self.loaded.sections["needs"])[name]

    def variables_of(self, command: Command) -> dict[str, str]:
        """The variables that a step's or check's scripts can read."""
        scripts = (self.script_variables.get(script, {}) for script in scripts_in(command))
        return {name: value for variables in scripts for name, value in variables.items()}

    def source_definitions(self) -> dict[str, str]:
        """A checksum of each source's definition as written. The lock file uses it to detect edits."""
        sources = self.loaded.sections.get("sources")
        return {
            name: key_of({key: value for key, value in node.plain().items() if key != "license"})
            for name, node in (mapping(sources) if sources else {}).items()
        }

    def sources_without_variables(self) -> list[str]:
        sources = self.loaded.sections.get("sources")
        written = mapping(sources) if sources else {}
        return [name for name, node in written.items() if "${" not in str(node.plain())]


def resolve(
    loaded: LoadedRecipe,
    given: Mapping[str, str],
    *,
    arch: str,
    host_arch: str,
    secrets: Secrets | None = None,
) -> Plan:
    """Adds the plan's secrets to `secrets`."""
    secrets = secrets or Secrets()
    options = loaded.recipe.options
    for name in given:
        if name not in options:
            raise UsageError(
                f"the recipe {loaded.recipe.name} has no option '{name}'", spelling_hint(name, options)
            )
        if "\0" in given[name]:
            raise UsageError(f"the value of '{name}' contains the character NUL", "Remove it.")
    given = {
        name: os.path.abspath(os.path.expanduser(value)) if value and options[name].is_path else value
        for name, value in given.items()
    }
    early = {"ARCH": arch, "HOST_ARCH": host_arch}
    variables = Variables(loaded.definitions, given, early, secrets)
    scripts: dict[str, dict[str, str]] = {}
    values: dict[str, Any] = {"options": options}

    def read_section(section: str, node: YamlNode, *, keyed_only: bool = False) -> Any:
        scope = _SectionScope(section, variables, scripts)
        scope.reads_unkeyed = not keyed_only
        with secrets.masking_errors():
            return read(node, fields_of(Recipe)[section].type, scope)

    sections = {name: node for name, node in loaded.sections.items() if name not in ("options", "variables")}
    for section in _BUILD_SECTIONS:
        if section in sections:
            # Options in `unkeyed` keys, such as a remote cache's URL, may change in the middle of a build.
            read_section(section, sections[section], keyed_only=True)
    used_by_build = set(variables.used)
    values.update({name: read_section(name, sections[name]) for name in _KIT_SECTIONS if name in sections})
    used_by_kit = set(variables.used)
    values.update({name: read_section(name, node) for name, node in sections.items() if name not in values})
    # These texts are only shown and stored, so they never need a secret.
    values.update({key: secrets.public(values[key]) for key in {"version", "summary", "license"} & {*values}})
    for key in {"build", "verify"} & values.keys():
        values[key] = [replace(each, name=secrets.public(each.name)) for each in values[key]]
    for name in values.get("needs", {}).keys() & values.get("sources", {}).keys():
        raise mapping(sections["needs"])[name].error(
            f"'{name}' is both a need and a source, and each is a directory in ${{WORK}}",
            "Rename one of them.",
        )
    if "build" in values.get("needs", {}):
        raise mapping(sections["needs"])["build"].error(
            "a need cannot be named 'build': steps compile in ${WORK}/build", "Rename it."
        )
    used = set(variables.used)
    valued = [
        name for name, each in options.items() if name in used or name in given or each.default is not None
    ]
    resolved = {name: str(variables.value(name)) for name in valued}

    def is_default(name: str) -> bool:
        others = Variables(loaded.definitions, {key: given[key] for key in given if key != name}, early)
        return (options[name].default is not None or bool(options[name].find)) and others.value(
            name
        ) == given[name]

    chosen = {name: given[name] for name in options if name in given and not is_default(name)}
    prepare = sections.get("prepare", YamlNode([], "", 0))
    return Plan(
        loaded=loaded,
        recipe=Recipe(**values),
        arch=arch,
        options=resolved,
        given=given,
        chosen=chosen,
        build_options={name: value for name, value in resolved.items() if name in used_by_build},
        unused_options=[name for name in chosen if name not in used],
        unkeyed_options=[name for name in options if name not in used_by_kit],
        missing_paths=[
            MissingPath(name, places, variables.expand(loaded.definitions[name].node, options[name].hint))
            for name, places in list(variables.not_found.items())
            if name in used
        ],
        script_variables=scripts,
        secrets=secrets,
        written_prepare=active_items(prepare, Preparation, _SectionScope("prepare", variables, scripts)),
    )


class _SectionScope(Scope):
    """The scope of one recipe section. It substitutes variables and evaluates conditions."""

    def __init__(self, name: str, variables: Variables, scripts: dict[str, dict[str, str]]) -> None:
        self._name, self._variables, self._scripts = name, variables, scripts

    def text(self, node: YamlNode, written: str) -> str:
        text = self._variables.expand(node, written)
        for name in placeholders_in(text):
            if name not in _LATE_VARIABLES.get(self._name, ()):
                hint = (
                    "Checks see only the kit, ${OUT}."
                    if self._name == "verify"
                    else "Its value is not known yet at that stage."
                )
                raise node.error(f"${{{name}}} cannot be used under '{self._name}'", hint)
        return text

    def script(self, node: YamlNode, written: str) -> None:
        self._scripts[written] = self._variables.for_script(written)

    def relative(self, path: str) -> str:
        root = placeholder("OUT" if self._name in ("artifacts", "verify") else "WORK")
        return "." + path[len(root) :] if path == root or path.startswith(root + "/") else path

    def is_active(self, when: YamlNode | None, unless: YamlNode | None) -> bool:
        return (when is None or self._is_true(when)) and not (
            unless and unless.value and self._is_true(unless)
        )

    def _is_true(self, condition: YamlNode) -> bool:
        return all(
            self._variables.value(name)
            in [self._variables.expand(condition, value) for value in values or [""]]
            for name, values in read(condition, Condition, Scope()).items()
        )


def sample_options(recipe: Recipe) -> dict[str, str]:
    """A value for each required option, to show or lint a recipe with."""
    return {
        name: next(iter(option.choices or [f"<{name}>"]))
        for name, option in recipe.options.items()
        if option.default is None and not option.find
    }
