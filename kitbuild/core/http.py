"""The HTTP client of downloads and webhooks. It imports requests, so import it only when it is needed."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from kitbuild._version import __version__


class Session(requests.Session):
    """Logs in as `curl -Ln` does: with the URL's `user:password@`, or else from ~/.netrc."""

    def __init__(self, *, use_netrc: bool) -> None:
        super().__init__()
        self._use_netrc = use_netrc
        self.auth = self._log_in
        # A checksum is that of the stored bytes, so they must not be compressed for the transfer.
        self.headers.update({"User-Agent": f"kitbuild/{__version__}", "Accept-Encoding": "identity"})
        self.mount("https://", _SystemCertificates())

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """A login follows a redirect only to the same server. Another server gets its own login."""
        if self.should_strip_auth(response.url, prepared_request.url):  # type: ignore[no-untyped-call]
            prepared_request.headers.pop("Authorization", None)
        if "Authorization" not in prepared_request.headers:
            self._log_in(prepared_request)

    def _log_in(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        parts = urlsplit(request.url or "")
        if parts.username is not None:
            user, password = unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")
        elif self._use_netrc and (login := requests.utils.get_netrc_auth(parts.geturl())):
            user, password = (text.encode() for text in login)
        else:
            return request
        HTTPBasicAuth(user, password)(request)
        return request


class _SystemCertificates(HTTPAdapter):
    """Trusts the host's certificates and SSL_CERT_FILE, in place of the list that requests brings."""

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, "ssl_context": ssl.create_default_context()}

    def cert_verify(self, *args: Any, **options: Any) -> None:
        """Does not load the list of requests. The SSL context verifies the server."""


def is_retryable(status: int) -> bool:
    return status in (408, 429) or status >= 500


def retry_after(response: requests.Response) -> float:
    """The seconds that the server asks us to wait."""
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    return 0


def root_cause(error: BaseException) -> BaseException:
    """The error of the socket or of TLS. The errors that wrap it are long, and quote the URL."""
    causes = list(_causes(error))
    return next((each for each in causes if _is_system_error(each)), error)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_system_error(error: BaseException) -> bool:
    return isinstance(error, OSError) and not isinstance(error, requests.RequestException)
