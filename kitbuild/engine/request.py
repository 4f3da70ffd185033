"""A request: a recipe's name, with the flags of a build."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from kitbuild.core.errors import UsageError, spelling_hint
from kitbuild.core.redaction import Secrets, is_secret_name
from kitbuild.recipe.model import Requirement, kinds_of

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """What the user asked for. The constructor rejects flags that are invalid for every recipe."""

    recipe: str
    project: Path = Path()
    options: Mapping[str, str] = field(default_factory=dict)
    out: Path | None = None
    sources: Mapping[str, str] = field(default_factory=dict)
    refs: Mapping[str, str] = field(default_factory=dict)
    jobs: int | None = None
    target: str | None = None
    waive: Sequence[str] = ()
    clean: bool = False
    resume: bool = False
    offline: bool = False
    locked: bool = False
    sandbox: bool = False
    ccache: bool = True
    exact: bool = False  # accept no incremental or forced kit; `locked` implies it
    push: bool = False  # to a shared cache; it implies `exact`
    write_lock: bool = True
    bundle: Path | None = None
    skip: Sequence[Path] = ()  # more paths to exclude from path sources
    internal_out: bool = False  # `out` was not the user's choice, so `command` leaves it out
    patches: Sequence[tuple[str, str]] = ()  # a source's name and a patch file
    env: Mapping[str, str] = field(default_factory=dict)
    use: Mapping[str, str | Path] = field(default_factory=dict)  # a finished kit for a need
    patch_counts: Mapping[str, int] = field(default_factory=dict)  # apply only so many patches of a series
    also: Sequence[str] = ()  # more recipes to build
    part_of: Request | None = None  # the user's request, if this one is for a need or for one of its recipes

    def __post_init__(self) -> None:
        if self.resume and (self.clean or self.wants_exact):
            other = "--clean" if self.clean else "--push" if self.push else "--locked"
            raise UsageError(f"--resume and {other} cannot be used together", "Remove one of them.")
        if self.also and (self.out or self.bundle):
            flag = "--out" if self.out else "--bundle"
            raise UsageError(f"{flag} is for one recipe", "Remove it, or build the recipes one by one.")
        kinds = [each.kind for each in kinds_of(Requirement)]
        for kind in self.waive:
            if kind not in kinds:
                raise UsageError(f"cannot waive '{kind}'", spelling_hint(kind, kinds))

    @property
    def wants_exact(self) -> bool:
        return self.exact or self.locked or self.push

    def flag_names(self) -> set[str]:
        """The NAME of each NAME=VALUE flag."""
        return {*self.options, *self.sources, *self.refs, *self.env, *self.use, *dict(self.patches)}

    def with_names(self, rename: Callable[[str], str | None]) -> Request:
        """Renames the NAME=VALUE flags, and drops those whose new name is None."""

        def renamed(pairs: Iterable[tuple[str, T]]) -> list[tuple[str, T]]:
            return [(new, value) for name, value in pairs if (new := rename(name)) is not None]

        return replace(
            self,
            options=dict(renamed(self.options.items())),
            sources=dict(renamed(self.sources.items())),
            refs=dict(renamed(self.refs.items())),
            env=dict(renamed(self.env.items())),
            use=dict(renamed(self.use.items())),
            patch_counts=dict(renamed(self.patch_counts.items())),
            patches=renamed(self.patches),
        )

    def for_each_recipe(self) -> list[Request]:
        """With several recipes, a flag is for all of them, unless its name starts with `RECIPE.`."""
        names = [self.recipe, *self.also]

        def for_one(recipe: str) -> Request:
            def rename(flag: str) -> str | None:
                owners = [name for name in names if flag.startswith(f"{name}.")]
                return flag.removeprefix(f"{recipe}.") if recipe in owners or not owners else None

            return replace(self.with_names(rename), recipe=recipe, also=(), part_of=self)

        return list(map(for_one, names)) if self.also else [self]

    def secrets(self) -> Secrets:
        secrets = Secrets()
        secrets.add_options(self.options, is_secret_name)
        return secrets

    def command(self, name: str = "build") -> str:
        """Returns the command line that resumes this build, or that runs `logs` or `shell` for it."""
        words = ["kitbuild"]
        if self.project.resolve() != Path.cwd():
            words += ["-C", str(self.project)]
        words += [name, self.recipe, *self.also]
        secrets = self.secrets()
        pairs: list[tuple[str, Mapping[str, str]]] = [("-o", secrets.public_options(self.options))]
        values: list[tuple[str, object]] = [("--target", self.target)]
        pairs += [("--env", self.env)] if name != "logs" else []
        pairs += [("--use", {need: str(kit) for need, kit in self.use.items()})]
        if name == "build":
            pairs += [("--patch", {source: file}) for source, file in self.patches]
            pairs += [("--source", secrets.mask(dict(self.sources))), ("--ref", self.refs)]
            values += [
                ("--out", None if self.internal_out else self.out),
                ("--bundle", self.bundle),
                ("-j", self.jobs),
                *(("--waive", kind) for kind in self.waive),
            ]
        for flag, mapping in pairs:
            values += [(flag, f"{key}={value}") for key, value in mapping.items()]
        words += [word for flag, value in values if value for word in (flag, secrets.public(str(value)))]
        if name == "build":
            words += [
                f"--{switch}" for switch in ("offline", "locked", "sandbox", "push") if getattr(self, switch)
            ]
            words += [] if self.ccache else ["--no-ccache"]
        return shlex.join(words)


def require_project(directory: Path) -> Path:
    if not directory.is_dir():
        raise UsageError(f"the project directory {directory} does not exist", "Check -C.")
    return directory
