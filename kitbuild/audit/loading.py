"""The `loading` rule."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial

from kitbuild.audit import manylinux
from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.audit.loader import ORIGIN
from kitbuild.audit.rule import Problem, RepairFailed, Rule, Surroundings
from kitbuild.core import process
from kitbuild.core.files import sha256_file
from kitbuild.formats import elf
from kitbuild.recipe.model import FileRequirement, LibraryRequirement
from kitbuild.trees.index import join

# What is left of $ORIGIN after make, or after a shell, has expanded it.
_EATEN_ORIGIN = re.compile(r"^RIGIN(?=/|$)|^(?=/\.\.(/|$))")


class LoadingRule(Rule):
    """Each ELF file must find its libraries without LD_LIBRARY_PATH, and prefer those in the kit.

    Example: {run: $CC src/main.c -Xlinker -rpath=$WORK -o $OUT/main}
    Level: repaired
    """

    def problems(self, contents: Contents, around: Surroundings) -> Iterator[Problem]:
        if not isinstance(contents, WheelContents):  # a wheel cannot contain links
            yield from _missing_soname_links(contents)
        for name, binary in contents.dynamic():
            file = _ElfFile(contents, name, binary, around)
            if around.build_paths.contains(binary.interpreter):
                text = f"has the interpreter {binary.interpreter}, which is in a build directory"
                yield Problem(name, text, "link it with the host's dynamic loader", is_error=True)
            yield from file.run_path_problems()
            for library in binary.needed:
                yield from file.path_problems(library) if "/" in library else file.library_problems(library)


def can_serve(library: str, user: str) -> bool:
    """Whether a file should load this library of the kit. Stubs and the tests' libraries are not for use."""
    is_for_tests = library.startswith("tests/") and not user.startswith("tests/")
    is_stub = "stubs" in library.split("/") or "stub" in library.split("/")
    return not (is_for_tests or is_stub or manylinux.GLIBC.fullmatch(posixpath.basename(library)))


def shipped_copy(contents: Contents, library: str, user: str, binary: elf.Binary) -> str | None:
    """The one copy of a library that `user` should load, if there is one."""
    copies = [each for each in contents.libraries_named(library, binary.archs) if can_serve(each, user)]
    usual = (join(directory, library) for directory in ("lib", "lib64", posixpath.dirname(user)))
    is_unique = len({contents.name_of(contents.root / each) for each in copies}) == 1
    return next((each for each in usual if each in copies), copies[0] if is_unique else None)


def patchelf(contents: Contents, name: str, around: Surroundings, *arguments: str) -> None:
    if not around.patchelf:
        raise RepairFailed("install patchelf, and kitbuild will repair this")
    done = process.capture([around.patchelf, *arguments, contents.root / name])
    if done.status:
        raise RepairFailed(f"patchelf could not repair this ({done.text})")
    contents.update(name)


def _missing_soname_links(contents: Contents) -> Iterator[Problem]:
    users: dict[str, list[str]] = {}
    for name, binary in contents.dynamic():
        if binary.soname and "/" not in binary.soname and posixpath.basename(name).startswith("lib"):
            users.setdefault(join(posixpath.dirname(name), binary.soname), []).append(name)

    def link(place: str, name: str) -> None:
        os.symlink(posixpath.basename(name), contents.root / place)
        contents.update(place)

    for place, names in users.items():
        if not os.path.lexists(contents.root / place):
            # Several are usually copies of one library, because a link's target was not an artifact.
            same = len({sha256_file(contents.root / name) for name in names}) == 1 if names[1:] else True
            yield Problem(
                names[-1],
                f"has the SONAME {posixpath.basename(place)}, but no file or link beside it has that name",
                "a program that is linked to it cannot load it",
                repair=partial(link, place, names[-1]) if same else None,
            )


class _ElfFile:
    """Finds and repairs the problems of one ELF file."""

    def __init__(self, contents: Contents, name: str, binary: elf.Binary, around: Surroundings) -> None:
        self._contents, self._name, self._binary, self._around = contents, name, binary, around
        self._path = contents.root / name

    def run_path_problems(self) -> Iterator[Problem]:
        field, paths = "RUNPATH" if self._binary.runpath else "RPATH", self._around.build_paths
        advice = "link it with a run path that starts with $ORIGIN"
        for entry in dict.fromkeys(self._run_path()):
            if paths.contains(entry):
                place = paths.in_kit(entry, self._contents.root)
                is_mapped = place is not None and not isinstance(self._contents, WheelContents)
                repair = partial(
                    self._replace_entry, entry, self._from_origin(place or "") if is_mapped else None
                )
                text = f"has the {field} {entry}, which is in a build directory"
                yield Problem(self._name, text, advice, is_error=True, repair=repair)
            elif _EATEN_ORIGIN.match(entry):
                repair = partial(self._replace_entry, entry, _EATEN_ORIGIN.sub("$ORIGIN", entry, count=1))
                text = f"has the run path {entry}, because make or a shell expanded $ORIGIN"
                yield Problem(self._name, text, "write \\$$ORIGIN for make", repair=repair)
            elif not entry.startswith("/") and not ORIGIN.match(entry):
                text = f"has the run path '{entry}', which depends on the current directory"
                yield Problem(self._name, text, advice, repair=partial(self._replace_entry, entry, None))

    def path_problems(self, library: str) -> Iterator[Problem]:
        """The linker records a library's path if the library has no SONAME."""
        is_built, file_name = self._around.build_paths.contains(library), posixpath.basename(library)
        if is_built or not (library.startswith("/") or ORIGIN.match(library)):
            what = "in a build directory" if is_built else "a relative path"
            is_shipped = shipped_copy(self._contents, file_name, self._name, self._binary)
            yield Problem(
                self._name,
                f"has the needed library {library}, which is {what}",
                "put that library in the kit, and give it a SONAME",
                is_error=is_built,
                repair=partial(self._patchelf, "--replace-needed", library, file_name)
                if is_shipped
                else None,
            )

    def library_problems(self, library: str) -> Iterator[Problem]:
        contents, around = self._contents, self._around
        found = around.loader.find(library, self._path, self._binary)
        if found and contents.name_of(found.path) is not None:
            return
        if own := shipped_copy(contents, library, self._name, self._binary):
            entry = self._from_origin(posixpath.dirname(own))
            text = f"would load {found.path} instead of {own}" if found else f"has no run path to {own}"
            repair = partial(self._prepend_entry, entry)
            yield Problem(self._name, text, f"add {entry} to its run path", repair=repair)
        elif not manylinux.is_on_every_host(library) and not self._is_provided(library):
            advice = f"put it in the kit, or add {{library: {library}, runtime: true}} to `requires`"
            if not found:
                yield Problem(self._name, f"cannot find {library} without LD_LIBRARY_PATH", advice)
            elif around.requirements is not None and not self._name.startswith("tests/"):
                yield Problem(self._name, f"needs {found.path}, which the recipe does not declare", advice)

    def _is_provided(self, library: str) -> bool:
        """Whether the library is a run-time requirement, or a check got it from an installed package."""
        around = self._around
        found = around.loader.find_in_checks(library, self._path, self._binary)
        stem = library.partition(".so")[0]
        for need in around.requirements or ():
            if isinstance(need, LibraryRequirement) and need.library.partition(".so")[0] == stem:
                return True
            if isinstance(need, FileRequirement):
                is_above = found and os.path.realpath(found.path).startswith(
                    f"{os.path.realpath(need.file)}/"
                )
                if is_above or fnmatch.fnmatch(stem, os.path.basename(need.file).partition(".so")[0]):
                    return True
        return any(load.is_temporary and os.path.basename(load.path) == library for load in around.loads)

    def _run_path(self) -> Sequence[str]:
        binary = self._contents.binaries[self._name]  # as earlier repairs left it
        return binary.runpath or binary.rpath

    def _from_origin(self, directory: str) -> str:
        return f"$ORIGIN/{os.path.relpath(self._contents.root / directory, self._path.parent)}".removesuffix(
            "/."
        )

    def _replace_entry(self, old: str, new: str | None) -> None:
        self._set_run_path([new if entry == old else entry for entry in self._run_path()])

    def _prepend_entry(self, entry: str) -> None:
        self._set_run_path([entry, *self._run_path()])

    def _set_run_path(self, entries: Sequence[str | None]) -> None:
        kept = [entry for entry in dict.fromkeys(entries) if entry is not None]
        # A RUNPATH would stop a library from using the RPATH of the program that loads it.
        is_rpath = not self._binary.runpath and (self._binary.rpath or not self._binary.interpreter)
        if kept != list(self._run_path()):
            self._patchelf(*(["--force-rpath"] if is_rpath else []), "--set-rpath", ":".join(kept))
        if not kept:  # setting it first has erased the old text from the file
            self._patchelf("--remove-rpath")

    def _patchelf(self, *arguments: str) -> None:
        patchelf(self._contents, self._name, self._around, *arguments)
