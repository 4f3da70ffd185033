"""`kitbuild pull`: gets a kit from the shared caches, with no recipe and no compiler."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from kitbuild.commands.verify import run_checks
from kitbuild.core.arch import target_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import FlagError, HostError, KitbuildError, SourceError, VerifyError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.core.redaction import is_secret_name
from kitbuild.core.report import Report, abbreviated
from kitbuild.engine.job import kit_name
from kitbuild.engine.request import Request
from kitbuild.kit import signature
from kitbuild.kit.kit import Kit
from kitbuild.kit.output import OutputDir
from kitbuild.shared.cache import Entry, SharedCache
from kitbuild.shared.caches import SharedCaches, Supplier, rejection


def pull(
    request: Request, reporter: Reporter, *, key: str | None = None, address: str = "", checks: bool = True
) -> Report:
    """Takes the last kit pushed that is signed and fits this host."""
    if key is not None and not re.fullmatch(r"[0-9a-f]{8,64}", key):
        raise FlagError("--key", f"'{key}' is not a key", "Give at least its first 8 digits.")
    reporter.secrets.add_options(request.options, is_secret_name)
    local = Cache.default()
    with local.in_use():
        shared, wanted = SharedCaches(local, reporter, address), _Wanted(request, key or "")
        failures: list[KitbuildError] = []
        unfit: set[str] = set()
        for cache, entry in (each for each in wanted.among(shared) if each[1].variant not in unfit):
            output = OutputDir(local, wanted.directory(entry), is_default=request.out is None)
            kit, supplier = output.inspect(), None
            with local.scratch() as scratch:
                try:
                    if not kit or not entry.describes(kit.manifest) or not _is_trusted(kit, shared):
                        kit, supplier = shared.download(cache, entry.name, entry.key, scratch)
                    if not entry.describes(kit.manifest):
                        raise VerifyError(
                            "the kit is not the one that the listing describes", "Push it again."
                        )
                    outcome = run_checks(kit, _for_checks(request, entry), reporter, checks=checks)
                except KitbuildError as error:
                    if "checks" in error.details:  # an older kit would hide that
                        raise
                    reporter.warn(rejection(cache, entry.name, entry.key, error))
                    failures.append(error)
                    unfit.update([entry.variant] if isinstance(error, HostError) else [])
                    continue
                if supplier:
                    output.require_writable()
                    output.remove_leftovers()
                    output.publish(kit)
            return {**_report(kit, output.directory, supplier, reporter), **outcome}
    failures[0].message = f"no kit of {request.recipe} can be used: {failures[0].message}"
    raise failures[0]


class _Wanted:
    """As in a build, an option that is not given has its default. With a key, only what is given counts."""

    def __init__(self, request: Request, key: str) -> None:
        self._request, self._key, self._arch = request, key, target_arch(request.target)

    def among(self, shared: SharedCaches) -> list[tuple[SharedCache, Entry]]:
        entries = shared.entries(self._request.recipe)
        shared.require_an_answer()
        found = [(cache, entry) for cache, entry in entries if self._matches(entry)]
        if self._key and len({entry.key for _, entry in found}) > 1:
            raise FlagError("--key", f"several keys start with {self._key}", "Give more of its digits.")
        if found:
            return found
        name = self._request.recipe
        if not entries:
            others = {entry.name for _, entry in shared.entries("")}
            hint = spelling_hint(name, others) if others else "Push one with `kitbuild build --push`."
            raise SourceError(f"the shared caches have no kit of {name}", hint)
        offered = dict.fromkeys(f"`{_flags(entry.arch, entry.selection.chosen)}`" for _, entry in entries)
        asked = f"--key {self._key} " * bool(self._key) + _flags(self._arch, self._request.options)
        raise SourceError(
            f"the shared caches have no kit of {name} for `{asked}`",
            f"They have {abbreviated(list(offered))}. `kitbuild cache list {name}` shows them all.",
        )

    def directory(self, entry: Entry) -> Path:
        name = kit_name(entry.name, entry.selection.chosen, entry.arch, entry.options)
        return expand_user(self._request.out or self._request.project / "out" / name).resolve()

    def _matches(self, entry: Entry) -> bool:
        given, (chosen, free, paths) = self._request.options, msgspec.structs.astuple(entry.selection)
        any_value = {*free, *(name for name in paths if name in chosen and given.get(name))}
        if not all(name in any_value or entry.options.get(name) == value for name, value in given.items()):
            return False
        if self._key:
            return entry.key.startswith(self._key) and (entry.arch == self._arch or not self._request.target)
        return entry.arch == self._arch and chosen.keys() <= given.keys()


def _is_trusted(kit: Kit, shared: SharedCaches) -> bool:
    """Its key may have been withdrawn since it was pulled."""
    with suppress(VerifyError):
        return bool(signature.signer(kit, shared.config))
    return False


def _for_checks(request: Request, entry: Entry) -> Request:
    """The other options only chose the kit."""
    own = {name for name in (*entry.selection.free, *entry.selection.paths) if "." not in name}
    options = {name: value for name, value in request.options.items() if name in own}
    return Request(request.recipe, options=options, waive=request.waive)


def _flags(arch: str, options: Mapping[str, str]) -> str:
    return " ".join([*(f"-o {name}={value}" for name, value in options.items()), f"--target {arch}"])


def _report(kit: Kit, directory: Path, supplier: Supplier | None, reporter: Reporter) -> Report:
    manifest = kit.manifest
    if flags := manifest.overrides.flags:
        reporter.warn(f"this kit was built with {', '.join(flags)}")
    for caveat in manifest.caveats():
        reporter.warn(caveat)
    return {
        "kit": str(directory),
        "action": "download" if supplier else "nothing",
        **{
            name: getattr(manifest, name) for name in ("name", "version", "key", "arch", "created", "options")
        },
        "from": supplier and supplier._asdict(),
    }
