"""Builds an image from a recipe or a kit, verifies it, then tags, exports or pushes it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from kitbuild.commands.image import context, network
from kitbuild.commands.image.builder_stage import BuilderStage
from kitbuild.commands.image.container_engine import ContainerEngine
from kitbuild.commands.image.inputs import stack_inputs
from kitbuild.commands.image.members import member_of, open_kits
from kitbuild.commands.image.options import ImageOptions
from kitbuild.commands.image.spec import ImageSpec, Member, required_arch
from kitbuild.commands.image.verifier import ImageVerifier
from kitbuild.core.arch import target_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import SourceError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import (
    fresh_dir,
    key_of,
    locked,
    read_cached_json,
    remove,
    replacing,
    write_json,
)
from kitbuild.core.report import Report
from kitbuild.engine.graph import naming_kit
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from kitbuild.sources.origin import SourceRecord


def from_recipe(request: Request, options: ImageOptions, reporter: Reporter) -> Report:
    """Builds the kit in a container, then packs it. This host needs none of the recipe's requirements."""
    outputs = [path.absolute() for path in (options.emit, options.oci) if path]
    job = _native_job(replace(request, skip=outputs, exact=True), reporter)
    jobs = job.stack()
    spec = ImageSpec([Member(job.plan)], options.base, needs=[each.plan for each in jobs.values()][:-1])
    with _open_builder(options, spec, reporter) as builder:
        stack = stack_inputs(job)
        for inputs in stack if request.locked else ():
            inputs.require_pins()
        installed = dict.fromkeys(name for inputs in stack for name in inputs.system_requirements())
        if installed and not options.rpms:
            reporter.warn(f"without --rpms, the base image must have {', '.join(installed)}")
        engine = builder.start_engine() if options.builds else None
        if engine:
            for inputs in stack:
                inputs.pin_floating_sources()
        elif floating := [prefix + name for prefix, inputs in zip(jobs, stack) for name in inputs.floating]:
            advice = f"to pin it, first run: {job.request.command('lock')}"
            reporter.warn(f"no pin for source {', '.join(floating)}; {advice}")
        if options.emit:
            context.for_recipe(builder.new_context(), spec, stack, options.rpm_files())
            builder.publish_context(
                [*(name for each in stack for name in each.credentials()), *spec.credentials()]
            )
        if not engine:
            return builder.report(spec)
        stage = BuilderStage(engine, spec, stack, options, builder.scratch)
        kit = Kit.open(stage.build(job.shared() if options.cache else None))
        kit.require_intact()
        # The builder stage saw the copied sources as plain directories.
        sources = [stack[-1].copied_records.get(each.name, each) for each in kit.manifest.sources]
        return {
            **builder.pack(engine, ImageSpec([member_of(kit, job.plan.given)], spec.base), sources),
            "downloaded": stage.downloaded,
        }


def from_kit(
    paths: Path | Sequence[Path], options: ImageOptions, reporter: Reporter, expected: Request | None = None
) -> Report:
    """Packs finished kits."""
    members = open_kits([paths] if isinstance(paths, (str, Path)) else paths, expected, reporter)
    kits = [each.kit for each in members if each.kit]
    for output in filter(None, [options.emit, options.oci]):
        if any(output.resolve().is_relative_to(kit.path) for kit in kits):
            raise UsageError(f"{output} is inside the kit", "Choose a path outside the kit.")
    spec, sources = ImageSpec(members, options.base), kits[0].manifest.sources
    with _open_builder(options, spec, reporter) as builder:
        engine = builder.start_engine() if options.builds else None
        if options.emit:
            context.for_kits(builder.new_context(), spec, options.rpm_files(), sources=sources)
            builder.publish_context(spec.credentials())
        return builder.pack(engine, spec, sources) if engine else builder.report(spec, key=spec.key)


def base_id(kit: Path, options: ImageOptions, reporter: Reporter) -> str:
    """Pulls the kit's base image and returns its id. If the pull fails, this host's copy serves."""
    spec = ImageSpec([member_of(Kit.open(kit), {})], options.base)
    with _open_builder(options, spec, reporter) as builder:
        engine = builder.engine()
        try:
            engine.ensure_base(spec.base)
        except SourceError as error:
            if not engine.inspect(spec.base):
                raise
            reporter.warn(f"{error.message}, so this host's copy is used")
        return str((engine.inspect(spec.base) or {})["Id"])


class ImageBuilder:
    """Runs the stages of one image build. They share the temporary directory `scratch`."""

    def __init__(
        self, options: ImageOptions, spec: ImageSpec, reporter: Reporter, scratch: Path, logs: Path
    ) -> None:
        self._options, self._spec, self._reporter, self._logs = options, spec, reporter, logs
        self._start = time.monotonic()
        self.scratch = scratch

    def engine(self) -> ContainerEngine:
        return ContainerEngine(self._options, self._spec.arch, self._reporter, fresh_dir(self._logs))

    def start_engine(self) -> ContainerEngine:
        engine = self.engine()
        engine.ensure_base(self._spec.base)
        labels = (engine.inspect(self._spec.base) or {}).get("Config", {}).get("Labels") or {}
        # The new kits would come first on the search paths, and the base's kits would not be checked again.
        if ("kitbuild.key" if self._spec.members[1:] else "kitbuild.kits") in labels:
            raise UsageError(
                f"the base {self._spec.base} already holds a kit", "Give all the kits with --kit."
            )
        return engine

    def new_context(self) -> Path:
        return fresh_dir(self.scratch / "context")

    def publish_context(self, left_out: Iterable[str]) -> None:
        assert self._options.emit
        for name in left_out:
            self._reporter.warn(f"the context has no credentials: add settings/{name}; see settings/README")
        context.publish(self.scratch / "context", self._options.emit.resolve())

    def pack(self, engine: ContainerEngine, spec: ImageSpec, sources: list[SourceRecord]) -> Report:
        options, directory, tools = self._options, self.new_context(), spec.check_packages()
        needed = tools if any(tools) else None
        context.for_kits(directory, spec, options.rpm_files(), sources=sources, checker=needed)
        private = network.write(directory, spec.credentials()) if spec.wheels else {}
        built = engine.build("build the image", directory, "runtime", private, cache=options.cache)
        image = checker = engine.normalized(built, spec.base, self.scratch)
        if needed:
            self._reporter.note(
                "the checks need extra tools, so they run on a temporary layer above the image"
            )
            checker = engine.build("add the checks' tools", directory, "checker", private, cache=True)
        remove(directory)
        results = []
        for member in spec.members:
            name = member.plan.recipe.name
            reporter = self._reporter.with_fields(kit=name) if spec.members[1:] else self._reporter
            if not member.plan.recipe.verify:
                reporter.warn("this kit has no checks: only its files and libraries are verified")
            verifier = ImageVerifier(
                member, engine, reporter, fresh_dir(self.scratch / "verify"), self._logs / name
            )
            with naming_kit(name, len(spec.members)):
                results += [
                    {**msgspec.to_builtins(each), "kit": name}
                    for each in verifier.run(image, checker, options.check_args)
                ]
        if options.tag:
            engine.tag(image, options.tag)
        return self.report(
            spec,
            key=spec.key,
            kits=spec.kits(),
            engine=engine.name,
            tag=options.tag,
            id=image,
            digest=self._export_and_push(engine, image),
            bytes=(engine.inspect(image) or {}).get("Size"),
            oci=str(options.oci.resolve()) if options.oci else None,
            pushed=options.push,
            checks=results,
            check_packages=needed._asdict() if needed else None,
        )

    def report(self, spec: ImageSpec, **more: object) -> Report:
        return {
            "recipe": spec.name,
            "arch": spec.arch,
            "base": spec.base,
            "context": str(self._options.emit.resolve()) if self._options.emit else None,
            **more,
            "seconds": round(time.monotonic() - self._start, 3),
        }

    def _export_and_push(self, engine: ContainerEngine, image: str) -> str:
        """Exports and pushes the image as requested, and returns its digest.

        The engine's image list shows a different digest, which is computed from the uncompressed layers.
        """
        options, archive = self._options, self.scratch / "image.tar"
        digest_file = Cache.default().area("digests") / f"image-{key_of(engine.name, image)[:32]}"
        digest = str(read_cached_json(digest_file) or "")
        if options.oci or not (options.push or digest or engine.name == "docker"):
            digest = engine.export(options.tag or image, archive)
            write_json(digest_file, digest)
        if options.oci:
            with replacing(options.oci.resolve(), large=True) as partial:
                shutil.move(archive, partial)
        return engine.push(options.tag, self.scratch) if options.push and options.tag else digest


@contextmanager
def _open_builder(options: ImageOptions, spec: ImageSpec, reporter: Reporter) -> Iterator[ImageBuilder]:
    if options.emit:
        context.require_replaceable(options.emit.resolve())
    cache = Cache.default()
    outputs = [str(path.resolve()) for path in (options.emit, options.oci) if path]
    name = f"image-{spec.name[:100]}-{key_of(options.tag, outputs)[:8]}"

    def note_wait() -> None:
        reporter.note("waiting for another build of this image")

    with cache.in_use(), locked(cache.lock_file(name), on_wait=note_wait), cache.scratch() as scratch:
        scratch.chmod(0o700)  # the settings may hold credentials
        yield ImageBuilder(options, spec, reporter, scratch, cache.area("scratch") / name)


def _native_job(request: Request, reporter: Reporter) -> Job:
    """Resolves the job as a native build for --target, or else for the recipe's required architecture."""
    job = Job.resolve(request, reporter, host_arch=target_arch(request.target))
    required = required_arch(each.plan for each in job.stack().values())
    if required is None or required == job.plan.arch or "arch" in request.waive:
        return job
    if request.target:
        message = f"with these options, {job.plan.recipe.name} is for {required}, not {job.plan.arch}"
        raise UsageError(message, "Omit --target, or choose other options.")
    return Job.resolve(replace(request, target=required), reporter, host_arch=required)
