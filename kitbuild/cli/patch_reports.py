"""Prints the reports of the patch commands."""

from __future__ import annotations

import textwrap
from collections import Counter

from kitbuild.core.report import Report, abbreviated, counted

_DROPPED = {
    "empty": "upstream has it",
    "requested": "--drop",
    "commit": "upstream has its commit {commit:.12}",
}


def listing(report: Report, with_files: bool) -> None:
    for each in (*report["needs"], report):
        place = None
        for patch in each["patches"]:
            if place != (place := (patch["series"], patch["in"])):
                print(f"{f'series {place[0]}' if place[0] else 'patch'} in {place[1] or '.'}:")
            print(f"  {patch['name']}{_size(patch)}")
            files = sorted(f"{kind:<9}{name}" for name, kind in patch["changes"].items() if with_files)
            for line in filter(None, [*_details(patch), *files]):
                print(f"      {line}")
        print(f"{each['recipe']}: {counted(len(each['patches']), 'patch', 'patches')}")


def _size(patch: Report) -> str:
    sizes = [counted(len(patch["files"]), "file"), f"+{patch['added']} -{patch['removed']}"]
    sizes += [f"{patch['modes']} only in mode"] * bool(patch["modes"])
    sizes += [f"{len(patch['excluded'])} excluded"] * bool(patch["excluded"])
    return f" ({', '.join(sizes)})" if patch["subject"] else ""


def _details(patch: Report) -> list[str]:
    names = {
        "author": "by",
        "origin": "origin:",
        "forwarded": "forwarded:",
        "applied_upstream": "applied upstream:",
    }
    fields = "; ".join(f"{label} {patch[name]}" for name, label in names.items() if patch[name])
    return [textwrap.shorten(patch["subject"] or "", 100, placeholder=" ..."), fields, patch["problem"]]


def check(report: Report) -> None:
    for each in (*report["needs"], report):
        for patch in each["patches"]:
            _row(patch["verdict"], patch["name"])
            if details := "\n".join(filter(None, [patch["message"], patch["hint"]])):
                print(textwrap.indent(details, "    "))
        counts = Counter(patch["verdict"] for patch in each["patches"])
        totals = ", ".join(f"{count} {name}" for name, count in counts.items())
        print(f"{each['recipe']}: {totals or 'no patches'}")


def edit(report: Report) -> None:
    for patch in report["patches"]:
        _row(patch["commit"][:12], patch["name"])
    print(f"{report['dir']} contains {report['in'] or 'the sources'} with the series {report['series']}.")
    print(report["next"])


def save(report: Report) -> None:
    for patch in report["patches"]:
        _row(patch["status"], patch["name"])
    _saved(report)


def imported(report: Report) -> None:
    for patch in report["patches"]:
        _row("new", patch["name"])
    _saved(report)


def exported(report: Report) -> None:
    count = counted(len(report["patches"]), "patch", "patches")
    print(f"Wrote {count} to {report['file']}{_backup(report)}")


def split(report: Report) -> None:
    for patch in report["patches"]:
        _row(counted(len(patch["files"]), "file"), patch["name"])
    if dropped := report["dropped"]:
        _row(counted(len(dropped), "file"), f"dropped: {abbreviated(dropped, 3)}")
    _saved(report)


def renamed(report: Report) -> None:
    for old, new in report["renamed"].items():
        _row("renamed", f"{old} -> {new}")
    _saved(report)


def rebase(report: Report) -> None:
    for patch in report["patches"]:
        reason = f" ({_DROPPED[patch['reason']].format_map(patch)})" if "reason" in patch else ""
        _row(patch["outcome"], patch["name"] + reason)
        for each in patch.get("conflicts", ()):
            size = f"{counted(each['lines'], 'line')} in {counted(each['regions'], 'region')}"
            whole = "upstream has deleted it" if each["deleted"] else "the whole file"
            print(f"    {each['file']}: {size if each['regions'] else whole}")
        if patch.get("after"):
            print(f"    It may just need {abbreviated(patch['after'], 3)}.")
        if patch.get("from_upstream"):
            print("    Its header says that upstream has it. If this version does, use --drop.")
    counts = Counter(patch["outcome"].replace("conflicts", "with conflicts") for patch in report["patches"])
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
    if report["saved"]:
        print()
        save(report["saved"])
    else:
        print(report["next"])


def _saved(report: Report) -> None:
    for name in report.get("removed", ()):
        _row("removed", name)
    print(f"Saved to {report['folder']}{_backup(report)}\n{report['next']}".strip())


def _backup(report: Report) -> str:
    return f"; the replaced files are in {report['backup']}" if report["backup"] else ""


def _row(label: str, text: str) -> None:
    print(f"{label:<16}{text}")
