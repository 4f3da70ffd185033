import json
import shutil

import pytest

from kitbuild.core.errors import HostError, SourceError
from kitbuild.core.files import remove
from kitbuild.recipe.model import GitSource
from tests.support import commit, git
from tests.support.source_harness import commit_large, link_submodule, publish, sha256

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(b'large')}\nsize 5\n"


@pytest.fixture
def upstream(tmp_path):
    commit_large(tmp_path / "repo", {"data/table.bin": "large", "empty.bin": "", "sample.txt": POINTER})
    assert git(tmp_path / "repo", "show", "HEAD:data/table.bin") == POINTER.strip()
    return tmp_path / "repo"


def test_the_content_replaces_the_pointer_and_stays_in_the_cache(harness, upstream):
    app = GitSource(git=str(upstream))
    files = harness.files(app)
    assert (files["data/table.bin"], files["empty.bin"], files["sample.txt"]) == ("large", "", POINTER)
    [stored] = harness.cache.area("downloads").glob("*/*")
    stored.write_text("wrong")
    assert harness.files(app) == files
    remove(upstream)
    assert harness.files(app, offline=True) == files and not harness.warnings()
    assert stored.parent in harness.set(app).cache_entries()


def test_a_submodules_content(harness, upstream, tmp_path):
    commit(tmp_path / "top", {"f": "top"})
    link_submodule(tmp_path / "top", "lib", "../repo", git(upstream, "rev-parse", "HEAD"))
    assert (
        harness.files(GitSource(git=str(tmp_path / "top"), submodules=True))["lib/data/table.bin"] == "large"
    )


def test_the_server_that_lfsconfig_names(harness, upstream, server):
    commit(upstream, {".lfsconfig": f"[lfs]\nurl = {server.url}/store\n"})
    app = GitSource(git=publish(server, upstream, "app.git").replace("//", "//me:s3cret@"))
    download = {"download": {"href": server.put("object", b"large")}}
    batch = {"objects": [{"oid": sha256(b"large"), "size": 5, "actions": download}]}
    server.put("store/objects/batch", json.dumps(batch).encode())
    assert harness.files(app)["data/table.bin"] == "large"
    assert not any(b"s3cret" in file.read_bytes() for file in harness.cache.root.rglob("*") if file.is_file())
    remove(harness.cache.area("downloads"))
    with pytest.raises(SourceError, match=r"Git LFS content of .* offline"):
        harness.files(app, offline=True)


def test_content_that_cannot_be_had_is_refused_unless_the_recipe_does_without(harness, upstream, monkeypatch):
    remove(upstream / ".git/lfs")
    with pytest.raises(SourceError, match=r"Git LFS file data/table\.bin") as caught:
        harness.files(GitSource(git=str(upstream)))
    assert "lfs: false" in caught.value.hint and not harness.lock.exists()
    (harness.root / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(harness.root))
    with pytest.raises(HostError, match="no program git-lfs"):
        harness.files(GitSource(git=str(upstream)))
    assert harness.files(GitSource(git=str(upstream), lfs=False))["data/table.bin"] == POINTER


def test_a_pin_without_the_content_builds_as_before_and_says_so(harness, upstream):
    without, app = harness.set(GitSource(git=str(upstream), lfs=False)).ids(), GitSource(git=str(upstream))
    assert harness.files(app)["data/table.bin"] == POINTER and "only pointers" in harness.warnings()
    assert harness.set(app).update()[0]["changed"]
    assert harness.files(app)["data/table.bin"] == "large" and harness.set(app).ids() != without
