"""Downloads one file from one address: http, https, ftp or a local path."""

from __future__ import annotations

import queue
import socket
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from http.client import HTTPException, InvalidURL
from pathlib import Path
from typing import Any, NamedTuple, Union
from urllib.parse import urlsplit

from kitbuild.core import http
from kitbuild.sources.addresses import local_path
from kitbuild.sources.fetching import Fetch, FetchError

_CHUNK = 1 << 18
_POLL_SECONDS = 0.1


class _ResponseInfo(NamedTuple):
    """What the response headers say about the body."""

    resumed: bool
    size: int  # of the body; 0 when unknown
    version: str  # the ETag or Last-Modified value, sent as If-Range when resuming


_Piece = Union[_ResponseInfo, bytes]


class Transfer:
    """One download. Each `run` resumes where the last one stopped, if the server supports that."""

    def __init__(self, address: str, target: Path, fetch: Fetch) -> None:
        self._address, self._target, self._fetch = address, target, fetch
        self._version = ""

    def run(self) -> None:
        done = self._target.stat().st_size if self._version and self._target.exists() else 0
        total = 0
        self._fetch.progress(0, 0, "downloading")
        with open(self._target, "ab") as file, closing(self._pieces(done)) as pieces:
            for piece in pieces:
                if isinstance(piece, _ResponseInfo):
                    done = done if piece.resumed else 0
                    file.truncate(done)
                    total, self._version = piece.size and done + piece.size, piece.version
                else:
                    file.write(piece)
                    done += len(piece)
                self._fetch.progress(done, total, f"{done / 1e6:.1f} MB")
        if done < total:
            raise FetchError(
                f"the download was interrupted after {done:,} of {total:,} bytes", retryable=True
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
        stream: Any
        if path := local_path(self._address):
            stream = open(path, "rb")  # noqa: SIM115
            info = _ResponseInfo(False, Path(path).stat().st_size, "")
        else:
            if urlsplit(self._address).scheme not in ("http", "https", "ftp"):
                raise ValueError("only http, https, ftp, file:// and local paths can be downloaded")
            request = http.request(self._address, use_netrc=True)
            if offset:
                request.add_header("Range", f"bytes={offset}-")
                request.add_header("If-Range", self._version)
            stream = urllib.request.build_opener().open(request, timeout=timeout)
            headers = stream.headers
            info = _ResponseInfo(
                stream.status == 206,
                int(headers.get("Content-Length") or 0),
                headers.get("ETag") or headers.get("Last-Modified") or "",
            )
        with stream:
            yield info
            yield from iter(lambda: stream.read1(_CHUNK), b"")

    def _fetch_error(self, error: Exception, timeout: float) -> Exception:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
            if error.code == 416:  # nothing was left to resume
                self._version = ""
            return FetchError(
                f"HTTP {error.code} {error.reason}",
                retryable=error.code == 416 or http.is_retryable(error.code),
                hint="Add the server's user name and password to ~/.netrc." if error.code == 401 else "",
            )
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return FetchError(
                f"its certificate is not trusted: {cause.verify_message}",
                hint="If a proxy intercepts HTTPS, set SSL_CERT_FILE to its certificate bundle.",
            )
        if isinstance(cause, (TimeoutError, socket.timeout)):
            return FetchError(f"timed out after {timeout:g} s without a response", retryable=True)
        if isinstance(cause, (str, ValueError, InvalidURL)):
            return FetchError(f"{cause}")
        if isinstance(cause, OSError):
            return FetchError(cause.strerror or str(cause), retryable=not local_path(self._address))
        if isinstance(cause, HTTPException):
            return FetchError(f"the download was interrupted ({type(cause).__name__})", retryable=True)
        return error
