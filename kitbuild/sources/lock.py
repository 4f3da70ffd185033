"""Reads and writes the lock file, `kitbuild.lock`, which stores the pins of sources and packages."""

import fcntl
import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Optional

import msgspec
from msgspec import Meta, Struct

from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, UsageError
from kitbuild.core.files import key_of, locked, replacing, write_json
from kitbuild.core.redaction import Secrets
from kitbuild.sources import pin_keys
from kitbuild.sources.pin_keys import PinKey

FORMAT = 1

_Commit = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]
_Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
PackageFile = Annotated[str, Meta(pattern=r"^\w[\w.+!-]*\Z")]


class Tag(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A tag with which `git describe` names a commit."""

    name: Annotated[str, Meta(pattern=r"^[^\x00-\x20]+\Z")]
    distance: Annotated[int, Meta(ge=0, le=10_000_000)] = 0  # the commits since the tag
    annotated: bool = False


class Pin(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The exact commit or checksum to which a source was resolved."""

    commit: _Commit = ""
    submodules: dict[str, _Commit] = {}  # by path, at every depth
    sha256: _Sha256 = ""
    file: Annotated[str, Meta(pattern=r"^(?!\.\.?\Z)[^/\x00-\x1f]+\Z")] = ""
    version: str = ""
    lfs: bool = False  # the commit has Git LFS files
    describe: dict[str, list[Tag]] = {}  # by the path of each repository that gets a .git; the top one is "."

    def agrees_with(self, declared: Optional["Pin"]) -> bool:
        """Whether it has the commit or checksum that a recipe gives."""
        own = (self.commit, self.submodules, self.sha256)
        return declared is not None and own == (declared.commit, declared.submodules, declared.sha256)

    def names_file_for(self, request: PinKey) -> bool:
        """A `pypi` source is downloaded again by its file's name."""
        return "pypi" not in request or (
            bool(self.file) if "sdist" in request else self.file.endswith(".whl")
        )


class _Entry(Struct, frozen=True, forbid_unknown_fields=True):
    """One pin in the lock file, with the request that it answers."""

    request: PinKey
    pin: Pin
    definition: str  # a checksum of the source's definition, to detect edits

    def __post_init__(self) -> None:
        field = "commit" if "git" in self.request else "sha256"
        value = getattr(self.pin, field)
        if not value or self.request.get(field, value) != value:
            raise ValueError(f"the pin's {field} is missing, or is not the one requested")
        if not self.pin.names_file_for(self.request):
            raise ValueError("the pin has no wheel or sdist file name")


class PackagePins(Struct, frozen=True, forbid_unknown_fields=True):
    """The wheels and sdists to which the requirements of a step were resolved."""

    step: str
    options: str  # a checksum of the build's options, to tell an edited list from that of another variant
    python: str
    arch: str
    install: list[str]
    files: dict[PackageFile, _Sha256]

    def with_files(self, files: Mapping[str, str]) -> "PackagePins":
        return msgspec.structs.replace(self, files=dict(files))

    @property
    def request(self) -> tuple[str, str, list[str]]:
        return self.python, self.arch, self.install

    @property
    def place(self) -> tuple[str, ...]:
        return self.step, self.python, self.arch, self.options


class _Document(Struct, forbid_unknown_fields=True):
    """The whole lock file."""

    format: int
    recipes: dict[str, dict[str, list[_Entry]]] = {}
    packages: dict[str, list[PackagePins]] = {}  # by recipe

    def data(self) -> dict[str, Any]:
        """Has `packages` only if there are some, so that kitbuild 0.1 can still read the other files."""
        data = msgspec.to_builtins(self)
        for section in ("recipes", "packages"):
            data[section] = {name: pins for name, pins in sorted(data[section].items()) if pins}
        return {key: value for key, value in data.items() if value or key != "packages"}


class Lock:
    """One recipe's part of the lock file. `definitions` has a checksum for each of its sources.

    `fixed` are the sources that use no variable. Only their old pins are known to be of no more use.
    """

    def __init__(
        self,
        path: Path,
        recipe: str,
        definitions: Mapping[str, str],
        cache: Cache,
        fixed: Collection[str] = (),
        secrets: Optional[Secrets] = None,
    ) -> None:
        self._secrets = secrets or Secrets()
        self.path = path
        self.recipe = recipe
        self.definitions = {name: digest[:16] for name, digest in definitions.items()}
        self._cache, self._fixed = cache, fixed

    @cached_property
    def _entries(self) -> dict[str, list[_Entry]]:
        return self._read().recipes.get(self.recipe, {})

    def pin(self, name: str, request: PinKey) -> Optional[Pin]:
        entry = self._find(name, self._entries.get(name, []), request)
        return entry.pin if entry else None

    def pins(self, name: str) -> list[Pin]:
        """The source's pins, for any request."""
        return [entry.pin for entry in self._entries.get(name, [])]

    def similar_pins(self, name: str, request: PinKey) -> list[Pin]:
        """The pins of the addresses that differ from this one only in values that are masked."""
        return [
            each.pin for each in self._entries.get(name, []) if pin_keys.look_alike(each.request, request)
        ]

    def save(self, pins: Mapping[str, tuple[PinKey, Pin]], overwrite: Collection[str] = ()) -> None:
        """Adds pins. A pin that another process wrote first is kept, unless it is named in `overwrite`."""
        if self._merged(self._entries, pins, overwrite) == self._entries:
            return
        with self._editing() as document:
            before = document.recipes.get(self.recipe, {})
            self._entries = document.recipes[self.recipe] = self._merged(before, pins, overwrite)

    def package_pins(self, wanted: PackagePins) -> dict[str, str]:
        return next((each.files for each in self._packages if each.request == wanted.request), {})

    def package_pins_of(self, step: str, python: str, arch: str, options: str) -> dict[str, str]:
        """Whatever the step's requirements were. Variants with the same requirements share one entry."""
        entries = sorted(self._packages, key=lambda each: each.options != options)
        return next((each.files for each in entries if each.place[:3] == (step, python, arch)), {})

    def save_package_pins(self, new: PackagePins) -> None:
        with self._editing() as document:
            before = document.packages.get(self.recipe, [])
            kept = [each for each in before if each.request != new.request and each.place != new.place]
            self._packages = document.packages[self.recipe] = sorted(
                [*kept, new], key=lambda each: each.place
            )

    def own_part(self) -> dict[str, Any]:
        """A lock file with only this recipe's pins."""
        return _Document(FORMAT, {self.recipe: self._entries}, {self.recipe: self._packages}).data()

    @cached_property
    def _packages(self) -> list[PackagePins]:
        return self._read().packages.get(self.recipe, [])

    @contextmanager
    def _editing(self) -> Iterator[_Document]:
        real = Path(os.path.realpath(self.path))
        with locked(self._cache.lock_file(f"lock-{key_of(str(real))[:32]}")), _locked_directory(real.parent):
            document = self._read()
            before = document.data()
            yield document
            if document.data() == before:
                return
            try:
                with replacing(real) as partial:
                    write_json(partial, document.data())
                    with suppress(FileNotFoundError):
                        shutil.copymode(real, partial)  # so that other users can still read it
            except OSError as error:
                raise HostError(
                    f"cannot write {self.path}: {error.strerror}",
                    "Make its directory writable, or use --locked with a complete lock file.",
                ) from None

    def _find(self, name: str, entries: list[_Entry], request: PinKey) -> Optional[_Entry]:
        exact = [entry for entry in entries if entry.request == request]
        # An entry with no fingerprint is trusted until the source is edited.
        older = [
            entry
            for entry in entries
            if pin_keys.FINGERPRINT not in entry.request
            and pin_keys.look_alike(entry.request, request)
            and entry.definition == self.definitions.get(name)
        ]
        return exact[0] if exact else older[0] if len(older) == 1 else None

    def _merged(
        self,
        before: Mapping[str, list[_Entry]],
        pins: Mapping[str, tuple[PinKey, Pin]],
        overwrite: Collection[str],
    ) -> dict[str, list[_Entry]]:
        after = {name: entries for name, entries in before.items() if name in self.definitions}
        for name, (request, pin) in pins.items():
            entries = before.get(name, [])
            known = self._find(name, entries, request)
            kept = [
                entry
                for entry in entries
                if entry is not known
                and (name not in self._fixed or pin_keys.look_alike(entry.request, request, any_arch=True))
            ]
            chosen = known.pin if known and name not in overwrite else pin
            kept.append(_Entry(request, chosen, self.definitions.get(name, "")))
            after[name] = sorted(kept, key=lambda entry: json.dumps(entry.request, sort_keys=True))
        return dict(sorted(after.items()))

    def _read(self) -> _Document:
        try:
            data = json.loads(self.path.read_bytes().decode("utf-8-sig"))
            number = data.get("format") if isinstance(data, dict) else None
            if isinstance(number, int) and number != FORMAT:
                raise UsageError(
                    f"{self.path} has format {number}, and this kitbuild reads format {FORMAT}",
                    "Upgrade kitbuild. The file was not changed.",
                )
            # An earlier release may have left a credential in an address.
            return self._secrets.public_urls(msgspec.convert(data, _Document))
        except FileNotFoundError:
            return _Document(FORMAT)
        except OSError as error:
            raise UsageError(
                f"cannot read {self.path}: {error.strerror}", "Make it a readable file."
            ) from None
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise UsageError(
                f"{self.path} is damaged: {error}",
                "Restore it from version control or finish the merge, or delete it to pin all sources again.",
            ) from None


@contextmanager
def _locked_directory(directory: Path) -> Iterator[None]:
    """Keeps out the runs that use another cache. A lock on the directory leaves no file in the project."""
    with ExitStack() as stack:
        with suppress(OSError):  # some file systems have no locks
            handle = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
