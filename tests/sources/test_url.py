import base64
import os
import signal
import threading

import pytest

from kitbuild.config import load_config
from kitbuild.errors import HostError, SourceError, UsageError
from kitbuild.files import remove
from kitbuild.recipe.model import GitSource, UrlSource
from tests.sources.support import processes_naming, sha256, tar

FILES = {"f": "one", "noise": os.urandom(30_000).hex()}
ARCHIVE = tar({f"app-1/{name}": text for name, text in FILES.items()})


@pytest.fixture
def app(server):
    return UrlSource(url=server.put("app.tar.gz", ARCHIVE))


def test_the_first_fetch_pins_and_the_second_is_silent(bench, server, app):
    assert bench.files(app) == FILES
    assert bench.pins() == [{"sha256": sha256(ARCHIVE)}]
    assert {event.task for event in bench.events} == {"fetch app"}
    assert (bench.events[0].kind, bench.events[-1].kind) == ("started", "done")
    assert any(event.total == len(ARCHIVE) for event in bench.events)
    bench.events.clear()
    assert bench.files(app) == FILES
    assert (len(server.requests), bench.events) == (1, [])
    assert not list(bench.home.area("scratch").iterdir())


def test_single_files(bench, server):
    url = server.put("工具 1.0", b"tool")
    assert bench.files(UrlSource(url=url + "?raw=1")) == {"工具 1.0": "tool"}
    folder = bench.export(UrlSource(url=url, file="bin/tool", executable=True))
    assert os.access(folder / "bin/tool", os.X_OK)
    assert list(bench.files(UrlSource(url=server.put("a.tgz", ARCHIVE), unpack=False))) == ["a.tgz"]
    assert bench.files(UrlSource(url=server.put("get", ARCHIVE), unpack=True)) == FILES


def test_a_wrong_checksum_names_both(bench, server, app):
    with pytest.raises(SourceError, match=f"{sha256(ARCHIVE)}, and the recipe says {'0' * 64}"):
        bench.set(UrlSource(url=app.url, sha256="0" * 64)).ids()
    assert len(server.requests) == 2
    assert not bench.lock.exists()


def test_a_file_that_changed_since_it_was_pinned(bench, server, app):
    bench.set(app).ids()
    bench.empty_cache()
    server.put("app.tar.gz", tar({"f": "two"}))
    with pytest.raises(SourceError, match="the lock says"):
        bench.files(app)
    assert bench.set(app).update()[0]["old"] == sha256(ARCHIVE)
    assert bench.files(app) == {"f": "two"}


@pytest.mark.parametrize("checksum", ["", sha256(ARCHIVE)], ids=["unpinned", "pinned"])
@pytest.mark.parametrize("fault", ["drop", "stall", "silent", "corrupt", 503])
def test_faults_are_retried(bench, server, app, fault, checksum):
    bench.configure(timeout=0.5)
    server.faults = [fault]
    assert bench.files(UrlSource(url=app.url, sha256=checksum)) == FILES
    assert bench.pins() == [{"sha256": sha256(ARCHIVE)}]
    if fault in ("drop", "stall"):
        assert server.requests[-1][1]["Range"] == f"bytes={len(ARCHIVE) // 2}-"


def test_half_a_file_is_never_pinned(bench, server):
    bench.configure(retries=1)
    tool = UrlSource(url=server.put("tool", b"0123456789"))
    server.faults = ["drop"] * 2
    with pytest.raises(SourceError, match="broke off"):
        bench.set(tool).ids()
    assert not bench.lock.exists()
    assert bench.files(tool) == {"tool": "0123456789"}


def test_a_login_page_is_never_pinned(bench, server):
    with pytest.raises(SourceError, match="looks like a web page"):
        bench.set(UrlSource(url=server.put("a.zip", b"<!DOCTYPE html>"))).ids()
    assert not bench.lock.exists()


def test_bad_addresses(bench, server):
    cases = {
        f"{server.url}/absent.tgz": "HTTP 404",
        "absent.tgz": "No such file",
        "gopher://127.0.0.1/a.tgz": "only http",
        "http://127.0.0.1:port/a.tgz": "port",
        "http:///a.tgz": "no host",
    }
    for url, cause in cases.items():
        with pytest.raises(SourceError, match=cause):
            bench.set(UrlSource(url=url)).ids()
    assert len(server.requests) == 1


def test_mirrors_in_order_then_the_original(bench, server):
    url = server.put("up/app.tgz", ARCHIVE)
    server.put("stale/app.tgz", tar({"f": "old"}))
    bench.configure(mirrors={f"{server.url}/up/": [f"{server.url}/empty/", f"{server.url}/stale/"]})
    assert bench.files(UrlSource(url=url, sha256=sha256(ARCHIVE))) == FILES
    assert [name for name, _ in server.requests] == ["empty/app.tgz", "stale/app.tgz", "up/app.tgz"]
    assert "stale" not in bench.lock.read_text()


def test_the_configuration_as_users_save_it(bench):
    text = "\ufeffformat: 1\r\n# 镜像\r\ntimeout: 2m\r\nmirrors:\r\n  a/: m/\r\n  a/b/: [n/, o/]\r\n"
    (bench.root / "config.yaml").write_bytes(text.encode())
    assert load_config().timeout == 120
    assert load_config().addresses("a/b/c") == ["n/c", "o/c", "m/b/c", "a/b/c"]


@pytest.mark.parametrize("settings", [{"mirror": {}}, {"format": 2}, {"timeout": 0}, {"retries": "many"}])
def test_a_bad_configuration_matters_only_to_a_fetch(bench, app, settings):
    bench.set(app).ids()
    bench.configure(**settings)
    assert bench.files(app) == FILES
    bench.empty_cache()
    with pytest.raises(UsageError, match=r"config\.yaml"):
        bench.files(app)


def test_credentials_reach_the_server_alone(bench, server, app):
    server.redirects["moved.tgz"] = app.url
    private = server.url.replace("://", "://me:p%40ssword@")
    sources = bench.set(UrlSource(url=f"{private}/moved.tgz?token=s3cret"))
    shown = str(sources.records())
    sent = [headers["Authorization"] for _, headers in server.requests]
    assert sent == ["Basic " + base64.b64encode(b"me:p@ssword").decode(), None]
    with pytest.raises(SourceError) as caught:
        bench.set(UrlSource(url=f"{private}/absent.tgz?token=s3cret")).ids()
    everything = f"{shown} {bench.lock.read_text()} {caught.value.report()} {bench.events}"
    assert "ssword" not in everything and "s3cret" not in everything


def test_a_login_from_netrc(bench, server, app, monkeypatch):
    monkeypatch.setenv("HOME", str(bench.root))
    (bench.root / ".netrc").write_text("machine 127.0.0.1 login me password word\n")
    (bench.root / ".netrc").chmod(0o600)
    bench.set(app).ids()
    assert server.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(b"me:word").decode()


def test_offline_needs_only_the_named_cache_entries(bench, server, app):
    with pytest.raises(SourceError, match="offline"):
        bench.set(app, offline=True).ids()
    assert not server.requests
    assert bench.set(app).cache_entries() == [bench.home.area("downloads") / sha256(ARCHIVE)]
    remove(bench.home.area("unpacked"))
    assert bench.files(app, offline=True) == FILES
    assert len(server.requests) == 1


@pytest.mark.parametrize("damage", ["changed", "cut", "deleted"])
@pytest.mark.parametrize("victims", ["unpacked/*/contents", "unpacked/*/index", "*d*/*/*"])
def test_damaged_entries_are_made_again(bench, server, app, victims, damage):
    bench.set(app).ids()
    for path in bench.home.root.glob(victims):
        data = path.read_bytes()
        path.write_bytes(data[:-9] + b"X" + data[-8:] if damage == "changed" else data[:100])
        if damage == "deleted":
            path.unlink()
    assert bench.files(app) == FILES
    assert len(server.requests) == (1 if victims.startswith("unpacked") else 2)


def test_use_renews_an_entry(bench, app):
    bench.set(app).ids()
    entries = [*bench.home.root.glob("unpacked/*"), *bench.home.root.glob("downloads/*")]
    for entry in entries:
        os.utime(entry, (0, 0))
    bench.files(app)
    assert [entry.stat().st_mtime > 0 for entry in entries] == [True, True]


def test_a_full_disk(bench, app, monkeypatch):
    monkeypatch.setattr("kitbuild.sources.unpacked.open", lambda *_: open("/dev/full", "wb"), raising=False)  # noqa: SIM115
    with pytest.raises(HostError, match="no space left"):
        bench.set(app).ids()
    monkeypatch.delattr("kitbuild.sources.unpacked.open")
    assert bench.files(app) == FILES


def test_sources_are_fetched_at_the_same_time(bench, server):
    bench.configure(retries=0)
    server.on_request = threading.Barrier(3, timeout=20).wait
    assert len(bench.set({name: UrlSource(url=server.put(name, name.encode())) for name in "abc"}).ids()) == 3


def test_one_failure_ends_the_other_fetches(bench, server, app):
    bench.configure(timeout="1h")
    server.faults = ["silent"]
    with pytest.raises(SourceError, match="source bad"):
        bench.set({"app": app, "bad": UrlSource(url="absent.tgz")}).ids()


def test_an_interrupt_ends_every_fetch(bench, server, app):
    bench.configure(timeout="1h")
    server.faults = ["silent", "silent"]
    main = threading.get_ident()
    server.on_request = threading.Barrier(2, lambda: signal.pthread_kill(main, signal.SIGINT)).wait
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            bench.set({"app": app, "repo": GitSource(git=f"{server.url}/hangs.git")}).ids()
    finally:
        signal.signal(signal.SIGINT, before)
    assert sorted(event.task for event in bench.events if event.kind == "failed") == [
        "fetch app",
        "fetch repo",
    ]
    assert not list(bench.home.area("scratch").iterdir())
    assert not processes_naming(f"{server.url}/hangs.git")
