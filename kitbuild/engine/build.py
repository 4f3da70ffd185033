"""One build, from a request to a verified kit, doing only what is not done yet."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from kitbuild import steps
from kitbuild._version import __version__
from kitbuild.core.errors import UsageError
from kitbuild.core.files import Busy, fresh_dir, key_of, locked, remove
from kitbuild.core.redaction import redact_data
from kitbuild.engine import hostinfo, keys
from kitbuild.engine.check_runner import Verifier
from kitbuild.engine.decision import Decision, decide, wants_exact
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Inputs, Keyed
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.step_runner import StepRunner, step_names
from kitbuild.engine.workdir import State, WorkDir
from kitbuild.host import requirements
from kitbuild.kit import stored_recipe
from kitbuild.kit.manifest import Description, Manifest, Record, describe_files
from kitbuild.kit.output import OutputDir, Store, write_documents


class Build:
    """Making one checks the request, the recipe and the host, in that order, and fetches nothing."""

    def __init__(self, job: Job) -> None:
        self._start = time.monotonic()
        self.job, self.request, self.reporter = job, job.request, job.reporter
        request = job.request
        if request.resume and (request.clean or wants_exact(request)):
            other = "--clean" if request.clean else "--locked"
            raise UsageError(f"--resume and {other} exclude each other", "Leave one of them out.")
        self.destination = OutputDir(job.cache, job.out, is_default=request.out is None)
        _ = job.sources  # refuses an unknown --source or --ref
        # The room that a build needs is in use once it has started.
        begun = job.work_dir.live.exists() or job.out.is_dir()
        waive = [*request.waive, *(["disk_gb"] if begun else [])]
        self.survey = hostinfo.for_build(job.plan, job.cache, waive, sandbox=request.sandbox)
        requirements.require(self.survey.findings, job.plan.recipe.name)
        steps.insist_on_dir(job.plan.recipe.build, job.work_dir.work)
        self.preparer = Preparer(job)
        self._steps_run: list[Record] = []

    def inputs(self, source_ids: Mapping[str, str | None]) -> Inputs:
        plan = self.job.plan
        sources = [Keyed(f"source {name}", key_of(name, source_ids[name])) for name in sorted(source_ids)]
        step_keys = [keys.command_key(plan, step) for step in plan.recipe.build]
        check_keys = [keys.command_key(plan, check) for check in plan.recipe.verify]
        from_host = [
            files.index() for each in plan.recipe.artifacts if (files := self.preparer.host_files(each))
        ]
        return Inputs(
            surroundings={**self.survey.surroundings(), "--sandbox": str(self.request.sandbox)},
            tree=[*sources, *(operation.keyed for operation in self.preparer.operations)],
            steps=[Keyed(*pair) for pair in zip(step_names(plan), step_keys)],
            artifacts=key_of([keys.key_fields(each) for each in plan.recipe.artifacts], from_host),
            checks=key_of(check_keys, self.survey.identities("verify")),
        )

    def explain(self) -> Record:
        """What `run` would do, and why. Fetches and writes nothing."""
        ids = self.job.sources.known_ids()
        inputs = self.inputs(ids)
        if self._acceptable(self.destination.inspect(), inputs):
            decision = Decision("nothing", ["the kit is up to date"], len(inputs.steps))
        elif self._acceptable(Store(self.job.cache, inputs.kit_key).find(), inputs):
            decision = Decision("restore", ["the cache has this kit"], len(inputs.steps))
        else:
            decision = self._decide(self._choose_dir(inputs).load(), inputs)
        unknown = {
            f"source {name} changed": f"source {name} has no pin, so it may have changed"
            for name, known in ids.items()
            if known is None
        }
        return {
            "recipe": self.job.plan.recipe.name,
            "kit": str(self.job.out),
            "action": decision.action,
            "reasons": [unknown.get(reason, reason) for reason in decision.reasons],
            "steps": [step.label for step in inputs.steps[decision.first_step :]],
        }

    def run(self) -> Record:
        job = self.job
        out_lock = job.cache.lock_file(f"out-{key_of(str(job.out))[:16]}")
        with job.cache.in_use(), locked(out_lock, on_wait=self._note_wait):
            present = self.destination.inspect()
            self.destination.tidy()
            if present is None:
                self.destination.require_writable()
            inputs = self.inputs(job.sources.ids())
            if present and self._acceptable(present, inputs):
                manifest = self._described(present)
                if manifest != present:
                    self.destination.receive(job.out, manifest)
                return self._report(Decision("nothing", []), manifest)
            self.destination.require_writable()
            store = Store(job.cache, inputs.kit_key)
            if restored := self._restore(store, inputs):
                return self._report(Decision("restore", ["the cache has this kit"]), restored)
            directory = self._choose_dir(inputs)
            if directory.root != job.work_dir.root:
                with suppress(Busy), directory.held(wait=False):
                    if self._may_borrow(directory, inputs):
                        return self._build_in(directory, inputs, store)
            with job.work_dir.held(on_wait=self._note_wait):
                return self._build_in(job.work_dir, inputs, store)

    def _acceptable(self, kit: Manifest | None, inputs: Inputs) -> bool:
        if kit is None or self.request.clean or kit.key != inputs.kit_key:
            return False
        if self.request.resume and (state := self.job.work_dir.load()) and state.edited:
            return False
        return kit.exact or not wants_exact(self.request)

    def _restore(self, store: Store, inputs: Inputs) -> Manifest | None:
        with store.held():
            stored = store.find()
            if not stored or not self._acceptable(stored, inputs):
                return None
            manifest = self._described(stored)
            self.destination.receive(store.directory, manifest)
            return manifest

    def _decide(self, state: State | None, inputs: Inputs) -> Decision:
        return decide(state, inputs, self.request, incremental=self.job.plan.recipe.incremental)

    def _choose_dir(self, inputs: Inputs) -> WorkDir:
        """The build's own, unless that would start clean and another one need not."""
        own = self.job.work_dir
        if self.request.clean or self._decide(own.load(), inputs).action != "clean":
            return own
        others = self.job.work_dirs(any_project=True)
        return next((directory for directory in others if self._may_borrow(directory, inputs)), own)

    def _may_borrow(self, directory: WorkDir, inputs: Inputs) -> bool:
        """Any project's finished tree with the same keys; with --resume, this project's latest."""
        state = directory.load()
        if state and state.complete and state.exact and state.inputs.build_key == inputs.build_key:
            return True
        same_project = self.job.owner in directory.root.name
        same_target = state is not None and state.inputs.surroundings["the target"] == self.job.plan.arch
        return self.request.resume and same_project and same_target

    def _build_in(self, directory: WorkDir, inputs: Inputs, store: Store) -> Record:
        from kitbuild.engine import sandbox, staging

        if self.request.sandbox and (bwrap := self.survey.toolchain.find("bwrap")):
            sandbox.require_working(bwrap.path)
        old = directory.load()
        state, decision = staging.stage(
            self.job, self.preparer, directory, old, inputs, self._decide(old, inputs)
        )
        if not state.complete:
            self._steps_run = StepRunner(self.job, self.survey, directory).run(state)
        manifest = self._prove(directory, state)
        if manifest.forced:  # its key does not tell all that made it, so no other build may find it by that
            self.destination.receive(directory.kit, manifest)
        else:
            with store.held():
                store.take(directory.kit)
                self.destination.receive(store.directory, manifest)
        return self._report(decision, manifest)

    def _prove(self, directory: WorkDir, state: State) -> Manifest:
        from kitbuild.engine import artifacts

        with self.reporter.task("collect the artifacts"):
            artifacts.collect(self.job.plan.recipe.artifacts, directory)
        scratch = fresh_dir(directory.root / "checks")
        verifier = Verifier(
            self.survey, self.request, self.reporter, directory.kit, scratch, directory.logs, directory.mark
        )
        try:
            with directory.out_of_reach():
                verifier.equip()
                results = verifier.run(f"The rejected kit is in {directory.kit}.")
                libraries = verifier.host_libraries()
        finally:
            remove(scratch)
        manifest = Manifest(
            **msgspec.structs.asdict(self._description()),
            kitbuild=__version__,
            key=state.inputs.kit_key,
            arch=self.job.plan.arch,
            created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            mode=state.mode,
            forced=state.forced,
            sandbox=self.request.sandbox,
            patches=state.patches,
            tools=self.survey.tool_records(),
            host_libraries=libraries,
            checks=redact_data(results),
            files=describe_files(directory.kit),
        )
        write_documents(directory.kit, manifest)
        return manifest

    def _description(self) -> Description:
        plan, request = self.job.plan, self.request
        overrides = {
            "sources": self.job.replaced_sources,
            "refs": dict(request.refs),
            "waived": sorted({*request.waive}),
        }
        facts: dict[str, Any] = {
            "name": plan.recipe.name,
            "version": plan.recipe.version,
            "summary": plan.recipe.summary,
            "options": plan.options,
            "overrides": overrides,
            "sources": self.job.sources.records(),
        }
        return Description(**redact_data(facts), verification=stored_recipe.record(plan))

    def _described(self, manifest: Manifest) -> Manifest:
        return msgspec.structs.replace(manifest, **msgspec.structs.asdict(self._description()))

    def _report(self, decision: Decision, manifest: Manifest) -> Record:
        for caveat in manifest.caveats():
            self.reporter.warn(caveat)
        return {
            "recipe": manifest.name,
            "kit": str(self.job.out),
            "key": manifest.key,
            "action": decision.action,
            "reasons": decision.reasons,
            "mode": manifest.mode,
            "steps": self._steps_run,
            "artifacts": list(manifest.files),
            "checks": manifest.checks,
            "seconds": round(time.monotonic() - self._start, 3),
        }

    def _note_wait(self) -> None:
        self.reporter.note(f"waiting for another build of {self.job.kit_name}")
