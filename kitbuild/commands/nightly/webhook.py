"""Notifies a webhook when builds break or recover. Its URL is a secret, so no message contains it."""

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
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import redacted
from kitbuild.core.retries import retry_delays
from kitbuild.recipe.document import YamlNode

_RETRIES = 2
_TIMEOUT_SECONDS = 15


def check(hook: Webhook, node: YamlNode) -> None:
    hint = "Write `webhook: {env: NAME}`, and put the URL in that environment variable."
    if bool(hook.url) == bool(hook.env):
        raise node.error("a webhook needs either `url` or `env`", hint)
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", hook.env):
        raise node.error("the webhook's env is not the name of a variable", hint)
    if hook.url and not _is_http_url(hook.url):
        raise node.error("the webhook's url is not an http or https URL", hint)


def announce(hook: Webhook, name: str, night: Night, history: History, reporter: Reporter) -> dict[str, Any]:
    """Posts the builds that broke or recovered. If that fails, the next run reports them again."""
    changed = [
        result
        for result in night.builds
        if result.status != "interrupted" and result.good == history.for_build(result.name).announced_broken
    ]
    url = os.environ.get(hook.env, "").strip() if hook.env else hook.url
    problem = None if _is_http_url(url) else f"${hook.env} does not contain an http or https URL"
    if changed and not problem:
        problem = _post(url, _message(name, night, changed, hook.link))
    if problem:
        reporter.warn(f"the webhook was not called: {problem}")
    else:
        for result in changed:
            history.for_build(result.name).announced_broken = not result.good
    return {"sent": bool(changed) and not problem, "problem": problem}


def _message(name: str, night: Night, changed: list[Result], link: str) -> bytes:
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
    # Chat services show `text`, and interpret <...> in it as links and mentions.
    text = "\n".join([*lines, link]).strip().replace("<", "&lt;").replace(">", "&gt;")
    message = {
        "format": FORMAT,
        "text": text,
        "name": name,
        "night": night.id,
        "link": link,
        "events": events,
    }
    return json.dumps(redacted(message)).encode()


def _is_http_url(text: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(text)
        plain = not re.search(r"[\x00-\x20\x7f]", text)
        return plain and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _post(url: str, body: bytes) -> str | None:
    """Posts `body` with retries. Returns a description of the failure, or None on success."""
    from kitbuild.core import http

    problem = None
    for delay in retry_delays(_RETRIES):
        time.sleep(delay)
        try:
            with http.Session(use_netrc=False) as session:
                status = session.post(
                    url,
                    body,
                    headers={"Content-Type": "application/json"},
                    timeout=_TIMEOUT_SECONDS,
                    allow_redirects=False,  # a redirect would turn the POST into a GET that seems to succeed
                ).status_code
        except (OSError, ValueError) as error:
            cause = http.root_cause(error)
            problem = getattr(cause, "strerror", None) or type(cause).__name__
            continue
        if status < 300:
            return None
        problem = f"the server answered {status}"
        if not http.is_retryable(status):
            break
    return problem
