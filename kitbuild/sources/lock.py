"""Reads and writes the lock file, `kitbuild.lock`, which stores the pins of sources."""

import json
import os
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Optional, Union

import msgspec
from msgspec import Meta, Struct

from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, UsageError
from kitbuild.core.files import key_of, locked, write_json
from kitbuild.core.redaction import Secrets

FORMAT = 1

PinKey = dict[str, Union[str, bool, list[str]]]
_Commit = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]


class Pin(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The exact commit or checksum to which a source was resolved."""

    commit: _Commit = ""
    submodules: dict[str, _Commit] = {}  # by path, at every depth
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")] = ""
    file: Annotated[str, Meta(pattern=r"^(?!\.\.?\Z)[^/\x00-\x1f]+\Z")] = ""
    version: str = ""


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
        if "pypi" in self.request and not self.pin.file.endswith(".whl"):
            raise ValueError("the pin has no wheel file name")


class _Document(Struct, forbid_unknown_fields=True):
    """The whole lock file."""

    format: int
    recipes: dict[str, dict[str, list[_Entry]]] = {}


class Lock:
    """One recipe's part of the lock file. `definitions` has a checksum for each of its sources."""

    def __init__(
        self,
        path: Path,
        recipe: str,
        definitions: Mapping[str, str],
        cache: Cache,
        secrets: Optional[Secrets] = None,
    ) -> None:
        self._secrets = secrets or Secrets()
        self.path = path
        self.recipe = recipe
        self.definitions = {name: digest[:16] for name, digest in definitions.items()}
        self._cache = cache

    @cached_property
    def _entries(self) -> dict[str, list[_Entry]]:
        return self._read().recipes.get(self.recipe, {})

    def pin(self, name: str, request: PinKey) -> Optional[Pin]:
        return next((entry.pin for entry in self._entries.get(name, []) if entry.request == request), None)

    def has_pin(self, name: str, pin: Pin) -> bool:
        """Whether the source has this pin, for any request."""
        return any(entry.pin == pin for entry in self._entries.get(name, []))

    def save(self, pins: Mapping[str, tuple[PinKey, Pin]], overwrite: Collection[str] = ()) -> None:
        """Adds pins. A pin that another process wrote first is kept, unless it is named in `overwrite`."""
        if self._merged(self._entries, pins, overwrite) == self._entries:
            return
        real = Path(os.path.realpath(self.path))
        with locked(self._cache.lock_file(f"lock-{key_of(str(real))[:32]}")):
            recipes = self._read().recipes
            before = recipes.get(self.recipe, {})
            self._entries = recipes[self.recipe] = self._merged(before, pins, overwrite)
            if self._entries == before:
                return
            document = _Document(FORMAT, {name: recipes[name] for name in sorted(recipes) if recipes[name]})
            try:
                write_json(real, msgspec.to_builtins(document))
            except OSError as error:
                raise HostError(
                    f"cannot write {self.path}: {error.strerror}",
                    "Make its directory writable, or use --locked with a complete lock file.",
                ) from None

    def _merged(
        self,
        before: Mapping[str, list[_Entry]],
        pins: Mapping[str, tuple[PinKey, Pin]],
        overwrite: Collection[str],
    ) -> dict[str, list[_Entry]]:
        after = {name: entries for name, entries in before.items() if name in self.definitions}
        for name, (request, pin) in pins.items():
            definition = self.definitions.get(name, "")
            entries = before.get(name, [])
            known = next((entry.pin for entry in entries if entry.request == request), None)
            # If an edit did not change this request, keep the pins for other options and targets too.
            kept = [
                _Entry(entry.request, entry.pin, definition)
                for entry in entries
                if entry.request != request and (known or entry.definition == definition)
            ]
            kept.append(_Entry(request, known if known and name not in overwrite else pin, definition))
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
