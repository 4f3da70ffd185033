"""Downloads one file from one address: http, https, ftp or a local path."""

from __future__ import annotations

import os
import queue
import re
import socket
import ssl
import string
import threading
import urllib.error
import urllib.request
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from email.message import Message
from functools import partial
from pathlib import Path
from typing import NamedTuple, Union
from urllib.parse import quote, urlsplit

import requests
import urllib3

from kitbuild.core import http
from kitbuild.sources.addresses import file_name, local_path
from kitbuild.sources.fetching import Fetch, FetchError

_CHUNK = 1 << 18
_POLL_SECONDS = 0.1
_MAX_WAIT_SECONDS = 300
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")


class Reply(NamedTuple):
    """What the server says about the bytes that follow."""

    start: int = 0  # their position in the file
    total: int | None = None  # the size of the whole file
    has_end_mark: bool = False  # a broken connection is noticed even without `total`
    version: str = ""  # sent as If-Range when resuming
    name: str = ""
    content_type: str = ""
    is_compressed: bool = False  # for the transfer


_Piece = Union[Reply, bytes]


class Transfer:
    """One download. Each `run` resumes where the last one stopped, if the server supports that."""

    def __init__(self, address: str, target: Path, fetch: Fetch) -> None:
        self._address, self._target, self._fetch = address, target, fetch
        self.reply = Reply()
        self._size = self._furthest = 0

    def run(self, *, confirm: bool) -> None:
        """With `confirm`, a file whose end the server does not mark must have the same size twice."""
        self._fetch.progress(0, 0, "downloading")
        try:
            self._receive(self._size if self.reply.version else 0)
            if confirm and self.reply.total is None and not self.reply.has_end_mark:
                first = self._size
                self._receive(0)
                if self._size != first:
                    sizes = f"{first:,} bytes, and then {self._size:,}"
                    raise FetchError(f"the download was interrupted: the server sent {sizes}", retryable=True)
        except FetchError as error:
            error.progressed = bool(self.reply.version) and self._size > self._furthest
            self._furthest = max(self._size, self._furthest)
            raise

    def probe(self) -> None:
        """Raises unless the server starts to send the file. Not every server answers HEAD."""
        with closing(self._pieces(0)) as pieces:
            next(pieces)

    def _receive(self, offset: int) -> None:
        with open(self._target, "ab") as file, closing(self._pieces(offset)) as pieces:
            for piece in pieces:
                if isinstance(piece, Reply):
                    self.reply, self._size = piece, file.truncate(piece.start)
                else:
                    self._size += file.write(piece)
                self._fetch.progress(self._size, self.reply.total or 0, f"{self._size / 1e6:.1f} MB")
        if self.reply.total not in (None, self._size):
            raise FetchError(
                f"the download was interrupted after {self._size:,} of {self.reply.total:,} bytes",
                retryable=True,
            )

    def _pieces(self, offset: int) -> Generator[_Piece, None, None]:
        """Reads in a separate thread, because a read from a stalled server cannot be interrupted."""
        pieces: queue.Queue[_Piece | Exception | None] = queue.Queue(16)
        abandoned = threading.Event()
        timeout = self._fetch.config().timeout

        def enqueue(piece: _Piece | Exception | None) -> bool:
            while not abandoned.is_set():
                with suppress(queue.Full):
                    pieces.put(piece, timeout=_POLL_SECONDS)
                    return True
            return False

        def read() -> None:
            try:
                if all(map(enqueue, self._read(offset, timeout))):
                    enqueue(None)
            except Exception as error:
                enqueue(error)

        threading.Thread(target=read, daemon=True).start()
        try:
            while True:
                self._fetch.stop_if_cancelled()
                with suppress(queue.Empty):
                    piece = pieces.get(timeout=_POLL_SECONDS)
                    if piece is None:
                        return
                    if isinstance(piece, Exception):
                        raise self._fetch_error(piece, timeout)
                    yield piece
        finally:
            abandoned.set()

    def _read(self, offset: int, timeout: float) -> Iterator[_Piece]:
        if path := local_path(self._address):
            return _read_file(path)
        scheme = urlsplit(self._address).scheme
        if scheme not in ("http", "https", "ftp"):
            raise FetchError("only http, https, ftp, file:// and local paths can be downloaded")
        return _read_ftp(self._address, timeout) if scheme == "ftp" else self._read_http(offset, timeout)

    def _read_http(self, offset: int, timeout: float) -> Iterator[_Piece]:
        headers = {"Range": f"bytes={offset}-", "If-Range": self.reply.version} if offset else {}
        with (
            http.Session(use_netrc=True) as session,
            session.get(self._address, headers=headers, stream=True, timeout=timeout) as response,
        ):
            yield self._reply(response, offset)
            # Raw, because some servers give a .tar.gz file the Content-Encoding gzip.
            yield from iter(partial(response.raw.read1, _CHUNK, decode_content=False), b"")

    def _reply(self, response: requests.Response, offset: int) -> Reply:
        status, headers = response.status_code, response.headers
        if status not in (200, 203, 206, 416):
            wait = http.retry_after(response)
            raise FetchError(
                f"HTTP {status} {response.reason}"
                + (f", and a request to wait {wait:.0f} s" if wait else ""),
                retryable=http.is_retryable(status) and wait <= _MAX_WAIT_SECONDS,
                hint="Add the server's user name and password to ~/.netrc." if status == 401 else "",
                wait=wait,
                status=status,
            )
        tag = headers.get("ETag", "")
        version = tag if tag and not tag.startswith("W/") else headers.get("Last-Modified", "")
        if status in (200, 203):
            about = Message()
            about["Content-Disposition"] = headers.get("Content-Disposition", "")
            name = about.get_filename() or file_name(response.url)
            raw, kind = response.raw, headers.get("Content-Type", "")
            is_compressed = "gzip" in headers.get("Content-Encoding", "")
            return Reply(0, raw.length_remaining, raw.chunked, version, name, kind, is_compressed)
        part = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", "")) if status == 206 else None
        total = int(part[2]) if part and part[2] != "*" else self.reply.total
        same_file = not offset or (version in ("", self.reply.version) and self.reply.total in (None, total))
        if not part or int(part[1]) > offset or total is None or not same_file:
            self.reply = Reply()  # so that the next attempt starts from zero
            raise FetchError(f"HTTP {status}: the server cannot resume the download", retryable=True)
        return self.reply._replace(start=int(part[1]), total=total, version=version or self.reply.version)

    def _fetch_error(self, error: Exception, timeout: float) -> Exception:
        if isinstance(error, urllib.error.URLError):  # from FTP, where 4xx is temporary and 5xx is not
            reason = getattr(error.reason, "strerror", None) or str(error.reason)
            return FetchError(reason, retryable=not re.search(r"\b5\d\d ", reason))
        if not isinstance(error, (OSError, ValueError, urllib3.exceptions.HTTPError)):
            return error
        cause = http.root_cause(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return FetchError(
                f"its certificate is not trusted: {cause.verify_message}",
                hint="If a private authority signed it, set SSL_CERT_FILE to that authority's certificate.",
            )
        if isinstance(cause, (TimeoutError, socket.timeout)):
            return FetchError(f"timed out after {timeout:g} s without a response", retryable=True)
        if isinstance(cause, (ValueError, requests.TooManyRedirects)):
            return FetchError(str(cause))
        if isinstance(cause, OSError):
            return FetchError(cause.strerror or str(cause), retryable=not local_path(self._address))
        return FetchError(f"the download was interrupted after {self._size:,} bytes", retryable=True)


def _read_file(path: str) -> Iterator[_Piece]:
    with open(path, "rb") as file:
        yield Reply(total=os.fstat(file.fileno()).st_size or None, has_end_mark=True)
        yield from iter(partial(file.read, _CHUNK), b"")


def _read_ftp(address: str, timeout: float) -> Iterator[_Piece]:
    """Uses urllib, because requests has no FTP."""
    opener = urllib.request.build_opener()
    with opener.open(quote(address, safe=string.punctuation), timeout=timeout) as stream:
        size = stream.headers.get("Content-Length")
        yield Reply(total=int(size) if size else None)
        yield from iter(partial(stream.read1, _CHUNK), b"")
