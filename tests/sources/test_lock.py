import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kitbuild.core.cache import Cache
from kitbuild.core.errors import SourceError, UsageError
from kitbuild.recipe.model import GitSource, PathSource, UrlSource
from kitbuild.sources.lock import Lock, Pin
from tests.support import ROOT, commit, write
from tests.support.source_harness import sha256, tar


@pytest.fixture
def files(harness):
    """Makes a url source of each name, whose content is the name and `version`."""

    def publish(names, version=""):
        write(harness.lock.parent, {name: name + version for name in names})
        return {name: UrlSource(url=name) for name in names}

    return publish


def test_the_file_is_stable_and_written_once(harness, files):
    harness.set(files("ba"), definitions={"a": "1", "b": "2"}).ids()
    entry = {"request": {"url": "a"}, "pin": {"sha256": sha256(b"a")}, "definition": "1"}
    document, inode = json.loads(harness.lock.read_text()), harness.lock.stat().st_ino
    assert (document["format"], list(document["recipes"]["demo"])) == (1, ["a", "b"])
    assert document["recipes"]["demo"]["a"] == [entry]
    harness.set(files("ab"), definitions={"a": "1", "b": "2"}).ids()
    assert harness.lock.stat().st_ino == inode


def test_editing_a_source_repins_only_it(harness, files):
    harness.set(files("ab")).ids()
    harness.set({**files("ab", "2"), "b": files("c")["c"]}).ids()
    assert (harness.pins("a"), harness.pins("b")) == ([{"sha256": sha256(b"a")}], [{"sha256": sha256(b"c")}])


def test_each_option_has_its_pin_and_other_edits_move_none(harness, files):
    for source in files("ab").values():
        harness.set(source, definitions={"app": "as written"}).ids()
    before = harness.pins()
    files("ab", "2")
    for name in "ab":
        harness.set(UrlSource(url=name, executable=True), definitions={"app": "edited"}).ids()
    assert len(before) == 2 and harness.pins() == before


def test_inactive_sources_stay_and_removed_ones_go(harness, files):
    harness.set(files("ab"), recipe="other").ids()
    harness.set(files("abc")).ids()
    harness.set(files("a"), definitions={"a": "1", "b": "2"}).ids()
    recipes = json.loads(harness.lock.read_text())["recipes"]
    assert (list(recipes["demo"]), list(recipes["other"])) == (["a", "b"], ["a", "b"])


def test_locked_and_write_lock(harness, files):
    with pytest.raises(SourceError, match="no pin for source a, b"):
        harness.set(files("ab"), locked=True).ids()
    harness.set(files("ab"), write_lock=False).ids()
    harness.set(PathSource(path=".")).ids()
    assert not harness.lock.exists()
    ids = harness.set(files("ab")).ids()
    before = harness.lock.read_bytes()
    assert harness.set(files("a"), locked=True).ids() == {"a": ids["a"]}
    assert harness.lock.read_bytes() == before


def test_update_takes_names_and_is_all_or_nothing(harness, files):
    harness.set(files("ab")).ids()
    sources = files("ab", "2")
    assert [(c["name"], c["new"]) for c in harness.set(sources).update(["b"])] == [("b", sha256(b"b2"))]
    (harness.lock.parent / "b").unlink()
    with pytest.raises(SourceError):
        harness.set(sources).update()
    assert harness.pins("a") == [{"sha256": sha256(b"a")}]
    with pytest.raises(UsageError, match="no source 'c'"):
        harness.set(sources).update(["c"])


def test_the_first_writer_of_a_pin_wins(harness, files):
    slow = harness.set(files("a"))
    assert slow.known_ids() == {"a": None}
    first = harness.set(files("a")).ids()
    files("a", "2")
    assert slow.ids() == first


def test_known_ids(harness, files):
    sources = {**files("a"), "b": UrlSource(url="b", sha256=sha256(b"b")), "c": PathSource(path="a")}
    known = harness.set(sources).known_ids()
    assert known["a"] is None and not harness.lock.exists() and not harness.events
    files("b")
    ids = harness.set(sources).ids()
    assert known == {**ids, "a": None} and harness.set(sources).known_ids() == ids


def test_ids_cover_content_and_not_addresses(harness):
    content = tar({"t/a": "1", "t/b": "2"})
    write(harness.lock.parent, {"a.tgz": content, "b.tgz": content})
    variants = [{}, {"strip": 0}, {"only": ["a"]}, {"unpack": False}, {"unpack": False, "executable": True}]
    ids = [harness.set(UrlSource(url="a.tgz", **fields)).ids()["app"] for fields in variants]
    assert len(set(ids)) == len(variants)
    assert harness.set(UrlSource(url="b.tgz")).ids()["app"] == ids[0]


SPOILERS = {
    "empty": lambda text: "",
    "cut": lambda text: text[:60],
    "merge": lambda text: f"<<<<<<< ours\n{text}",
    "list": lambda text: "[]",
    "newer": lambda text: text.replace('"format": 1', '"format": 2'),
    "path as pin": lambda text: text.replace(sha256(b"a"), "../x"),
    "no pin": lambda text: text.replace(f'"sha256": "{sha256(b"a")}"', ""),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_damaged_lock_is_named_and_kept(harness, files, spoiler):
    harness.set(files("a")).ids()
    harness.lock.write_text(spoiled := SPOILERS[spoiler](harness.lock.read_text()))
    for action in ("ids", "update", "known_ids"):
        with pytest.raises(UsageError, match=r"kitbuild\.lock (is damaged|has format 2)"):
            getattr(harness.set(files("a")), action)()
    assert harness.lock.read_text() == spoiled


def test_a_lock_saved_on_windows(harness, files):
    ids = harness.set(files("中")).ids()
    harness.lock.write_bytes(b"\xef\xbb\xbf" + harness.lock.read_bytes().replace(b"\n", b"\r\n"))
    assert harness.set(files("中", "2"), locked=True).ids() == ids


def test_pinned_ids_need_no_cache_no_git_and_no_heavy_import(harness, files, tmp_path):
    commit(tmp_path / "repo", {"f": "x"})
    ids = harness.set({**files("a"), "g": GitSource(git="../repo")}, definitions={"a": "1", "g": "2"}).ids()
    harness.empty_cache()
    script = """
import json, sys
from pathlib import Path
from kitbuild.core.cache import Cache
from kitbuild.core.events import Reporter
from kitbuild.recipe.model import GitSource, UrlSource
from kitbuild.sources.lock import Lock
from kitbuild.sources.origin import Target
from kitbuild.sources.source_set import SourceOptions, SourceSet
lock = Lock(Path(sys.argv[1]), "demo", {"a": "1", "g": "2"}, Cache.default())
sources = {"a": UrlSource(url="a"), "g": GitSource(git="../repo")}
ids = SourceSet.of(sources, lock, SourceOptions(Target("x86_64"), Cache.default(), Reporter())).ids()
heavy = {"git", "sh", "tarfile", "zipfile", "requests", "concurrent.futures", "yaml"} & set(sys.modules)
print(json.dumps([ids, sorted(heavy)]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, harness.lock], cwd=ROOT, capture_output=True, check=True
    )
    assert json.loads(done.stdout) == [ids, []]
    assert not harness.cache.root.exists()


def test_a_tags_pin_still_fits_a_recipe_that_now_names_its_commit(harness, tmp_path):
    repo = tmp_path / "tagged"
    first, second = commit(repo, {"f": "one"}, tag="v1"), commit(repo, {"f": "two"})
    harness.set(GitSource(git=str(repo), ref="v1")).ids()
    assert harness.files(GitSource(git=str(repo), commit=first), locked=True) == {"f": "one"}
    with pytest.raises(SourceError, match="no pin"):
        harness.set(GitSource(git=str(repo), commit=second), locked=True).ids()


def test_an_edit_and_then_a_new_option_value_keep_every_pin(harness, files):
    sources = files("abc")
    for name, definition in (("a", "as written"), ("b", "as written"), ("c", "edited")):
        harness.set(sources[name], definitions={"app": definition}).ids()
    assert harness.pins() == [{"sha256": sha256(name)} for name in (b"a", b"b", b"c")]


def test_runs_with_their_own_caches_lose_no_pin(tmp_path):
    path, names = tmp_path / "kitbuild.lock", [f"recipe{number}" for number in range(8)]
    path.write_text('{"format": 1}')
    path.chmod(0o666)

    def save(name):
        lock = Lock(path, name, {"app": "1"}, Cache(tmp_path / name))
        for number in range(10):
            lock.save({"app": ({"url": str(number)}, Pin(sha256=sha256(b"a")))})

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(save, names))
    assert path.read_text().count('"pin"') == 80
    assert path.stat().st_mode & 0o777 == 0o666


@pytest.fixture
def masked(server):
    """Makes a source with this query. The server answers with the value of `key`."""
    server.answer = lambda request: request.reply(200, request.path.partition("key=")[2].encode() or b"file")
    return lambda query: UrlSource(url=f"{server.url}/f?{query}")


def test_addresses_that_differ_in_a_masked_value_have_their_own_pins(harness, server, masked):
    assert harness.files(masked("key=lib-1.0")) == {"f": "lib-1.0"}
    for options, cause in (({"locked": True}, "other content"), ({"offline": True}, "offline")):
        with pytest.raises(SourceError, match=cause):
            harness.files(masked("key=lib-2.0"), **options)
    assert harness.files(masked("key=lib-2.0")) == {"f": "lib-2.0"}
    assert "new pin" in harness.warnings()
    for version in ("lib-1.0", "lib-2.0"):
        assert harness.files(masked(f"key={version}"), offline=True, locked=True) == {"f": version}
        assert version not in harness.lock.read_text()


def test_a_new_credential_keeps_the_pin_and_is_tried_once(harness, server, masked):
    ids, before = harness.set(masked("token=first")).ids(), harness.lock.read_text()
    for options in ({"locked": True}, {}, {}):
        assert harness.set(masked("token=second"), **options).ids() == ids
    assert harness.set(masked("token=third"), offline=True).ids() == ids
    assert (len(server.requests), harness.lock.read_text()) == (2, before)


@pytest.mark.parametrize("stored", ["token=***&v=1", "token=s3cret&v=1", "token=***&v=***"])
def test_a_pin_without_a_fingerprint_holds_however_it_was_masked(harness, server, masked, stored):
    pin = {"sha256": sha256(b"old")}
    entry = {"request": {"url": f"{server.url}/f?{stored}"}, "pin": pin, "definition": "1"}
    harness.lock.write_text(json.dumps({"format": 1, "recipes": {"demo": {"app": [entry]}}}))
    for locked in (True, False):
        harness.set(masked("token=s3cret&v=1"), definitions={"app": "1"}, locked=locked).ids()
    assert harness.pins() == [pin] and not server.requests and "s3cret" not in harness.lock.read_text()
