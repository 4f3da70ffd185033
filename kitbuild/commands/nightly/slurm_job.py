"""Follows one submitted Slurm job to its end, and reads its result."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from kitbuild.commands.nightly import one_build, report_dir, slurm_commands
from kitbuild.commands.nightly.history import Failure, Result
from kitbuild.commands.nightly.slurm_commands import SETTINGS_HINT, QueueEntry, SlurmError
from kitbuild.commands.nightly.spec import BuildSpec
from kitbuild.core.files import read_cached_json
from kitbuild.engine.logs import tail

RESULT = "result.json"
FINAL_STATES = {
    "COMPLETED": "ended without a result",
    "FAILED": "failed without a result",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "ran past its time limit",
    "DEADLINE": "missed its deadline",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
    "PREEMPTED": "was preempted",
    "GONE": "left the queue without a result",  # squeue no longer lists it, and nothing says how it ended
}
# In any other state, `wait` applies. A REVOKED job runs on another cluster of the federation.
_ACTIVE_STATES = ("CONFIGURING", "RUNNING", "RESIZING", "SIGNALING", "COMPLETING", "STAGE_OUT", "REVOKED")
_NOT_KILLED_STATES = ("COMPLETED", "FAILED", "GONE")
_HINTS = {
    "TIMEOUT": "Increase `time` under `slurm`. The next nightly run resumes the build.",
    "OUT_OF_MEMORY": "Increase `memory` under `slurm`, or lower `jobs`.",
    "PREEMPTED": "To run such a job again, add --requeue to `args` under `slurm`.",
    **dict.fromkeys(
        _NOT_KILLED_STATES, "The nodes must share this Python, the project, the cache and the report."
    ),
}
# Slurm accepts a job with one of these reasons, but keeps it pending forever.
_NEVER_STARTS_REASONS = (
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "DependencyNeverSatisfied",
)
# What slurmstepd writes to the output of a job that it kills. The first match counts.
_LAST_WORDS = {
    r"\*\*\* JOB \d+ ON .* DUE TO TIME LIMIT": "TIMEOUT",
    r"\*\*\* JOB \d+ ON .* DUE TO PREEMPTION": "PREEMPTED",
    r"\*\*\* JOB \d+ ON .* DUE TO NODE FAILURE": "NODE_FAIL",
    r"Detected \d+ oom.kill event|Job \d+ exceeded .*memory limit": "OUT_OF_MEMORY",
    r"\*\*\* JOB \d+ ON .* CANCELLED AT": "CANCELLED",
}
_DEFAULT_WAIT_SECONDS = 12 * 3600
_RESULT_DELAY_SECONDS = 30  # a network file system may show a file late


@dataclass
class SubmittedJob:
    """A submitted job and the build that it runs."""

    spec: BuildSpec
    cluster: str
    id: str
    token: str  # the end of its name
    directory: Path
    state: str = "PENDING"
    abandon_reason: str = ""  # why kitbuild stopped waiting for it
    waiting_since: float = field(default_factory=time.monotonic)
    ended: float | None = None

    def to_data(self) -> dict[str, str]:
        return {"id": self.id, "state": self.state, **({"cluster": self.cluster} if self.cluster else {})}

    def update(self, queued: QueueEntry | None) -> None:
        """Takes the job's line of squeue, and cancels a job that waits in vain."""
        if not queued:
            if self.state not in FINAL_STATES:
                self.state = "GONE" if self.abandon_reason else self._state_when_purged()
            return
        self.state = queued.state
        if self.state in FINAL_STATES:
            return
        if self.state in _ACTIVE_STATES:
            self.waiting_since = time.monotonic()  # a requeued job waits anew
            return
        if self.state == "PENDING" and queued.reason in _NEVER_STARTS_REASONS:
            self.abandon_reason = f"can never start ({queued.reason})"
        elif time.monotonic() - self.waiting_since > (self.spec.variant.slurm.wait or _DEFAULT_WAIT_SECONDS):
            why = queued.reason if self.state == "PENDING" else self.state
            self.abandon_reason = f"waited too long in the queue ({why})"
        if self.abandon_reason:
            with suppress(SlurmError):  # the next poll tries again
                slurm_commands.cancel(self.cluster, self.id)

    def has_ended(self) -> bool:
        if self.state not in FINAL_STATES:
            return False
        self.ended = self.ended or time.monotonic()
        late = self.state == "COMPLETED" and RESULT not in os.listdir(self.directory)
        return not late or time.monotonic() - self.ended > _RESULT_DELAY_SECONDS

    def collect(self, result: Result) -> None:
        if saved := self._saved_result():
            for name, value in msgspec.structs.asdict(saved).items():
                setattr(result, name, value)
        result.job = self.to_data()
        # When Slurm kills a job, the build sees only a killed step, so report Slurm's reason instead.
        if result.good or result.bisection or (result.failure and self.state in _NOT_KILLED_STATES):
            return
        message = f"Slurm job {self.id} {self.abandon_reason or FINAL_STATES[self.state]}"
        hint = SETTINGS_HINT if self.abandon_reason else _HINTS.get(self.state, "")
        result.fail(Failure(kind=SlurmError.kind, message=message, hint=hint, excerpt=self._last_lines(8)))
        log = Path(self.spec.directory, report_dir.log_path(result.name, result.night))
        one_build.append_log(log, f"\nerror: {message}", self.directory / "slurm.out")

    def _state_when_purged(self) -> str:
        """The controller forgets a job some minutes after its end."""
        accounted = slurm_commands.accounted_state(self.cluster, self.id, self.token)
        if accounted in FINAL_STATES:
            return accounted
        output = "\n".join(self._last_lines(50))
        for pattern, state in _LAST_WORDS.items():
            if re.search(pattern, output):
                return state
        saved = self._saved_result()
        if saved and saved.status != "interrupted":
            return "COMPLETED" if saved.good else "FAILED"
        return "GONE"

    def _saved_result(self) -> Result | None:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(read_cached_json(self.directory / RESULT), Result)
        return None

    def _last_lines(self, count: int) -> list[str]:
        output = self.directory / "slurm.out"
        return tail(output, count) if output.exists() else []
