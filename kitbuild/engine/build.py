"""Runs one build, from a job to a verified kit, and skips the work that is already done."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from kitbuild import audit, checks, steps
from kitbuild._version import __version__
from kitbuild.core.files import LockBusy, fresh_dir, key_of, locked, remove
from kitbuild.core.report import Report, utc_time
from kitbuild.engine import keys
from kitbuild.engine.decision import Decision, decide
from kitbuild.engine.description import described, description_of
from kitbuild.engine.hostinfo import check_host
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Input, Inputs, changed_variables
from kitbuild.engine.packages import StepPackages, installers, waits_for_wheels
from kitbuild.engine.prepare import Preparer, missing_patches
from kitbuild.engine.workdir import State, WorkDir
from kitbuild.host import facts
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import Manifest, describe_files
from kitbuild.kit.output import OutputDir
from kitbuild.kit.store import LocalStore, Store
from kitbuild.recipe.model import Copy
from kitbuild.runtime.config import load_config
from kitbuild.trees.disk import DirSnapshot

if TYPE_CHECKING:
    from kitbuild.engine.step_runner import StepResult


class Build:
    """The build of one job. The constructor checks the host and reads the patches, but fetches nothing."""

    def __init__(self, job: Job, store: Store | None = None) -> None:
        self._start = time.monotonic()
        self.job, self._request, self._reporter = job, job.request, job.reporter
        self.host = check_host(job)
        self._store = store or LocalStore(job.cache)
        self._output = OutputDir(job.cache, job.out, is_default=job.request.out is None)
        self._preparer = Preparer(job)
        self._packages = StepPackages(self.host.toolchain)
        self._recipe_files = job.plan.loaded.checksums()  # now, because they may be edited during the build
        self._not_shared: set[str] = set()  # the keys that the shared caches could not supply
        self.kit: Kit | None = None  # once it is built, or found up to date

    def supply(self, kits: Mapping[str, Kit], jobs: int | None = None) -> None:
        """Gives it the finished kits of needs, and perhaps only a share of -j."""
        self._request = replace(self._request, jobs=jobs or self._request.jobs)
        self._start = time.monotonic()  # the wait for other builds does not count
        self.job = self._preparer.job = replace(
            self.job, request=self._request, kits={**self.job.kits, **kits}
        )

    def check_ahead(self) -> None:
        """Raises for the output directory, a source or a patch, before another build is started."""
        self._output.inspect()
        self._output.require_writable()
        self.job.sources.snapshots()
        if self._preparer.operations:
            with self._reporter.task("try the patches"), self.job.cache.scratch() as scratch:
                self._preparer.trial_tree(scratch)
        if not waits_for_wheels(self.job):
            self._packages.inputs(self._preparer, fetch=True)

    def inputs(self, *, fetch: bool = True) -> Inputs:
        """Without `fetch`, an input that has no pin has an empty key."""
        plan, recipe = self.job.plan, self.job.plan.recipe
        source_ids = self.job.sources.ids() if fetch else self.job.sources.known_ids()
        packages = self._packages.inputs(self._preparer, fetch=fetch)
        sources = [
            Input("source", name, key_of(name, known) if known else "")
            for name, known in sorted(source_ids.items())
        ]
        kits = self.job.kits
        needs = [
            Input("need", name, key_of(name, kits[name].manifest.files_id) if name in kits else "")
            for name in plan.all_needs
        ]
        for_checks = {f"{kind} {name}": key for kind, name, key in self.host.required_inputs("verify")}
        return Inputs(
            host=[*self.host.build_inputs(), Input("sandbox", "", str(self._request.sandbox))],
            tree=[*sources, *needs, *(operation.input for operation in self._preparer.operations)],
            steps=[
                Input("step", name, key_of(keys.command_key(plan, step), used))
                for index, (name, step) in enumerate(zip(steps.names(recipe.build), recipe.build))
                for used in [self._used_by(index, [each.key for each in packages if each.name == name])]
            ],
            programs=[*self.host.program_inputs(), *packages],
            processor=facts.tuning().key,
            artifacts=_artifacts_key(recipe.artifacts, map(self._preparer.host_files, recipe.artifacts)),
            checks=key_of([keys.command_key(plan, check) for check in recipe.verify], for_checks),
            audit=key_of(sorted(audit.RULES.keys() - set(recipe.audit.allow)), self.host.audit_inputs()),
            variables=self.host.variable_inputs(),
        )

    def _used_by(self, index: int, packages: list[str]) -> list[object]:
        step = self.job.plan.recipe.build[index]
        env = steps.kind_of(step).python_env(step)
        in_version = [self.job.patches_of_needs] if env and env.project else []
        return [*self.host.step_inputs(index), *packages, *in_version]

    def explain(self) -> Report:
        """Reports what `run` would do, and why. It asks the shared caches, but fetches nothing."""
        for message in missing_patches(self.job.plan.recipe, self.job.project):
            self.job.reporter.warn(f"{message}, so the build would fail")
        inputs, nearest, variables = self.inputs(fetch=False), None, []
        stored = (kit for kit in map(self._store.find, inputs.kit_keys) if self._is_usable(kit, inputs))
        if self._is_usable(existing := self._output.inspect(), inputs):
            self.kit = existing
            decision = Decision("nothing", ["the kit is up to date"], len(inputs.steps))
        elif kit := next(stored, None):
            self.kit = kit
            decision = Decision("restore", ["the cache has this kit"], len(inputs.steps))
        elif cache := self._holder(inputs):
            decision = Decision("download", [f"{cache} has this kit"], len(inputs.steps))
        else:
            decision = self._decide(state := _review(self._choose_work_dir(inputs)), inputs)
            variables = changed_variables(state.inputs.variables, inputs.variables) if state else []
            if self._may_download():
                from kitbuild.engine import downloads

                nearest = downloads.nearest(self.job, inputs)
        return {
            "recipe": self.job.plan.recipe.name,
            "kit": str(self.job.out),
            "action": decision.action,
            "reasons": decision.reasons,
            "variables": variables,
            "steps": [step.name for step in inputs.steps[decision.first_step :]],
            "keys": list(inputs.kit_keys) if inputs.are_known else [],
            "nearest": nearest,
        }

    def reuse(self) -> Report | None:
        """Does what `run` does, but only if there is a finished kit."""
        with self._locked():
            return self._reuse()[0]

    def run(self) -> Report:
        job = self.job
        with self._locked():
            report, inputs = self._reuse()
            if report:
                return report
            work_dir = self._choose_work_dir(inputs)
            if work_dir.root != job.work_dir.root:
                with suppress(LockBusy), work_dir.locked(wait=False):
                    if self._can_reuse(work_dir, inputs):
                        return self._build_in(work_dir, inputs)
            with job.work_dir.locked(on_wait=self._note_wait):
                return self._build_in(job.work_dir, inputs)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        out_lock = self.job.cache.lock_file(f"out-{key_of(str(self.job.out))[:16]}")
        with self.job.cache.in_use(), locked(out_lock, on_wait=self._note_wait):
            yield

    def _reuse(self) -> tuple[Report | None, Inputs]:
        output = self._output
        existing = output.inspect()
        output.remove_leftovers()
        if existing is None:
            output.require_writable()
        # Only its source says what a Python project requires. The lock's pins can find a kit without it.
        if any(each.env.project for each in installers(self.job.plan.recipe)) and self._may_download():
            inputs = self.inputs(fetch=False)
            if inputs.are_known and (report := self._finished(existing, inputs)):
                return report, inputs
        inputs = self.inputs()
        return self._finished(existing, inputs), inputs

    def _finished(self, existing: Kit | None, inputs: Inputs) -> Report | None:
        """Takes the kit from the output directory, the cache or a shared cache."""
        if existing and self._is_usable(existing, inputs):
            kit = described(existing, self.job)
            if kit != existing:
                self._output.publish(kit)
            return self._report(Decision("nothing", []), kit)
        self._output.require_writable()
        if restored := self._restore(inputs):
            return self._report(Decision("restore", ["the cache has this kit"]), restored)
        return self._download(inputs)

    def _takes_finished_kits(self) -> bool:
        is_edited = self._request.resume and (state := _review(self.job.work_dir)) and state.edited
        return not self._request.clean and not is_edited

    def _is_usable(self, kit: Kit | None, inputs: Inputs) -> bool:
        if kit is None or kit.manifest.key not in inputs.kit_keys or not self._takes_finished_kits():
            return False
        # Its needs may have been inexact then. They are exact now, and have the same files.
        return not self._request.wants_exact or msgspec.structs.replace(kit.manifest, needs=[]).exact

    def _restore(self, inputs: Inputs) -> Kit | None:
        with self._store.locked(inputs.kit_key):
            for stored in map(self._store.find, inputs.kit_keys):
                if stored and self._is_usable(stored, inputs):
                    kit = described(stored, self.job)
                    self._output.publish(kit)
                    return kit
        return None

    def _may_download(self) -> bool:
        return bool(load_config().caches) and self._takes_finished_kits()

    def _holder(self, inputs: Inputs) -> str:
        if not inputs.are_known or not self._may_download():
            return ""
        holders = self.job.shared().holders(self.job.plan.recipe.name, inputs.kit_keys)
        return next((str(cache) for cache, _ in holders), "")

    def _download(self, inputs: Inputs) -> Report | None:
        if inputs.kit_key in self._not_shared or not self._may_download():
            return None
        from kitbuild.engine.downloads import download

        with download(self.job, self.host, inputs) as found:
            if not found:
                self._not_shared.add(inputs.kit_key)
                return None
            with self._store.locked(inputs.kit_key):
                kit = described(self._store.add(found.kit), self.job)
                self._output.publish(kit)
        return {
            **self._report(Decision("download", [f"{found.supplier.cache} has this kit"]), kit),
            "checks": msgspec.to_builtins(found.checks),
            "checked": {"now": True, "on": os.uname().nodename, "at": utc_time()},
            "from": found.supplier._asdict(),
        }

    def _decide(self, state: State | None, inputs: Inputs) -> Decision:
        return decide(state, inputs, self._request, self.job.plan.recipe)

    def _choose_work_dir(self, inputs: Inputs) -> WorkDir:
        """Returns the job's own work directory, unless reusing another one avoids a clean build."""
        own = self.job.work_dir
        if self._request.clean or self._decide(own.load(), inputs).action != "clean":
            return own
        others = self.job.work_dirs(any_project=True)
        return next((work_dir for work_dir in others if self._can_reuse(work_dir, inputs)), own)

    def _can_reuse(self, work_dir: WorkDir, inputs: Inputs) -> bool:
        """Accepts any project's finished build with the same key; with --resume, also this project's."""
        state = work_dir.load()
        if state and state.complete and state.inputs.build_key == inputs.build_key:
            state = _review(work_dir)
            if state and state.exact and not (state.tuned and state.inputs.processor != inputs.processor):
                return True
        same_project = self.job.project_id in work_dir.root.name
        same_target = state is not None and state.inputs.target == inputs.target
        return self._request.resume and same_project and same_target

    def _build_in(self, work_dir: WorkDir, inputs: Inputs) -> Report:
        from kitbuild.engine import sandbox, worktree
        from kitbuild.engine.step_runner import StepRunner

        if self._request.sandbox and (bwrap := self.host.toolchain.find("bwrap")):
            sandbox.require_working(bwrap.path)
        old = None if self._request.clean else _review(work_dir)
        decision = self._decide(old, inputs)
        state, decision = worktree.bring_up_to_date(self.job, self._preparer, work_dir, old, inputs, decision)
        ran = []
        if not state.complete:
            ran = StepRunner(self.job, self.host, work_dir, self._packages.pinned).run_remaining(state)
        if ran and (changed := self.host.changes()):
            state.caveats += [f"{each} during the build" for each in changed]
            work_dir.save(state)
        kit = self._make_kit(work_dir, state)
        if kit.manifest.forced or kit.manifest.inexact:  # its key does not cover all that went into it
            self._output.publish(kit)
        else:
            with self._store.locked(inputs.kit_key):
                self._output.publish(self._store.add(kit))
        return self._report(decision, kit, ran)

    def _make_kit(self, work_dir: WorkDir, state: State) -> Kit:
        """Collects the artifacts, verifies them and writes their manifest."""
        from kitbuild.audit.auditor import AuditRecord
        from kitbuild.audit.build_paths import BuildPaths
        from kitbuild.engine import artifacts
        from kitbuild.engine.launcher import HostLauncher
        from kitbuild.engine.need_files import NeedFiles
        from kitbuild.engine.verifier import Verifier

        plan, is_tuned = self.job.plan, work_dir.tuned_mark.exists()
        wanted, needed = plan.recipe.artifacts, NeedFiles(self.job, work_dir)
        with self._reporter.task("collect the artifacts"):
            from_host = list(map(self._preparer.host_files, wanted))  # they may have changed by now
            inputs = msgspec.structs.replace(state.inputs, artifacts=_artifacts_key(wanted, from_host))
            needed.require_unchanged()
            origins = artifacts.collect(wanted, from_host, work_dir, self.job.reporter)
            needed.add_to_kit()
        scratch = fresh_dir(work_dir.root / "checks")
        launcher = HostLauncher(
            self.host, self._request, scratch, out=work_dir.kit, work=None, mark=work_dir.mark
        )
        verifier = Verifier(launcher, work_dir.kit, work_dir.logs, self._reporter)
        try:
            with work_dir.hidden():
                verifier.complete_kit(BuildPaths(self.job.cache, work_dir.out, {**origins, **needed.origins}))
                results = verifier.run(f"The rejected kit is in {work_dir.kit}.")
                libraries = verifier.host_libraries()
        finally:
            remove(scratch)
        manifest = Manifest(
            **msgspec.structs.asdict(description_of(self.job)),
            kitbuild=__version__,
            key=inputs.tuned_kit_key if is_tuned else inputs.kit_key,
            inputs=[*inputs.recorded(plan, is_tuned=is_tuned)],
            recipe_files=self._recipe_files,
            build_id=os.urandom(16).hex(),
            arch=self.job.plan.arch,
            created=utc_time(),
            mode=state.mode,
            forced=state.forced,
            inexact=list(dict.fromkeys(state.caveats)),
            sandbox=self._request.sandbox,
            patches=state.patches,
            submodule_addresses=self.job.sources.submodule_addresses(),
            tools=self.host.tool_records(),
            host_libraries=libraries,
            floor=verifier.floor(self._tuning(is_tuned)),
            audit=AuditRecord(plan.recipe.audit.allow, verifier.findings),
            checks=results,
            checked_on=os.uname().nodename,
            checks_not_run=checks.left_out(plan),
            packages=self._packages.records(),
            from_needs=needed.libraries,
            files=describe_files(work_dir.kit),
        )
        if processor := manifest.floor.processor:
            self._reporter.note(
                f"the kit is tuned with =native, so it needs a processor like {processor.name}"
            )
        kit = Kit(work_dir.kit, manifest)
        kit.write_documents()
        return kit

    def _tuning(self, is_tuned: bool) -> facts.Tuning | None:
        """The processor that the build, or else one of its needs, was tuned to."""
        own = facts.tuning() if is_tuned and not self.host.toolchain.is_cross else None
        return next(
            filter(None, [own, *(kit.manifest.floor.processor for kit in self.job.kits.values())]), None
        )

    def _report(self, decision: Decision, kit: Kit, ran: Sequence[StepResult] = ()) -> Report:
        manifest = kit.manifest
        self.kit = Kit(self.job.out, manifest)
        for caveat in manifest.caveats():
            self._reporter.warn(caveat)
        return {
            "recipe": manifest.name,
            "kit": str(self.job.out),
            "key": manifest.key,
            "action": decision.action,
            "reasons": decision.reasons,
            "mode": manifest.mode,
            "exact": manifest.exact,
            "steps": msgspec.to_builtins(list(ran)),
            "artifacts": list(manifest.files),
            "checks": msgspec.to_builtins(manifest.checks),
            "checked": {
                "now": decision.action not in ("nothing", "restore"),
                "on": manifest.checked_on,
                "at": manifest.created,
            },
            "checks_not_run": manifest.checks_not_run,
            "audit": msgspec.to_builtins(manifest.audit),
            "seconds": round(time.monotonic() - self._start, 3),
        }

    def _note_wait(self) -> None:
        self._reporter.note(f"waiting for another build of {self.job.kit_name}")


def _artifacts_key(artifacts: Iterable[Copy], from_host: Iterable[DirSnapshot | None]) -> str:
    return key_of([keys.key_fields(each) for each in artifacts], [each.index() for each in from_host if each])


def _review(work_dir: WorkDir) -> State | None:
    from kitbuild.engine.tree_history import review

    return review(work_dir)
