import json
import subprocess
import sys

import pytest

from kitbuild.errors import SourceError, UsageError
from kitbuild.recipe.model import GitSource, PathSource, UrlSource
from tests.sources.support import sha256, tar
from tests.support import ROOT, commit, write


@pytest.fixture
def files(bench):
    """Makes a url source of each name, whose content is the name and `version`."""

    def publish(names, version=""):
        write(bench.lock.parent, {name: name + version for name in names})
        return {name: UrlSource(url=name) for name in names}

    return publish


def test_the_file_is_stable_and_written_once(bench, files):
    bench.set(files("ba"), definitions={"a": "1", "b": "2"}).ids()
    entry = {"request": {"url": "a"}, "pin": {"sha256": sha256(b"a")}, "definition": "1"}
    document, inode = json.loads(bench.lock.read_text()), bench.lock.stat().st_ino
    assert (document["format"], list(document["recipes"]["demo"])) == (1, ["a", "b"])
    assert document["recipes"]["demo"]["a"] == [entry]
    bench.set(files("ab"), definitions={"a": "1", "b": "2"}).ids()
    assert bench.lock.stat().st_ino == inode


def test_editing_a_source_repins_only_it(bench, files):
    bench.set(files("ab")).ids()
    bench.set({**files("ab", "2"), "b": files("c")["c"]}).ids()
    assert (bench.pins("a"), bench.pins("b")) == ([{"sha256": sha256(b"a")}], [{"sha256": sha256(b"c")}])


def test_each_option_has_its_pin_and_other_edits_move_none(bench, files):
    for source in files("ab").values():
        bench.set(source, definitions={"app": "as written"}).ids()
    before = bench.pins()
    files("ab", "2")
    for name in "ab":
        bench.set(UrlSource(url=name, executable=True), definitions={"app": "edited"}).ids()
    assert len(before) == 2 and bench.pins() == before


def test_inactive_sources_stay_and_removed_ones_go(bench, files):
    bench.set(files("ab"), recipe="other").ids()
    bench.set(files("abc")).ids()
    bench.set(files("a"), definitions={"a": "1", "b": "2"}).ids()
    recipes = json.loads(bench.lock.read_text())["recipes"]
    assert (list(recipes["demo"]), list(recipes["other"])) == (["a", "b"], ["a", "b"])


def test_locked_and_write_lock(bench, files):
    with pytest.raises(SourceError, match="no pin for source a, b"):
        bench.set(files("ab"), locked=True).ids()
    bench.set(files("ab"), write_lock=False).ids()
    bench.set(PathSource(path=".")).ids()
    assert not bench.lock.exists()
    ids = bench.set(files("ab")).ids()
    before = bench.lock.read_bytes()
    assert bench.set(files("a"), locked=True).ids() == {"a": ids["a"]}
    assert bench.lock.read_bytes() == before


def test_update_takes_names_and_is_all_or_nothing(bench, files):
    bench.set(files("ab")).ids()
    sources = files("ab", "2")
    assert [(c["name"], c["new"]) for c in bench.set(sources).update(["b"])] == [("b", sha256(b"b2"))]
    (bench.lock.parent / "b").unlink()
    with pytest.raises(SourceError):
        bench.set(sources).update()
    assert bench.pins("a") == [{"sha256": sha256(b"a")}]
    with pytest.raises(UsageError, match="no source 'c'"):
        bench.set(sources).update(["c"])


def test_the_first_writer_of_a_pin_wins(bench, files):
    slow = bench.set(files("a"))
    assert slow.known_ids() == {"a": None}
    first = bench.set(files("a")).ids()
    files("a", "2")
    assert slow.ids() == first


def test_known_ids(bench, files):
    sources = {**files("a"), "b": UrlSource(url="b", sha256=sha256(b"b")), "c": PathSource(path="a")}
    known = bench.set(sources).known_ids()
    assert known["a"] is None and not bench.lock.exists() and not bench.events
    files("b")
    ids = bench.set(sources).ids()
    assert known == {**ids, "a": None} and bench.set(sources).known_ids() == ids


def test_ids_cover_content_and_not_addresses(bench):
    content = tar({"t/a": "1", "t/b": "2"})
    write(bench.lock.parent, {"a.tgz": content, "b.tgz": content})
    variants = [{}, {"strip": 0}, {"only": ["a"]}, {"unpack": False}, {"unpack": False, "executable": True}]
    ids = [bench.set(UrlSource(url="a.tgz", **fields)).ids()["app"] for fields in variants]
    assert len(set(ids)) == len(variants)
    assert bench.set(UrlSource(url="b.tgz")).ids()["app"] == ids[0]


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
def test_a_damaged_lock_is_named_and_kept(bench, files, spoiler):
    bench.set(files("a")).ids()
    bench.lock.write_text(spoiled := SPOILERS[spoiler](bench.lock.read_text()))
    for action in ("ids", "update", "known_ids"):
        with pytest.raises(UsageError, match=r"kitbuild\.lock (is damaged|has format 2)"):
            getattr(bench.set(files("a")), action)()
    assert bench.lock.read_text() == spoiled


def test_a_lock_saved_on_windows(bench, files):
    ids = bench.set(files("中")).ids()
    bench.lock.write_bytes(b"\xef\xbb\xbf" + bench.lock.read_bytes().replace(b"\n", b"\r\n"))
    assert bench.set(files("中", "2"), locked=True).ids() == ids


def test_pinned_ids_need_no_cache_no_git_and_no_heavy_import(bench, files, tmp_path):
    commit(tmp_path / "repo", {"f": "x"})
    ids = bench.set({**files("a"), "g": GitSource(git="../repo")}, definitions={"a": "1", "g": "2"}).ids()
    bench.empty_cache()
    script = """
import json, sys
from pathlib import Path
from kitbuild.sources import Home, Reporter, SourceSet
from kitbuild.recipe.model import GitSource, UrlSource
lock = Path(sys.argv[1])
sources = {"a": UrlSource(url="a"), "g": GitSource(git="../repo")}
ids = SourceSet("demo", sources, definitions={"a": "1", "g": "2"},
                lock=lock, base=lock.parent, home=Home.default(), reporter=Reporter(), arch="x86_64").ids()
heavy = {"git", "sh", "tarfile", "zipfile", "urllib.request", "concurrent.futures", "yaml"} & set(sys.modules)
print(json.dumps([ids, sorted(heavy)]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, bench.lock], cwd=ROOT, capture_output=True, check=True
    )
    assert json.loads(done.stdout) == [ids, []]
    assert not bench.home.root.exists()
