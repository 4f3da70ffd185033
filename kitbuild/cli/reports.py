"""Prints reports as human-readable text on stdout."""

from __future__ import annotations

import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kitbuild.cli.progress import shows_results
from kitbuild.core.report import Report, counted, duration
from kitbuild.recipe.model import CONDITIONS

_MAX_LISTED_FILES = 8  # per directory


def table(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000 or unit == "GB":
            break
        count /= 1000
    return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"


def short_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative


def build(report: Report) -> None:
    for each in report.get("needs", ()):
        state = "is up to date" if each["action"] == "nothing" else f"is ready: {_how_made(each)}"
        print(f"{short_path(each['kit'])} {state}")
    for each in report.get("builds", [report]):
        _one_build(each)
    for each in report.get("builds") or [*report["needs"], report]:
        if "pushed" in each:
            state = f"pushed to {each['pushed']}" if each["pushed"] else "the shared cache has it already"
            print(f"{short_path(each['kit'])}: {state}")


def _one_build(report: Report) -> None:
    kit = short_path(report["kit"])
    if report["action"] == "nothing":
        print(f"{kit} is up to date")
        return
    print(f"\nkit: {kit}")
    _artifacts(report["artifacts"])
    checked = report["checked"]
    if checked["now"]:
        new_checks(report)
    else:
        _checks(report, f" (not run now; they passed on {checked['on']} at {checked['at']})")
    if report["steps"] and not shows_results():
        print("steps:")
        table(([step["name"], duration(step["seconds"])] for step in report["steps"]), "  ")
    print(f"{report['recipe']}: {_how_made(report)}")


def origin(report: Report) -> str:
    return f"from {report['from']['cache']}, signed by {report['from']['signer']}"


def _how_made(report: Report) -> str:
    if report["action"] == "download":
        return f"downloaded in {duration(report['seconds'])} {origin(report)}"
    how = {"restore": "copied from the cache", "collect": "collected"}.get(
        report["action"], f"{report['mode']} build"
    )
    return f"{how} in {duration(report['seconds'])}"


def verified(report: Report) -> None:
    new_checks(report)
    files, checks = counted(report["files"], "file"), counted(len(report["checks"]), "check")
    signed = f", signed by {report['signer']}" if report["signer"] else ""
    print(f"{short_path(report['kit'])}: {files} intact, {checks} passed{signed}")


def audit(report: Report) -> None:
    for each in report["findings"]:
        print(f"{each['level']}: {each['file']} {each['message']} [{each['rule']}]")
    floor = {**report["floor"], "processor": (report["floor"]["processor"] or {}).get("name")}
    if needs := [f"{name} {value}" for name, value in floor.items() if value]:
        print(f"needs at least: {', '.join(needs)}")
    if report["allowed"]:
        print(f"rules that the recipe turned off: {', '.join(report['allowed'])}")
    levels = Counter(each["level"] for each in report["findings"])
    counts = [
        counted(report["files"], "file"),
        *(counted(levels[name], name) for name in ("error", "warning")),
    ]
    print(f"{short_path(report['path'])}: {', '.join(counts)}")


def dry_run(report: Report) -> None:
    from kitbuild.engine.decision import HEADLINES

    builds = report.get("builds") or [*report["needs"], report]
    for each in builds:
        is_unique = [other["recipe"] for other in builds].count(each["recipe"]) == 1
        print(f"{each['recipe'] if is_unique else short_path(each['kit'])}: {HEADLINES[each['action']]}")
        _print_causes(each["reasons"], each["variables"])
        if nearest := each["nearest"]:
            print(f"against the nearest kit in {nearest['cache']}, {nearest['key'][:12]}:")
            _print_causes(nearest["differences"], nearest["variables"])
        if each["steps"]:
            print(f"steps that would run: {', '.join(each['steps'])}")


def _print_causes(causes: list[str], variables: list[str]) -> None:
    for cause in causes:
        print(f"  {cause}")
    if variables:
        print(f"  variables that differ: {', '.join(variables)}")


def doctor(report: Report) -> None:
    host = report["host"]
    print(f"host: {host['arch']}, {host['cpu']}, {host['jobs']} processors, {host['memory_gb']} GB")
    print(f"cache: {host['cache']}")
    has_needs = any(each["kit"] != report["kit"] for each in report["requirements"])
    for kit, requirements in itertools.groupby(report["requirements"], lambda each: each["kit"]):
        if has_needs:
            print(f"{kit}:")
        for each in requirements:
            found = f": {each['found']}" if each["found"] != each["wanted"] else ""
            print(f"  {each['status']:8} {each['wanted']}{found}")
            if each["status"] == "missing" and each["hint"]:
                print(f"  {'':8} {each['hint']}")
    if report["install"]:
        print(f"\n{report['install']}")
    elif report["recipe"] and not report["exit_code"]:
        print(f"this host can build {report['recipe']}")


def pins(report: Report) -> None:
    def state(pin: Report) -> str:
        if not pin["changed"]:
            return str(pin["new"])
        return f"{pin['old'] or '(no pin)'} -> {pin['new']}"

    table([pin["recipe"], pin["name"], state(pin)] for pin in report["pins"])
    table([each["recipe"], each["step"], each["file"]] for each in report["packages"])
    packages = f" and {counted(len(report['packages']), 'package')}" if report["packages"] else ""
    print(f"{counted(len(report['pins']), 'source')}{packages} pinned in {short_path(report['lock'])}")


def recipes(report: Report) -> None:
    table(
        [
            row["name"],
            row["version"],
            "shipped" if row["shipped"] else "project",
            row["error"] or row["summary"],
        ]
        for row in report["recipes"]
    )


def recipe(report: Report) -> None:
    print(f"{report['name']} {report['version']}".strip(), report["summary"], report["file"], sep="\n")
    if options := {name: each for name, each in report["options"].items() if not each["former"]}:
        print("\noptions:")
        table(([f"{name}={each['value'] or ''}", _option_help(each)] for name, each in options.items()), "  ")
    if report["needs"]:
        print(f"\n{report['name']}", *_graph(report["needs"]), sep="\n")
    for section, content in report["plan"].items():
        files = report["defined_in"].get(section)
        if isinstance(content, dict):
            lines = [
                _with_origin(f"{key}: {_inline(value)}", files and files.get(key), report)
                for key, value in content.items()
            ]
        elif isinstance(content, list):
            lines = [
                _with_origin(f"- {_entry(entry)}", files and files[number], report)
                for number, entry in enumerate(content)
            ]
        else:
            print(f"\n{section}: {_inline(content)}")
            continue
        print(f"\n{section}:", *(f"  {line}" for line in lines), sep="\n")


def _graph(needs: list[Report], indent: str = "") -> Iterator[str]:
    for need in needs:
        branch, below = ("`-- ", "    ") if need is needs[-1] else ("|-- ", "|   ")
        options = [f"{name}={value}" for name, value in need["options"].items()]
        words = [need["recipe"], need["version"], *options, "(see above)" if need["repeated"] else ""]
        yield f"{indent}{branch}{need['name']}: {' '.join(filter(None, words))}"
        yield from _graph(need["needs"], indent + below)


def _with_origin(text: str, file: str | None, report: Report) -> str:
    """Names the file that wrote an entry, unless it is the recipe's own."""
    first, newline, rest = text.partition("\n")
    return f"{first}  # {short_path(file)}{newline}{rest}" if file and file != report["file"] else text


def lint(report: Report) -> None:
    for each in report["recipes"]:
        for warning in each["warnings"]:
            print(f"warning: {each['name']}: {warning}", file=sys.stderr)
        if each["error"]:
            print(f"error: {each['error']['message']}\n{each['error']['hint']}", file=sys.stderr)
        else:
            print(f"{each['name']}: ok")


def cache_usage(report: Report) -> None:
    print(f"{report['cache']}: {size(report['bytes'])}")
    table(
        ([area["name"], size(area["bytes"]), area["holds"]] for area in report["areas"] if area["entries"]),
        "  ",
    )


def shared_kits(report: Report) -> None:
    def row(kit: Report) -> list[str]:
        how = [*(f"-o {name}={value}" for name, value in kit["chosen"].items()), *kit["flags"]]
        named = [kit["name"], kit["version"], kit["arch"], kit["key"][:12]]
        return [*named, f"pushed {kit['pushed']}", size(kit["bytes"]), " ".join(how)]

    for cache in dict.fromkeys(kit["cache"] for kit in report["kits"]):
        print(f"{cache}:")
        table((row(kit) for kit in report["kits"] if kit["cache"] == cache), "  ")
    print(counted(len(report["kits"]), "kit"))


def pruned(report: Report) -> None:
    verb = "would delete" if report["dry_run"] else "deleted"
    if report["dry_run"]:
        table([size(each["bytes"]), each["path"]] for each in report["removed"])
    print(f"{verb} {counted(len(report['removed']), 'entry', 'entries')}, {size(report['bytes'])}")
    if report["in_use"]:
        print(f"kept {len(report['in_use'])} that a running build may use")


def _artifacts(paths: list[str]) -> None:
    counts = Counter(path.partition("/")[0] for path in paths)
    for top, count in counts.items():
        listed = (
            [path for path in paths if path.partition("/")[0] == top] if count <= _MAX_LISTED_FILES else []
        )
        print("\n".join(f"  {line}" for line in listed or [f"{top}/ ({count} files)"]))


def new_checks(report: Report) -> None:
    """Prints the checks that have just run, without what their progress lines already show."""
    if not shows_results():
        _checks(report)
        return
    figures = [
        [f"{check['name']}:", name, f"{value:g}"]
        for check in report["checks"]
        for name, value in check["figures"].items()
    ]
    if figures:
        print("figures:")
        table(figures, "  ")
    _checks({**report, "checks": []})


def _checks(report: Report, remark: str = "") -> None:
    if report["checks"] or report["checks_not_run"]:
        print(f"checks{remark}:")
    for check in report["checks"]:
        print(f"  ok  {check['name']} ({duration(check['seconds'])}): {check['summary']}")
        table(([name, f"{value:g}"] for name, value in check["figures"].items()), "        ")
    for name in report["checks_not_run"]:
        advice = ": run `kitbuild verify` on a host of the kit's architecture" * (
            not report.get("checks_skipped")
        )
        print(f"  not run  {name}{advice}")


def _option_help(option: Report) -> str:
    choices = f"[{'|'.join(option['choices'])}] " if option["choices"] else ""
    return f"{choices}{option['help']}"


def _entry(entry: Report) -> str:
    """As YAML."""
    if "run" not in entry:
        return _inline(entry)
    rest = _unconditional(entry)
    script = (f"  {line}" for line in rest.pop("run").strip("\n").splitlines())
    return "\n    ".join([*(f"{key}: {_inline(value)}" for key, value in rest.items()), "run: |", *script])


def _inline(value: Any) -> str:
    import yaml

    text = yaml.safe_dump(
        [_unconditional(value)], default_flow_style=True, sort_keys=False, allow_unicode=True, width=1 << 30
    )
    return text.strip()[1:-1]


def _unconditional(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unconditional(item) for key, item in value.items() if key not in CONDITIONS}
    return [_unconditional(item) for item in value] if isinstance(value, list) else value
