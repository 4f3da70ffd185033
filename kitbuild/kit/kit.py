"""A kit: a directory of built files, with the manifest that describes them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from kitbuild.core.arch import host_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import sha256_file, write_json
from kitbuild.core.report import abbreviated
from kitbuild.kit import manifest as manifests
from kitbuild.kit.manifest import (
    DOCUMENTS,
    MANIFEST,
    PROVENANCE,
    SBOM,
    SIGNATURE,
    SUMS,
    FileRecord,
    Manifest,
    is_test,
)
from kitbuild.recipe import document, loader
from kitbuild.recipe.plan import Plan, resolve
from kitbuild.trees.disk import DirSnapshot, parent_dirs, scan
from kitbuild.trees.hashing import hash_cache
from kitbuild.trees.index import file_blob_id


class Kit(NamedTuple):
    """A kit's directory and its manifest."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Kit:
        """Reads only the manifest. Raises NotAKit."""
        return cls(path, manifests.read(path))

    @property
    def is_signed(self) -> bool:
        return SIGNATURE not in self.manifest.files and (self.path / SIGNATURE).is_file()

    @property
    def records(self) -> list[str]:
        """The files that describe the others."""
        return [*[SIGNATURE] * self.is_signed, *DOCUMENTS]

    @property
    def lacks_tests(self) -> bool:
        """Whether tests/ was left out on purpose. SHA256SUMS then does not list it."""
        if os.path.lexists(self.path / "tests") or not any(map(is_test, self.manifest.files)):
            return False
        with suppress(OSError):
            return (self.path / SUMS).read_bytes() == self.without_tests().checksums() != self.checksums()
        return False

    def without_tests(self) -> Kit:
        files = {name: record for name, record in self.manifest.files.items() if not is_test(name)}
        return Kit(self.path, msgspec.structs.replace(self.manifest, files=files))

    def links_into_tests(self) -> list[str]:
        """A message for each link that `without_tests` breaks."""
        return [
            f"{name} is a link into tests/, which is left out"
            for name, record in self.without_tests().manifest.files.items()
            if record.link and is_test(os.path.normpath(os.path.join(os.path.dirname(name), record.link)))
        ]

    def for_shipping(self, reporter: Reporter) -> Kit:
        """Without tests/, and with a warning for each link that this breaks."""
        for message in self.links_into_tests():
            reporter.warn(message)
        return self.without_tests()

    def as_present(self) -> Kit:
        return self.without_tests() if self.lacks_tests else self

    def checksums(self) -> bytes:
        """What SHA256SUMS must contain. Through the manifest, it also covers the key, links and modes."""
        documents = {name: FileRecord(sha256_file(self.path / name)) for name in DOCUMENTS if name != SUMS}
        return manifests.checksum_list({**self.manifest.files, **documents})

    def modifications(self, cache: Cache | None = None) -> dict[str, str]:
        """Each file that is `missing`, `changed` or `added`. A cache avoids rehashing unchanged files."""
        if cache:
            with hash_cache(cache, f"kit {self.path}", sha256_file) as hasher:
                present = manifests.describe_files(self.path, hasher)
        else:
            present = manifests.describe_files(self.path)
        documents = {name: present.pop(name) for name in DOCUMENTS if name in present}
        expected = self.manifest.files
        if self.is_signed:
            del present[SIGNATURE]
        found = {
            path: "changed" if path in present else "missing"
            for path, record in expected.items()
            if present.get(path) != record
        }
        # A directory that is empty because its files are missing does not count as added.
        emptied = {path.rpartition("/")[0] for path in found}
        found.update({path: "added" for path in present if path not in expected and path not in emptied})
        found.update({name: "missing" for name in DOCUMENTS if name not in documents})
        if SUMS in documents:
            listed = (self.path / SUMS).read_bytes()
            for name, record in documents.items():
                if manifests.checksum_list({name: record}) not in listed:
                    found[name] = "changed"
            if not found and listed != manifests.checksum_list({**present, **documents}):
                found[SUMS] = "changed"
        return found

    def require_intact(self, cache: Cache | None = None) -> None:
        if self.lacks_tests:
            raise UsageError(f"{self.path} was installed without its tests", "Give the whole kit.")
        if found := self.modifications(cache):
            raise VerifyError(
                f"{self.path} differs from its manifest: {format_modifications(found, 10)}",
                "Copy the kit again with `cp -a` or tar, or build it again.",
                files=found,
            )

    def snapshot(self, cache: Cache) -> DirSnapshot:
        """The files that the manifest lists. Raises if they have changed since it was read."""
        with hash_cache(cache, f"kit {self.path}", file_blob_id) as hasher:
            index = scan(self.path, hasher).index()
        self.require_intact(cache)
        return DirSnapshot(self.path, {name: index[name] for name in self.manifest.files})

    def differing_files(self, other: Kit) -> list[str]:
        ours, theirs = self.manifest.files, other.manifest.files
        return sorted(path for path in {*ours, *theirs} if ours.get(path) != theirs.get(path))

    def plan(self, given: Mapping[str, str], *, in_image: bool = False) -> Plan:
        """Returns the plan for the kit's checks, with the `given` options overridden.

        A `find` option keeps the build's value. On a host, it is searched again if that path is gone, or
        if another path is given.
        """
        manifest, file = self.manifest, self.path / MANIFEST
        stored = manifest.verification.without_masked_figures()
        loaded = loader.from_layers([document.from_plain(stored, str(file))], file)
        options = loaded.recipe.options
        moved = any(option.is_path for name, option in options.items() if name in given)
        found = {
            name: value
            for name, value in manifest.options.items()
            if options[name].find and (in_image or (not moved and os.path.exists(value)))
        }
        values = {**found, **manifest.verification.given, **given}
        plan = resolve(
            loaded, values, arch=manifest.arch, host_arch=manifest.arch if in_image else host_arch()
        )
        return plan.with_recipe(version=manifest.version, summary=manifest.summary, license=manifest.license)

    def export(self, names: Iterable[str], directory: Path) -> None:
        """Copies files. Their modes, and those of their directories, do not depend on the umask."""
        files = {name: name for name in names}
        scan(self.path, lambda path: "").export(files, directory)
        empty = (name for name in files if self.manifest.files.get(name, FileRecord()).is_directory)
        for name in (*parent_dirs(files), *empty):
            os.chmod(directory / name, 0o755)

    def copy_to(self, directory: Path) -> Kit:
        """Copies the files and records as they are. Of `without_tests()`, SHA256SUMS lists what is left."""
        self.export([*self.manifest.files, *self.records], directory)
        (directory / SUMS).write_bytes(self.checksums())
        return Kit(directory, self.manifest)

    def write_documents(self) -> None:
        """Writes the manifest, the bill of materials, the provenance and the list of checksums."""
        from kitbuild.kit.provenance import provenance
        from kitbuild.kit.sbom import bill_of_materials

        manifest = self.manifest
        documents = {
            MANIFEST: {"format": manifest.format, **msgspec.to_builtins(manifest), "exact": manifest.exact},
            SBOM: bill_of_materials(manifest),
            PROVENANCE: provenance(manifest),
        }
        for name, content in documents.items():
            write_json(self.path / name, content)
        (self.path / SUMS).write_bytes(self.checksums())
        for name in DOCUMENTS:
            os.chmod(self.path / name, 0o644)


def format_modifications(modifications: Mapping[str, str], most: int = 5) -> str:
    return abbreviated([f"{path} ({how})" for path, how in modifications.items()], most)
