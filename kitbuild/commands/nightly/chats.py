"""The message formats of chat services: their JSON, signatures, markup and size limits."""

from __future__ import annotations

import base64
import hmac
import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from kitbuild.commands.nightly.history import FORMAT
from kitbuild.core.redaction import redacted

_CUT_MARK = "…"


class Message(NamedTuple):
    """What a nightly run has to say."""

    lines: Sequence[str]  # plain text, the most important first
    link: str
    fields: Mapping[str, Any]  # what the generic JSON has besides `format` and `text`


class _Post(NamedTuple):
    """A request to a webhook."""

    url: str
    body: dict[str, Any]


class Chat(NamedTuple):
    """One kind of webhook."""

    body: Callable[[Message], dict[str, Any]]
    addresses: tuple[str, ...] = ()  # how its URLs start, without the scheme
    sign: Callable[[_Post, bytes], _Post] | None = None
    confirms: bool = False  # it answers every message with a code
    ascii_only: bool = False  # Chinese text then takes twice the bytes, which a size limit would count

    def request(self, url: str, secret: str, message: Message) -> tuple[str, bytes]:
        post = _Post(url, self.body(Message(redacted(message.lines), redacted(message.link), message.fields)))
        if self.sign and secret:
            post = self.sign(post, os.fsencode(secret))
        return post.url, json.dumps(post.body, ensure_ascii=self.ascii_only).encode(errors="replace")


def kind_of(url: str) -> str:
    parts = urlsplit(url)
    address = f"{(parts.hostname or '').rstrip('.')}{parts.path}"
    return next((kind for kind, chat in KINDS.items() if address.startswith(chat.addresses)), "generic")


def _generic(message: Message) -> dict[str, Any]:
    # Some chat services show `text`, and interpret <...> in it as links and mentions.
    text = "\n".join([*message.lines, message.link]).strip().replace("<", "&lt;").replace(">", "&gt;")
    return {"format": FORMAT, "text": text, **redacted(dict(message.fields))}


def _feishu(message: Message) -> dict[str, Any]:
    # Its limit of 20 KB is for the whole body, with the signature.
    return {"msg_type": "text", "content": {"text": _fitted(_inert(message.lines), message.link, 19_800)}}


def _dingtalk(message: Message) -> dict[str, Any]:
    # Its limit of 20,000 bytes is for the whole body.
    return {"msgtype": "text", "text": {"content": _fitted(_inert(message.lines), message.link, 19_800)}}


def _wecom(message: Message) -> dict[str, Any]:
    return {"msgtype": "text", "text": {"content": _fitted(_inert(message.lines), message.link, 2048)}}


def _slack(message: Message) -> dict[str, Any]:
    text, link = (
        each.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        for each in ("\n".join(message.lines), message.link)
    )
    return {"text": _fitted(text, link, 40_000), "mrkdwn": False, "unfurl_links": False}


def _inert(lines: Sequence[str]) -> str:
    """Breaks up <at ...>, <@name>, @all and [text](link), for the services that have no escapes."""
    text = "\n".join(lines).replace("<", "\N{FULLWIDTH LESS-THAN SIGN}").replace("](", "] (")
    return re.sub(r"(?<![A-Za-z0-9])@", "\N{FULLWIDTH COMMERCIAL AT}", text)


def _fitted(text: str, link: str, max_bytes: int) -> str:
    """The text and the link in at most `max_bytes` of JSON. Only the text is cut."""
    ending = f"\n{link}" if link else ""
    if _size(text + ending) <= max_bytes:
        return text + ending
    room, end = max_bytes - _size(_CUT_MARK + ending), 0
    while end < len(text) and (room := room - _size(text[end])) >= 0:
        end += 1
    return re.sub(r"&[a-z]{0,3}\Z", "", text[:end]) + _CUT_MARK + ending  # no half of Slack's &amp;


def _size(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) - len('""')


def _sign_feishu(post: _Post, secret: bytes) -> _Post:
    seconds = int(time.time())
    signature = _signature(key=b"%d\n%s" % (seconds, secret), data=b"")
    return _Post(post.url, {"timestamp": str(seconds), "sign": signature, **post.body})


def _sign_dingtalk(post: _Post, secret: bytes) -> _Post:
    milliseconds = int(time.time() * 1000)
    signature = _signature(key=secret, data=b"%d\n%s" % (milliseconds, secret))
    parts = urlsplit(post.url)
    # A URL that was copied from a request may still have that request's signature.
    kept = [each for each in parts.query.split("&") if each and not each.startswith(("timestamp=", "sign="))]
    query = "&".join([*kept, urlencode({"timestamp": milliseconds, "sign": signature})])
    return _Post(parts._replace(query=query).geturl(), post.body)


def _signature(key: bytes, data: bytes) -> str:
    return base64.b64encode(hmac.digest(key, data, "sha256")).decode()


KINDS = {
    "generic": Chat(_generic, ascii_only=True),
    "feishu": Chat(_feishu, ("open.feishu.cn/", "open.larksuite.com/"), _sign_feishu, confirms=True),
    "dingtalk": Chat(_dingtalk, ("oapi.dingtalk.com/",), _sign_dingtalk, confirms=True),
    "wecom": Chat(_wecom, ("qyapi.weixin.qq.com/",), confirms=True),
    # The workflows on the same hosts take their variables from the fields of the generic JSON.
    "slack": Chat(_slack, ("hooks.slack.com/services/", "hooks.slack-gov.com/services/")),
}
