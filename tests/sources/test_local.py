"""Path sources, --source and --ref."""

import os
import shutil
import time

import pytest

from kitbuild.core.errors import SourceError, UsageError
from kitbuild.recipe.model import GitSource, PathSource, PypiSource, UrlSource
from kitbuild.trees.hashing import stamp_is_reliable
from tests.support import commit, git, write
from tests.support.source_harness import tar, wheel

KINDS = {
    "git": GitSource(git="absent", ref="v1", commit="1" * 40),
    "url": UrlSource(url="absent.tar.gz", sha256="1" * 64),
    "pypi": PypiSource(pypi="absent", sha256="1" * 64),
    "path": PathSource(path="absent"),
}


@pytest.fixture
def checkout(tmp_path):
    commit(tmp_path / "checkout", {"f": "tagged"}, tag="v1")
    commit(tmp_path / "checkout", {"f": "newest"})
    return write(tmp_path / "checkout", {"f": "edited"})


def test_a_directory_is_keyed_by_content_and_leaves_out_what_is_not_source(harness):
    project = write(
        harness.lock.parent, {"a.c": "1", ".git/HEAD": "", "d/__pycache__/x": "", "d/b": "2", "out/k": ""}
    )
    options = {"skip": [project / "out"]}
    assert harness.files(PathSource(path="."), **options) == {"a.c": "1", "d/b": "2"}
    first = harness.set(PathSource(path="."), **options).ids()
    copy = write(harness.root / "copy", {"d/b": "2", "a.c": "1"})
    assert harness.set(PathSource(path=str(copy))).ids() == first
    (copy / "a.c").chmod(0o755)
    second = harness.set(PathSource(path=str(copy))).ids()
    write(copy, {"a.c": "3"})
    assert first != second != harness.set(PathSource(path=str(copy))).ids()


def test_a_single_file_keeps_its_name_and_is_not_unpacked(harness):
    write(harness.lock.parent, {"lib/real.zip": "x"})
    (harness.lock.parent / "a.zip").symlink_to("lib/real.zip")
    assert harness.files(PathSource(path="a.zip")) == {"a.zip": "x"}


def test_a_missing_path(harness):
    assert harness.set(KINDS["path"]).known_ids() == {"app": None}
    for source, replaced in ((KINDS["path"], {}), (KINDS["git"], {"app": str(harness.root / "absent")})):
        with pytest.raises(SourceError, match=r"no file or directory .*absent"):
            harness.set(source, replaced=replaced).ids()


@pytest.mark.parametrize("kind", KINDS)
def test_anything_replaces_any_kind(harness, server, checkout, kind):
    url = server.put("a.tar.xz", tar({"top/f": "packed"}, "xz"))
    git(harness.root, "clone", "-q", "--bare", str(checkout), "bare")
    committed = "tagged" if kind == "git" else "newest"
    cases = {
        checkout: "edited",
        checkout.as_uri(): committed,
        harness.root / "bare": committed,
        url: "packed",
        server.directory / "a.tar.xz": "packed",
        (server.directory / "a.tar.xz").as_uri(): "packed",
    }
    for address, text in cases.items():
        assert harness.files(KINDS[kind], replaced={"app": str(address)}, locked=True) == {"f": text}
    assert harness.files(KINDS[kind], replaced={"app": str(checkout)}, refs={"app": "main"}) == {
        "f": "newest"
    }
    assert not harness.lock.exists()


def test_ref_leaves_the_lock_alone_and_is_recorded(harness, checkout):
    app = GitSource(git=str(checkout), ref="v1")
    harness.set(app).ids()
    before = harness.lock.read_bytes()
    (record,) = harness.set(app, refs={"app": "main"}).records()
    assert (record.ref, record.commit, record.replaced) == (
        "main",
        git(checkout, "rev-parse", "main"),
        True,
    )
    assert harness.lock.read_bytes() == before


def test_a_replaced_repository_keeps_a_commit_that_has_no_ref(harness, checkout):
    app = GitSource(git="absent", commit=git(checkout, "rev-parse", "v1"))
    assert harness.files(app, replaced={"app": checkout.as_uri()}) == {"f": "tagged"}


def test_a_checkout_lends_its_submodules(harness, checkout, tmp_path):
    commit(tmp_path / "lib", {"l": "lib"})
    git(checkout, "submodule", "add", "-q", str(tmp_path / "lib"), "lib")
    commit(checkout, {}, tag="v2")
    shutil.rmtree(tmp_path / "lib")
    app = GitSource(git="absent", submodules=True)
    assert harness.files(app, replaced={"app": str(checkout)}, refs={"app": "v2"})["lib/l"] == "lib"


def test_a_replacement_takes_the_recipes_layout(harness, tmp_path):
    file = str(wheel(tmp_path, "1.0"))
    assert harness.files(PypiSource(pypi="x", only=["demo_lib/include"]), replaced={"app": file}) == {
        "demo_lib/include/a.h": "one"
    }
    write(tmp_path, {"mine-6.5": "tool", "a.tgz": tar({"t/f": "x"})})
    tool = UrlSource(url="dir/bazel", executable=True)
    assert os.access(harness.export(tool, replaced={"app": str(tmp_path / "mine-6.5")}) / "bazel", os.X_OK)
    assert harness.files(UrlSource(url="b.tgz", strip=0), replaced={"app": str(tmp_path / "a.tgz")}) == {
        "t/f": "x"
    }


def test_a_local_archive_is_read_once(harness, tmp_path, monkeypatch):
    options = {"replaced": {"app": str(write(tmp_path, {"a.tgz": tar({"f": "1"})}) / "a.tgz")}}
    while not stamp_is_reliable((tmp_path / "a.tgz").stat()):  # a just-written file's checksum is not cached
        time.sleep(0.01)
    harness.files(KINDS["git"], **options)
    harness.events.clear()

    def sha256_file(path):
        pytest.fail("hashed again")

    with monkeypatch.context() as patch:
        patch.setattr("kitbuild.sources.path.sha256_file", sha256_file)
        assert harness.files(KINDS["git"], **options) == {"f": "1"}
    assert not harness.events
    write(tmp_path, {"a.tgz": tar({"f": "2"})})
    assert harness.files(KINDS["git"], **options) == {"f": "2"}


def test_mistakes_on_the_command_line(harness, tmp_path):
    with pytest.raises(UsageError, match="no source 'ap'") as caught:
        harness.set(KINDS["git"], replaced={"ap": "x"})
    assert caught.value.hint == "Did you mean 'app'?"
    for source, replaced in ((KINDS["url"], {}), (KINDS["git"], {"app": str(tmp_path)})):
        with pytest.raises(UsageError, match="not a git repository"):
            harness.set(source, replaced=replaced, refs={"app": "v1"})
    harness.set({}, definitions={"app": "1"}, replaced={"app": "x"})
    assert "not used with these options" in harness.events[-1].text
