"""Sources and pins through a bundle."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from kitbuild.core.errors import HostError, SourceError, UsageError
from kitbuild.core.files import remove
from tests.support import commit, git, write
from tests.support.bundle_machines import COPY_APP, FOREIGN, HOST, manifest_of, table_of, text_in
from tests.support.source_harness import commit_large, link_submodule, publish, tar, wheel


@pytest.fixture
def upstream(tmp_path, both):
    repo = tmp_path / "upstream" / "app"
    commit(repo, {"f": "zero", "gone": "history"})
    commit(repo, {"f": "one", "gone": None}, tag="v1")
    both(f"sources: {{app: {{git: '{repo.as_uri()}', ref: v1}}}}\n{COPY_APP}")
    return repo


def test_every_kind_of_source_gives_the_kit_of_a_connected_build(
    connected, apart, both, server, index, tmp_path
):
    commit(tmp_path / "repo", {"f": "git"})
    wheel(index, "1.0", text="pypi")
    both(f"""
    sources:
      a: {{git: "{publish(server, tmp_path / "repo", "a.git")}"}}
      b: {{url: "{server.put("b.tar.gz", tar({"top/f": "url"}))}"}}
      c: {{pypi: demo-lib}}
      d: {{path: own}}
    artifacts: [{{copy: a, to: a}}, {{copy: b, to: b}}, {{copy: c/demo_lib/include}}, {{copy: d, to: d}}]
    """)
    apart.project.write({"recipes/demo/own/f": "path"})
    packed = connected.pack()  # though the path source is not there
    assert ([each["name"] for each in packed["sources"]], packed["gaps"]) == (["a", "b", "c"], [])
    remove(index)
    server.requests.clear()

    report = apart.build(connected.file)
    files = {path.read_text() for path in Path(report["kit"]).rglob("*") if path.name in ("f", "a.h")}
    assert files == {"git", "url", "pypi", "path"}
    assert not server.requests
    assert apart.lock.read_text() == connected.lock.read_text()
    connected.project.write({"recipes/demo/own/f": "path"})
    assert connected.build(None)["key"] == report["key"]
    assert apart.build(None, clean=True)["action"] == "clean"  # the cache and the lock are now enough


def test_submodules_of_a_relative_address_follow_the_project(connected, apart, both, tmp_path):
    root = connected.project.root.parent
    inner, outer, app = root / "inner", tmp_path / "outer", root / "app"
    commit(outer, {"f": "absolute"})
    commit(root / "middle", {"f": "middle"})
    middle = link_submodule(root / "middle", "inner", "../inner", commit(inner, {"f": "inner"}))
    commit(app, {"f": "app"})
    link_submodule(app, "lib/middle", "../middle", middle)
    link_submodule(app, "outer", str(outer), git(outer, "rev-parse", "HEAD"))
    both(f"sources: {{app: {{git: ../../../app, submodules: true}}}}\n{COPY_APP}")
    connected.pack()
    for directory in (inner, outer, app, root / "middle"):
        remove(directory)
    report = apart.build(connected.file, locked=True)
    found = {path.read_text() for path in Path(report["kit"]).rglob("f")}
    assert found == {"app", "middle", "inner", "absolute"}
    assert not apart.lock.exists()


def test_a_repository_brings_no_settings_hooks_or_history(connected, apart, upstream, tmp_path):
    connected.pack()
    (cached,) = (connected.cache / "git").iterdir()
    git(cached, "fetch", "-q", "--unshallow", str(upstream), "main:refs/heads/private")
    git(cached, "config", "core.fsmonitor", "planted-setting")
    write(cached, {"hooks/reference-transaction": "#!/bin/sh\n# planted-hook\n"})
    connected.pack()
    remove(upstream)
    apart.build(connected.file)
    (arrived,) = (apart.cache / "git").iterdir()
    assert b"planted" not in connected.file.read_bytes() + (arrived / "config").read_bytes()
    assert not (arrived / "hooks").exists()
    assert len(git(arrived, "cat-file", "--batch-all-objects", "--batch-check").splitlines()) == 3


def test_a_lock_that_disagrees_is_refused_and_kept(connected, apart, upstream):
    old = git(upstream, "rev-parse", "v1")
    connected.pack()
    new = commit(upstream, {"f": "moved"}, tag="v1")
    apart.run("lock", "demo")
    before = apart.lock.read_text()
    with pytest.raises(
        SourceError, match=f"source app: .*kitbuild.lock pins {new}, and the bundle .* contains {old}"
    ):
        apart.build(connected.file)
    assert apart.lock.read_text() == before
    apart.lock.unlink()
    assert text_in(apart.build(connected.file), "f") == "one"


def test_a_bundle_follows_the_lock(connected, upstream):
    with pytest.raises(SourceError, match="--locked"):
        connected.pack(locked=True)
    first = connected.pack()
    commit(upstream, {"f": "moved"}, tag="v1")
    assert connected.pack(locked=True)["sha256"] == first["sha256"]


def test_only_what_is_needed_is_unpacked(connected, apart, upstream):
    connected.pack()
    remove(upstream)
    apart.build(connected.file)
    assert apart.unpacked() == "1 file"
    apart.build(connected.file, clean=True)
    assert apart.unpacked() == "all files are already in the cache"
    remove(apart.cache)
    assert apart.build(connected.file)["action"] == "nothing"
    assert apart.unpacked() is None and not (apart.cache / "git").exists()


def test_a_dry_run_knows_the_bundles_pins(connected, apart, upstream):
    connected.pack()
    apart.build(connected.file)
    apart.lock.unlink()
    assert apart.build(connected.file, dry_run=True)["action"] == "nothing"
    assert not apart.lock.exists()


def test_a_damaged_cache_is_mended_from_the_bundle(connected, apart, both, upstream, server):
    url = server.put("data.txt", b"data")
    both(f"""
    sources: {{app: {{git: '{upstream}'}}, data: {{url: '{url}'}}}}
    artifacts: [{{copy: app/*}}, {{copy: data/*}}]
    """)
    connected.pack()
    remove(upstream)
    apart.build(connected.file)
    for file in [*apart.cache.glob("git/*/objects/pack/*.pack"), *apart.cache.glob("downloads/*/*")]:
        file.chmod(0o644)
        file.write_bytes(b"damaged")
    report = apart.build(connected.file, clean=True)
    assert (text_in(report, "f"), text_in(report, "data.txt"), apart.unpacked()) == ("one", "data", "2 files")


def test_bundles_of_one_repository_merge_while_other_builds_use_the_cache(
    connected, apart, both, upstream, tmp_path
):
    commit(upstream, {"f": "two"}, tag="v2")
    both(f"options: {{v: v1}}\nsources: {{app: {{git: '{upstream}', ref: '${{v}}'}}}}\n{COPY_APP}")
    for version in ("v1", "v2"):
        connected.pack(options={"v": version}, to=tmp_path / version)
    remove(upstream)
    builds = {
        tmp_path / f"kit{number}": (text, ["-o", f"v={version}", "--bundle", tmp_path / version])
        for number, (version, text) in enumerate([("v1", "one"), ("v2", "two")] * 2)
    }
    started = [
        apart.project.start("build", "demo", "--offline", "--out", kit, *flags, env=apart.env)
        for kit, (_, flags) in builds.items()
    ]
    for process in started:
        _, said = process.communicate()
        assert process.returncode == 0, said
    assert [(kit / "f").read_text() for kit in builds] == [text for text, _ in builds.values()]
    (repository,) = (apart.cache / "git").iterdir()
    git(repository, "fsck")


@pytest.mark.parametrize("kind", ["ref", "repository", "directory", "empty directory", "archive", "url"])
def test_a_replaced_source_travels_in_the_bundle(connected, apart, upstream, server, tmp_path, kind):
    commit(upstream, {"f": "new"}, tag="v2")
    directory = write(tmp_path / "upstream/directory", {"f": "new", "子/run": "#!/bin/sh\n"})
    (directory / "link").symlink_to("f")
    (directory / "empty").mkdir()
    archive = write(tmp_path, {"upstream/a.tgz": tar({"top/f": "new"})}) / "upstream/a.tgz"
    flags = {
        "ref": {"refs": {"app": "v2"}},
        "repository": {"sources": {"app": str(upstream)}, "refs": {"app": "v2"}},
        "directory": {"sources": {"app": str(directory)}},
        "empty directory": {"sources": {"app": str(directory / "empty")}},
        "archive": {"sources": {"app": str(archive)}},
        "url": {"sources": {"app": server.put("a.tgz", archive.read_bytes())}},
    }[kind]
    if kind == "empty directory":
        for machine in (connected, apart):
            machine.project.recipe("sources: {app: {path: x}}\nbuild: {run: touch f}\nartifacts: {copy: f}")
    online = manifest_of(connected.build(None, offline=False, **flags))
    connected.pack(**flags)
    remove(tmp_path / "upstream")
    server.requests.clear()

    report = apart.build(connected.file)
    assert text_in(report, "f") == ("" if kind == "empty directory" else "new")
    for key in ("key", "sources", "overrides", "files"):
        assert manifest_of(report)[key] == online[key]
    assert apart.build(connected.file, **flags)["action"] == "nothing"
    assert not server.requests and not apart.lock.exists()


def test_a_source_given_to_the_build_goes_before_the_bundles(connected, apart, upstream, tmp_path):
    mine = write(tmp_path / "mine", {"f": "bundled"})
    connected.pack(sources={"app": str(mine)})
    write(mine, {"f": "edited"})
    assert text_in(apart.build(connected.file), "f") == "bundled"
    assert text_in(apart.build(connected.file, sources={"app": mine}), "f") == "edited"


def test_another_architecture_gets_its_own_tools_and_needs_nothing_here(connected, apart, both, server):
    for arch in (HOST, FOREIGN):
        server.put(f"tool-{arch}", arch.encode())
    both(f"""
    requires: [{{tool: not-on-this-machine}}, {{arch: {FOREIGN}}}, {{memory_gb: 99999}}]
    sources:
      tool: {{url: "{server.url}/tool-${{HOST_ARCH}}", file: tool}}
      sdk: {{path: /opt/not-on-this-machine}}
    build: {{run: 'true', name: download, network: true}}
    """)
    report = connected.pack(target=FOREIGN)
    assert [name for name, _ in server.requests] == [f"tool-{FOREIGN}"]
    assert report["host_sources"] == {"sdk": "/opt/not-on-this-machine"}
    assert "step 'download'" in report["gaps"][0]
    with pytest.raises(UsageError, match=f"created for the target {FOREIGN}, not {HOST}"):
        apart.build(connected.file)
    with pytest.raises(
        UsageError, match=f"a build on {FOREIGN}, and this host is {HOST}; it lacks source tool"
    ) as e:
        apart.build(connected.file, target=FOREIGN)
    assert f"--target {FOREIGN} --host {HOST}" in e.value.hint
    connected.pack(target=FOREIGN, host=HOST)
    with pytest.raises(HostError, match="not-on-this-machine"):
        apart.build(connected.file, target=FOREIGN)
    assert not (apart.cache / "downloads").exists()


def test_a_bundle_for_something_else_says_for_what(connected, apart, both, server):
    for name in "abc":
        server.put(name, name.encode())
    body = f"options: {{v: a, flags: x}}\nsources: {{app: {{url: '{server.url}/${{v}}'}}}}\n{COPY_APP}"
    both(body)
    both(body, "other")
    connected.pack(options={"v": "b"})
    with pytest.raises(UsageError, match="created for the recipe demo, not other"):
        apart.build(connected.file, "other")
    with pytest.raises(
        UsageError, match="created with -o v=b, and this build has the default options; it lacks source app"
    ):
        apart.build(connected.file)
    assert text_in(apart.build(connected.file, options={"v": "b", "flags": "y"}), "b") == "b"
    both(body.replace("${v}", "c"))
    with pytest.raises(UsageError, match="another version of the recipe; it lacks source app"):
        apart.build(connected.file, options={"v": "b"})


def test_a_replaced_source_does_not_serve_an_edited_recipe(connected, apart, both, tmp_path):
    archive = write(tmp_path, {"a.tgz": tar({"top/f": "f", "top/g": "g"})}) / "a.tgz"
    body = f"sources: {{app: {{url: 'https://example.invalid/a.tgz', only: f}}}}\n{COPY_APP}"
    both(body)
    connected.pack(sources={"app": str(archive)})
    both(body.replace("only: f", "only: g"))
    with pytest.raises(UsageError, match="another version of the recipe"):
        apart.build(connected.file)


def test_no_credential_reaches_a_bundle(connected, apart, both, server, tmp_path):
    commit(tmp_path / "repo", {"f": "git"})
    publish(server, tmp_path / "repo", "a.git")
    server.put("b", b"url")
    login = server.url.replace("//", "//user:${token}@")
    both(f"""
    options: {{token: none}}
    sources: {{app: {{git: "{login}/a.git"}}, b: {{url: "{login}/b?token=${{token}}"}}, c: {{path: c}}}}
    {COPY_APP}""")
    other = server.put("c.tgz", tar({"f": "c"})).replace("//", "//user:s3cret-two@")
    replaced = {"c": f"{other}?key=s3cret-three"}
    report = connected.pack(options={"token": "s3cret-one"}, sources=replaced)
    assert b"s3cret" not in connected.file.read_bytes() + json.dumps(report).encode()
    assert table_of(connected.file)["options"] == {"token": "***"}
    assert text_in(apart.build(connected.file), "f") == "git"  # where nobody knows the token


def test_the_command_and_tar_read_what_it_wrote(connected, apart, upstream, tmp_path):
    said = connected.run("bundle", "demo", "--to", "new directory/demo.tar").stdout
    file = connected.project.root / "new directory/demo.tar"
    assert git(upstream, "rev-parse", "v1") in said and f"bundled for {HOST}" in said
    assert os.listdir(file.parent) == ["demo.tar"]
    (tmp_path / "seen").mkdir()
    subprocess.run(
        f"tar -xf '{file}' && sha256sum -c *.sha256", shell=True, cwd=tmp_path / "seen", check=True
    )
    remove(upstream)
    report = apart.run("build", "demo", "--offline", "--locked", "--bundle", file, "--json").json
    assert text_in(report, "f") == "one"


def test_lfs_content_and_the_version_are_those_of_a_connected_build(connected, apart, both, tmp_path):
    repo = tmp_path / "repo"
    commit_large(repo, {"table.bin": "large", "Makefile": "all:\n\tgit describe --tags > version\n"})
    commit(repo, {"f": "later"})
    version = git(repo, "describe", "--tags")
    both(f"""
    sources: {{app: {{git: '{repo.as_uri()}'}}}}
    build: {{in: app, run: 'make && cp version table.bin "$OUT"'}}
    """)
    connected.pack()
    remove(repo)
    report = apart.build(connected.file, locked=True)
    assert (text_in(report, "table.bin"), text_in(report, "version")) == ("large", f"{version}\n")
    assert connected.build(None)["key"] == report["key"]


def test_a_bundle_is_not_used_for_an_address_that_only_looks_the_same(connected, apart, both, server):
    url = server.put("f", b"one")
    both(f"options: {{v: one}}\nsources: {{app: {{url: '{url}?objectKey=${{v}}'}}}}\n{COPY_APP}")
    connected.pack()
    assert text_in(apart.build(connected.file), "f") == "one"
    with pytest.raises(UsageError, match="lacks source app"):
        apart.build(connected.file, options={"v": "two"})
