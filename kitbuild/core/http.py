"""HTTP code for downloads and webhooks: authenticated requests and retry rules."""

from __future__ import annotations

import string
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from kitbuild._version import __version__

if TYPE_CHECKING:
    from urllib.request import Request


def request(url: str, body: bytes | None = None, *, use_netrc: bool = False) -> Request:
    """A request that sends the URL's `user:password@`, or the host's login in ~/.netrc, as a header."""
    import base64
    import netrc
    from urllib.request import Request

    parts = urlsplit(url)
    login: tuple[str, str] | None = None
    if parts.scheme != "ftp":  # FTP logs in from the URL by itself
        if parts.username is not None:
            login = unquote(parts.username), unquote(parts.password or "")
            parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        elif use_netrc:
            with suppress(OSError, ValueError, KeyError, netrc.NetrcParseError):
                user, _, password = netrc.netrc().hosts[parts.hostname or ""]
                login = user, password or ""
    parts = parts._replace(
        path=quote(parts.path, safe=string.punctuation), query=quote(parts.query, safe=string.punctuation)
    )
    result = Request(parts.geturl(), body, {"User-Agent": f"kitbuild/{__version__}"})
    if login:
        # The credentials must not be sent to the target of a redirect.
        result.add_unredirected_header(
            "Authorization", "Basic " + base64.b64encode(":".join(login).encode()).decode()
        )
    return result


def is_retryable(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_delays(retries: int) -> list[float]:
    """The seconds to wait before the first attempt, and before each retry."""
    return [0, *(min(0.25 * 2 ** min(retry, 10), 10) for retry in range(retries))]
