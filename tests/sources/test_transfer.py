"""Servers as they really behave: ranges, redirects, logins, limits, certificates and FTP."""

import base64
import gzip
import ssl
import subprocess
import threading
import time

import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

from kitbuild.core.errors import SourceError
from kitbuild.recipe.model import GitSource, UrlSource
from tests.support import commit, write
from tests.support.source_harness import Server, publish, sha256, tar

DATA = bytes(range(251)) * 2400
DATE = "Wed, 01 Jan 2025 00:00:00 GMT"


def pinned(harness, url):
    harness.set(UrlSource(url=url)).ids()
    return harness.pins()[0]["sha256"]


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def in_parts(place, version=None):
    """Sends 100 kB for each request. `place` gives the range to announce, from the start that was asked."""

    def answer(request):
        headers = version or {"ETag": '"x"'}
        if not request.headers["Range"]:
            return request.reply(200, DATA[:100_000], Content_Length=len(DATA), **headers)
        start, end = place(int(request.headers["Range"][6:-1]))
        end = min(end, len(DATA))
        headers = {**headers, "Content_Range": f"bytes {start}-{end - 1}/{len(DATA)}"}
        return request.reply(206, DATA[start:end][:100_000], Content_Length=end - start, **headers)

    return answer


RANGES = {
    "dropped": lambda start: (start, len(DATA)),
    "shorter": lambda start: (start, start + 50_000),
    "earlier": lambda start: (start - 1000, start + 50_000),
}


@pytest.mark.parametrize("case", RANGES)
def test_parts_make_the_whole_file_and_progress_renews_the_retries(harness, server, case):
    harness.configure(retries=1)
    server.answer = in_parts(RANGES[case])
    assert pinned(harness, f"{server.url}/f") == sha256(DATA)


@pytest.mark.parametrize("place", [lambda start: (start + 1, len(DATA)), lambda start: (0, 10)])
def test_parts_that_leave_a_gap_or_never_advance_are_not_pinned(harness, server, place):
    harness.configure(retries=1)
    server.answer = in_parts(place)
    with pytest.raises(SourceError, match=r"cannot resume|interrupted"):
        pinned(harness, f"{server.url}/f")
    assert not harness.lock.exists()


def test_a_weak_tag_is_not_used_to_resume(harness, server):
    server.answer = in_parts(RANGES["dropped"], {"ETag": 'W/"x"', "Last_Modified": DATE})
    assert pinned(harness, f"{server.url}/f") == sha256(DATA)
    assert {headers["If-Range"] for _, headers in server.requests[1:]} == {DATE}


def test_a_file_of_unknown_size_must_arrive_twice(harness, server):
    bodies = [DATA[:1000], DATA, DATA, DATA]
    server.answer = lambda request: request.reply(200, bodies.pop(0), Content_Length=None)
    assert pinned(harness, f"{server.url}/f") == sha256(DATA)


def test_a_content_encoding_is_not_undone(harness, server):
    packed = gzip.compress(DATA)
    server.answer = lambda request: request.reply(200, packed, Content_Encoding="gzip")
    assert pinned(harness, f"{server.url}/f.gz") == sha256(packed)


def test_retry_after_is_obeyed_unless_it_is_too_long(harness, server):
    times = []

    def answer(request):
        times.append(time.monotonic())
        wait = request.path[1:]
        request.reply(200, DATA) if len(times) == 2 else request.reply(429, Retry_After=wait)

    server.answer = answer
    assert pinned(harness, f"{server.url}/1") == sha256(DATA) and times[1] - times[0] >= 1
    with pytest.raises(SourceError, match="wait 3600 s"):
        pinned(harness, f"{server.url}/3600")


@pytest.mark.parametrize(
    ("host", "netrc", "second"),
    [
        ("127.0.0.1", "", "me:word"),
        ("localhost", "machine localhost login you password other", "you:other"),
        ("localhost", "default login any password one", "any:one"),
        ("localhost", "", None),
    ],
)
def test_each_server_of_a_redirect_gets_its_own_login(harness, server, monkeypatch, host, netrc, second):
    monkeypatch.setenv("HOME", str(harness.root))
    write(harness.root, {".netrc": f"machine 127.0.0.1 login me password word\n{netrc}\n"})
    moved = f"http://{host}:{server.server_port}/new"
    server.answer = lambda each: (
        each.reply(200, DATA) if each.path == "/new" else each.reply(308, Location=moved)
    )
    assert pinned(harness, f"{server.url}/old") == sha256(DATA)
    sent = [headers["Authorization"] for _, headers in server.requests]
    assert sent == [basic("me:word"), second and basic(second)]


def test_a_proxy_is_used(harness, server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    server.answer = lambda request: request.reply(200, request.path.encode())
    assert pinned(harness, f"{server.url}/f") == sha256(f"{server.url}/f".encode())


@pytest.mark.parametrize(
    ("page", "kind"),
    [
        (b"<!DOCTYPE html>\n<html>Sign in</html>", "application/octet-stream"),
        (b"\xef\xbb\xbf\n<!-- portal --><HTML lang=zh>", None),
        (b"<form>Sign in</form>", "text/html; charset=utf-8"),
        (b'{"code": 401}', "application/json"),
    ],
)
def test_a_login_page_is_not_pinned_as_a_file(harness, server, page, kind):
    server.answer = lambda request: request.reply(200, page, Content_Type=kind)
    with pytest.raises(SourceError, match="looks like a web page"):
        pinned(harness, f"{server.url}/toolkit.run")
    assert not harness.lock.exists()
    assert pinned(harness, f"{server.url}/manual.html") == sha256(page)
    assert list(harness.files(UrlSource(url=f"{server.url}/a.run", sha256=sha256(page)))) == ["a.run"]
    server.answer = lambda request: request.reply(200, b"#!/bin/sh\n", Content_Type=kind)
    assert harness.files(UrlSource(url=f"{server.url}/toolkit.run")) == {"toolkit.run": "#!/bin/sh\n"}


def test_ssl_cert_file_serves_downloads_and_git(harness, tmp_path, monkeypatch):
    pem, key = tmp_path / "server.pem", tmp_path / "server.key"
    options = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", *options, "-keyout", key, "-out", pem], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    commit(tmp_path / "repo", {"f": "one"})
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with Server(tmp_path) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        sources = [UrlSource(url=server.put("f", b"one")), GitSource(git=publish(server, "repo", "a.git"))]
        for source in sources:
            with pytest.raises(SourceError, match="certificate") as caught:
                harness.files(source)
            assert "SSL_CERT_FILE" in caught.value.hint
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert [harness.files(source) for source in sources] == [{"f": "one"}] * 2
        server.shutdown()


def test_ftp(harness, tmp_path):
    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0.01

    Handler.authorizer.add_user("me", "p@ss", str(write(tmp_path / "ftp", {"pub/a b": DATA})))
    server, done = FTPServer(("127.0.0.1", 0), Handler), threading.Event()

    def serve():
        with server:
            while not done.is_set():
                server.ioloop.loop(0.01, blocking=False)

    threading.Thread(target=serve, daemon=True).start()
    url = f"ftp://me:p%40ss@127.0.0.1:{server.address[1]}/pub"
    try:
        assert pinned(harness, f"{url}/a b") == sha256(DATA)
        for wrong, code in ((f"{url}/absent", "550"), (url.replace("%40", ""), "530")):
            with pytest.raises(SourceError, match=code):
                pinned(harness, wrong)
    finally:
        done.set()


@pytest.mark.parametrize(
    ("name", "body", "headers", "cause"),
    [
        ("a.rpm", b"<?xml version='1.0'?><Error><Code>AccessDenied</Code></Error>", {}, "error message"),
        ("a.rpm", b"", {}, "error message"),
        ("download?id=7", b'{"code": 401}', {"Content_Type": "application/json"}, "error message"),
        ("a.c", gzip.compress(b"int a;"), {"Content_Encoding": "gzip"}, "compressed the file"),
        ("a.tar", gzip.decompress(tar({"a": "a", "b": "b"}))[:1024], {}, "no end mark"),
    ],
    ids=["XML", "empty", "JSON", "gzip", "tar"],
)
def test_what_cannot_be_the_whole_file_is_not_pinned(harness, server, name, body, headers, cause):
    server.answer = lambda request: request.reply(200, body, **headers)
    with pytest.raises(SourceError, match=cause):
        pinned(harness, f"{server.url}/{name}")
    assert not harness.lock.exists()


def test_a_session_id_in_the_file_name_is_not_recorded(harness, server):
    server.answer = lambda request: request.reply(200, b"text")
    assert "SECRET" not in str(harness.set(UrlSource(url=f"{server.url}/a;jsessionid=SECRET")).records())
