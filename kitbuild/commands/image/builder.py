"""Builds an image from a recipe or a kit, verifies it, then tags, exports or pushes it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from kitbuild.commands.image import context, network
from kitbuild.commands.image.container_engine import ContainerEngine
from kitbuild.commands.image.inputs import BUILT_KIT, stack_inputs
from kitbuild.commands.image.options import ImageOptions
from kitbuild.commands.image.spec import ImageSpec, required_arch
from kitbuild.commands.image.verifier import ImageVerifier
from kitbuild.core.arch import normal_arch, target_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import (
    expand_user,
    fresh_dir,
    key_of,
    locked,
    read_cached_json,
    remove,
    replacing,
    write_json,
)
from kitbuild.core.redaction import MASK, is_secret_name
from kitbuild.core.report import Report
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import Manifest
from kitbuild.recipe import catalog, loader
from kitbuild.sources.origin import SourceRecord


def from_recipe(request: Request, options: ImageOptions, reporter: Reporter) -> Report:
    """Builds the kit in a container, then packs it. This host needs none of the recipe's requirements."""
    outputs = [path.absolute() for path in (options.emit, options.oci) if path]
    job = _native_job(replace(request, skip=outputs, exact=True), reporter)
    jobs = job.stack()
    spec = ImageSpec(job.plan, options.base, needs=[each.plan for each in jobs.values()][:-1])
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
        credentials = {name: text for inputs in stack for name, text in inputs.credentials().items()}
        if options.emit:
            context.for_recipe(builder.new_context(), spec, stack, options.rpm_files())
            builder.publish_context([*credentials, *spec.credentials()])
        if not engine:
            return builder.report(spec)
        directory = builder.new_context()
        context.for_recipe(directory, spec, stack, options.rpm_files())
        private = network.write(directory, credentials)
        stage = engine.build("build the kit", directory, "builder", private, cache=options.cache)
        with engine.container(stage, ["true"]) as name:
            engine.copy(f"{name}:{BUILT_KIT}", builder.scratch / "kit")
        kit = Kit.open(builder.scratch / "kit")
        kit.require_intact()
        # The builder stage saw the copied sources as plain directories.
        sources = [stack[-1].copied_records.get(each.name, each) for each in kit.manifest.sources]
        return builder.pack(engine, _spec_of(kit, job.plan.given, spec.base), kit, sources)


def from_kit(
    path: Path, options: ImageOptions, reporter: Reporter, expected: Request | None = None
) -> Report:
    """Packs a finished kit. If `expected` is given, the kit must match its recipe, target and options."""
    kit = Kit.open(expand_user(path).resolve())
    kit.require_intact()
    manifest = kit.manifest
    if not manifest.exact:
        raise UsageError(
            f"an image needs an exact kit, but {kit.path} {manifest.why_inexact()}", "Build it with --locked."
        )
    for output in (options.emit, options.oci):
        if output and output.resolve().is_relative_to(kit.path):
            raise UsageError(f"{output} is inside the kit", "Choose a path outside the kit.")
    given = _require_match(manifest, expected) if expected else {}
    spec = _spec_of(kit, given, options.base)
    with _open_builder(options, spec, reporter) as builder:
        engine = builder.start_engine() if options.builds else None
        if options.emit:
            directory = builder.new_context()
            context.for_kit(directory, spec, kit, options.rpm_files(), sources=manifest.sources)
            builder.publish_context(spec.credentials())
        if not engine:
            return builder.report(spec, key=manifest.key)
        return builder.pack(engine, spec, kit, manifest.sources)


class ImageBuilder:
    """Runs the stages of one image build. They share the temporary directory `scratch`."""

    def __init__(
        self, options: ImageOptions, spec: ImageSpec, reporter: Reporter, scratch: Path, logs: Path
    ) -> None:
        self._options, self._spec, self._reporter, self._logs = options, spec, reporter, logs
        self._start = time.monotonic()
        self.scratch = scratch

    def start_engine(self) -> ContainerEngine:
        engine = ContainerEngine(self._options, self._spec.plan.arch, self._reporter, fresh_dir(self._logs))
        engine.ensure_base(self._spec.base)
        return engine

    def new_context(self) -> Path:
        return fresh_dir(self.scratch / "context")

    def publish_context(self, left_out: Iterable[str]) -> None:
        assert self._options.emit
        for name in left_out:
            self._reporter.warn(f"the context has no credentials: add settings/{name}; see settings/README")
        context.publish(self.scratch / "context", self._options.emit.resolve())

    def pack(self, engine: ContainerEngine, spec: ImageSpec, kit: Kit, sources: list[SourceRecord]) -> Report:
        options, directory, tools = self._options, self.new_context(), spec.check_packages()
        needed = tools if any(tools) else None
        context.for_kit(directory, spec, kit, options.rpm_files(), sources=sources, checker=needed)
        private = network.write(directory, spec.credentials()) if spec.wheels else {}
        image = checker = engine.build("build the image", directory, "runtime", private, cache=options.cache)
        if needed:
            self._reporter.note(
                "the checks need extra tools, so they run on a temporary layer above the image"
            )
            checker = engine.build("add the checks' tools", directory, "checker", private, cache=True)
        remove(directory)
        if not spec.recipe.verify:
            self._reporter.warn("this kit has no checks: only its files and libraries are verified")
        verifier = ImageVerifier(spec.plan, kit, engine, self._reporter, self.scratch, self._logs)
        results = verifier.run(image, checker, options.check_args)
        if options.tag:
            engine.tag(image, options.tag)
        return self.report(
            spec,
            key=kit.manifest.key,
            engine=engine.name,
            tag=options.tag,
            id=image,
            digest=self._export_and_push(engine, image),
            bytes=(engine.inspect(image) or {}).get("Size"),
            oci=str(options.oci.resolve()) if options.oci else None,
            pushed=options.push,
            checks=msgspec.to_builtins(results),
            check_packages=needed._asdict() if needed else None,
        )

    def report(self, spec: ImageSpec, **more: object) -> Report:
        return {
            "recipe": spec.recipe.name,
            "arch": spec.plan.arch,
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
    name = f"image-{spec.recipe.name}-{key_of(options.tag, outputs)[:8]}"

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


def _spec_of(kit: Kit, given: Mapping[str, str], base: str | None) -> ImageSpec:
    plan = kit.plan(given, in_image=True)._replace(options=kit.manifest.options)
    return ImageSpec(plan, base, kit.manifest.files)


def _require_match(manifest: Manifest, expected: Request) -> Mapping[str, str]:
    """Raises unless the kit matches the request.

    Returns the request's options, which supply the values that the manifest has redacted.
    """
    hint = "--kit packs an existing kit unchanged. Build the kit that you want first, or omit --kit."
    changes = (expected.sources, expected.refs, expected.patches, expected.env, expected.use)
    if any((*changes, expected.waive, expected.jobs)):
        flags = "--source, --ref, --patch, --env, --use, --waive and -j"
        raise UsageError(f"{flags} cannot be used with --kit", hint)
    name = manifest.name
    if expected.recipe and expected.recipe != name:
        project = expected.project.resolve()
        name = loader.load(catalog.find_recipe(expected.recipe, project), project).recipe.name
    requested = {"the recipe": name, "the target": normal_arch(expected.target or manifest.arch)}
    options = {f"{need.name}.{key}": value for need in manifest.needs for key, value in need.options.items()}
    options.update(manifest.options)
    for key, public in expected.secrets().public_options(expected.options).items():
        value, stored = expected.options[key], options.get(key)
        if stored != value and not (stored == MASK and is_secret_name(key)):
            requested[f"the option {key}"] = public
    actual = {"the recipe": manifest.name, "the target": manifest.arch}
    actual.update({f"the option {key}": value for key, value in options.items()})
    for what, value in requested.items():
        if actual.get(what) != value:
            raise UsageError(f"{what} of this kit is {actual.get(what, 'not set')}, not {value}", hint)
    return {key: value for key, value in expected.options.items() if key in manifest.options}
