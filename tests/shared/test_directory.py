import json
import os

import pytest

from tests.support.nightly_harness import wait_for


def listed(fleet):
    return {each["key"] for each in json.loads((fleet.directory / "kitbuild-index.json").read_text())["kits"]}


def test_hosts_that_push_at_once_leave_whole_kits_and_a_whole_index(fleet):
    first = fleet.host("first")
    kits = [first.build("-o", f"word={word}") for word in "ab"]
    hosts = [fleet.host(f"host-{number}", project=False) for number in range(4)]
    pushes = [host.start("push", kit["kit"], umask=0o077) for host, kit in zip(hosts, kits * 2)]
    assert [(each.communicate(), each.returncode)[1] for each in pushes] == [0] * 4
    assert listed(fleet) == {kit["key"] for kit in kits}
    assert {each.stat().st_mode & 0o777 for each in fleet.directory.iterdir()} == {0o644}
    for tarball in fleet.tarballs():
        first.run("verify", tarball, "--signed")


def test_a_killed_push_leaves_no_kit(fleet):
    fleet.demo.recipe("build: [{run: head -c 40M /dev/urandom > $OUT/large}]")
    first = fleet.host("first")
    first.build()
    push = first.start("push", first.kit)
    wait_for(lambda: any(each.stat().st_size for each in fleet.directory.iterdir()))
    push.kill()
    push.communicate()
    assert first.json("cache", "list")["kits"] == []
    first.run("push", first.kit)
    assert len(list(fleet.directory.iterdir())) == 2


def test_pruning_keeps_the_newest_kit_of_each_kind_and_the_users_files(fleet):
    first = fleet.host("first")
    old, other = first.build("--push")["key"], first.build("--push", "-o", "word=other")["key"]
    fleet.demo.patch("patched again")
    new = first.build("--push")["key"]
    own = {"notes.txt", f"demo-{'0' * 64}.tar.gz"}
    for name in (*own, ".demo.kitbuild-partial-1"):
        (fleet.directory / name).write_text("not a kit")
    assert first.json("cache", "list", "demo")["kits"][0]["key"] == new
    assert "word=other" in first.run("cache", "list").stdout
    prune = ["cache", "prune", "--in", fleet.directory]
    assert first.json(*prune)["removed"] == []
    for file in fleet.directory.iterdir():
        os.utime(file, ns=(0, file.stat().st_mtime_ns - 31 * 86400 * 10**9))
    assert old in first.run(*prune, "--dry-run").stdout
    assert [each["key"] for each in first.json(*prune)["removed"]] == [old]
    assert listed(fleet) == {new, other}
    first.run(*prune, "--all")
    assert {each.name for each in fleet.directory.iterdir()} == {*own, "kitbuild-index.json"}


def test_pruning_keeps_the_kit_that_hosts_can_use(fleet):
    first, keys = fleet.host("first"), []
    for line in ("patched", "patched again", "patched, and damaged"):
        fleet.demo.patch(line)
        keys.append(first.build("--push")["key"])
    first.build("--push", "--env", "EXPERIMENT=1")
    (last,) = fleet.directory.glob(f"*{keys[2]}*")
    os.truncate(last, last.stat().st_size - 100)
    removed = first.json("cache", "prune", "--in", fleet.directory, "--older-than", 0)["removed"]
    assert [each["key"] for each in removed] == keys[:1]


@pytest.mark.parametrize("address", ["", "oci://127.0.0.1:9/kits"])
def test_only_a_directory_is_pruned(fleet, address):
    assert "only a directory" in fleet.host("first").run("cache", "prune", "--in", address, status=2).stderr
