"""Words the report of a comparison, for the terminal and the page alike."""

from __future__ import annotations

from collections import Counter

from kitbuild.core.report import Report


def summary(report: Report) -> str:
    if report["not_measured"]:
        return f"The speed was not measured, because {report['not_measured']}"
    verdicts = Counter(each["verdict"] for each in report["figures"])
    counts = [
        f"{verdicts[name]} {name}" for name in ("faster", "slower", "same", "unclear") if verdicts[name]
    ]
    return f"B against A: {', '.join(counts)}"


def differences(report: Report) -> dict[str, list[str]]:
    """The lines of each section that has any."""
    interface = report["abi"]
    sections = {
        "inputs": [each["text"] for each in report["inputs"]],
        **{f"files {how}": paths for how, paths in report["files"].items()},
        **{
            f"symbols {how}": [f"{each['file']}: {each['symbol']}" for each in interface[how]]
            for how in ("removed", "added")
        },
        "symbols not compared, because they cannot be read": interface["unread"],
        "SONAMEs": [f"{each['a']} -> {each['b'] or '(none)'}" for each in interface["sonames"]],
        "floor": [
            f"{each['name']} {each['a'] or '(none)'} -> {each['b'] or '(none)'}"
            for each in interface["floor"]
        ],
        "checks": [
            f"{each['check']}: {each['a']} -> {each['b']}"
            + (f" ({each['problem']})" if each["problem"] else "")
            for each in report["results"]
        ],
        "figures not compared": report["unmatched"],
    }
    return {title: lines for title, lines in sections.items() if lines}


def speedup(figure: Report) -> str:
    return f"{number(figure['speedup'])}x" if figure["speedup"] else "-"


def interval(figure: Report) -> str:
    return f"{number(figure['low'])} to {number(figure['high'])}" if figure["low"] else "-"


def number(value: float) -> str:
    return f"{value:.0f}" if 100 <= value < 100_000 else f"{value:#.3g}"
