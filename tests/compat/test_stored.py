"""Files that the release wrote open whole."""

import json
import platform
import shutil
import subprocess

import pytest

from kitbuild.commands.bundle.dependencies import definition
from kitbuild.core.files import key_of
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.recipe.model import UrlSource
from tests.compat import sample
from tests.compat.sample import FORMAT1, INPUTS
from tests.support import commit, git, write


def read(file):
    return json.loads(file.read_text())


def holds(new, old):
    """Whether `new` is `old` but for added keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_lock_holds_after_upstream_moved_its_tag(project):
    lock = shutil.copy(FORMAT1 / "kitbuild.lock", project.root / "kitbuild.lock")
    recorded = lock.read_text()
    sample.advance(project, {"answer.c": "moved\n"}, "v1")

    project.build("--locked", "-o", "speed=120", "--out", "kit")
    assert lock.read_text() == recorded
    new, old = read(project.root / "kit/manifest.json"), read(FORMAT1 / "kit/manifest.json")
    for key in ("version", "options", "patches"):
        assert holds(new[key], old[key]), key

    project.run("lock", "demo")
    assert holds(read(lock), json.loads(recorded))


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.parametrize("recipe", ["sgemm", "eigen-kblas", "tensorflow-kblas-op"])
def test_a_lock_of_a_shipped_recipe_keeps_its_pins(project, recipe, target):
    """The release wrote shipped.lock, with `kitbuild lock` on OpenBLAS for both targets."""
    lock = shutil.copy(INPUTS / "shipped.lock", project.root / "kitbuild.lock")
    options = {} if recipe == "sgemm" else {"blas": "openblas"}
    job = Job.resolve(Request(recipe, project.root, options, target=target, locked=True, offline=True))
    for name, entries in read(lock)["recipes"][recipe].items():
        pin = job.sources.locked_pin(name)
        assert (pin.file, pin.sha256) in [(each["pin"]["file"], each["pin"]["sha256"]) for each in entries]
        assert target in pin.file or (recipe, name) == ("eigen-kblas", "tensorflow")
    assert job.sources.ids()  # raises if --locked lacks a pin
    assert lock.read_bytes() == (INPUTS / "shipped.lock").read_bytes()


def test_a_kit_verifies_until_a_file_changes(project, tmp_path):
    kit = sample.restore_kit(tmp_path / "kit")
    elf, answer = project.run("verify", kit, "--json").json["checks"]
    assert elf["passed"] and answer["passed"]
    assert answer["figures"] == {"gflops": 120}  # the option that the kit was built with
    assert answer["details"]["calls"][0]["count"] == 1

    write(kit, {"share/data.txt": "other\n"})
    error = project.run("verify", kit, "--json", status=6).json["error"]
    assert error["files"] == {"share/data.txt": "changed"}


def test_a_kit_is_pushed_pulled_packed_and_installed(project, fleet, tmp_path):
    kit, host = sample.restore_kit(tmp_path / "kit"), fleet.host("other", project=False)
    host.run("push", kit)
    host.run("pull", "demo", "-o", "speed=120", "--out", "pulled")
    assert read(host.root / "pulled/manifest.json") == read(kit / "manifest.json")
    assert host.json("pack", "pulled", "--as", "deb")["requires"][0].startswith("libc6 (>= ")
    host.run("install", "pulled", "--prefix", "opt", "--signed")


def test_a_kit_is_packed_into_an_image(project, tmp_path):
    kit = sample.restore_kit(tmp_path / "kit")
    report = project.run("image", "--kit", kit, "--emit", tmp_path / "context", "--json").json
    assert (report["key"], report["base"]) == (read(kit / "manifest.json")["key"], "localhost/base")
    [packed] = (tmp_path / "context").rglob("libanswer.so")
    assert packed.read_bytes() == (kit / "lib/libanswer.so").read_bytes()


def test_a_bundle_builds_without_its_upstreams(project, tmp_path):
    bundle = sample.restore_bundle(tmp_path)
    shutil.rmtree(tmp_path / "upstream")
    project.build("--offline", "--locked", "--bundle", bundle, recipe="carried")
    expected = {
        "answer.c": sample.ANSWER,
        "data.txt": "data\n",
        "replaced.txt": "replaced\n",
        "package.txt": "tiny\n",
        "download.txt": "download\n",
    }
    assert {name: (project.root / "out/carried" / name).read_text() for name in expected} == expected


def test_a_bundle_of_a_shipped_recipe_still_suits_it(project, tmp_path):
    """The real sources are out of reach, so this is the release's table with empty packs, and a dry run."""
    table = (INPUTS / "tensorflow-kdnn-bundle.json").read_text().replace("@ARCH@", platform.machine())
    bundle = sample.bundle(tmp_path, json.loads(table), [b""])
    arguments = ["tensorflow-kdnn", "-o", "bazel=host", "--dry-run", "--offline", "--bundle", bundle]
    process = project.start("build", *arguments)
    _, stderr = process.communicate()
    assert process.returncode in (0, 3), stderr  # 3: the bundle suits, and the host lacks the vendor's files


@pytest.fixture
def report(project):
    """The report's folder after three nights, with upstream as the last one saw it."""
    for files, _ in sample.NIGHTS:
        sample.advance(project, files)
    cpu = project.run("doctor", "--json").json["host"]["cpu"]
    return sample.restore("nightly", project.root / "out/nightly", CPU=cpu, ROOT=project.root.parent)


def test_nightly_continues_its_history(project, report):
    old = read(report / "history.json")
    [build] = project.run("nightly", "nightly.yaml", "--json").json["builds"]
    assert build["last_good"] == old["nights"][-1]["id"]
    # Other tools or cache keys may cost one rebuild, but must not be blamed on the project.
    assert {change["name"] for change in build["changes"] if change["kind"] != "tool"} <= {"the environment"}
    assert project.run("nightly", "nightly.yaml", "--json").json["builds"][0]["status"] == "unchanged"

    new, page = read(report / "history.json"), (report / "index.html").read_text()
    assert holds(new["nights"][:-2], old["nights"])
    assert holds(new["builds"]["tracked"]["measurements"][:2], old["builds"]["tracked"]["measurements"])
    for night in old["nights"]:
        assert night["builds"][0]["log"] in page
        assert (report / night["builds"][0]["log"]).is_file()
    project.run("verify", report / old["builds"]["tracked"]["last_good"]["kit"])


def test_nightly_compares_with_the_old_nights(project, report):
    before = git(project.root.parent / "upstream/app", "rev-parse", "HEAD")
    after = sample.advance(project, {"NEWS": "slower\n"})
    recipe = project.root / "recipes/night/recipe.yaml"
    recipe.write_text(recipe.read_text().replace("speed: 100", "speed: 50"))
    [build] = project.run("nightly", "nightly.yaml", "--json").json["builds"]
    changes = {change["name"]: (change["old"], change["new"]) for change in build["changes"]}
    assert (changes["app"], changes["speed"]) == ((before, after), ("100", "50"))
    assert [(each["usual"], each["value"]) for each in build["regressions"]] == [(100, 50)]


def test_an_edit_folder_is_saved(project, tmp_path):
    edit = tmp_path / "edit"
    git(tmp_path, "init", edit)
    private = sample.restore("edit", edit / ".git", ROOT=tmp_path)
    subprocess.run(["git", "fast-import"], cwd=edit, input=(private / "commits").read_bytes(), check=True)
    git(edit, "checkout", "--force", "main")
    commit(edit, {"NEWS": "news\n"})

    project.run("patch", "save", edit)
    old, new = INPUTS / "patches/demo", project.root / "patches/demo"
    assert (new / "series").read_text() == (old / "series").read_text() + "0003-change.patch\n"
    assert "+news" in (new / "0003-change.patch").read_text()
    for name in ("first.patch", "second.diff"):
        assert (new / name).read_bytes() == (old / name).read_bytes()


def test_a_bundles_checksums_do_not_follow_the_masking_of_new_credentials():
    source = UrlSource(url="https://me:secret@example.org/a.zip?token=1&pwd=2")
    assert definition(source) == key_of({"url": "https://example.org/a.zip?token=***&pwd=2"})
