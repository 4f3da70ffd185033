import os
import random
import shutil

import pytest

from kitbuild.engine import file_times
from tests.support import commit, diff, git, write

# One output for each input, so that whatever is stale shows in the kit.
MAKEFILE = """\
SOURCES := $(shell find src -name '*.txt' | sort)
all: $(SOURCES:src/%=built/%)
built/%: src/%
\tmkdir -p $(@D) && cat $< > $@
"""
RECIPE = """
    incremental: true
    sources: {app: {git: "UPSTREAM", ref: main}}
    prepare: [{series: demo, in: app}]
    build:
      - in: app
        run: |
          echo stamped >> version.txt
          rm -f doomed.txt
          make -s
          mkdir -p "$OUT/listing" && find src | sort > "$OUT/listing/src" && cp version.txt "$OUT"
    artifacts:
      - {copy: app/built/**/*.txt, to: built}
      - {copy: app/src, to: source}
"""


@pytest.fixture
def incremental(demo):
    demo.edit("build:", "incremental: true\nbuild:")
    demo.write({"app/same": "same", "app/gone/file": "x", "app/edited": "1"})
    demo.make()
    demo.ran()
    return demo


def test_touches_only_what_differs(incremental):
    work = incremental.work / "app"
    (work / "object.o").touch()
    before = (work / "same").stat()
    incremental.write({"app/edited": "2"})
    os.utime(incremental.root / "app/edited", (1e9, 1e9))
    shutil.rmtree(incremental.root / "app/gone")
    report = incremental.make()
    assert (report["action"], incremental.manifest()["mode"]) == ("incremental", "incremental")
    assert incremental.ran() == ["one", "two", "check"]
    assert sorted(os.listdir(work)) == ["edited", "object.o", "same", "text"]
    assert (work / "same").stat().st_mtime_ns == before.st_mtime_ns
    assert (work / "edited").stat().st_mtime_ns >= (work / "object.o").stat().st_mtime_ns


def test_an_artifact_that_is_no_longer_made_is_missed(demo):
    demo.edit("build:", "incremental: true\nbuild:")
    demo.edit("cp first second", "grep -q skip first || cp first second")
    demo.make()
    demo.patch("patched, skip")
    assert "matches no file" in demo.fail(1).message


def test_locked_takes_no_incremental_kit_or_tree(incremental):
    incremental.patch("patched anew")
    incremental.make()
    assert incremental.make(locked=True)["mode"] == "clean"
    incremental.patch("patched once more")
    assert incremental.make(locked=True)["mode"] == "clean"


def test_a_resumed_incremental_build_stays_incremental(incremental):
    incremental.patch("patched anew")
    incremental.broken.touch()
    incremental.fail(1)
    incremental.broken.unlink()
    incremental.ran()
    assert (incremental.make()["mode"], incremental.ran()) == ("incremental", ["two", "check"])


def test_a_changed_step_is_still_a_clean_build(incremental):
    incremental.patch("patched anew")
    incremental.edit("echo two", "echo 2")
    assert incremental.make()["action"] == "clean"


def test_nothing_is_written_through_a_link_that_a_step_left(incremental, tmp_path):
    outside = write(tmp_path / "outside", {"file": "mine"})
    shutil.rmtree(incremental.work / "app/gone")
    (incremental.work / "app/gone").symlink_to(outside)
    incremental.write({"app/gone/file": None, "app/gone/new": "x"})
    incremental.make()
    assert os.listdir(outside) == ["file"]


def test_an_interrupted_update_leaves_no_orphan(incremental, monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    incremental.write({"app/passing": "x"})
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(file_times, "set_for_update", interrupt)
        incremental.make()
    incremental.write({"app/passing": None, "app/edited": "2"})
    assert incremental.make()["action"] == "incremental"
    assert not (incremental.work / "app/passing").exists()


def test_a_damaged_tree_record_gives_a_clean_build(incremental):
    (incremental.work.parent.parent / "tree.json").write_text("{")
    incremental.patch("patched anew")
    assert (incremental.make()["mode"], incremental.result) == ("clean", "patched anew\nplain\n")


class History:
    """Random edits to an upstream and to a series of patches that each own one file."""

    def __init__(self, demo, upstream, seed):
        self.demo, self.upstream, self.random = demo, upstream, random.Random(seed)
        self.patches = {}
        files = {f"src/base{n}.txt": f"base {n}\n" for n in range(3)}
        commit(upstream, {**files, "Makefile": MAKEFILE, "version.txt": "1\n", "doomed.txt": "x\n"})
        self.save_series()

    def save_series(self):
        self.demo.write({f"patches/demo/{name}": text for name, text in self.patches.items()})
        self.demo.write({"patches/demo/series": "# seeded\n" + "".join(f"{name}\n" for name in self.patches)})

    def step(self):
        for _ in range(self.random.randint(1, 3)):
            self.random.choice(
                [self.put_patch, self.put_patch, self.drop_patch, self.reorder, self.move_upstream]
            )()
        self.save_series()

    def put_patch(self):
        number, word = self.random.randrange(5), self.random.randrange(3)
        if number < 3:
            patch = diff(f"src/base{number}.txt", f"base {number}\n", f"base {number}\nword {word}\n")
            patch = f"diff --git a/src/base{number}.txt b/src/base{number}.txt\n" + (
                f"old mode 100644\nnew mode 100755\n{patch}" if word == 2 else patch
            )
        else:
            patch = f"--- /dev/null\n+++ b/src/new{number}/added.txt\n@@ -0,0 +1 @@\n+word {word}\n"
        self.patches[f"{number}.patch"] = patch

    def drop_patch(self):
        if self.patches:
            del self.patches[self.random.choice(list(self.patches))]

    def reorder(self):
        self.patches = dict(self.random.sample(list(self.patches.items()), len(self.patches)))

    def move_upstream(self):
        paths = [self.upstream / "src" / name for name in ("a.txt", "b.txt", "deep/c.txt", "deep/er/d.txt")]
        path, other = self.random.sample(paths, 2)
        action = self.random.choice(["edit", "delete", "rename", "mode", "link"]) if path.exists() else "edit"
        if action == "mode" and not path.is_symlink():
            path.chmod(path.stat().st_mode ^ 0o111)
        elif action == "rename" and not path.is_symlink():
            other.parent.mkdir(parents=True, exist_ok=True)
            path.replace(other)
        else:
            path.unlink(missing_ok=True)
            if action == "link":
                path.symlink_to(
                    os.path.relpath(self.upstream / f"src/base{self.random.randrange(3)}.txt", path.parent)
                )
            elif action == "edit":
                write(path.parent, {path.name: f"{self.random.randrange(3)}\n"})
        commit(self.upstream, {})


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.full) for n in range(3, 25))]
)
def test_an_incremental_kit_equals_a_clean_one(demo, tmp_path, monkeypatch, seed):
    upstream = tmp_path / "upstream"
    history = History(demo, upstream, seed)
    # Every other history keeps make's outputs between builds: only their copies are artifacts.
    recipe = RECIPE.replace("UPSTREAM", f"file://{upstream}")
    if seed % 2:
        gather = "(cd src && find . -name '*.txt' | (cd ../built && xargs cp --parents -t \"$OUT\"))"
        recipe = recipe.replace("make -s", f"make -s; {gather}").replace("app/built/**/*.txt", "app/Makefile")
    demo.recipe(recipe)
    actions = []
    for _ in range(6):
        refs = {"app": git(upstream, "rev-parse", "HEAD")}
        actions.append(demo.make(refs=refs)["action"])
        with monkeypatch.context() as patched:
            patched.setenv("KITBUILD_HOME", str(tmp_path / "other-cache"))
            demo.make(refs=refs, clean=True, out=tmp_path / "clean")
        assert demo.manifest()["files"] == demo.manifest(tmp_path / "clean")["files"]
        history.step()
    assert "incremental" in actions
    assert actions.count("clean") == 1
