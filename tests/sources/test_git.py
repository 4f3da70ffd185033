import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import kitbuild
from kitbuild.core import git as runner
from kitbuild.core.errors import HostError, SourceError, UsageError
from kitbuild.core.files import remove
from kitbuild.recipe.model import GitSource
from kitbuild.sources.addresses import submodule_url
from tests.support import commit, git, write
from tests.support.source_harness import link_submodule, publish


@pytest.fixture
def upstream(tmp_path):
    """Tag v1, then one more commit on main."""
    repo = tmp_path / "上游 app"
    commit(repo, {"f": "one"}, tag="v1")
    commit(repo, {"f": "two"})
    return repo


def source(repo, **fields):
    return GitSource(git=repo.as_uri(), **fields)


def cached(harness):
    (repository,) = harness.cache.area("git").iterdir()
    return repository


def test_tags_branches_commits_and_the_default_branch(harness, upstream):
    first = git(upstream, "rev-parse", "v1")
    git(upstream, "tag", "-a", "-m", "note", "annotated", first)
    git(upstream, "branch", "release/1", first)
    git(upstream, "branch", "v1", "main")  # a tag goes before a branch of its name, as in git
    for ref in ("v1", "annotated", "release/1", first, first[:9]):
        assert harness.files(source(upstream, ref=ref)) == {"f": "one"}
        assert harness.pins() == [{"commit": first}]
    assert harness.files(source(upstream, commit=first.upper())) == {"f": "one"}
    assert harness.files(source(upstream)) == {"f": "two"}


def test_fetch_is_shallow_also_from_a_relative_path(harness, upstream):
    assert harness.files(GitSource(git=f"../{upstream.name}", ref="main")) == {"f": "two"}
    assert git(cached(harness), "rev-list", "--all", "--count") == "1"
    assert str(harness.root) not in harness.lock.read_text()


def test_a_moved_tag_changes_nothing_until_asked(harness, upstream):
    old, app = git(upstream, "rev-parse", "v1"), source(upstream, ref="v1")
    harness.set(app).ids()
    new = commit(upstream, {"f": "moved"}, tag="v1")
    assert harness.files(app) == {"f": "one"}
    harness.empty_cache()
    assert harness.files(app) == {"f": "one"}
    (change,) = harness.set(app).update()
    assert (change["old"], change["new"], change["changed"]) == (old, new, True)
    assert harness.files(app) == {"f": "moved"}
    assert not harness.set(app).update()[0]["changed"]


def test_a_pinned_commit_outlives_upstream_and_garbage_collection(harness, upstream):
    app = source(upstream, ref="v1")
    harness.set(app).ids()
    remove(upstream)
    git(cached(harness), "gc", "-q", "--prune=now")
    assert harness.files(app, offline=True) == {"f": "one"}


def test_a_pinned_commit_that_upstream_lost(harness, upstream):
    app = source(upstream, ref="v1")
    harness.set(app).ids()
    harness.empty_cache()
    remove(upstream)
    commit(upstream, {"f": "rewritten"}, tag="v1")
    with pytest.raises(SourceError, match="has no commit") as caught:
        harness.files(app)
    assert "lock --update" in caught.value.hint


def test_ref_and_commit_must_agree(harness, upstream):
    first, second = git(upstream, "rev-parse", "v1", "main").split()
    with pytest.raises(SourceError, match=f"v1 is commit {first}, but the recipe says {second}"):
        harness.set(source(upstream, ref="v1", commit=second)).ids()
    assert not harness.lock.exists()
    assert harness.files(source(upstream, ref="v1", commit=first)) == {"f": "one"}


def test_bad_refs_and_addresses(harness, upstream):
    with pytest.raises(SourceError, match="no tag or branch 'v9'"):
        harness.set(source(upstream, ref="v9")).ids()
    with pytest.raises(SourceError, match="does not appear to be a git repository"):
        harness.set(source(harness.root / "absent", commit="1" * 40)).ids()
    for ref in ("--upload-pack=x", "a:b", "v*"):
        with pytest.raises(UsageError, match="not a valid git ref"):
            harness.set(source(upstream, ref=ref))
    assert not list(harness.cache.area("git").iterdir())


def test_a_server_that_takes_no_commit_ids(harness, upstream):
    write(harness.root, {"gitconfig": "[protocol]\nversion = 0\n"})
    hidden = git(upstream, "rev-parse", "main")
    commit(upstream, {"f": "three"})
    assert harness.files(source(upstream, ref="main")) == {"f": "three"}
    assert harness.files(source(upstream, commit=hidden)) == {"f": "two"}


def test_a_dumb_server_with_a_password(harness, upstream, server):
    address = publish(server, upstream, "app.git").replace("://", "://me:hunter2@")
    sources = harness.set(GitSource(git=address, ref="v1"))
    assert "hunter2" not in str(sources.records())
    assert harness.files(GitSource(git=address, ref="v1")) == {"f": "one"}
    written = [harness.lock, *(path for path in harness.cache.root.rglob("*") if path.is_file())]
    assert not [path for path in written if b"hunter2" in path.read_bytes()]
    with pytest.raises(SourceError) as caught:
        harness.set(GitSource(git=address + "x")).ids()
    assert "hunter2" not in str(caught.value.report())


def test_a_login_is_never_prompted_for(harness, server):
    server.faults = [401] * 5
    with pytest.raises(SourceError) as caught:
        harness.set(GitSource(git=f"{server.url}/app.git")).ids()
    assert "credential helper" in caught.value.hint


@pytest.mark.parametrize("fault", [503, "silent"])
def test_passing_faults_are_retried(harness, upstream, server, fault):
    harness.configure(timeout=2)
    server.faults = [fault]
    assert harness.files(GitSource(git=publish(server, upstream, "app.git"))) == {"f": "two"}


def test_blobs_arrive_as_committed(harness, tmp_path):
    repo = tmp_path / "repo"
    files = {"crlf": "a\r\n", "lf": "$Id$ $Format:%H$\n", "run": "#!/bin/sh\n", "中 文\n.txt": "", '"q"': "x"}
    write(repo, files)
    (repo / "link").symlink_to("lf")
    (repo / os.fsdecode(b"\xff")).write_text("latin")
    commit(repo, {})
    attributes = "lf eol=crlf ident export-subst filter=shout\nrun export-ignore\n"
    write(repo, {".gitattributes": attributes})
    git(repo, "add", ".gitattributes")
    git(repo, "commit", "-qm", "attributes")
    write(
        tmp_path,
        {"gitconfig": '[core]\nautocrlf = true\nsymlinks = false\n[filter "shout"]\nsmudge = tr a-z A-Z\n'},
    )
    expected = {**files, "link": "-> lf", os.fsdecode(b"\xff"): "latin", ".gitattributes": attributes}
    assert harness.files(source(repo)) == expected
    before = os.umask(0o077)
    try:
        directory = harness.export(source(repo))
    finally:
        os.umask(before)
    assert [(directory / name).stat().st_mode & 0o777 for name in ("run", "lf")] == [0o755, 0o644]


def test_part_of_a_commit_is_written_under_other_names(harness, upstream, tmp_path):
    harness.set(source(upstream)).snapshots()["app"].export({"a/b": "f", "c": "f"}, tmp_path / "part")
    assert [(tmp_path / "part" / name).read_text() for name in ("a/b", "c")] == ["two", "two"]


def test_submodules_at_every_depth_are_pinned(harness, upstream, tmp_path):
    deep = commit(tmp_path / "deep", {"d": "deep"})
    commit(tmp_path / "lib", {"l": "lib"})
    lib = link_submodule(tmp_path / "lib", "inner", (tmp_path / "deep").as_uri(), deep)
    link_submodule(upstream, "unused", "../absent", deep, "update = none")
    top = link_submodule(upstream, "third party/lib", "../lib", lib)
    commit(tmp_path / "deep", {"d": "later"})
    app = source(upstream, submodules=True)
    files = harness.files(app)
    assert (files["third party/lib/l"], files["third party/lib/inner/d"], files["unused"]) == (
        "lib",
        "deep",
        None,
    )
    assert harness.pins() == [
        {"commit": top, "submodules": {"third party/lib": lib, "third party/lib/inner": deep}}
    ]
    assert len(harness.set(app).cache_entries()) == 3
    assert harness.files(source(upstream), write_lock=False)["third party/lib"] is None
    harness.lock.write_text(harness.lock.read_text().replace(deep, lib))
    with pytest.raises(SourceError, match="submodules in the lock"):
        harness.files(app)


def test_a_remote_repository_cannot_pull_in_a_local_one(harness, upstream, server, tmp_path):
    link_submodule(upstream, "lib", tmp_path / "private", commit(tmp_path / "private", {"key": "x"}))
    with pytest.raises(SourceError, match="points to the local path"):
        harness.set(GitSource(git=publish(server, upstream, "app.git"), submodules=True)).ids()


@pytest.mark.parametrize(
    ("parent", "written", "address"),
    [
        ("https://u@host/org/app.git", "../lib.git", "https://u@host/org/lib.git"),
        ("https://host/org/app/", "../../other/lib", "https://host/other/lib"),
        ("git@host:org/app.git", "../lib.git", "git@host:org/lib.git"),
        ("git@host:app.git", "../lib.git", "git@host:lib.git"),
        ("file:///a/app", "./lib", "file:///a/app/lib"),
        ("/a/app", "https://host/lib", "https://host/lib"),
    ],
)
def test_relative_submodule_addresses(parent, written, address):
    assert submodule_url(parent, written) == address


def test_mirrors_serve_repositories_and_submodules(harness, upstream, server, tmp_path):
    link_submodule(upstream, "lib", "../lib", commit(tmp_path / "lib", {"l": "lib"}))
    upstream.rename(tmp_path / "app")
    harness.configure(mirrors={f"{server.url}/": [f"{tmp_path.as_uri()}/absent/", f"{tmp_path.as_uri()}/"]})
    assert harness.files(GitSource(git=f"{server.url}/app", submodules=True), offline=True)["lib/l"] == "lib"
    assert not server.requests
    assert "file:" not in harness.lock.read_text()


def test_offline_asks_no_server(harness, upstream, server):
    address, first = publish(server, upstream, "app.git"), git(upstream, "rev-parse", "v1")
    with pytest.raises(SourceError, match="offline"):
        harness.set(GitSource(git=address, ref="v1"), offline=True).ids()
    assert not server.requests
    harness.set(GitSource(git=address, ref="v1")).ids()
    server.requests.clear()
    assert harness.files(GitSource(git=address, ref="v1", commit=first), offline=True) == {"f": "one"}
    assert not server.requests


@pytest.mark.parametrize("names", [[".."], [".git"], [".GIT"], ["."], ["link", "twice"]])
def test_crafted_trees_are_refused(harness, upstream, names):
    def store(kind, data):
        command = ["git", "-C", upstream, "hash-object", "-w", "--literally", "-t", kind, "--stdin"]
        return bytes.fromhex(
            subprocess.run(command, input=data, capture_output=True, check=True).stdout.decode()
        )

    directory = store("tree", b"100644 escaped\0" + store("blob", b"x"))
    entries = b"40000 %s\0%s" % (names[0].encode(), directory)
    if "twice" in names:
        entries = b"120000 link\0" + store("blob", b"..") + entries
    git(upstream, "tag", "bad", git(upstream, "commit-tree", "-m", "bad", store("tree", entries).hex()))
    with pytest.raises(SourceError, match="unsafe path"):
        harness.files(source(upstream, ref="bad"))


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.chmod(0o644)
    path.write_bytes(data)


DAMAGE = {
    "blob": lambda repo: flip(next(repo.glob("objects/pack/*.pack")), -1000),
    "commit": lambda repo: flip(next(repo.glob("objects/pack/*.pack")), 30),
    "no pack": lambda repo: next(repo.glob("objects/pack/*.pack")).unlink(),
    "no HEAD": lambda repo: (repo / "HEAD").unlink(),
    "no refs": lambda repo: remove(repo / "refs"),
    "config": lambda repo: (repo / "config").write_text("[[["),
    "shallow": lambda repo: (repo / "shallow").write_text("junk\n"),
    "killed git": lambda repo: (remove(repo / "refs/pins"), (repo / "shallow.lock").touch()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_repository_is_fetched_again(harness, upstream, damage):
    files = {"f": "two", "noise": os.urandom(4000).hex()}
    commit(upstream, files)
    app = source(upstream)
    harness.set(app).ids()
    DAMAGE[damage](cached(harness))
    assert harness.files(app) == files
    assert harness.files(source(upstream, ref="v1")) == {"f": "one"}


def test_many_at_once_on_one_cache(harness, upstream):
    def fetch(number):
        return harness.files(source(upstream, ref=("v1", "main")[number % 2]), recipe=f"r{number}")["f"]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(fetch, range(6))) == ["one", "two"] * 3
    assert all(harness.pins(recipe=f"r{number}") for number in range(6))


def test_a_repository_of_another_user(harness, upstream, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(SourceError, match=f"{upstream}.*belongs to user") as caught:
        harness.set(source(upstream)).ids()
    assert "safe.directory" in caught.value.hint
    assert not (harness.root / "gitconfig").exists()


def test_the_callers_repository_and_language_play_no_part(harness, upstream, tmp_path, monkeypatch):
    commit(tmp_path / "outer", {"x": "y"})
    for name, value in {
        "GIT_DIR": "",
        "GIT_OBJECT_DIRECTORY": "/objects",
        "GIT_INDEX_FILE": "/index",
    }.items():
        monkeypatch.setenv(name, f"{tmp_path}/outer/.git{value}")
    monkeypatch.setenv("LANGUAGE", "zh_CN:fr")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    assert harness.files(source(upstream)) == {"f": "two"}
    assert not list(tmp_path.glob("outer/.git/objects/pack/*"))
    assert runner.run(["show", "HEAD:f"], upstream).stdout == b"two"
    assert b"not a git command" in runner.run(["nonsense"]).stderr


def test_large_input_and_output_pass_through(upstream):
    data = os.urandom(1 << 20)
    blob = runner.run(["hash-object", "-w", "--stdin"], upstream, stdin=data).text
    assert runner.run(["cat-file", "blob", blob], upstream).stdout == data


def test_git_is_missing(harness, upstream, monkeypatch):
    monkeypatch.setenv("PATH", str(harness.root))
    with pytest.raises(HostError, match="git"):
        harness.set(source(upstream)).ids()


def test_upstreams_own_flaws_do_not_cost_the_cached_copy(harness, upstream):
    tree, signature = git(upstream, "rev-parse", "HEAD^{tree}"), "a <a@b> 1 +9"
    write(harness.root, {"flawed": f"tree {tree}\nauthor {signature}\ncommitter {signature}\n\nold\n"})
    git(
        upstream, "tag", "old", git(upstream, "hash-object", "-w", "--literally", "-t", "commit", "../flawed")
    )
    app = source(upstream, ref="old")
    harness.set(app).ids()
    remove(upstream)
    assert harness.set(app).cache_entries() == [cached(harness)]
    assert harness.files(app) == {"f": "two"}


@pytest.mark.parametrize("suffix", ["", "/f"], ids=["trees", "blobs"])
def test_objects_that_changed_places_are_noticed(harness, upstream, suffix):
    files = {"f": "two", "a/f": "a", "b/f": "b"}
    commit(upstream, files)
    harness.set(source(upstream)).ids()
    (index,) = cached(harness).glob("objects/pack/*.idx")
    data = bytearray(index.read_bytes())
    count = int.from_bytes(data[1028:1032], "big")
    ids = git(upstream, "rev-parse", f"HEAD:a{suffix}", f"HEAD:b{suffix}").split()
    a, b = (1032 + 24 * count + 4 * ((data.index(bytes.fromhex(each)) - 1032) // 20) for each in ids)
    data[a : a + 4], data[b : b + 4] = data[b : b + 4], data[a : a + 4]  # their offsets in the pack
    index.chmod(0o644)
    index.write_bytes(data)
    assert git(cached(harness), "show", f"{git(upstream, 'rev-parse', 'HEAD')}:a/f") == "b"
    assert harness.files(source(upstream)) == files


def test_a_large_tree_is_written_whole_by_several_threads(project, tmp_path, monkeypatch):
    monkeypatch.setattr("kitbuild.sources.cached_snapshot._BATCH", 3)
    files = {f"{n % 4}/{n}": str(n) for n in range(20)}
    commit(tmp_path / "upstream", files)
    project.recipe(f"sources: {{app: {{git: 'file://{tmp_path}/upstream'}}}}\nartifacts: [{{copy: app/*}}]")
    report = kitbuild.build("demo", project=project.root)
    assert {name: (project.root / "out/demo" / name).read_text() for name in report["artifacts"]} == files


def test_a_forgotten_submodule_is_named(harness, upstream, tmp_path):
    link_submodule(upstream, "third/lib", "../lib", commit(tmp_path / "lib", {"l": "lib"}))
    for choice in (True, False):
        harness.files(source(upstream, submodules=choice))
    assert not harness.warnings()
    harness.files(source(upstream))
    assert "third/lib" in harness.warnings() and "`submodules: true`" in harness.warnings()
