"""Explains why a patch does not apply."""

from __future__ import annotations

import codecs
import posixpath
from typing import Any

from kitbuild.core.errors import PatchError
from kitbuild.patching.attempt import attempted
from kitbuild.patching.diff import Change
from kitbuild.patching.edits import Edit, locate
from kitbuild.patching.hunks import Hunk, split_lines
from kitbuild.patching.matching import closest, contains_result, find_matches
from kitbuild.patching.patch import Patch
from kitbuild.trees.index import EXECUTABLE, FILE, blob_id
from kitbuild.trees.tree import Tree

Finding = dict[str, Any]  # file, hunk, cause, problem; for a hunk also line, expected and found

_SHOWN_LINES = 12
_SHOWN_COLUMNS = 200
_SHOWN_FINDINGS = 10
_REBASE = "Check the source's version. `kitbuild patch rebase` moves a series to another version."
_HINTS = {
    "already-applied": "Remove the patch from the series or recipe: the source already has its changes.",
    "partly-applied": "Remove the changes that the source already has. "
    "`kitbuild patch rebase` does that for a series.",
    "ambiguous": "If the source has the change, drop it from the patch. "
    "If not, create the patch again from this source with `git diff`.",
    "line-endings": "Create the patch again from the original file, or save the whole patch with CRLF: "
    "it then uses each file's own line endings.",
    "bom": "Create the patch again from the original file.",
    "outside": "A patch can change only files inside its `in` directory. "
    "Do not use `..`, an absolute path or a symbolic link that points outside it.",
    "malformed": "Download or create the patch again.",
}


def explain(tree: Tree, directory: str, patch: Patch, changes: list[Change], edits: list[Edit]) -> PatchError:
    findings = [finding for edit in edits if edit.cause for finding in _findings(tree, edit)]
    first = next((each for each in findings if each["cause"] != "already-applied"), findings[0])
    causes = {finding["cause"] for finding in findings}
    cause, headline, more = first["cause"], "does not apply", {}
    hint = _HINTS.get(cause, _REBASE)
    if (level := _find_strip_level(tree, directory, patch, changes, causes)) is not None:
        cause, hint, more = "strip", strip_hint(level), {"strip": level}
        headline += f": wrong strip level {patch.strip}; its files are found with level {level} (-p{level})"
    elif ("ambiguous" not in causes or "already-applied" in causes) and _is_applied(
        tree, directory, patch, changes
    ):
        cause, hint, headline = "already-applied", _HINTS["already-applied"], "is already applied"
        findings = [{**each, "cause": cause, "problem": "already applied"} for each in findings]
        first = findings[0]
    elif causes == {"already-applied"}:
        cause, hint = "partly-applied", _HINTS["partly-applied"]
        headline += ": a part of it is already applied"
    elif cause == "missing":
        hint = _missing_file_hint(tree, directory, first["file"], edits)
    lines = [f"{patch.name} {headline}"]
    for finding in [first, *(each for each in findings if each is not first)][:_SHOWN_FINDINGS]:
        lines.append(f"  {describe(finding)}")
        if finding is first and cause != "strip" and finding["cause"] != "already-applied":
            lines += _comparison(finding)
    if len(findings) > _SHOWN_FINDINGS:
        lines.append(f"  and {len(findings) - _SHOWN_FINDINGS} more")
    details = {"patch": patch.name, "file": first["file"], "hunk": first["hunk"], "cause": cause, **more}
    return PatchError("\n".join(lines), hint, **details, hunks=findings)


def describe(finding: Finding) -> str:
    hunk = f", hunk {finding['hunk']}" if finding["hunk"] else ""
    return f"{finding['file']}{hunk}: {finding['problem']}"


def applies(tree: Tree, directory: str, patch: Patch, changes: list[Change]) -> bool:
    with attempted(tree, directory, patch, changes) as attempt:
        return not attempt.failed


def strip_hint(level: int) -> str:
    return f"Put -p{level} after its name in the series file, or `strip: {level}` in the recipe."


def _find_strip_level(
    tree: Tree, directory: str, patch: Patch, changes: list[Change], causes: set[str]
) -> int | None:
    """Another strip level at which the patch applies, or else one at which its missing files exist."""
    reading = [change for change in changes if not change.creates]
    # Absolute names suggest a wrong level; `..` and symlinks that point outside do not.
    if not reading or ("outside" in causes and not reading[0].old.startswith("/")):
        return None
    deepest = max(name.count("/") for name in (reading[0].old, reading[0].new, reading[0].other)) + 1
    levels = [
        level
        for level in range(deepest + 1)
        if level != patch.strip
        and any(locate(tree, directory, change, level).node for change in reading[:20])
    ]
    for level in levels:
        if applies(tree, directory, patch._replace(strip=level), changes):
            return level
    if "missing" in causes and not any(
        locate(tree, directory, change, patch.strip).node for change in reading
    ):
        # A bare name such as BUILD is found at the top of many trees, and proves nothing.
        for level in levels:
            edits = [locate(tree, directory, change, level) for change in reading]
            if all(edit.node for edit in edits) and (
                level <= max(patch.strip, 1) or any("/" in e.name for e in edits)
            ):
                return level
    return None


def _is_applied(tree: Tree, directory: str, patch: Patch, changes: list[Change]) -> bool:
    """Whether the whole patch can be reversed exactly, and no hunk seems to belong elsewhere."""
    backward = [change.reversed() for change in reversed(changes)]
    with attempted(tree, directory, patch._replace(fuzz=0), backward) as attempt:
        if attempt.failed:
            return False
    # A file that was to be deleted may only have moved.
    gone = {
        (edit.result.entry.digest, posixpath.basename(edit.name))
        for edit in attempt.edits
        if edit.result and not edit.node and edit.target not in tree.nodes
    }
    others = tree.below(directory) if gone else {}
    if any((node.entry.digest, posixpath.basename(path)) in gone for path, node in others.items()):
        return False
    return all(_was_applied(patch, undone) for undone in attempt.edits)


def _was_applied(patch: Patch, undone: Edit) -> bool:
    change = undone.change
    if not undone.node:
        return True
    mode, wanted = undone.node.entry.mode, change.old_mode
    kept = patch.keep_modes and (mode, wanted) == (EXECUTABLE, FILE)
    if wanted and wanted != change.new_mode and mode != wanted and not kept:
        return False
    if len(change.old_id) >= 7 and blob_id(undone.before).startswith(change.old_id):
        return True
    lines = split_lines(undone.before)
    return all(contains_result(lines, hunk.reversed()) for hunk in undone.hunks)


def _missing_file_hint(tree: Tree, directory: str, name: str, edits: list[Edit]) -> str:
    if moved := _files_with_same_name(tree, directory, name):
        hint = (
            f"The file may have moved to {', '.join(moved[:3])}. `kitbuild patch rebase` follows moved files."
        )
    else:
        hint = (
            "Upstream may have deleted or renamed the file. If the change is no longer needed, remove it "
            "from the patch. Otherwise make it where the code is now. "
            "`kitbuild patch rebase` follows renames."
        )
    if any(edit.node for edit in edits):
        return hint
    return f"{hint} Also check the step's `in` directory, the strip level and the source's version."


def _files_with_same_name(tree: Tree, directory: str, name: str) -> list[str]:
    """Files with the same base name as a missing file, the most likely new location first."""
    found = [path for path in tree.below(directory) if posixpath.basename(path) == posixpath.basename(name)]
    return sorted(found, key=lambda path: (-len(posixpath.commonprefix([path[::-1], name[::-1]])), path))


def _findings(tree: Tree, edit: Edit) -> list[Finding]:
    numbers = sorted({each.number for each in edit.placements if each.failed} | set(edit.repeats))
    if numbers:
        lines = split_lines(edit.before)
        return [_hunk_finding(edit, number, lines) for number in numbers]
    created_id = blob_id(b"".join(line for hunk in edit.change.hunks for line in hunk.new))
    created_id = edit.change.new_id if edit.change.binary else created_id
    if edit.cause == "exists" and edit.change.creates and tree.nodes[edit.target].entry.digest == created_id:
        return [{"file": edit.name, "hunk": None, "cause": "already-applied", "problem": "already applied"}]
    return [{"file": edit.name, "hunk": None, "cause": edit.cause, "problem": edit.problem}]


def _hunk_finding(edit: Edit, number: int, lines: list[bytes]) -> Finding:
    hunk = edit.hunks[number - 1]
    cause, problem = _hunk_cause(hunk, lines)
    if (repeat := edit.repeats.get(number)) and not repeat.certain:
        cause, fit = "ambiguous", f"fits at line {repeat.fits_at + 1}"
        if repeat.result_at is None:
            problem = f"{fit} with fuzz, but that is not in the function that its @@ line names"
        else:
            problem = f"seems already applied at line {repeat.result_at + 1}, yet also {fit}"
    at = closest(lines, hunk)
    return {
        "file": edit.name,
        "hunk": number,
        "cause": cause,
        "problem": problem,
        "line": at + 1,
        "expected": [_text(line) for line in hunk.old],
        "found": [_text(line) for line in lines[at : at + len(hunk.old)]],
    }


def _hunk_cause(hunk: Hunk, lines: list[bytes]) -> tuple[str, str]:
    old = hunk.old
    if contains_result(lines, hunk):
        return "already-applied", "already applied"
    if hunk.padded:
        return "malformed", "the patch is truncated: it ends inside this hunk"
    if found := find_matches(lines, old):
        return "conflict", (
            f"its lines are at line {found[0] + 1}, but its context requires the start or end of the file, "
            "or it overlaps another hunk"
        )
    unix = [line.replace(b"\r\n", b"\n") for line in lines]
    if found := find_matches(unix, hunk.with_endings(b"\r\n", b"\n").old):
        ours, theirs = _endings(lines[found[0] : found[0] + len(old)]), _endings(old)
        return "line-endings", f"line endings differ: the file has {ours}, the patch has {theirs}"
    if lines and old and lines[0] != old[0]:
        bare = [[each[0].removeprefix(codecs.BOM_UTF8), *each[1 : len(old)]] for each in (lines, old)]
        if bare[0] == bare[1]:
            side = "file" if lines[0].startswith(codecs.BOM_UTF8) else "patch"
            return "bom", f"only the {side} has a byte order mark (BOM) on the file's first line"
    if find_matches([b"".join(line.split()) for line in lines], [b"".join(line.split()) for line in old]):
        return "whitespace", "the lines differ in white space only"
    return "conflict", f"the file does not have the lines that the patch expects at line {hunk.old_at + 1}"


def _endings(lines: list[bytes]) -> str:
    kinds = {"CRLF" if line.endswith(b"\r\n") else "LF" for line in lines if line.endswith(b"\n")}
    return " mixed with ".join(sorted(kinds))


def _comparison(finding: Finding) -> list[str]:
    """Both blocks around their first difference, with the lines that differ marked."""
    expected, found = finding.get("expected", []), finding.get("found", [])
    if not expected:
        return []
    differs = [expected[at : at + 1] != found[at : at + 1] for at in range(len(expected))]
    start = max(differs.index(True) - _SHOWN_LINES // 2, 0) if any(differs) else 0

    def shown(block: list[str], other: list[str]) -> list[str]:
        rows = list(zip(differs, block, [*other, *[""] * len(block)]))[start : start + _SHOWN_LINES]
        marked = [f"    {'!' if mark else ' '} {_excerpt(line, twin)}" for mark, line, twin in rows]
        return marked or ["      (nothing)"]

    heading = f"  found at line {finding['line'] + start}:"
    return ["  expected:", *shown(expected, found), heading, *shown(found, expected)]


def _excerpt(line: str, other: str) -> str:
    """A part of a long line that includes its first difference from `other`."""
    column = 0 if line == other else len(posixpath.commonprefix([line, other]))
    start = column - _SHOWN_COLUMNS // 4 if column > _SHOWN_COLUMNS * 3 // 4 else 0
    end = start + _SHOWN_COLUMNS
    return "..." * bool(start) + line[start:end] + "..." * (end < len(line))


def _text(line: bytes) -> str:
    """Escapes control characters: they may be the difference, and must not reach a terminal."""
    text = line.removesuffix(b"\n").decode(errors="backslashreplace")
    shown = "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in text)
    return shown if line.endswith(b"\n") else f"{shown} (no newline at the end)"
