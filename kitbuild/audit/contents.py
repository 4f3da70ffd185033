"""The files of a kit or of an unpacked wheel, with its ELF files parsed once for all rules."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from kitbuild.formats import elf, wheels
from kitbuild.trees.disk import walk
from kitbuild.trees.index import inside


class Contents:
    """A directory under audit. All names are relative to `root`."""

    def __init__(self, root: Path, arch: str) -> None:
        self.root, self.arch = root.resolve(), arch
        self.files: list[str] = []
        self.links: list[str] = []
        self.binaries: dict[str, elf.Binary] = {}  # ELF files and static libraries
        self.changed: set[str] = set()
        self._by_file_name: dict[str, list[str]] = {}
        for name in sorted(walk(str(self.root))):
            self._add(name)

    def label(self, name: str) -> str:
        """A file's name in findings."""
        return name

    def dynamic(self) -> Iterator[tuple[str, elf.Binary]]:
        """The shared libraries and the dynamically linked programs."""
        return iter([(name, binary) for name, binary in self.binaries.items() if binary.is_dynamic])

    def libraries_named(self, file_name: str, archs: frozenset[str]) -> list[str]:
        """The shared libraries, and the links to them, that have this file name."""
        targets = {name: self.name_of(self.root / name) for name in self._by_file_name.get(file_name, [])}
        found = {name: self.binaries.get(target or "") for name, target in targets.items()}
        return [
            name for name, binary in found.items() if binary and binary.is_dynamic and binary.archs == archs
        ]

    def name_of(self, path: str | Path) -> str | None:
        """The name of the file that a path leads to, or None if that is outside."""
        return inside(os.path.relpath(os.path.realpath(path), self.root))

    def update(self, name: str) -> None:
        """Takes note of a file that a repair changed or created."""
        self.changed.add(name)
        if name not in self._by_file_name.get(posixpath.basename(name), []):
            self._add(name)
        elif name in self.binaries and (binary := elf.read_if_binary(f"{self.root}/{name}")):
            self.binaries[name] = binary

    def remove(self, name: str) -> None:
        """Deletes a text file, and the links to it."""
        for each in [name, *(link for link in self.links if self.name_of(self.root / link) == name)]:
            self.unlink(each)

    def unlink(self, name: str) -> None:
        (self.root / name).unlink()
        (self.links if name in self.links else self.files).remove(name)
        self._by_file_name[posixpath.basename(name)].remove(name)

    def _add(self, name: str) -> None:
        path = f"{self.root}/{name}"
        self._by_file_name.setdefault(posixpath.basename(name), []).append(name)
        if os.path.islink(path):
            self.links.append(name)
        elif os.path.isfile(path):
            self.files.append(name)
            if binary := elf.read_if_binary(path):
                self.binaries[name] = binary


class WheelContents(Contents):
    """A wheel, unpacked into `root` as pip would install it. Raises BadWheel."""

    def __init__(self, wheel: Path, root: Path, arch: str, kit: Contents | None = None) -> None:
        self.wheel, self.kit = wheel, kit
        self._members: dict[str, str] = {}
        root.mkdir(parents=True)
        with wheels.opened(wheel) as archive:
            for member in archive.infolist():
                name = inside(wheels.installed_path(member.filename))
                if name and not member.is_dir():
                    self._members[name] = member.filename
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as packed, open(root / name, "wb") as file:
                        shutil.copyfileobj(packed, file, 1 << 20)
        super().__init__(root, arch)

    def label(self, name: str) -> str:
        wheel = (self.kit.name_of(self.wheel) if self.kit else None) or self.wheel.name
        return f"{wheel}/{self._members.get(name, name)}" if name else wheel

    def is_added(self, name: str) -> bool:
        """Whether a repair put the file into the wheel."""
        return name not in self._members

    def retag(self, platform: str) -> None:
        """Replaces the platform tags, in the wheel's name and in its WHEEL file."""
        start = self.wheel.stem.rpartition("-")[0]
        _, python, abi = start.rsplit("-", 2)
        tags = [f"Tag: {one}-{two}-{platform}" for one in python.split(".") for two in abi.split(".")]
        name = next(each for each in self.files if re.fullmatch(r"[^/]+\.dist-info/WHEEL", each))
        lines = (self.root / name).read_text().strip().splitlines()
        kept = [line for line in lines if not line.startswith("Tag:")]
        (self.root / name).write_text("\n".join([*kept, *tags, ""]))
        self.update(name)
        old, self.wheel = self.wheel, self.wheel.rename(self.wheel.with_name(f"{start}-{platform}.whl"))
        if self.kit:
            self.kit.files[self.kit.files.index(self.kit.name_of(old) or "")] = self.label("")

    def pack_changes(self) -> None:
        if self.changed:
            files = {self._members.get(name, name): self.root / name for name in sorted(self.changed)}
            wheels.replace_members(self.wheel, files)
