"""Posts a message to the webhook. Its URL and its signing secret appear in no error."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from kitbuild.commands.nightly import chats
from kitbuild.commands.nightly.chats import Chat, Message
from kitbuild.commands.nightly.model import Webhook
from kitbuild.core.redaction import Secrets
from kitbuild.core.retries import retry_delays
from kitbuild.recipe.document import YamlNode

_RETRIES = 2
_TIMEOUT_SECONDS = 15
_MAX_REASON_LENGTH = 300
_CODE_KEYS = ("code", "errcode", "StatusCode")
_REASON_KEYS = ("msg", "errmsg", "StatusMessage", "error", "message")
_CANNOT_SIGN = "`secret_env` is only for a webhook of kind feishu or dingtalk"


def check(hook: Webhook, node: YamlNode) -> None:
    hint = "Write `webhook: {env: NAME}`, and put the URL in that environment variable."
    if bool(hook.url) == bool(hook.env):
        raise node.error("a webhook needs either `url` or `env`", hint)
    for key, name in (("env", hook.env), ("secret_env", hook.secret_env)):
        if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", name):
            raise node.error(
                f"the webhook's {key} is not the name of a variable",
                f"Write `{key}: NAME`, and put the value in that environment variable.",
            )
    if hook.url and not _is_http_url(hook.url):
        raise node.error("the webhook's url is not an http or https URL", hint)
    if hook.secret_env and hook.secret_env == hook.env:
        raise node.error("the webhook's env and secret_env are the same variable", "Use two variables.")
    if hook.secret_env and (hook.service or hook.url) and not _chat(hook).sign:
        raise node.error(_CANNOT_SIGN, "Set `kind`, or remove `secret_env`.")


def setup_problem(hook: Webhook) -> str | None:
    """What in the environment would keep a message from being sent."""
    if not _is_http_url(_url(hook)):
        return f"${hook.env} does not contain an http or https URL"
    if hook.secret_env and not _chat(hook).sign:
        return _CANNOT_SIGN
    if hook.secret_env and not _secret(hook):
        return f"${hook.secret_env} does not contain the signing secret"
    return None


def secret_variables(hook: Webhook | None) -> list[str]:
    """The webhook's own variables, and any other that has a copy of its URL or its secret."""
    if not hook:
        return []
    url, secret = _url(hook), _secret(hook)
    copies = [
        name
        for name, value in os.environ.items()
        if (_is_http_url(url) and url in value) or (secret and secret == value.strip())
    ]
    return sorted({*hook.variables, *copies})


def send(hook: Webhook, message: Message) -> str | None:
    """Posts with retries. Returns a description of the failure, or None on success."""
    from kitbuild.core import http

    if problem := setup_problem(hook):
        return problem
    chat = _chat(hook)
    for delay in retry_delays(_RETRIES):
        time.sleep(delay)
        url, body = chat.request(_url(hook), _secret(hook), message)
        try:
            with http.Session(use_netrc=False) as session:
                response = session.post(
                    url,
                    body,
                    headers={"Content-Type": "application/json"},
                    timeout=_TIMEOUT_SECONDS,
                    allow_redirects=False,  # a redirect would turn the POST into a GET that seems to succeed
                )
        except (OSError, ValueError) as error:
            cause = http.root_cause(error)
            problem = getattr(cause, "strerror", None) or type(cause).__name__
            continue
        refusal = _refusal(chat, response.status_code, response.content)
        problem = refusal and _printable(refusal, url, _secret(hook))
        if not http.is_retryable(response.status_code):
            break
    return problem


def _url(hook: Webhook) -> str:
    return os.environ.get(hook.env, "").strip() if hook.env else hook.url


def _secret(hook: Webhook) -> str:
    return os.environ.get(hook.secret_env, "").strip()


def _chat(hook: Webhook) -> Chat:
    return chats.KINDS[hook.service or chats.kind_of(_url(hook))]


def _is_http_url(text: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(text)
        plain = not re.search(r"[\x00-\x20\x7f]", text)
        return plain and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _refusal(chat: Chat, status: int, content: bytes) -> str | None:
    """Chat services refuse most messages with HTTP 200, and say so only in the body."""
    text = content.decode("utf-8-sig", errors="replace").strip()
    answer: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        answer = data if isinstance(data := json.loads(text), dict) else {}
    codes = [int(code) for key in _CODE_KEYS if re.fullmatch(r"-?\d{1,18}", code := str(answer.get(key)))]
    accepted = (0,) if chat.confirms else (0, 200)  # many other servers repeat the HTTP status
    code_text = next((f" with code {code}" for code in codes if code not in accepted), "")
    reason = next((f": {answer[key]}" for key in _REASON_KEYS if answer.get(key)), "")
    if status >= 300:
        is_name = re.fullmatch(r"[a-z_]+", text)  # Slack's, such as channel_is_archived
        return f"the server answered {status}{code_text}{f': {text}' if is_name else reason}"
    if code_text or answer.get("ok") is False:
        return f"the server refused the message{code_text}{reason}"
    if chat.confirms and not codes:
        return f"the server answered {status}, but did not confirm the message"
    return None


def _printable(refusal: str, url: str, secret: str) -> str:
    """One short line without secrets, because a server may quote the request."""
    parts = urlsplit(url)
    tokens = [
        secret,
        parts.password or "",
        parts.path,
        *(name for name in parts.path.split("/") if not name.isalpha() or len(name) > 12),  # not "send"
        *(value for _, value in parse_qsl(parts.query)),
    ]
    masked = Secrets(("secret", token) for token in tokens).mask(refusal)
    return " ".join("".join(each if each.isprintable() else " " for each in masked).split())[
        :_MAX_REASON_LENGTH
    ]
