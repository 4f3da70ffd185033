"""`kitbuild pull`: gets a kit from the shared caches, with no recipe and no compiler."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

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
from kitbuild.kit.kit import Kit
from kitbuild.kit.output import OutputDir
from kitbuild.shared.cache import Entry, SharedCache
from kitbuild.shared.caches import SharedCaches, rejection


def pull(
    request: Request, reporter: Reporter, *, key: str = "", address: str = "", checks: bool = True
) -> Report:
    """Takes the newest kit that is signed and fits this host."""
    if key and not re.fullmatch(r"[0-9a-f]{8,64}", key):
        raise FlagError("--key", f"'{key}' is not a key", "Give at least its first 8 digits.")
    reporter.secrets.add_options(request.options, is_secret_name)
    local = Cache.default()
    with local.in_use():
        shared = SharedCaches(local, reporter, address)
        wanted = _Wanted(request, key)
        failures: list[KitbuildError] = []
        unfit: list[Entry] = []
        for cache, entry in wanted.among(shared):
            if any((each.floor, each.options) == (entry.floor, entry.options) for each in unfit):
                continue
            output = OutputDir(local, wanted.directory(entry), is_default=request.out is None)
            present = output.inspect()
            if present and present.manifest.key == entry.key and wanted.is_met_by(present):
                return _report(present, "nothing")
            output.require_writable()
            with local.scratch() as scratch:
                try:
                    kit, origin = shared.download(cache, entry.name, entry.key, scratch)
                    if not wanted.is_met_by(kit) or Entry.of(kit.manifest).chosen != entry.chosen:
                        raise VerifyError(
                            "the kit is not the one that the listing describes", "Push it again."
                        )
                    outcome = run_checks(kit, _for_checks(request, kit), reporter, checks=checks)
                except KitbuildError as error:
                    if "checks" in error.details:  # an older kit would hide that
                        raise
                    reporter.warn(rejection(cache, entry.name, entry.key, error))
                    failures.append(error)
                    unfit += [entry] * isinstance(error, HostError)
                    continue
                output.remove_leftovers()
                output.publish(kit)
            _warn_of(kit, reporter)
            return {
                **_report(Kit(output.directory, kit.manifest), "download"),
                "from": origin._asdict(),
                **outcome,
            }
    failures[0].message = f"no kit of {request.recipe} can be used: {failures[0].message}"
    raise failures[0]


class _Wanted:
    """As in a build, an option that is not given has its default. With a key, only given ones count."""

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
        offered = dict.fromkeys(f"`{_flags(entry.arch, entry.chosen)}`" for _, entry in entries)
        asked = f"--key {self._key} " * bool(self._key) + _flags(self._arch, self._request.options)
        raise SourceError(
            f"the shared caches have no kit of {name} for `{asked}`",
            f"They have {abbreviated(list(offered))}. `kitbuild cache list {name}` shows them all.",
        )

    def is_met_by(self, kit: Kit) -> bool:
        return (
            kit.is_signed
            and kit.manifest.name == self._request.recipe
            and self._matches(Entry.of(kit.manifest))
        )

    def directory(self, entry: Entry) -> Path:
        default = (
            self._request.project / "out" / kit_name(entry.name, entry.chosen, entry.arch, entry.options)
        )
        return expand_user(self._request.out or default).resolve()

    def _matches(self, entry: Entry) -> bool:
        given = self._request.options
        any_value = {
            *entry.local,
            *(name for name in entry.paths if name in entry.chosen and given.get(name)),
        }
        agree = all(name in any_value or entry.options.get(name) == value for name, value in given.items())
        others = self._key or entry.chosen.keys() <= given.keys()
        return entry.arch == self._arch and entry.key.startswith(self._key) and agree and bool(others)


def _for_checks(request: Request, kit: Kit) -> Request:
    """The other options only chose the kit."""
    entry = Entry.of(kit.manifest)
    options = {name: value for name, value in request.options.items() if name in (*entry.local, *entry.paths)}
    return Request(request.recipe, options=options, waive=request.waive)


def _flags(arch: str, options: Mapping[str, str]) -> str:
    return " ".join([*(f"-o {name}={value}" for name, value in options.items()), f"--target {arch}"])


def _warn_of(kit: Kit, reporter: Reporter) -> None:
    overrides = kit.manifest.overrides
    changes = {
        "--source": overrides.sources,
        "--ref": overrides.refs,
        "--patch": overrides.patches,
        "--env": overrides.env,
    }
    if flags := [flag for flag, values in changes.items() if values]:
        reporter.warn(
            f"this kit was built with {', '.join(flags)}; its manifest lists them under `overrides`"
        )
    for caveat in kit.manifest.caveats():
        reporter.warn(caveat)


def _report(kit: Kit, action: str) -> Report:
    names = ("name", "version", "key", "arch", "created", "options")
    return {"kit": str(kit.path), "action": action, **{name: getattr(kit.manifest, name) for name in names}}
