"""Tells a web address that builds broke or recovered. The address is a secret: no message names it."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from kitbuild.commands.nightly.history import FORMAT, History, Night, Result
from kitbuild.commands.nightly.model import Webhook
from kitbuild.core import http
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import redact_data
from kitbuild.recipe.document import YamlNode

_RETRIES = 2
_TIMEOUT_SECONDS = 15


def check(hook: Webhook, node: YamlNode) -> None:
    hint = "Write `webhook: {env: NAME}`, and put the address in that variable."
    if bool(hook.url) == bool(hook.env):
        raise node.error("a webhook needs either `url` or `env`", hint)
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", hook.env):
        raise node.error("the webhook's env is not the name of a variable", hint)
    if hook.url and not _is_address(hook.url):
        raise node.error("the webhook's url is not an http or https address", hint)


def announce(hook: Webhook, name: str, night: Night, history: History, reporter: Reporter) -> dict[str, Any]:
    """What cannot be delivered is still news the next night."""
    news = [
        result
        for result in night.builds
        if result.status != "interrupted" and result.good == history.memory(result.name).announced_broken
    ]
    address = os.environ.get(hook.env, "").strip() if hook.env else hook.url
    problem = None if _is_address(address) else f"${hook.env} does not hold an http or https address"
    if news and not problem:
        problem = _post(address, _message(name, night, news, hook.link))
    if problem:
        reporter.warn(f"the webhook was not called: {problem}")
    else:
        for result in news:
            history.memory(result.name).announced_broken = not result.good
    return {"sent": bool(news) and not problem, "problem": problem}


def _message(name: str, night: Night, news: list[Result], link: str) -> bytes:
    events = [
        {
            "build": result.name,
            "event": "recovered" if result.good else "broke",
            "cause": result.failure.headline if result.failure else None,
            "patch": result.failure.patch if result.failure else None,
            "last_good": result.last_good,
            "changes": [change.text for change in result.changes],
        }
        for result in news
    ]
    lines = [f"{name}, {night.id}: {night.summary}"]
    lines += [
        f"{each['build']} {each['event']}{': ' + str(each['cause']) if each['cause'] else ''}"
        for each in events
    ]
    # Chat services show `text`, and read <...> in it as links and mentions.
    text = "\n".join([*lines, link]).strip().replace("<", "&lt;").replace(">", "&gt;")
    message = {
        "format": FORMAT,
        "text": text,
        "name": name,
        "night": night.id,
        "link": link,
        "events": events,
    }
    return json.dumps(redact_data(message)).encode()


def _is_address(text: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(text)
        plain = not re.search(r"[\x00-\x20\x7f]", text)
        return plain and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _post(address: str, body: bytes) -> str | None:
    """The problem, if there is one."""
    import urllib.request
    from http.client import HTTPException

    request = http.request(address, body)
    request.add_header("Content-Type", "application/json")
    # With no handler for redirects: following one would turn the POST into a GET that seems to succeed.
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        opener.add_handler(handler())
    problem = None
    for delay in http.retry_delays(_RETRIES):
        time.sleep(delay)
        try:
            with opener.open(request, timeout=_TIMEOUT_SECONDS) as answer:
                if answer.status < 300:
                    return None
                problem = f"the server answered {answer.status}"
                if not http.is_retryable(answer.status):
                    break
        except (OSError, ValueError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            problem = getattr(cause, "strerror", None) or type(cause).__name__
    return problem
