import base64
import os
import signal
import threading

import pytest

from kitbuild.core.errors import HostError, SourceError, UsageError
from kitbuild.core.files import remove
from kitbuild.recipe.model import GitSource, UrlSource
from kitbuild.runtime.config import load_config
from tests.support.source_harness import processes_naming, sha256, tar

FILES = {"f": "one", "noise": os.urandom(30_000).hex()}
ARCHIVE = tar({f"app-1/{name}": text for name, text in FILES.items()})


@pytest.fixture
def app(server):
    return UrlSource(url=server.put("app.tar.gz", ARCHIVE))


def test_the_first_fetch_pins_and_the_second_is_silent(harness, server, app):
    assert harness.files(app) == FILES
    assert harness.pins() == [{"sha256": sha256(ARCHIVE)}]
    assert {event.task for event in harness.events} == {"fetch app"}
    assert (harness.events[0].kind, harness.events[-1].kind) == ("started", "done")
    assert any(event.total == len(ARCHIVE) for event in harness.events)
    harness.events.clear()
    assert harness.files(app) == FILES
    assert (len(server.requests), harness.events) == (1, [])
    assert not list(harness.cache.area("scratch").iterdir())


def test_single_files(harness, server):
    url = server.put("工具 1.0", b"tool")
    assert harness.files(UrlSource(url=url + "?raw=1")) == {"工具 1.0": "tool"}
    directory = harness.export(UrlSource(url=url, file="bin/tool", executable=True))
    assert os.access(directory / "bin/tool", os.X_OK)
    assert list(harness.files(UrlSource(url=server.put("a.tgz", ARCHIVE), unpack=False))) == ["a.tgz"]
    assert harness.files(UrlSource(url=server.put("get", ARCHIVE), unpack=True)) == FILES


def test_a_wrong_checksum_names_both(harness, server, app):
    with pytest.raises(SourceError, match=f"{sha256(ARCHIVE)}, but the recipe says {'0' * 64}"):
        harness.set(UrlSource(url=app.url, sha256="0" * 64)).ids()
    assert len(server.requests) == 2
    assert not harness.lock.exists()


def test_a_file_that_changed_since_it_was_pinned(harness, server, app):
    harness.set(app).ids()
    harness.empty_cache()
    server.put("app.tar.gz", tar({"f": "two"}))
    with pytest.raises(SourceError, match="the lock file says"):
        harness.files(app)
    assert harness.set(app).update()[0]["old"] == sha256(ARCHIVE)
    assert harness.files(app) == {"f": "two"}


@pytest.mark.parametrize("checksum", ["", sha256(ARCHIVE)], ids=["unpinned", "pinned"])
@pytest.mark.parametrize("fault", ["drop", "stall", "silent", "corrupt", 503])
def test_faults_are_retried(harness, server, app, fault, checksum):
    harness.configure(timeout=0.5)
    server.faults = [fault]
    assert harness.files(UrlSource(url=app.url, sha256=checksum)) == FILES
    assert harness.pins() == [{"sha256": sha256(ARCHIVE)}]
    if fault in ("drop", "stall"):
        assert server.requests[-1][1]["Range"] == f"bytes={len(ARCHIVE) // 2}-"


def test_half_a_file_is_never_pinned(harness, server):
    harness.configure(retries=1)
    tool = UrlSource(url=server.put("tool", b"0123456789"))
    server.answer = lambda request: request.reply(200, b"01234", Content_Length=10)
    with pytest.raises(SourceError, match="was interrupted"):
        harness.set(tool).ids()
    assert not harness.lock.exists()
    server.answer = None
    assert harness.files(tool) == {"tool": "0123456789"}


def test_a_login_page_is_never_pinned(harness, server):
    with pytest.raises(SourceError, match="looks like a web page"):
        harness.set(UrlSource(url=server.put("a.zip", b"<!DOCTYPE html>"))).ids()
    assert not harness.lock.exists()


def test_bad_addresses(harness, server):
    cases = {
        f"{server.url}/absent.tgz": "HTTP 404",
        "absent.tgz": "No such file",
        "gopher://127.0.0.1/a.tgz": "only http",
        "http://127.0.0.1:port/a.tgz": "port",
        "http:///a.tgz": "No host",
    }
    for url, cause in cases.items():
        with pytest.raises(SourceError, match=cause):
            harness.set(UrlSource(url=url)).ids()
    assert len(server.requests) == 1


def test_mirrors_in_order_then_the_original(harness, server):
    url = server.put("up/app.tgz", ARCHIVE)
    server.put("stale/app.tgz", tar({"f": "old"}))
    harness.configure(mirrors={f"{server.url}/up/": [f"{server.url}/empty/", f"{server.url}/stale/"]})
    assert harness.files(UrlSource(url=url, sha256=sha256(ARCHIVE))) == FILES
    assert [name for name, _ in server.requests] == ["empty/app.tgz", "stale/app.tgz", "up/app.tgz"]
    assert "stale" not in harness.lock.read_text()


def test_the_configuration_as_users_save_it(harness):
    text = "\ufeffformat: 1\r\n# 镜像\r\ntimeout: 2m\r\nmirrors:\r\n  a/: m/\r\n  a/b/: [n/, o/]\r\n"
    (harness.root / "config.yaml").write_bytes(text.encode())
    assert load_config().timeout == 120
    assert load_config().addresses("a/b/c") == ["n/c", "o/c", "m/b/c", "a/b/c"]


@pytest.mark.parametrize("settings", [{"mirror": {}}, {"format": 2}, {"timeout": 0}, {"retries": "many"}])
def test_a_bad_configuration_matters_only_to_a_fetch(harness, app, settings):
    harness.set(app).ids()
    harness.configure(**settings)
    assert harness.files(app) == FILES
    harness.empty_cache()
    with pytest.raises(UsageError, match=r"config\.yaml"):
        harness.files(app)


def test_credentials_reach_the_server_alone(harness, server, app):
    server.redirects["moved.tgz"] = app.url.replace("127.0.0.1", "localhost")
    private = server.url.replace("://", "://me:p%40ssword@")
    sources = harness.set(UrlSource(url=f"{private}/moved.tgz?token=s3cret"))
    shown = str(sources.records())
    sent = [headers["Authorization"] for _, headers in server.requests]
    assert sent == ["Basic " + base64.b64encode(b"me:p@ssword").decode(), None]
    with pytest.raises(SourceError) as caught:
        harness.set(UrlSource(url=f"{private}/absent.tgz?token=s3cret")).ids()
    everything = f"{shown} {harness.lock.read_text()} {caught.value.report()} {harness.events}"
    assert "ssword" not in everything and "s3cret" not in everything


def test_a_login_from_netrc(harness, server, app, monkeypatch):
    monkeypatch.setenv("HOME", str(harness.root))
    (harness.root / ".netrc").write_text("machine 127.0.0.1 login me password word\n")
    (harness.root / ".netrc").chmod(0o600)
    harness.set(app).ids()
    assert server.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(b"me:word").decode()


def test_offline_needs_only_the_named_cache_entries(harness, server, app):
    with pytest.raises(SourceError, match="offline"):
        harness.set(app, offline=True).ids()
    assert not server.requests
    assert harness.set(app).cache_entries() == [harness.cache.area("downloads") / sha256(ARCHIVE)]
    remove(harness.cache.area("unpacked"))
    assert harness.files(app, offline=True) == FILES
    assert len(server.requests) == 1


@pytest.mark.parametrize("damage", ["changed", "cut", "deleted"])
@pytest.mark.parametrize("victims", ["unpacked/*/contents", "unpacked/*/index", "*d*/*/*"])
def test_damaged_entries_are_made_again(harness, server, app, victims, damage):
    harness.set(app).ids()
    for path in harness.cache.root.glob(victims):
        data = path.read_bytes()
        path.write_bytes(data[:-9] + b"X" + data[-8:] if damage == "changed" else data[:100])
        if damage == "deleted":
            path.unlink()
    assert harness.files(app) == FILES
    assert len(server.requests) == (1 if victims.startswith("unpacked") else 2)


def test_use_renews_an_entry(harness, app):
    harness.set(app).ids()
    entries = [*harness.cache.root.glob("unpacked/*"), *harness.cache.root.glob("downloads/*")]
    for entry in entries:
        os.utime(entry, (0, 0))
    harness.files(app)
    assert [entry.stat().st_mtime > 0 for entry in entries] == [True, True]


def test_a_full_disk(harness, app, monkeypatch):
    def on_a_full_disk(path, mode):
        return open("/dev/full" if "w" in mode else path, mode)

    monkeypatch.setattr("kitbuild.sources.unpack.open", on_a_full_disk, raising=False)
    with pytest.raises(HostError, match="no space left"):
        harness.set(app).ids()
    monkeypatch.delattr("kitbuild.sources.unpack.open")
    assert harness.files(app) == FILES


def test_sources_are_fetched_at_the_same_time(harness, server):
    harness.configure(retries=0)
    server.on_request = threading.Barrier(3, timeout=20).wait
    assert (
        len(harness.set({name: UrlSource(url=server.put(name, name.encode())) for name in "abc"}).ids()) == 3
    )


def test_one_failure_ends_the_other_fetches(harness, server, app):
    harness.configure(timeout="1h")
    server.faults = ["silent"]
    with pytest.raises(SourceError, match="source bad"):
        harness.set({"app": app, "bad": UrlSource(url="absent.tgz")}).ids()


def test_an_interrupt_ends_every_fetch(harness, server, app):
    harness.configure(timeout="1h")
    server.faults = ["silent", "silent"]
    main = threading.get_ident()
    server.on_request = threading.Barrier(2, lambda: signal.pthread_kill(main, signal.SIGINT)).wait
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            harness.set({"app": app, "repo": GitSource(git=f"{server.url}/hangs.git")}).ids()
    finally:
        signal.signal(signal.SIGINT, before)
    assert sorted(event.task for event in harness.events if event.kind == "failed") == [
        "fetch app",
        "fetch repo",
    ]
    assert not list(harness.cache.area("scratch").iterdir())
    assert not processes_naming(f"{server.url}/hangs.git")
