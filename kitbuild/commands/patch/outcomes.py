"""What a rebase did with each patch."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import header_texts
from kitbuild.commands.patch.repository import EditRepository, RebaseResult
from kitbuild.commands.patch.state import EditState
from kitbuild.core.report import Report
from kitbuild.patching import Patch

_REGION = re.compile(rb"(?ms)^<{7,8} [^\n]*\n(.*?)^>{7,8} ")


def conflict_sizes(repository: EditRepository, result: RebaseResult) -> list[Report]:
    """`lines` counts both sides of the marked regions. A conflict about a whole file has none."""
    found = []
    for path in result.conflicts:
        file = repository.root / path
        regions = _REGION.findall(file.read_bytes()) if file.is_file() and not file.is_symlink() else []
        lines = sum(each.count(b"\n") - 1 for each in regions)
        found.append(
            {"file": path, "regions": len(regions), "lines": lines, "deleted": path in result.deleted}
        )
    return found


def outcomes(
    repository: EditRepository,
    state: EditState,
    patches: Sequence[Patch],
    dropped: Mapping[str, Mapping[str, str]],
    stops: Mapping[str, list[Report]],
) -> list[Report]:
    """`dropped` has the reason for each patch that git was not given. Git drops one that has become empty."""
    kept = {each.name for each in state.match(repository, repository.commits("upstream..HEAD")).values()}
    left_out: dict[str, str] = {}  # the commits of the patches that the later ones had to do without
    found, is_waiting = [], False
    for patch, known in zip(patches, state.patches):
        about: Report = {"outcome": "rebased"}
        if patch.name in dropped:
            about = {"outcome": "dropped", **dropped[patch.name]}
        elif known.commit in stops:
            files = repository.changes(known.commit).keys()
            about = {
                "outcome": "conflicts",
                "conflicts": stops[known.commit],
                "after": [
                    name for name, commit in left_out.items() if files & repository.changes(commit).keys()
                ],
                "from_upstream": dep3.is_from_upstream(header_texts(patch.content)[0]),
            }
            is_waiting = bool(repository.unfinished())
        elif is_waiting:
            about = {"outcome": "waiting"}
        elif patch.name not in kept:
            about = {"outcome": "dropped", "reason": "empty"}
        if about["outcome"] == "conflicts" or about.get("reason") == "requested":
            left_out[patch.name] = known.commit
        found.append({"name": patch.name, **about})
    return found
