"""Decides what the webhook is told: whatever has changed since its last message."""

from __future__ import annotations

from typing import Any

import msgspec

from kitbuild.commands.nightly import posting
from kitbuild.commands.nightly.chats import Message
from kitbuild.commands.nightly.history import (
    FURTHER_PERCENT,
    BuildHistory,
    History,
    Night,
    Regression,
    Result,
)
from kitbuild.commands.nightly.model import Webhook
from kitbuild.core.events import Reporter

_WORDS = {
    "cause_changed": "fails for another cause",
    "slower": "is slower",
    "speed_recovered": "is not slower than its baseline now",
    "culprit": "has a culprit",
}


def announce(hook: Webhook, name: str, night: Night, history: History, reporter: Reporter) -> dict[str, Any]:
    """Posts the news. If that fails, the next run reports what is still true."""
    results = [each for each in night.builds if each.status != "interrupted"]
    news = [(each, event) for each in results for event in _events(each, history.for_build(each.name))]
    problem = (
        posting.send(hook, _message(name, night, news, hook.link)) if news else posting.setup_problem(hook)
    )
    if problem:
        reporter.warn(f"the webhook was not called: {problem}")
    else:
        for result in results:
            _remember(
                result, history.for_build(result.name), [event for each, event in news if each is result]
            )
    return {"sent": bool(news) and not problem, "problem": problem}


def _events(result: Result, told: BuildHistory) -> list[str]:
    events = []
    if result.good == told.announced_broken:
        events.append("recovered" if result.good else "broke")
    elif result.failure and told.announced_failure and not result.failure.is_like(told.announced_failure):
        events.append("cause_changed")
    if any(_is_news(each, told.announced_regressions) for each in result.regressions):
        events.append("slower")
    elif result.good and told.announced_regressions and not (result.regressions or result.speed_notes):
        events.append("speed_recovered")
    return events or (["culprit"] if _culprit(result) not in (None, told.announced_culprit) else [])


def _is_news(regression: Regression, announced: list[Regression]) -> bool:
    told = next((each for each in announced if each.figure == regression.figure), None)
    if told is None:
        return True
    if regression.against == "last good kit":
        return regression.night != told.night
    return regression.total_percent >= told.total_percent + FURTHER_PERCENT


def _culprit(result: Result) -> dict[str, str | None] | None:
    return result.bisection.culprit if result.bisection else None


def _remember(result: Result, told: BuildHistory, events: list[str]) -> None:
    told.announced_broken, told.announced_failure = not result.good, result.failure
    if events:
        told.announced_culprit = _culprit(result)
    if {"slower", "speed_recovered"} & {*events}:
        told.announced_regressions = result.regressions


def _message(name: str, night: Night, news: list[tuple[Result, str]], link: str) -> Message:
    lines, events = [f"{name}, {night.id}: {night.summary}"], []
    for result, event in news:
        failure = result.failure
        lines.append(f"{result.name} {_WORDS.get(event, event)}{f': {failure.cause}' if failure else ''}")
        if event != "recovered":  # its findings are about speed, which has an event of its own
            bisection = [result.bisection_text] if result.bisection else []
            lines += [f"  {line}" for line in (*bisection, *(each.text for each in result.regressions))]
        events.append(
            {
                "build": result.name,
                "event": event,
                "cause": failure.headline if failure else None,
                "patch": failure.patch if failure else None,
                "last_good": result.last_good,
                "changes": [change.text for change in result.changes],
                "regressions": msgspec.to_builtins(result.regressions),
                "culprit": _culprit(result),
            }
        )
    return Message(lines, link, {"name": name, "night": night.id, "link": link, "events": events})
