"""Decides what the webhook is told: the builds that broke or recovered."""

from __future__ import annotations

from typing import Any

from kitbuild.commands.nightly import posting
from kitbuild.commands.nightly.chats import Message
from kitbuild.commands.nightly.history import History, Night, Result
from kitbuild.commands.nightly.model import Webhook
from kitbuild.core.events import Reporter


def announce(hook: Webhook, name: str, night: Night, history: History, reporter: Reporter) -> dict[str, Any]:
    """Posts the builds that broke or recovered. If that fails, the next run reports them again."""
    changed = [
        result
        for result in night.builds
        if result.status != "interrupted" and result.good == history.for_build(result.name).announced_broken
    ]
    if changed:
        problem = posting.send(hook, _message(name, night, changed, hook.link))
    else:
        problem = posting.setup_problem(hook)
    if problem:
        reporter.warn(f"the webhook was not called: {problem}")
    else:
        for result in changed:
            history.for_build(result.name).announced_broken = not result.good
    return {"sent": bool(changed) and not problem, "problem": problem}


def _message(name: str, night: Night, changed: list[Result], link: str) -> Message:
    events = [
        {
            "build": result.name,
            "event": "recovered" if result.good else "broke",
            "cause": result.failure.headline if result.failure else None,
            "patch": result.failure.patch if result.failure else None,
            "last_good": result.last_good,
            "changes": [change.text for change in result.changes],
        }
        for result in changed
    ]
    lines = [f"{name}, {night.id}: {night.summary}"]
    lines += [
        f"{each['build']} {each['event']}{': ' + str(each['cause']) if each['cause'] else ''}"
        for each in events
    ]
    return Message(lines, link, {"name": name, "night": night.id, "link": link, "events": events})
