"""Bazel's repository downloads through a bundle."""

import pytest

from kitbuild.core.errors import BuildError, HostError, SourceError, UsageError
from tests.support import commit, diff, real_bazel, write
from tests.support.bundle_machines import FOREIGN, HOST, Machine, text_in
from tests.support.source_harness import publish, sha256, tar

DEPENDENCY = {"BUILD": 'exports_files(["answer"])', "answer": "42\n"}
RECIPE = """
sources: {app: {path: app}}
build:
  - {name: configure, in: app, run: "echo 'DEPENDENCY = \\"@dep//:answer\\"' >configured.bzl"}
  - {name: compile, in: app, bazel: {targets: "//:copy"}}
  - {name: afterwards, run: cp app/bazel-bin/answer answer}
artifacts: {copy: answer}
verify: {run: 'cat "$OUT/answer"', expect: "42"}
"""
RULES = """load(":configured.bzl", "DEPENDENCY")
genrule(name = "copy", srcs = [DEPENDENCY], outs = ["answer"], cmd = "cp $< $@")
"""
# Notes its arguments and what the steps before it made, and "downloads" one file.
STAND_IN = """#!/bin/sh
for word; do case $word in
  --repository_cache=*) cache=${word#*=}/content_addressable/sha256/00;;
  --nobuild) mode=fetch;;
  --experimental_repository_disable_download) offline=-offline;;
esac; done
echo ${mode:-build}$offline $CC $(ls) >>"$RECORD"
mkdir -p "$cache" && echo download >"$cache/file" && touch "$cache/id-00"
"""


@pytest.fixture
def apart(tmp_path, monkeypatch):
    return Machine(tmp_path / "apart", monkeypatch)  # Bazel takes no spaces in its paths


@pytest.fixture
def workspace(connected, apart, both, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", real_bazel.on_path(tmp_path / "bin")["PATH"])

    def declare(file, rule, settings):
        more = f'load("@bazel_tools//tools/build_defs/repo:{file}", "{rule}")\n'
        more += f'{rule}(name = "dep", {settings})\n'
        both(RECIPE)
        for machine in (connected, apart):
            write(
                machine.project.root / "recipes/demo/app",
                {**real_bazel.workspace(more=more), "BUILD": RULES},
            )

    return declare


@pytest.fixture
def stand_in(both, tmp_path):
    """Returns a function that writes a recipe for it, and the file in which it notes its runs."""
    program, record = write(tmp_path, {"stand-in": STAND_IN}) / "stand-in", tmp_path / "record"

    def recipe(body):
        step = f"{{bazel: {{targets: '//:a', program: {program}}}}}"
        both(f"env: {{RECORD: {record}}}\n{body}".replace("BAZEL", step))
        return record

    return recipe


@pytest.mark.full
def test_an_http_archive_with_no_network(connected, apart, workspace, server):
    archive = tar(DEPENDENCY)
    url = server.put("dep.tar.gz", archive)
    workspace(
        "http.bzl", "http_archive", f'url = "{url}", sha256 = "{sha256(archive)}", canonical_id = "dep-1"'
    )
    write(connected.cache / "locks", {"cache": ""})
    write(
        connected.cache, {f"bazel/repository/content_addressable/sha256/{'0' * 64}/file": "another project's"}
    )
    packed = connected.run("bundle", "demo", "--to", connected.file, "--json").json
    assert (packed["bazel_downloads"], packed["gaps"]) == (1, [])
    assert not list(connected.cache.glob("work/*"))
    assert [name for name, _ in server.requests] == ["dep.tar.gz"]
    assert text_in(apart.build_with_no_network(connected.file), "answer") == "42\n"


@pytest.mark.full
@pytest.mark.parametrize("kind", ["no checksum", "git"])
def test_what_bazel_does_not_keep_is_reported_on_the_connected_machine(
    connected, workspace, server, tmp_path, kind
):
    if kind == "git":
        head = commit(tmp_path / "dep", DEPENDENCY)
        remote = publish(server, tmp_path / "dep", "dep.git")
        workspace("git.bzl", "git_repository", f'remote = "{remote}", commit = "{head}"')
    else:
        # Bazel itself refuses plain HTTP without a checksum.
        file = write(tmp_path, {"dep.tar.gz": tar(DEPENDENCY)}) / "dep.tar.gz"
        workspace("http.bzl", "http_archive", f'url = "{file.as_uri()}"')
    with pytest.raises(
        SourceError, match="'compile' fetches something that a bundle cannot contain"
    ) as failure:
        connected.pack()
    assert "dep" in "".join(failure.value.details["excerpt"]) and "--partial" in failure.value.hint
    assert not connected.file.exists()


def test_steps_run_as_far_as_the_last_bazel_step(connected, apart, stand_in):
    record = stand_in("build: [{run: touch one}, BAZEL, {run: touch two}, BAZEL, {run: touch three}]")
    assert connected.pack()["bazel_downloads"] == 1
    runs = [line.split() for line in record.read_text().splitlines()]
    assert [(mode, files) for mode, _, *files in runs] == [
        *((mode, ["one"]) for mode in ("fetch", "fetch-offline", "build")),
        *((mode, ["one", "two"]) for mode in ("fetch", "fetch-offline")),
    ]
    stand_in("build: [BAZEL, {run: touch f}]\nartifacts: {copy: f}")
    apart.build(connected.file)
    assert apart.unpacked() == "2 files"


def test_another_target_needs_no_cross_compiler_and_says_what_may_be_missing(connected, stand_in):
    record = stand_in(f"""requires: [{{arch: {FOREIGN}}}, {{cpu: sve9}}, {{tool: not-here}}]
build: [{{run: touch foreign, when: {{ARCH: {FOREIGN}}}}}, BAZEL]""")
    gaps = connected.pack(target=FOREIGN)["gaps"]
    assert any(f"as it ran on {HOST}; a bundle made on {FOREIGN} has them" in gap for gap in gaps)
    assert record.read_text().splitlines()[0] == "fetch cc foreign"


def test_vendor_files_that_are_not_here_can_be_waived(connected, stand_in):
    connected.project.write(
        {"recipes/demo/vendor.patch": diff("a.h", "1\n", "2\n"), "recipes/demo/app/f": ""}
    )
    record = stand_in("""sources: {app: {path: app}, sdk: {path: /opt/not-here}}
prepare: [{copy: "/opt/not-here/*.h", to: vendor}, {patch: vendor.patch, in: vendor}, {copy: app, to: kept}]
build: BAZEL""")
    with pytest.raises(HostError, match=r"lacks source sdk, /opt/not-here/\*\.h") as failure:
        connected.pack()
    assert "--waive file" in failure.value.hint
    assert "as it ran without them" in connected.pack(waive=["file"])["gaps"][0]
    assert record.read_text().splitlines()[0] == "fetch cc app kept"


def test_without_a_bazel_there_is_only_a_partial_bundle(connected, both, server):
    url = server.put("data", b"data")
    both(f"sources: {{app: {{url: '{url}'}}}}\nbuild: {{bazel: {{targets: '//:a', program: not-here}}}}")
    with pytest.raises(HostError, match="not-here: not on PATH"):
        connected.pack()
    assert not server.requests
    report = connected.pack(partial=True)
    assert len(report["sources"]) == 1 and "not-here: not on PATH" in report["gaps"][0]


def test_a_step_that_fails_before_bazel_is_named(connected, stand_in):
    stand_in("build: [{name: configure, run: echo no vendor library; exit 1}, BAZEL]")
    with pytest.raises(
        BuildError, match="'configure' exited with status 1, and it has to run before Bazel"
    ) as failure:
        connected.pack()
    assert failure.value.details["excerpt"] == ["no vendor library"]


def test_other_targets_are_refused(connected, apart, stand_in):
    stand_in("build: BAZEL")
    connected.pack()
    recipe = apart.project.root / "recipes/demo/recipe.yaml"
    recipe.write_text(recipe.read_text().replace("//:a", "//:b"))
    with pytest.raises(UsageError, match="lacks the downloads of step 'bazel //:b'"):
        apart.build(connected.file)
