"""One build of one night, here or on a Slurm node. Whatever happens ends up in its result and its log."""

from __future__ import annotations

import os
import shutil
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Optional

import msgspec

from kitbuild.checks.outcome import CheckResult
from kitbuild.commands.nightly import report_dir
from kitbuild.commands.nightly.changes import build_inputs_of
from kitbuild.commands.nightly.history import Failure, Result
from kitbuild.commands.nightly.matrix import Variant
from kitbuild.core.errors import KitbuildError, UsageError
from kitbuild.core.events import Event, Reporter
from kitbuild.core.files import key_of
from kitbuild.core.redaction import redact
from kitbuild.engine.build import Build
from kitbuild.engine.job import Job
from kitbuild.host import facts
from kitbuild.kit.kit import Kit
from kitbuild.kit.output import OutputDir

_MOST_LOG_BYTES = 4 << 20  # of a failed step's log; its end is kept


class BuildOrder(msgspec.Struct, kw_only=True):
    variant: Variant
    directory: str
    night: str
    commits: dict[str, str]  # of the tracked sources
    kits: list[str]  # earlier ones that may still be right
    image: Optional[dict[str, Any]]  # the last good one


def run(order: BuildOrder, result: Result, reporter: Reporter) -> None:
    """Fills `result` in as it goes, so that an interrupted build still says how far it came."""
    root, variant = Path(order.directory), order.variant
    result.host, result.processor = os.uname().nodename, facts.processor().name
    with recorded(result, root, reporter) as reporter:
        request = variant.request(order.commits, root / report_dir.kit_path(variant.name, order.night))
        # A path source around the report would otherwise change every night.
        job = Job.resolve(replace(request, skip=[root], internal_out=True), reporter)
        _build(order, job, result)
        if variant.image:
            _make_image(order, result, reporter)


@contextmanager
def recorded(result: Result, root: Path, reporter: Reporter) -> Iterator[Reporter]:
    """Logs the events of some work for a build, and turns its error into the build's failure."""
    start = time.monotonic()
    result.log = report_dir.log_path(result.name, result.night)
    log = root / result.log

    def listen(event: Event) -> None:
        reporter.listener(event)
        if event.kind != "progress":
            text = ": ".join(filter(None, [event.task, event.text]))
            append(log, f"{time.strftime('%H:%M:%S')} {event.kind:7} {text}")

    try:
        yield Reporter(listen)
    except KitbuildError as error:
        result.fail(_failure(error))
        append(log, f"\nerror: {error.message}\n{error.hint}", error.details.get("log"))
    except OSError as error:
        hint = "Check the path, its permissions and the free space."
        result.fail(Failure(kind="host", message=str(error), hint=hint))
        append(log, f"\nerror: {error}")
    except Exception as error:  # a fault of kitbuild's own must not cost the other builds their night
        hint = "This is a fault in kitbuild; the log has its traceback."
        result.fail(Failure(kind="internal", message=f"{type(error).__name__}: {error}", hint=hint))
        append(log, traceback.format_exc())
    finally:
        result.seconds = round(result.seconds + time.monotonic() - start, 3)


def append(log: Path, text: str, other_log: str | Path | None = None) -> None:
    with suppress(OSError):  # a log is no reason to fail a build
        log.parent.mkdir(parents=True, exist_ok=True)
        with open(log, "ab") as file:
            file.write(f"{redact(text)}\n".encode(errors="backslashreplace"))
            if other_log:
                with open(other_log, "rb") as other:
                    skipped = other.seek(max(0, os.path.getsize(other_log) - _MOST_LOG_BYTES))
                    note = f", without its first {skipped:,} bytes" if skipped else ""
                    file.write(os.fsencode(f"\n--- {Path(other_log).name}{note} ---\n"))
                    shutil.copyfileobj(other, file)


def _build(order: BuildOrder, job: Job, result: Result) -> None:
    build = Build(job)
    with job.cache.in_use():
        inputs = build.inputs(job.sources.ids())
        result.ingredients = build_inputs_of(build, inputs)
        for kit in order.kits:
            present = _intact(job, Path(order.directory, kit))
            if present and present.manifest.key == inputs.kit_key:
                result.status, result.action, result.kit = "unchanged", "nothing", kit
                result.key, result.figures = inputs.kit_key, _figures(present.manifest.checks)
                job.reporter.note("nothing moved")
                return
        report = build.run()
    result.status, result.action = "built", report["action"]
    result.key, result.kit = report["key"], report_dir.kit_path(result.name, order.night)
    result.figures = _figures(msgspec.convert(report["checks"], list[CheckResult]))
    result.measured = report["action"] not in ("nothing", "restore")
    if report["action"] == "clean":
        result.build_seconds = round(sum(step["seconds"] for step in report["steps"]), 3)


def _intact(job: Job, kit: Path) -> Kit | None:
    with suppress(UsageError):
        return OutputDir(job.cache, kit, is_default=False).inspect()
    return None


def _figures(checks: list[CheckResult]) -> dict[str, float]:
    return {f"{check.name}: {name}": value for check in checks for name, value in check.figures.items()}


def _make_image(order: BuildOrder, result: Result, reporter: Reporter) -> None:
    from kitbuild.commands.image import pack_kit

    assert result.key and result.kit
    wanted = order.variant.image_order(order.night.partition("_")[0].replace("-", ""), result.key)
    key = key_of(result.key, {name: str(value) for name, value in wanted.items()})
    if order.image and order.image.get("key") == key:
        result.image = order.image
        return
    status, result.status = result.status, "interrupted"
    try:
        made = pack_kit(Path(order.directory, result.kit), reporter=reporter, **wanted)
    except KitbuildError as error:
        raise _ImageError(f"image {wanted['tag']}: {error.message}", error.hint, **error.details) from None
    result.status = status
    result.image = {"tag": wanted["tag"], "digest": made["digest"], "pushed": wanted["push"], "key": key}


class _ImageError(KitbuildError):
    kind = "image"


def _failure(error: KitbuildError) -> Failure:
    details = error.details
    return Failure(
        kind=error.kind,
        message=error.message,
        hint=error.hint,
        step=details.get("step"),
        patch=details.get("patch"),
        excerpt=list(details.get("excerpt", ())),
    )
