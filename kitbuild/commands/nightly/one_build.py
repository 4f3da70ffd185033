"""Runs one build of a nightly run, locally or on a Slurm node. Errors go to its result and its log."""

from __future__ import annotations

import os
import shutil
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from kitbuild.checks.outcome import CheckResult
from kitbuild.commands.bisect import causes
from kitbuild.commands.compare.inputs import of_build
from kitbuild.commands.nightly import culprits, report_dir, speeds
from kitbuild.commands.nightly.history import Failure, Result
from kitbuild.commands.nightly.matrix import Variant
from kitbuild.commands.nightly.spec import BuildSpec
from kitbuild.commands.push import push_built
from kitbuild.core.errors import KitbuildError, UsageError
from kitbuild.core.events import Event, Reporter
from kitbuild.core.files import key_of, remove
from kitbuild.core.redaction import redact
from kitbuild.engine.build import Build
from kitbuild.engine.graph import with_built_needs
from kitbuild.engine.job import Job
from kitbuild.host import facts
from kitbuild.kit.kit import Kit
from kitbuild.kit.output import OutputDir

_MAX_LOG_BYTES = 4 << 20  # how much is copied from the end of a failed step's log


def run(spec: BuildSpec, result: Result, reporter: Reporter) -> None:
    """Runs the build and updates `result` as it goes, so that an interrupted build keeps its progress."""
    root, variant = Path(spec.directory), spec.variant
    result.host, result.processor = os.uname().nodename, facts.processor().name
    with recording(result, root, reporter) as own:
        request = variant.request(spec.commits, root / report_dir.kit_path(variant.name, spec.night))
        # Skip the report directory, or a path source that contains it would change in every run.
        job = Job.resolve(replace(request, skip=[root], internal_out=True), own)
        copies = root / report_dir.NEEDS / variant.name
        with job.cache.in_use(), ExitStack() as stack:
            stack.callback(remove, copies)
            # The cache has the kits of the needs, because they are earlier builds of this run.
            _build(spec, with_built_needs(job, lambda need: need.moved_to(copies / need.kit_name)), result)
        if variant.push:
            _push(spec, job, result)
        if variant.image:
            _make_image(spec, result, own)
    # Trouble from here on does not fail the build.
    afterwards = Result(name=result.name, night=result.night)
    with recording(afterwards, root, reporter) as own:
        if result.good:
            speeds.compare(spec, result, own)
        culprits.search(spec, result, own)
    result.seconds = round(result.seconds + afterwards.seconds, 3)
    if afterwards.failure:
        result.speed_notes.append(f"comparing or bisecting failed: {afterwards.failure.headline}")


def failure_of_needs(variant: Variant, results: Mapping[str, Result]) -> Failure | None:
    """A need whose image or push failed still has a good kit."""
    failed = [
        name
        for name in variant.after
        if (each := results[name].failure) and each.kind not in ("image", "push")
    ]
    message = f"it was not built, because it needs {', '.join(failed)}, which failed"
    return Failure(kind="need", message=message, hint="Fix that build.") if failed else None


@contextmanager
def recording(result: Result, root: Path, reporter: Reporter) -> Iterator[Reporter]:
    """Writes the block's events to the build's log, and records an exception as the build's failure."""
    start = time.monotonic()
    result.log = report_dir.log_path(result.name, result.night)
    log = root / result.log

    def listen(event: Event) -> None:
        reporter.listener(event)
        if event.kind != "progress":
            text = ": ".join(filter(None, [event.task, event.text]))
            append_log(log, f"{time.strftime('%H:%M:%S')} {event.kind:7} {text}")

    own = Reporter(listen)
    try:
        with own.secrets.masking_errors():
            yield own
    except KitbuildError as error:
        result.fail(_failure(error))
        append_log(log, f"\nerror: {error.message}\n{error.hint}", error.details.get("log"))
    except OSError as error:
        hint = "Check the path, its permissions and the free space."
        result.fail(Failure(kind="host", message=own.secrets.mask(str(error)), hint=hint))
        append_log(log, own.secrets.mask(f"\nerror: {error}"))
    except Exception as error:  # a bug in kitbuild must not stop the other builds
        hint = "This is a bug in kitbuild. The log contains the traceback."
        message = own.secrets.mask(f"{type(error).__name__}: {error}")
        result.fail(Failure(kind="internal", message=message, hint=hint))
        append_log(log, own.secrets.mask(traceback.format_exc()))
    finally:
        result.seconds = round(result.seconds + time.monotonic() - start, 3)


def append_log(log: Path, text: str, other_log: str | Path | None = None) -> None:
    with suppress(OSError):  # a log that cannot be written must not fail the build
        log.parent.mkdir(parents=True, exist_ok=True)
        with open(log, "ab") as file:
            file.write(f"{redact(text)}\n".encode(errors="backslashreplace"))
            if other_log:
                with open(other_log, "rb") as other:
                    skipped = other.seek(max(0, os.path.getsize(other_log) - _MAX_LOG_BYTES))
                    note = f", without its first {skipped:,} bytes" if skipped else ""
                    file.write(os.fsencode(f"\n--- {Path(other_log).name}{note} ---\n"))
                    shutil.copyfileobj(other, file)


def _build(spec: BuildSpec, job: Job, result: Result) -> None:
    build = Build(job)
    inputs = build.inputs()
    result.ingredients = of_build(build, inputs)
    for kit in spec.kits:
        present = _intact_kit(job, Path(spec.directory, kit))
        if present and present.manifest.key == inputs.kit_key:
            result.status, result.action, result.kit = "unchanged", "nothing", kit
            result.key, result.figures = inputs.kit_key, _figures(present.manifest.checks)
            job.reporter.note("no input changed")
            return
    report = build.run()
    result.status, result.action = "built", report["action"]
    result.key, result.kit = report["key"], report_dir.kit_path(result.name, spec.night)
    result.figures = _figures(msgspec.convert(report["checks"], list[CheckResult]))
    result.measured = report["action"] not in ("nothing", "restore")
    if report["action"] == "clean":
        result.build_seconds = round(sum(step["seconds"] for step in report["steps"]), 3)


def _intact_kit(job: Job, kit: Path) -> Kit | None:
    with suppress(UsageError):
        return OutputDir(job.cache, kit, is_default=False).inspect()
    return None


def _figures(checks: list[CheckResult]) -> dict[str, float]:
    return {f"{check.name}: {name}": value for check in checks for name, value in check.figures.items()}


def _push(spec: BuildSpec, job: Job, result: Result) -> None:
    assert result.kit and result.action
    try:
        push_built(job.shared(), job.shared().destination(), Path(spec.directory, result.kit), result.action)
    except KitbuildError as error:
        raise _PushError(error.message, error.hint) from None


def _make_image(spec: BuildSpec, result: Result, reporter: Reporter) -> None:
    from kitbuild.commands.image import ImageOptions, base_id, pack_kit

    assert result.key and result.kit
    arguments = spec.variant.image_arguments(spec.night.partition("_")[0].replace("-", ""), result.key)
    kit, earlier = Path(spec.directory, result.kit), (spec.last_good and spec.last_good.image) or {}
    status, result.status = result.status, "interrupted"
    try:
        base = base_id(kit, ImageOptions(**arguments), reporter)
        key = key_of(result.key, base, {name: str(value) for name, value in arguments.items()})
        if earlier.get("key") == key:
            result.status, result.image = status, earlier
            return
        if earlier.get("base", base) != base:
            reporter.note("the base image has changed")
        report = pack_kit(kit, reporter=reporter, **{**arguments, "pull": "never"})
    except KitbuildError as error:
        raise _ImageError(f"image {arguments['tag']}: {error.message}", error.hint, **error.details) from None
    result.status = status
    result.image = {
        "tag": arguments["tag"],
        "digest": report["digest"],
        "pushed": arguments["push"],
        "key": key,
        "base": base,
    }


class _ImageError(KitbuildError):
    """Building or pushing the kit's image failed."""

    kind = "image"


class _PushError(KitbuildError):
    """Pushing the kit to the shared cache failed."""

    kind = "push"


def _failure(error: KitbuildError) -> Failure:
    details = error.details
    return Failure(
        kind=error.kind,
        message=error.message,
        hint=error.hint,
        step=details.get("step"),
        patch=details.get("patch"),
        excerpt=list(details.get("excerpt", ())),
        marks=causes.marks_of(error),
    )
