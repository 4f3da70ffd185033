"""From a recipe or a kit to a checked image: the order of the work."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from kitbuild.commands.image import context, network
from kitbuild.commands.image.container_engine import Engine
from kitbuild.commands.image.inputs import BUILT_KIT, Inputs
from kitbuild.commands.image.options import ImageOptions
from kitbuild.commands.image.spec import ImageSpec, only_arch
from kitbuild.commands.image.verifier import Proof
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError, VerifyError, nearest
from kitbuild.core.events import Reporter
from kitbuild.core.files import fresh_dir, key_of, locked, read_cached_json, remove, write_json
from kitbuild.core.redaction import redact_data
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.host import facts, requirements
from kitbuild.kit import manifest as manifests
from kitbuild.kit import stored_recipe
from kitbuild.kit.manifest import Manifest, Record
from kitbuild.recipe import catalog, loader
from kitbuild.recipe.plan import Plan


def from_recipe(request: Request, order: ImageOptions, reporter: Reporter) -> Record:
    """Builds the kit in the builder stage. This host needs none of the recipe's requirements."""
    for kind in set(request.waive) - set(requirements.KINDS):
        raise UsageError(f"cannot waive '{kind}'", nearest(kind, requirements.KINDS))
    job = _native_job(request, reporter)
    spec = ImageSpec(job.plan, order.base)
    with _opened(order, spec, reporter) as shop:
        inputs = Inputs(job, [path.absolute() for path in (order.emit, order.oci) if path])
        if request.locked and inputs.unpinned:
            job.sources.ids()  # says which pin is missing
        if not order.rpms and (needs := inputs.installed_needs()):
            reporter.warn(f"without --rpms, the base must have {', '.join(needs)}")
        engine = shop.start_engine() if order.builds else None
        if engine:
            inputs.pin_moving_sources()
        elif moving := inputs.moving:
            advice = f"to fix its content, first run: {job.request.command('lock')}"
            reporter.warn(f"no pin for source {', '.join(moving)}; {advice}")
        if order.emit:
            for name in inputs.secret_options():
                reporter.warn(
                    f"the option {name} holds a credential: write its value to settings/option-{name}"
                )
            context.for_recipe(shop.new_context(), spec, inputs, order.rpm_files())
            shop.publish_context()
        if not engine:
            return shop.report(spec)
        directory = shop.new_context()
        context.for_recipe(directory, spec, inputs, order.rpm_files())
        private = network.write(directory, inputs.secret_options())
        builder = engine.build("build the kit", directory, "builder", private, cache=order.cache)
        kit = shop.scratch / "kit"
        with engine.container(builder, ["true"]) as name:
            engine.copy(f"{name}:{BUILT_KIT}", kit)
        manifest = _intact(kit)
        # The builder saw the carried sources as plain directories.
        sources = [inputs.carried_records.get(each["name"], each) for each in manifest.sources]
        plan = _plan_of(manifest, kit, job.plan.given)
        return shop.pack(engine, ImageSpec(plan, spec.base, manifest.files), kit, manifest, sources)


def from_kit(kit: Path, order: ImageOptions, reporter: Reporter, expected: Request | None = None) -> Record:
    """`expected` is what the user says that the kit is."""
    kit = kit.expanduser().resolve()
    manifest = _intact(kit)
    if not manifest.exact:
        how = "forced by --resume" if manifest.forced else "built incrementally"
        raise UsageError(
            f"the kit {kit} was {how}, and an image takes no such kit", "Build it with --locked."
        )
    for path in (order.emit, order.oci):
        if path and path.resolve().is_relative_to(kit):
            raise UsageError(f"{path} is inside the kit", "Choose a place outside it.")
    given = _agreed(manifest, expected) if expected else {}
    spec = ImageSpec(_plan_of(manifest, kit, given), order.base, manifest.files)
    with _opened(order, spec, reporter) as shop:
        engine = shop.start_engine() if order.builds else None
        if order.emit:
            directory = shop.new_context()
            context.for_kit(directory, spec, kit, manifest, order.rpm_files(), sources=manifest.sources)
            shop.publish_context()
        if not engine:
            return shop.report(spec, key=manifest.key)
        return shop.pack(engine, spec, kit, manifest, manifest.sources)


class ImageBuilder:
    def __init__(
        self, order: ImageOptions, spec: ImageSpec, reporter: Reporter, scratch: Path, logs: Path
    ) -> None:
        self._order, self._spec, self._reporter, self._logs = order, spec, reporter, logs
        self._start = time.monotonic()
        self.scratch = scratch

    def start_engine(self) -> Engine:
        engine = Engine(self._order, self._spec.plan.arch, self._reporter, fresh_dir(self._logs))
        engine.obtain(self._spec.base)
        return engine

    def new_context(self) -> Path:
        return fresh_dir(self.scratch / "context")

    def publish_context(self) -> None:
        assert self._order.emit
        context.publish(self.scratch / "context", self._order.emit.resolve())

    def pack(
        self, engine: Engine, spec: ImageSpec, kit: Path, manifest: Manifest, sources: list[Record]
    ) -> Record:
        order, directory, tools = self._order, self.new_context(), spec.check_packages()
        needed = tools if any(tools) else None
        context.for_kit(directory, spec, kit, manifest, order.rpm_files(), sources=sources, checker=needed)
        private = network.write(directory, {}) if spec.wheels else {}
        image = checker = engine.build("build the image", directory, "runtime", private, cache=order.cache)
        if needed:
            self._reporter.note("the checks need tools, so they run on a layer above the image")
            checker = engine.build("add the checks' tools", directory, "checker", private, cache=True)
        remove(directory)
        if not spec.recipe.verify:
            self._reporter.warn("this kit has no checks: only its files and libraries are looked at")
        proof = Proof(spec, manifest, self._reporter, self.scratch, self._logs)
        results = proof.run(engine, image, checker, kit, order.check_args)
        if order.tag:
            engine.tag(image, order.tag)
        return self.report(
            spec,
            key=manifest.key,
            engine=engine.name,
            tag=order.tag,
            id=image,
            digest=self._deliver(engine, image),
            bytes=(engine.inspect(image) or {}).get("Size"),
            oci=str(order.oci.resolve()) if order.oci else None,
            pushed=order.push,
            checks=redact_data(results),
            check_packages=needed._asdict() if needed else None,
        )

    def report(self, spec: ImageSpec, **more: object) -> Record:
        return {
            "recipe": spec.recipe.name,
            "arch": spec.plan.arch,
            "base": spec.base,
            "context": str(self._order.emit.resolve()) if self._order.emit else None,
            **more,
            "seconds": round(time.monotonic() - self._start, 3),
        }

    def _deliver(self, engine: Engine, image: str) -> str:
        """The digest. An engine's own listing has another one, of the layers before compression."""
        order, archive = self._order, self.scratch / "image.tar"
        memo = Cache.default().area("digests") / f"image-{key_of(engine.name, image)[:32]}"
        digest = str(read_cached_json(memo) or "")
        if order.oci or not (order.push or digest or engine.name == "docker"):
            digest = engine.export(order.tag or image, archive)
            write_json(memo, digest)
        if order.oci:
            file = order.oci.resolve()
            partial = file.with_name(f".{file.name}.{self.scratch.name}")
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.move(archive, partial)
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)
        return engine.push(order.tag, self.scratch) if order.push and order.tag else digest


@contextmanager
def _opened(order: ImageOptions, spec: ImageSpec, reporter: Reporter) -> Iterator[ImageBuilder]:
    if order.emit:
        context.require_replaceable(order.emit.resolve())
    cache = Cache.default()
    places = [str(path.resolve()) for path in (order.emit, order.oci) if path]
    name = f"image-{spec.recipe.name}-{key_of(order.tag, places)[:8]}"

    def note_wait() -> None:
        reporter.note("waiting for another build of this image")

    with cache.in_use(), locked(cache.lock_file(name), on_wait=note_wait), cache.scratch() as scratch:
        scratch.chmod(0o700)  # the settings may hold credentials
        yield ImageBuilder(order, spec, reporter, scratch, cache.area("scratch") / name)


def _native_job(request: Request, reporter: Reporter) -> Job:
    """A container builds for its own architecture: the target, or else the one that the recipe demands."""
    job = Job(request, reporter, host_arch=facts.target_arch(request.target))
    demanded = only_arch(job.plan)
    if demanded is None or demanded == job.plan.arch or "arch" in request.waive:
        return job
    if request.target:
        message = f"with these options, {job.plan.recipe.name} is for {demanded}, not {job.plan.arch}"
        raise UsageError(message, "Leave --target out, or choose other options.")
    return Job(replace(request, target=demanded), reporter, host_arch=demanded)


def _intact(kit: Path) -> Manifest:
    manifest = manifests.read(kit)
    if found := manifests.differences(kit, manifest):
        message = f"{kit} differs from its manifest: {manifests.summarise(found, 10)}"
        raise VerifyError(message, "Copy the kit again with `cp -a` or tar, or build it again.", files=found)
    return manifest


def _plan_of(manifest: Manifest, kit: Path, given: Mapping[str, str]) -> Plan:
    """The plan of a kit in its image, where it is native and what the build found is not sought again."""
    plan = stored_recipe.plan_of(manifest, kit, given, in_image=True)
    recipe = msgspec.structs.replace(plan.recipe, version=manifest.version, summary=manifest.summary)
    return plan._replace(recipe=recipe, options=manifest.options)


def _agreed(manifest: Manifest, expected: Request) -> Mapping[str, str]:
    """The options of a request that the kit answers to. They bring back what the manifest has masked."""
    hint = "--kit packs a kit as it is. Build the one you want first, or leave --kit out."
    if expected.sources or expected.refs or expected.waive or expected.jobs:
        raise UsageError("--source, --ref, --waive and -j are for a build, and --kit makes none", hint)
    name = manifest.name
    if expected.recipe and expected.recipe != name:
        name = loader.load(catalog.find_recipe(expected.recipe, expected.project.resolve())).recipe.name
    asked = {"the recipe": name, "the target": facts.normal_arch(expected.target or manifest.arch)}
    asked.update({f"the option {key}": value for key, value in redact_data(dict(expected.options)).items()})
    has = {"the recipe": manifest.name, "the target": manifest.arch}
    has.update({f"the option {key}": value for key, value in manifest.options.items()})
    for what, value in asked.items():
        if has.get(what) != value:
            raise UsageError(f"{what} of this kit is {has.get(what, 'not set')}, not {value}", hint)
    return expected.options
